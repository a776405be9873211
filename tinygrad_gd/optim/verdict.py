"""Is this θ a minimum? Each test compares like with like, so the units of θ and of the cost don't matter.

1. The Newton step, which is the distance to where the gradient vanishes, must be small beside θ.
2. The cost must rise on both sides along the directions that are least curved, or not change at all.
3. At a kink there is no Newton step. There, zero must be a weighted mean of the gradients nearby.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from .curvature import DENSE, Spectrum, is_far, spans, spectrum
from .hull import MOST_AT_KINK, Hull
from .layout import Vector
from .objective import Objective, Point
from .reasons import Status
from .runaway import at_pole

LADDER = (1e-4, 1e-2, 0.1, 0.5, 0.97, 4, 30, 1e3, 1e6)  # how far probes go, relative to θ


class Finding(NamedTuple):
    status: Status | Literal["unfinished"]
    lower: Vector | None = None  # a θ with a lower cost, if one was seen


def examine(
    objective: Objective, point: Point, start: Vector, peak: Vector, tol: float, stuck: bool
) -> Finding:
    """Judge `point`. `peak` is the largest that each parameter has been; `stuck` says that no step helps."""
    theta, (slope, free, _, _) = point.theta, objective.face(point)
    if not point.finite or not free.any():
        return Finding("minimum" if point.finite else "unfinished")
    eps = objective.survey.eps
    tol = max(tol, math.sqrt(eps))
    if len(theta) > DENSE and not stuck and is_far(objective, point, tol * float(np.linalg.norm(peak))):
        return Finding("unfinished")
    curved = spectrum(objective, point)
    natural = np.fmin(np.sqrt(abs(point.cost) / curved.diagonal), 1)  # a move that changes the cost by itself
    spare = np.where(peak > 0, np.maximum(peak, natural), 1)
    size = np.where(np.abs(theta) > 1e-3 * spare, np.abs(theta), spare)
    magnitude = abs(point.cost) + curved.diagonal @ theta**2
    if not math.isfinite(magnitude):  # the curvature has overflowed
        return Finding("unfinished")
    grain = 4 * eps * np.abs(theta)
    if at_pole(objective, point, start, float(np.abs(slope) @ grain + curved.diagonal @ grain**2)):
        return Finding("unbounded")
    noise = 16 * objective.noise(point.cost) + 4 * eps * magnitude

    weak = np.abs(curved.values) <= 1e4 * eps * np.max(np.abs(curved.values))
    along, newton = curved.vectors.T @ (slope / curved.scale), _newton_step(curved, weak, slope)
    tilt = curved.vectors[:, weak] @ along[weak]  # the slope that no curvature answers
    reach = np.maximum(np.abs(theta), np.fmin(natural, peak))
    close = bool(np.all(np.abs(newton) <= tol * reach))
    if not close and np.all(np.abs(newton) <= tol * np.maximum(reach, tol * peak)):
        # Where θ and the cost both vanish, only the way that they have come gives a scale.
        close = bool(-slope @ newton <= tol**2 * abs(objective.cost(start) - point.cost))
    blur = (
        objective.noise(point.cost) + eps * math.sqrt(abs(point.cost) * magnitude) + eps**2 * 100 * magnitude
    )
    spent = -slope @ newton <= (100 if stuck else 1) * blur
    level = np.abs(tilt * curved.scale) @ size <= tol * abs(point.cost) + noise
    if not ((close or spent) and level):
        kinked, few = objective.survey.kinked, len(theta) <= DENSE
        kink = (stuck or kinked) if few else (stuck and kinked and len(theta) <= MOST_AT_KINK)
        return _at_kink(objective, point, size, tol, stuck) if kink else Finding("unfinished")

    flat, noise = 0, noise - slope @ newton  # what the Newton step would gain is within the tolerance
    hinged = objective.survey.kinked and not (objective.survey.saturates and abs(point.cost) < 1e-200)
    directions = _suspects(curved, weak, None if close else newton, tilt, bool(objective.by_hand))
    for direction in directions:
        direction = direction / np.max(np.abs(direction) / size)
        rises = []
        for side in direction, -direction:
            distance, lower = _probe(objective, point, side, noise)
            if lower is not None:
                return Finding(_kind(curved, weak, distance), lower)
            rises.append(distance)
        flat += min(rises) > 0.1
        if min(rises) < 1 and max(rises) > 100 and not (hinged and not slope @ direction):
            onward = direction if rises[0] > rises[1] else -direction  # the cost has levelled off this way
            return Finding("unbounded" if (theta - start) / size @ (onward / size) > 0.3 else "plateau")
    for vector in curved.vectors[:, weak].T[: 0 if weak.all() else 4]:  # the way down may be a curve
        move = 1e-2 * vector / curved.scale / np.max(np.abs(vector / curved.scale) / size)
        aside = objective.trial(objective.region.clip(theta + move))
        back = _newton_step(curved, weak, objective.face(aside).slope)
        if objective.trial_cost(lower := objective.region.clip(aside.theta + back)) < point.cost - noise:
            return Finding("saddle", lower)
    floor = hinged and point.cost == 0  # a hinge loss with nothing left to gain
    return Finding("plateau" if flat == len(directions) and weak.all() and not floor else "minimum")


def _newton_step(curved: Spectrum, weak: Vector, slope: Vector) -> Vector:
    firm = curved.vectors[:, ~weak]
    return np.asarray(-firm @ (firm.T @ (slope / curved.scale) / np.abs(curved.values[~weak])) / curved.scale)


def _suspects(
    curved: Spectrum, weak: Vector, newton: Vector | None, tilt: Vector, every: bool
) -> list[Vector]:
    """The directions in which the cost is most likely not to rise."""
    doubtful = curved.vectors[:, weak | (curved.values < 0)]
    scaled = list(curved.vectors.T[: 20 if every else min(max(doubtful.shape[1], 1), 4)])
    if doubtful.shape[1] > 1:
        scaled.append(doubtful @ np.random.default_rng(0).normal(size=doubtful.shape[1]))
    if doubtful.shape[1] > 4 and tilt.any():
        scaled.append(-tilt)
    return [vector / curved.scale for vector in scaled] + ([newton] if newton is not None else [])


def _probe(
    objective: Objective, point: Point, direction: Vector, noise: float
) -> tuple[float, Vector | None]:
    """How far along `direction` the cost first changes, and the θ there if it falls."""
    last = point.theta
    for distance in LADDER:
        theta = objective.region.clip(point.theta + distance * direction)
        if np.array_equal(theta, last):  # a bound is in the way
            return 1.0, None
        cost, last = objective.trial_cost(theta), theta
        if cost < point.cost - noise:
            return distance, theta
        if cost > point.cost + noise and (cost < math.inf or distance < 10):  # far out, it may just overflow
            return distance, None
    return math.inf, None


def _kind(curved: Spectrum, weak: Vector, distance: float) -> Status:
    falling = (curved.values < 0) & ~weak
    if distance > 0.1:
        return "plateau"
    return "maximum" if falling.all() else "saddle"


def _at_kink(objective: Objective, point: Point, size: Vector, tol: float, stuck: bool) -> Finding:
    """Gather gradients within `tol` of θ until a mean of them vanishes, or points the way down."""
    face, units = objective.face(point), np.maximum(spans(objective, point), size)
    tries = 4 * len(size) + 20
    hull, small = Hull(face.slope * units, tries + 1), objective.survey.eps ** (1 / 3 if stuck else 0.45)
    for _ in range(tries):
        shortest = hull.shortest
        if np.linalg.norm(shortest) <= small * hull.longest:
            # The sides of a kink are alike. A narrow valley's walls are far steeper, and hide its slope.
            is_kink = objective.survey.kinked or hull.longest <= 1e3 * np.linalg.norm(face.slope * units)
            return Finding("minimum" if is_kink else "unfinished")
        move = -shortest * units
        move *= tol / np.max(np.abs(move) / size)
        near = objective.trial(np.clip(point.theta + move, face.low, face.high))
        if near.cost < point.cost + shortest / units @ move / 10 - objective.noise(point.cost):
            return Finding("unfinished", _onwards(objective, near, move))
        gradient = (near.gradient - point.gradient + face.slope) * face.free
        if not near.cost - point.cost <= 10 * (np.abs(gradient) + np.abs(face.slope)) @ (tol * size):
            break  # a jump, not a kink
        hull.add(gradient * units)
    return Finding("unfinished")


def _onwards(objective: Objective, point: Point, move: Vector) -> Vector:
    """Follow a way down from a kink in ever longer steps, for as long as the cost falls."""
    theta, cost = point.theta, point.cost
    for power in range(40):
        further = objective.region.clip(theta + 2.0**power * move)
        if not (lower := objective.trial_cost(further)) < cost:
            break
        theta, cost = further, lower
    return theta
