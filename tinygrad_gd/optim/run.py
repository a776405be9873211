"""One run of an optimizer: where it is, when it must end, and who is watching. The loops share this."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..derivatives import grad
from ..errors import InputError
from .bar import Bar
from .course import Course
from .layout import Vector
from .objective import Point
from .problem import Problem
from .reasons import Status
from .rules import Rule
from .searches import Search
from .verdict import Finding, examine

if TYPE_CHECKING:
    from .result import Fit


class Progress:
    """What a callback is given: `step`, `epoch`, `theta`, and `cost` (on all the data, computed if read).

    Examples
    --------
    >>> rule = gd.optim.GradientDescent(lr=0.25)
    >>> gd.minimize(lambda x: x**2, 8, optimizer=rule, callback=lambda now: now.cost < 2).steps
    3
    """

    def __init__(self, run: Run) -> None:
        self._run, self._flat = run, run.answer()
        self.step: int = run.course.at.step
        self.epoch: int = self.step // run.course.sampler.per_epoch
        self.theta = run.objective.layout.nest(self._flat)

    @functools.cached_property
    def cost(self) -> float:
        return self._run.objective.cost(self._flat)

    def checkpoint(self) -> Fit:
        """The run so far, as a fit to pickle or to resume. It takes one pass over the data."""
        if "_run" not in vars(self) or self._run.course.at.step != self.step:
            raise InputError(
                f"The run has moved on from step {self.step}. Call checkpoint() in the callback."
            )
        frozen = copy.copy(self._run)
        frozen.course, frozen.status = frozen.course.copy(), "checkpoint"
        fit = frozen.report(frozen)
        fit._settle()
        return fit

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("step", "epoch", "theta", "cost")}


class Run:
    def __init__(self, problem: Problem, course: Course, report: Callable[[Run], Fit]) -> None:
        options, sampler = problem.options, course.sampler
        self.problem, self.course, self.report = problem, course, report
        self.objective, self.validation = problem.objective, problem.validation
        self.patience = options["patience"]
        self.callbacks: Any = options["callback"]
        self.callback_every = options["callback_every"]
        self.tol = options["tol"] or (1e-6 if sampler.full else 1e-3)
        self.resumed = course.at.step > 0

        asked = options["steps"] if options["epochs"] is None else options["epochs"] * sampler.per_epoch
        limit = options["max_steps"]
        if limit is None:
            limit = 10_000 if isinstance(course.optimizer, Search) else max(100_000, 100 * sampler.per_epoch)
        self.end = course.at.step + (limit if asked is None else asked)  # the step at which it must stop
        self.exact = asked is not None  # and not before

        known = self.exact and not (problem.streamed and options["epochs"])  # a stream's length is not
        self.bar = Bar(options["progress"], self.end if known else None)
        self.status: Status | None = None  # set when the run is over
        self.point: Point | None = None  # the last at which the full cost and gradient were computed

    def open(self) -> None:
        """Forget costs from before a stop that no longer hold, as on new data. Validate the start."""
        course, objective = self.course, self.objective
        if course.checked and not objective.agree(objective.cost(course.earlier), course.checked[-1]):
            course.checked = []
        if course.best is not None and not (
            self.validation
            and objective.agree(self._held_out(course.best), course.validation[course.best_step])
        ):
            course.validation, course.best = {}, None
        if self.validation and not course.validation:
            self.validate()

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
        with self.objective.tiers.doubting():
            for callback in self.callbacks:
                try:
                    stop = callback(Progress(self))
                except StopIteration:
                    stop = True
                if isinstance(stop, bool | np.bool_) and stop:
                    self.status = "callback"
        return True

    def _held_out(self, theta: Vector) -> float:
        assert self.validation is not None
        return float(self.objective.cost(theta, self.validation.whole) - self.objective.region.penalty(theta))

    def validate(self) -> None:
        course, theta, costs = self.course, self.answer(), self.course.validation
        cost = self._held_out(theta)
        if not costs and not math.isfinite(cost):
            raise InputError(f"The validation cost is {cost} at the start. Check validation= for NaN.")
        if not costs or cost < costs[course.best_step]:
            course.best, course.best_step = theta, course.at.step
        costs[course.at.step] = cost
        if course.at.step - course.best_step >= self.patience * course.sampler.per_epoch:
            self.status = "validation"

    def keep_best(self) -> None:
        """However the run ended, its answer is the θ that did best on the validation data."""
        if self.validation and self.status not in ("diverged", "growing", "callback", "validation"):
            self.validate()
            if not np.array_equal(self.answer(), np.asarray(self.course.best)):
                self.status = "validation"

    def tick(self, effort: float) -> None:
        self.bar.move(self.course, effort)

    def refuse_start(self, point: Point) -> InputError:
        """The error for a start at which the cost or the gradient is not finite."""
        objective = self.objective
        what = "The gradient is not finite" if math.isfinite(point.cost) else f"The cost is {point.cost}"
        if gap := objective.rows.first_gap():
            return InputError(f"{what}: there is NaN or infinity in {gap}. Drop or fill such rows.")
        if not objective.by_hand and not np.isfinite(point.gradient).all():
            grad(objective.function)(point.theta, objective.rows.whole)  # its warning names the op and line
        mend = "off the pole or the edge" if math.isfinite(point.cost) else "where J is defined"
        return InputError(f"{what} at the starting point. Start {mend}, and check J's data for NaN.")
