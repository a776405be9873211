"""The derivative rule of one step, in numbers and in symbols. Both come from the op's own rule."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..core.graph import Node, Value, walk
from ..core.op import CONSTANT, Elementwise, as_node, placeholder
from ..core.tensor import wrap
from ..core.trace import Trace
from ..ops.selection import WHERE
from ..viz.entries import Entry, Step
from .constants import pattern
from .lengths import outline
from .notation import Notation
from .operations import operation
from .polish import polish
from .spelling import Text
from .terms import Term, symbol

LONGEST_RULE = 25  # words; a longer rule would hide the step rather than explain it


def local(step: Step) -> Value:
    return _selected(step, step.local, [source.value for source in step.entry.inputs])


def _selected(step: Step, derivative: Value, inputs: list[Value]) -> Value:
    """The rule of `where` says 1, and leaves it to backprop to drop the other branch. Show that as 0."""
    if step.entry.node.op is not WHERE:
        return derivative
    return np.where(inputs[0], *[derivative, 0][:: 1 if step.position == 1 else -1])


def rule(step: Step, notation: Notation, spelling: Callable[[Entry | None], Text]) -> str:
    """The op's own rule, run on names: its local derivative, or else what it does with the upstream gradient.

    `spelling` says how an entry is written; given None, how the upstream gradient is.
    """
    node, names = step.entry.node, dict[Node, Term]()
    if len(node.inputs) > 8:
        return ""
    with Trace() as root, np.errstate(all="ignore"):

        def named(entry: Entry | None) -> Value:
            leaf = placeholder(step.upstream if entry is None else entry.value, root)
            names[leaf] = symbol("input", leaf.shape)
            notation.written[names[leaf]] = spelling(entry)
            return wrap(leaf)

        operands = {e: wrap(e.node) if is_literal(e) else named(e) for e in step.entry.inputs}
        inputs, out = [operands[e] for e in step.entry.inputs], named(step.entry)
        if isinstance(node.op, Elementwise):
            result = _selected(step, node.op.local(step.position, node, out, inputs), inputs)
        else:
            flow = node.op.pull(step.position, node, named(None), None, out, inputs)
            result = (flow if type(flow) is tuple else flow.join([flow], step.source.node, ()))[0]
    for part in walk([last := as_node(result)]):
        shape, settings, content = outline(part)
        if part in names:
            continue
        if content is None:
            names[part] = operation(part, [names[source] for source in part.inputs], shape, settings)
        elif found := pattern(content, shape, part.dtype):
            names[part] = found
        else:
            return ""  # an array that has no name
    (term,) = polish([names[last]], [])
    return notation.inline(term) if term.size <= LONGEST_RULE else ""


def is_literal(entry: Entry) -> bool:
    return entry.node.op is CONSTANT and not entry.shape and not entry.name
