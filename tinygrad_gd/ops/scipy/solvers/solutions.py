"""A solve as three nodes: its result, the result's slopes, and the result again, as a linear function.

SciPy's own solver finds the result, with the user's options. The slopes are those of the exact solution.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ....core.backprop import between
from ....core.graph import Node, Value, evaluate, walk
from ....core.op import CONSTANT, INPUT, LEAF, MASKED, VARIABLE, Op, as_node, holds_tensor
from ....core.table import Function
from ....core.tensor import Tensor, wrap
from ....core.trace import assume, current, inner
from ....errors import LimitError, here
from ...arithmetic import STOP_GRADIENT
from ..calls import unsupported
from .programs import Callback, Program, Unseen, bound, record, watching
from .reports import Report

MAX_PATHS, MAX_COLUMNS = 400, 5000
UNSEEN = -999  # a status that no solver has, so a rerun that meets a new path fails its guard


class Outcome(NamedTuple):
    result: Any
    status: int
    report: Any  # all that SciPy returned


class Wanted(NamedTuple):
    """What the slopes are by."""

    arrays: list[bool]
    parameters: tuple[int, ...]  # their places in `[*point, *parameters]`
    size: int  # the entries in those parameters


@dataclasses.dataclass(frozen=True)
class Problem:
    """A kind of solve, with its options. Its `arrays` are the solver's own arguments, such as limits."""

    options: tuple[tuple[str, Any], ...]
    name: ClassVar[str]
    count: ClassVar[int] = 1  # the parts of the callback's point
    state: ClassVar[bool] = True  # its last part is what is solved for
    integrates: ClassVar[bool] = True  # so a jump in the callback adds a term to the derivative
    estimates: ClassVar[bool] = False  # the second item of its report is an estimate of the error

    def solve(self, function: Function, *arrays: Value) -> Outcome:
        raise NotImplementedError

    def jumps(self, nudged: list[Any], changes: Any) -> bool:
        """Does the callback have a jump that moves with θ?

        `nudged` holds (callback, *arrays) a small step back, here and a step on. Each row of `changes`
        adds up to what the slopes predict for that step.
        """
        raise NotImplementedError

    def slopes(self, callback: Callback, wanted: Wanted, result: Any, *arrays: Value) -> list[Any]:
        """d result / d each array, and then by the parameters, with the axes of the result first."""
        raise NotImplementedError


def frozen(options: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    """Options that can be hashed. Those that are None are left out."""
    return tuple((k, _hashable(v)) for k, v in options.items() if v is not None)


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozen(value)
    if isinstance(value, list | tuple | np.ndarray | Tensor):
        value = np.asarray(value).tolist()
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


class Recipe(NamedTuple):
    """All that a solver's node needs besides its inputs, which are the arrays and then the parameters."""

    problem: Problem
    programs: tuple[Program, ...]
    arrays: int
    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return self.problem.name


def _solve(*inputs: Value, recipe: Recipe) -> Value:
    """The result, flat, and then the status."""
    try:
        outcome = recipe.problem.solve(
            Callback(recipe.programs, inputs[recipe.arrays :]), *inputs[: recipe.arrays]
        )
    except (Unseen, ValueError, RuntimeError):  # the next trace raises it again, where J may catch it
        return np.append(np.full(recipe.shape, np.nan), UNSEEN)
    return np.append(outcome.result, outcome.status)


def _estimate(*inputs: Value, recipe: Recipe) -> Value:
    """A node of its own, so that it costs nothing unless J uses it."""
    problem, programs, n, _ = recipe
    try:
        return np.float64(problem.solve(Callback(programs, inputs[n:]), *inputs[:n]).report[1])
    except (Unseen, ValueError, RuntimeError):
        return np.float64(np.nan)


def _find_slopes(packed: Value, inputs: Sequence[Value], recipe: Recipe, wanted: tuple[int, ...]) -> Any:
    """A row for each entry of the result, and a column for each entry of the wanted inputs."""
    problem, programs, n, shape = recipe
    callback = Callback(programs, inputs[n:])
    parameters = tuple(k - n + problem.count for k in wanted if k >= n)
    size = sum(np.size(inputs[k]) for k in wanted if k >= n)
    if (columns := sum(np.size(inputs[k]) for k in wanted)) > MAX_COLUMNS:
        raise LimitError(
            f"{problem.name} would need slopes by {columns:,} numbers, and the limit is {MAX_COLUMNS:,}. "
            "Write the solver's steps in NumPy: backprop then handles any number of parameters."
        )
    with np.errstate(all="ignore"):
        request = Wanted([k in wanted for k in range(n)], parameters, size)
        blocks = problem.slopes(callback, request, packed[:-1].reshape(shape), *inputs[:n])
        blocks = [block for block, asked in zip(blocks, [*request.arrays, size]) if asked]
        slopes = np.concatenate([np.reshape(block, (len(packed) - 1, -1)) for block in blocks], axis=1)
        state = (problem.count - 1,) if problem.state else ()
        if problem.integrates and callback.switches(problem.count, state + parameters):
            _refuse_jumps(inputs, recipe, wanted, slopes)
    return slopes


def _refuse_jumps(inputs: Sequence[Value], recipe: Recipe, wanted: tuple[int, ...], slopes: Any) -> None:
    """A switch that moves with θ is harmless at a kink. At a jump it adds a term that the slopes lack."""
    problem, programs, n, _ = recipe
    random = np.random.default_rng(0)
    steps = {k: random.uniform(5e-6, 1e-5, np.shape(inputs[k])) * (np.abs(inputs[k]) + 0.01) for k in wanted}
    nudged = [[x + sign * steps[k] if k in steps else x for k, x in enumerate(inputs)] for sign in (-1, 0, 1)]
    changes = slopes * np.concatenate([np.ravel(steps[k]) for k in wanted])
    if problem.jumps([(Callback(programs, values[n:]), *values[:n]) for values in nudged], changes):
        raise unsupported(
            f"{problem.name} across a jump whose place depends on the parameters",
            "Split it into one call for each side of the jump, or smooth the jump with special.expit.",
        )


def _slopes(packed: Value, *inputs: Value, recipe: Recipe, wanted: tuple[int, ...]) -> Any:
    try:
        if packed[-1] != UNSEEN:
            return _find_slopes(packed, inputs, recipe, wanted)
    except Unseen:
        pass
    return np.full((len(packed) - 1, sum(np.size(inputs[k]) for k in wanted)), np.nan)


class _FirstOrder(Op):
    def pull(self, i: int, node: Node, *_: Any) -> Any:
        raise unsupported(
            f"The gradient through {node.settings['recipe'].problem.name}",
            "Only first derivatives pass through a solver. Take differences of gd.grad for a Hessian.",
        )


class _Linearised(Op):
    """The inputs are the result, its slopes, and then what those slopes are by."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        if i < 2:
            return None
        start = sum(np.size(x) for x in inputs[2:i])
        slopes = inputs[1][:, start : start + np.size(inputs[i])]
        slopes = slopes if mask is None else MASKED(slopes, mask.reshape(-1, 1))
        return (upstream.reshape(-1) @ slopes).reshape(np.shape(inputs[i])), None


SOLVE, SLOPES = _FirstOrder("solver", _solve), _FirstOrder("solver_slopes", _slopes)
ESTIMATE = _FirstOrder("solver_error", _estimate)
SOLUTION = _Linearised("solution", lambda result, *rest, solver: result, formula="{0}")


def _varies(nodes: Sequence[Node]) -> bool:
    return any(n.trace and n.trace.differentiating for n in nodes) or any(
        n.op in (VARIABLE, LEAF, INPUT) for n in walk(nodes)
    )


def _is_wanted(node: Node) -> bool:
    if node.trace is not None and node.trace.differentiating:
        return True
    order = walk([node]) if current.get() is None else []
    return node in between([n for n in order if n.op is LEAF], order)


class NeedsGraph(Exception):
    """The callback depends on a tensor after all."""


def on_plain_values(function: Function) -> Function:
    """`function`, for as long as it shows no sign of depending on a tensor."""

    def call(*point: Value) -> Value:
        with watching() as (_, guards):
            result = function(*point)
            nodes = [as_node(result)] if holds_tensor(result) else []
        if _varies(nodes + [node for node, _ in guards]):
            raise NeedsGraph(*point)
        return evaluate(nodes[0]) if nodes else result

    return call


class _Recorder(Callback):
    """A callback that has the user's function, and records each new path as the solver reaches it."""

    def __init__(self, function: Function, problem: Problem) -> None:
        self.found, self.values, self.nodes = list[Program](), list[Value](), list[Node]()
        super().__init__(self.found, self.values)
        self.function, self.problem = function, problem
        self.numbers: dict[Any, int] = {}

    def number(self, node: Node) -> int:
        """Paths that each read `theta[0]` share one parameter."""
        shallow = node.op.name == "index" and len(node.inputs) == 1
        key = (node.inputs, node.settings["key"]) if shallow else node
        if key not in self.numbers:
            self.numbers[key] = len(self.nodes)
            self.nodes.append(node)
            self.values.append(evaluate(node))
        return self.numbers[key]

    def missed(self, *point: Value) -> None:
        if len(self.found) == MAX_PATHS:
            raise unsupported(
                f"{self.problem.name} with a callback that takes more than {MAX_PATHS} paths",
                "Keep its arguments inside NumPy's functions, and use np.where or np.interp for branches.",
            )
        self.found.append(record(self.function, point, self.problem.state, self.number))
        self.runs.append(bound(self.found[-1], self.values))
        if np.iscomplexobj(self.runs[-1](*point)):
            raise unsupported(f"{self.problem.name} with complex values", "Split them into real parts.")


def solved(problem: Problem, function: Function, *arrays: Value) -> Outcome:
    """Solve, with a tensor as the result if anything that went in depends on one."""
    if not holds_tensor(arrays):
        try:
            return problem.solve(on_plain_values(function), *arrays)
        except NeedsGraph:
            pass
    given = [as_node(x) for x in arrays]
    if any(node.dtype.kind == "c" for node in given):
        raise unsupported(f"{problem.name} with complex values", "Split them into real parts.")
    recorder = _Recorder(function, problem)
    try:
        with np.errstate(all="ignore"):
            outcome = problem.solve(recorder, *map(evaluate, given))
    except Exception:
        for node in (*given, *recorder.nodes):  # if J catches this, what it does next holds for these values
            assume(node)
        raise
    packed = np.append(outcome.result, outcome.status)
    branches = any(step.op is None for program in recorder.found for step in program.steps)
    while True:  # finding the slopes visits other points, and so may meet other paths
        inputs = (*given, *recorder.nodes)
        recipe = Recipe(problem, tuple(recorder.found), len(given), np.shape(outcome.result))
        wanted = tuple(k for k, node in enumerate(inputs) if node.op is not CONSTANT and _is_wanted(node))
        try:
            early = wanted and branches  # with one path they can wait, and backprop may never ask
            slopes = _find_slopes(packed, [*map(evaluate, inputs)], recipe, wanted) if early else None
            break
        except Unseen as unseen:
            recorder.missed(*unseen.args)
    solution = _computed(SOLVE, inputs, packed, recipe=recipe)
    int(solution[-1])  # a guard: the caller acts on the status
    result = solution[:-1].reshape(recipe.shape)
    if wanted:
        shape = result.size, sum(wrap(inputs[k]).size for k in wanted)
        slopes = _computed(SLOPES, (solution.node, *inputs), slopes, shape, recipe=recipe, wanted=wanted)
        if branches:
            bool(np.isnan(slopes).all())  # likewise: that is how a new path shows
        sources = result.node, slopes.node, *(inputs[k] for k in wanted)
        result = _computed(SOLUTION, sources, evaluate(result.node), solver=problem.name)
    report = outcome.report
    if type(report) is tuple:
        report = tuple(Report(part, inputs) if isinstance(part, dict) else part for part in report)
        if problem.estimates:
            error = _computed(ESTIMATE, inputs, np.float64(report[1]), recipe=recipe)
            report = (report[0], STOP_GRADIENT(error), *report[2:])
    elif isinstance(report, dict):
        report = Report(report, inputs)
    return Outcome(result.copy(), outcome.status, report)


def _computed(op: Op, inputs: tuple[Node, ...], value: Any, shape: Any = None, /, **settings: Any) -> Any:
    """A node whose value we already have, or, with None and a shape, one that waits until it is asked for."""
    trace = functools.reduce(inner, [node.trace for node in inputs], None)
    return wrap(Node(op, inputs, settings, shape or value.shape, np.dtype(float), value, trace, here()))
