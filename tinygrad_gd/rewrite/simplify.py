"""Rebuild a graph in basic ops, with equal nodes shared and idle steps left out. Nothing is evaluated."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Settings, Shape, Value, walk
from ..core.op import CONSTANT, INPUT, MASKED, NO_SETTINGS, PYTHON_DTYPES, Op, as_node, as_tensor
from ..core.table import Function
from ..core.tensor import wrap
from ..core.trace import Trace, current
from ..errors import Place
from ..ops.arithmetic import ADD, ASTYPE, DIVIDE, MULTIPLY, NEGATIVE, SUBTRACT
from ..ops.indexing import ARRAY, INDEX, SCATTER, pieces_of
from ..ops.joining import STACK
from ..ops.landmarks import known
from ..ops.logic import AND
from ..ops.products import MATMUL
from ..ops.selection import ABSOLUTE, WHERE
from ..ops.shapes import BROADCAST, RESHAPE, TRANSPOSE
from .factors import hoist_factors

FEW_PIECES = 32


def simplify(
    outputs: Sequence[Node],
    inputs: dict[Node, Node] | None = None,
    careful: bool = True,
    order: Sequence[Node] = (),
) -> list[Node]:
    """Equal outputs. `inputs` maps nodes whose values may change to the INPUT nodes that take their place.

    Without `careful`, masks that only matter where a value is NaN or infinite are left out. The result is
    then either equal or not finite.
    """
    new = dict(inputs or {})
    builder = Simplifier(careful)
    for node in order or walk(outputs):
        if node in new:
            continue
        if node.inputs:
            builder.place = node.place
            new[node] = builder.make(
                node.op, [new[n] for n in node.inputs], node.settings, node.shape, node.dtype
            )
        else:
            new[node] = builder.constant(node) if node.op is not INPUT else node
    return hoist_factors([new[node] for node in outputs], builder)


class Simplifier:
    """Makes nodes that hold no value, each at most once."""

    def __init__(self, careful: bool = True) -> None:
        self.careful = careful
        self.place: Place = None
        self.made: dict[Any, Node] = {}

    def constant(self, node: Node) -> Node:
        # Floats are shared by identity. By value, a λ that happened to equal 2 would change the code.
        value = node.value
        if type(value) is int and abs(value) >= 2**63:  # such as a factorial, which only floats can meet
            return self.constant(as_node(float(value)))
        key = (type(value), value) if type(value) in (int, bool) else id(value)
        if key not in self.made:
            self.made[key] = Node(CONSTANT, (), NO_SETTINGS, node.shape, node.dtype, value, None, None)
        return self.made[key]

    def number(self, node: Node) -> float | None:
        """A landmark that is not one of the user's own floats, which stay arguments of the kernel."""
        if node.op is not CONSTANT or type(node.value) is float:
            return None
        return float(node.value) if type(node.value) is np.bool_ else known(node)

    def make(self, op: Op, inputs: Sequence[Node], settings: Settings, shape: Shape, dtype: Any) -> Node:
        key = (op, *inputs, *settings.values())
        try:
            node = self.made.get(key)
        except TypeError:  # a setting of a user's call can't be hashed
            return Node(op, tuple(inputs), settings, shape, dtype, None, None, self.place)
        if node is None:
            node = self.made[key] = self.reduced(op, inputs, settings, shape, dtype) or Node(
                op, tuple(inputs), settings, shape, dtype, None, None, self.place
            )
        return node

    def apply(self, op: Op, *inputs: Node, **settings: Any) -> Node:
        return self.make(op, inputs, settings, *op.infer(*inputs, **settings))  # type: ignore[misc]

    def fitted(self, node: Node, shape: Shape, dtype: Any) -> Node:
        if node.dtype != dtype or type(node.value) in PYTHON_DTYPES:
            node = self.make(ASTYPE, [node], {"dtype": dtype}, node.shape, dtype)
        return node if node.shape == shape else self.make(BROADCAST, [node], {"shape": shape}, shape, dtype)

    def reduced(
        self, op: Op, inputs: Sequence[Node], settings: Settings, shape: Shape, dtype: Any
    ) -> Node | None:
        """A simpler node for this step, if there is one."""
        if not shape and op.infer and all(n.op is CONSTANT and not n.shape for n in inputs):
            with np.errstate(all="ignore"):
                return self.constant(as_node(op.compute(*[n.value for n in inputs], **settings)))
        if op.flat and not op.pointwise and all(n.op is CONSTANT for n in inputs):  # indices, worked out once
            return self.constant(as_node(op.compute(*[n.value for n in inputs], **settings)))
        if op.pointwise:
            if shape and any(n.op is BROADCAST for n in inputs):  # compute on the small operands, then spread
                small = [n.inputs[0] if n.op is BROADCAST else n for n in inputs]
                inner = np.broadcast_shapes(*[n.shape for n in small])
                return self.fitted(self.make(op, small, settings, inner, dtype), shape, dtype)
            if same := self.identity(op, inputs, dtype):
                return self.fitted(same, shape, dtype)
        elif op in (RESHAPE, TRANSPOSE, BROADCAST, INDEX):
            return self.moved(op, inputs, settings, shape)
        elif op is MATMUL and not self.careful and is_identity(inputs[1]):  # a batch of unit vectors
            return self.fitted(inputs[0], shape, dtype)
        elif op is SCATTER:
            return self.scattered(inputs, settings["keys"], shape, dtype)
        if op.expand is not None and not any(n.dtype.kind == "c" for n in inputs):
            return self.expanded(op.expand, inputs, settings, shape, dtype)
        return None

    def identity(self, op: Op, inputs: Sequence[Node], dtype: Any) -> Node | None:
        """What an element-wise step comes to, if it has no work to do."""
        a, b = inputs[0], inputs[-1]
        if op is AND and dtype == np.bool_ and 0 in (self.number(a), self.number(b)):
            return self.constant(as_node(np.False_))
        if op is ABSOLUTE and a.op is NEGATIVE and dtype.kind == "f":  # σ(z) and σ(-z) share exp(-|z|)
            return self.apply(op, a.inputs[0])
        if op is MULTIPLY or (op is AND and dtype == np.bool_):
            return b if self.number(a) == 1 else a if self.number(b) == 1 else None
        if op is ADD and a.op is b.op is MATMUL and a.inputs[0] is b.inputs[0] and a.shape == b.shape:
            u, v = a.inputs[1], b.inputs[1]  # X @ θ was written twice: read X once on the way back
            if u.shape == v.shape and u.dtype == v.dtype == dtype and len(u.shape) == 1:
                return self.apply(MATMUL, a.inputs[0], self.apply(ADD, u, v))
        if op is ADD:
            return b if self.number(a) == 0 else a if self.number(b) == 0 else None
        if (op is SUBTRACT and self.number(b) == 0) or (op is DIVIDE and self.number(b) == 1):
            return a
        if op is NEGATIVE and a.op is NEGATIVE:
            return a.inputs[0]
        if op is WHERE and a.op is CONSTANT and not a.shape:
            return inputs[1] if a.value else b
        if op is ASTYPE and a.dtype == dtype and type(a.value) not in PYTHON_DTYPES:
            return a
        return a if op is MASKED and not self.careful else None

    def moved(self, op: Op, inputs: Sequence[Node], settings: Settings, shape: Shape) -> Node | None:
        x = inputs[0]
        if op is INDEX and x.dtype.kind == "f" and _one_per_row(settings["key"], inputs[1:], x.shape):
            return self.expanded(_picked, [x, inputs[2]], NO_SETTINGS, shape, x.dtype)
        if x.shape == shape and op in (RESHAPE, BROADCAST) and type(x.value) not in PYTHON_DTYPES:
            return x
        if op is INDEX and settings["key"] == tuple(map(range, x.shape)):
            return self.fitted(x, shape, x.dtype)
        if x.op is op and op in (RESHAPE, BROADCAST):
            return self.make(op, x.inputs, settings, shape, x.dtype)
        if x.op is BROADCAST and not x.inputs[0].shape and len(inputs) == 1:
            return self.fitted(x.inputs[0], shape, x.dtype)
        if op is RESHAPE and not x.shape:
            return self.fitted(x, shape, x.dtype)
        if op is INDEX and x.op is STACK and not shape and len(x.shape) == len(inputs) == 1:
            return self.fitted(x.inputs[settings["key"][0]], (), x.dtype)
        return None

    def scattered(self, inputs: Sequence[Node], keys: Any, shape: Shape, dtype: Any) -> Node | None:
        """A short vector's gradient is a stack of its entries, and a few pieces are scattered one by one."""
        zero = self.constant(as_node(dtype.type(0)))
        if len(shape) == 1 and shape[0] <= max(FEW_PIECES, 2 * len(keys)) and all(map(_is_entry, keys)):
            entries = [zero] * shape[0]
            for (k,), value in zip(keys, inputs):
                entries[k] = self.make(ADD, [entries[k], value], NO_SETTINGS, (), dtype)
            return self.make(STACK, entries, {"axis": 0}, shape, dtype)
        if len(keys) == 1:
            if _one_per_row(keys[0], inputs[1:], shape):
                return self.expanded(_placed, [inputs[0], inputs[2]], {"width": shape[1]}, shape, dtype)
            whole = ARRAY not in keys[0] and math.prod(inputs[0].shape) == math.prod(shape)
            if whole and all(k.step == 1 for k in keys[0] if type(k) is range):
                return self.make(RESHAPE, inputs, {"shape": shape}, shape, dtype)
        elif len(keys) <= FEW_PIECES:
            parts = [
                self.make(SCATTER, [value, *arrays], {"keys": (key,), "shape": shape}, shape, dtype)
                for key, value, arrays in pieces_of(inputs, keys)
            ]
            return functools.reduce(lambda a, b: self.apply(ADD, a, b), parts)
        return None

    def expanded(
        self, function: Function, inputs: Sequence[Node], settings: Settings, shape: Shape, dtype: Any
    ) -> Node | None:
        """The steps that `function` records, on these inputs."""
        kinds = [(n.shape, n.dtype, type(n.value) in PYTHON_DTYPES, known(n)) for n in inputs]
        stand_ins, order = _expansion(function, tuple(settings.items()), *kinds)
        if not order:
            return None
        new = dict(zip(stand_ins, inputs))
        for node in order:
            if node not in new:
                sources = [new[n] for n in node.inputs]
                step = node.op, sources, node.settings, node.shape, node.dtype
                new[node] = self.make(*step) if sources else self.constant(node)
        return self.fitted(new[order[-1]], shape, dtype)


def is_identity(node: Node) -> bool:
    square = node.op is CONSTANT and len(node.shape) == 2 and node.shape[0] == node.shape[1]
    return square and np.array_equal(node.value, np.eye(node.shape[0]))


def is_arange(value: Value) -> bool:
    likely = value.dtype.kind == "i" and value.ndim == 1 and len(value) and value[-1] == len(value) - 1
    return bool(likely and np.array_equal(value, np.arange(len(value))))


def _one_per_row(key: Any, arrays: Sequence[Node], shape: Shape) -> bool:
    """Is this `x[np.arange(n), columns]`? As a comparison with each column, it stays within its row."""
    if key != (ARRAY, ARRAY) or shape[1] > FEW_PIECES or any(a.shape != shape[:1] for a in arrays):
        return False
    return arrays[0].op is CONSTANT and is_arange(arrays[0].value)


def _placed(values: Value, columns: Value, width: int) -> Value:
    every = np.arange(width, dtype=float)
    chosen = as_tensor(every)[columns][:, None] == every  # indexing checks them, and turns negative ones
    return np.where(chosen, values if values.ndim == 2 else values[:, None], values.dtype.type(0))


def _picked(x: Value, columns: Value) -> Value:
    return _placed(x, columns, x.shape[1]).sum(1)


def _is_entry(key: Any) -> bool:
    return len(key) == 1 and type(key[0]) is int


@functools.lru_cache(1024)
def _expansion(function: Function, settings: Any, *kinds: Any) -> tuple[list[Node], list[Node]]:
    """The graph of an expansion, on stand-ins for its inputs. It is empty where there is none."""
    token = current.set(None)
    try:
        with Trace() as root, np.errstate(all="ignore"):
            stand_ins = [stand_in(root, *kind) for kind in kinds]
            result: Value = function(*map(wrap, stand_ins), **dict(settings))
            order = [] if result is None else walk([as_node(result)])
    finally:
        current.reset(token)
    return stand_ins, [] if any(node.op.expand is function for node in order) else order


def stand_in(root: Trace, shape: Shape, dtype: Any, weak: bool, landmark: float | None) -> Node:
    value = dtype.type(1 if landmark is None else landmark)
    if landmark is not None:
        return Node(CONSTANT, (), NO_SETTINGS, (), dtype, value.item() if weak else value, root, None)
    return Node(INPUT, (), NO_SETTINGS, shape, dtype, value.item() if weak else None, root, None)
