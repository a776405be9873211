"""The loop for update rules. One function takes a step; `native` runs the same function many at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..capture.nests import flatten, unflatten
from ..core.graph import Value
from ..errors import InputError
from .constraints import Region
from .objective import Point
from .rules import Rule
from .run import Position, Run, is_check, next_check
from .verdict import runs_away


def apply(rule: Rule, region: Region, theta: Value, gradient: Value, state: Any, step: Value) -> Any:
    """The rule's update, then the proximal step for l1, then the bounds."""
    result = rule.update(theta, gradient, state, step)
    if type(result) is not tuple or len(result) != 2 or np.shape(result[0]) != theta.shape:
        raise InputError(f"{type(rule).__name__}.update must return (theta, state), with θ in its old shape.")
    new, state = result
    if region.l1 is not None:
        new = region.shrink(new, rule.gain(state, step))
    return region.clip(new if new.dtype == theta.dtype else new.astype(theta.dtype)), state


def take_step(run: Run) -> None:
    objective, course, (step, theta, state) = run.objective, run.course, run.course.at
    sampler, rule = course.sampler, course.optimizer
    batch = objective.rows.whole if sampler.full else objective.rows.take(sampler.batches(step)[0])
    cost, gradient = objective.value_and_gradient(theta, batch)
    cost = float(cost + objective.region.penalty(theta))
    if callable(getattr(rule, "lr", None)) and not 0 <= rule.rate(step) < math.inf:
        raise InputError(f"The schedule gave the rate {rule.rate(step)} at step {step}. Keep it positive.")
    leaves, structure = flatten(state)  # a rule that edits its arguments must not edit our history
    state = unflatten(structure, [x.copy() if isinstance(x, np.ndarray) else x for x in leaves])
    new, state = apply(rule, objective.region, theta.copy(), np.array(gradient), state, step)
    if not (math.isfinite(cost) and np.isfinite(gradient).all() and np.isfinite(new).all()):
        point = Point(theta, cost, gradient)
        if not point.finite and (not step or not objective.point(course.start, batch).finite):
            raise run.refuse_start(point._replace(theta=course.start))
        run.status = "diverged"
        return
    course.recorder.add(step, cost, theta)
    course.at = Position(step + 1, new, state)
    run.tick(objective.survey.effort)


def descend(run: Run, native: Any) -> None:
    course, rule = run.course, run.course.optimizer
    if course.at.state is None:
        course.at = course.at._replace(state=rule.init(course.at.theta.copy()))
    reviewed = hasattr(rule, "review")
    while run.going:
        stop = run.next_watch()
        if reviewed or not run.exact:
            stop = min(stop, next_check(course.at.step))
        native.advance(stop)
        step = course.at.step
        if reviewed and (run.status == "diverged" or is_check(step)):
            rule.review(run)
        if run.status is None and run.watch():
            native.doubt()
        if run.status is None and not run.exact and is_check(step) and step >= course.sampler.per_epoch:
            _check(run)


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
        status = "slowed" if hasattr(course.optimizer, "review") else run.examine(point).status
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
