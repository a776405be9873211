"""An infinite constant, or a zero in the data, gives entries that θ can't move.

In `ndtr((upper - mu) / sigma)` at an open end, or `(dose / a) ** b` at no dose, their slope would be 0 × ∞.
Held as constants, they get no gradient at all.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ..core.backprop import backprop
from ..core.graph import Node, Value, evaluate
from ..core.op import Flow, as_node
from ..core.tensor import wrap
from ..core.trace import is_differentiated
from ..ops.arithmetic import DIVIDE, MULTIPLY, POWER, STOP_GRADIENT
from ..ops.landmarks import known
from ..ops.linear import Linear
from ..ops.stable import remade
from .nudges import Neighbourhood

# The ops with a pole at 0, and the input that it is in.
ROOTS = ("power", "sqrt", "cbrt")
POLES = dict.fromkeys((*ROOTS, "log", "log2", "log10", "reciprocal"), 0)
POLES |= dict.fromkeys(("divide", "gammainc", "gammaincc"), 1)


def held_infinite(
    variables: Sequence[Node], order: Sequence[Node], outputs: Sequence[Node], live: Sequence[Node]
) -> dict[Node, Node]:
    """For each node that changes, its equal. Nothing does if an output is infinite, which should be heard of.

    Values only decide where this is worth doing. Without it the gradient is NaN, so it needs no guard.
    """
    steps = {node for node in live if node.op.pointwise or isinstance(node.op, Linear)}
    moving = set(live)
    constants = {source for node in steps for source in node.inputs} - moving
    infinite = sorted(filter(_holds_infinity, constants), key=lambda n: n.serial)
    stuck: dict[Node, Value] = {node: np.isinf(wrap(node)) for node in infinite}
    graph, held = Neighbourhood(variables, order, moving), set[Node]()

    @functools.cache
    def is_finite() -> bool:  # as it is if the cost drops those entries anyway
        seeds: dict[Node, Flow] = {n: (np.ones(n.shape, n.dtype)[()], None) for n in outputs}
        return all(np.isfinite(x).all() for x in backprop(live, seeds, keep=set(variables)).values())

    for node in live:
        if node.op.name in POLES and not (node.op is POWER and known(node.inputs[1]) in range(17)):
            source = node.inputs[POLES[node.op.name]]
            if (zeros := _zeros(source, moving)) is None and source in moving and node.op.name in ROOTS:
                zeros = _zeros_that_stay(source, graph, is_finite)
            if zeros is not None:
                stuck[source] = zeros | stuck.get(source, False)
                held.add(source)
    new: dict[Node, Node] = {}
    for node in order if stuck else ():
        if node in steps and not stuck.keys().isdisjoint(node.inputs):
            extreme = np.isinf(wrap(node)) | (wrap(node) == 0 if node.op is POWER else False)
            entries = extreme & _fed(node, stuck)
            if evaluate(entries.node).any():
                stuck[node] = entries | stuck.get(node, False)
        if new and any(source in new for source in node.inputs):
            new[node] = remade(node, new)
        if node in stuck and node in moving and (node in held or node.op in (MULTIPLY, DIVIDE, POWER)):
            value = wrap(new.get(node, node))
            new[node] = as_node(np.where(stuck[node], STOP_GRADIENT(value), value))
    return new if new and all(np.all(np.isfinite(wrap(node))) for node in outputs) else {}


def _zeros(node: Node, live: Collection[Node]) -> Value:
    """The entries of a constant, a product or a quotient that a constant holds at 0, if there are any."""
    factors = node.inputs if node.op is MULTIPLY else node.inputs[:1] if node.op is DIVIDE else ()
    for factor in factors if node in live else [node]:
        constant = factor not in live and not is_differentiated(factor)
        if constant and factor.value is not None and not np.all(factor.value):
            return np.broadcast_to(wrap(factor) == 0, node.shape)
    return None


def _zeros_that_stay(node: Node, graph: Neighbourhood, is_finite: Callable[[], bool]) -> Value:
    """The zeros that no move of θ changes, as in `1 - exp(-k * x)` at x = 0, if there are any."""
    root = node.trace and node.trace.root
    if node.value is None and (not node.shape or (root and root.hasty)):  # looking would take a pass
        return None
    if np.all(evaluate(node)) or is_finite():
        return None
    outer = [n for m in graph.live for n in m.inputs if n not in graph.live and m not in graph.variables]
    if any(map(is_differentiated, outer)):  # another derivative may move them
        return None
    zeros = (wrap(node) == 0) & (graph.nudged(node, 1) == 0) & (graph.nudged(node, -1) == 0)
    return zeros if evaluate(zeros.node).any() else None


def _holds_infinity(node: Node) -> bool:
    if node.dtype.kind != "f" or node.value is None:
        return False
    if not node.shape:
        return math.isinf(node.value)
    return not math.isfinite(node.value.sum()) and bool(np.isinf(node.value).any())  # a sum takes no memory


def _fed(node: Node, stuck: dict[Node, Value]) -> Value:
    """The entries of a node that are made from a stuck one."""
    if node.op.pointwise:
        return functools.reduce(np.logical_or, [stuck[n] for n in node.inputs if n in stuck])
    marks = [
        wrap(n) if n.dtype.kind != "f" else np.broadcast_to(stuck.get(n, False), n.shape).astype(n.dtype)
        for n in node.inputs
    ]
    return node.op(*marks, **node.settings) != 0
