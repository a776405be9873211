"""The norms of vectors and matrices. At the origin their slope is 0."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Shape, Value
from ..core.op import holds_tensor
from ..core.table import implements
from ..errors import InputError
from .arithmetic import as_float, squared
from .reductions import Reduction
from .selection import direction


def _norm(x: Value, axis: Shape, keepdims: bool) -> Value:
    return np.sqrt(squared(x).sum(axis, keepdims=keepdims))


NORM = Reduction(
    "norm",
    _norm,
    lambda out, x, axis: direction(x.conj(), out),
    formula="np.linalg.norm({0}, axis={axis}, keepdims={keepdims})",
    expand=_norm,
)


def _largest(sizes: Value, axis: Any, keepdims: bool = False) -> Value:
    """The largest of no sizes is 0."""
    return (np.max if sizes.size else np.sum)(sizes, axis, keepdims=keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Value, *, axis: Any = None, keepdims: bool = False, ord: Value = 2) -> Value:
    if isinstance(ord, str):
        raise InputError(f"The norm {ord!r} is for matrices. For a vector, give a number as the order.")
    x, fixed = as_float(x), not holds_tensor(ord)  # an order that is a parameter needs the general formula
    if fixed and ord == 2:
        return NORM.reduce(x, axis, keepdims=keepdims)
    sizes = np.abs(x)
    if abs(ord) == np.inf:
        return _largest(sizes, axis, keepdims) if ord > 0 else np.min(sizes, axis, keepdims=keepdims)
    if ord == 0 or (fixed and ord == 1):
        return (sizes if ord else sizes != 0).sum(axis, sizes.dtype, keepdims=keepdims)
    total = (sizes**ord).sum(axis, keepdims=True)
    # The origin has the kink of the Euclidean norm: a slope of 0, and no second derivative.
    origin = (total == 0) & (ord > 0)
    result = np.where(origin, NORM.reduce(x, axis, keepdims=True), total ** (1 / ord))
    result = result.astype(sizes.dtype, copy=False)
    return result if keepdims else np.squeeze(result, axis)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Value, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    x = as_float(x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2 or ord not in ("fro", "f", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise InputError(f"There is no norm of order {ord!r} over {len(axes)} axes. Check `ord` and `axis`.")
    if ord in ("fro", "f"):
        return NORM.reduce(x, axis, keepdims=keepdims)
    x = np.moveaxis(x, axes, (-2, -1))
    sizes = np.linalg.svdvals(x) if ord in ("nuc", 2, -2) else np.abs(x).sum(-2 if ord in (1, -1) else -1)
    result = sizes.sum(-1) if ord == "nuc" else _largest(sizes, -1) if ord > 0 else sizes.min(-1)
    return np.expand_dims(result, axes) if keepdims else result
