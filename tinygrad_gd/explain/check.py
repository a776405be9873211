"""Compare the derived gradient with a hand-written one, or with finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from ..capture.calls import Argnums, joint_structure
from ..capture.nests import parameters
from ..errors import InputError, KindError
from .causes import Comparison, likely_cause
from .handwritten import WrongShape, conformed, leaves_of
from .probing import Cost, flat
from .report import Report, Row

MOST_SLOPES, DIRECTIONS = 40, 3  # of more components, this many are measured, and random mixtures of all


def check_gradient(
    function: Callable[..., Any],
    /,
    *args: Any,
    against: Any = None,
    argnums: Argnums = 0,
    points: int = 3,
    rtol: float | None = None,
    **kwargs: Any,
) -> Report:
    """Check a hand-written gradient against the derived one, or the derived one against finite differences.

    Parameters
    ----------
    function : callable
        The cost, followed by its arguments.
    against : callable, or numbers shaped like the parameters, optional
        A function that takes the cost's arguments and gives its gradient, or the gradient at this point.
        Numbers with three or more significant digits may be rounded. By default, finite differences.
    argnums : int or sequence of int
        The positions of the parameters, as in `grad`.
    points : int
        How many points to compare at: the given one, and others near it, always the same.
    rtol : float, optional
        The difference that is allowed, as a fraction of the gradient. By default 1e-6; 1e-3 in float32.

    Returns
    -------
    Report
        True if the gradients agree. Printed, it gives a table, and the likely cause if they don't.

    Examples
    --------
    >>> report = gd.check_gradient(lambda x: x**2 - 4 * x, 3.0, against=lambda x: 4 - 2 * x)
    >>> bool(report), report.cause.partition(".")[0]
    (False, 'a flipped sign')
    """
    if not callable(function):
        raise KindError(f"Expected a cost function and its arguments, but got {type(function).__name__}.")
    if not isinstance(points, int | np.integer) or points < 1:
        raise InputError(f"points={points!r} is not a number of points. Give a whole number, 1 or more.")
    if rtol is not None and not (isinstance(rtol, float | np.floating) and 0 < rtol < 1):
        raise InputError(f"rtol={rtol!r} is not a fraction of the gradient. Give a number between 0 and 1.")
    cost = Cost(function, args, kwargs, argnums)
    rtol = rtol or (1e-6 if cost.epsilon < 1e-10 else 1e-3)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        found = cost.points(max(points, 2))
        if not np.isfinite(found[0][1]).all():
            cause = "the derived gradient is not finite at this point. gd.grad warns of the op and its line."
            return Report(False, cause, [], "", 1)
        count = points if against is None or callable(against) else 1
        slack = _slack(np.array([gradient for _, gradient in found]), rtol)[:count]
        if against is None:
            return _against_differences(cost, found[:count], slack)
        try:
            return _against_hand(cost, found[:count], against, slack)
        except WrongShape as error:
            return Report(False, str(error), [], "", 1)


def _slack(derived: Any, rtol: float) -> Any:
    """Relative to each component, but rounding spills from large ones into small, and into a minimum."""
    size = np.abs(derived)
    return rtol * (size + 1e-3 * size.max(axis=1, keepdims=True) + 1e-6 * size.max())


def _against_hand(cost: Cost, found: list[tuple[Any, Any]], against: Any, slack: Any) -> Report:
    structure = joint_structure(cost.argnums, cost.parts)
    results = []
    for k, (point, _) in enumerate(found):
        args = cost.at(point)
        for position in cost.chosen if k == 0 else ():  # an integer array stays one: it may be the fault
            if _is_whole(cost.args[position]) and callable(against):
                args[position] = np.array(cost.args[position])
        given = against(*args, **cost.kwargs) if callable(against) else against
        results.append(list(map(conformed, leaves_of(given, structure), cost.paths, cost.leaves)))
    derived, other = np.array([gradient for _, gradient in found]), np.array(list(map(flat, results)))
    notes = []
    if not callable(against):
        slack = slack + np.array([_rounding(x) for x in other[0]])
    kinks = np.zeros(derived.shape, bool)
    for p, k in np.argwhere(~(np.abs(other - derived) <= slack))[:MOST_SLOPES]:
        sides = cost.slope(found[p][0], cost.axis(k)).sides
        margin = 1e-3 * abs(sides[1] - sides[0]) if sides else 0
        if sides is None or not min(sides) - margin <= other[p, k] <= max(sides) + margin:
            break
        kinks[p, k] = True
        notes.append(_kink(cost.name(k), p, sides))
    else:
        for p in np.flatnonzero(kinks.any(axis=1)) if kinks.sum() == MOST_SLOPES else ():
            kinks[p] |= len(found) > 1  # too many to measure; the other points decide
    names = [cost.name(k) for k in range(cost.start.size)]
    comparison = Comparison(derived, np.where(kinks, derived, other), slack, names)
    wrong, cause = comparison.wrong, None
    if wrong.any():
        edges = zip(cost.paths, cost.leaves, cost.edges, cost.edges[1:])
        blocks = [(path, leaf.shape, np.arange(a, b)) for path, leaf, a, b in edges]
        integer = callable(against) and all(leaf.dtype.kind in "iu" for leaf in results[0])
        if integer and not wrong[1:].any():  # the other points are floats, and it is right on those
            comparison = Comparison(derived[:1], other[:1], slack[:1], names)
        cause = likely_cause(comparison, blocks, cost.counts(), integer)
        if not callable(against) and all(
            abs(a - b) <= _rounding(a, 1) for a, b in zip(other[wrong], derived[wrong])
        ):
            cause = "rounding. The digits given are right, but too few to tell. Give three or more."
    verdicts = np.where(wrong, "WRONG", np.where(kinks, "kink", "ok"))
    rows = [
        Row(p, names[k], derived[p, k], other[p, k], str(verdicts[p, k]))
        for p in range(len(found))
        for k in range(len(names))
    ]
    return Report(cause is None, cause, rows, "by hand", len(found), notes)


def _is_whole(theta: Any) -> bool:
    return parameters(theta)[1] is None and np.ndim(theta) > 0 and np.asarray(theta).dtype.kind in "iu"


def _rounding(x: float, fewest: int = 3) -> float:
    """Half a unit in the last digit written, if there are enough digits for it to be a rounded one."""
    _, digits, exponent = Decimal(repr(float(x))).normalize().as_tuple()
    rounded = isinstance(exponent, int) and exponent < 0 and len(digits) >= fewest
    return 0.5 * 10.0 ** int(exponent) if rounded else 0.0


def _kink(name: str, point: int, sides: tuple[float, float]) -> str:
    left, right = (round(side, 3 - int(np.log10(max(map(abs, sides))))) + 0.0 for side in sides)
    return (
        f"At point {point + 1} the cost has a kink in {name}: its slope is {left:g} on one side and "
        f"{right:g} on the other, so there is no one right answer."
    )


def _against_differences(cost: Cost, found: list[tuple[Any, Any]], slack: Any) -> Report:
    rng, size = np.random.default_rng(0), cost.start.size
    rows, notes = list[Row](), list[str]()
    for p, (point, gradient) in enumerate(found):
        picks = np.sort(rng.permutation(size)[:MOST_SLOPES])
        probes = [(cost.name(k), cost.axis(k)) for k in picks]
        if size > MOST_SLOPES:
            probes += [(f"mixture {k + 1}", rng.choice([-1.0, 1.0], size)) for k in range(DIRECTIONS)]
        for name, direction in probes:
            derived, allowed = gradient @ direction, np.linalg.norm(slack[p] * direction)
            measured = cost.slope(point, direction)
            gap, verdict = abs(measured.value - derived), "WRONG"
            if measured.sides and gap <= abs(measured.sides[1] - measured.sides[0]) * 0.501 + allowed:
                verdict = "kink"
                notes.append(_kink(name, p, measured.sides))
            elif gap <= allowed:
                verdict = "ok"
            elif not gap > allowed + 3 * measured.error:
                verdict = "noise" if measured.error > allowed else "ok"
            rows.append(Row(p, name, derived, measured.value, verdict))
    verdicts = {row.verdict for row in rows}
    if "noise" in verdicts:
        notes.append(
            "Rows marked noise differ by no more than finite differences can resolve there: the cost is "
            "large beside its slope, rounded, random or steep. That is no sign of a wrong gradient."
        )
    cause = None
    if "WRONG" in verdicts:
        cause = (
            "the cost's values don't change as its derived gradient says. Look for gd.stop_gradient, "
            ".value, rounding or a wrong rule given to gd.custom_op."
        )
    return Report(cause is None, cause, rows, "finite differences", len(found), notes)
