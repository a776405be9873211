"""The state behind a tensor that is a view, or that has been written to. Nodes themselves never change."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import Op, as_node
from ..core.tensor import Tensor, wrap


class Cell:
    """What a tensor shares with its views: a node, and the small writes made since that node.

    `written` maps a flat position to (node, flat position in that node). So a write costs as much as the
    entries that it sets, and the whole array is put together only when all of it is read.
    """

    def __init__(self, node: Node) -> None:
        self.node, self.shape, self.dtype = node, node.shape, node.dtype
        self.written: dict[int, tuple[Node, int]] = {}
        self.version = 0
        self._positions: Any = None

    @property
    def cell(self) -> Cell:
        return self

    @property
    def positions(self) -> Any:
        if self._positions is None:
            self._positions = np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape)
        return self._positions

    def replace(self, node: Node) -> None:
        self.node, self.written = node, {}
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
        return as_node(joined.reshape(positions.shape))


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


def view(op: Op, tensor: Tensor, **settings: Any) -> Tensor:
    """`op(tensor)`, sharing its entries with `tensor` wherever NumPy's result would."""
    state = tensor._cell
    if state is not None and state.cell.written:
        node = state.cell.gather(np.asarray(op.compute(state.positions, **settings)))
    else:
        node = op.record((tensor.node,), settings)
    result = wrap(node)
    if (node.shape or op.name == "reshape") and tensor.shape and not _copies(op, state, node):
        result._node, result._cell = None, View(cell_of(tensor), op, settings, node)
    return result


def detached(result: Value, args: Any, kwargs: dict[str, Any]) -> Value:
    """A function's result, which is no view unless of an argument, whatever steps we made it from."""
    if type(result) is not Tensor or not isinstance(result._cell, View):
        return result
    cells = [x._cell.cell for x in (*args, *kwargs.values()) if isinstance(x, Tensor) and x._cell]
    return result if result._cell.cell in cells else wrap(result.node)


def _copies(op: Op, state: Cell | View | None, node: Node) -> bool:
    """Reshaping a strided view, such as a transpose, may give a copy."""
    if op.name != "reshape" or not isinstance(state, View):
        return False
    if [n for n in state.shape if n != 1] == [n for n in node.shape if n != 1]:
        return False
    if isinstance(state.parent, Cell) and (state.op is op or len(state.shape) == 1):
        return False
    if node.trace is not None and node.trace.root.place is not None:
        return True  # a derivative rule writes to nothing
    # Two axes can be merged in place only if a step along one spans the other.
    axes = [(n, stride) for n, stride in zip(state.shape, _outline(state).strides) if n != 1]
    seams = [k for k in range(1, len(axes)) if axes[k - 1][1] != math.prod(axes[k])]
    kept = {math.prod(node.shape[:k]) for k in range(len(node.shape))}
    return any(math.prod(n for n, _ in axes[:k]) not in kept for k in seams)


def _outline(state: Cell | View) -> Any:
    """An array with the strides of `state`. Its entries take no bytes, however many they are."""
    chain = []
    while isinstance(state, View):
        chain.append(state)
        state = state.parent
    strides = [math.prod(state.shape[k + 1 :]) for k in range(len(state.shape))]
    outline = np.lib.stride_tricks.as_strided(np.empty(1, "V0"), state.shape, strides)
    for step in reversed(chain):
        outline = step.op.compute(outline, **step.settings)
    return outline
