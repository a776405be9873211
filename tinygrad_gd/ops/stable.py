"""The pass that makes a graph safe to differentiate. `rewrite/stabilise` supplies the rewrites."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core.graph import Node, Value
from ..core.op import VARIABLE, as_node
from ..core.trace import Trace, current

# An op's name -> a function of (node, notes that last for one pass over the graph)
# that gives an equal tensor which is safer to evaluate, or None.
STABILISERS: dict[str, Callable[[Node, dict[Any, Any]], Value]] = {}


def stabilised(order: Sequence[Node]) -> dict[Node, Node]:
    """For each node that changes, its equal that is safe to differentiate: log(sigmoid(z)) and the like."""
    new, names = dict[Node, Node](), {node.op.name for node in order}
    memo: dict[Any, Any] = {"ops": names}
    root = (current.get() or Trace()).root
    for old in order:
        node, root.place = old, old.place
        if new and any(source in new for source in old.inputs):
            node = new[old] = remade(old, new)
        if (hook := STABILISERS.get(node.op.name)) and (better := hook(node, memo)) is not None:
            new[old] = as_node(better)
            names.add(new[old].op.name)
    root.place = None
    return new


def remade(old: Node, new: dict[Node, Node]) -> Node:
    """The same step, on the inputs that `new` puts in place of its own."""
    node = old.op.record(tuple(new.get(n, n) for n in old.inputs), old.settings)
    if old.op is VARIABLE:
        node.trace = old.trace
    return node
