"""Differences, integrals and interpolation of sampled values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import implements
from ..errors import InputError
from .arithmetic import as_double, as_float
from .opaque import record_call
from .rearranging import along
from .zeroing import ONLY


@implements(np.diff)
def diff(a: Value, n: int = 1, axis: int = -1, prepend: Value = None, append: Value = None) -> Value:
    a = as_tensor(a)
    if n < 0:
        raise InputError(f"np.diff can't take {n} differences. Ask for none or more.")
    if n and (prepend is not None or append is not None):
        edge = list(a.shape)
        edge[axis] = 1
        parts = [as_tensor(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Value, to_end: Value = None, to_begin: Value = None) -> Value:
    steps = diff(as_tensor(ary).reshape(-1))
    parts = [as_tensor(part) for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate([part.astype(steps.dtype) for part in parts], None)


def _slopes(f: Value, spacing: Value, edge_order: int) -> Value:
    """Along the last axis, the slope of the parabola through each point and its two neighbours."""
    n = f.shape[-1]
    if edge_order not in (1, 2) or n <= edge_order or spacing.shape not in ((), (n,)):
        raise InputError(
            "np.gradient needs more points than `edge_order`, and a spacing that fits. Check them."
        )
    h = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, n - 1)
    h = h.astype(f.real.dtype)
    chords = diff(f) / h
    first, last = chords[..., :1], chords[..., -1:]
    if spacing.ndim:
        inner = (h[1:] * chords[..., :-1] + h[:-1] * chords[..., 1:]) / (h[:-1] + h[1:])
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2 * h[0])
    if edge_order == 2:  # a chord's slope is the mean of the parabola's slopes at its two ends
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return np.concatenate([first, inner, last], -1)


@implements(np.gradient)
def gradient(f: Value, *varargs: Value, axis: Any = None, edge_order: int = 1) -> Value:
    f = as_float(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [as_float(spacing) for spacing in varargs or [1.0]]
    spacings *= len(axes) if len(spacings) == 1 and not spacings[0].ndim else 1
    if len(spacings) != len(axes):
        raise InputError(f"np.gradient got {len(spacings)} spacings for {len(axes)} axes. Give one for each.")
    slopes = [_slopes(f.swapaxes(k, -1), h, edge_order).swapaxes(k, -1) for k, h in zip(axes, spacings)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid, *filter(None, [getattr(np, "trapz", None)]))
def trapezoid(y: Value, x: Value = None, dx: Value = 1.0, axis: int = -1) -> Value:
    y = as_tensor(y)
    if x is not None:
        x = as_tensor(x)
        dx = diff(x, axis=axis) if x.ndim > 1 else diff(x).reshape(-1, *[1] * (~axis % y.ndim))
    return (dx * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) / 2).sum(axis)


@implements(np.unwrap)
def unwrap(p: Value, discont: Value = None, axis: int = -1, *, period: Value = 2 * np.pi) -> Value:
    p = as_tensor(p)
    steps = diff(p, axis=axis, prepend=along(p, axis, slice(1)))
    turns = np.sign(steps) * np.ceil(np.abs(steps) / period - 0.5)
    turns = turns if discont is None else ONLY(turns, ~(np.abs(steps) < discont))
    return (p - period * np.cumsum(turns, axis)).astype(np.result_type(p, period))


@implements(np.interp)
def interp(
    x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None, period: Value = None
) -> Value:
    x, xp, fp = as_double(x), as_double(xp), as_double(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise InputError(
            f"np.interp needs xp and fp of one length, not {xp.shape} and {fp.shape}. Check them."
        )
    if period is not None:
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp, fp = np.hstack([xp[-1] - period, xp, xp[0] + period]), np.hstack([fp[-1], fp, fp[0]])
    slopes = np.pad(diff(fp) / diff(xp), 1)  # slopes[k] leads up to knot k
    above = x > xp[-1]
    below = (x < xp[0]) & ~above
    found = record_call(np.searchsorted, (xp, x, "right"), {})  # its ties are seen to below
    after = np.where(above, len(xp), np.where(below, 0, found))
    knot = np.maximum(after - 1, 0)
    offset = x - xp[knot]
    # On a knot the two slopes are their mean, plus or minus a bend. With abs, that kink is like any other.
    shared, bend = (slopes[after] + slopes[knot]) / 2, (slopes[after] - slopes[knot]) / 2
    between, finite = offset.astype(bool), np.isfinite(shared)
    slope = ONLY(slopes[after], between) + ONLY(shared, finite & ~between)
    rise = slope * offset + ONLY(ONLY(bend, finite) * np.abs(offset), ~between)
    y = fp[knot] + ONLY(rise, ~(below | above))
    for outside, value in (below, left), (above, right):
        if value is not None:  # `where` would share the kink at the last knot a second time
            y = ONLY(y, ~outside) + ONLY(as_double(value), outside)
    return y
