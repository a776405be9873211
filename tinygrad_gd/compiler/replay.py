"""A recorded graph, run again by NumPy. It needs no compiling, and spares the user's Python and backprop."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import MASKED, VARIABLE
from ..core.trace import GUARD


class Replay:
    """Called like a `Kernel`. `order` is all that the outputs and flags are made from."""

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        flags: Sequence[Node],
        order: Sequence[Node],
        careful: bool = True,
    ) -> None:
        slots = {node: k for k, node in enumerate(inputs)}
        self.start: list[Value] = [None] * len(inputs)
        steps, made = [], dict[Any, int]()
        for node in order:
            if node in slots:
                continue
            idle = node.op is MASKED and not careful and node.shape == node.inputs[0].shape
            if idle or node.op is VARIABLE:
                slots[node] = slots[node.inputs[0]]
                continue
            sources = [slots[n] for n in node.inputs]
            slots[node] = _shared_slot(node, sources, made, len(self.start))
            if slots[node] == len(self.start):
                fixed = node.op.pure and all(self.start[k] is not None for k in sources)
                self.start.append(node.value if fixed or not sources else None)
                if sources and self.start[-1] is None:
                    steps.append((node, sources))
        self.outputs, self.flags = [slots[n] for n in outputs], [slots[n] for n in flags]
        self.steps: list[tuple[Any, ...]] = []
        needed = {*self.outputs, *self.flags}
        for node, sources in reversed(steps):  # each array is let go after its last use
            compute = (
                functools.partial(node.op.compute, **node.settings) if node.settings else node.op.compute
            )
            spent = {slots[n] for n in node.inputs if n.shape} - needed
            self.steps.append((slots[node], compute, sources, spent, None if node.op.infer else node.shape))
            needed.update(sources)
        self.steps.reverse()

    def __call__(self, *arguments: Value) -> tuple[int, list[Value]]:
        values = self.start.copy()
        values[: len(arguments)] = arguments
        read = values.__getitem__
        try:
            with np.errstate(all="ignore"):
                for target, compute, sources, spent, shape in self.steps:
                    values[target] = compute(*map(read, sources))
                    if shape is not None and values[target].shape != shape:
                        return GUARD, []
                    for slot in spent:
                        values[slot] = None
        except Exception:  # the caller runs the function itself, and meets any real error at the user's line
            return GUARD, []
        status = sum([1 << bit for bit, flag in enumerate(self.flags) if not values[flag]])
        return status, [np.array(values[slot])[()] for slot in self.outputs]


def _shared_slot(node: Node, sources: list[int], made: dict[Any, int], free: int) -> int:
    """The slot of an earlier node that is the same step on the same values, or else the free one."""
    if not sources:
        return made.setdefault(repr(node.value), free) if type(node.value) in (int, float) else free
    try:
        return made.setdefault((node.op, *sources, *node.settings.items()), free) if node.op.infer else free
    except (TypeError, ValueError):  # a setting of one of the user's calls can't be hashed or compared
        return free
