"""One call from start to end: set up a run, hand it to the loop that suits its optimizer, and report."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..capture.nests import flatten
from ..errors import InputError, warn
from .balance import check_batches
from .batches import Sampler
from .checks import ConvergenceWarning, DivergenceError
from .course import Course, Position
from .default import Default
from .descent import descend
from .following import follow
from .layout import Vector
from .options import checked
from .problem import Problem
from .result import Fit
from .rules import GradientDescent, Rule
from .run import Run
from .searches import Search
from .seek import seek
from .starts import best_fit
from .stochastic import Automatic
from .streams import StreamSampler

EXPECTED = "minimum", "callback", "validation", "exhausted", "settled"  # ends that need no warning


def solve(cost: Callable[..., Any], theta: Any, **given: Any) -> Fit:
    """`minimize`, with every option given."""
    if isinstance(given["optimizer"], Default | Automatic):  # an earlier fit's choice, which may not suit
        given["optimizer"] = None
    before, options = theta if isinstance(theta, Fit) else None, checked(given)
    problem = Problem(cost, before.theta if before else theta, options)
    objective = problem.objective
    seed = before._course.sampler.seed if before and options["seed"] is None else options["seed"]
    sampler = objective.rows.sampler(options["batch_size"], options["sampling"], seed)
    if before and isinstance(sampler, StreamSampler):
        sampler.carry_on(before.history)

    def fit_from(start: Vector) -> Fit:
        course = _course(before, objective.region.clip(start), options["optimizer"], sampler)
        if not sampler.full:
            objective.try_start(course.at.theta)
            if not (before and before._is_of(cost, sampler)):  # then it has passed already
                check_batches(objective, course.at.theta, sampler)
        return _complete(Run(problem, course, lambda run: Fit(run, solve)))

    with np.errstate(all="ignore"):
        if options["starts"] is None:
            fit = fit_from(objective.function.start)
        else:
            fit = best_fit(fit_from, objective, options["starts"], sampler.seed)
    run = fit._run
    if run.status == "growing" or not (run.exact or fit.status in EXPECTED):
        warn(fit.reason, ConvergenceWarning)
    return fit


def inherited(options: Mapping[str, Any], before: Fit) -> dict[str, Any]:
    """The options of a call that starts from a fit, whose optimizer and batches it takes by default."""
    course, options = before._course, dict(options)
    if options["optimizer"] is None:
        options["optimizer"] = course.optimizer
    if options["batch_size"] is None and not course.sampler.full:
        options["batch_size"], options["sampling"] = course.sampler.batching
    return options


def _course(before: Fit | None, start: Vector, optimizer: Any, sampler: Sampler) -> Course:
    if isinstance(optimizer, Search) and not sampler.full:
        raise InputError(
            f"{type(optimizer).__name__} compares costs, so it needs all the data at each step. "
            "Leave out batch_size=, or use a rule such as gd.optim.Adam."
        )
    if optimizer is None and sampler.full:
        optimizer = Default()
    if before is None:
        return Course.begin(optimizer, sampler, start)
    course = before._course.copy()
    if optimizer is None and isinstance(course.optimizer, Automatic):
        optimizer = course.optimizer
    step, theta, state = course.at
    moved = not np.array_equal(start, before._flat)  # by new bounds
    kept = _same_kind(optimizer, course.optimizer)
    course.at = Position(step, theta if kept and not moved else start, state if kept else None)
    course.optimizer, course.sampler = optimizer, sampler
    return course


def _same_kind(new: Any, old: Any) -> bool:
    """Can `new` take over the state of `old`?"""
    if type(new) is not type(old) or not isinstance(new, Rule):
        return type(new) is type(old)
    return bool(flatten(new.init(np.zeros(1)))[1] == flatten(old.init(np.zeros(1)))[1])


def _complete(run: Run) -> Fit:
    loop = follow if run.problem.streamed else seek if isinstance(run.course.optimizer, Search) else descend
    try:
        run.open()
        loop(run)
        run.keep_best()
        fit = _judged(run)
    except BaseException as error:
        if run.course.at.step or isinstance(error, KeyboardInterrupt):
            run.status = "interrupted"
            error.fit = run.report(run)  # type: ignore[attr-defined]
            error.add_note("The run so far is this exception's `fit`; at a prompt, `sys.last_value.fit`.")
        raise
    finally:
        run.bar.close()
    if run.status == "diverged" or (run.status == "growing" and not run.exact):
        failure = DivergenceError(f"{fit.reason} The run so far is this error's `fit`.")
        failure.fit = fit
        raise failure
    return fit


def _judged(run: Run) -> Fit:
    fit, sampler = run.report(run), run.course.sampler
    if run.status is None and isinstance(run.course.optimizer, Rule):
        run.status = "diverged" if not math.isfinite(fit.cost) else "growing" if _grew(run, fit) else None
    if run.status != "diverged":
        # After batches of large data the Hessian could cost more than the run, so it waits to be asked for.
        fit._settle(verdict=sampler.full or run.objective.layout.size * sampler.rows <= 100_000)
    return fit


def _grew(run: Run, fit: Fit) -> bool:
    """Is the cost well above where it began, or has it turned to rise ever faster?"""
    course, rule = run.course, run.course.optimizer
    if not course.sampler.full:
        first = run.objective.cost(course.start)
        return fit.cost > first + abs(first)
    costs = fit.history.cost[:-1] if course.recorder.stride > 1 else fit.history.cost
    first = run.objective.cost(course.start) if run.resumed or run.callbacks else costs[0]  # J may be new
    rises, noise = np.diff(costs[-8:]), 1e6 * run.objective.noise(fit.cost)
    faster = len(rises) > 6 and rises[0] > noise and bool(np.all(np.diff(rises) > 0))
    plain = isinstance(rule, GradientDescent) and not rule.momentum  # momentum rises and falls by design
    return fit.cost > first + noise or (faster and plain)
