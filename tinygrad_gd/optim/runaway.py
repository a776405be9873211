"""Costs with no minimum on the way that θ is going: an endless fall, a pole, or the edge of J's domain."""

from __future__ import annotations

import math

import numpy as np

from .layout import Vector
from .objective import Objective, Point


def runs_away(objective: Objective, point: Point, earlier: Vector, ended: bool = False) -> bool:
    """Does the cost fall, and never rise again, however far θ goes on the way that it has been going?

    Until the run has `ended`, a fall to some level is not enough, since a lower minimum may lie to one side.
    The whole cost must go.
    """
    enough = 1e3 * objective.noise(point.cost) if ended else (1 - 1e-9) * abs(point.cost)
    return any(_endless_fall(objective, point, way) > enough for way in (point.theta - earlier, point.theta))


def _endless_fall(objective: Objective, point: Point, way: Vector) -> float:
    """How far the cost falls along `way`; 0 if it ever rises."""
    costs = [point.cost]
    for distance in 10.0 ** np.array([0, 1, 2, 3, 4, 6, 8, 11, 14, 18, 24, 32, 48, 64]):
        theta = point.theta + distance * way
        if not np.array_equal(objective.region.clip(theta), theta):
            return 0.0
        cost = objective.trial_cost(theta)
        if cost == -math.inf or (cost == math.inf and len(costs) > 3):  # it has overflowed
            return costs[0] - min(cost, costs[-1])
        if cost > costs[-1] + objective.noise(costs[-1]):
            return 0.0
        costs.append(cost)
    # A hinge loss reaches its floor and stays there: that is a minimum.
    floor = objective.survey.kinked and not objective.survey.saturates and costs[-1] == costs[-2]
    return 0.0 if floor else costs[0] - costs[-1]


def at_pole(objective: Objective, point: Point, start: Vector, blur: float) -> bool:
    """Has the cost become so sharp that the last digits of θ, which change it by `blur`, decide it?

    Then only rounding keeps it from falling further, as when a variance shrinks onto one data point.
    """
    eps = objective.survey.eps
    if not blur > eps**0.25 * abs(point.cost):
        return False
    first, signs = objective.cost(start), np.random.default_rng(0).uniform(-8, 8, len(start))
    if not blur > eps**0.25 * abs(first - point.cost):
        return False
    at_start = abs(objective.trial_cost(objective.region.clip(start * (1 + eps * signs))) - first)
    return first - point.cost > 1e4 * at_start and blur > 1e4 * at_start


def at_edge(objective: Objective, point: Point, start: Vector) -> bool:
    """Is the cost very steep here, and undefined just beside θ?"""
    slope = objective.face(point).slope
    move = np.sign(slope) * np.abs(point.theta)
    steep = slope @ move > 100 * abs(objective.cost(start) - point.cost)
    beside = (objective.region.clip(point.theta + t * move) for t in (1e-3, -1e-3))
    return bool(steep) and any(objective.trial_cost(theta) == math.inf for theta in beside)
