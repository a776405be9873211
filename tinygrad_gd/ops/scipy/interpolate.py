"""Piecewise polynomials, as functions of the query and of the values at the knots."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate

from ...core.graph import Value
from ...core.op import as_tensor, holds_tensor
from ...errors import InputError
from .calls import constant, double, stands_for, unsupported


class Pieces:
    """As in SciPy's PPoly, `c[m, i]` multiplies (t - x[i]) ** (degree - m) between x[i] and x[i + 1]."""

    def __init__(self, c: Value, x: Value, extrapolate: Any, axis: int) -> None:
        self.c, self.x, self.extrapolate, self.axis = c, x, extrapolate, axis

    def derivative(self, nu: int = 1) -> Pieces:
        if nu < 0:
            raise unsupported("A spline's antiderivative", "Use integrate.quad.")
        degrees = range(len(self.c) - 1, nu - 1, -1)
        c = [math.perm(degree, nu) * self.c[m] for m, degree in enumerate(degrees)] or [0 * self.c[0]]
        return Pieces(np.stack(c), self.x, self.extrapolate, self.axis)

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Value:
        t, knots = double(x), as_tensor(self.x)
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            t = knots[0] + (t - knots[0]) % (knots[-1] - knots[0])
        piece = np.searchsorted(knots[1:-1], as_tensor(t), side="right")
        c = as_tensor(self.derivative(nu).c if nu else self.c)
        trailing = (1,) * (c.ndim - 2)
        value, offset = c[0][piece], (t - knots[piece]).reshape(t.shape + trailing)
        for m in range(1, len(c)):
            value = value * offset + c[m][piece]
        if not extrapolate:
            value = np.where(((t < knots[0]) | (t > knots[-1])).reshape(offset.shape), np.nan, value)
        return _placed(value, t.ndim, self.axis)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"`.{name}` of a spline of parameters", "Call the spline, or pass it to a solver.")


def _placed(value: Value, count: int, axis: int) -> Value:
    """Move the query's `count` axes from the front to `axis`."""
    return np.moveaxis(value, tuple(range(count)), tuple(range(axis, axis + count))) if axis else value


@stands_for(interpolate.PPoly.__call__)
def _call_pieces(spline: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Value:
    if not isinstance(spline, interpolate.PPoly) or spline.x[0] > spline.x[-1]:
        raise unsupported(f"This {type(spline).__name__}", "Convert it to a PPoly with rising knots.")
    return Pieces(spline.c, spline.x, spline.extrapolate, spline.axis)(x, nu, extrapolate)


def _knots(x: Any) -> Any:
    return constant(x, "A spline, by its knots,", "Keep them fixed, and move the point where it is read.")


@stands_for(interpolate.BSpline)
def b_spline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Pieces:
    """Each piece is Taylor's series at its left knot, which is linear in `c`."""
    t, c = _knots(t), double(c)
    n, axis = len(t) - k - 1, axis % c.ndim
    x, c = np.unique(t[k : n + 1]), np.moveaxis(c, axis, 0)[:n]
    spline = interpolate.BSpline(t, np.eye(n) if holds_tensor(c) else c, k)
    series = np.stack([spline(x[:-1], nu) / math.factorial(nu) for nu in range(k, -1, -1)])
    return Pieces(np.tensordot(series, c, 1) if holds_tensor(c) else series, x, extrapolate, axis)


@stands_for(interpolate.BSpline.__call__)
def _call_b_spline(spline: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Value:
    c = np.moveaxis(spline.c, 0, spline.axis)
    return b_spline(spline.t, c, spline.k, spline.extrapolate, spline.axis)(x, nu, extrapolate)


@stands_for(interpolate.make_interp_spline)
def make_interp_spline(x: Any, y: Any, k: int = 3) -> Pieces:
    basis = interpolate.make_interp_spline(_knots(x), np.eye(len(x)), k)
    return b_spline(basis.t, np.tensordot(basis.c, double(y), 1), k)


@stands_for(interpolate.splev)
def splev(x: Any, tck: Any, der: int = 0) -> Value:
    if isinstance(tck, interpolate.BSpline):
        return _call_b_spline(tck, x, der, extrapolate=True)
    t, c, k = tck
    if double(c).ndim > 1:  # a curve, with coefficients for each coordinate
        return [b_spline(t, part, k)(x, der) for part in c]
    return b_spline(t, c, k)(x, der)


@stands_for(interpolate.UnivariateSpline.__call__)
def _call_univariate(spline: Any, x: Any, nu: int = 0) -> Value:
    if spline.ext:
        raise unsupported("A UnivariateSpline with ext=", "Leave that out, and use np.clip or np.where.")
    return splev(x, spline._eval_args, nu)


@stands_for(interpolate.CubicSpline)
def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Pieces:
    """The coefficients are linear in y, so SciPy's spline through each unit vector gives them."""
    if bc_type not in ("not-a-knot", "natural", "clamped"):
        raise unsupported(
            f"CubicSpline with bc_type={bc_type!r}", "Use 'not-a-knot', 'natural' or 'clamped'."
        )
    x, y = _knots(x), double(y)
    basis = interpolate.CubicSpline(x, np.eye(len(x)), bc_type=bc_type).c
    c = np.tensordot(basis, np.moveaxis(y, axis, 0), 1)
    return Pieces(c, x, True if extrapolate is None else extrapolate, axis % y.ndim)


class Interpolant:
    """`interp1d`: pieces, and what to do outside them."""

    def __init__(
        self,
        x: Any,
        y: Any,
        kind: Any = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        x, y = double(x), double(y)
        self.axis, y = axis % y.ndim, np.moveaxis(y, axis, 0)
        if not assume_sorted:
            order = np.argsort(x, kind="stable")
            x, y = x[order], (as_tensor(y) if holds_tensor(order) else y)[order]
        if kind in ("linear", "slinear", 1):
            slopes = (y[1:] - y[:-1]) / (x[1:] - x[:-1]).reshape(-1, *[1] * (y.ndim - 1))
            self.pieces = Pieces(np.stack([slopes, y[:-1]]), x, True, 0)
        elif kind in ("cubic", 3):
            self.pieces = cubic_spline(x, y)
        else:
            raise unsupported(f"interp1d with kind={kind!r}", "Use 'linear' or 'cubic'.")
        extrapolates = isinstance(fill_value, str)
        self.fill = None if extrapolates else fill_value if type(fill_value) is tuple else (fill_value,) * 2
        self.x, self.bounds_error = x, not extrapolates if bounds_error is None else bounds_error

    def __call__(self, x: Any) -> Value:
        t = double(x)
        value = self.pieces(t)
        if self.bounds_error:
            if np.any((t < self.x[0]) | (t > self.x[-1])):
                raise InputError("A value is outside the range of interp1d. Pass fill_value='extrapolate'.")
        elif self.fill is not None:
            t = t.reshape(t.shape + (1,) * (value.ndim - t.ndim))
            value = np.where(t < self.x[0], self.fill[0], np.where(t > self.x[-1], self.fill[1], value))
        return _placed(value, np.ndim(x), self.axis)


stands_for(interpolate.interp1d)(Interpolant)


@stands_for(interpolate.interp1d.__call__)
def _call_interp1d(f: Any, x: Any) -> Value:
    if not isinstance(f, interpolate.interp1d):
        raise unsupported(type(f).__name__, "Use interp1d or CubicSpline.")
    kind = f._spline.k if f._kind == "spline" else f._kind
    if kind == 3:  # y is constant, so one spline will do instead of one for each knot
        ours = Interpolant(f.x, f.y, 1, f.axis, True, f.bounds_error, f.fill_value, True)
        ours.pieces = Pieces(interpolate.CubicSpline(f.x, f.y, f.axis).c, f.x, True, 0)
        return ours(x)
    return Interpolant(f.x, f.y, kind, f.axis, True, f.bounds_error, f.fill_value, True)(x)
