"""Newton's method and Gauss-Newton, damped by a trust region."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .constraints import Face
from .curvature import decompose, scale_of
from .layout import Vector
from .objective import Objective, Point
from .searches import Search


class Model:
    """The cost near θ, as slope · p + pᵀ B p / 2. For a sum of squares, B = factorᵀ factor = 2 JᵀJ."""

    def __init__(self, matrix: Vector, factor: Vector | None = None, age: int = 0) -> None:
        self.matrix, self.factor, self.age = matrix, factor, age  # the steps since it was exact
        self.last = math.inf  # the length of its last step, if the cost was too blurred to judge that
        self._free: Any = None

    @classmethod
    def at(cls, objective: Objective, point: Point, squares: bool, thrifty: bool) -> Model:
        found = objective.residuals(point) if squares else None
        if found is None or not np.isfinite(found[1]).all():
            quick = objective.quick_hessian(point) if thrifty else None
            return cls(objective.hessian(point) if quick is None else quick)
        factor = np.asarray(np.linalg.qr(math.sqrt(2) * np.asarray(found[1], float), "r"))
        return cls(factor.T @ factor, factor)

    def carried(self, s: Vector, y: Vector) -> Model | None:
        """The model after a step s that changed the gradient by y, by the BFGS formula."""
        image = self.matrix @ s
        if not (s @ y > 0 and s @ image > 0):
            return None
        return Model(
            self.matrix + np.outer(y, y / (s @ y)) - np.outer(image, image / (s @ image)), None, self.age + 1
        )

    def fall(self, slope: Vector, step: Vector) -> float:
        bend = step @ self.matrix @ step if self.factor is None else np.sum((self.factor @ step) ** 2)
        return float(-slope @ step - bend / 2)

    def step(self, theta: Vector, face: Face, scale: Vector, radius: float) -> tuple[Vector, bool]:
        """The best step within `radius` that leaves no bound outwards, and whether it is undamped."""
        free = face.free
        while True:
            values, vectors = self._directions(scale, free)
            along, whole = _damped(np.abs(values), vectors.T @ (face.slope / scale), radius)
            step = vectors @ along / scale
            blocked = face.blocks(theta, step)
            if not (blocked & free).any() or not (free & ~blocked).any():
                return step, whole and bool(np.all(values > 0))
            free = free & ~blocked

    def _directions(self, scale: Vector, free: Vector) -> tuple[Vector, Vector]:
        if free is not self._free:
            if self.factor is None or len(self.factor) < free.sum():
                (values, vectors), blur = decompose(self.matrix, scale, free), 1e-14
            else:  # forming JᵀJ would lose half the digits
                _, singular, inner = np.linalg.svd((self.factor / scale)[:, free], full_matrices=False)
                values, vectors, blur = singular**2, np.eye(len(free))[:, free] @ inner.T, 1e-22
            floor = blur * np.max(np.abs(values))
            values = np.where(values < -100 * floor, values, np.maximum(values, floor))
            self._free, self._found = free, (values, vectors)
        return self._found


def _damped(values: Vector, slope: Vector, radius: float) -> tuple[Vector, bool]:
    """p = −slope / (values + μ), with the least μ ≥ 0 that keeps ‖p‖ within about `radius`; and is μ zero?"""
    if not values.any():
        return -slope * radius / np.linalg.norm(slope), False
    damping = 0.0
    for _ in range(50):
        step = -slope / (values + damping)
        length = np.sqrt(step @ step)
        if not length > 1.1 * radius:
            break
        damping += float((length / radius - 1) / np.sum((step / length) ** 2 / (values + damping)))
    return step, not damping


@dataclass
class Trust:
    squares: bool  # use Gauss-Newton
    model: Model | None = None  # carried over from the last step
    radius: float = 0.0  # how far the model is trusted, in scaled units
    diagonal: Any = 0.0
    last: float = math.inf  # like `Model.last`, for the last model that was exact
    failures: int = 0
    slow: int = 0  # steps that gained little and were damped; after many, Newton and Gauss-Newton take turns


@dataclass
class Newton(Search):
    """Newton's method with exact second derivatives, damped so that it works from far away.

    ::

        θ ← θ − (|H| + μ D²)⁻¹ g

    |H| is the Hessian with each negative curvature made positive, and D² follows its diagonal, which takes
    out the units of θ. μ is the least damping that keeps the step in a region where the cost has been as
    predicted, and is 0 near a minimum.

    Parameters
    ----------
    thrifty : bool
        Spend fewer Hessians, as the default method does. A sum of squares uses 2 JᵀJ (Gauss-Newton), H comes
        from differences of gradients where that is as good and quicker, and it is carried from step to step
        by the BFGS formula for as long as it predicts well.

    Examples
    --------
    >>> fit = gd.minimize(lambda x: x**2 - 4 * x, 10, optimizer=gd.optim.Newton())
    >>> print(fit.theta.round(9), fit.steps)
    2.0 1
    """

    thrifty: bool = False

    def init(self, objective: Objective, point: Point) -> Trust:
        return Trust(self.thrifty)

    def advance(self, objective: Objective, point: Point, state: Trust) -> Point | None:
        face, carried, state.model = objective.face(point), state.model, None
        if not face.slope.any():
            return None
        if carried is not None and (new := self._step(objective, point, face, carried, state)):
            return new
        if self.thrifty and objective.survey.long and (quick := objective.quick_hessian(point)) is not None:
            return self._step(objective, point, face, Model(quick), state)
        # Gauss-Newton rests when it is slow, and near the end, where the verdict needs the Hessian anyway.
        ending = carried is not None and (carried.factor is None or min(carried.last, state.last) < math.inf)
        resting = ending or state.slow % 40 >= 20
        model = Model.at(objective, point, state.squares and not resting, self.thrifty)
        state.squares = model.factor is not None or (state.squares and resting)
        return self._step(objective, point, face, model, state)

    def _step(
        self, objective: Objective, point: Point, face: Face, model: Model, state: Trust
    ) -> Point | None:
        theta, eps, noise = point.theta, objective.survey.eps, objective.noise(point.cost)
        diagonal = np.abs(np.diag(model.matrix))
        diagonal = np.where(diagonal > 0, diagonal, face.slope**2 / (abs(point.cost) or 1))
        state.diagonal = np.maximum(diagonal, state.diagonal / 2)  # a parameter that goes slack can't run off
        scale = scale_of(state.diagonal)
        size = float(np.linalg.norm(scale * theta))
        noise += eps * size * math.sqrt(abs(point.cost)) / 10  # residuals are differences of larger numbers
        state.radius = state.radius or max(size, 2 * math.sqrt(abs(point.cost))) or 1.0
        for _ in range(1 if model.age else 60):
            step, whole = model.step(theta, face, scale, state.radius)
            length, target = float(np.linalg.norm(scale * step)), np.clip(theta + step, face.low, face.high)
            least = eps ** (0.7 if model.age else 0.62) if whole else eps
            if not np.any(np.abs(target - theta) > least * np.abs(theta)):
                state.last = 0.0 if whole and model.factor is not None else state.last
                break
            fall = model.fall(face.slope, target - theta)
            trial = objective.trial(target) if fall > 0 else Point(target, math.inf, point.gradient)
            ratio = (point.cost - trial.cost) / fall if fall > 0 else -1.0
            if whole and 0 < fall <= 100 * noise + eps * length * size:
                # The cost can't show so small a gain. Go on while steps shrink, as near a minimum.
                last, moved = model.last if model.age else state.last, float(np.linalg.norm(step))
                if moved > 0.9 * last or not trial.cost <= point.cost + 100 * max(noise, fall):
                    break
                state.last = state.last if model.age else moved
                if self.thrifty:
                    model.age, model.last, state.model = model.age + 1, moved, model
                return trial
            if ratio < 0.25 and not model.age:
                state.radius, state.failures = length * (0.5 if ratio > 0 else 0.25), state.failures + 1
            elif ratio > 0.75:
                state.radius = max(state.radius, length * (100 if abs(ratio - 1) < 1e-6 else 2))
            if ratio > 1e-4:
                state.last = math.inf
                if not whole and point.cost - trial.cost < 0.005 * abs(point.cost):
                    bend = (trial.gradient - point.gradient) @ step  # if far above JᵀJ's, residuals are large
                    state.slow += model.factor is None or bend > 2 * step @ model.matrix @ step
                state.model = _carry(model, point, trial, ratio, whole) if self.thrifty else None
                return trial
            if 0 < fall <= noise:
                break
        return None


def _carry(model: Model, old: Point, new: Point, ratio: float, whole: bool) -> Model | None:
    """The model for the next step, if it can be had without new derivatives."""
    s, y = new.theta - old.theta, new.gradient - old.gradient
    if model.factor is not None:
        if np.all(np.abs(model.matrix @ s - y) <= 1e-9 * (np.abs(model.matrix) @ np.abs(s))):  # linear
            return Model(model.matrix, model.factor, model.age + 1)
        if not (whole and old.cost - new.cost < 1e-3 * abs(old.cost) and abs(ratio - 1) > 0.02):
            return None  # otherwise the residuals are large, and JᵀJ alone would converge slowly
    return (
        model.carried(s, y) if ratio > 0.25 and model.age < 2 * len(s) + 6 and (whole or model.age) else None
    )
