"""Along which axes each op can be computed a block at a time.

A `Cut` says: slice the inputs along these axes, and the op gives the matching slice of its result, or a
partial total. Any cut is exact, whatever the axis means. An op with no cut along the rows couples them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node, Shape
from ..core.op import INPUT, Elementwise, Op
from ..ops.indexing import ARRAY, INDEX, SCATTER, Key, layout
from ..ops.joining import CONCATENATE, STACK
from ..ops.mutation import PUT
from ..ops.opaque import OPAQUE, with_arrays
from ..ops.ordering import SHARE_TIES, SORT
from ..ops.products import MATMUL
from ..ops.reductions import Reduction
from ..ops.shapes import BROADCAST, RESHAPE, TRANSPOSE

# The positions at which a mask over the rows is true. They are never listed: a block keeps all its rows,
# and each total leaves out those that the mask drops.
SELECTED = Op(
    "selected",
    lambda mask, count: np.flatnonzero(mask),
    None,
    infer=lambda _, count: ((count,), np.dtype(int)),
)

# How the totals of two blocks combine, by the name of the op.
COMBINE: dict[str, np.ufunc] = {"sum": np.add, "matmul": np.add, "scatter": np.add, "prod": np.multiply}
COMBINE |= {"max": np.maximum, "min": np.minimum, "any": np.logical_or, "all": np.logical_and}

# Functions without a gradient that work entry by entry: on all arguments (None), or on the one given.
_ENTRYWISE: dict[str, int | None] = {"round": None, "around": None, "fix": None, "isclose": None}
_ENTRYWISE |= {"isin": 0, "digitize": 0, "interp": 0, "searchsorted": 1}

# Ops and functions that work along their `axis` and leave the other axes alone.
_ALONG_AXIS = {"argmax", "argmin", "nanargmax", "nanargmin", "argsort", "count_nonzero", "cumsum", "cumprod"}


class Cut(NamedTuple):
    out: int | None  # the axis of the result; None if the blocks give partial totals
    axes: tuple[int | None, ...]  # the axis of each input; None if every block needs all of it
    own: int | None = None  # the input, if any, that is an index by which each row picks itself


def name_of(op: Op, settings: dict[str, Any]) -> str:
    return str(getattr(settings["function"], "__name__", op.name)) if op is OPAQUE else op.name


def may_cut(op: Op, settings: dict[str, Any]) -> bool:
    """For an op that can't tell its result's shape: is it one whose cuts we know?"""
    function = settings["function"] if op is OPAQUE else None
    if isinstance(function, np.ufunc):
        return function.signature is None and function.nout == 1
    name = name_of(op, settings)
    return (name in _ENTRYWISE or name in _ALONG_AXIS) and function in (None, getattr(np, name))


def cuts(node: Node) -> Iterator[Cut]:
    op, inputs, settings, axes = node.op, node.inputs, node.settings, range(len(node.shape))
    if isinstance(op, Reduction):
        yield from _along(node, settings["axis"])
        if op.name in COMBINE:
            yield from (Cut(None, (k,)) for k in settings["axis"])
    elif isinstance(op, Elementwise) or op is BROADCAST:
        yield from (Cut(k, _aligned(inputs, node.shape, k)) for k in axes)
    elif op is TRANSPOSE:
        yield from (Cut(k, (j,)) for k, j in enumerate(settings["axes"]))
    elif op is RESHAPE:  # entries keep their order, so two axes match if as many entries lie in front of each
        old = inputs[0].shape
        for k in axes:
            front = math.prod(node.shape[:k])
            yield from (Cut(k, (j,)) for j in range(len(old)) if math.prod(old[:j]) == front)
    elif op is STACK or op is CONCATENATE:
        axis = settings["axis"]
        yield from (Cut(k, (k - (op is STACK and k > axis),) * len(inputs)) for k in axes if k != axis)
    elif op is MATMUL:
        yield from _of_product(node)
    elif op is INDEX:
        for table, picked, arrays, own in _of_key(settings["key"], inputs[0].shape, inputs[1:]):
            yield Cut(picked, (table, *arrays), None if own is None else own + 1)
    elif op is PUT:
        for table, picked, arrays, own in _of_key(settings["key"], node.shape, inputs[2:]):
            if table is not None:
                yield Cut(table, (table, picked, *arrays), None if own is None else own + 2)
    elif op is SCATTER:
        yield from _of_scatter(node)
    elif op is SORT or op is SHARE_TIES:
        yield from (Cut(k, (k,) * len(inputs)) for k in axes[:-1])
    elif may_cut(op, settings):
        yield from _of_call(node) if op is OPAQUE else _along(node, [settings["axis"]])


def _aligned(inputs: Sequence[Node], shape: Shape, axis: int) -> tuple[int | None, ...]:
    """The axis of each input that broadcasting lines up with `axis` of `shape`, unless it stretches it."""
    back = len(shape) - axis
    return tuple(
        len(x.shape) - back if len(x.shape) >= back and x.shape[-back] == shape[axis] else None
        for x in inputs
    )


def _along(node: Node, busy: Sequence[int]) -> Iterator[Cut]:
    ndim = len(node.inputs[0].shape)
    free = [j for j in range(ndim) if j not in busy and j - ndim not in busy]
    return (Cut(j if len(node.shape) == ndim else k, (j,)) for k, j in enumerate(free))


def _of_product(node: Node) -> Iterator[Cut]:
    a, b = (len(x.shape) for x in node.inputs)
    batch = max(a, b, 2) - 2
    yield Cut(None, (a - 1, max(b - 2, 0)))
    if a > 1:
        yield Cut(batch, (a - 2, None))
    if b > 1:
        yield Cut(len(node.shape) - 1, (None, b - 1))
    for k in range(batch):
        yield Cut(k, _aligned(node.inputs, (*node.shape[:batch], 0, 0), k))


def _of_key(
    key: Key, shape: Shape, arrays: Sequence[Node]
) -> Iterator[tuple[int | None, int, tuple[int | None, ...], int | None]]:
    """The cuts of `table[key]`: the axis of the table, of what is picked and of each array, and `own`."""
    picked, first, count = layout(key, tuple(array.shape for array in arrays))
    places = (k for k in range(len(picked)) if not first <= k < first + count)
    table_axes, indexed = iter(range(len(shape))), []
    for item in key:
        axis = None if item is None else next(table_axes)
        place = next(places) if item is None or type(item) is range else None
        if axis is not None and item == ARRAY:
            indexed.append(axis)
        elif axis is not None and place is not None and item == range(shape[axis]):
            yield axis, place, (None,) * len(arrays), None
    for k in range(count):
        along = _aligned(arrays, picked[first : first + count], k)
        for i, (array, axis) in enumerate(zip(arrays, indexed)):
            if along[i] is not None and _picks_own_row(array, picked[first + k], shape[axis]):
                yield axis, first + k, along, i
        yield None, first + k, along, None


def _picks_own_row(array: Node, picked: int, length: int) -> bool:
    if array.op is SELECTED:
        return array.inputs[0].shape == (length,)
    counts = array.op is INPUT and array.settings.get("counts", False)
    return bool(counts) and math.prod(array.shape) == picked == length


def _of_scatter(node: Node) -> Iterator[Cut]:
    keys = node.settings["keys"]
    if len(keys) == 1:
        for table, picked, arrays, own in _of_key(keys[0], node.shape, node.inputs[1:]):
            yield Cut(table, (picked, *arrays), None if own is None else own + 1)
    elif len(keys) == len(node.inputs):  # with index arrays, a scatter is taken apart first
        pieces = [{table: picked for table, picked, *_ in _of_key(key, node.shape, ())} for key in keys]
        for k in range(len(node.shape)):
            if all(k in piece for piece in pieces):
                yield Cut(k, tuple(piece[k] for piece in pieces))


def _of_call(node: Node) -> Iterator[Cut]:
    args, kwargs = with_arrays(node.settings["form"], iter(node.inputs))
    name, given = name_of(node.op, node.settings), (*args, *dict(kwargs).values())
    if any(np.ndim(arg) for arg in given if not isinstance(arg, Node)):
        return  # a list would have to be sliced too
    if name in _ALONG_AXIS:
        axis = args[1] if len(args) > 1 else dict(kwargs).get("axis", -1 if name == "argsort" else None)
        if type(axis) is int and len(node.inputs) == 1:
            yield from _along(node, [axis])
        return
    position = _ENTRYWISE.get(name)
    for k in range(len(node.shape)):
        if position is None:
            yield Cut(k, _aligned(node.inputs, node.shape, k))
        elif position < len(args) and isinstance(args[position], Node):
            i = sum(isinstance(arg, Node) for arg in args[:position])
            yield Cut(k, tuple(k if j == i else None for j in range(len(node.inputs))))
