"""Does J mean the same on a batch as on all the data?

Not if its terms grow differently with the number of rows, as a sum and a penalty do. Nor, once batches are
shuffled, if it reads the order of the rows. Both show in how hard each term pulls on θ.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..capture.calls import call
from ..capture.reach import Snapshot
from ..core.graph import evaluate, walk
from ..core.op import as_node
from ..derivatives.tape import Tape
from ..errors import InputError, line_of
from .batches import Sampler
from .layout import Vector
from .objective import Objective
from .terms import terms
from .tracing import quietly

ROWS, REPEATS = 16, 16  # the batch that J is tried on, and how often that is repeated


class Pull(NamedTuple):
    length: float  # of a term's gradient
    weight: float
    entries: int  # in its graph, which grows with the rows if it reads them


Pulls = dict[Any, Pull]  # by the place of each added term


def check_batches(objective: Objective, theta: Vector, sampler: Sampler) -> None:
    if objective.by_hand:  # J may not be traceable
        return
    random, sample, snapshot = np.random.default_rng(0), objective.rows.sample, Snapshot(objective.function)
    rows = random.choice(sample.count, min(sample.count, ROWS), replace=False)
    shift = random.uniform(0.5, 1, len(theta)) * np.where(theta == 0, 1, theta)
    for size in 1e-2, -1e-2, 1e-6, 0:  # at θ = 0 a penalty has no gradient to compare
        nearby = objective.region.clip(theta + size * shift).astype(theta.dtype)
        try:
            once = _pulls(objective, nearby, rows)
        except (ArithmeticError, np.linalg.LinAlgError):
            continue
        except (ValueError, IndexError) as error:
            error.add_note(
                f"The cost was given a batch of {len(rows)} rows. Every array that has an entry for each row "
                "must come through data=, so that it is cut to match."
            )
            raise
        lengths = [pull.length for pull in once.values()]
        if once and np.isfinite(lengths).all() and (size < 0 or all(lengths)):
            break
    else:
        return
    repeated = _pulls(objective, nearby, np.tile(rows, REPEATS))
    noisy = bool(snapshot.drew_random())
    _check_balance(once, repeated, objective.region.l1 is not None, noisy)
    if sampler.shuffles and not noisy:
        moved = _changed(once, _pulls(objective, nearby, random.permutation(rows)))
        if moved and not _changed(once, _pulls(objective, nearby, rows)):
            raise InputError(
                "The cost depends on the order of the rows, as np.diff, np.cumsum and recurrences do, and "
                "shuffled batches would scramble it. Store what it needs of other rows as columns of the "
                "data, or keep consecutive rows together with sampling='ordered'.",
                moved[0],
            )


def _changed(pulls: Pulls, others: Pulls) -> list[Any]:
    least = 1e-3 * sum(pull.length for pull in pulls.values())
    return [key for key in pulls if key in others and abs(pulls[key].length - others[key].length) > least]


def _check_balance(once: Pulls, repeated: Pulls, l1: bool, noisy: bool) -> None:
    growths = {key: _growth(once[key], repeated[key]) for key in once if key in repeated}
    growths = {key: growth for key, growth in growths.items() if growth} | ({"l1": 1.0} if l1 else {})
    if len(growths) < 2:
        return
    slow, fast = min(growths, key=growths.__getitem__), max(growths, key=growths.__getitem__)
    if growths[fast] > (7 if noisy else 2) * growths[slow]:
        raise InputError(
            "On batches this cost would have another minimum, because the balance of its terms changes with "
            f"the number of rows: {REPEATS} times the rows multiply the gradient of {_describe(fast)} by "
            f"{growths[fast]:.3g}, and that of {_describe(slow)} by {growths[slow]:.3g}. Write it as a mean "
            "over the rows plus a penalty that doesn't use the batch's length: np.mean(loss) + lam / m * "
            "penalty, where m is the number of rows in all the data.",
            next(key for key in (slow, fast) if key != "l1"),
        )


def _growth(once: Pull, repeated: Pull) -> float:
    """0 if it is unknown. A penalty that is idle here, as a hinge may be, grows as its weight does."""
    if once.length:
        return repeated.length / once.length
    return repeated.weight / once.weight if once.weight and once.entries == repeated.entries else 0.0


def _pulls(objective: Objective, theta: Vector, rows: Vector) -> Pulls:
    """How each term pulls on θ. The terms that one line makes in a loop count as one."""
    with quietly():
        made = call(objective.function, (theta, objective.rows.sample.take(rows)), {}, 0)
        groups: dict[Any, list[Any]] = {}
        for weight, node in terms(as_node(made.result), made.variables[0]):
            groups.setdefault(node.place, []).append((evaluate(as_node(weight)), node))
        pulls = {}
        for place, group in groups.items():
            tape = Tape(made, [node for _, node in group])
            seeds = {
                node: (np.full(node.shape, weight, node.dtype)[()], None)
                for (weight, _), node in zip(group, tape.outputs)
            }
            pulls[place] = Pull(
                float(np.linalg.norm(tape.pull(seeds, False)[0])),
                sum(float(np.sum(np.abs(weight))) for weight, _ in group),
                sum(math.prod(node.shape) for node in walk([node for _, node in group])),
            )
        return pulls


def _describe(place: Any) -> str:
    if place == "l1":
        return "the l1= penalty"
    line = line_of(place)
    return f"a term on line {line.number}" if line else "a term"
