"""`logsumexp` and `softmax`. Taking the largest entry out first changes no derivative and stops overflow."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from ....core.graph import Shape, Value
from ...arithmetic import STOP_GRADIENT
from ...reductions import Reduction
from ..calls import array, inexact, stands_for, unsupported


def _top(x: Value, axis: Any) -> Value:
    return np.max(STOP_GRADIENT(x), axis, keepdims=True)


def _below(x: Value, top: Value) -> Value:
    """x - top, but 0 for two equal infinities."""
    return np.where(np.isinf(top) & (x == top), 0, x - top)


def _logsumexp(x: Value, axis: Shape, keepdims: bool) -> Value:
    top = _top(x, axis)
    with np.errstate(invalid="ignore"):
        total = np.sum(np.exp(_below(x, top)), axis, keepdims=keepdims)
    return np.log(total) + top.reshape(total.shape)


def _weights(out: Value, x: Value, axis: Shape) -> Value:
    terms = np.exp(_below(x, _top(x, axis)))
    return terms / np.sum(terms, axis, keepdims=True)


LOGSUMEXP = Reduction(
    "logsumexp",
    _logsumexp,
    _weights,
    formula="special.logsumexp({0}, axis={axis}, keepdims={keepdims})",
    expand=_logsumexp,
)


def _real(x: Any) -> Value:
    x = inexact(x)
    if x.dtype.kind == "c":
        raise unsupported("logsumexp or softmax of complex numbers", "Write it with np.exp and np.sum.")
    return x


@stands_for(special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Value:
    a = _real(a)
    a = a if a.ndim else a.reshape(1)
    if not a.size:
        return np.sum(a, axis, keepdims=keepdims) - np.inf
    if b is None and not return_sign:
        return LOGSUMEXP.reduce(a, axis, keepdims=keepdims)
    b = 1 if b is None else array(b)
    top = _top(np.where(b == 0, -np.inf, a), axis)
    terms = np.exp(_below(a, top))
    total = np.sum(np.where((b == 0) & ~np.isfinite(terms), 0, b * terms), axis, keepdims=keepdims)
    top = top.reshape(total.shape)
    return (np.log(np.abs(total)) + top, np.sign(total)) if return_sign else np.log(total) + top


@stands_for(special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Value:
    x = _real(x)
    x = x - _top(x, axis)
    return x - LOGSUMEXP.reduce(x, axis, keepdims=True)


@stands_for(special.softmax)
def softmax(x: Any, axis: Any = None) -> Value:
    return np.exp(log_softmax(x, axis))  # so that its logarithm can be taken safely
