"""What the gradient is when the parameters sit exactly on a kink.

On its own, a tie shares the gradient equally. The rules of abs, maximum and max do that, and `_shared` makes
`where` do it too. Sharing is right for a cost that is smooth overall as long as no kink feeds another. When
one does, and in every higher derivative, the kinks must agree on one piece of the cost. `_settled` picks the
piece that holds θ + εd, for a fixed pseudo-random d. The derivative is still taken at θ itself.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.backprop import backprop, between
from ..core.graph import Node, Value, walk
from ..core.op import CONSTANT, OPS, Flow, as_node
from ..core.tensor import wrap
from ..core.trace import Trace, current
from ..ops.arithmetic import MULTIPLY, STOP_GRADIENT
from ..ops.logic import ORDER, comparisons
from ..ops.ordering import SORT, SORTING_ORDER
from ..ops.pointwise import COPYSIGN
from ..ops.reductions import MAX, MIN, TIED, kept
from ..ops.scans import RUNNING_MAX
from ..ops.selection import ABSOLUTE, MAXIMUM, MINIMUM, SIDE, SIGN, WHERE
from ..ops.stable import remade
from .branches import (
    BRANCH,
    STEPS,
    UNDECIDED,
    has_no_pole,
    moves_with,
    switch_of,
    switched,
)
from .infinities import held_infinite
from .nudges import Neighbourhood
from .patches import patched, picks_points

KINKS = {ABSOLUTE, COPYSIGN, MAXIMUM, MINIMUM, MAX, MIN, BRANCH, SORT, RUNNING_MAX}
CHOICES = {SIDE, TIED, UNDECIDED, SORTING_ORDER}  # only for a derivative are these recorded
_TELLTALES = {*KINKS, *CHOICES, WHERE, *map(OPS.__getitem__, ORDER + STEPS)}


class Route(NamedTuple):
    """A graph to send gradients back through, and the stand-ins in it for nodes of the original."""

    order: list[Node]
    new: dict[Node, Node]


def routes(
    outputs: Sequence[Node],
    variables: Sequence[Node],
    order: list[Node],
    live: list[Node],
    since: int,
    finite: bool = False,
) -> list[Route]:
    """One route, or three where kinks meet: with ties shared, settled along d, and settled along -d.

    `finite` says that the graph, as it stands, is known to give a finite gradient.
    """
    route, trace = Route(live, {}), current.get()
    unread = trace and trace.root.unread
    if not (finite or unread) and (new := held_infinite(variables, order, outputs, live)):
        outputs = [new.get(node, node) for node in outputs]
        order = walk(outputs, since)
        route = Route(between(variables, order), new)
    if _TELLTALES.isdisjoint(map(operator.attrgetter("op"), order)):
        return [route]
    graph = _Graph(outputs, variables, order, since, route)
    higher = any(n.op in CHOICES and graph.varies(n) for n in order)
    graph = graph.rewritten(_shared)
    if higher:
        return [graph.rewritten(functools.partial(_settled, way=1)).route]
    if not _kinks_meet(graph):
        return [graph.route]
    return [graph.route, *[graph.rewritten(functools.partial(_settled, way=way)).route for way in (1, -1)]]


def pull(
    routes: Sequence[Route], seeds: dict[Node, Flow], read: Callable[[Node], Value], variables: Sequence[Node]
) -> list[Value]:
    """The gradient of each variable. If opposite pieces agree on it, the cost is smooth there."""
    results = []
    for order, new in routes:
        found = backprop(order, {new.get(n, n): flow for n, flow in seeds.items()}, read, set(variables))
        results.append([found[n] if n in found else np.zeros(n.shape, n.dtype)[()] for n in variables])
    if len(results) == 1:
        return results[0]
    agree: Value = np.True_
    for shared, ahead, behind in zip(*results):
        if shared.size:
            scale = np.max(np.abs(shared) + np.abs(ahead)) * np.finfo(shared.dtype).eps ** 0.75
            agree = agree & np.all(np.abs(ahead - behind) <= scale)
    return [np.where(agree, ahead, shared)[()] for shared, ahead, _ in zip(*results)]


def piece(outputs: Sequence[Node], beside: Sequence[Node], variables: Sequence[Node], way: int) -> list[Node]:
    """Outputs that were recorded at θ + way εd, taken back to θ with its choices left as they were there."""
    new, since = dict(zip(beside, variables)), variables[0].serial
    tests = dict(new)  # and the conditions, which only a `where` asks again: it may be a guard or a patch
    for node in walk(outputs, beside[0].serial):
        chosen = node.dtype.kind not in "fc" or node.op in CHOICES or node.op.name in STEPS
        is_test = node.dtype == bool and node.op.pointwise
        known = tests if is_test or node.op is WHERE else new
        if (is_test or not chosen) and node not in new and any(n in known for n in node.inputs):
            tests[node] = remade(node, known)
            if not is_test:
                new[node] = tests[node]
    outputs = [new.get(node, node) for node in outputs]
    order = walk(outputs, since)
    graph = _Graph(outputs, variables, order, since, Route(between(variables, order), {}))
    return list(graph.rewritten(_shared).rewritten(functools.partial(_settled, way=way)).outputs)


class _Graph(Neighbourhood):
    """A graph as seen from its variables."""

    def __init__(
        self, outputs: Sequence[Node], variables: Sequence[Node], order: list[Node], since: int, route: Route
    ) -> None:
        super().__init__(variables, order, set(route.order))
        self.outputs, self.since, self.route = outputs, since, route

    def rewritten(self, change: Callable[[_Graph, Node, list[Value]], Value]) -> _Graph:
        """The graph with each node replaced by `change(graph, node, its new inputs)`, unless that is None."""
        new: dict[Node, Node] = {}
        root = (current.get() or Trace()).root
        for node in self.order:
            root.place, better = node.place, None
            if (node.op in _TELLTALES or node.op is MULTIPLY) and self.varies(node):
                better = change(self, node, [wrap(new.get(n, n)) for n in node.inputs])
            if better is not None:
                new[node] = as_node(np.broadcast_to(better.astype(node.dtype), node.shape))
            elif new and any(n in new for n in node.inputs):
                new[node] = remade(node, new)
        root.place = None
        if not new:
            return self
        outputs = [new.get(n, n) for n in self.outputs]
        order = walk(outputs, self.since)
        new |= {original: new.get(n, n) for original, n in self.route.new.items()}
        return _Graph(outputs, self.variables, order, self.since, Route(between(self.variables, order), new))


def _shared(graph: _Graph, node: Node, inputs: list[Value]) -> Value:
    """`where(a > b, x, y)`, and x times a step such as `a > b` or `sign(a)`, as a branch that can tie."""
    if node not in graph.live or node.dtype.kind != "f":
        return None
    if node.op is WHERE:
        test, (_, x, y) = node.inputs[0], inputs
        if picks_points(test) and (better := patched(graph, node, inputs)) is not None:
            return better
        if not _compares(graph, test) or any(map(_is_off_domain, node.inputs[1:])):
            return None
        return BRANCH(_side(graph, test, node.inputs[1:], x == y), x, y)
    if node.op is MULTIPLY:
        for i, step in enumerate(node.inputs):
            flat = step not in graph.live or step.op.name in STEPS
            if flat and graph.varies(step) and (switch := switch_of(step, graph.varies)):
                return _stepped(graph, node.inputs[1 - i], inputs[1 - i], step, switch)
    return None


def _is_off_domain(branch: Node) -> bool:
    """A constant NaN or infinity never ties. The last test leaves a guard."""
    constant = branch.op is CONSTANT and not branch.shape and branch.dtype.kind == "f"
    return constant and not math.isfinite(branch.value) and not np.isfinite(wrap(branch))


def _compares(graph: _Graph, test: Node) -> list[Node]:
    return [n for n in comparisons(test) if any(m in graph.live for m in n.inputs)]


def _side(graph: _Graph, test: Node, branches: Sequence[Node], equal: Value) -> Value:
    """1 where the condition holds, -1 where it doesn't, and undecided where the branches should share."""
    tests = _compares(graph, test)
    condition: Value = wrap(test)
    tie = functools.reduce(operator.or_, [wrap(n.inputs[0]) == wrap(n.inputs[1]) for n in tests])
    tie = functools.reduce(operator.and_, has_no_pole(branches, graph.live), tie & equal)
    is_plain = tests == [test] and moves_with(branches, test, graph.live)
    if not is_plain and (not graph.is_dear or np.any(tie)):
        # The tie may be one that θ can't break, as on the diagonal of a table of distances.
        condition = np.where(tie, graph.nudged(test, 1), condition)
        tie = tie & (condition != graph.nudged(test, -1))
    one = min(np.finfo(n.dtype).dtype for n in branches if n in graph.live).type(1)
    return np.where(tie, UNDECIDED(wrap(test), dtype=one.dtype), np.where(condition, one, -one))


def _stepped(graph: _Graph, source: Node, x: Value, step: Node, switch: Node) -> Value:
    """x times a step is continuous where x is 0, so there the step's two levels share the gradient."""
    if switch.dtype != bool:
        undecided = SIDE(wrap(switch.inputs[0]), 0)
        tie, levels = (wrap(switch.inputs[0]) == 0) & (x == 0), (1, -1 if switch.op is SIGN else 0)
        high, low = (np.where(tie, switched(step, switch, level), wrap(step)) for level in levels)
        return BRANCH(np.where(tie, undecided, 1), x * high, x * low)
    if not _compares(graph, switch):
        return None
    side = _side(graph, switch, [source], x == 0)
    return BRANCH(side, x * switched(step, switch, 1), x * switched(step, switch, 0))


def _settled(graph: _Graph, node: Node, inputs: list[Value], way: int) -> Value:
    """Each kink, and each choice that a rule made at one, on the side where θ + way εd lies."""

    def held(x: Node) -> Value:  # so that the choice is not settled a second time, the other way
        return STOP_GRADIENT(wrap(x))

    def side(a: Node, b: Node | None = None) -> Value:
        here = SIDE(held(a), 0 if b is None else held(b))
        there = SIDE(graph.nudged(a, way), 0 if b is None else graph.nudged(b, way))
        return np.where((here == 0) & (there == there), there, here)

    def winners(x: Node, extreme: Value, axis: Any, op: Any) -> Value:
        tied = TIED(held(x), STOP_GRADIENT(extreme), axis=axis)
        there = np.where(tied == 1, graph.nudged(x, way) * (1 if op is MAX else -1), -np.inf)
        return np.where(there < np.max(there, axis, keepdims=True), 0, tied)

    op = node.op
    if op is SIDE:
        return side(*node.inputs)
    if op is UNDECIDED:
        return np.where(graph.nudged(node.inputs[0], way), 1, -1)
    if op is TIED:
        x, extreme = node.inputs
        origin = extreme.inputs[0] if extreme.op.name == "reshape" else extreme
        return winners(x, wrap(extreme), node.settings["axis"], origin.op) if origin.op in KINKS else None
    if op in (SORT, SORTING_ORDER, RUNNING_MAX) and node.inputs[0].dtype.kind == "f":
        order = np.lexsort((graph.nudged(node.inputs[0], way), held(node.inputs[0])))
        if op is RUNNING_MAX:
            order = np.take_along_axis(order, np.maximum.accumulate(np.argsort(order), -1), -1)
        return order if op is SORTING_ORDER else np.take_along_axis(inputs[0], order, -1)
    if op not in KINKS or op is BRANCH or node not in graph.live or node.inputs[0].dtype.kind == "c":
        return None
    if op is ABSOLUTE:
        return inputs[0] * side(node.inputs[0])
    if op is COPYSIGN:
        a, b = node.inputs
        sign = np.where((wrap(a) == 0) & (side(b) != 0), side(b), COPYSIGN(1, wrap(b)))
        return inputs[0] * side(a) * sign
    if op is MAXIMUM or op is MINIMUM:
        return BRANCH(side(*node.inputs), *(inputs if op is MAXIMUM else inputs[::-1]))
    (x,), axis = node.inputs, node.settings["axis"]
    shares = winners(x, op(wrap(x), axis=axis, keepdims=True), axis, op)
    return op(np.where(shares == 0, -np.inf if op is MAX else np.inf, inputs[0]), **node.settings)


def _tied(node: Node) -> Value:
    """The entries of a kink's result that are on the kink."""
    a, *others = map(wrap, node.inputs)
    if node.op is MAX or node.op is MIN:
        extreme = wrap(node).reshape(kept(a.shape, node.settings["axis"]))
        return np.sum(TIED(a, extreme, axis=node.settings["axis"]), **node.settings) > 1
    if node.op is SORT or node.op is RUNNING_MAX:
        out = wrap(node)
        return np.any((out if node.op is SORT else a)[..., 1:] == out[..., :-1], -1, keepdims=True)
    return a == (others[0] if node.op is MAXIMUM or node.op is MINIMUM else 0)


def _kinks_meet(graph: _Graph) -> bool:
    """Does a tie feed another tie? A graph in which no kink feeds another pays nothing for the answer."""
    order, feeds = graph.route.order, set[Node]()
    for node in reversed(order):
        if node in feeds or node.op in KINKS:
            feeds.update(node.inputs)
    if not any(n.op in KINKS for n in feeds if n in graph.live):
        return False
    if (current.get() or Trace()).root.unread:
        return False  # the rows are not in memory, so we can't look
    after: dict[Node, Value] = {}  # the entries that come after a tie; a scalar stands for all of them
    meetings = []
    for node in order:
        if node not in feeds and node.op not in KINKS:
            continue
        flags = [after[n] for n in dict.fromkeys(node.inputs) if n in after]
        if not node.op.pointwise:
            flags = [flag.any() if flag.shape else flag for flag in flags]
        if node.op in KINKS and (flags or node in feeds):
            tied = _tied(node)
            if flags:
                meetings.append(np.any(tied & functools.reduce(operator.or_, flags)))
            flags.append(tied)
        if flags and node in feeds:
            after[node] = functools.reduce(operator.or_, flags)
    return bool(meetings) and bool(functools.reduce(operator.or_, meetings))
