"""A solve as three nodes: its result, the result's slopes, and the result again, as a linear function.

SciPy's own solver finds the result, with the user's options. The slopes are those of the exact solution.
They are found by another solve, so their own slopes, the curvatures, come the same way.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.backprop import backprop, between
from ....core.graph import Node, Shape, Value, walk
from ....core.op import MASKED, Op, as_node, holds_tensor
from ....core.tensor import wrap
from ....core.trace import Trace, inner, is_differentiated
from ....errors import LimitError, here
from ...opaque import OPAQUE
from ..calls import unsupported
from .callbacks import Callback, Transform, Unseen, plain, pulled
from .jumps import may_jump
from .problems import Problem, Wanted
from .programs import Program, variable

MAX_SLOPES, MAX_CURVATURES = 5000, 25  # how many numbers they may be by
UNSEEN = -999  # a status that no solver has, so a rerun that meets a new path fails its guard
FAILURES = Unseen, ValueError, RuntimeError  # the next trace meets them again, where J may catch them


@dataclasses.dataclass(frozen=True, repr=False)
class Recipe:
    """All that a solver's node needs besides its inputs, which are the arrays and then the parameters."""

    problem: Problem
    programs: tuple[Program, ...]
    arrays: int
    shape: Shape
    transforms: tuple[Transform, ...] = ()
    # The last curvatures, by their inputs: a Hessian asks for them once for each of its entries.
    latest: dict[bytes, Value] = dataclasses.field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return self.problem.name

    def split(self, inputs: Sequence[Value]) -> tuple[Any, ...]:
        """The callback, and then the arrays."""
        return Callback(self.programs, inputs[self.arrays :], self.transforms), *inputs[: self.arrays]

    def request(self, inputs: Sequence[Value], wanted: tuple[int, ...]) -> Wanted:
        n = self.arrays
        places = tuple(k - n + self.problem.count for k in wanted if k >= n)
        return Wanted([k in wanted for k in range(n)], places, _count(inputs, [k for k in wanted if k >= n]))


def _count(inputs: Sequence[Value], chosen: Sequence[int]) -> int:
    return sum(np.size(inputs[k]) for k in chosen)


def _solve(*inputs: Value, recipe: Recipe) -> Value:
    """The result, flat, and then the status."""
    with contextlib.suppress(*FAILURES):
        outcome = recipe.problem.solve(*recipe.split(inputs))
        return np.append(outcome.result, outcome.status)
    return np.append(np.full(recipe.shape, np.nan), UNSEEN)


def _estimate(*inputs: Value, recipe: Recipe) -> Value:
    """A node of its own, so that it costs nothing unless J uses it."""
    with contextlib.suppress(*FAILURES):
        return np.float64(recipe.problem.solve(*recipe.split(inputs)).report[1])
    return np.float64(np.nan)


def _matrix(result: Value, split: Sequence[Any], problem: Problem, request: Wanted) -> Value:
    """The slopes, with a row for each entry of the result and a column for each wanted entry."""
    callback, *arrays = split
    blocks = problem.slopes(callback, request, result, *arrays)
    return np.concatenate(
        [np.reshape(block, (result.size, -1)) for block in blocks if np.size(block)], axis=1
    )


def find_slopes(packed: Value, inputs: Sequence[Value], recipe: Recipe, wanted: tuple[int, ...]) -> Value:
    problem, request, split = recipe.problem, recipe.request(inputs, wanted), recipe.split(inputs)
    if (columns := _count(inputs, wanted)) > MAX_SLOPES:
        raise LimitError(
            f"{problem.name} would need slopes by {columns:,} numbers, and the limit is {MAX_SLOPES:,}. "
            "Write the solver's steps in NumPy: backprop then handles any number of parameters."
        )
    with np.errstate(all="ignore"):
        slopes = _matrix(packed[:-1].reshape(recipe.shape), split, problem, request)
        state = (problem.count - 1,) if problem.state else ()
        if problem.integrates and (by := state + request.parameters):
            _refuse_jumps(inputs, recipe, wanted, slopes, may_jump(split[0], by))
    return slopes


def _refuse_jumps(
    inputs: Sequence[Value], recipe: Recipe, wanted: tuple[int, ...], slopes: Value, suspected: bool
) -> None:
    """A switch that moves with θ is harmless at a kink. At a jump it adds a term that the slopes lack."""
    random = np.random.default_rng(0)
    steps = {k: random.uniform(5e-6, 1e-5, np.shape(inputs[k])) * (np.abs(inputs[k]) + 0.01) for k in wanted}
    nudged = [[x + sign * steps[k] if k in steps else x for k, x in enumerate(inputs)] for sign in (-1, 0, 1)]
    changes = slopes * np.concatenate([np.ravel(steps[k]) for k in wanted])
    if recipe.problem.jumps([recipe.split(values) for values in nudged], changes, suspected):
        name = recipe.problem.name
        what = f"The gradient of {name} across a kink" if recipe.transforms else f"{name} across a jump"
        raise unsupported(
            f"{what} whose place depends on the parameters",
            "Split it into one call for each side, or smooth the change with special.expit.",
        )


def _slopes(packed: Value, *inputs: Value, recipe: Recipe, wanted: tuple[int, ...]) -> Value:
    with contextlib.suppress(Unseen):
        if packed[-1] != UNSEEN:
            return find_slopes(packed, inputs, recipe, wanted)
    return np.full((len(packed) - 1, _count(inputs, wanted)), np.nan)


def _find_curvatures(
    packed: Value, inputs: Sequence[Value], recipe: Recipe, wanted: tuple[int, ...]
) -> Value:
    """Record how the slopes are found, and differentiate that by each wanted entry in turn."""
    with Trace(), Trace() as trace, np.errstate(all="ignore"):
        inputs = [variable(x, trace) if k in wanted else x for k, x in enumerate(inputs)]
        result = linearised(computed(SOLVE, inputs, packed, recipe=recipe), wanted)[0]
        slopes = _matrix(result, recipe.split(inputs), recipe.problem, recipe.request(inputs, wanted))
        seed = variable(np.ones(slopes.shape), trace)
        product = pulled(slopes, seed, [inputs[k] for k in wanted]).node  # linear in the seed
        order, zeros = between([seed.node], walk([product], seed.node.serial)), np.zeros(slopes.shape)
        passes = [backprop(order, {product: (unit, None)}) for unit in np.eye(slopes.shape[1])]
    return np.stack([found.get(seed.node, zeros).reshape(-1) for found in passes], axis=1)


def _curvatures(packed: Value, *inputs: Value, recipe: Recipe, wanted: tuple[int, ...]) -> Value:
    """A row for each entry of the slopes, and a column for each wanted entry."""
    key, columns = b"".join(np.asarray(x).tobytes() for x in inputs), _count(inputs, wanted)
    if (found := recipe.latest.get(key)) is None:
        found = np.full(((len(packed) - 1) * columns, columns), np.nan)
        with contextlib.suppress(Unseen):
            if packed[-1] != UNSEEN:
                found = contextvars.Context().run(_find_curvatures, packed, inputs, recipe, wanted)
        recipe.latest.clear()
        recipe.latest[key] = found
    return found.copy()


def _through(slopes: Value, by: Sequence[Value], k: int, upstream: Value, mask: Value) -> Any:
    """The flow to `by[k]`, where `slopes` has a column for each entry of `by`."""
    start = _count(by, range(k))
    slopes = slopes[:, start : start + np.size(by[k])]
    slopes = slopes if mask is None else MASKED(slopes, mask.reshape(-1, 1))
    return (upstream.reshape(-1) @ slopes).reshape(np.shape(by[k])), None


class _Linearised(Op):
    """The inputs are the result, its slopes, and then what those slopes are by."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        return None if i < 2 else _through(inputs[1], inputs[2:], i - 2, upstream, mask)


class _Slopes(Op):
    """The inputs are the solve and its inputs. The curvatures count all that passes through the first."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        if i == 0:
            return None
        recipe, wanted = node.settings["recipe"], node.settings["wanted"]
        what, mend = (
            f"The gradient through {recipe.problem.name}",
            "Take differences of gd.grad for a Hessian.",
        )
        if out.shape[1] > MAX_CURVATURES:
            raise unsupported(f"{what}, with more than {MAX_CURVATURES} parameters,", mend)
        # Time, or the variable of integration, was recorded as data, which these two take as constant.
        ops = {step.op for program in recipe.programs for step in program.steps}
        limits = range(recipe.arrays - 2, recipe.arrays) if recipe.problem.integrates else ()
        if i - 1 not in wanted or (ops & {OPAQUE, SOLVE} and set(limits) & set(wanted)):
            raise unsupported(f"{what}, by the limits of this callback,", mend)
        by = [inputs[1 + k] for k in wanted]
        return _through(CURVATURES(*inputs, **node.settings), by, wanted.index(i - 1), upstream, mask)


class _Last(Op):
    def pull(self, i: int, node: Node, *_: Any) -> Any:
        name = node.settings["recipe"].problem.name
        raise unsupported(f"The Hessian through {name}", "Take differences of gd.hessian.")


SOLVE, ESTIMATE = _Last("solver", _solve), _Last("solver_error", _estimate)
SLOPES, CURVATURES = _Slopes("solver_slopes", _slopes), _Last("solver_curvatures", _curvatures)
SOLUTION = _Linearised("solution", lambda result, *rest, solver: result, formula="{0}")


def computed(op: Op, inputs: Sequence[Value], value: Any, shape: Any = None, /, **settings: Any) -> Any:
    """A step whose value we already have, or, with None and a shape, one that waits until it is asked for."""
    nodes = tuple(map(as_node, inputs))
    trace = functools.reduce(inner, [node.trace for node in nodes], None)
    return wrap(Node(op, nodes, settings, shape or value.shape, np.dtype(float), value, trace, here()))


def linearised(solve: Value, wanted: tuple[int, ...], slopes: Value = None) -> tuple[Value, Value]:
    """The result of a SOLVE, as a function of its wanted inputs, and its slopes, which wait if not given."""
    recipe, inputs = solve.node.settings["recipe"], [*map(wrap, solve.node.inputs)]
    result = solve[:-1].reshape(recipe.shape)
    if not wanted:
        return result, None
    shape = result.size, _count(inputs, wanted)
    slopes = computed(SLOPES, [solve, *inputs], slopes, shape, recipe=recipe, wanted=wanted)
    sources = [result, slopes, *(inputs[k] for k in wanted)]
    return computed(SOLUTION, sources, plain(result), solver=recipe.problem.name), slopes


def solution(problem: Problem, callback: Callback, *arrays: Value) -> Value:
    """The result for a callback that is already recorded: a tensor, if anything that went in is one."""
    inputs = [*arrays, *callback.parameters]
    if not holds_tensor(inputs):
        return problem.solve(callback, *arrays).result
    values = Callback(callback.programs, callback.values, callback.transforms)
    result, status, _ = problem.solve(values, *map(plain, arrays))
    recipe = Recipe(problem, callback.programs, len(arrays), np.shape(result), callback.transforms)
    wanted = tuple(k for k, x in enumerate(inputs) if holds_tensor(x) and is_differentiated(x.node))
    return linearised(computed(SOLVE, inputs, np.append(result, status), recipe=recipe), wanted)[0]
