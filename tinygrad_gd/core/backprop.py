"""Reverse-mode differentiation: walk the graph from the cost back to the parameters.

Each node receives an upstream gradient, d cost / d node. Its op turns that into a contribution for each of
its inputs, and the contributions to one node add up.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from .errors import CostError
from .graph import Node, Value, evaluate, walk
from .op import CONSTANT, LEAF, VARIABLE, Flow, as_node
from .trace import Trace, current


def backprop(
    order: Sequence[Node],
    seeds: dict[Node, Flow],
    read: Callable[[Node], Value] = evaluate,
    keep: Collection[Node] | None = None,
    watch: Callable[[Node, int, Value, Any], None] | None = None,
) -> dict[Node, Value]:
    """The gradient of each node in `keep` (default: all) that the seeded nodes depend on.

    `order` lists the nodes that depend on the parameters, inputs first. With `read=evaluate` the rules see
    arrays and compute; with `read=wrap` they see tensors and record the gradient's own graph.
    `watch(node, i, upstream, flow)` is told of each step.
    """
    flows, pieces, gradients = dict(seeds), dict[Node, list[Piece]](), {}
    wanted = set(order)
    root = (current.get() or Trace()).root
    for node in reversed(order):
        root.place = node.place
        if node in pieces:
            flows[node] = add(flows.get(node), pieces[node][0].join(pieces.pop(node), node, wanted))
        if node not in flows:
            continue
        upstream, mask = flows.pop(node)
        if keep is None or node in keep:
            gradients[node] = upstream
        out, inputs = read(node), [*map(read, node.inputs)]
        for i, source in enumerate(node.inputs):
            if source in wanted and (flow := node.op.pull(i, node, upstream, mask, out, inputs)):
                if watch:
                    watch(node, i, upstream, flow)
                if type(flow) is tuple:
                    flows[source] = add(flows.get(source), fit(flow, source))
                else:
                    pieces.setdefault(source, []).append(flow)
    root.place = None
    return gradients


class Piece:
    """The gradient of a few entries of a node. Pieces are joined once, so n reads of t[i] cost O(n)."""

    def join(self, pieces: list[Any], node: Node, wanted: Collection[Node]) -> Flow:
        raise NotImplementedError


def add(old: Flow | None, new: Flow) -> Flow:
    if old is None:
        return new
    return old[0] + new[0], None if old[1] is None or new[1] is None else old[1] | new[1]


def fit(flow: Flow, node: Node) -> Flow:
    """Give a contribution the shape and dtype of its node. What was broadcast is summed."""
    gradient, mask = flow
    if gradient.shape != node.shape:
        extra = len(gradient.shape) - len(node.shape)
        axes = tuple(k for k, n in enumerate(gradient.shape) if k < extra or n != node.shape[k - extra])
        gradient = gradient.sum(axes).reshape(node.shape)
        mask = None if mask is None else mask.any(axes).reshape(node.shape)
    if gradient.dtype != node.dtype:
        gradient = (gradient if node.dtype.kind == "c" else gradient.real).astype(node.dtype)
    return gradient, mask


def between(variables: Iterable[Node], order: Iterable[Node]) -> list[Node]:
    """The nodes of `order` through which a gradient can flow to `variables`."""
    live, found = set(variables), []
    for node in order:
        if node in live or (
            not live.isdisjoint(node.inputs) and node.dtype.kind in "fc" and not node.op.flat
        ):
            live.add(node)
            found.append(node)
    return found


# `rewrite/` fills this. An op's name -> a function of (node, notes that last for one pass over the graph)
# that gives an equal tensor which is safer to evaluate, or None.
STABILISERS: dict[str, Callable[[Node, dict[Any, Any]], Value]] = {}


def stabilised(order: Sequence[Node]) -> dict[Node, Node]:
    """For each node that changes, its equal that is safe to differentiate: log(sigmoid(z)) and the like."""
    new, memo = dict[Node, Node](), dict[Any, Any]()
    root = (current.get() or Trace()).root
    for old in order:
        node, root.place = old, old.place
        if new and any(source in new for source in old.inputs):
            node = new[old] = remade(old, new)
        if (hook := STABILISERS.get(node.op.name)) and (better := hook(node, memo)) is not None:
            new[old] = as_node(better)
    root.place = None
    return new


def remade(old: Node, new: dict[Node, Node]) -> Node:
    """The same step, on the inputs that `new` puts in place of its own."""
    node = old.op.record(tuple(new.get(n, n) for n in old.inputs), old.settings)
    if old.op is VARIABLE:
        node.trace = old.trace
    return node


def backward(cost: Node) -> None:
    """Set `.grad` on `cost` and on every node between it and the user's own tensors."""
    if np.prod(cost.shape) != 1 or cost.dtype.kind != "f":
        raise CostError(
            f"backward() needs one real number, but this tensor is {cost.dtype} of shape {cost.shape}. "
            "Reduce it with np.sum or np.mean first; the sum also gives each entry's own derivative."
        )
    order = walk([cost])
    leaves = [node for node in order if node.op is LEAF]
    seed = np.ones(cost.shape, cost.dtype)[()], None
    with np.errstate(all="ignore"):
        gradients = backprop(live := between(leaves, order), {cost: seed})
        if new := stabilised(order):
            # Inner nodes keep the gradient as typed, since a rewrite may bypass them.
            live = between(leaves, walk([cost := new[cost]]))
            gradients.update(backprop(live, {cost: seed}, keep=set(leaves)))
    for node in order:
        if node in gradients:
            node.grad = gradients[node].copy() if node.shape else gradients[node]
        elif node.op is not CONSTANT:
            node.grad = np.zeros(node.shape, node.dtype)[()]
    for check in AFTER_BACKWARD:
        check(cost, leaves, live)


# Each is given the cost, the leaves and the nodes between them.
AFTER_BACKWARD: list[Callable[[Node, list[Node], list[Node]], None]] = []
