"""`scipy.ndimage`'s linear filters: extend the array past its edges, then correlate."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage

from ...core.graph import Value
from .calls import array, inexact, stands_for, unsupported

_EDGES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


@stands_for(ndimage.correlate)
def correlate(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    weights = inexact(weights)
    return _filtered(input, weights, [(n // 2, (n - 1) // 2) for n in weights.shape], mode, cval)


@stands_for(ndimage.convolve)
def convolve(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    weights = np.flip(inexact(weights))
    return _filtered(input, weights, [((n - 1) // 2, n // 2) for n in weights.shape], mode, cval)


def _filtered(input: Any, weights: Value, widths: Any, mode: str, cval: Any) -> Value:
    from .signal import correlate as slide  # scipy.stats loads ndimage, and scipy.signal is slow to import

    if type(mode) is not str or mode not in (*_EDGES, "constant"):
        raise unsupported(f"A filter with mode={mode!r}", f"Use 'constant' or one of {list(_EDGES)}.")
    if array(input).dtype.kind not in "fc":
        raise unsupported(
            "A filter of integers, whose result SciPy rounds,", "Use `.astype(float)` on its input."
        )
    how: Any = {"mode": _EDGES[mode]} if mode in _EDGES else {"constant_values": cval}
    return slide(np.pad(inexact(input), widths, **how), weights, "valid", "direct")


def _along(input: Any, weights: Any, axis: int) -> Value:
    return inexact(weights).reshape([-1 if k == axis % np.ndim(input) else 1 for k in range(np.ndim(input))])


@stands_for(ndimage.correlate1d)
def correlate1d(input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    return correlate(input, _along(input, weights, axis), mode=mode, cval=cval)


@stands_for(ndimage.convolve1d)
def convolve1d(input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    return convolve(input, _along(input, weights, axis), mode=mode, cval=cval)


@stands_for(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Any, sigma: Any, axis: int = -1, *, truncate: float = 4.0, mode: str = "reflect", cval: Any = 0.0
) -> Value:
    radius = int(truncate * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if radius else np.ones(1)
    return correlate1d(input, bell / bell.sum(), axis, mode=mode, cval=cval)


@stands_for(ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Any, size: int, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0
) -> Value:
    return correlate1d(input, np.full(size, 1 / size), axis, mode=mode, cval=cval)


def _each_axis(input: Any, widths: Any) -> Any:
    return enumerate(widths if np.ndim(inexact(widths)) else [widths] * np.ndim(input))


@stands_for(ndimage.gaussian_filter)
def gaussian_filter(
    input: Any, sigma: Any, *, truncate: float = 4.0, mode: str = "reflect", cval: Any = 0.0
) -> Value:
    for axis, width in _each_axis(input, sigma):
        input = gaussian_filter1d(input, width, axis, truncate=truncate, mode=mode, cval=cval)
    return input


@stands_for(ndimage.uniform_filter)
def uniform_filter(input: Any, size: Any = 3, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    for axis, width in _each_axis(input, size):
        input = uniform_filter1d(input, int(width), axis, mode=mode, cval=cval)
    return input


@stands_for(ndimage.laplace)
def laplace(input: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    return sum(correlate1d(input, [1, -2, 1], axis, mode=mode, cval=cval) for axis in range(np.ndim(input)))
