"""The state behind a tensor that is a view, or that has been written to. Nodes themselves never change."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np

from ..core.graph import Node, Shape, Value
from ..core.op import Op, as_node
from ..core.tensor import Tensor, wrap
from .memory import (
    COPY,
    Order,
    c_order,
    dense_strides,
    in_rule,
    laid_out,
    long_axes,
    order_of,
    outline,
    reshaped_strides,
)


class Cell:
    """What a tensor shares with its views: a node, and the small writes made since that node.

    `written` maps a flat position to (node, flat position in that node). So a write costs as much as the
    entries that it sets, and the whole array is put together only when all of it is read.
    """

    def __init__(self, node: Node) -> None:
        self.node, self.shape, self.dtype = node, node.shape, node.dtype
        self.written: dict[int, tuple[Node, int]] = {}
        self.version = 0
        self._first = node

    @property
    def cell(self) -> Cell:
        return self

    @functools.cached_property
    def order(self) -> Order:
        """How it lies in memory, which no write changes."""
        return order_of(self._first)

    @functools.cached_property
    def positions(self) -> Any:
        flat = np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape)
        return flat if self.order == c_order(self.shape) else COPY(flat, order=self.order)

    def replace(self, node: Node) -> None:
        self.node, self.written = laid_out(node, self.order), {}
        self.version += 1

    def write(self, positions: Any, value: Node) -> None:
        self.written.update((p, (value, k)) for k, p in enumerate(positions.ravel().tolist()))
        self.version += 1

    def read(self) -> Node:
        if self.written:
            self.node, self.written = self.gather(self.positions), {}
        return self.node

    def gather(self, positions: Any) -> Node:
        """The entries at these flat positions, as they are now."""
        flat = positions.ravel().tolist()
        untouched = [p for p in flat if p not in self.written]
        starts, parts, size = dict[Node, int](), [], len(untouched)
        if untouched:
            parts.append(_entries(self.node, untouched))
        picks, kept = [], iter(range(size))
        for p in flat:
            if p not in self.written:
                picks.append(next(kept))
                continue
            source, k = self.written[p]
            if source not in starts:
                starts[source] = size
                parts.append(wrap(source))
                size += parts[-1].size
            picks.append(starts[source] + k)
        if not parts:
            return as_node(np.zeros(positions.shape, self.dtype))
        if len(parts) == 1:
            joined = parts[0]
        elif any(part.shape for part in parts):
            joined = np.concatenate([part.reshape(-1) for part in parts])
        else:
            joined = np.stack(parts)
        if picks != list(range(size)):
            joined = _entries(joined.node, picks)
        return laid_out(as_node(joined.reshape(positions.shape)), order_of(positions))


def _entries(node: Node, flat: list[int]) -> Value:
    if not node.shape:
        return np.broadcast_to(wrap(node), len(flat))
    return wrap(node)[np.unravel_index(flat[0] if len(flat) == 1 else flat, node.shape)]


class View:
    """A window on a cell. `node` is what it showed when the cell was at `version`."""

    def __init__(self, parent: Cell | View, op: Op, settings: dict[str, Any], node: Node) -> None:
        self.parent, self.op, self.settings = parent, op, settings
        self.cell: Cell = parent.cell
        self.node, self.shape, self.dtype, self.version = node, node.shape, node.dtype, self.cell.version
        self._positions: Any = None

    @property
    def positions(self) -> Any:
        """The flat position in the cell of each entry. NumPy works it out, on an array of positions."""
        chain, link = [], self
        while isinstance(link, View) and link._positions is None:
            chain.append(link)
            link = link.parent  # type: ignore[assignment]
        for step in reversed(chain):
            step._positions = np.asarray(step.op.compute(step.parent.positions, **step.settings))
        return self._positions

    def read(self) -> Node:
        if self.version != self.cell.version:
            if self.cell.written or not isinstance(self.parent, Cell):
                self.node = self.cell.gather(self.positions)
            else:
                self.node = self.op.record((self.parent.node,), self.settings)
            self.version = self.cell.version
        return self.node


def cell_of(tensor: Tensor) -> Cell | View:
    if tensor._cell is None:
        tensor._node, tensor._cell = None, Cell(tensor._node)
    state: Cell | View = tensor._cell
    return state


def is_scalar(tensor: Tensor) -> bool:
    """A scalar never changes in place and has no views. An array with no axes differs in having a cell."""
    return not tensor.shape and tensor._cell is None


def as_0d(tensor: Value) -> Value:
    """A scalar as an array with no axes, which some of NumPy's functions return. Others pass."""
    if type(tensor) is Tensor and is_scalar(tensor):
        cell_of(tensor := wrap(tensor.node))
    return tensor


def view(op: Op, tensor: Tensor, keeps_array: bool = True, **settings: Any) -> Tensor:
    """`op(tensor)`, sharing its entries with `tensor` wherever NumPy's result would.

    Without `keeps_array`, a result with no axes is a scalar.
    """
    state = tensor._cell
    if state is not None and state.cell.written:
        node = state.cell.gather(np.asarray(op.compute(state.positions, **settings)))
    else:
        node = op.record((tensor.node,), settings)
    result = wrap(node)
    if (node.shape or keeps_array) and not is_scalar(tensor):
        state = cell_of(tensor)
        if op.name != "reshape" or not _reshape_copies(state, node.shape):
            result._node, result._cell = None, View(state, op, settings, node)
    return result


def detached(result: Value, args: Any, kwargs: dict[str, Any]) -> Value:
    """A function's result, which is no view unless of an argument, whatever steps we made it from."""
    if type(result) is not Tensor or not isinstance(result._cell, View):
        return result
    cells = [x._cell.cell for x in (*args, *kwargs.values()) if isinstance(x, Tensor) and x._cell]
    return result if result._cell.cell in cells else wrap(result.node)


def is_contiguous(tensor: Tensor) -> bool:
    """Do its entries lie in C order, with no gaps?"""
    state = cell_of(tensor)
    if isinstance(state, Cell):
        return state.order == c_order(state.shape)
    return tensor.size < 2 or in_rule() or reshaped_strides(_outline(state), (tensor.size,)) == [1]


def fresh_order(x: Value) -> Literal["C", "F"]:
    """The order of an array that NumPy allocates to fill from `x`."""
    return "F" if is_contiguous(x.T) and not is_contiguous(x) else "C"


def _reshape_copies(state: Cell | View, shape: Shape) -> bool:
    """Merging the axes of a transpose, or of a slice with gaps, takes a copy."""
    if len(long_axes(state.shape)) < 2 or long_axes(state.shape) == long_axes(shape):
        return False
    if isinstance(state, Cell) and state.order == c_order(state.shape):
        return False
    return in_rule() or reshaped_strides(_outline(state), shape) is None


def _outline(state: Cell | View) -> Any:
    """An array with the strides of `state`, which takes no memory."""
    chain = []
    while isinstance(state, View) and state._positions is None:
        chain.append(state)
        state = state.parent
    if isinstance(state, View):
        array = outline(
            state.shape, [stride // state.positions.itemsize for stride in state.positions.strides]
        )
    else:
        array = outline(state.shape, dense_strides(state.shape, state.order))
    for step in reversed(chain):
        if step.op.name == "reshape":
            array = outline(step.shape, reshaped_strides(array, step.shape) or ())
        else:
            array = step.op.compute(array, **step.settings) if step.shape else outline((), ())
    return array
