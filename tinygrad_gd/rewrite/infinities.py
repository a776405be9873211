"""An infinite constant, or a factor that is 0 in the data, gives entries that θ can't move.

In `ndtr((upper - mu) / sigma)` at an open end, or `(dose / a) ** b` at no dose, their slope would be 0 × ∞.
Held as constants, they get no gradient at all.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence

import numpy as np

from ..core.graph import Node, Value, evaluate
from ..core.op import as_node
from ..core.tensor import wrap
from ..ops.arithmetic import DIVIDE, MULTIPLY, POWER, STOP_GRADIENT
from ..ops.linear import Linear
from ..ops.stable import remade

# The ops with a pole at 0, and the input that it is in.
POLES = dict.fromkeys(("power", "sqrt", "cbrt", "log", "log2", "log10", "reciprocal"), 0)
POLES |= dict.fromkeys(("divide", "gammainc", "gammaincc"), 1)


def held_infinite(order: Sequence[Node], outputs: Sequence[Node], live: Sequence[Node]) -> dict[Node, Node]:
    """For each node that changes, its equal. Nothing does if an output is infinite, which should be heard of.

    Values only decide where this is worth doing. Without it the gradient is NaN, so it needs no guard.
    """
    steps = {node for node in live if node.op.pointwise or isinstance(node.op, Linear)}
    moving = set(live)
    constants = {source for node in steps for source in node.inputs} - moving
    infinite = sorted(filter(_holds_infinity, constants), key=lambda n: n.serial)
    stuck: dict[Node, Value] = {node: np.isinf(wrap(node)) for node in infinite}
    for node in live:
        if node.op.name in POLES:
            stuck |= _zeros(node.inputs[POLES[node.op.name]], moving)
    new: dict[Node, Node] = {}
    for node in order if stuck else ():
        if node in steps and not stuck.keys().isdisjoint(node.inputs):
            extreme = np.isinf(wrap(node)) | (wrap(node) == 0 if node.op is POWER else False)
            entries = extreme & _fed(node, stuck)
            if evaluate(entries.node).any():
                stuck[node] = entries | stuck.get(node, False)
        if new and any(source in new for source in node.inputs):
            new[node] = remade(node, new)
        if node in stuck and node in steps and node.op in (MULTIPLY, DIVIDE, POWER):
            value = wrap(new.get(node, node))
            new[node] = as_node(np.where(stuck[node], STOP_GRADIENT(value), value))
    return new if new and all(np.all(np.isfinite(wrap(node))) for node in outputs) else {}


def _zeros(node: Node, live: Collection[Node]) -> dict[Node, Value]:
    """The entries of a constant, a product or a quotient that a constant holds at 0, if there are any."""
    factors = node.inputs if node.op is MULTIPLY else node.inputs[:1] if node.op is DIVIDE else ()
    for factor in factors if node in live else [node]:
        constant = factor not in live and not (factor.trace and factor.trace.differentiating)
        if constant and factor.value is not None and not np.all(factor.value):
            return {node: np.broadcast_to(wrap(factor) == 0, node.shape)}
    return {}


def _holds_infinity(node: Node) -> bool:
    if node.dtype.kind != "f" or node.value is None:
        return False
    return bool(np.isinf(node.value).any()) if node.shape else math.isinf(node.value)


def _fed(node: Node, stuck: dict[Node, Value]) -> Value:
    """The entries of a node that are made from a stuck one."""
    if node.op.pointwise:
        return functools.reduce(np.logical_or, [stuck[n] for n in node.inputs if n in stuck])
    marks = [
        wrap(n) if n.dtype.kind != "f" else np.broadcast_to(stuck.get(n, False), n.shape).astype(n.dtype)
        for n in node.inputs
    ]
    return node.op(*marks, **node.settings) != 0
