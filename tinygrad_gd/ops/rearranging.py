"""Functions that pick, repeat, split or reorder entries, written as indexing.

For the irregular ones, NumPy's own function is run on an array of positions, which then serves as the index.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..core.graph import Node, Shape, Value
from ..core.op import as_tensor, holds_tensor
from ..core.table import Function, implements
from ..errors import InputError, UnsupportedError
from .arithmetic import converted
from .cells import fresh_order, view
from .indexing import ARRAY, Part
from .linear import Linear
from .opaque import record_call
from .scans import with_axis
from .shapes import as_shape, hollow


def along(x: Value, axis: int, index: Any) -> Value:
    """x[index] on one axis."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (index,)]


def positions(x: Value) -> Any:
    return np.arange(x.size).reshape(x.shape)


def whole(counts: Any) -> Any:
    """Whole numbers that decide a shape, as a plain array. If they are data, that leaves a guard."""
    array = np.asarray(as_tensor(counts) if holds_tensor(counts) else counts)
    return array if array.size else array.astype(int)  # NumPy would take [] for floats


def _by_positions(function: Function) -> Function:
    def rearranged(x: Value, *args: Any, **kwargs: Any) -> Value:
        x = as_tensor(x)
        return x.reshape(-1)[function(positions(x), *args, **kwargs)]

    return rearranged


for _function in (np.resize, np.fft.fftshift, np.fft.ifftshift):
    implements(_function)(_by_positions(_function))


@implements(np.take)
def take(a: Value, indices: Value, axis: int | None = None, *, mode: str = "raise") -> Value:
    a, axis = with_axis(a, axis)
    indices = as_tensor(indices) if holds_tensor(indices) else whole(indices)
    indices = indices.astype(int) if indices.dtype == bool else indices
    if mode not in ("raise", "wrap", "clip"):
        raise InputError(f"There is no mode {mode!r}. Use 'raise', 'wrap' or 'clip'.")
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return along(a, axis, indices).copy()


def index_along(x: Value, indices: Value, axis: int) -> tuple[Any, ...]:
    if np.ndim(indices) != x.ndim:
        raise InputError(f"The indices need {x.ndim} axes, as the array has. Add them with `[:, None]`.")
    return tuple(indices if k == axis else grid for k, grid in enumerate(np.indices(x.shape, sparse=True)))


@implements(np.take_along_axis)
def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    arr, axis = with_axis(arr, axis)
    return arr[index_along(arr, indices, axis)]


@implements(np.compress)
def compress(condition: Value, a: Value, axis: int | None = None) -> Value:
    return take(a, np.flatnonzero(condition), axis)


implements(np.extract)(lambda condition, arr: compress(condition, arr))


@implements(np.delete)
def delete(arr: Value, obj: Any, axis: int | None = None) -> Value:
    arr, axis = with_axis(arr, axis)
    obj = as_tensor(obj) if holds_tensor(obj) else obj
    rest = along(arr, axis, record_call(np.delete, (np.arange(arr.shape[axis]), obj), {}))
    by_index = type(obj) is not slice and (np.size(obj) != 1 or as_tensor(obj).dtype == bool)
    return rest if by_index or arr.ndim < 2 else rest.copy(fresh_order(arr))


@implements(np.insert)
def insert(arr: Value, obj: Any, values: Value, axis: int | None = None) -> Value:
    arr, values = as_tensor(arr), as_tensor(values)
    obj = obj if type(obj) is slice else whole(obj)
    index = np.insert(positions(arr), obj, arr.size + positions(values), axis)
    return np.append(arr, values.astype(arr.dtype))[index]


@implements(np.repeat)
def repeat(a: Value, repeats: Value, axis: int | None = None) -> Value:
    a, axis = with_axis(a, axis)
    if type(repeats) is int and repeats >= 0:  # no index is needed, so this fuses with its neighbours
        before, n, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
        copies = np.broadcast_to(np.expand_dims(a, axis + 1), (*before, n, repeats, *after))
        return copies.copy().reshape((*before, n * repeats, *after))
    return along(a, axis, np.repeat(np.arange(a.shape[axis]), repeats))


@implements(np.tile)
def tile(A: Value, reps: Any) -> Value:
    x: Value = as_tensor(A)
    pairs = list(itertools.zip_longest(as_shape(reps)[::-1], x.shape[::-1], fillvalue=1))[::-1]
    x = np.broadcast_to(x.reshape([k for _, n in pairs for k in (1, n)]), [k for pair in pairs for k in pair])
    return x.copy().reshape([times * n for times, n in pairs])


@implements(np.flip)
def flip(m: Value, axis: Any = None) -> Value:
    m = as_tensor(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))
implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: as_tensor(x).mT)


@implements(np.rot90)
def rot90(m: Value, k: int = 1, axes: Any = (0, 1)) -> Value:
    m = as_tensor(m)
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = flip(m, second).swapaxes(first, second)
    return m


@implements(np.rollaxis)
def rollaxis(a: Value, axis: int, start: int = 0) -> Value:
    a = as_tensor(a)
    return a.transpose(np.rollaxis(np.broadcast_to(0, range(a.ndim)), axis, start).shape)


@implements(np.roll)
def roll(a: Value, shift: Any, axis: Any = None) -> Value:
    a = as_tensor(a)
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    for steps, k in zip(*(x.ravel().tolist() for x in np.broadcast_arrays(whole(shift), axis))):
        cut = -int(steps) % max(a.shape[k], 1)
        a = np.concatenate([along(a, k, slice(cut, None)), along(a, k, slice(cut))], k)
    return a


@implements(np.array_split)
def array_split(ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    ary, cuts = as_tensor(ary), whole(indices_or_sections)
    if not cuts.ndim:
        cuts = np.cumsum([len(part) for part in np.array_split(np.empty(ary.shape[axis], bool), cuts)])[:-1]
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise([0, *cuts.tolist(), None])]


@implements(np.split)
def split(ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    ary, cuts = as_tensor(ary), whole(indices_or_sections)
    if not cuts.ndim and ary.shape[axis] % cuts:
        raise InputError(
            f"{ary.shape[axis]} entries don't split into {cuts} equal parts. Use np.array_split."
        )
    return array_split(ary, cuts, axis)


implements(np.hsplit)(
    lambda ary, indices_or_sections: split(ary, indices_or_sections, min(np.ndim(ary) - 1, 1))
)
implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements(np.dsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))
if hasattr(np, "unstack"):  # new in NumPy 2.1
    implements(np.unstack)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


class _Windows(Linear):
    """An op of its own, so that its result is a view, as in NumPy."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        index = _windowed(inputs[0].shape, **node.settings)
        return Part((ARRAY,) * len(index), index, upstream, mask)


def _windowed(shape: Shape, **settings: Any) -> tuple[Any, ...]:
    """The index that picks the windows from an array of this shape."""
    return tuple(sliding_window_view(grid, **settings).copy() for grid in np.indices(shape))


WINDOWS = _Windows(
    "sliding_window_view",
    sliding_window_view,
    infer=lambda x, **settings: (sliding_window_view(hollow(x), **settings).shape, x.dtype),
    formula="np.lib.stride_tricks.sliding_window_view({0}, {window_shape}, {axis})",
    expand=lambda x, **settings: x[_windowed(x.shape, **settings)],
)


@implements(sliding_window_view)
def windows(x: Value, window_shape: Any, axis: Any = None) -> Value:
    axis = None if axis is None else as_shape(axis)
    return view(WINDOWS, as_tensor(x), window_shape=as_shape(window_shape), axis=axis)


_STATISTICS: dict[str, Function] = {
    "mean": np.mean,
    "median": np.median,
    "maximum": np.max,
    "minimum": np.min,
}


def _margin(x: Value, axis: int, side: int, width: int, mode: str, end: Value) -> Value:
    """What np.pad puts before (side 0) or after (side 1) x."""
    fill = end
    if mode == "linear_ramp":
        fill = np.linspace(end, along(x, axis, -side), width, endpoint=False, dtype=x.dtype, axis=axis)
        fill = flip(fill, axis) if side else fill
    elif mode in _STATISTICS:
        fill = _STATISTICS[mode](x, axis, keepdims=True)
        fill = np.rint(fill) if x.dtype.kind in "iu" and fill.dtype.kind == "f" else fill
    return np.broadcast_to(converted(fill, x.dtype), (*x.shape[:axis], width, *x.shape[axis + 1 :]))


@implements(np.pad)
def pad(array: Value, pad_width: Any, mode: Any = "constant", **options: Any) -> Value:
    x: Value = as_tensor(array)
    widths = whole(pad_width)
    if mode in ("edge", "reflect", "symmetric", "wrap") and options in ({}, {"reflect_type": "even"}):
        return _by_positions(np.pad)(x, widths, mode)
    keyword = {"constant": "constant_values", "linear_ramp": "end_values"}.get(mode, "")
    if not (keyword or mode in _STATISTICS) or set(options) - {keyword}:
        raise UnsupportedError(f"np.pad has no derivative with {mode=} and {options}. Use np.concatenate.")
    if widths.min() < 0:
        raise InputError("np.pad can't take entries away. Use a slice for that.")
    ends = np.broadcast_to(as_tensor(options.get(keyword, 0)).astype(x.dtype), (x.ndim, 2))
    for axis, pair in enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()):
        before, after = (_margin(x, axis, side, pair[side], mode, ends[axis, side]) for side in (0, 1))
        x = np.concatenate([before, x, after], axis)
    return np.copy(x, fresh_order(as_tensor(array)))
