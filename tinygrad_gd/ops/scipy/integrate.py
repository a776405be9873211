"""`scipy.integrate`: rules on samples, which are weighted sums, and the solvers."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from ...core.graph import Value
from ...errors import InputError
from .calls import inexact, on_tensors, stands_for
from .solvers import integrals, odes  # noqa: F401


def _samples(y: Any, x: Any, dx: Any, axis: int) -> tuple[Value, Value]:
    """The samples and the widths between them, along the last axis."""
    y = np.moveaxis(inexact(y), axis, -1)
    if x is None:
        return y, np.ones(max(y.shape[-1] - 1, 0), y.dtype) * dx
    x = inexact(x)
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    if x.shape[-1] != y.shape[-1]:
        raise InputError(f"x has {x.shape[-1]} points and y has {y.shape[-1]}. Check `axis`.")
    return y, x[..., 1:] - x[..., :-1]


def _trapezia(y: Value, h: Value) -> Value:
    return h * (y[..., 1:] + y[..., :-1]) / 2


@stands_for(integrate.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Value:
    return np.sum(_trapezia(*_samples(y, x, dx, axis)), axis=-1)


@stands_for(integrate.cumulative_trapezoid)
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Value:
    sums = np.cumsum(_trapezia(*_samples(y, x, dx, axis)), axis=-1)
    if initial is not None:
        if initial != 0:
            raise InputError("`initial` must be None or 0. Add any other value afterwards.")
        sums = np.concatenate([np.zeros((*sums.shape[:-1], 1), sums.dtype), sums], axis=-1)
    return np.moveaxis(sums, -1, axis)


@stands_for(integrate.fixed_quad)
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> tuple[Value, None]:
    points, weights = np.polynomial.legendre.leggauss(n)
    half = (b - a) / 2
    return half * np.sum(weights * on_tensors(func)(a + half * (points + 1), *args), axis=-1), None


@stands_for(integrate.simpson)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Value:
    """A parabola through each pair of intervals. One left over gets that of the last three points."""
    y, h = _samples(y, x, dx, axis)
    n = y.shape[-1]
    if n < 3:
        return np.sum(_trapezia(y, h), axis=-1)
    end = n - 1 - (n - 1) % 2
    a, b = h[..., 0:end:2], h[..., 1:end:2]
    heights = (2 - b / a) * y[..., 0:end:2] + (a + b) ** 2 / (a * b) * y[..., 1:end:2]
    total = np.sum((a + b) / 6 * (heights + (2 - a / b) * y[..., 2 : end + 1 : 2]), axis=-1)
    if n % 2:
        return total
    a, b = h[..., -2], h[..., -1]
    last = (
        (2 * b + 3 * a) / (a + b) * y[..., -1]
        + (b + 3 * a) / a * y[..., -2]
        - b**2 / (a * (a + b)) * y[..., -3]
    )
    return total + b / 6 * last
