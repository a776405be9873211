"""Compare the derived gradient with a hand-written one, or with finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from ..capture.calls import Argnums
from ..capture.nests import parameters
from ..errors import InputError, KindError
from .causes import likely_cause
from .comparison import Comparison
from .handwritten import WrongShape, hand_leaves
from .probing import Point, Probe, flat
from .problem import signature
from .report import Report, Row

MOST_SLOPES, DIRECTIONS = 40, 3  # of more components, this many are measured, and random mixtures of all


def check_gradient(
    cost: Callable[..., Any],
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
    cost : callable
        Returns one real number. Its arguments follow it.
    against : callable, or numbers shaped like the parameters, optional
        A function that takes the cost's arguments and gives its gradient, alone or as (cost, gradient); or
        the gradient at this point, in which numbers with three or more significant digits may be rounded.
        By default, finite differences.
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
    if not callable(cost):
        raise KindError(f"Expected a cost function and its arguments, but got {type(cost).__name__}.")
    if not isinstance(points, int | np.integer) or points < 1:
        raise InputError(f"points={points!r} is not a number of points. Give a whole number, 1 or more.")
    if rtol is not None and not (isinstance(rtol, float | np.floating) and 0 < rtol < 1):
        raise InputError(f"rtol={rtol!r} is not a fraction of the gradient. Give a number between 0 and 1.")
    if against is None and any(map(callable, args)) and not _takes(cost, args, kwargs):
        raise InputError("The cost doesn't take these arguments. Pass a hand-written gradient as `against=`.")
    probe = Probe(cost, args, kwargs, argnums)
    rtol = rtol or (1e-6 if probe.epsilon < 1e-10 else 1e-3)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        found = probe.points(max(points, 2))  # at a minimum, only a second point tells how large slopes are
        if not np.isfinite(found[0].value):
            return Report(f"the cost is {found[0].value} at this point, so it has no gradient here.")
        if not np.isfinite(found[0].gradient).all():
            return Report("the derived gradient is not finite here. gd.grad warns of the op and its line.")
        count = points if against is None or callable(against) else 1
        slack = _slack(np.array([point.gradient for point in found]), rtol)[:count]
        if against is None:
            return _against_differences(probe, found[:count], slack)
        try:
            return _against_hand(probe, found[:count], against, slack)
        except WrongShape as error:
            return Report(str(error))


def _takes(cost: Any, args: Any, kwargs: Any) -> bool:
    try:
        signature(cost).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _slack(derived: Any, rtol: float) -> Any:
    """Relative to each component, but rounding spills from large ones into small, and into a minimum."""
    size = np.abs(derived)
    return rtol * (size + 1e-3 * size.max(axis=1, keepdims=True) + 1e-6 * size.max())


def _against_hand(probe: Probe, points: list[Point], against: Any, slack: Any) -> Report:
    results = [_by_hand(probe, point, against) for point in points]
    theta, _, derived = map(np.array, zip(*points))
    other = np.array([flat(leaves) for leaves in results])
    if not callable(against):
        slack = slack + np.array([_rounding(x) for x in other[0]])
    found = Comparison(derived, other, slack, theta, probe.names)
    kinks, notes = _kinks(probe, found)
    found = found._replace(other=np.where(kinks, derived, other))
    wrong = found.wrong
    if not wrong.any():
        cause = None
    elif not callable(against) and all(
        abs(a - b) <= _rounding(a, 1) for a, b in zip(other[wrong], derived[wrong])
    ):
        cause = "rounding. The digits given are right, but too few to tell. Give three or more."
    else:
        integer = callable(against) and all(leaf.dtype.kind in "iu" for leaf in results[0])
        if integer and not wrong[1:].any():  # the other points are floats, and it is right on those
            found = Comparison(derived[:1], other[:1], slack[:1], theta[:1], probe.names)
        cause = likely_cause(found, probe, integer)
    verdicts = np.where(wrong, "WRONG", np.where(kinks, "kink", "ok"))
    rows = [
        Row(p, probe.names[k], float(derived[p, k]), float(other[p, k]), str(verdicts[p, k]))
        for p, k in np.ndindex(derived.shape)
    ]
    return Report(cause, rows, "by hand", notes)


def _by_hand(probe: Probe, point: Point, against: Any) -> list[Any]:
    if not callable(against):
        return hand_leaves(against, probe, point.value)
    args = probe.at(point.theta)
    for k in probe.chosen:
        if point.theta is probe.start and _is_whole(probe.args[k]):
            args[k] = np.array(probe.args[k])  # an integer array stays one: it may be the fault
    return hand_leaves(against(*args, **probe.kwargs), probe, point.value)


def _kinks(probe: Probe, found: Comparison) -> tuple[Any, list[str]]:
    """Which differences lie between the slopes of a kink, and a note on each. A fault ends the search."""
    wrong, kinks, notes = found.wrong, np.zeros(found.right.shape, bool), list[str]()
    for p, k in np.argwhere(wrong)[:MOST_SLOPES]:
        sides = probe.slope(found.theta[p], probe.axis(k)).sides
        if sides is None or not _is_between(found.other[p, k], sides):
            break
        kinks[p, k] = True
        notes.append(_kink(probe.names[k], p, sides))
    if kinks[0].sum() == MOST_SLOPES and len(kinks) > 1:  # too many to measure; the other points decide
        kinks[0] = wrong[0]
    return kinks, notes


def _is_between(slope: float, sides: tuple[float, float], slack: float = 0) -> bool:
    slack += 1e-3 * abs(sides[1] - sides[0])
    return bool(min(sides) - slack <= slope <= max(sides) + slack)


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


def _against_differences(probe: Probe, points: list[Point], slack: Any) -> Report:
    rng, size = np.random.default_rng(0), probe.start.size
    rows, notes = list[Row](), list[str]()
    for p, (theta, _, gradient) in enumerate(points):
        picks = np.sort(rng.permutation(size)[:MOST_SLOPES])
        directions = [(probe.names[k], probe.axis(k)) for k in picks]
        if size > MOST_SLOPES:
            directions += [(f"mixture {k + 1}", rng.choice([-1.0, 1.0], size)) for k in range(DIRECTIONS)]
        for name, direction in directions:
            derived, allowed = gradient @ direction, float(np.linalg.norm(slack[p] * direction))
            measured = probe.slope(theta, direction)
            gap, verdict = abs(measured.value - derived), "WRONG"
            if measured.sides and _is_between(derived, measured.sides, allowed):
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
    return Report(cause, rows, "finite differences", notes)
