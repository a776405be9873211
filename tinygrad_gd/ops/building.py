"""Making arrays: filled ones, ranges, grids, and arrays put together from others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import Function, implements
from ..core.tensor import wrap
from ..errors import InputError
from .arithmetic import as_double, as_float, converted
from .memory import laid_out, order_of
from .products import factors


@implements(np.full_like)
def full_like(
    a: Value,
    fill_value: Value,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Value:
    """Always a tensor, so that values with gradients can be written into it."""
    a, fill = factors(a, fill_value)
    full: Value = np.broadcast_to(fill.astype(dtype or a.dtype), a.shape if shape is None else shape)
    return wrap(laid_out(full.node, order_of(a.node))) if order == "K" and shape is None else full.copy(order)


implements(np.zeros_like, np.empty_like)(lambda a, *args, **kwargs: full_like(a, 0, *args, **kwargs))
implements(np.ones_like)(lambda a, *args, **kwargs: full_like(a, 1, *args, **kwargs))


def _at_least(*keys: Any) -> Function:
    """`keys[n]` is the index that gives an array of n axes the ones that it lacks."""

    def at_least(*arrays: Value) -> Value:
        results = tuple(x[keys[x.ndim]] if x.ndim < len(keys) else x for x in map(as_tensor, arrays))
        return results[0] if len(results) == 1 else results

    return at_least


atleast_1d = implements(np.atleast_1d)(_at_least(None))
atleast_2d = implements(np.atleast_2d)(_at_least((None, None), None))
atleast_3d = implements(np.atleast_3d)(_at_least((None, None, None), (None, ..., None), (..., None)))


@implements(np.hstack)
def hstack(tup: Iterable[Value], *, dtype: Any = None, casting: Any = "same_kind") -> Value:
    parts = [atleast_1d(x) for x in tup]
    return np.concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


@implements(np.vstack, *filter(None, [getattr(np, "row_stack", None)]))
def vstack(tup: Iterable[Value], *, dtype: Any = None, casting: Any = "same_kind") -> Value:
    return np.concatenate([atleast_2d(x) for x in tup], dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Iterable[Value]) -> Value:
    return np.concatenate([atleast_3d(x) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Iterable[Value]) -> Value:
    return np.concatenate([x if x.ndim > 1 else atleast_1d(x)[:, None] for x in map(as_tensor, tup)], 1)


@implements(np.append)
def append(arr: Value, values: Value, axis: int | None = None) -> Value:
    return np.concatenate([as_tensor(arr), values], axis)


@implements(np.block)
def block(arrays: Any) -> Value:
    def depth(item: Any) -> int:
        depths = {depth(part) + 1 for part in item} if type(item) is list else {0}
        if len(depths) != 1:
            raise InputError("The lists given to np.block are empty or unevenly nested. Check the brackets.")
        return depths.pop()

    def join(item: Any, level: int) -> Value:
        if not level:
            return as_tensor(item)
        parts = [join(part, level - 1) for part in item]
        ndim = max(level, *(part.ndim for part in parts))
        parts = [part.reshape((1,) * (ndim - part.ndim) + part.shape) for part in parts]
        return np.concatenate(parts, -level)

    return join(arrays, depth(arrays)).copy()


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Value, subok: bool = False) -> tuple[Value, ...]:
    tensors = [as_tensor(x) for x in args]
    return tuple(np.broadcast_to(x, np.broadcast_shapes(*(x.shape for x in tensors))) for x in tensors)


@implements(np.meshgrid)
def meshgrid(*xi: Value, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Value, ...]:
    shapes = np.meshgrid(*(np.empty(as_tensor(x).size, bool) for x in xi), sparse=True, indexing=indexing)  # type: ignore[call-overload]
    grids = tuple(as_tensor(x).reshape(like.shape) for x, like in zip(xi, shapes))
    return tuple(grid.copy() if copy else grid for grid in (grids if sparse else broadcast_arrays(*grids)))


@implements(np.linspace)
def linspace(
    start: Value,
    stop: Value,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Value:
    start, stop, num = as_float(start), as_float(stop), int(num)
    if num < 0:
        raise InputError(f"np.linspace can't make {num} points. Ask for none or more.")
    intervals = num - 1 if endpoint else num
    step = (stop - start) / (intervals if intervals > 0 else 1)
    turn = np.arange(num, dtype=step.dtype).reshape(-1, *[1] * step.ndim)
    points = turn * step.reshape(1, *step.shape) + start  # (m, 1) times (m,) would set off a warning
    if endpoint and num > 1:
        points = np.where(turn == intervals, stop, points)  # exactly, with no rounding error
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.issubdtype(dtype, np.integer) else points).astype(dtype)
    return (points, step if intervals > 0 else np.nan) if retstep else points


@implements(np.logspace)
def logspace(
    start: Value,
    stop: Value,
    num: int = 50,
    endpoint: bool = True,
    base: Value = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Value:
    start, stop, base = broadcast_arrays(start, stop, base) if np.ndim(base) else (start, stop, base)
    return converted(np.moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis), dtype)


@implements(np.geomspace)
def geomspace(
    start: Value, stop: Value, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Value:
    start, stop = map(as_double, factors(start, stop))
    if not (np.all(start) and np.all(stop)):
        raise InputError("A geometric sequence can't start or stop at 0. Use np.linspace.")
    points = start * np.exp(linspace(0.0, np.log(stop / start), num, endpoint))
    if endpoint and num > 1:
        points[-1] = stop  # exactly, with no rounding error
    return converted(np.moveaxis(points, 0, axis), dtype)


@implements(np.select)
def select(condlist: Sequence[Value], choicelist: Sequence[Value], default: Value = 0) -> Value:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise InputError("np.select needs one or more conditions, and a choice for each. Check both lists.")
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        default = np.where(as_tensor(condition), choice, default)
    return default


@implements(np.choose)
def choose(a: Value, choices: Sequence[Value], *, mode: str = "raise") -> Value:
    a, *options = broadcast_arrays(a, *choices)
    a = np.take(as_tensor(np.arange(len(options))), a, mode=mode)  # type: ignore[call-overload]
    return np.take_along_axis(np.stack(options), a[None], 0)[0]
