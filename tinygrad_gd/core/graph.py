"""The graph: nodes that are plain data, their order, and their values. Nothing here recurses."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Place

if TYPE_CHECKING:
    from .op import Op
    from .trace import Trace

Value = Any  # a number, an array or a Tensor: rules and NumPy functions take any of them
Shape = tuple[int, ...]
Settings = dict[str, Any]  # hashable values, never edited

next_serial = itertools.count().__next__


class Node:
    """One step of a computation, `op(*inputs, **settings)`. What it means never changes.

    `value` is None until a large node is asked for. `trace` is the innermost call whose arguments the node
    depends on. `name` and `grad` are notes for readers, and are unset on most nodes.
    """

    __slots__ = (
        "op",
        "inputs",
        "settings",
        "shape",
        "dtype",
        "value",
        "trace",
        "place",
        "serial",
        "name",
        "grad",
    )
    name: str | None
    grad: Value

    def __init__(
        self,
        op: Op,
        inputs: tuple[Node, ...],
        settings: Settings,
        shape: Shape,
        dtype: np.dtype[Any],
        value: Value,
        trace: Trace | None,
        place: Place,
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.settings = settings
        self.shape = shape
        self.dtype = dtype
        self.value = value
        self.trace = trace
        self.place = place
        self.serial = next_serial()

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.dtype}{list(self.shape)}>"


def walk(outputs: Iterable[Node], since: int = 0) -> list[Node]:
    """The outputs and all that they are made from, inputs first, leaving out serials below `since`."""
    found = [node for node in dict.fromkeys(outputs) if node.serial >= since]
    seen = set(found)
    for node in found:  # the list grows as we go
        for source in node.inputs:
            if source not in seen and source.serial >= since:
                seen.add(source)
                found.append(source)
    found.sort(key=attrgetter("serial"))  # a node is always younger than its inputs
    return found


def evaluate(node: Node) -> Value:
    """The value of a node, by NumPy. This is the reference for every other way to get it."""
    if node.value is None and node.trace is not None and node.trace.root.unread:
        node.trace.root.unread.fetch(node)
    if node.value is None:
        waiting = [node]
        with np.errstate(all="ignore"):
            while waiting:
                top = waiting[-1]
                missing = [source for source in top.inputs if source.value is None]
                waiting.extend(missing)
                if not missing and waiting.pop().value is None:
                    top.value = top.op.compute(*[source.value for source in top.inputs], **top.settings)
    return node.value
