"""Follow the rows of the data through a graph: which axis of each node they are, and where they add up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node
from ..core.op import INPUT, SMALL, as_node
from ..core.tensor import wrap
from ..errors import Place, UnsupportedError
from ..ops.indexing import INDEX, SCATTER, pieces_of
from ..ops.mutation import PUT
from .listing import reached
from .row_axes import SELECTED, Cut, cuts, name_of

# Which rows: all those of the arrays of this length, or those that a SELECTED node keeps.
Space = int | Node


class Label(NamedTuple):
    """How a node is computed from blocks. It holds rows along `cut.out`, or is a total if that is None."""

    cut: Cut
    space: Space


class CoupledRowsError(UnsupportedError):
    """A step needs several rows at once, and the data is read a block at a time."""


# The ops that larger functions, and their derivatives, are made of.
_AS_TYPED = {
    **dict.fromkeys(("index", "scatter"), "An index (as in `x[1:]`, `diff` or `roll`)"),
    **dict.fromkeys(("sort", "argsort"), "Sorting (as in `sort`, `argsort`, `median` or `quantile`)"),
    "put": "This assignment",
}


def coupled(name: str, place: Place) -> CoupledRowsError:
    what = _AS_TYPED.get(name, f"`{name}`")
    return CoupledRowsError(
        f"{what} couples the rows of the data, or picks some by position, so it can't be computed a block "
        "at a time. Write the cost with steps on single rows, then sums, means, maxima or minima over them; "
        "or store what it computes as a column of the data; or, if the data fits in memory, load it with "
        "np.array.",
        place,
    )


def length_of(space: Space) -> int:
    return space if isinstance(space, int) else space.shape[0]


def fits(node: Node, cut: Cut, space: Space) -> bool:
    """Does each row own a whole number of entries along every axis that is cut?"""
    axes = zip((node, *node.inputs), (cut.out, *cut.axes))
    lengths = [x.shape[k] for x, k in axes if k is not None]
    if (selection := selection_in(node, cut)) is not None:
        return selection is space or selection.inputs[0].shape[0] % length_of(space) == 0
    return all(n % length_of(space) == 0 for n in lengths)


def selection_in(node: Node, cut: Cut) -> Node | None:
    return node.inputs[cut.own] if cut.own is not None and node.inputs[cut.own].op is SELECTED else None


class Labels:
    """The label of each node that is computed from blocks. Nodes that are known in full have none."""

    def __init__(self) -> None:
        self.of: dict[Node, Label] = {}
        self.lowered: dict[Node, Node] = {}  # each node seen so far -> its equal in ops that can be cut
        self.lengths: set[int] = set()
        self._first: dict[Any, Node] = {}

    def axis(self, node: Node) -> int | None:
        return self.of[node].cut.out if node in self.of else None

    def parent(self, selection: Node) -> Space:
        return self.of[selection.inputs[0]].space

    def spaces(self, node: Node, label: Label) -> list[Space]:
        """The rows of each input. An index by a mask has all of them on one side, and some on the other."""
        if node.op is SELECTED:
            return [self.parent(node)]
        selection = selection_in(node, label.cut)
        if selection is None:
            return [label.space] * len(node.inputs)
        table = node.op is INDEX or node.op is PUT
        return [self.parent(selection) if table and i == 0 else selection for i in range(len(node.inputs))]

    def lower(self, outputs: Sequence[Node]) -> list[Node]:
        """Label the graph, and give the outputs as they are once every op that has no cut is expanded."""
        for old in reached(outputs, lambda node: node in self.lowered or node.value is not None):
            if old not in self.lowered:
                new = self._lower(old)
                self.lowered[old] = self.lowered[new] = new
        return [self.lowered[node] for node in outputs]

    def _lower(self, node: Node) -> Node:
        if node.op is INPUT and node.settings.get("rows"):
            self.of[node] = Label(Cut(0, ()), node.shape[0])
            self.lengths.add(node.shape[0])
        if node.value is not None and not node.shape:
            return self._first.setdefault(repr(node.value), node)
        if node.value is not None or not node.inputs:
            return node
        inputs = tuple(self.lowered[source] for source in node.inputs)
        key = node.op, inputs, tuple(node.settings.items())  # x[y > 0] and z[y > 0] must keep the same rows
        if key not in self._first:
            self._first[key] = self._label(node, inputs)
        return self._first[key]

    def _label(self, node: Node, inputs: tuple[Node, ...]) -> Node:
        trace = node.trace or next((x.trace for x in inputs if x.trace), None)  # steps in a trace can wait
        node = Node(node.op, inputs, node.settings, node.shape, node.dtype, None, trace, node.place)
        if all(self.axis(source) is None for source in inputs):
            self._label_long_total(node)
        elif 0 in node.shape:
            return as_node(np.zeros(node.shape, node.dtype))
        elif node.op is SELECTED:
            self.of[node] = Label(Cut(0, (0,)), node)
        elif label := self._match(node):
            self.of[node] = label
        else:
            return self._expand(node)
        return node

    def _match(self, node: Node) -> Label | None:
        held = {i: self.of[x] for i, x in enumerate(node.inputs) if self.axis(x) is not None}
        for cut in cuts(node):
            if all(cut.axes[i] == label.cut.out for i, label in held.items()):
                space = next(iter(held.values())).space
                if (selection := selection_in(node, cut)) is not None:
                    space = selection if node.op is INDEX else self.parent(selection)
                spaces = self.spaces(node, Label(cut, space))
                if fits(node, cut, space) and all(spaces[i] == label.space for i, label in held.items()):
                    return Label(cut, space)
        return None

    def _label_long_total(self, node: Node) -> None:
        """A sum that reads no data may still be as long as the data: the gradient of `mean(r + b)` for b."""
        for cut in cuts(node):
            if cut.out is None:
                length = max(x.shape[k] for x, k in zip(node.inputs, cut.axes) if k is not None)
                if length > SMALL and length in self.lengths:
                    self.of[node] = Label(cut, length)

    def _expand(self, node: Node) -> Node:
        tensors = [wrap(source) for source in node.inputs]
        assert node.trace is not None
        root, place = node.trace.root, node.trace.root.place
        root.place = node.place
        try:
            if node.op is SCATTER and len(node.settings["keys"]) > 1:
                first, *rest = (
                    SCATTER(values, *arrays, keys=(key,), shape=node.shape)
                    for key, values, arrays in pieces_of(tensors, node.settings["keys"])
                )
                simpler = sum(rest, first)
            else:
                simpler = node.op.expand and node.op.expand(*tensors, **node.settings)
            if simpler is not None:
                return self.lower([as_node(simpler)])[0]
        except CoupledRowsError:
            pass  # the error names the op that the user typed
        finally:
            root.place = place
        raise coupled(name_of(node.op, node.settings), node.place)
