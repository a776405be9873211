"""The loop for update rules on arrays: run to the next check or callback, look at the run, and go on."""

from __future__ import annotations

import numpy as np

from .course import is_check, next_check
from .native import Native
from .run import Run
from .runaway import runs_away
from .stochastic import Automatic, finish, prepare


def descend(run: Run) -> None:
    course, rule, native = run.course, prepare(run), Native(run)
    automatic = isinstance(rule, Automatic)
    while run.going:
        stop = run.next_watch()
        if automatic or not run.exact:
            stop = min(stop, next_check(course.at.step))
        native.advance(stop)
        step = course.at.step
        if isinstance(rule, Automatic):
            rule.review(run)
        if run.status is None and run.watch():
            native.doubt()
        if run.status is None and not run.exact and is_check(step) and step >= course.sampler.per_epoch:
            _check(run)
    native.confirm()
    if automatic and run.status == "jitter":
        finish(run)


def _check(run: Run) -> None:
    """End the run if the full cost has converged, or never will."""
    course, objective = run.course, run.objective
    point, costs = objective.point(run.answer()), course.checked
    if not costs:
        costs.append(objective.cost(course.start))
    costs.append(point.cost)
    course.peak = np.maximum(course.peak, np.abs(point.theta))
    gain, noise = costs[-2] - costs[-1], objective.noise(point.cost)
    if abs(gain) <= 1e-3 * abs(costs[0] - costs[-1]) + noise:  # while it falls fast, it is not there yet
        # The default rule leaves the rest to a search on all the data.
        status = "jitter" if isinstance(course.optimizer, Automatic) else run.examine(point).status
        run.status, run.point = None if status == "unfinished" else status, point
    if run.status is None and gain > 0 and runs_away(objective, point, course.earlier):
        run.status = "unbounded"
    if run.status is None and len(costs) > 5 and not min(costs[-4:]) < min(costs[:-4]) - noise:
        if costs[-1] > costs[0] and costs[-1] - costs[0] > 2 * abs(costs[-3] - costs[0]) + noise:
            run.status = "growing" if costs[-1] - costs[0] > abs(costs[0]) else None
        elif max(costs) - min(costs) <= noise:
            run.status = "plateau" if np.array_equal(point.theta, course.start) else None
        elif min(costs[-4:]) > min(costs[:-4]) + noise or np.array_equal(point.theta, course.earlier):
            run.status = "jitter"
    course.earlier = point.theta
