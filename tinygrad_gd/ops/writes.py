"""Functions that write into their first argument. Each is an assignment, so views and aliases see it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import as_tensor, holds_tensor
from ..core.table import Function, implements
from ..core.tensor import Tensor
from ..errors import InputError, KindError
from .indexing import SCATTER, getitem, layout, parse
from .rearranging import index_along, positions


def plain(item: Any) -> Any:
    """`item` without tensors, for a write into a plain array. It fails if a gradient would be lost."""
    if not holds_tensor(item):
        return item
    return np.asarray(item) if isinstance(item, Tensor) else type(item)(map(plain, item))


def _writes(function: Function) -> Callable[[Function], Function]:
    def register(ours: Function) -> Function:
        @implements(function)
        @functools.wraps(ours)
        def write(target: Value, /, *args: Any, **kwargs: Any) -> None:
            if isinstance(target, Tensor):
                ours(target, *args, **kwargs)
            else:
                function(target, *plain(args), **{key: plain(value) for key, value in kwargs.items()})

        return write

    return register


@_writes(np.copyto)
def copyto(dst: Value, src: Value, casting: Any = "same_kind", where: Value = True) -> None:
    if not np.can_cast(np.result_type(dst, src if np.isscalar(src) else as_tensor(src)), dst.dtype, casting):
        raise KindError(
            f"A result of {as_tensor(src).dtype} can't be written into {dst.dtype}. Convert it first."
        )
    dst[...] = src if where is True else np.where(where, src, dst)


@_writes(np.put)
def put(a: Value, ind: Value, v: Value, mode: str = "raise") -> None:
    flat = np.take(as_tensor(np.arange(a.size)) if holds_tensor(ind) else np.arange(a.size), ind, mode=mode)  # type: ignore[call-overload]
    flat, values = flat.reshape(-1), as_tensor(v).reshape(-1)
    if values.size:
        a[np.unravel_index(flat, a.shape)] = (
            values if values.size == flat.size else np.resize(values, flat.size)
        )


@_writes(np.putmask)
def putmask(a: Value, mask: Value, values: Value) -> None:
    a[...] = np.where(np.reshape(mask, a.shape), np.resize(as_tensor(values), a.shape), a)


@_writes(np.place)
def place(arr: Value, mask: Value, vals: Value) -> None:
    put(arr, np.flatnonzero(mask), vals)


@_writes(np.put_along_axis)
def put_along_axis(arr: Value, indices: Value, values: Value, axis: int | None) -> None:
    if axis is None:
        put(arr, indices, np.broadcast_to(as_tensor(values), np.shape(indices)))
    else:
        arr[index_along(arr, indices, range(arr.ndim)[axis])] = values


@_writes(np.fill_diagonal)
def fill_diagonal(a: Value, val: Value, wrap: bool = False) -> None:
    chosen = np.zeros(a.shape, bool)
    np.fill_diagonal(chosen, True, wrap)
    put(a, np.flatnonzero(chosen), val)


def at(ufunc: np.ufunc, a: Value, indices: Any, *operands: Value) -> None:
    """`ufunc.at`, in which an index that is repeated takes effect each time."""
    if not isinstance(a, Tensor):
        return ufunc.at(a, *plain((indices, *operands)))
    if len(operands) != ufunc.nin - 1:
        raise InputError(f"np.{ufunc.__name__}.at takes {ufunc.nin + 1} arguments. Check them.")
    key, arrays = parse(indices, a.shape)
    if not arrays:
        a[indices] = ufunc(a[indices], *operands)
        return None
    shape = layout(key, tuple(array.shape for array in arrays))[0]
    values = [np.broadcast_to(as_tensor(x), shape) for x in operands]
    if ufunc in (np.add, np.subtract):
        a[...] = ufunc(a, SCATTER(values[0], *arrays, keys=(key,), shape=a.shape))
        return None
    targets = np.asarray(getitem(as_tensor(positions(a)), indices)).reshape(-1)
    waiting = np.arange(targets.size)
    while waiting.size:  # in rounds, each of which visits an entry once
        flat, first = np.unique(targets[waiting], return_index=True)
        index = np.unravel_index(flat, a.shape)
        a[index] = ufunc(a[index], *[x.reshape(-1)[waiting[first]] for x in values])
        waiting = np.delete(waiting, first)
    return None


def deliver(
    result: Value, out: Value, casting: Any = "same_kind", where: Value = True, spread: bool = False
) -> Value:
    """What `out=` means: write the result there, and return that array. Only a ufunc may `spread` it."""
    if out is None:
        return result
    if out.shape != (np.broadcast_shapes(np.shape(result), out.shape) if spread else np.shape(result)):
        raise InputError(
            f"A result of shape {np.shape(result)} can't be written into {out.shape}. Check `out`."
        )
    copyto(out, result, casting, where)
    return out
