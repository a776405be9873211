"""A callback as plain data: the steps from its point, such as (t, y), to its result.

Whatever else it reads, through `args=` or a closure, is a parameter, and becomes an input of the solver's
node. A callback that branches has a program for each path taken so far.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....core.graph import Node, Shape, Value, evaluate, walk
from ....core.op import CONSTANT, NO_SETTINGS, VARIABLE, Op, as_node, placeholder
from ....core.table import Function
from ....core.tensor import wrap
from ....core.trace import Trace, assume, current, is_differentiated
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
    shapes: tuple[Shape, ...]  # of the parts of its point

    def constants(self, parameters: Sequence[Value]) -> list[Value]:
        return [parameters[k] for k in self.uses] + [value for _, value in self.literals]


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


def replayed(program: Program, point: Sequence[Value], parameters: Sequence[Value]) -> Value:
    """The program's result as a tensor, at a point on its path."""
    slots: list[Any] = [as_node(x) for x in (*point, *program.constants(parameters))]
    for op, sources, settings, _ in program.steps:
        if op is None:
            assume(slots[sources[0]])
        slots.append(op and op.record(tuple(slots[k] for k in sources), dict(settings)))
    return wrap(slots[program.result])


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


def stand_in(value: Value, trace: Trace) -> Value:
    """A tensor that has this value now, and others when the program runs."""
    return wrap(placeholder(np.array(value)[()], trace.root))


def variable(value: Value, trace: Trace) -> Value:
    """A tensor by which `trace` differentiates."""
    node = as_node(value)
    return wrap(Node(VARIABLE, (node,), NO_SETTINGS, node.shape, node.dtype, evaluate(node), trace, None))


def _following(sources: Sequence[Node], ends: Sequence[Node]) -> list[Node]:
    """The nodes on the way to `ends` that depend on `sources`, in order."""
    moving, order = set(sources), []
    for node in walk(ends, min(source.serial for source in sources)):
        if not moving.isdisjoint(node.inputs):
            moving.add(node)
            order.append(node)
    return order


def _outside(point: Sequence[Node], order: Sequence[Node], result: Node) -> list[Node]:
    """What the steps in `order` read besides the point and each other."""
    used, inside = [*(source for node in order for source in node.inputs), result], {*point, *order}
    return [node for node in dict.fromkeys(used) if node not in inside]


def _steps(
    given: Sequence[Node], order: Sequence[Node], guards: Guards, replaces: dict[Node, Node]
) -> tuple[list[Step], dict[Node, int]]:
    """The steps that make the nodes of `order` from those `given`, and the slot of each node."""
    slots = {node: k for k, node in enumerate(given)}
    steps, expected = list[Step](), dict(guards)
    for node in [*given, *order]:
        if node not in slots:
            slots[node] = slots[replaces.get(node, node)] = len(given) + len(steps)
            steps.append(Step(node.op, tuple(slots[n] for n in node.inputs), tuple(node.settings.items())))
        if node in expected:  # at once, since a later step may fail off this path
            steps.append(Step(None, (slots[node],), expected=np.asarray(expected[node]).tobytes()))
    return steps, slots


def program_of(point: Sequence[Node], parameters: Sequence[Node], result: Node, guards: Guards) -> Program:
    """The program of a graph that reads nothing else but constants."""
    inputs = [*point, *parameters]
    order = _following(inputs, [result, *(node for node, _ in guards)])
    constants = _outside(inputs, order, result)
    steps, slots = _steps([*inputs, *constants], order, guards, {})
    literals = tuple((type(value), value) for value in map(evaluate, constants))
    uses, shapes = tuple(range(len(parameters))), tuple(node.shape for node in point)
    return Program(uses, literals, tuple(steps), slots[result], shapes)


def record(
    function: Function, values: Sequence[Value], state: bool, number: Callable[[Node], int]
) -> Program:
    """Run the user's callback on tensors.

    If it has a `state`, that is the last of `values`. `number` gives each parameter its place.
    """
    with watching() as (trace, guards):
        tensors = [stand_in(value, trace) for value in values]
        if state:
            tensors[-1] = variable(tensors[-1], trace)
        point = [as_node(x) for x in tensors]
        result = as_node(function(*tensors))
        result = stabilised(walk([result], point[-1].serial)).get(result, result)
    order = _following(point, [result, *(node for node, _ in guards)])
    moving = {*point, *order}
    if (outer := current.get()) is not None and outer.root.guards is not None:
        outer.root.guards.extend(guard for guard in guards if guard[0] not in moving)
    guards = [guard for guard in guards if guard[0] in moving]

    memo: dict[Node, Any] = {}
    large = [node for node in _outside(point, order, result) if wrap(node).size > 16]
    inlined = {step for node in large for step in _narrowest(node, 12, memo)[1]}
    order = sorted([*inlined, *order], key=operator.attrgetter("serial"))
    # Slopes are taken along real directions, so a complex parameter is passed as its two parts.
    split = [n for n in _outside(point, order, result) if n.dtype.kind == "c" and is_differentiated(n)]
    joined = {as_node(np.real(wrap(n)) + 1j * np.imag(wrap(n))): n for n in split}
    order = [*(step for whole in joined for step in (whole.inputs[1], whole)), *order]

    fixed = [node for node in _outside(point, order, result) if node not in split]
    literals = [node for node in fixed if node.op is CONSTANT and is_landmark(node.value)]
    parameters = [node for node in fixed if node not in literals]
    steps, slots = _steps([*point, *parameters, *literals], order, guards, joined)
    return Program(
        tuple(map(number, parameters)),
        tuple((type(node.value), node.value) for node in literals),
        tuple(steps),
        slots[result],
        tuple(node.shape for node in point),
    )


def _narrowest(node: Node, depth: int, memo: dict[Node, Any]) -> tuple[set[Node], set[Node]]:
    """The fewest entries through which gradients reach `node`, and the cheap steps from them to it.

    A solve costs in proportion to its parameters, so for `rate * matrix` it should have only the rate.
    """
    if not is_differentiated(node):
        return set(), set()
    if node not in memo:
        memo[node] = {node}, set()
        if depth and node.op.infer and node.op is not VARIABLE:
            below = [_narrowest(source, depth - 1, memo) for source in node.inputs]
            sources = {n for found, _ in below for n in found}
            if sum(wrap(n).size for n in sources) < wrap(node).size:
                memo[node] = sources, {node}.union(*(steps for _, steps in below))
    return memo[node]  # type: ignore[no-any-return]
