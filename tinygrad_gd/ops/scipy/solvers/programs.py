"""A callback as plain data: the steps from its point, such as (t, y), to its result.

Whatever else it reads, through `args=` or a closure, is a parameter, and becomes an input of the solver's
node. A callback that branches has a program for each path taken so far.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....core.backprop import backprop, between
from ....core.graph import Node, Value, evaluate, walk
from ....core.op import CONSTANT, INPUT, NO_SETTINGS, VARIABLE, Op, as_node
from ....core.table import Function
from ....core.tensor import wrap
from ....core.trace import Trace, current
from ...landmarks import is_landmark
from ...stable import stabilised

Guards = list[tuple[Node, Value]]

# On NumPy's scalars these are many times quicker than the ufuncs.
_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}


class Step(NamedTuple):
    """`op(*slots, **settings)` fills the next slot. With no op, it checks that a slot holds `expected`."""

    op: Op | None
    slots: tuple[int, ...]
    settings: tuple[tuple[str, Any], ...] = ()
    expected: bytes = b""


class Program(NamedTuple):
    """Its slots hold the point, then its parameters, its literals and the results of its steps."""

    uses: tuple[int, ...]
    literals: tuple[tuple[type, Any], ...]
    steps: tuple[Step, ...]
    result: int

    def constants(self, parameters: Sequence[Value]) -> list[Value]:
        return [parameters[k] for k in self.uses] + [value for _, value in self.literals]


class Unseen(Exception):
    """At the point in `args`, the callback takes a path that has not been recorded."""


def bound(program: Program, parameters: Sequence[Value], read: Function | None = None) -> Function:
    """The program as a function of its point, which gives None off its path. `read` is given all slots."""
    constants, read = program.constants(parameters), read or operator.itemgetter(program.result)
    plan = [(_caller(step), step.slots, step.op is None) for step in program.steps]

    def run(*point: Value) -> Value:
        values = [*point, *constants]
        for call, slots, is_check in plan:
            value = call(values[slots[0]]) if len(slots) == 1 else call(*[values[k] for k in slots])
            if is_check and not value:
                return None
            values.append(value)
        return read(values)

    return run


def _caller(step: Step) -> Function:
    if step.op is None:
        return lambda value: np.asarray(value).tobytes() == step.expected
    compute = _OPERATORS.get(step.op.name, step.op.compute)
    return functools.partial(compute, **dict(step.settings)) if step.settings else compute


@contextlib.contextmanager
def watching() -> Iterator[tuple[Trace, Guards]]:
    """An inner trace, and the values that Python acts on while it is open."""
    with Trace() as trace:
        guards: Guards = []
        outer, trace.root.guards = trace.root.guards, guards
        try:
            yield trace, guards
        finally:
            trace.root.guards = outer


def stand_in(value: Value, trace: Trace) -> Node:
    """A node for part of the point. A gradient is taken through it unless `trace` is a root."""
    value = np.array(value)[()]
    node = Node(INPUT, (), NO_SETTINGS, value.shape, value.dtype, value, trace.root, None)
    if trace is trace.root:
        return node
    return Node(VARIABLE, (node,), NO_SETTINGS, value.shape, value.dtype, value, trace, None)


def _narrowest(node: Node, depth: int, memo: dict[Node, Any]) -> tuple[set[Node], set[Node]]:
    """The fewest entries through which gradients reach `node`, and the cheap steps from them to it.

    A solve costs in proportion to its parameters, so for `rate * matrix` it should have only the rate.
    """
    if node.trace is None or not node.trace.differentiating:
        return set(), set()
    if node not in memo:
        memo[node] = {node}, set()
        if depth and node.op.infer and node.op is not VARIABLE:
            below = [_narrowest(source, depth - 1, memo) for source in node.inputs]
            sources = {n for found, _ in below for n in found}
            if sum(wrap(n).size for n in sources) < wrap(node).size:
                memo[node] = sources, {node}.union(*(steps for _, steps in below))
    return memo[node]  # type: ignore[no-any-return]


def _from_parts(node: Node) -> Node:
    return as_node(np.real(wrap(node)) + 1j * np.imag(wrap(node)))


def extract(point: list[Node], result: Node, guards: Guards, number: Callable[[Node], int]) -> Program:
    """The steps that depend on `point`. `number` gives each parameter its place."""
    moving, order = set(point), []
    for node in walk([result, *(node for node, _ in guards)], point[0].serial):
        if not moving.isdisjoint(node.inputs):
            moving.add(node)
            order.append(node)

    def outside() -> list[Node]:
        used = [*(source for node in order for source in node.inputs), result]
        return [node for node in dict.fromkeys(used) if node not in moving]

    memo: dict[Node, Any] = {}
    inlined = {n for node in outside() if wrap(node).size > 16 for n in _narrowest(node, 12, memo)[1]}
    order = sorted([*inlined, *order], key=operator.attrgetter("serial"))
    moving |= inlined
    # Slopes are taken along real directions, so a complex parameter is passed as its two parts.
    joined = {
        n: _from_parts(n) for n in outside() if n.dtype.kind == "c" and n.trace and n.trace.differentiating
    }
    order = [*(step for whole in joined.values() for step in (whole.inputs[1], whole)), *order]
    moving |= {*order, *joined}
    originals = {whole: node for node, whole in joined.items()}
    fixed = outside()
    literals = [n for n in fixed if n.op is CONSTANT and is_landmark(n.value)]
    parameters = [n for n in fixed if n not in literals]
    slots = {node: k for k, node in enumerate([*point, *parameters, *literals])}
    first, steps, expected = len(slots), list[Step](), dict(guards)
    for node in [*point, *order]:
        if node not in slots:
            slots[node] = slots[originals.get(node, node)] = first + len(steps)
            steps.append(Step(node.op, tuple(slots[n] for n in node.inputs), tuple(node.settings.items())))
        if node in expected:  # at once, since a later step may fail off this path
            steps.append(Step(None, (slots[node],), expected=np.asarray(expected[node]).tobytes()))
    uses = tuple(map(number, parameters))
    return Program(uses, tuple((type(n.value), n.value) for n in literals), tuple(steps), slots[result])


def record(
    function: Function, values: Sequence[Value], state: bool, number: Callable[[Node], int]
) -> Program:
    """Run the user's callback on tensors. If it has a `state`, that is the last of `values`."""
    with watching() as (trace, guards):
        point = [
            stand_in(v, trace if state and k == len(values) - 1 else trace.root) for k, v in enumerate(values)
        ]
        result = as_node(function(*map(wrap, point)))
        result = stabilised(walk([result], point[-1].serial)).get(result, result)
    if (outer := current.get()) is not None and outer.root.guards is not None:
        moving = set(point)
        for node in walk([node for node, _ in guards], trace.serial):
            if not moving.isdisjoint(node.inputs):
                moving.add(node)
        outer.root.guards.extend(guard for guard in guards if guard[0] not in moving)
    return extract(point, result, guards, number)


def linearised(
    program: Program,
    point: Sequence[Value],
    parameters: Sequence[Value],
    wanted: Sequence[int],
    forward: bool,
) -> Function:
    """The function `(*point, v)` that gives J v if `forward`, else vᵀJ; None off the program's path.

    J is the Jacobian of the flattened result, by the wanted entries of `[*point, *parameters]`, flattened.
    """

    def build() -> Function:
        with Trace(), watching() as (trace, guards):
            nodes = [stand_in(v, trace if k in wanted else trace.root) for k, v in enumerate(point)]
            inputs = [
                stand_in(v, trace) if k in wanted else as_node(v)
                for k, v in enumerate(parameters, len(point))
            ]
            variables = [[*nodes, *inputs][k] for k in wanted]
            size = sum(wrap(node).size for node in variables)
            slots: list[Any] = nodes + [as_node(c) for c in program.constants([*map(wrap, inputs)])]
            for op, sources, settings, _ in program.steps:
                if op is None:
                    guards.append((slots[sources[0]], evaluate(slots[sources[0]])))
                slots.append(op and op.record(tuple(slots[k] for k in sources), dict(settings)))
            result = wrap(slots[program.result]).astype(float).reshape(-1)
            seed = stand_in(np.ones(result.shape), trace)
            product = _pulled(result.node, seed, variables)
            if forward:
                dummy, seed = seed, stand_in(np.ones(size), trace)
                product = _pulled(product, seed, [dummy])
        fixed: list[Value] = []

        def number(node: Node) -> int:
            fixed.append(evaluate(node))
            return len(fixed) - 1

        return bound(extract([*nodes, seed], product, guards, number), fixed)

    return contextvars.Context().run(build)  # apart from any trace that is open


def _pulled(output: Node, seed: Node, variables: list[Node]) -> Node:
    found = backprop(between(variables, walk([output])), {output: (wrap(seed), None)}, wrap, set(variables))
    return as_node(np.concatenate([np.ravel(found.get(n, np.zeros(n.shape))) for n in variables]))


class Callback:
    """The recorded paths of a callback, with values for its parameters."""

    def __init__(self, programs: Sequence[Program], parameters: Sequence[Value]) -> None:
        self.programs, self.parameters = programs, parameters
        self.runs = [bound(program, parameters) for program in programs]
        self.last = 0
        self.linear: dict[Any, list[Function]] = {}

    def missed(self, *point: Value) -> None:
        """Add a program that covers `point`, if the user's function is at hand."""
        raise Unseen(*point)

    def __call__(self, *point: Value) -> Value:
        point = tuple(np.asarray(x, float)[()] for x in point)
        for k in range(self.last, self.last + len(self.runs)):
            if (result := self.runs[k % len(self.runs)](*point)) is not None:
                self.last = k % len(self.runs)
                return np.array(result, float)[()]
        self.missed(*point)
        self.last = len(self.runs) - 1
        return np.array(self.runs[-1](*point), float)[()]

    def along(self, point: Sequence[Value], wanted: tuple[int, ...], directions: Any) -> tuple[Value, Any]:
        """The result, and J @ directions, by rows or by columns, whichever are fewer. See `linearised`."""
        point = [np.asarray(x, float)[()] for x in point]
        result = self(*point)
        forward = directions.shape[1] <= result.size
        seeds = directions.T if forward else np.eye(result.size)
        maps = self.linear.setdefault((self.last, wanted, forward), [])
        while not maps or (first := maps[-1](*point, seeds[0])) is None:
            maps[:] = [linearised(self.programs[self.last], point, self.parameters, wanted, forward)]
        products = np.array([first, *(maps[-1](*point, seed) for seed in seeds[1:])])
        return result, products.T if forward else products @ directions

    def side(self, *point: Value) -> Any:
        """The path taken at `point` and the outcome of each comparison. While it holds, there is no jump."""
        self(*point)
        program = self.programs[self.last]
        first = len(point) + len(program.uses) + len(program.literals)
        slots = [first + k for k, step in enumerate(program.steps) if _is_switch(step.op)]
        outcomes = bound(program, self.parameters, lambda values: [values[k].tobytes() for k in slots])
        return self.last, outcomes(*map(np.float64, point))

    def switches(self, count: int, wanted: Sequence[int]) -> bool:
        """Does a comparison or a rounding depend on a wanted input? The point has `count` parts."""
        for program in self.programs:
            moves = [k in wanted for k in (*range(count), *(count + k for k in program.uses))]
            moves += [False] * len(program.literals)
            for op, slots, _, _ in program.steps:
                moves.append(any(moves[k] for k in slots))
                if moves[-1] and _is_switch(op):
                    return True
        return False


def _is_switch(op: Op | None) -> bool:
    steady = ("stop_gradient", "isnan", "isinf", "isfinite", "equal", "not_equal")
    return op is not None and op.flat and op.name not in steady
