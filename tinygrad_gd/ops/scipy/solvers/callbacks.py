"""A recorded callback, as a function of its point, and the functions derived from it, such as its slopes.

Like a rule, it computes on arrays and records on tensors. So what is derived from it can be recorded as a
program too, run as quickly, and differentiated again.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ....core.backprop import backprop, between
from ....core.graph import Node, Value, evaluate, walk
from ....core.op import as_node, holds_tensor
from ....core.table import Function
from ....core.tensor import Tensor, wrap
from ....core.trace import Trace
from . import COMPILERS
from .programs import Guards, Program, bound, program_of, replayed, stand_in, variable, watching

MAX_PATHS = 400
COMPILE_STEPS, COMPILE_CALLS = 50_000, 150  # compiling takes as long as this many steps, plus this many calls

Transform = tuple[Any, ...]  # (function, *settings), which stands for `function(callback, point, *settings)`


class Unseen(Exception):
    """At the point in `args`, the user's callback takes a path that has not been recorded."""


def plain(x: Value) -> Value:
    return evaluate(x.node) if isinstance(x, Tensor) else x


def _graph(function: Function, values: Sequence[Value]) -> tuple[list[Node], Node, Guards]:
    """The inputs, result and guards of `function(values)`. Call it apart from any trace that is open."""
    with Trace(), watching() as (trace, guards):
        inputs = [stand_in(value, trace) for value in values]
        result = as_node(function(inputs))
    return [as_node(x) for x in inputs], result, guards


class Path:
    """A program that becomes native code once it has been called often enough."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.native: Function | None = None
        self.patience = COMPILE_CALLS + COMPILE_STEPS // (len(program.steps) + 1)

    def bound(self, parameters: Sequence[Value]) -> Function:
        """As `programs.bound`."""
        used = {k: parameters[k] for k in self.program.uses}
        slow, fast = None, None

        def run(*point: Value) -> Value:
            nonlocal slow, fast
            if fast is None and self.native is not None:
                fast = self.native(point, [*used.values()])
            if fast is not None:
                return fast(*point)
            slow = slow or bound(self.program, parameters)
            result = slow(*point)
            self.patience -= result is not None
            if self.patience == 0 and result is not None and COMPILERS:
                self.native = contextvars.Context().run(self._compile, point, used)
            return result

        return run

    def _compile(self, point: Sequence[Value], used: dict[int, Value]) -> Any:
        def replay(inputs: list[Value]) -> Value:
            parameters: Any = dict(zip(used, inputs[len(point) :]))
            return replayed(self.program, inputs[: len(point)], parameters)

        return COMPILERS[-1](*_graph(replay, [*point, *used.values()]))


@functools.lru_cache(256)
def _shelf(key: Hashable) -> list[Path]:
    return []


def _kept(programs: Sequence[Program], parameters: Sequence[Value], transforms: Any = ()) -> list[Path]:
    """The paths that earlier solves left for this callback. A cost records equal programs at every call."""
    if not all(step.op is None or step.op.pure for program in programs for step in program.steps):
        return []
    kinds = tuple((x.shape, x.dtype) for x in parameters)
    try:
        return _shelf((tuple(programs), kinds, transforms))
    except TypeError:  # a setting of one of the user's calls can't be hashed
        return []


class Callback:
    """The user's callback after some `transforms`, with values or tensors for its parameters."""

    def __init__(
        self, programs: Sequence[Program], parameters: Sequence[Value], transforms: tuple[Transform, ...] = ()
    ) -> None:
        self.programs: tuple[Program, ...] = ()
        self.parameters, self.values, self.transforms = list[Value](), list[Value](), transforms
        self.paths, self.runs = list[Path](), list[Function]()  # each path, and it bound to `values`
        self.last = 0  # the path that was last taken
        self.extend(programs, parameters)

    def extend(self, programs: Sequence[Program], parameters: Sequence[Value]) -> None:
        """Take on more of the user's paths, and the parameters that only those read."""
        self.programs += tuple(programs)
        self.parameters += parameters
        self.values += [_typed(plain(x)) for x in parameters]
        self.records = holds_tensor(self.parameters)
        self.derivatives: dict[Transform, Callback] = {}
        self.kept = _kept(self.programs, self.values, self.transforms) if self.transforms else []
        for path in self.kept if self.transforms else map(self._path, programs):
            self._add(path)

    def _add(self, path: Path) -> None:
        self.paths.append(path)
        self.runs.append(path.bound(self.values))

    def _path(self, program: Program) -> Path:
        kept = _kept([program], [self.values[k] for k in program.uses])
        if not kept:
            kept.append(Path(program))
        return kept[0]

    def __call__(self, *point: Value) -> Value:
        if self.records or Tensor in map(type, point):
            self.compute([*map(plain, point)])
            return replayed(self.paths[self.last].program, point, self.parameters).astype(float, copy=False)
        return self.compute(point)

    def compute(self, point: Sequence[Value]) -> Value:
        """The result on arrays, by the first path that holds at `point`."""
        point = [np.array(x, float, order="C")[()] for x in point]
        shapes, count = tuple([x.shape for x in point]), len(self.runs)
        for k in range(self.last, self.last + count):
            k %= count
            if shapes == self.paths[k].program.shapes and (result := self.runs[k](*point)) is not None:
                self.last = k
                return np.array(result, float)[()]
        self.missed(*point)
        self.last = len(self.paths) - 1
        return np.array(bound(self.paths[-1].program, self.values)(*point), float)[()]

    def missed(self, *point: Value) -> None:
        """Add a path that covers `point`. For one of the user's own, that takes the user's function."""
        if not self.transforms:
            raise Unseen(*point)
        n = len(point)

        def derived(inputs: list[Value]) -> Value:
            return self.unrecorded(inputs[n:])(*inputs[:n])

        inputs, result, guards = contextvars.Context().run(_graph, derived, [*point, *self.values])
        self._add(Path(program_of(inputs[:n], inputs[n:], result, guards)))
        self.kept[:] = self.paths[-MAX_PATHS:]

    def unrecorded(self, parameters: Sequence[Value]) -> Function:
        """The same function, which runs the Python of its last transform at each call."""
        *earlier, (function, *settings) = self.transforms
        source = Callback(self.programs, parameters, tuple(earlier))
        return lambda *point: function(source, point, *settings)

    def derived(self, *transform: Any) -> Callback:
        """`derived(function, *settings)` is the callback `function(self, point, *settings)`."""
        if transform not in self.derivatives:
            self.derivatives[transform] = Callback(
                self.programs, self.parameters, (*self.transforms, transform)
            )
        return self.derivatives[transform]

    def along(self, point: Sequence[Value], by: tuple[int, ...], direction: Value) -> Value:
        """`jacobian(point, by) @ direction`, in one pass."""
        return self.derived(_product, by, True)(*point, direction)

    def jacobian(self, point: Sequence[Value], by: tuple[int, ...]) -> Value:
        """Of the flattened result, by the entries of `[*point, *parameters][k]` for each k of `by`."""
        rows = self.compute([*map(plain, point)]).size
        columns = sum(np.size([*point, *self.values][k]) for k in by)
        if columns <= rows:
            return np.stack([self.along(point, by, direction) for direction in np.eye(columns)], axis=1)
        return np.stack([self.derived(_product, by, False)(*point, seed) for seed in np.eye(rows)])


def _typed(value: Value) -> Value:
    """A Python number as one of NumPy's."""
    return np.asarray(float(value) if type(value) is int and abs(value) >= 2**63 else value)[()]


def pulled(output: Value, seed: Value, variables: Sequence[Value]) -> Value:
    """seedᵀ (d output / d variables) as a tensor, with the variables flattened and joined."""
    end, nodes = as_node(output), [as_node(x) for x in variables]
    order = between(nodes, walk([end], min(node.serial for node in nodes)))
    found = backprop(order, {end: (seed, None)}, wrap, set(nodes))
    return wrap(as_node(np.concatenate([np.ravel(found.get(n, np.zeros(n.shape))) for n in nodes])))


def _product(callback: Callback, arguments: Sequence[Value], by: tuple[int, ...], forward: bool) -> Value:
    """J v if `forward`, else vᵀJ, where the arguments are the callback's point and then v."""
    *point, v = arguments
    with Trace() as trace:
        inputs = [variable(x, trace) if k in by else x for k, x in enumerate([*point, *callback.parameters])]
        varied = Callback(callback.programs, inputs[len(point) :], callback.transforms)
        result, variables = varied(*inputs[: len(point)]).reshape(-1), [inputs[k] for k in by]
        if not forward:
            return pulled(result, v, variables)
        seed = variable(np.ones(result.shape), trace)  # seedᵀJ is linear in it, so a second pass gives J v
        return pulled(pulled(result, seed, variables), v, [seed])
