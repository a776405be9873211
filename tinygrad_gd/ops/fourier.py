"""The discrete Fourier transforms. All of them are one op, with padding, weights and slices around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import Op, as_tensor
from ..core.table import Function, implements
from ..errors import InputError
from .arithmetic import as_float

_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


class _Transform(Op):
    """Along the last axis. Its adjoint is the transform the other way, with the same scale."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        gradient = (IFFT if self is FFT else FFT)(upstream, norm=_OPPOSITE[node.settings["norm"]])
        return gradient, None if mask is None else np.broadcast_to(mask.any(-1, keepdims=True), node.shape)


FFT, IFFT = (
    _Transform(
        name,
        getattr(np.fft, name),
        infer=lambda x, norm: (x.shape, np.result_type(x.dtype, np.complex64)),
        formula=f"np.fft.{name}({{0}}, norm={{norm!r}})",
    )
    for name in ("fft", "ifft")
)


def _fitted(x: Value, n: int) -> Value:
    """x, cut or padded with zeros to n entries along the last axis."""
    extra = n - x.shape[-1]
    if extra > 0:
        return np.concatenate([x, np.zeros((*x.shape[:-1], extra), x.dtype)], -1)
    return x[..., :n] if extra else x


def _transform(op: Op, from_half: bool = False, to_half: bool = False) -> Function:
    """A real signal's spectrum is symmetric, so some transforms give or take only half of it."""

    def transform(a: Value, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
        x = as_float(a).swapaxes(axis, -1)
        n = (2 * x.shape[-1] - 2 if from_half else x.shape[-1]) if n is None else int(n)
        if n < 1 or norm not in _OPPOSITE or (to_half and x.dtype.kind == "c"):
            raise InputError(f"There is no such transform of {n} {x.dtype} points with {norm=}. Check them.")
        if from_half:
            k = np.arange(n // 2 + 1)
            x = _fitted(x, len(k)) * np.where(2 * k % n, 2, 1).astype(np.int8)
        y = op(_fitted(x, n), norm=norm)
        return (y.real if from_half else y[..., : n // 2 + 1] if to_half else y).swapaxes(axis, -1)

    return transform


def _over_axes(last: Function, others: Function, default: Any, last_at_the_end: bool = False) -> Function:
    def transform(a: Value, s: Any = None, axes: Any = default, norm: str | None = None) -> Value:
        a = as_tensor(a)
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        if s is not None and len(s) != len(axes):
            raise InputError(f"There are {len(s)} lengths for {len(axes)} axes. Give one for each.")
        lengths = [None] * len(axes) if s is None else [a.shape[k] if n == -1 else n for n, k in zip(s, axes)]
        steps = list(zip([others] * (len(axes) - 1) + [last], lengths, axes))
        for function, n, axis in steps if last_at_the_end else reversed(steps):
            a = function(a, n, axis, norm)
        return a

    return transform


fft, ifft = implements(np.fft.fft)(_transform(FFT)), implements(np.fft.ifft)(_transform(IFFT))
rfft = implements(np.fft.rfft)(_transform(FFT, to_half=True))
irfft = implements(np.fft.irfft)(_transform(IFFT, from_half=True))
implements(np.fft.hfft)(_transform(FFT, from_half=True))
implements(np.fft.ihfft)(_transform(IFFT, to_half=True))

for _suffix, _axes in {"2": (-2, -1), "n": None}.items():
    implements(getattr(np.fft, "fft" + _suffix))(_over_axes(fft, fft, _axes))
    implements(getattr(np.fft, "ifft" + _suffix))(_over_axes(ifft, ifft, _axes))
    implements(getattr(np.fft, "rfft" + _suffix))(_over_axes(rfft, fft, _axes))
    implements(getattr(np.fft, "irfft" + _suffix))(_over_axes(irfft, ifft, _axes, last_at_the_end=True))
