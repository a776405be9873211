"""One step of an update rule, in NumPy. `native` traces the same `apply`, to take many steps at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..capture.nests import flatten, unflatten
from ..core.graph import Value
from ..errors import InputError
from .constraints import Region
from .course import Position
from .objective import Point
from .rules import Rule
from .run import Run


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
