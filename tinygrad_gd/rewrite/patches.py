"""A patch over one point, as in `where(t == 0, 1, t / expm1(t))`, gets the slope of the formula around it."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ..core.graph import Node, Value
from ..core.tensor import wrap
from ..core.trace import current
from ..ops.arithmetic import DIVIDE
from .branches import has_no_pole
from .nudges import Neighbourhood

STEPS = (1e-2, 1e-3, 1e-4, 1e-5)  # a long step is least spoiled by rounding, if the formula bends slowly
WEIGHTS = {1: 3 / 2, 2: -3 / 5, 3: 1 / 10}  # Richardson's, for f(0) from the means of f(±kh), with error h⁶


def patched(graph: Neighbourhood, node: Node, inputs: list[Value]) -> Value:
    """A `where` on `==` or `!=`, with the formula or its limit in place of the patch, or else None."""
    test, patch, formula = node.inputs
    at: Value = wrap(test)
    value, general = inputs[1:]
    if test.op.name == "not_equal":
        at, patch, formula, value, general = ~at, formula, patch, general, value
    trace, is_complex = current.get(), any(n.dtype.kind == "c" for n in test.inputs)
    if formula not in graph.live or not graph.varies(test) or is_complex or (trace and trace.root.unread):
        return None
    divides = any(n.op is DIVIDE and n.inputs[1] in graph.live for n in (formula, *formula.inputs))
    if not np.any(at if divides else at & (wrap(patch) == wrap(formula))):
        return None
    at = at & (graph.nudged(test, 1) != wrap(test))  # θ can't move the diagonal of a table of distances
    if not np.any(at):
        return None
    # A patch where a distance is 0 guards a pole of some order. One that θ can pass through may be needless.
    ahead, behind = (np.less(*[graph.nudged(n, way) for n in test.inputs]) for way in (1, -1))
    needless = at & (ahead != behind) & (value == general)
    needless = functools.reduce(np.logical_and, has_no_pole([formula], graph.live), needless)
    result = np.where(needless, general, node.op(*inputs))
    if not divides:
        return result
    rise = graph.nudged(patch, 1) - graph.nudged(patch, -1)
    sides = functools.partial(graph.nudged, node), functools.partial(graph.shifted, node)
    return with_limit(result, at & ~needless, rise, *sides)


def with_limit(
    here: Value, at: Value, rise: Value, nudged: Callable[[int], Value], shifted: Callable[[float], Value]
) -> Value:
    """`here`, but extrapolated from both sides at those of the entries `at` that patch a smooth function.

    The callables give the function at θ + way εd and at θ + hd. `rise` is what the patch itself gains between
    the two nudges. If the patch plainly lacks its slope, and no limit is found, the slope is NaN.
    """
    eps, size = np.finfo(here.dtype).eps, 1 + np.abs(here)
    ahead, behind = nudged(1), nudged(-1)
    gain = np.abs(ahead - behind)
    lacking = (np.abs(ahead - behind - rise) > gain / 2) & (gain > 16 * eps * np.abs(here))
    smooth = (np.abs(ahead + behind - 2 * here) < gain / 2) & (gain < 0.01 * size)
    trace = current.get()
    if not (trace and trace.differentiating):  # else the curvature matters too, and no nudge can show it
        at = at & (lacking | ~smooth) & (gain > 0)
    result = np.where(at & lacking & smooth, here * np.nan, here)
    for h in (h * (eps / np.finfo(float).eps) ** (1 / 8) for h in STEPS):
        if not np.any(at):
            break
        sides = {k: (shifted(k * h), shifted(-k * h)) for k in WEIGHTS}
        limit = sum(weight / 2 * (sides[k][0] + sides[k][1]) for k, weight in WEIGHTS.items())
        near, far = (np.abs(sides[k][0] - sides[k][1]) for k in (1, 3))
        tolerance = eps ** (2 / 3) * (np.abs(here) + np.abs(sides[3][0]))
        found = at & (np.abs(limit - here) <= tolerance) & (near <= far / 2 + tolerance)  # no jump, no pole
        result, at = np.where(found, limit, result), at & ~found
    return result
