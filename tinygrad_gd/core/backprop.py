"""Reverse-mode differentiation: walk the graph from the cost back to the parameters.

Each node receives an upstream gradient, d cost / d node. Its op turns that into a contribution for each of
its inputs, and the contributions to one node add up.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import CostError
from .graph import Node, Value, evaluate, walk
from .op import CONSTANT, LEAF, Flow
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


def backward(cost: Node) -> None:
    """Set `.grad` on `cost` and on every node between it and the user's own tensors."""
    if math.prod(cost.shape) != 1 or cost.dtype.kind != "f":
        raise CostError(
            f"backward() needs one real number, but this tensor is {cost.dtype} of shape {cost.shape}. "
            "Reduce it with np.sum or np.mean first; the sum also gives each entry's own derivative."
        )
    order = walk([cost])
    leaves = [node for node in order if node.op is LEAF]
    live = between(leaves, order)
    with np.errstate(all="ignore"):
        gradients = backprop(live, {cost: (np.ones(cost.shape, cost.dtype)[()], None)})
    for node in order:
        if node in gradients:
            node.grad = gradients[node].copy() if node.shape else gradients[node]
        elif node.op is not CONSTANT:
            node.grad = np.zeros(node.shape, node.dtype)[()]
    for finish in AFTER_BACKWARD:
        finish(cost, leaves, order, live)


# `derivatives/` adds the step that `gd.grad` takes too: it stabilises, settles ties and warns of mistakes.
AFTER_BACKWARD: list[Callable[..., None]] = []
