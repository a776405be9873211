"""One run of an optimizer: where it is, when it must end, and who is watching. The loops share this."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..derivatives import grad
from ..errors import InputError
from .batches import Rows, Sampler
from .history import Recorder
from .layout import Vector
from .objective import Objective, Point
from .rules import Rule
from .verdict import Finding, examine


class Position(NamedTuple):
    """It is replaced in one piece, so an interruption never leaves half a step."""

    step: int
    theta: Vector
    state: Any


@dataclass
class Course:
    """All that a run has done. With this, another run goes on as if there had been no stop."""

    optimizer: Any
    sampler: Sampler
    at: Position
    start: Vector
    peak: Vector  # the largest that each parameter has been seen to be
    recorder: Recorder
    earlier: Vector  # θ at the last check
    checked: list[float] = field(default_factory=list)  # the full cost at each check
    validation: dict[int, float] = field(default_factory=dict)
    best: Vector | None = None  # on the validation data
    best_step: int = 0
    rescues: int = 0  # times that a search was stuck, and the verdict found a way down
    fallback: Any = None  # for the default on batches: the best θ so far, and its cost
    note: str = ""

    def copy(self) -> Course:
        shared = {id(x): x for x in (self.optimizer, *self.recorder.thetas)}
        return copy.deepcopy(self, shared)


class Progress:
    """What a callback is given: `step`, `epoch`, `theta`, and `cost` (on all the data, computed if read).

    Examples
    --------
    >>> rule = gd.optim.GradientDescent(lr=0.25)
    >>> gd.minimize(lambda x: x**2, 8, optimizer=rule, callback=lambda now: now.cost < 2).steps
    3
    """

    def __init__(self, run: Run) -> None:
        self._objective, self._flat = run.objective, run.answer()
        self.step = self.steps = run.course.at.step
        self.epoch = self.step // run.course.sampler.per_epoch
        self.theta = run.objective.layout.nest(self._flat)

    @property
    def cost(self) -> float:
        return self._objective.cost(self._flat)


@dataclass
class Run:
    objective: Objective
    course: Course
    end: int  # the step at which it must stop
    exact: bool  # and not before
    tol: float
    callbacks: Sequence[Callable[[Progress], Any]]
    callback_every: int
    validation: Rows | None
    patience: int
    progress: bool | None
    full_history: bool
    status: str | None = None  # set when the run is over
    point: Point | None = None  # the last point at which the full cost and gradient were computed
    bar: Any = None

    @property
    def going(self) -> bool:
        return self.status is None and self.course.at.step < self.end

    def answer(self) -> Vector:
        course, (_, theta, state) = self.course, self.course.at
        if course.best is not None and self.status == "validation":
            return course.best
        if isinstance(course.optimizer, Rule) and state is not None:
            return np.asarray(self.objective.region.clip(course.optimizer.answer(theta, state)), theta.dtype)
        return theta

    def examine(self, point: Point, stuck: bool = False) -> Finding:
        course = self.course
        course.peak = np.maximum(course.peak, np.abs(point.theta))
        point = point if point.theta.dtype == float else point._replace(theta=point.theta.astype(float))
        return examine(self.objective, point, course.start, course.peak, self.tol, stuck)

    def next_watch(self) -> int:
        """The next step at which a callback or the validation is due, or else the end."""
        step = self.course.at.step
        periods = [self.callback_every] if self.callbacks else []
        periods += [self.course.sampler.per_epoch] if self.validation else []
        return min([self.end, *[step + period - step % period for period in periods]])

    def watch(self) -> bool:
        """Show the run to those who are due to see it. Gives true if the user's code ran."""
        course, step = self.course, self.course.at.step
        if self.validation and step % course.sampler.per_epoch == 0:
            self.validate()
        if not self.callbacks or step % self.callback_every:
            return False
        with self.objective.doubting():
            for callback in self.callbacks:
                try:
                    stop = callback(Progress(self))
                except StopIteration:
                    stop = True
                if isinstance(stop, bool | np.bool_) and stop:
                    self.status = "callback"
        return True

    def validate(self) -> None:
        assert self.validation is not None
        course, theta, costs = self.course, self.answer(), self.course.validation
        cost = self.objective.cost(theta, self.validation.whole) - self.objective.region.penalty(theta)
        if not costs and not math.isfinite(cost):
            raise InputError(f"The validation cost is {cost} at the start. Check validation= for NaN.")
        if not costs or cost < costs[course.best_step]:
            course.best, course.best_step = theta, course.at.step
        costs[course.at.step] = float(cost)
        if course.at.step - course.best_step >= self.patience * course.sampler.per_epoch:
            self.status = "validation"

    def keep_best(self) -> None:
        """However the run ended, its answer is the θ that did best on the validation data."""
        if self.validation and self.status not in ("diverged", "growing", "callback", "validation"):
            self.validate()
            if not np.array_equal(self.answer(), np.asarray(self.course.best)):
                self.status = "validation"

    def tick(self, effort: float) -> None:
        """Move the progress bar. Unless asked for, it appears only on long runs that someone can see."""
        self.effort += effort
        if self.bar is None and (self.progress or (self.progress is None and self.effort > 500_000)):
            self.progress = False
            if self.asked or sys.stderr.isatty() or "ipykernel" in sys.modules:
                from tqdm.auto import tqdm

                total, done = self.end if self.exact else None, self.course.at.step
                self.bar = tqdm(total=total, initial=done, unit=" steps", leave=False)
        if self.bar is not None:
            if self.course.recorder.costs:
                self.bar.set_postfix_str(f"cost {self.course.recorder.costs[-1]:.6g}", refresh=False)
            self.bar.update(self.course.at.step - self.bar.n)

    def __post_init__(self) -> None:
        self.effort, self.asked = 0.0, self.progress

    def refuse_start(self, point: Point) -> InputError:
        """The error for a start at which the cost or the gradient is not finite."""
        objective = self.objective
        what = "The gradient is not finite" if math.isfinite(point.cost) else f"The cost is {point.cost}"
        if (objective.rows.plain or hasattr(objective.rows.columns[0], "iloc")) and (
            gap := objective.rows.first_gap()
        ):
            return InputError(f"{what}: there is NaN or infinity in {gap}. Drop or fill such rows.")
        if not objective.by_hand and not np.isfinite(point.gradient).all():
            grad(objective.function)(
                point.theta, objective.rows.whole
            )  # its warning names the op and the line
        return InputError(
            f"{what} at the starting point. Start where J is defined, and check its data for NaN."
        )


def is_check(step: int) -> bool:
    return next_check(step - 1) == step


def next_check(step: int) -> int:
    """Checks grow rarer, so they cost a vanishing share of a run. They don't depend on where it began."""
    check = 20
    while check <= step:
        check += check // 2
    return check
