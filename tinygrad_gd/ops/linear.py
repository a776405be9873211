"""Ops that only move or add entries, such as a reshape, an index or a cumulative sum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.graph import Node, Value
from ..core.op import Op


class Linear(Op):
    """Its rule moves the mask just as it moves the gradient."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        gradient = self.move(i, node, upstream, out, inputs)
        if mask is not None:
            mask = self.move(i, node, mask, out, inputs)
            mask = mask if mask.dtype == bool else mask != 0
        return gradient, mask

    def move(self, i: int, node: Node, upstream: Value, out: Value, inputs: Sequence[Value]) -> Value:
        return self.rules[i](upstream, out, *inputs, **node.settings)  # type: ignore[misc]
