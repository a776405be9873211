"""Take many steps of a rule at a time: trace one whole step, batch and update included, and loop it natively.

J is not assumed to be pure. It is compiled only once a step has left all that it reaches unchanged and two
traces of it match, and it is traced again after callbacks and at the end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..capture.nests import flatten, unflatten
from ..capture.reach import Snapshot
from ..core.graph import Value, evaluate
from ..core.op import as_node, as_tensor
from ..core.trace import current
from ..derivatives.recording import is_input, record
from ..errors import warn
from .course import Position
from .layout import Vector
from .run import Run
from .steps import apply, take_step
from .tables import Tables
from .tiers import COMPILE_EFFORT
from .tracing import value_and_gradient

SLICE = 40_000_000  # about this many arithmetic operations run between chances for Ctrl-C
ORDER = 2**17  # row numbers that a slice can be given
BRANCHES = 4


def _step(run: Run, tables: Tables) -> Callable[..., Any]:
    """One step, as a function of (state, fixed) that gives the next state. The first two items are logged."""
    objective, rule = run.objective, run.course.optimizer

    def step(state: Any, order: Value, first: Value, columns: Any) -> Any:
        _, _, theta, number, memory = state
        if order is not None:
            rows = order[number - first]
            arrays, form = flatten(columns)
            columns = tables.dressed(unflatten(form, [array[rows] for array in arrays]))
        cost, gradient = value_and_gradient(
            objective.function, theta, unflatten(objective.rows.structure, columns)
        )
        if tables.labels_used:
            raise TypeError("the cost reads the labels of its rows")
        cost = cost + objective.region.penalty(theta)
        new, memory = apply(rule, objective.region, theta.copy(), gradient.copy(), memory, number)
        # A step that fails one of these guards is taken again in NumPy, which says what is wrong.
        _expect(np.isfinite(cost + np.sum(new + gradient if objective.region.bounded else new)))
        if callable(getattr(rule, "lr", None)):
            _expect(np.logical_not(rule.rate(number) < 0))
        (old, structure), (leaves, same) = flatten(state), flatten((cost, theta, new, number + 1, memory))
        if structure != same:
            raise TypeError("the rule's state changes its structure")
        return [as_tensor(x).astype(like.dtype) for x, like in zip(leaves, old)]

    return step


def _code_of(rule: Any) -> Iterator[Any]:
    """The user's code in a rule: their own class, a schedule, or either inside one of ours."""
    yield from (rule, getattr(rule, "update", None))
    for part in getattr(rule, "rule", None), getattr(rule, "lr", None):
        if part is not None:
            yield from _code_of(part)


def _snapshot(run: Run) -> Snapshot:
    return Snapshot(run.objective.function, *_code_of(run.course.optimizer))


class ImpureError(Exception):
    """A step changes what it reaches, or two traces of it differ."""


class Traced:
    """One path through the step, for one size of batch."""

    def __init__(self, run: Run, tables: Tables, arguments: tuple[Any, ...]) -> None:
        from ..compiler import Loop

        self.step, self.arguments = _step(run, tables), arguments
        snapshot = _snapshot(run)  # a branch may be impure, though the steps so far were not
        self.recording = record(self.step, arguments)
        if not (snapshot.untouched() and self.holds()):
            raise ImpureError
        if tables.tables:  # J may also go by the kind of index, or by its name
            objective, (state, order, *_) = run.objective, arguments
            cost = objective.point(state[2], objective.rows.take(order[0])).cost
            if not abs(evaluate(self.recording.outputs[0]) - cost) <= 100 * objective.noise(cost):
                raise TypeError("the cost differs on pandas' own tables")
        self.loop = Loop(self.recording.inputs, self.recording.outputs, self.recording.guards, logged=2)

    def holds(self) -> bool:
        try:
            return self.recording.matches(record(self.step, self.arguments))
        except Exception:
            return False


class Native:
    """Takes steps natively where it can and where that pays, and in NumPy otherwise."""

    def __init__(self, run: Run) -> None:
        objective = run.objective
        often = bool(run.callbacks) and run.callback_every < 50  # tracing after each would cost too much
        self.run, self.allowed = run, objective.tiers.compile is not False and not often
        # A table's arrays may be copies, which would miss a callback's edits.
        self.allowed &= objective.rows.plain or not (run.course.sampler.full or run.callbacks)
        self.allowed &= not (objective.rows.stored and run.course.sampler.full)  # its passes are native
        self.traced: dict[int, list[Traced]] = {}  # by the size of a batch
        self.orders: dict[int, Vector] = {}
        self.pure = False  # has a step in NumPy left all that it reaches unchanged?
        self.watched = False  # and has one done so since the last trace?
        self.builds, self.reach = 0, ORDER  # traces so far, and the steps that the next slice may try
        self.waited = self.saved = 0.0  # the effort spent in NumPy, and spared by native code
        try:
            self.tables = Tables(objective.rows.columns if self.allowed else [])
        except TypeError:
            self.allowed = False

    def advance(self, stop: int) -> None:
        run = self.run
        while run.status is None and run.course.at.step < stop:
            if self.pure and self._slice(stop):
                continue
            if self.allowed and not self.pure and (run.objective.tiers.compile or self._pays()):
                snapshot = _snapshot(run)
                take_step(run)
                self.pure = self.allowed = self.watched = snapshot.untouched()
            else:
                take_step(run)
            self.waited += run.objective.survey.effort

    def doubt(self) -> None:
        """The user's code has run: drop what no longer says what J says."""
        self.traced = {size: [t for t in group if t.holds()] for size, group in self.traced.items()}

    def confirm(self) -> None:
        if not all(group[0].holds() for group in self.traced.values() if group):
            warn(
                "The cost changed during the run in a way that the compiled steps missed. Pass compile=False."
            )

    def _pays(self) -> bool:
        run, effort = self.run, self.run.objective.survey.effort
        ahead = (run.end - run.course.at.step) * effort if run.exact and self.builds < 2 else 0
        earned = max(ahead, self.waited) > (COMPILE_EFFORT + 4 * effort) * 2 ** max(self.builds - 2, 0)
        return bool(self.waited and earned) or self.saved > 4 * self.builds * (COMPILE_EFFORT + 4 * effort)

    def _slice(self, stop: int) -> bool:
        """Run some steps natively, if any trace holds here."""
        run, (step, theta, memory) = self.run, self.run.course.at
        objective, survey = run.objective, run.objective.survey
        sampler, recorder = run.course.sampler, run.course.recorder
        steps = min(stop - step, self.reach, SLICE // (survey.entries + 10 * (survey.nodes + len(theta))) + 1)
        order, size = None, 0
        if not sampler.full:
            batches = sampler.batches(step, min(steps, ORDER // sampler.size + 1))
            steps, size = batches.shape
            if size not in self.orders:
                self.orders[size] = np.zeros((ORDER // sampler.size + 1, size), np.int64)
            order = self.orders[size]
            order[:steps] = objective.rows.locate(batches)
        # The loop logs after every `every`-th step, and the history wants the steps that its stride divides.
        recorder.reserve(step + steps - 1)
        every = -step % recorder.stride + 1
        steps = steps if every == recorder.stride else min(steps, every)
        leaves, structure = flatten((np.float64(0), theta, theta, step, memory))
        state = [np.asarray(x)[()] for x in leaves]
        fixed: list[Value] = [] if order is None else [order]
        fixed += [np.int64(step), *flatten(self.tables.arrays)[0]]
        group = self.traced.setdefault(size, [])
        arguments = unflatten(structure, state), order, np.int64(step), self.tables.arrays
        for traced in self._paths(group, arguments):
            with sampler.drawing_ahead(step + steps if step + steps < run.end else step):
                done, after, (costs, thetas) = traced.loop.run(state, fixed, steps, every)
            self.reach = min(ORDER, 16 + 2 * (done if done < steps else self.reach))
            if done:
                _, _, theta, _, memory = unflatten(structure, after)
                recorder.extend(costs.tolist(), thetas)
                run.course.at, objective.tiers.compiled = Position(step + done, theta, memory), True
                self.saved += (done - 1) * survey.effort
                run.tick(done * survey.effort / 100)
                return True
        return False

    def _paths(self, group: list[Traced], arguments: tuple[Any, ...]) -> Iterator[Traced]:
        yield from group
        forced = self.run.objective.tiers.compile and self.builds < BRANCHES
        if not (forced or self._pays()):
            return
        if group and not self.watched:  # a new branch is watched in NumPy first, as the first one was
            self.pure = False
            return
        self.builds, self.watched = self.builds + 1, False
        try:
            if not all(map(is_input, flatten((arguments[0], arguments[3]))[0])):
                raise TypeError("the data or the rule's state is not all numbers")
            group[:] = [Traced(self.run, self.tables, arguments), *group[: BRANCHES - 1]]
        except Exception as error:  # NumPy will take the step, or fail at the user's own line
            self.pure = self.allowed = bool(group) and not isinstance(error, ImpureError)
            return
        yield group[0]


def _expect(flag: Value) -> None:
    """Have the graph check that `flag` is true whenever it runs, without working it out now."""
    trace = current.get()
    assert trace is not None and trace.root.guards is not None
    trace.root.guards.append((as_node(flag), np.True_))
