"""A graph as a tuple of steps. Unlike nodes, a listing can be hashed, and sent to another process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node, Shape, Value
from ..core.op import CONSTANT, INPUT, Op
from ..core.trace import Trace
from ..errors import Place

# The length of "a block of any length". It is a prime that no real axis reaches, so in a listing its
# multiples, and nothing else, stand for rows.
ANY_LENGTH = 2**40 + 15


class Step(NamedTuple):
    op: Op
    inputs: tuple[int, ...]  # positions in the listing
    settings: tuple[tuple[str, Any], ...]
    shape: Shape
    dtype: np.dtype[Any]
    place: Place = None
    value: Value = None  # of a scalar constant
    text: str = ""  # its repr, since 1.0 == np.float64(1) and 0.0 == -0.0


class Listing(NamedTuple):
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def graph(self, length: int = ANY_LENGTH) -> tuple[list[Node], list[Node]]:
        """New nodes, for a block of `length` rows: the inputs, in the order of their slots, and outputs."""
        nodes, root = list[Node](), Trace()
        for op, sources, items, shape, dtype, place, value, _ in self.steps:
            settings = dict(items)
            if length != ANY_LENGTH:
                shape = _resized(shape, length)
                settings |= {k: _resized(v, length) for k, v in items if k in ("shape", "key", "keys")}
            if op is OWN_ROW:
                op, value = CONSTANT, np.arange(max(shape)).reshape(shape)
            elif op is IDENTITY:
                op, value = CONSTANT, np.eye(shape[0], dtype=dtype)
            inputs, trace = tuple(nodes[k] for k in sources), None if op is CONSTANT else root
            nodes.append(Node(op, inputs, settings, shape, dtype, value, trace, place))
        slots = sorted((node for node in nodes if node.op is INPUT), key=lambda node: node.settings["slot"])
        return slots, [nodes[k] for k in self.outputs]


OWN_ROW = Op("own_row", INPUT.compute)  # 0, 1, 2, ... along the rows of a block
IDENTITY = Op("identity_matrix", INPUT.compute)  # the seeds of a Hessian, which `simplify` must see


def _resized(item: Any, length: int) -> Any:
    if type(item) is tuple:
        return tuple(_resized(part, length) for part in item)
    if type(item) is range:
        return range(item.start, _resized(item.stop, length), item.step)
    return item // ANY_LENGTH * length if type(item) is int and item % ANY_LENGTH == 0 else item


def reached(outputs: Sequence[Node], is_leaf: Callable[[Node], bool]) -> list[Node]:
    """Like `walk`, but it goes no further than the leaves."""
    found = list(dict.fromkeys(outputs))
    seen = set(found)
    for node in found:  # the list grows as we go
        for source in () if is_leaf(node) else node.inputs:
            if source not in seen:
                seen.add(source)
                found.append(source)
    return sorted(found, key=attrgetter("serial"))


def step_of(node: Node, inputs: tuple[int, ...], place: Place = None) -> Step:
    literal = (node.value, repr(node.value)) if node.op is CONSTANT else (None, "")
    return Step(node.op, inputs, tuple(node.settings.items()), node.shape, node.dtype, place, *literal)
