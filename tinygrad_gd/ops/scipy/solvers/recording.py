"""The user's call of a solver: run it, and record each path through the callback as the solver meets it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.graph import Node, Value, evaluate, walk
from ....core.op import CONSTANT, INPUT, LEAF, VARIABLE, as_node, holds_tensor
from ....core.table import Function
from ....core.tensor import wrap
from ....core.trace import assume, current, is_differentiated
from ...arithmetic import STOP_GRADIENT
from ...opaque import is_from_leaf
from ..calls import unsupported
from .callbacks import MAX_PATHS, Callback, Unseen
from .problems import Outcome, Problem
from .programs import bound, record, watching
from .reports import Report
from .solutions import ESTIMATE, SOLVE, Recipe, computed, find_slopes, linearised


class NeedsGraph(Exception):
    """The callback depends on a tensor after all."""


def _varies(nodes: Sequence[Node]) -> bool:
    return any(map(is_differentiated, nodes)) or any(n.op in (VARIABLE, LEAF, INPUT) for n in walk(nodes))


def _is_wanted(node: Node) -> bool:
    if current.get() is None:
        return is_from_leaf(node)
    return node.op is not CONSTANT and is_differentiated(node)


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


def _refuse_complex(problem: Problem, *values: Value) -> None:
    if any(map(np.iscomplexobj, values)):
        raise unsupported(f"{problem.name} with complex values", "Split them into real parts.")


class _Recorder(Callback):
    """A callback that has the user's function, and records each new path as the solver reaches it."""

    def __init__(self, function: Function, problem: Problem) -> None:
        super().__init__([], [])
        self.function, self.problem = function, problem
        self.nodes: list[Node] = []  # of the parameters
        self.numbers: dict[Any, int] = {}

    def number(self, node: Node) -> int:
        """Paths that each read `theta[0]` share one parameter."""
        shallow = node.op.name == "index" and len(node.inputs) == 1
        key = (node.inputs, node.settings["key"]) if shallow else node
        if key not in self.numbers:
            self.numbers[key] = len(self.nodes)
            self.nodes.append(node)
        return self.numbers[key]

    def missed(self, *point: Value) -> None:
        if len(self.programs) == MAX_PATHS:
            raise unsupported(
                f"{self.problem.name} with a callback that takes more than {MAX_PATHS} paths",
                "Keep its arguments inside NumPy's functions, and use np.where or np.interp for branches.",
            )
        program = record(self.function, point, self.problem.state, self.number)
        self.extend([program], [evaluate(node) for node in self.nodes[len(self.values) :]])
        _refuse_complex(self.problem, bound(program, self.values)(*point))


def solved(problem: Problem, function: Function, *arrays: Value) -> Outcome:
    """Solve, with a tensor as the result if anything that went in depends on one."""
    if not holds_tensor(arrays):
        try:
            return problem.solve(on_plain_values(function), *arrays)
        except NeedsGraph:
            pass
    _refuse_complex(problem, *arrays)
    given, recorder = [as_node(x) for x in arrays], _Recorder(function, problem)
    try:
        with np.errstate(all="ignore"):
            result, status, report = problem.solve(recorder, *map(evaluate, given))
    except Exception:
        for node in (*given, *recorder.nodes):  # if J catches this, what it does next holds for these values
            assume(node)
        raise
    packed = np.append(result, status)
    # Over an empty range, the solver has not called back at all.
    branches = not recorder.programs or any(
        step.op is None for program in recorder.programs for step in program.steps
    )
    while True:  # finding the slopes visits other points, and so may meet other paths
        inputs = (*given, *recorder.nodes)
        recipe = Recipe(problem, recorder.programs, len(given), np.shape(result))
        wanted = tuple(k for k, node in enumerate(inputs) if _is_wanted(node))
        early = branches and bool(wanted)  # with one path they can wait, and backprop may never ask
        try:
            slopes = find_slopes(packed, [*map(evaluate, inputs)], recipe, wanted) if early else None
            break
        except Unseen as unseen:
            recorder.missed(*unseen.args)
    solve = computed(SOLVE, [*map(wrap, inputs)], packed, recipe=recipe)
    int(solve[-1])  # a guard: the caller acts on the status
    result, slopes = linearised(solve, wanted, slopes)
    if early:
        bool(np.isnan(slopes).all())  # likewise: that is how a new path shows
    return Outcome(result.copy(), status, _guarded(report, recipe, inputs))


def _guarded(report: Any, recipe: Recipe, inputs: Sequence[Node]) -> Any:
    """The rest of what SciPy returned, in a form that can't go stale when the graph runs again."""
    if type(report) is not tuple:
        return Report(report, inputs) if isinstance(report, dict) else report
    parts = [Report(part, inputs) if isinstance(part, dict) else part for part in report]
    if recipe.problem.estimates:
        parts[1] = STOP_GRADIENT(
            computed(ESTIMATE, [*map(wrap, inputs)], np.float64(parts[1]), recipe=recipe)
        )
    return tuple(parts)
