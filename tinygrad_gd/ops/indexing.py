"""Reading entries by index, and its transpose: adding entries into an array of zeros.

An index is kept as a hashable `key` with an item for each axis: an int, a `range`, None for a new axis, or
ARRAY for an array of integers. Those arrays are inputs of the node, so they can change between runs.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ..core.backprop import Piece
from ..core.graph import Node, Shape, Value
from ..core.op import Flow, Op, as_tensor, holds_tensor
from ..core.table import implements
from ..core.tensor import Tensor, wrap
from ..errors import BadIndexError
from .cells import view
from .linear import Linear
from .shapes import spread

ARRAY = "array"
Key = tuple[Any, ...]


def numpy_key(key: Key, arrays: Sequence[Value] = ()) -> tuple[Any, ...]:
    """The index that NumPy takes for `key`."""
    return _with_arrays(key, arrays) if arrays else _plain_key(key)


def _with_arrays(key: Key, arrays: Sequence[Value] = ()) -> tuple[Any, ...]:
    rest = iter(arrays)
    return tuple([_as_slice(k) if type(k) is range else next(rest) if k == ARRAY else k for k in key])


def _as_slice(span: range) -> slice:
    return slice(span.start, None if span.stop < 0 else span.stop, span.step)


_plain_key = functools.lru_cache(1024)(_with_arrays)
_BASIC = {int, type(None), type(...)}


def parse(index: Any, shape: Shape) -> tuple[Key, list[Value]]:
    """Any NumPy index, as a key and its arrays."""
    items, arrays = list[Any](), list[Value]()
    for item in index if type(index) is tuple else (index,):
        kind = type(item)
        if kind is slice and {type(item.start), type(item.stop), type(item.step)} <= _BASIC:
            item = item.start, item.stop, item.step  # a slice can't be hashed
        elif (kind is np.ndarray or kind is Tensor) and item.dtype.kind == "i" and item.shape:
            arrays.append(item)
            item = ARRAY
        elif kind not in _BASIC:
            return _parse(index, shape)
        items.append(item)
    return _usual_key(shape, *items), arrays


@functools.lru_cache(1024)
def _usual_key(shape: Shape, *items: Any) -> Key:
    index = [slice(*item) if type(item) is tuple else [0] if item == ARRAY else item for item in items]
    return _parse(tuple(index), shape)[0]


def _parse(index: Any, shape: Shape) -> tuple[Key, list[Value]]:
    items = [_as_item(item) for item in (index if type(index) is tuple else (index,))]
    used = sum(_axes_used(item) for item in items)
    if used > len(shape) or sum(item is ... for item in items) > 1:
        raise BadIndexError(f"Too many indices for an array of shape {shape}. Check its number of axes.")
    if not any(item is ... for item in items):
        items.append(...)
    key: list[Any] = []
    arrays, axis = list[Value](), 0
    for item in items:
        if item is None:
            key.append(None)
        elif item is ...:
            key.extend(map(range, shape[axis : axis + len(shape) - used]))
            axis += len(shape) - used
        elif type(item) is slice:
            key.append(range(shape[axis])[item] or range(0))
        elif type(item) is int:
            key.append(_in_range(item, shape[axis]))
        elif item.dtype == bool:
            if not item.shape or item.shape != shape[axis : axis + item.ndim]:
                raise BadIndexError(f"A mask of shape {item.shape} doesn't fit an array of shape {shape}.")
            key.extend([ARRAY] * item.ndim)
            arrays.extend(np.nonzero(item))
        else:
            key.append(ARRAY)
            arrays.append(item)
        axis += _axes_used(item)
    return tuple(key), arrays


def _as_item(item: Any) -> Any:
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if type(item) is range:
        return np.arange(item.start, item.stop, item.step)
    if not isinstance(item, Tensor):
        item = np.stack(item) if holds_tensor(item) else np.asarray(item)
        item = item if item.size or item.dtype == bool else item.astype(int)
    if item.dtype.kind not in "biu":
        raise BadIndexError(f"An index must be integer or boolean, not {item.dtype}. Use `.astype(int)`.")
    return item if item.shape or item.dtype == bool or isinstance(item, Tensor) else int(item)


def is_lone_flag(index: Any) -> bool:
    """A single True or False is a mask on a new first axis."""
    return type(index) is bool or (
        type(index) not in (slice, tuple) and getattr(index, "shape", None) == () and index.dtype == bool
    )


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return int(item.ndim) if getattr(item, "dtype", None) == np.bool_ else 1


def _in_range(i: int, length: int) -> int:
    if not -length <= i < length:
        raise BadIndexError(f"Index {i} is out of bounds for an axis of length {length}.")
    return i % length


@functools.lru_cache(1024)
def layout(key: Key, shapes: tuple[Shape, ...]) -> tuple[Shape, int, int]:
    """The result's shape, and the first axis and the number of axes that the index arrays give it."""
    plain = [1 if k is None else len(k) for k in key if k is None or type(k) is range]
    if not shapes:
        return tuple(plain), 0, 0
    try:
        joint = np.broadcast_shapes(*shapes)
    except ValueError:
        raise BadIndexError(f"Index arrays of shapes {shapes} can't be broadcast together.") from None
    fancy = [i for i, k in enumerate(key) if k == ARRAY or type(k) is int]
    first = fancy[0] if fancy[-1] - fancy[0] == len(fancy) - 1 else 0  # NumPy puts split ones in front
    return (*plain[:first], *joint, *plain[first:]), first, len(joint)


def _take(x: Value, *arrays: Value, key: Key) -> Value:
    try:
        return np.asarray(x)[numpy_key(key, arrays)]
    except IndexError as error:
        raise BadIndexError(f"{error}. Check the array of indices.") from None


class Part(Piece):
    """The gradient of `x[key]`, on its way back to x."""

    __slots__ = ("key", "arrays", "gradient", "mask")

    def __init__(self, key: Key, arrays: Sequence[Value], gradient: Value, mask: Value) -> None:
        self.key, self.arrays, self.gradient, self.mask = key, arrays, gradient, mask

    def join(self, pieces: list[Part], node: Node, wanted: Collection[Node]) -> Flow:
        def scatter(values: list[Value]) -> Value:
            operands = [x for piece, value in zip(pieces, values) for x in (value, *piece.arrays)]
            return SCATTER(*operands, keys=tuple(piece.key for piece in pieces), shape=node.shape)

        gradient = scatter([piece.gradient for piece in pieces])
        source = node
        while len(source.inputs) == 1 and isinstance(source.op, Linear):
            source = source.inputs[0]
        if not any(n in wanted for n in source.inputs):
            return gradient, None  # only moves lie between here and the parameters, so no mask is needed
        true = as_tensor(np.True_) if node.trace and node.trace.root.unread else np.True_  # a tensor can wait
        mask = scatter([spread(true, p.gradient.shape) if p.mask is None else p.mask for p in pieces])
        return gradient, None if type(mask) is np.ndarray and mask.all() else mask


class _Index(Linear):
    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        return Part(node.settings["key"], inputs[1:], upstream, mask)


def pieces_of(operands: Sequence[Any], keys: Sequence[Key]) -> Iterator[tuple[Key, Any, list[Any]]]:
    """Each key of a scatter, with its values and its index arrays."""
    rest = iter(operands)
    for key in keys:
        yield key, next(rest), list(itertools.islice(rest, key.count(ARRAY)))


def _scatter(*operands: Value, keys: tuple[Key, ...], shape: Shape) -> Value:
    total = np.zeros(shape, operands[0].dtype)
    for key, values, arrays in pieces_of(operands, keys):
        if arrays:
            np.add.at(total, numpy_key(key, arrays), values)  # a repeated index adds each time
        else:
            total[key if not values.shape and None not in key else numpy_key(key)] += values
    return total[()]


@functools.lru_cache(16)
def _keys_by_operand(node: Node) -> dict[int, Key]:
    pieces = pieces_of(range(len(node.inputs)), node.settings["keys"])
    return {position: key for key, position, _ in pieces}


class _Scatter(Linear):
    def move(self, i: int, node: Node, upstream: Value, out: Value, inputs: Sequence[Value]) -> Value:
        keys = node.settings["keys"]
        key = keys[i] if len(keys) == len(inputs) else _keys_by_operand(node)[i]
        return INDEX(upstream, *inputs[i + 1 : i + 1 + key.count(ARRAY)], key=key)


INDEX: Op = _Index(
    "index", _take, infer=lambda x, *arrays, key: (layout(key, tuple(a.shape for a in arrays))[0], x.dtype)
)
SCATTER: Op = _Scatter("scatter", _scatter, infer=lambda first, *rest, keys, shape: (shape, first.dtype))


@implements(operator.getitem)
def getitem(x: Tensor, index: Any) -> Value:
    shape, state = x.shape, x._cell
    if type(index) is int and len(shape) == 1:
        key, arrays = (_in_range(index, shape[0]),), list[Value]()
    elif is_lone_flag(index):
        return x[None][np.reshape(index, 1)]
    else:
        key, arrays = parse(index, shape)
    dotted = index is ... or (type(index) is tuple and not arrays and ... in index)  # stays an array
    if state is not None and state.cell.written and not dotted and not holds_tensor(arrays):
        positions = _take(state.positions, *arrays, key=key)
        if not positions.shape and (hit := state.cell.written.get(int(positions))) and not hit[0].shape:
            return wrap(hit[0])
        if arrays:
            return wrap(state.cell.gather(np.asarray(positions)))
    if not arrays:
        return view(INDEX, x, dotted, key=key)
    result = INDEX(x, *arrays, key=key)
    if result.node.value is None and not holds_tensor(arrays):
        _check_bounds(x, key, arrays)  # the read waits, but its error should not
    return result


def _check_bounds(x: Tensor, key: Key, arrays: list[Value]) -> None:
    lengths = [n for k, n in zip([k for k in key if k is not None], x.shape) if k == ARRAY]
    for array, length in zip(arrays, lengths):
        if array.size:
            _in_range(int(array.min()), length)
            _in_range(int(array.max()), length)
