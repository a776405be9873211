"""NumPy's ways to make an array, which its dispatch protocols don't reach."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import as_array, as_tensor, holds_tensor
from ..core.table import Function
from ..core.tensor import Tensor
from ..errors import InputError, UnsupportedError
from ..ops.cells import as_0d, fresh_order, is_contiguous
from ..ops.mutation import refuse_truncation
from ..ops.shapes import as_shape
from .ownership import is_labelled


def _stacked(nest: Any) -> Value:
    if is_labelled(nest):
        return nest.to_numpy()
    if isinstance(nest, Tensor):
        return nest
    return np.stack([_stacked(item) for item in nest]) if holds_tensor(nest) else as_array(nest)


def cast(x: Value, dtype: Any) -> Value:
    return x if dtype is None or np.dtype(dtype) in (x.dtype, object) else x.astype(dtype)


def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Value:
    x = cast(_stacked(object), dtype)
    x = x.reshape((1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x
    return as_0d(np.copy(x, order or "K") if copy or not _is_laid_out(x, order) else x)


def _is_laid_out(x: Value, order: Any) -> bool:
    return order not in ("C", "F") or (isinstance(x, Tensor) and is_contiguous(x if order == "C" else x.T))


def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, device: Any = None) -> Value:
    return array(a, dtype, copy=copy, order=order)


def _scalar(kind: type, x: Any) -> Value:
    x = asarray(x, kind)
    return x if x.shape else x[()]


def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Value:
    wanted = {word[0].upper() for word in requirements or ()}
    if wanted & {"O", "W"}:
        raise UnsupportedError("A tensor has no flags for np.require to test. Use np.array(a) for a copy.")
    return asarray(a, dtype, next(iter(wanted & {"C", "F"}), None))


def _finite(a: Any, dtype: Any = None, order: Any = None) -> Value:
    x = asarray(a, dtype, order)
    if not np.isfinite(x).all():
        raise InputError("The array must not contain infs or NaNs.")
    return x


def full(shape: Any, fill_value: Value, dtype: Any = None, order: str = "C", *, device: Any = None) -> Value:
    if not holds_tensor(fill_value):
        return np.full(as_shape(shape), fill_value, dtype, order)  # type: ignore[call-overload]
    return array(np.broadcast_to(asarray(fill_value, dtype), as_shape(shape)), order=order)


def full_like(
    a: Any,
    fill_value: Value,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Value:
    a = asarray(a)
    if dtype is None and a.dtype.kind in "biu" and asarray(fill_value).dtype.kind == "f":
        refuse_truncation(a.dtype, fill_value)
    if order in "KA":
        order = fresh_order(as_tensor(a))
    return full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype, order)


def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1) -> Value:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if holds_tensor(items) and len(items) >= count:
        return array(items, dtype)
    return np.fromiter(items, dtype, count)


def concatenated(joiner: Any, key: Any) -> Value:
    """`np.r_[key]` or `np.c_[key]`. NumPy lays out the entries' positions, and we take them from there."""
    parts, layout, size = [], [], 0
    for item in key if type(key) is tuple else (key,):
        if not isinstance(item, str):
            parts.append(_span(item) if type(item) is slice else as_tensor(_stacked(item)))
            item = size + np.arange(parts[-1].size).reshape(parts[-1].shape)
            size += item.size
        layout.append(item)
    if len(parts) == len(layout) and max(part.ndim for part in parts) <= 2:
        if joiner is np.r_:
            return np.concatenate([part if part.ndim else part.reshape(1) for part in parts])
        if joiner is np.c_:
            return np.concatenate([part if part.ndim == 2 else part.reshape(-1, 1) for part in parts], 1)
    return np.concatenate([part.reshape(-1) for part in parts])[joiner[tuple(layout)]]


def _span(item: slice) -> Value:
    start, stop, step = 0 if item.start is None else item.start, item.stop, item.step
    if isinstance(step, complex):
        return as_tensor(np.linspace(start, stop, int(abs(step))))
    return as_tensor(arange(start, stop, 1 if step is None else step))


def arange(start: Value, stop: Value = None, step: Value = 1, dtype: Any = None) -> Value:
    start, stop = (0, start) if stop is None else (start, stop)
    return cast(start + step * np.arange(int(np.ceil((stop - start) / step))), dtype)


MAKERS: dict[Any, Function] = {
    np.array: array,
    np.asarray: asarray,
    np.asanyarray: asarray,
    np.asarray_chkfinite: _finite,
    np.ascontiguousarray: lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1),
    np.asfortranarray: lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1),
    np.require: _require,
    np.full: full,
    np.full_like: full_like,
    np.arange: arange,
}
_SCALARS = np.float64, np.float32, np.longdouble, np.complex128, np.complex64, np.int64, np.int32, np.bool_
MAKERS |= {kind: functools.partial(_scalar, kind) for kind in _SCALARS}
