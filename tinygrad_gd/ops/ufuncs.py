"""The methods and keywords of ufuncs: `np.add.reduce`, `np.multiply.outer`, `out=` and the like."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import Function, implements
from ..errors import InputError
from .arithmetic import converted
from .rearranging import along, whole
from .reductions import axes_of, merged
from .routing import dispatch
from .scans import RUNNING_MAX, by_doubling, ties_are_shared
from .writes import at, deliver
from .zeroing import ONLY

_REDUCTIONS: dict[np.ufunc, Function] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
_SCANS: dict[np.ufunc, Function] = {np.add: np.cumsum, np.multiply: np.cumprod}
_ASSOCIATIVE = {*_REDUCTIONS, np.logaddexp, np.logaddexp2, np.hypot, np.bitwise_and, np.bitwise_or}


def plain_call(ufunc: np.ufunc, *args: Value, dtype: Any = None, where: Value = True) -> Value:
    """Where `where` is false NumPy leaves whatever was in memory. Here that is 0."""
    result = dispatch(ufunc, args if dtype is None else [converted(x, dtype) for x in args], {})
    return result if where is True else ONLY(result, where)


def reduce(
    ufunc: np.ufunc, array: Value, axis: Any = 0, dtype: Any = None, keepdims: bool = False, **options: Any
) -> Value:
    x = converted(array, dtype)
    axes = axes_of(x, axis) if x.ndim else ()
    if ufunc in _REDUCTIONS:
        result = _REDUCTIONS[ufunc](x, axes, keepdims=keepdims, **options)
    else:
        result = _fold(ufunc, np.moveaxis(merged(x, axes), -1, 0), x, axes, **options)
        result = np.expand_dims(result, axes) if keepdims else result
    return converted(result, dtype)


def _fold(
    ufunc: np.ufunc, rows: Value, x: Value, axes: Any, initial: Value = None, where: Value = True
) -> Value:
    if initial is None and (where is not True or not len(rows) or ufunc is np.hypot):  # hypot(0, x) is |x|
        initial = ufunc.identity
        if initial is None:
            raise InputError(f"np.{ufunc.__name__}.reduce may have nothing to start from. Pass `initial=`.")
    start = [] if initial is None else [np.full_like(rows, initial, shape=rows.shape[1:])]
    if where is not True:
        (total,) = start
        for row, chosen in zip(rows, np.moveaxis(merged(np.broadcast_to(where, x.shape), axes), -1, 0)):
            total = np.where(chosen, ufunc(total, row), total)
        return total
    while ufunc in _ASSOCIATIVE and len(rows) > 1:  # by halves, in log n steps
        half = len(rows) // 2
        pairs = ufunc(rows[:half], rows[half : 2 * half])
        rows = np.concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    return functools.reduce(ufunc, [*start, *rows]).copy()


def accumulate(ufunc: np.ufunc, array: Value, axis: int = 0, dtype: Any = None) -> Value:
    x = converted(array, dtype)
    axis = normalize_axis_index(axis, x.ndim)
    if ufunc in _SCANS:
        return _SCANS[ufunc](x, axis, dtype)
    if ufunc in (np.maximum, np.minimum) and x.dtype.kind == "f" and ties_are_shared(x):
        rows = x.swapaxes(axis, -1)
        return (RUNNING_MAX(rows) if ufunc is np.maximum else -RUNNING_MAX(-rows)).swapaxes(axis, -1)
    if ufunc in _ASSOCIATIVE or not x.size:
        return by_doubling(ufunc, x, axis)
    return np.stack(list(itertools.accumulate(np.moveaxis(x, axis, 0), ufunc)), axis)


def reduceat(ufunc: np.ufunc, array: Value, indices: Any, axis: int = 0, dtype: Any = None) -> Value:
    x = as_tensor(array)
    starts = whole(indices).tolist()
    if not all(0 <= start < x.shape[axis] for start in starts):
        raise InputError(
            f"The indices of reduceat must lie in an axis of length {x.shape[axis]}. Check them."
        )
    parts = [slice(a, max(b, a + 1)) for a, b in itertools.pairwise([*starts, x.shape[axis]])]
    return np.stack([reduce(ufunc, along(x, axis, part), axis, dtype) for part in parts], axis)


def outer(ufunc: np.ufunc, a: Value, b: Value, *, dtype: Any = None, where: Value = True) -> Value:
    a, b = as_tensor(a), as_tensor(b)
    return plain_call(ufunc, a[(..., *[None] * b.ndim)], b, dtype=dtype, where=where)


# As keys of the table, these get its handling of pandas arguments and of keywords that they lack.
_METHODS: dict[str, Any] = {
    "reduce": reduce,
    "accumulate": accumulate,
    "reduceat": reduceat,
    "outer": outer,
    "at": at,
}
for _name, _method in _METHODS.items():
    implements(getattr(np.ufunc, _name))(_method)
implements(np.ufunc.__call__)(plain_call)


@implements(np.ufunc)
def call(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    outs = kwargs.pop("out", None)
    casting = kwargs.pop("casting", "same_kind")
    where = kwargs.pop("where", True) if outs and method in ("__call__", "outer") else True
    if method == "__call__" and (ufunc.signature or not kwargs) and "dtype" not in kwargs:
        result = dispatch(ufunc, args, kwargs)
    else:
        result = dispatch(getattr(np.ufunc, method), (ufunc, *args), kwargs)
    if outs is None:
        return result
    if ufunc.nout == 1:
        return deliver(result, outs[0], casting, where, spread=method == "__call__")
    return tuple(deliver(part, out, casting, where, spread=True) for part, out in zip(result, outs))
