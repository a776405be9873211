"""Native code for derivatives that were not asked to be compiled.

The user's Python runs at every call, so nothing is ever stale. The graph that it records is looked up here,
with its constants as arguments. Once NumPy has spent a good part of a compile's time on a graph, it is
compiled. That is judged by sizes and counts, never by the clock, so runs repeat exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..capture.calls import Call
from ..core.graph import Node, Value
from ..core.op import CONSTANT, as_node
from ..core.trace import GUARD, Trace
from ..ops.landmarks import is_landmark
from ..rewrite.simplify import is_arange
from .tape import owned

MOST_GRAPHS = 32
MOST_NODES = 100_000
# Estimates, in microseconds.
NUMPY_PER_NODE, NUMPY_PER_ENTRY = 6, 0.005
PATIENCE, PATIENCE_PER_NODE = 6000, 60


class Entry:
    def __init__(self, order: Sequence[Node], passes: int) -> None:
        entries = sum(math.prod(node.shape) for node in order if node.op.infer or not node.inputs)
        each = NUMPY_PER_NODE * len(order) + NUMPY_PER_ENTRY * entries
        self.patience = self.left = (PATIENCE / passes + PATIENCE_PER_NODE * len(order)) / each
        self.careful = False
        self.run: Callable[..., tuple[int, list[Value]]] | None = None


_entries: dict[Any, Entry] = {}
_last: list[tuple[Any, Entry | None]] = [(None, None)]


def derive(
    kind: str,
    call: Call,
    sources: Sequence[Node],
    work: Callable[[bool], list[Value]],
    passes: int = 1,
    at_once: bool = False,
) -> list[Value]:
    """The arrays that `work(record)` makes from a call and `sources`, in about `passes` backward passes."""
    roots, root = [*call.variables, *sources], call.trace.root
    if root.alarms is not None and not at_once:  # the caller chooses its own tier, as `minimize` does
        return [owned(x) for x in work(False)]
    entry, inputs = _look_up((kind, passes, len(call.variables)), roots)
    if entry is not None:
        values = [node.value for node in inputs]
        entry.left = 0 if at_once else entry.left - 1
        while entry.left <= 0:
            run = entry.run = entry.run or _compiled(inputs, values, root, work, entry.careful)
            status, outputs = run(*values)
            if not status:
                return outputs
            if status & GUARD:  # so this call differs in a way that the graph doesn't show
                entry.run, entry.left = None, entry.patience + 1
            if status & GUARD or entry.careful:
                break
            entry.run, entry.careful = None, True
    return [owned(x) for x in work(False)]


def _look_up(kind: Any, roots: list[Node]) -> tuple[Entry | None, list[Node]]:
    """The entry of this graph, and its inputs: constants, and the results that NumPy has already given."""
    found = list(dict.fromkeys(roots))
    index = {node: k for k, node in enumerate(found)}
    key, inputs, given = [kind, *map(index.__getitem__, roots)], [], dict[Node, None]()
    for node in found:  # the list grows as we go
        key.append(op := node.op)
        if not node.inputs:
            given[node] = None
            continue
        for source in node.inputs:
            if source not in index:
                index[source] = len(found)
                found.append(source)
            key.append(index[source])
        if node.settings:
            key.append(tuple(node.settings.values()))
        if not op.pure or len(found) > MOST_NODES:
            return None, []
        if op.infer is None:  # with its operands, to the bit: its rule may compare them with its result
            given.update(dict.fromkeys([*node.inputs, node]))
    for node in given:
        value, form = node.value, type(node.value)
        if form is np.ndarray and not (node.dtype.kind == "i" and node.op is CONSTANT and is_arange(value)):
            key += index[node], value.shape, value.strides, value.dtype
            inputs.append(node)
        elif form is np.ndarray:
            key += index[node], range(len(value)), value.dtype  # the simplifier looks for row numbers
        elif (form is float or isinstance(value, np.generic)) and (node.inputs or not is_landmark(value)):
            key += index[node], form
            inputs.append(node)
        else:
            key += index[node], form, value or repr(value)  # -0.0 equals 0.0, but is not the same
    last_key, entry = _last[0]
    try:
        if key != last_key:  # comparing is much quicker than hashing
            whole = tuple(key)
            entry = _entries.pop(whole, None)
            entry = _entries[whole] = entry or Entry(found, kind[1])
            _last[0] = key, entry
            for old in list(_entries)[:-MOST_GRAPHS]:
                _entries.pop(old, None)
    except (TypeError, ValueError):  # a setting of one of the user's calls can't be hashed or compared
        return None, []
    return entry, inputs


def _compiled(inputs: list[Node], values: list[Value], root: Trace, work: Any, careful: bool) -> Any:
    from ..compiler import Program

    before = root.guards, root.alarms
    root.guards, root.alarms = guards, alarms = list[tuple[Node, Value]](), list[Node]()
    try:
        outputs = [as_node(x) for x in work(True)]
    finally:
        root.guards, root.alarms = before
    return Program(inputs, outputs, guards, alarms, careful).direct(values)
