"""Split a graph over data that is not in memory into passes over its rows, and a small remainder.

A pass reads the data once, a block at a time, and adds up some totals. The remainder is everything else: what
the passes need from the parameters, and what is made of their totals. So a penalty is counted once, and

    np.sqrt(np.mean((r - np.mean(r)) ** 2))

takes one pass for the inner mean, one for the outer, and leaves the root to the remainder.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node, Value, walk
from ..core.op import CONSTANT, INPUT, VARIABLE, as_node
from ..ops.shapes import BROADCAST
from .listing import IDENTITY, Listing, Step, reached, step_of
from .row_blocks import block_of
from .row_labels import CoupledRowsError, Labels, coupled
from .simplify import is_identity, simplify


class Pass(NamedTuple):
    """One reading of `rows` rows. `block` gives the partial results of a block of any length."""

    rows: int
    block: Listing
    axes: tuple[int | None, ...]  # along which each operand is sliced; None if a block needs all of it
    joins: tuple[np.ufunc | int, ...]  # for each result, what combines two blocks, or the axis of its rows
    native: bool = True  # may it be compiled?

    def join(self, partials: Sequence[Sequence[Value]]) -> list[Value]:
        """The results of consecutive blocks, as those of one. Sums of float32 are carried in float64."""
        return [
            np.concatenate(parts, how) if isinstance(how, int) else functools.reduce(how, map(_wide, parts))
            for how, parts in zip(self.joins, zip(*partials))
        ]


def _wide(x: Value) -> Value:
    return x.astype(np.promote_types(x.dtype, float), copy=False) if x.dtype.kind in "fc" else x


Run = Callable[[Pass, list[Any]], list[Value]]


def solve(outputs: Sequence[Node], data: dict[Node, Any], run: Run, careful: bool = True) -> list[Value]:
    """The values of `outputs`. `data` holds the array behind each INPUT that has rows and no value.

    `run(pass, operands)` gives the joined results of a pass. `careful` is as for `simplify`.
    """
    listing, slots = _describe(outputs, data)
    plan = _plan(listing, careful)
    known = {node: slots[node.settings["slot"]] for node in plan.inputs}
    for task, operands, results in plan.passes:
        totals = run(task, compute(operands, known))
        known.update((node, np.asarray(total, node.dtype)[()]) for node, total in zip(results, totals))
    return compute(plan.outputs, known)


def compute(nodes: Sequence[Node], known: dict[Node, Value]) -> list[Value]:
    """Like `evaluate`, but the values go to `known`, so the graph can be used again."""
    for node in reached(nodes, known.__contains__):
        if node.value is not None:
            known[node] = node.value
        elif node not in known:
            known[node] = node.op.compute(*[known[source] for source in node.inputs], **node.settings)
    return [known[node] for node in nodes]


def _describe(outputs: Sequence[Node], data: dict[Node, Any]) -> tuple[Listing, list[Any]]:
    """The graph without the values that change from call to call, and those values."""
    steps, slots, position = list[Step](), list[Any](), dict[Node, int]()
    for node in reached(outputs, _is_given):
        if node not in data and (not _is_given(node) or (node.op is CONSTANT and not node.shape)):
            steps.append(step_of(node, tuple(position[source] for source in node.inputs), node.place))
        elif node.op is CONSTANT and _is_uniform(node.value):  # such as np.ones(len(y))
            steps.append(step_of(as_node(node.value.flat[0]), ()))
            steps.append(Step(BROADCAST, (len(steps) - 1,), (("shape", node.shape),), node.shape, node.dtype))
        elif node.op is CONSTANT and is_identity(node):
            steps.append(Step(IDENTITY, (), (), node.shape, node.dtype))
        else:
            role = ("rows", True) if node in data else ("counts", _counts(node))
            steps.append(Step(INPUT, (), (("slot", len(slots)), role), node.shape, node.dtype))
            slots.append(data[node] if node in data else np.asarray(node.value)[()])
        position[node] = len(steps) - 1
    return Listing(tuple(steps), tuple(position[node] for node in outputs)), slots


def _is_given(node: Node) -> bool:
    """Arrays are taken as they are only if we can't see how they were made: they may be broadcast rows."""
    known = node.value is not None
    return known and (not node.shape or not node.inputs or node.op is VARIABLE or node.op.infer is None)


def _is_uniform(array: Any) -> bool:
    if not array.size or array.flat[0] != array.flat[-1]:
        return False
    return not any(array.strides) or bool(array.min() == array.max())


def _counts(node: Node) -> bool:
    """Is this np.arange(n), along one axis?"""
    size = math.prod(node.shape)
    if node.dtype.kind not in "iu" or size < 2 or size not in node.shape:
        return False
    flat = node.value.reshape(-1)
    return bool(flat[0] == 0 and flat[-1] == size - 1 and (flat[1:] > flat[:-1]).all())


class Plan(NamedTuple):
    inputs: list[Node]
    passes: list[tuple[Pass, list[Node], list[Node]]]  # each with its operands and its results
    outputs: list[Node]


@functools.lru_cache(64)
def _plan(listing: Listing, careful: bool) -> Plan:
    inputs, outputs = listing.graph()
    labels = Labels()
    outputs = labels.lower(outputs)  # first as it was typed, so that a refusal names the user's own op
    with contextlib.suppress(CoupledRowsError):  # a rewrite may spell out a short axis entry by entry
        outputs = labels.lower(simplify(outputs, careful=careful))
    # A total is computed in the first pass after those of all the totals that it depends on.
    earlier, groups = dict[Node, int](), dict[tuple[int, int], list[Node]]()
    for node in walk(outputs):
        earlier[node] = turn = max((earlier[source] for source in node.inputs), default=0)
        if node in labels.of and (labels.axis(node) is None or node in outputs):
            space = labels.of[node].space
            if labels.axis(node) is not None and not isinstance(space, int):
                raise coupled("index", space.place)
            while not isinstance(space, int):
                space = labels.parent(space)
            groups.setdefault((turn, space), []).append(node)
            earlier[node] += labels.axis(node) is None
    passes = []
    for (_, rows), results in sorted(groups.items()):
        block = block_of(results, rows, labels)
        passes.append((Pass(rows, block.listing, block.axes, block.joins), block.operands, results))
    return Plan(inputs, passes, outputs)
