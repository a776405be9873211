"""Filters and convolutions. The transpose of each is the same op, run backwards."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import signal

from ...core.graph import Value
from ...core.op import Op
from ...errors import InputError
from .calls import inexact, stands_for, unsupported


def _conj(x: Value) -> Value:
    return np.conjugate(x) if x.dtype.kind == "c" else x


def _backwards(b: Value, a: Value, upstream: Value) -> Value:
    return FILTER(_conj(b), _conj(a), upstream[..., ::-1])[..., ::-1]


def _by_lag(upstream: Value, a: Value, x: Value, lags: int) -> Value:
    """The gradient of the coefficients that multiply x in a * y = b * x, where * is convolution."""
    w, x, n = _backwards(np.ones(1, a.dtype), a, upstream), _conj(x), x.shape[-1]
    return np.stack([np.sum(w[..., k:] * x[..., : max(n - k, 0)]) for k in range(lags)])


FILTER: Op = Op(
    "lfilter",
    signal.lfilter,
    lambda upstream, y, b, a, x: _by_lag(upstream, a, x, len(b)),
    lambda upstream, y, b, a, x: -_by_lag(upstream, a, y, len(a)),
    lambda upstream, y, b, a, x: _backwards(b, a, upstream),
    formula="signal.lfilter({0}, {1}, {2})",
)


def _fitted(x: Value, length: int) -> Value:
    """The last axis, cut or padded with zeros."""
    padding = np.zeros((*x.shape[:-1], max(length - x.shape[-1], 0)), x.dtype)
    return np.concatenate([x[..., :length], padding], axis=-1)


@stands_for(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Value:
    b, a, x = np.atleast_1d(inexact(b)), np.atleast_1d(inexact(a)), np.moveaxis(inexact(x), axis, -1)
    y = FILTER(b, a, x)
    if zi is None:
        return np.moveaxis(y, -1, axis)
    zi, one = np.moveaxis(inexact(zi), axis, -1), np.ones(1, a.dtype)
    n, order = x.shape[-1], max(len(a), len(b)) - 1
    if zi.shape[-1] != order:
        raise InputError(f"zi has {zi.shape[-1]} entries along the axis, but the filter needs {order}.")
    y = y + FILTER(a[:1], a, _fitted(zi, n))  # the state acts as an input to the recursion
    # The final state is what is still owed to the outputs after the end.
    owed = FILTER(b, one, _fitted(x, n + order)) - FILTER(a, one, _fitted(y, n + order))
    return np.moveaxis(y, -1, axis), np.moveaxis((owed / a[0] + _fitted(zi, n + order))[..., n:], -1, axis)


def _mirror(x: Value) -> Value:
    return _conj(x[(slice(None, None, -1),) * x.ndim])


# With `valid`, the first input is the larger along every axis.
CONVOLVE: Op = Op(
    "convolve_nd",
    lambda a, b, mode, method: signal.convolve(a, b, mode, method),
    lambda upstream, out, a, b, mode, method: CONVOLVE(
        upstream, _mirror(b), mode="valid" if mode == "full" else "full", method=method
    ),
    lambda upstream, out, a, b, mode, method: CONVOLVE(
        *((upstream, _mirror(a)) if mode == "full" else (_mirror(a), upstream)), mode="valid", method=method
    ),
    formula="signal.convolve({0}, {1}, '{mode}')",
)


@stands_for(signal.convolve)
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Value:
    a, b = inexact(in1), inexact(in2)
    if a.ndim != b.ndim or mode not in ("full", "same", "valid"):
        raise InputError("convolve needs equally many axes on each side, and mode 'full', 'same' or 'valid'.")
    if mode == "valid":
        return CONVOLVE(*((a, b) if a.size >= b.size else (b, a)), mode=mode, method=method)
    full = CONVOLVE(a, b, mode="full", method=method)
    middle = tuple(slice((m - 1) // 2, (m - 1) // 2 + n) for n, m in zip(a.shape, b.shape))
    return full[middle] if mode == "same" else full


@stands_for(signal.fftconvolve, signal.oaconvolve)
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Value:
    a, b = inexact(in1), inexact(in2)
    others = [] if axes is None else [k for k in range(a.ndim) if k not in normalize_axis_tuple(axes, a.ndim)]
    if any(b.shape[k] != 1 for k in others):
        raise unsupported("fftconvolve with a kernel that varies off `axes`", "Loop over the kernels.")
    return convolve(a, b, mode, "fft")


@stands_for(signal.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Value:
    return convolve(in1, _mirror(inexact(in2)), mode, method)


stands_for(signal.convolve2d)(lambda in1, in2, mode="full": convolve(in1, in2, mode, "direct"))
