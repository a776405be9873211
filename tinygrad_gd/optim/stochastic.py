"""What `minimize` does when it is given batches and no optimizer: it picks a rate, and decays it."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.graph import Value
from .bar import Bar
from .batches import Sampler
from .course import Course, is_check
from .curvature import decompose, scale_of
from .default import Default
from .layout import Vector
from .objective import Objective
from .rules import Adam, Rule
from .run import Run
from .seek import seek
from .steps import apply

SAMPLE = 4096  # rows on which rates are compared and curvature is measured
FEW = 100  # parameters, for which the Hessian is worth forming
PILOT = 30  # steps that each rate is tried for


@dataclass
class Whitened(Rule):
    """θ ← θ − rate / (1 + rate · t / 4) · H⁻¹ g. H⁻¹ makes all directions alike; then 1/t is best."""

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        return theta - self._decayed(state, step) * (state["inverse"] @ gradient), state

    def gain(self, state: Any, step: Value) -> Value:
        return self._decayed(state, step) * state["diagonal"]

    def _decayed(self, state: Any, step: Value) -> Value:
        return state["rate"] / (1 + state["rate"] * step / 4)


@dataclass
class Paced(Rule):
    """Adam in units of each parameter's scale, at rate / √(1 + t / 500)."""

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        move, moments = Adam(1.0, eps=1e-100).update(0 * theta, gradient, state["moments"], step)
        return theta + self._decayed(state, step) * move, {**state, "moments": moments}

    def gain(self, state: Any, step: Value) -> Value:
        return self._decayed(state, step) * Adam(1.0, eps=1e-100).gain(state["moments"], step)

    def _decayed(self, state: Any, step: Value) -> Value:
        return state["rate"] * state["units"] / np.sqrt(1 + step / 500)


@dataclass
class Automatic(Rule):
    """The better of `Whitened` and `Paced` in short trials. Whenever the full cost rises, the rate is cut."""

    rule: Rule
    label = "the default method"

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        return self.rule.update(theta, gradient, state, step)

    def gain(self, state: Any, step: Value) -> Value:
        return self.rule.gain(state, step)

    def review(self, run: Run) -> None:
        """At each check, and after a step that failed."""
        objective, course = run.objective, run.course
        (step, theta, state), (best, lowest) = course.at, course.fallback
        if not (run.status == "diverged" or is_check(step)):
            return
        sample = _sample(objective, course.sampler.size)
        if run.problem.streamed or run.resumed:  # the data may have changed since
            lowest = objective.cost(best, sample)
            course.fallback = best, lowest
        cost = math.inf if run.status else objective.cost(theta, sample)
        if not cost <= lowest + 0.1 * abs(lowest):  # worse than noise would explain: go back
            theta, state = best, {**state, "rate": state["rate"] / 4}
            if "moments" in state:
                state["moments"] = Adam().init(np.asarray(theta, float))
            run.status = run.status if state["rate"] < 1e-30 else None
        elif cost < lowest:
            course.fallback = theta, cost
            if "inverse" in state:
                state = {**state, **_whitening(objective, theta, sample, course.sampler.size)}
        elif "moments" in state:
            state = {**state, "rate": state["rate"] / 2}
        course.at = course.at._replace(theta=theta, state=state)


def prepare(run: Run) -> Rule:
    """The run's rule, chosen if there is none yet, and with its first state in place."""
    course = run.course
    if course.optimizer is None:
        _choose(run)
    rule: Rule = course.optimizer
    if course.at.state is None:
        theta = course.at.theta.astype(run.objective.layout.dtype)  # a search works in float64
        course.at = course.at._replace(theta=theta, state=rule.init(theta.copy()))
    return rule


def _choose(run: Run) -> None:
    objective, course = run.objective, run.course
    theta, size = course.at.theta, course.sampler.size
    sample = _sample(objective, size)
    point = objective.point(theta, sample)
    if not point.finite:
        raise run.refuse_start(point)
    trials: list[tuple[float, Rule, dict[str, Any]]] = []  # each with the cost that it reached

    def attempt(rule: Rule, **state: Any) -> float:
        trials.append((_pilot(run, rule, state, sample), rule, state))
        return trials[-1][0]

    def paced(rate: float, units: Vector) -> float:
        return attempt(Paced(), rate=rate, units=units, moments=Adam().init(np.zeros(len(theta))))

    whitened = math.nan  # the lowest cost that `Whitened` reaches, if it is tried
    if len(theta) <= FEW:
        whitening, first = _whitening(objective, theta, sample, size), min(1.0, size / len(theta))
        whitened = min(attempt(Whitened(), rate=first / k, **whitening) for k in (2, 10))
        if whitening["diagonal"].all():
            rows = objective.rows.sample
            cost = objective.cost(theta, rows.take(np.arange(size) % rows.count))
            paced(0.03, np.sqrt(whitening["diagonal"] * abs(cost)))
    units, last = np.full(len(theta), np.sqrt(np.mean(theta**2.0)) or 1.0, float), math.inf
    for k in range(12):  # down by factors of 5, until the cost falls and a lower rate does no better
        previous, last = last, paced(0.05 * 0.2**k, units)
        if last >= previous and previous < point.cost:
            break
    if not whitened <= min(cost for cost, *_ in trials):
        for k in range(1, 12):  # and up, for as long as that helps
            previous, last = last, paced(0.05 * 0.2**-k, units)
            if last >= previous:
                break
    _, rule, state = min(trials, key=lambda trial: trial[0])
    course.optimizer, course.fallback = Automatic(rule), (theta, point.cost)
    course.at = course.at._replace(state=state)


def finish(run: Run) -> None:
    """Batches leave noise in θ, and bias if J is not a mean. A few steps on all the data remove both."""
    objective, course, theta = run.objective, run.course, run.course.at.theta
    if run.validation or objective.cost(theta) != objective.cost(theta):  # not to be minimised, or random
        return
    last = Course.begin(Default(), Sampler(objective.rows.count, None, "ordered", None), theta)
    last.start, last.peak = course.start, course.peak
    ending = copy.copy(run)
    ending.course, ending.end, ending.status = last, 1000, None
    ending.callbacks, ending.bar = [], Bar(False, None)
    seek(ending)
    course.at = course.at._replace(theta=last.at.theta.astype(theta.dtype))
    course.note = f" It ended with {last.at.step:,} more steps on all the data."
    run.status, run.point = ending.status or "jitter", ending.point


def _sample(objective: Objective, size: int) -> Any:
    rows, wanted = objective.rows.sample, max(SAMPLE, size)
    return (
        rows.whole
        if rows.count <= wanted
        else rows.take(np.random.default_rng(0).choice(rows.count, wanted, False))
    )


def _whitening(objective: Objective, theta: Vector, sample: Any, size: int) -> dict[str, Vector]:
    """The inverse of a batch's typical Hessian. Bounds and l1 act on each parameter, so get its diagonal."""
    small = objective.on(sample)
    point = small.point(theta)
    hessian, rows = small.hessian(point), np.arange(min(size, small.rows.count))
    once, twice = (small.point(theta, small.rows.take(np.tile(rows, k))).gradient for k in (1, 2))
    summed = np.linalg.norm(twice) > 1.5 * np.linalg.norm(once)
    hessian = hessian * size / small.rows.count if summed else hessian
    if small.survey.kinked:  # kinks add up to a curvature that no Hessian shows: about E[g gᵀ] / E[cost]
        pairs = np.random.default_rng(0).integers(small.rows.count, size=(4 * len(theta) + 20, 2))
        _, costs, slopes = map(np.array, zip(*[small.point(theta, small.rows.take(pair)) for pair in pairs]))
        hessian = hessian + slopes.T @ slopes / (np.sum(np.abs(costs)) or 1) * (size / 2 if summed else 1)
    scale = scale_of(np.diag(hessian))
    values, vectors = decompose(hessian, scale, np.ones(len(theta), bool))
    largest = np.max(np.abs(values))
    if not largest > 0:
        return {"inverse": 0 * hessian, "diagonal": 0 * scale}
    diagonal, floor = 1 / (largest * scale**2), max(1e-10 * largest, -3 * values[0])
    inverse = (vectors / np.maximum(np.abs(values), floor)) @ vectors.T / np.outer(scale, scale)
    separate = objective.region.bounded or objective.region.l1 is not None
    return {"inverse": np.diag(diagonal) if separate else inverse, "diagonal": diagonal}


def _pilot(run: Run, rule: Rule, state: Any, sample: Any) -> float:
    objective, sampler, theta = run.objective, run.course.sampler, run.course.at.theta
    for rows in np.random.default_rng(0).integers(objective.rows.sample.count, size=(PILOT, sampler.size)):
        point = objective.trial(theta, objective.rows.sample.take(rows))
        if not point.finite:
            return math.inf
        theta, state = apply(rule, objective.region, theta, point.gradient, state, 0)
    return objective.trial(theta, sample).cost
