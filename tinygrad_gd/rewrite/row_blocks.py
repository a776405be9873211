"""The graph of one pass: some totals, and all the steps on rows that lead to them, rebuilt for one block."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node, Value, walk
from ..core.op import CONSTANT, INPUT, as_node
from ..core.tensor import wrap
from ..core.trace import Trace
from ..ops.indexing import ARRAY, INDEX, SCATTER, Key
from ..ops.mutation import PUT
from ..ops.shapes import BROADCAST, RESHAPE
from .listing import ANY_LENGTH, OWN_ROW, Listing, step_of
from .row_axes import COMBINE, SELECTED, cuts
from .row_labels import Label, Labels, Space, coupled, fits, length_of, selection_in

Part = tuple[Node, int | None, Space | None]  # a node, sliced along an axis by some rows, or whole


class Block(NamedTuple):
    listing: Listing  # for a block of any length
    operands: list[Node]
    axes: tuple[int | None, ...]  # as in a `Pass`
    joins: tuple[np.ufunc | int, ...]


def block_of(results: list[Node], rows: int, labels: Labels) -> Block:
    return _Builder(labels).build(results, rows)


class _Builder:
    def __init__(self, labels: Labels) -> None:
        self.labels, self.root = labels, Trace()
        self.built: dict[Part, Node] = {}
        self.operands: list[tuple[Node, int | None]] = []

    def build(self, results: list[Node], rows: int) -> Block:
        labels = [self.labels.of[node] for node in results]
        wanted = [part for node, label in zip(results, labels) for part in self._sources(node, label)]
        wanted += [(node, 0, rows) for node in results if not node.inputs]
        found: dict[Part, Label | None] = {}
        for part in wanted:  # the list grows as we go
            if part not in found:
                found[part] = label = self._label(*part)
                wanted.extend(self._sources(part[0], label) if label else ())
        for part in sorted(found, key=lambda part: part[0].serial):
            label = found[part]
            self.built[part] = self._rebuild(part[0], label) if label else self._operand(*part)
        outputs = [
            self._rebuild(node, label) if node.inputs else self.built[node, 0, rows]
            for node, label in zip(results, labels)
        ]
        position = {node: k for k, node in enumerate(walk(outputs))}  # operands come in the order of slots
        steps = tuple(step_of(node, tuple(position[x] for x in node.inputs)) for node in position)
        used = [self.operands[node.settings["slot"]] for node in position if node.op is INPUT]
        joins = tuple(
            COMBINE[node.op.name] if label.cut.out is None else label.cut.out
            for node, label in zip(results, labels)
        )
        listing = Listing(steps, tuple(position[node] for node in outputs))
        return Block(listing, [node for node, _ in used], tuple(axis for _, axis in used), joins)

    def _label(self, node: Node, axis: int | None, space: Space | None) -> Label | None:
        """How a slice of `node` is made from slices of its inputs. None makes it an operand of the pass."""
        if axis is None or space is None or not node.inputs or node.value is not None:
            return None
        if node in self.labels.of:
            return None if self.labels.axis(node) is None else self.labels.of[node]
        usable = (cut for cut in cuts(node) if cut.out == axis and fits(node, cut, space))
        return next((Label(cut, space) for cut in usable if node.shape[axis] > 1), None)

    def _sources(self, node: Node, label: Label) -> list[Part]:
        parts: list[Part] = []
        spaces = self.labels.spaces(node, label)
        for i, (x, axis, space) in enumerate(zip(node.inputs, label.cut.axes, spaces)):
            if x.op is SELECTED and i != label.cut.own:
                raise coupled("nonzero", x.place)  # the positions themselves count the rows before them
            if i != label.cut.own or x.op is SELECTED:
                parts.append((x, axis, None if axis is None else space))
        if not isinstance(label.space, int) and node is not label.space:
            parts.append((label.space, 0, label.space))
        return parts

    def _shape(self, node: Node, axis: int | None, space: Space | None) -> tuple[int, ...]:
        if axis is None or space is None:
            return node.shape
        rows = ANY_LENGTH
        if not isinstance(space, int):
            (rows,) = self._shape(space.inputs[0], 0, self.labels.parent(space))
        return (*node.shape[:axis], node.shape[axis] // length_of(space) * rows, *node.shape[axis + 1 :])

    def _operand(self, node: Node, axis: int | None, space: Space | None) -> Node:
        if node.op is CONSTANT and not node.shape:
            return node
        shape = self._shape(node, axis, space)
        if isinstance(space, Node) and axis is not None:
            if node.shape[axis] > 1:
                raise coupled("index", space.place)  # its k-th entry belongs to the k-th row that is kept
            return as_node(np.broadcast_to(wrap(self._operand(node, None, None)), shape))
        self.operands.append((node, axis))
        return Node(INPUT, (), {"slot": len(self.operands) - 1}, shape, node.dtype, None, self.root, None)

    def _rebuild(self, node: Node, label: Label) -> Node:
        (cut, space), settings, spaces = label, dict(node.settings), self.labels.spaces(node, label)
        inputs = [
            Node(OWN_ROW, (), {}, self._shape(x, axis, rows), np.dtype(int), None, self.root, None)
            if i == cut.own
            else self.built[x, axis, None if axis is None else rows]
            for i, (x, axis, rows) in enumerate(zip(node.inputs, cut.axes, spaces))
        ]
        if node.op is SELECTED:  # in a block, a selection is its mask
            parent = spaces[0]
            return inputs[0] if isinstance(parent, int) else self._masked(inputs[0], 0, parent, False)
        shape = self._shape(node, cut.out, space)
        for i, (axis, rows) in enumerate(zip(cut.axes, spaces)):
            if axis is not None and isinstance(rows, Node) and _sees_dropped_rows(node, label, i):
                inputs[i] = self._masked(inputs[i], axis, rows, _neutral(node.op.name, inputs[i].dtype))
        if "shape" in settings:
            settings["shape"] = shape
        if node.op is SCATTER:
            settings["keys"] = tuple(_stretched(key, cut.out, shape) for key in settings["keys"])
        elif node.op is INDEX or node.op is PUT:
            settings["key"] = _stretched(settings["key"], cut.axes[0], inputs[0].shape)
        if node.op is PUT and (selection := selection_in(node, cut)) and cut.axes[1] is not None:
            old = INDEX(*map(wrap, (inputs[0], *inputs[2:])), key=settings["key"])
            inputs[1] = self._masked(inputs[1], cut.axes[1], selection, old)
        if cut.own is not None:
            _as_slice(inputs, settings)
        return Node(node.op, tuple(inputs), settings, shape, node.dtype, None, self.root, None)

    def _masked(self, node: Node, axis: int, selection: Node, fill: Value) -> Node:
        mask: Value = wrap(self.built[selection, 0, selection])
        length = node.shape[axis]
        if length != mask.size:  # each row has several entries along this axis
            mask = BROADCAST(RESHAPE(mask, shape=(mask.size, 1)), shape=(mask.size, length // mask.size))
        mask = RESHAPE(mask, shape=(length, *[1] * (len(node.shape) - axis - 1)))
        return as_node(np.where(mask, wrap(node), fill))


def _sees_dropped_rows(node: Node, label: Label, i: int) -> bool:
    """Would a row that a mask drops reach a total through input `i`, or be looked up by it?"""
    first_index = {INDEX: 1, PUT: 2, SCATTER: 1}.get(node.op, len(node.inputs))
    into_table = node.op is SCATTER and selection_in(node, label.cut) is not None
    return i != label.cut.own and (label.cut.out is None or i >= first_index or into_table)


def _neutral(name: str, dtype: np.dtype[Any]) -> Value:
    """The entry that leaves a total as it is."""
    if name not in ("max", "min"):
        return dtype.type(name in ("prod", "all"))
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if name == "max" else np.iinfo(dtype).max)
    return np.bool_(name == "min") if dtype.kind == "b" else dtype.type(np.inf if name == "min" else -np.inf)


def _stretched(key: Key, axis: int | None, shape: tuple[int, ...]) -> Key:
    """`key`, with its slice along `axis`, which takes every row, as long as that axis now is."""
    if axis is None:
        return key
    k = [k for k, item in enumerate(key) if item is not None][axis]
    return key if key[k] == ARRAY else (*key[:k], range(shape[axis]), *key[k + 1 :])


def _as_slice(inputs: list[Node], settings: dict[str, Any]) -> None:
    """Where each row picks itself and nothing else is picked, a slice does the same at no cost."""
    key = settings.get("key") or settings["keys"][0]
    if sum(item == ARRAY or type(item) is int for item in key) == 1 and len(inputs[-1].shape) == 1:
        rows = range(*inputs.pop().shape)
        key = tuple(rows if item == ARRAY else item for item in key)
        settings.update({"key": key} if "key" in settings else {"keys": (key,)})
