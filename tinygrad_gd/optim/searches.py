"""Methods that choose how far to go by trying: each picks a direction, and one line search does the rest."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .checks import count
from .constraints import Face
from .curvature import estimate_diagonal, scale_of, spans
from .layout import Vector
from .objective import Objective, Point


class Search:
    """A method that may ask for the cost anywhere. Its state is plain data, which `advance` edits."""

    def init(self, objective: Objective, point: Point) -> Any:
        raise NotImplementedError

    def advance(self, objective: Objective, point: Point, state: Any) -> Point | None:
        """A better point, or None if it can find none."""
        raise NotImplementedError


def line_search(objective: Objective, point: Point, face: Face, direction: Vector) -> Point | None:
    """A point along `direction` where the cost has fallen and the slope has eased: Wolfe's conditions."""
    short, long, t, found = 0.0, math.inf, 1.0, None
    for _ in range(60):
        free = point.theta + t * direction
        theta = np.clip(free, face.low, face.high)
        fall = face.slope @ (theta - point.theta)  # what a straight line would give
        if np.array_equal(theta, point.theta) or long - short < 1e-3 * short:
            break
        trial = objective.trial(theta) if fall < 0 else Point(theta, math.inf, point.gradient)
        change, easing = trial.cost - point.cost, (trial.gradient - point.gradient) @ (theta - point.theta)
        blurred = abs(change) <= objective.noise(point.cost)  # then only the slope can tell
        if easing <= -1.5 * fall if blurred else change <= 1e-4 * fall:
            if easing >= -0.1 * fall or not np.array_equal(theta, free):
                return trial
            short, found = t, found if blurred else trial
            t = 4 * t if long == math.inf else (short + long) / 2
        else:  # go to the bottom of the parabola through what we know
            share = float(np.clip(-fall / (2 * (change - fall)), 0.1, 0.5)) if change > fall else 0.5
            long, t = t, (short + t) / 2 if short else t * share
    return found


def first_rate(point: Point, slope: Vector, metric: Vector | float = 1.0) -> float:
    """A rate to try when nothing is known: it would use up the cost, or move θ by its own size."""
    move = np.max(np.abs(point.theta)) or 1.0
    rate = move / np.max(np.abs(slope * metric))
    return float(min(rate, abs(point.cost) / (slope @ (slope * metric)) or rate))


def settled(objective: Objective, old: Point, new: Point) -> bool:
    """Is this step lost in the rounding of the cost, and tiny beside θ?"""
    blurred = old.cost - new.cost <= objective.noise(old.cost)
    moved = np.abs(new.theta - old.theta)
    return blurred and bool(np.max(moved) <= objective.survey.eps**0.6 * np.max(np.abs(old.theta)))


@dataclass
class Memory:
    pairs: list[tuple[Vector, Vector]] = field(default_factory=list)  # steps s, and changes of gradient y
    inverse: Vector | None = None  # of the Hessian, which BFGS keeps in their place
    rate: float = 0.0
    metric: Any = 1.0
    steps: int = 0
    earlier: float = math.inf  # the cost some steps ago
    blurred: int = 0  # steps in a row that the cost could not tell apart


@dataclass
class LineSearch(Search):
    """Steepest descent with no rate to choose.

    ::

        θ ← θ − t g,   with t such that   J(θ − t g) ≤ J(θ) − 10⁻⁴ t ‖g‖²   and   ∇J(θ − t g) · g ≤ 0.9 ‖g‖²

    The first t that it tries is sᵀy / yᵀy, from the last step s and the change y that it made in g.

    Examples
    --------
    >>> print(gd.minimize(lambda x: x**2 - 4 * x, 10, optimizer=gd.optim.LineSearch()).theta.round(9))
    2.0
    """

    def init(self, objective: Objective, point: Point) -> Memory:
        return Memory()

    def advance(self, objective: Objective, point: Point, state: Memory) -> Point | None:
        face = objective.face(point)
        if not face.slope.any() or state.blurred > 20:
            return None
        state.rate = state.rate or first_rate(point, face.slope, state.metric)
        direction = self.direction(face, state)
        direction[face.blocks(point.theta, direction)] = 0
        new = line_search(objective, point, face, direction)
        if new is None and (state.pairs or state.inverse is not None):  # forget, and try steepest descent
            state.pairs, state.inverse, state.rate = [], None, 0.0
            return self.advance(objective, point, state)
        if new is None or settled(objective, point, new):
            return None
        state.steps += 1
        state.blurred = state.blurred + 1 if point.cost - new.cost <= objective.noise(point.cost) else 0
        s, y = new.theta - point.theta, (new.gradient - point.gradient) * face.free
        if s @ y > 0 and (rate := s @ y / (y @ (y * state.metric))) < math.inf:
            state.rate = rate
            self.learn(s, y, state)
        return new

    def direction(self, face: Face, state: Memory) -> Vector:
        return np.asarray(-state.rate * state.metric * face.slope)

    def learn(self, s: Vector, y: Vector, state: Memory) -> None:
        pass


@dataclass
class LBFGS(LineSearch):
    """Limited-memory BFGS (Nocedal, 1980): curvature from the last `memory` steps, in space linear in θ.

    ::

        H ← (I − ρ s yᵀ) H (I − ρ y sᵀ) + ρ s sᵀ,   ρ = 1 / yᵀs,   for each stored step s and its y = Δg
        θ ← θ − t H g,   with t from the line search

    H starts as a multiple of I, or from the Hessian's diagonal if that is very uneven and the run is slow.

    Examples
    --------
    >>> valley = lambda t: (1 - t[0]) ** 2 + 100 * (t[1] - t[0] ** 2) ** 2
    >>> gd.minimize(valley, [-1.2, 1], optimizer=gd.optim.LBFGS()).theta.round(6)
    array([1., 1.])
    """

    memory: int = 12

    def __post_init__(self) -> None:
        count("memory", self.memory)

    def advance(self, objective: Objective, point: Point, state: Memory) -> Point | None:
        if state.steps in (40, 200, 1000, 5000):
            self._rescale(objective, point, state)
        new = super().advance(objective, point, state)
        if new is None and state.steps < 40 and self._rescale(objective, point, state):
            state.steps = 41
            return super().advance(objective, point, state)
        return new

    def _rescale(self, objective: Objective, point: Point, state: Memory) -> bool:
        metric = scale_of(estimate_diagonal(objective, point)) ** -2.0
        change = metric / state.metric
        if uneven := bool(np.max(change) > 1e3 * np.min(change)):
            state.metric, state.pairs, state.rate, state.blurred = metric, [], 1.0, 0
        return uneven

    def direction(self, face: Face, state: Memory) -> Vector:
        pairs = state.pairs if face.free.all() else [(s * face.free, y * face.free) for s, y in state.pairs]
        curved = [(s, y, 1 / sy) for s, y in pairs if (sy := s @ y) > 0]
        q, shares = -face.slope, []
        for s, y, rho in reversed(curved):
            shares.append(rho * (s @ q))
            q = q - shares[-1] * y
        q = q * (state.rate * state.metric)
        for s, y, rho in curved:
            q = q + (shares.pop() - rho * (y @ q)) * s
        return np.asarray(q)

    def learn(self, s: Vector, y: Vector, state: Memory) -> None:
        state.pairs = [*state.pairs, (s, y)][-self.memory :]


@dataclass
class BFGS(LineSearch):
    """The same update on a whole matrix. It keeps converging at kinks (Lewis and Overton, 2013)."""

    def init(self, objective: Objective, point: Point) -> Memory:
        return Memory(metric=spans(objective, point) ** 2 / (abs(point.cost) or 1))

    def advance(self, objective: Objective, point: Point, state: Memory) -> Point | None:
        if state.steps % (50 + 4 * len(point.theta)) == 0:  # at kinks it can creep on for ever
            if state.steps and state.earlier - point.cost <= 1e-9 * abs(point.cost):
                return None
            state.earlier = point.cost
        return super().advance(objective, point, state)

    def direction(self, face: Face, state: Memory) -> Vector:
        if state.inverse is None:
            return super().direction(face, state)
        return np.asarray(-(state.inverse @ face.slope) * face.free)

    def learn(self, s: Vector, y: Vector, state: Memory) -> None:
        # A first step across a kink would suggest a far smaller start, from which BFGS recovers slowly.
        inverse = max(state.rate, 0.1) * np.diag(state.metric) if state.inverse is None else state.inverse
        image, rho = inverse @ y, 1 / (s @ y)
        half = np.outer(s, rho * (1 + rho * (y @ image)) / 2 * s - rho * image)
        state.inverse = inverse + half + half.T
