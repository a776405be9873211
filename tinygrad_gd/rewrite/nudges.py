"""A graph at points beside θ, along one fixed pseudo-random direction d."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import Elementwise, as_node
from ..core.tensor import wrap
from ..ops.arithmetic import STOP_GRADIENT
from ..ops.ordering import SORTING_ORDER


def _shifted(variables: Sequence[Node], h: float, times: float, dtype: Any = None) -> list[Value]:
    """θ + times hd, with the gradient of θ. No entry of d is near 0, so a tie in any one parameter is broken.

    An entry that is not 0 moves in proportion to its size, and keeps its sign.
    """
    points = []
    for k, theta in enumerate(map(wrap, variables)):
        draw, held = np.random.default_rng(k).uniform(-0.5, 0.5, theta.shape), STOP_GRADIENT(theta)
        direction = np.asarray(times * (draw + np.copysign(0.5, draw)), dtype or theta.dtype)
        points.append(theta + np.where(held == 0, h, min(h, 1 / 16) * np.abs(held)) * direction)
    return points


def nudged(variables: Sequence[Node], way: int) -> list[Value]:
    """θ + way εd, as a constant. ε² is still above rounding, so a tie of squares is broken too."""
    eps = max(float(np.finfo(variable.dtype).eps) for variable in variables)
    return [STOP_GRADIENT(point) for point in _shifted(variables, 4 * eps**0.5, way)]


class Neighbourhood:
    """The nodes of `order` at other points. Only the steps to those asked for are recorded."""

    def __init__(self, variables: Sequence[Node], order: Sequence[Node], live: Collection[Node]) -> None:
        self.variables, self.order, self.live = variables, order, live
        self._points: dict[int, dict[Node, Node]] = {}

    @functools.cached_property
    def _varying(self) -> set[Node]:
        """What a move changes. Indices, and whatever decides a shape, are held as they are."""
        found = set(self.live)
        for node in self.order:
            index = node.dtype.kind in "iu" and any(n.dtype.kind == "f" for n in node.inputs)
            held = index or node.op is STOP_GRADIENT or not isinstance(node.op, Elementwise)
            if (not held or node.op is SORTING_ORDER) and not found.isdisjoint(node.inputs):
                found.add(node)
        return found

    @functools.cached_property
    def is_dear(self) -> bool:
        """Would another point cost another run of a solver or a factorisation?"""
        return any(node.op.infer is None and node.inputs for node in self.live)

    def varies(self, node: Node) -> bool:
        return node in self._varying

    def nudged(self, node: Node, way: int) -> Value:
        if way not in self._points:
            self._points[way] = dict(zip(self.variables, map(as_node, nudged(self.variables, way))))
        return self._at(node, self._points[way])

    def shifted(self, node: Node, h: float, times: float) -> Value:
        """With its gradient, and in 64 bits. There may be many such points, so none is kept."""
        return self._at(
            node, dict(zip(self.variables, map(as_node, _shifted(self.variables, h, times, float))))
        )

    def _at(self, node: Node, done: dict[Node, Node]) -> Value:
        waiting = [node]
        while waiting:
            top = waiting.pop()
            if top not in done and self.varies(top):
                if missing := [n for n in top.inputs if n not in done and self.varies(n)]:
                    waiting += top, *missing
                else:
                    done[top] = top.op.record(tuple(done.get(n, n) for n in top.inputs), top.settings)
        return wrap(done.get(node, node))
