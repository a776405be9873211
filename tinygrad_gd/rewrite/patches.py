"""A patch over one point, as in `where(t == 0, 1, t / expm1(t))`, gets the slope of the formula around it.

The formula is extrapolated to the point from both sides. A long step suffers from its bending, and a short
one from rounding. What is long depends on the data, so each entry gets the best step of a ladder.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.graph import Node, Value, evaluate
from ..core.tensor import wrap
from ..core.trace import assume, current
from ..ops.arithmetic import STOP_GRADIENT
from ..ops.landmarks import known
from ..ops.logic import EQUALITY
from .branches import divisors, has_no_pole
from .nudges import Neighbourhood

FIRST_STEP, RATIO, RUNGS = 2.0**-7, 8.0, 13  # from 10⁻¹⁴ to 10⁹
SQUARES = (1, 3, 7, 13)  # of the multiples of a step, which no period of a sine can fit
SURE, SMOOTH = 1e-6, 1e-4  # the doubt below which the search may stop, and above which there is no limit


def picks_points(test: Node) -> bool:
    """Does this condition, or its opposite, hold at single points: `t == 0`, `abs(t) > 0` or `isnan(x)`?"""
    if test.op.name == "greater":
        return test.inputs[0].op.name == "absolute" and known(test.inputs[1]) == 0
    return test.op.name in (*EQUALITY, "isnan", "isfinite")


def patched(graph: Neighbourhood, node: Node, inputs: list[Value]) -> Value:
    """A `where` that `picks_points`, with the formula or its limit in place of the patch, or else None."""
    test, patch, formula = node.inputs
    at: Value = wrap(test)
    value, general = inputs[1:]
    if test.op.name in ("not_equal", "greater", "isfinite"):
        at, patch, formula, value, general = ~at, formula, patch, general, value
    trace, is_complex = current.get(), any(n.dtype.kind == "c" for n in test.inputs)
    if formula not in graph.live or not graph.varies(test) or is_complex or (trace and trace.root.unread):
        return None
    below = divisors(formula, graph.live)
    if test.op.name not in EQUALITY:  # most NaNs are gaps in the data, which need no second look
        if not any(np.any(wrap(n) == 0) for n in below):
            return None
    elif not np.any(at if below else at & (wrap(patch) == wrap(formula))):
        return None
    at = at & (graph.nudged(test, 1) != wrap(test))  # θ can't move the diagonal of a table of distances
    if not np.any(at):
        return None
    result = node.op(*inputs)
    if test.op.name in EQUALITY:
        # A patch where a distance is 0 guards a pole of some order. One that θ can cross may be needless.
        ahead, behind = (np.less(*[graph.nudged(n, way) for n in test.inputs]) for way in (1, -1))
        needless = at & (ahead != behind) & (value == general)
        needless = functools.reduce(np.logical_and, has_no_pole([formula], graph.live), needless)
        result, at = np.where(needless, general, result), at & ~needless
    return with_limit(graph, result, at, patch, formula)[0] if below else result


def with_limit(
    graph: Neighbourhood, here: Value, at: Value, patch: Node, formula: Node
) -> tuple[Value, Value]:
    """`here`, with the derivatives of `formula` at those of the entries `at` that it passes through smoothly.

    It also gives those entries. `patch` is what `here` was computed from.
    """
    near = [graph.shifted(formula, h, 1) + graph.shifted(formula, h, -1) for h in (1e-7, 1e-14)]
    at = at & ~np.isinf(wrap(formula)) & ~(np.isnan(near[0]) & np.isnan(near[1]))  # a pole, or an edge
    found: Value = np.False_
    if not np.any(at):
        return here, found
    trace, value = current.get(), STOP_GRADIENT(here)
    steps, doubts = _best_steps(graph, formula, evaluate(value.node), evaluate(at.node))
    for step in np.unique(steps[doubts <= SMOOTH]).tolist():
        fit, entries = _fit(_around(graph, formula, step), value), (steps == step) & (doubts <= SMOOTH)
        assume((~entries | (fit.doubt <= 100 * doubts + 1e-12)).all().node)  # other data may need other steps
        meets = lacking = at & entries & fit.meets
        if not (trace and trace.differentiating):  # the patch may have the slope already, and it is exact
            own = _fit(_around(graph, patch, step), value)
            lacking = meets & (np.abs(fit.rise - own.rise) > 4 * fit.error)
        here = np.where(lacking, value + (fit.limit - STOP_GRADIENT(fit.limit)), here).astype(here.dtype)
        found = found | meets
    assume(at.node)
    return here, found


class _Fit(NamedTuple):
    limit: Value
    rise: Value  # the slope there, times the step
    error: Value
    doubt: Value  # the error, as a part of how much the formula varies over the steps
    meets: Value


def _around(graph: Neighbourhood, node: Node, step: float) -> list[tuple[Value, Value]]:
    return [(graph.shifted(node, step, k**0.5), graph.shifted(node, step, -(k**0.5))) for k in SQUARES]


def _at_zero(values: Sequence[Value]) -> Value:
    """An even function at 0, from its values at the first few multiples: Lagrange's polynomial in h²."""
    squares = SQUARES[: len(values)]
    return sum(math.prod(j / (j - k) for j in squares if j != k) * x for k, x in zip(squares, values))


def _fit(sides: Sequence[tuple[Value, Value]], here: Value) -> _Fit:
    means = [(ahead + behind) / 2 for ahead, behind in sides]
    rises = [(ahead - behind) / (2 * k**0.5) for k, (ahead, behind) in zip(SQUARES, sides)]
    limit, rise = _at_zero(means), _at_zero(rises)
    rounding = np.finfo(float).eps * np.abs(limit)
    error = np.abs(limit - _at_zero(means[:-1])) + np.abs(rise - _at_zero(rises[:-1])) + rounding
    variation = SQUARES[-1] ** 0.5 * np.abs(rises[-1]) + np.abs(means[-1] - means[0])
    slack = np.finfo(here.dtype).eps ** (2 / 3) * (np.abs(here) + variation)
    meets = np.isfinite(error) & (np.abs(limit - here) <= 10 * error + slack)
    is_flat = meets & (variation <= 4 * rounding)
    return _Fit(limit, rise, error, np.where(is_flat, 0, error / variation), meets)


def _best_steps(graph: Neighbourhood, formula: Node, here: Value, at: Value) -> tuple[Value, Value]:
    """For each entry, the step with the least doubt, and that doubt. The search goes outwards."""
    shape = np.broadcast_shapes(here.shape, at.shape)
    rungs, doubts = np.zeros(shape), np.full(shape, np.inf)
    far = evaluate(graph.shifted(formula, FIRST_STEP * RATIO**RUNGS, 1).node)
    varies = np.abs(far - here) > SURE * np.abs(here)
    ceiling = np.full(shape, np.inf)  # a jump that shows on this rung would be lost in rounding above it
    for reach in range(RUNGS + 1):
        for rung in sorted({-reach, reach}):
            sides = _around(graph, formula, FIRST_STEP * RATIO**rung)
            fit = _fit([(evaluate(a.node), evaluate(b.node)) for a, b in sides], here)
            too_short = (fit.doubt == 0) & (varies | (rung != 0))
            better = at & fit.meets & ~too_short & (fit.doubt < doubts) & (rung < ceiling)
            rungs, doubts = np.where(better, rung, rungs), np.where(better, fit.doubt, doubts)
            ceiling = np.where(~fit.meets & (fit.doubt <= SURE), np.minimum(ceiling, rung), ceiling)
        if np.all(~at | (doubts == 0) | ((doubts <= SURE) & (np.abs(rungs) < reach))):
            break
    return np.asarray(FIRST_STEP * RATIO**rungs), doubts
