"""Functions that pick, repeat, split or reorder entries, written as indexing.

For the irregular ones, NumPy's own function is run on an array of positions, which then serves as the index.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core.graph import Node, Value
from ..core.op import as_tensor, holds_tensor
from ..core.table import Function, implements
from ..errors import InputError, UnsupportedError
from .cells import view
from .indexing import ARRAY, Part
from .linear import Linear
from .scans import with_axis
from .shapes import as_shape, hollow
from .zeroing import ONLY


def along(x: Value, axis: int, index: Any) -> Value:
    """x[index] on one axis."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (index,)]


def positions(x: Value) -> Any:
    return np.arange(x.size).reshape(x.shape)


def whole(counts: Any) -> Any:
    """Whole numbers that decide a shape, as a plain array. If they are data, that leaves a guard."""
    return np.asarray(as_tensor(counts) if holds_tensor(counts) else counts)


def _by_positions(function: Function) -> Function:
    def rearranged(x: Value, *args: Any, **kwargs: Any) -> Value:
        x = as_tensor(x)
        return x.reshape(-1)[function(positions(x), *args, **kwargs)]

    return rearranged


for _function in (np.resize, np.fft.fftshift, np.fft.ifftshift, np.lib.stride_tricks.sliding_window_view):
    implements(_function)(_by_positions(_function))


@implements(np.take)
def take(a: Value, indices: Value, axis: int | None = None, *, mode: str = "raise") -> Value:
    a, axis = with_axis(a, axis)
    indices = as_tensor(indices) if holds_tensor(indices) else np.asarray(indices)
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
    return along(arr, axis, np.delete(np.arange(arr.shape[axis]), obj))


@implements(np.insert)
def insert(arr: Value, obj: Any, values: Value, axis: int | None = None) -> Value:
    arr, values = as_tensor(arr), as_tensor(values)
    index = np.insert(
        positions(arr), obj if type(obj) is slice else whole(obj), arr.size + positions(values), axis
    )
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


class _Diagonal(Linear):
    """An op of its own, so that its result is a view, as in NumPy."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        key = (*map(range, node.shape[:-1]), ARRAY, ARRAY)
        return Part(key, np.diag_indices(node.shape[-1]), upstream, mask)


DIAGONAL = _Diagonal(
    "diagonal",
    lambda x: np.einsum("...ii->...i", x),
    infer=lambda x: (x.shape[:-1], x.dtype),
    formula="np.diagonal({0}, 0, -2, -1)",
    expand=lambda x: x[(..., *np.diag_indices(x.shape[-1]))],
)


@implements(np.diagonal)
def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    a = as_tensor(a)
    n, top, left = hollow(a).diagonal(offset, axis1, axis2).shape[-1], max(-offset, 0), max(offset, 0)
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return view(DIAGONAL, a if a.shape[-2:] == (n, n) else a[..., top : top + n, left : left + n])


@implements(np.trace)
def trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Value:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


implements(np.linalg.diagonal)(lambda x, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.diag)
def diag(v: Value, k: int = 0) -> Value:
    v = as_tensor(v)
    if v.ndim not in (1, 2):
        raise InputError(f"np.diag takes a vector or a matrix, not shape {v.shape}. Try np.diagonal.")
    if v.ndim == 2:
        return diagonal(v, k)
    return ONLY(np.pad(v, (max(k, 0), max(-k, 0))) if k else v, np.eye(len(v) + abs(k), k=k, dtype=bool))


implements(np.diagflat)(lambda v, k=0: diag(as_tensor(v).reshape(-1), k))


def _below(m: Value, k: int) -> Value:
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


implements(np.tril)(lambda m, k=0: ONLY(as_tensor(m), _below(as_tensor(m), k)))
implements(np.triu)(lambda m, k=0: ONLY(as_tensor(m), ~_below(as_tensor(m), k - 1)))


@implements(np.pad)
def pad(array: Value, pad_width: Any, mode: Any = "constant", **options: Any) -> Value:
    x: Value = as_tensor(array)
    widths = whole(pad_width)
    if mode in ("edge", "reflect", "symmetric", "wrap") and options in ({}, {"reflect_type": "even"}):
        return _by_positions(np.pad)(x, widths, mode)
    statistic = {"mean": np.mean, "median": np.median, "maximum": np.max, "minimum": np.min}.get(mode)
    keyword = {"constant": "constant_values", "linear_ramp": "end_values"}.get(mode)
    if not (statistic or keyword) or set(options) - {keyword}:
        raise UnsupportedError(f"np.pad has no derivative with {mode=} and {options}. Use np.concatenate.")
    if widths.min() < 0:
        raise InputError("np.pad can't take entries away. Use a slice for that.")
    ends = np.broadcast_to(as_tensor(options.get(keyword or "", 0)).astype(x.dtype), (x.ndim, 2))
    for axis, pair in enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()):
        sides = []
        for side, width in enumerate(pair):
            fill = statistic(x, axis, keepdims=True) if statistic else ends[axis, side]  # type: ignore[operator]
            if mode == "linear_ramp":
                fill = np.linspace(fill, along(x, axis, -side), width, endpoint=False, axis=axis)
                fill = flip(fill, axis) if side else fill
            sides.append(
                np.broadcast_to(fill.astype(x.dtype), (*x.shape[:axis], width, *x.shape[axis + 1 :]))
            )
        x = np.concatenate([sides[0], x, sides[1]], axis)
    return x
