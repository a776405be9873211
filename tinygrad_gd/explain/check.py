"""Compare the derived gradient with a hand-written one, or with finite differences."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from ..capture.calls import Argnums, positions
from ..capture.nests import Structure, flatten, leaf_names, parameters, unflatten
from ..core.errors import InputError, KindError
from ..core.graph import Shape
from ..derivatives import value_and_grad
from ..viz.names import argument_names, scope_of
from .causes import Comparison, likely_cause
from .differences import Slope, slope
from .problem import copied
from .report import Report, Row

MOST_SLOPES, DIRECTIONS = 40, 3  # of more components, this many are measured, and random mixtures of all


class WrongShape(Exception):
    """A hand-written gradient is not shaped like the parameters."""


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
    if rtol is not None and not 0 < rtol < 1:
        raise InputError(f"rtol={rtol!r} is not a fraction of the gradient. Give a number between 0 and 1.")
    cost = Cost(function, args, kwargs, argnums)
    rtol = rtol or (1e-6 if cost.epsilon < 1e-10 else 1e-3)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        found = cost.points(points if against is None or callable(against) else 1)
        if not np.isfinite(found[0][1]).all():
            cause = "the derived gradient is not finite at this point. gd.grad warns of the op and its line."
            return Report(False, cause, [], "", 1)
        if against is None:
            return _against_differences(cost, found, rtol)
        try:
            return _against_hand(cost, found, against, rtol)
        except WrongShape as error:
            return Report(False, str(error), [], "", 1)


class Cost:
    """A cost as a function of one flat vector."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any, argnums: Argnums) -> None:
        self.function, self.args, self.kwargs, self.argnums = function, args, kwargs, argnums
        self.chosen = positions(argnums, len(args))
        self.parts = [parameters(args[k]) for k in self.chosen]
        self.leaves = [np.asarray(leaf) for leaves, _ in self.parts for leaf in leaves]
        self.arguments = argument_names(function, len(args))
        self.paths = [
            p for k, part in zip(self.chosen, self.parts) for p in leaf_names(part[1], self.arguments[k])
        ]
        if not sum(leaf.size for leaf in self.leaves):
            raise InputError("The parameters are empty, so there is no gradient to check. Check `argnums`.")
        self.start = _flat(self.leaves)
        self.edges = np.cumsum([0, *(leaf.size for leaf in self.leaves)])
        self.epsilon = max(float(np.finfo(leaf.dtype).eps) for leaf in self.leaves)

    def at(self, vector: Any, dtype: Any = None) -> list[Any]:
        """Fresh arguments, with `vector` for the parameters."""
        pieces = zip(np.split(vector, self.edges[1:-1]), self.leaves)
        leaves = (piece.reshape(leaf.shape).astype(dtype or leaf.dtype)[()] for piece, leaf in pieces)
        args = list(map(copied, self.args))
        for k, (own, structure) in zip(self.chosen, self.parts):
            args[k] = unflatten(structure, [next(leaves) for _ in own])
        return args

    def name(self, k: int) -> str:
        i = int(np.searchsorted(self.edges, k, "right")) - 1
        index = np.unravel_index(k - self.edges[i], self.leaves[i].shape)
        return self.paths[i] + (f"[{', '.join(map(str, index))}]" if index else "")

    def points(self, count: int) -> list[tuple[Any, Any]]:
        """The given point and others near it at which the cost is defined, each with its gradient."""
        derive = value_and_grad(self.function, self.argnums)
        found = [(self.start, _flat(flatten(derive(*self.at(self.start), **self.kwargs)[1])[0]))]
        rng = np.random.default_rng(0)
        for attempt in range(4 * count):
            if len(found) < count:
                moves = np.where(self.start == 0, 1, np.abs(self.start)) * rng.uniform(-1, 1, self.start.size)
                point = self.start + 0.3 * moves / 2 ** (attempt + 1 - len(found))
                with contextlib.suppress(Exception):  # it may lie outside the cost's domain
                    value, gradient = derive(*self.at(point), **self.kwargs)
                    if np.isfinite(value) and np.isfinite(gradient := _flat(flatten(gradient)[0])).all():
                        found.append((point, gradient))
        return found

    def slope(self, point: Any, direction: Any) -> Slope:
        """In float64, whatever the parameters are."""
        result = np.asarray(self.function(*self.at(point, float), **self.kwargs))
        epsilon = float(np.finfo(result.dtype if result.dtype.kind == "f" else float).eps)

        def along(t: float) -> float:
            try:
                return float(
                    np.asarray(self.function(*self.at(point + t * direction, float), **self.kwargs)).item()
                )
            except Exception:  # the step left the cost's domain; a shorter one will do
                return np.nan

        size = float(np.abs(point[direction != 0]).max())
        found = slope(along, size or 1.0, epsilon)
        if 0 < size < 0.1 and not found.error < 1e-8 * abs(found.value):  # small by chance, not by nature
            return min(found, slope(along, 1.0, epsilon), key=lambda own: own.error)
        return found

    def axis(self, k: int) -> Any:
        return (np.arange(self.start.size) == k).astype(float)

    def counts(self) -> dict[int, str]:
        """Lengths that a mistaken factor may be: of the data, whether passed or captured, then of θ."""
        given = [
            (name, x) for k, (name, x) in enumerate(zip(self.arguments, self.args)) if k not in self.chosen
        ]
        captured = [(name, x) for name, values in scope_of(self.function).items() for x in values]
        found: dict[int, str] = {}
        for name, x in [*given, *self.kwargs.items(), *captured, *zip(self.paths, self.leaves)]:
            shape = (len(x),) if isinstance(x, list) else getattr(x, "shape", ())
            if type(shape) is tuple and shape and shape[0] > 2:
                found.setdefault(shape[0], f"len({name})")
                found.setdefault(int(np.prod(shape)), f"the size of {name}")
        return {m: what for m, what in found.items() if m}


def _flat(leaves: list[Any]) -> Any:
    return np.concatenate([np.ravel(leaf) for leaf in leaves]).astype(float)


def _slack(derived: Any, rtol: float) -> Any:
    """Relative to each component, but rounding in the large ones spills into the small, and into a minimum."""
    size = np.abs(derived)
    return rtol * (size + 1e-3 * size.max(axis=1, keepdims=True) + 1e-6 * size.max())


def _against_hand(cost: Cost, found: list[tuple[Any, Any]], against: Any, rtol: float) -> Report:
    structure = (
        cost.parts[0][1] if isinstance(cost.argnums, int) else (tuple, None, [s for _, s in cost.parts])
    )
    results = []
    for k, (point, _) in enumerate(found):
        args = cost.at(point)
        for position in cost.chosen if k == 0 else ():  # an integer array stays one: it may be the fault
            if _is_whole(cost.args[position]) and callable(against):
                args[position] = np.array(cost.args[position])
        given = against(*args, **cost.kwargs) if callable(against) else against
        results.append(list(map(_conformed, _leaves(given, structure), cost.paths, cost.leaves)))
    derived, other = np.array([gradient for _, gradient in found]), np.array(list(map(_flat, results)))
    slack = _slack(derived, rtol)
    notes = []
    if not callable(against):
        slack = slack + np.array([_rounding(x) for x in other[0]])
        if len(found) == 1 and np.abs(other - derived).max() <= 1e-12 and not other.any():
            slack = slack + 1e-12  # "zero", at a minimum that was found to the last digit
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
        whole = all(leaf.dtype.kind in "iu" for leaf in results[0]) and not wrong[1:].any() and len(found) > 1
        judged = Comparison(derived[:1], other[:1], slack[:1], names) if whole else comparison
        cause = likely_cause(judged, blocks, cost.counts())
    verdicts = np.where(wrong, "WRONG", np.where(kinks, "kink", "ok"))
    rows = [
        Row(p, names[k], derived[p, k], other[p, k], verdicts[p, k]) for p, k in np.ndindex(derived.shape)
    ]
    return Report(cause is None, cause, rows, "by hand", len(found), notes)


def _is_whole(theta: Any) -> bool:
    return parameters(theta)[1] is None and np.ndim(theta) > 0 and np.asarray(theta).dtype.kind in "iu"


def _rounding(x: float) -> float:
    """Half a unit in the last digit written, if there are enough digits for it to be a rounded number."""
    _, digits, exponent = Decimal(repr(float(x))).normalize().as_tuple()
    return 0.5 * 10.0**exponent if isinstance(exponent, int) and exponent < 0 and len(digits) >= 3 else 0.0


def _leaves(given: Any, structure: Structure) -> Iterator[Any]:
    if structure is None:
        yield given
        return
    _, keys, children = structure
    if keys is not None and not (isinstance(given, dict) and set(given) == set(keys)):
        raise WrongShape(f"a wrong shape. The gradient must be a dict with the keys {list(keys)}.")
    if keys is None and (isinstance(given, dict) or not np.iterable(given) or len(given) != len(children)):
        raise WrongShape(
            f"a wrong shape. The gradient must have {len(children)} parts, as the parameters do."
        )
    for key, child in zip(keys or range(len(children)), children):
        yield from _leaves(given[key], child)


def _conformed(given: Any, path: str, leaf: Any) -> Any:
    if given is None:
        raise KindError(f"The hand-written gradient of {path} is None. Add a `return`.")
    try:
        array = np.asarray(given)
    except ValueError:
        raise WrongShape(f"a wrong shape. The entries of the gradient of {path} differ in shape.") from None
    if array.dtype.kind not in "biuf":
        raise KindError(f"The hand-written gradient of {path} is not real numbers. Give `against=` numbers.")
    if array.shape != leaf.shape and not array.size == leaf.size == 1:
        raise WrongShape(_shape_fault(path, array.shape, leaf.shape))
    return array


def _shape_fault(path: str, given: Shape, wanted: Shape) -> str:
    fact = f"{path} has shape {wanted}, but its gradient has shape {given}"
    if given == wanted[::-1]:
        return f"a transposed shape. {fact}."
    if np.prod(given) == np.prod(wanted):
        return f"a wrong shape. {fact}, so subtracting it would broadcast or fail. Reshape it."
    return f"a wrong shape. {fact}. Look for a sum that is missing, or over the wrong axis."


def _kink(name: str, point: int, sides: tuple[float, float]) -> str:
    left, right = (round(side, 3 - int(np.log10(max(map(abs, sides))))) + 0.0 for side in sides)
    return (
        f"At point {point + 1} the cost has a kink in {name}: its slope is {left:g} on one side and {right:g} "
        "on the other, so there is no one right answer."
    )


def _against_differences(cost: Cost, found: list[tuple[Any, Any]], rtol: float) -> Report:
    rng, size = np.random.default_rng(0), cost.start.size
    rows, notes = list[Row](), list[str]()
    slack = _slack(np.array([gradient for _, gradient in found]), rtol)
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
            "Rows marked noise differ by no more than finite differences can resolve there: the cost is large "
            "beside its slope, rounded, random or steep. That is no sign of a wrong gradient."
        )
    cause = None
    if "WRONG" in verdicts:
        cause = (
            "the cost's values don't change as its derived gradient says. Look for gd.stop_gradient, .value, "
            "rounding or a wrong rule given to gd.custom_op."
        )
    return Report(cause is None, cause, rows, "finite differences", len(found), notes)
