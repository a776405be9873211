"""Does J mean the same on a batch as on all the data? Not if its terms grow differently with the rows."""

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
from .batches import Batch
from .layout import Vector
from .objective import Objective
from .terms import terms
from .tracing import quietly

REPEATS = 16


class Pull(NamedTuple):
    length: float  # of a term's gradient
    weight: float
    entries: int  # in its graph, which grows with the rows if it reads them


def growths(objective: Objective, theta: Vector) -> dict[Any, float]:
    """For each added term of J, by its place: how much its gradient grows when a batch is repeated."""
    random, region = np.random.default_rng(0), objective.region
    rows = random.choice(objective.rows.sample.count, min(objective.rows.sample.count, 16), replace=False)
    shift = random.uniform(0.5, 1, len(theta)) * np.where(theta == 0, 1, theta)
    for size in 1e-2, -1e-2, 1e-6, 0:  # at θ = 0 a penalty has no gradient to compare
        nearby = region.clip(theta + size * shift).astype(theta.dtype)
        try:
            once = _pulls(objective, nearby, objective.rows.sample.take(rows))
        except (ArithmeticError, np.linalg.LinAlgError):
            continue
        lengths = [pull.length for pull in once.values()]
        if once and np.isfinite(lengths).all() and (size < 0 or all(lengths)):
            repeated = _pulls(objective, nearby, objective.rows.sample.take(np.tile(rows, REPEATS)))
            found = {key: _growth(once[key], repeated[key]) for key in once if key in repeated}
            if region.l1 is not None:
                found["l1"] = 1.0
            return {key: growth for key, growth in found.items() if growth}
    return {}


def _growth(once: Pull, repeated: Pull) -> float:
    """0 if it is unknown. A penalty that is idle here, as a hinge may be, grows as its weight does."""
    if once.length:
        return repeated.length / once.length
    return repeated.weight / once.weight if once.weight and once.entries == repeated.entries else 0.0


def _pulls(objective: Objective, theta: Vector, batch: Batch) -> dict[Any, Pull]:
    """How each term pulls on θ. The terms that one line makes in a loop count as one."""
    with quietly():
        made = call(objective.function, (theta, batch), {}, 0)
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


def check_balance(objective: Objective, theta: Vector) -> None:
    snapshot = Snapshot(objective.function)
    found = growths(objective, theta)
    if len(found) < 2:
        return
    slow, fast = min(found, key=found.__getitem__), max(found, key=found.__getitem__)
    if found[fast] > 2 * found[slow] and (found[fast] > 7 * found[slow] or not snapshot.drew_random()):
        names = ["the l1= penalty" if key == "l1" else _describe(key) for key in (fast, slow)]
        raise InputError(
            "On batches this cost would have another minimum, because the balance of its terms changes "
            f"with the number of rows: with {REPEATS} times the rows, the gradient of {names[0]} grows "
            f"{found[fast]:.2g} times, and that of {names[1]} {found[slow]:.2g} times. "
            "Write it as a mean over the rows plus a "
            "penalty that doesn't use the batch's length: np.mean(loss) + lam / m * penalty, where m is the "
            "number of rows in all the data. To run it as it is, pass check_batches=False.",
            next(key for key in (slow, fast) if key != "l1"),
        )


def _describe(place: Any) -> str:
    line = line_of(place)
    return f"a term on line {line.number}" if line else "a term"
