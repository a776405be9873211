"""Turn a Python loop over rows into array operations, so that its gradient is one sum and not m terms.

Rounds of a loop make subgraphs of one pattern that differ only in indices and constants. Those are merged
into one subgraph with an extra first axis. A loop in which each round needs the last is left as it is.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import CONSTANT, Elementwise, as_node
from ..core.tensor import wrap
from ..ops.arithmetic import ADD, SUBTRACT
from ..ops.indexing import INDEX, numpy_key
from ..ops.joining import STACK
from ..ops.products import MATMUL
from ..ops.reductions import Reduction

FEWEST = 3  # rounds that make a loop
DEEPEST = 60  # steps in one round


class Rolled:
    """The graph `order` on other `leaves`, rolled up. `new` gives each node's equal; `origin` leads back."""

    def __init__(self, order: Sequence[Node], leaves: dict[Node, Node]) -> None:
        self.new = dict(leaves)
        self.origin: dict[Node, Node] = {}
        self._patterns: dict[Node, tuple[int, int]] = {}
        self._numbers: dict[Any, int] = {}
        self._merged: dict[tuple[Node, ...], Value] = {}
        keys = {(node.place, node.settings["key"]) for node in order if node.op is INDEX}
        self._keys_at = Counter(place for place, _ in keys)
        uses = Counter(source for node in order for source in node.inputs)
        summed = {source for node in order if node.op in (ADD, SUBTRACT) for source in node.inputs}
        self._partial = {n for n in summed if n.op in (ADD, SUBTRACT) and uses[n] == 1}
        for node in order:
            if node in leaves:
                continue
            inputs = tuple(self.new[source] for source in node.inputs)
            plain = self.new[node] = node if inputs == node.inputs else node.op.record(inputs, node.settings)
            if node.op in (ADD, SUBTRACT) and node not in self._partial:
                self.new[node] = self._roll_sum(node) or plain
            elif node.op is STACK and node.settings["axis"] == 0 and self._is_loop(inputs):
                rows = np.broadcast_to(self._merge(inputs), node.shape)
                self.new[node] = as_node(rows)
            self.origin.setdefault(self.new[node], node)

    def _is_loop(self, nodes: Sequence[Node]) -> bool:
        return len(set(nodes)) >= FEWEST and len(set(map(self._pattern, nodes))) == 1

    def _is_pick(self, node: Node) -> bool:
        """Does it read another part of one array in each round, as X[i] does?"""
        moves = self._keys_at[self.origin.get(node, node).place] > 1
        return node.op is INDEX and moves and not _is_row(node.inputs[0])

    def _roll_sum(self, last: Node) -> Node | None:
        if last.dtype.kind != "f":
            return None
        chain = [last]  # total = total + term, from the last round back to the first
        for node in chain:
            chain.extend(source for source in node.inputs if source in self._partial)
        rounds = Counter(node.place for node in chain)
        if max(rounds.values()) < FEWEST - 1:
            return None
        groups: dict[Any, list[Node]] = {}
        waiting = [(last, 1)]
        while waiting:
            node, sign = waiting.pop()
            if node is last or (node in self._partial and self._accumulates(node, rounds)):
                waiting += [(node.inputs[1], sign if node.op is ADD else -sign), (node.inputs[0], sign)]
            else:
                groups.setdefault((self._pattern(self.new[node]), sign), []).append(self.new[node])
        if not any(map(self._is_loop, groups.values())):
            return None
        total: Value = 0
        for (_, sign), nodes in groups.items():
            if self._is_loop(nodes):
                rows = np.broadcast_to(self._merge(tuple(nodes)), (len(nodes), *nodes[0].shape))
                total = total + sign * np.sum(rows, axis=0)
            else:
                total = sum((sign * wrap(node) for node in nodes), total)
        return as_node(total)

    def _accumulates(self, node: Node, rounds: Counter[Any]) -> bool:
        return rounds[node.place] >= FEWEST - 1 or any(source in self._partial for source in node.inputs)

    def _pattern(self, root: Node) -> tuple[int, int]:
        """A number that rounds of one loop share, and the depth."""
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if node in self._patterns:
                continue
            mergeable = _can_merge(node)
            missing = [source for source in node.inputs if mergeable and source not in self._patterns]
            if missing:
                waiting += [node, *missing]
                continue
            parts = [self._patterns[source] for source in node.inputs] if mergeable else []
            depth = 1 + max((depth for _, depth in parts), default=0)
            key: Any = node
            if node.op is CONSTANT:
                key = node.shape, node.dtype.kind == "b"
            elif mergeable and depth <= DEEPEST:
                settings = node.settings
                if self._is_pick(node):
                    key = node.inputs[0], *(int if type(k) is int else k for k in settings["key"])
                else:
                    key = node.op, node.place, node.shape, repr(settings), *parts
            self._patterns[node] = (
                self._numbers.setdefault(key, len(self._numbers)),
                1 if key is node else depth,
            )
        return self._patterns[root]

    def _merge(self, nodes: tuple[Node, ...]) -> Value:
        """The rounds side by side along a new first axis; or without that axis, if they are all the same."""
        if nodes not in self._merged:
            merged = self._merged[nodes] = wrap(as_node(self._side_by_side(nodes)))
            self.origin.setdefault(merged.node, self.origin.get(nodes[0], nodes[0]))
        return self._merged[nodes]

    def _side_by_side(self, nodes: tuple[Node, ...]) -> Value:
        first = nodes[0]
        if len(set(nodes)) == 1:
            return wrap(first)
        if first.op is CONSTANT:
            values = np.array([node.value for node in nodes])
            return wrap(first) if (values == values[0]).all() else values
        if self._is_pick(first):
            return self._rows(first.inputs[0], [node.settings["key"] for node in nodes])
        inputs = [self._merge(column) for column in zip(*(node.inputs for node in nodes))]
        varies = [x.ndim > len(source.shape) for x, source in zip(inputs, first.inputs)]
        if not any(varies):
            return first.op(*inputs, **first.settings)
        if first.op is INDEX:
            return inputs[0][(slice(None), *numpy_key(first.settings["key"]))]
        if isinstance(first.op, Reduction):
            axis = tuple(k + 1 for k in first.settings["axis"])
            return first.op(*inputs, axis=axis, keepdims=first.settings["keepdims"])
        if first.op is MATMUL:
            return _products(inputs[0], inputs[1], varies, first)
        padded = [
            x.reshape(len(x), *(1,) * (len(first.shape) + 1 - x.ndim), *x.shape[1:]) if own else x
            for x, own in zip(inputs, varies)
        ]
        return first.op(*padded, **first.settings)

    def _rows(self, array: Node, keys: list[Any]) -> Value:
        columns = [column[0] if len(set(column)) == 1 else np.array(column) for column in zip(*keys)]
        moving = [k for k, column in enumerate(columns) if isinstance(column, np.ndarray)]
        if len(moving) == 1:
            picks = columns[moving[0]]
            stride = int(picks[1] - picks[0])
            if stride and (np.diff(picks) == stride).all():
                columns[moving[0]] = range(int(picks[0]), int(picks[-1]) + (1 if stride > 0 else -1), stride)
        key = [k if isinstance(k, np.ndarray) else numpy_key((k,))[0] for k in columns]
        return wrap(array)[tuple(key)]


def _is_row(node: Node) -> bool:
    """Is this a row that was picked in the same round, as X[i] is in X[i][j]?"""
    return node.op is INDEX and type(node.settings["key"][0]) is int


def _can_merge(node: Node) -> bool:
    if node.op is INDEX:
        kinds = [type(k) is int for k in node.settings["key"]]
        return len(node.inputs) == 1 and kinds == sorted(kinds, reverse=True) and kinds[0]
    if node.op is MATMUL:
        return sorted(len(source.shape) for source in node.inputs) in ([1, 1], [1, 2])
    return isinstance(node.op, Elementwise) and (
        isinstance(node.op, Reduction) or "axis" not in node.settings
    )


def _products(a: Value, b: Value, varies: list[bool], first: Node) -> Value:
    """a @ b for each round. One of the two is a vector."""
    left, right = (len(source.shape) for source in first.inputs)
    if varies == [True, False]:
        return a @ b
    if varies == [False, True]:
        return b @ a.T if right == 1 else a @ b
    if left == right:
        return np.sum(a * b, axis=1)
    return np.sum(a * b[:, None, :], axis=2) if left == 2 else np.sum(a[:, :, None] * b, axis=1)
