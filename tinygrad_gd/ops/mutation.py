"""Writes, with NumPy's meaning: `t[i] = v` and `t += v` point the tensor's cell at a new node."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value, evaluate
from ..core.op import LEAF, as_node, as_tensor, holds_tensor
from ..core.table import implements
from ..core.tensor import Tensor, wrap
from ..core.trace import current
from ..errors import InputError, KindError
from .cells import View, cell_of, is_scalar
from .indexing import ARRAY, INDEX, Key, is_lone_flag, layout, numpy_key, parse
from .linear import Linear
from .routing import dispatch
from .selection import WHERE
from .shapes import spread


def _put(x: Value, values: Value, *arrays: Value, key: Key) -> Value:
    result = np.array(x)
    result[numpy_key(key, arrays)] = values
    return result[()]


class _Put(Linear):
    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        key, arrays, shape = node.settings["key"], inputs[2:], node.inputs[1].shape
        if i == 0:  # what was overwritten is dropped
            kept = PUT(spread(np.True_, node.shape), spread(np.False_, shape), *arrays, key=key)
        else:
            upstream = INDEX(upstream, *arrays, key=key)
            mask = None if mask is None else INDEX(mask, *arrays, key=key)
            if not arrays or [n.op.name for n in node.inputs[2:]] == ["selected"]:  # none is written twice
                return upstream, mask
            turn = np.arange(math.prod(shape)).reshape(shape)  # of writes to one entry, the last one stays
            kept = INDEX(PUT(np.zeros(node.shape, int), turn, *arrays, key=key), *arrays, key=key) == turn
        return np.where(kept, upstream, 0), kept if mask is None else mask & kept


PUT: Linear = _Put("put", _put, infer=lambda x, *rest, key: (x.shape, x.dtype))


def refuse_truncation(dtype: Any, value: Value) -> None:
    trace = as_tensor(value).node.trace if holds_tensor(value) else None
    if dtype.kind in "biu" and trace is not None and trace.differentiating:
        message = f"Writing into an array of {dtype} would cut off the gradient. Make it a float array."
        raise trace.refuse(KindError(message))


def _conformed(value: Value, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Node:
    node = as_node(value)
    if node.shape == shape and node.dtype == dtype and type(node.value) not in (float, int, bool):
        return node
    tensor = wrap(node) if node.inputs or node.trace or node.op is LEAF else as_tensor(np.asarray(node.value))
    refuse_truncation(dtype, tensor)
    while tensor.ndim > len(shape) and tensor.shape[0] == 1:
        tensor = tensor[0]
    return as_node(np.broadcast_to(tensor.astype(dtype), shape))


@implements(operator.setitem)
def setitem(x: Tensor, index: Any, value: Value) -> None:
    if _is_update_of_leaf(x, value):
        x.value = _put_plain(evaluate(x.node), index, value)
        return
    if isinstance(index, Tensor) and index.dtype == bool and index.shape == x.shape and not np.shape(value):
        index, value = ..., WHERE(index, value, x)  # keeps the shapes fixed, whatever the mask holds
    elif type(index) is not int and is_lone_flag(index):
        widened = x[None].copy()
        widened[np.reshape(index, 1)] = value
        index, value = ..., widened[0]
    state = cell_of(x)
    cell = state.cell
    if type(index) is int and len(state.shape) == 1 and state is cell and 0 <= index < state.shape[0]:
        cell.written[index] = _conformed(value, (), cell.dtype), 0
        cell.version += 1
        return
    key, arrays = parse(index, state.shape)
    shape = layout(key, tuple(a.shape for a in arrays))[0]
    node = _conformed(value, shape, cell.dtype)
    unread = cell.node.value is None and cell.node.trace and cell.node.trace.root.unread  # too long to list
    if isinstance(state, View) and not state.positions.flags.writeable:
        raise InputError("A broadcast array is read-only. Write to a copy of it.")
    if state is cell and key == tuple(map(range, state.shape)):
        cell.replace(node)
    elif not (unread or holds_tensor(arrays)) and math.prod(shape) * 8 <= max(math.prod(cell.shape), 128):
        cell.write(np.asarray(INDEX(state.positions, *arrays, key=key)), node)
    elif state is cell:
        cell.replace(PUT(wrap(cell.read()), wrap(node), *arrays, key=key).node)
    else:
        flat = wrap(cell.read()).reshape(-1)
        positions = INDEX(state.positions, *arrays, key=key)
        cell.replace(PUT(flat, wrap(node), positions, key=(ARRAY,)).reshape(cell.shape).node)


def _put_plain(array: Value, index: Any, value: Value) -> Value:
    result = np.array(array)
    result[index] = value
    return result


def _is_update_of_leaf(x: Tensor, other: Value) -> bool:
    """`p -= lr * p.grad` outside a trace starts a new graph, so a training loop needs constant memory."""
    if current.get() is not None or isinstance(x._cell, View) or (x._cell and x._cell.written):
        return False
    return x.node.op is LEAF and not holds_tensor(other)


@implements(operator.iadd)
def update(ufunc: np.ufunc, x: Tensor, other: Value) -> Value:
    if _is_update_of_leaf(x, other):
        x.value = ufunc(evaluate(x.node), other).astype(x.dtype)
        return x
    result = dispatch(ufunc, (x, other), {})
    if is_scalar(x):
        return result
    if result.shape != x.shape:
        raise InputError(
            f"A result of shape {result.shape} can't be written into {x.shape}. Write `a = a + b`."
        )
    if not np.can_cast(result.dtype, x.dtype, "same_kind"):
        raise KindError(f"A result of {result.dtype} can't be written into {x.dtype}. Write `a = a + b`.")
    setitem(x, ..., result)
    return x if type(result) is Tensor else result  # `array += series` gives a Series, whose labels align
