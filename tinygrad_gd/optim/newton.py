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


@dataclass
class Trust:
    squares: bool  # use Gauss-Newton
    radius: float = 0.0  # how far the model is trusted, in scaled units
    diagonal: Any = 0.0
    last: float = math.inf  # the length of the last step
    failures: int = 0


class Model:
    """The cost near θ, as slope · p + pᵀ B p / 2. For a sum of squares, B = 2 JᵀJ."""

    def __init__(self, objective: Objective, point: Point, squares: bool) -> None:
        found = objective.residuals(point) if squares else None
        self.factor = None
        if found is not None and np.isfinite(found[1]).all():
            self.factor = math.sqrt(2) * np.linalg.qr(np.asarray(found[1], float), "r")
        self.matrix = objective.hessian(point) if self.factor is None else self.factor.T @ self.factor
        self._free: Any = None

    def fall(self, slope: Vector, step: Vector) -> float:
        bend = step @ self.matrix @ step if self.factor is None else np.sum((self.factor @ step) ** 2)
        return float(-slope @ step - bend / 2)

    def step(self, theta: Vector, face: Face, scale: Vector, radius: float) -> tuple[Vector, bool]:
        """The best step within `radius` that leaves no bound outwards, and whether it is undamped."""
        free = face.free
        while True:
            values, vectors = self._directions(scale, free)
            along, whole = _damped(values, vectors.T @ (face.slope / scale), radius)
            step = vectors @ along / scale
            blocked = ((theta <= face.low) & (step < 0)) | ((theta >= face.high) & (step > 0))
            if not (blocked & free).any() or not (free & ~blocked).any():
                return step, whole
            free = free & ~blocked

    def _directions(self, scale: Vector, free: Vector) -> tuple[Vector, Vector]:
        if free is not self._free:
            if self.factor is None or len(self.factor) < free.sum():
                self._found = decompose(self.matrix, scale, free)
                blur = 1e-14
            else:  # forming JᵀJ would lose half the digits
                _, singular, inner = np.linalg.svd((self.factor / scale)[:, free], full_matrices=False)
                self._found, blur = (singular**2, np.eye(len(free))[:, free] @ inner.T), 1e-22
            values, self._free = self._found[0], free
            floor = blur * np.max(np.abs(values))
            self._found = np.where(values < -100 * floor, values, np.maximum(values, floor)), self._found[1]
        return self._found


def _damped(values: Vector, slope: Vector, radius: float) -> tuple[Vector, bool]:
    """p = −slope / (|values| + μ), with the least μ ≥ 0 that keeps ‖p‖ within about `radius`."""
    if not values.any():
        return -slope * radius / np.linalg.norm(slope), False
    convex, damping = bool(np.all(values > 0)), 0.0
    values = np.abs(values)
    for _ in range(50):
        step = -slope / (values + damping)
        length = math.sqrt(step @ step)
        if not length > 1.1 * radius:
            break
        damping += (length / radius - 1) / np.sum((step / length) ** 2 / (values + damping))
    return step, convex and not damping


@dataclass
class Newton(Search):
    """Newton's method with exact second derivatives, damped so that it works from far away.

    ::

        θ ← θ − (|H| + μ D²)⁻¹ g

    |H| is the Hessian with each negative curvature made positive, and D² follows its diagonal, which takes
    out the units of θ. μ is the least damping that keeps the step in a region where the cost has been as
    predicted, and is 0 near a minimum. With `gauss`, a sum of squares uses 2 JᵀJ for H while that does well.

    Examples
    --------
    >>> fit = gd.minimize(lambda x: x**2 - 4 * x, 10, optimizer=gd.optim.Newton())
    >>> print(fit.theta.round(9), fit.steps)
    2.0 1
    """

    gauss: bool = False

    def init(self, objective: Objective, point: Point) -> Trust:
        return Trust(self.gauss)

    def advance(self, objective: Objective, point: Point, state: Trust) -> Point | None:
        face, theta, eps = objective.face(point), point.theta, objective.survey.eps
        if not face.slope.any():
            return None
        model = Model(objective, point, state.squares)
        state.squares = model.factor is not None
        diagonal = np.abs(np.diag(model.matrix))
        diagonal = np.where(diagonal > 0, diagonal, face.slope**2 / (abs(point.cost) or 1))
        state.diagonal = np.maximum(diagonal, state.diagonal * FADE)
        scale = scale_of(state.diagonal)
        state.radius = (
            state.radius or FIRST * max(float(np.linalg.norm(scale * theta)), math.sqrt(abs(point.cost))) or 1
        )
        noise = objective.noise(point.cost)
        for _ in range(60):
            step, whole = model.step(theta, face, scale, state.radius)
            length = float(np.linalg.norm(scale * step))
            target = np.clip(theta + step, face.low, face.high)
            if not np.any(np.abs(target - theta) > (eps**0.75 if whole else eps) * np.abs(theta)):
                break
            fall = model.fall(face.slope, target - theta)
            trial = objective.trial(target) if fall > 0 else Point(target, math.inf, point.gradient)
            if whole and 0 < fall <= 100 * noise + eps * length * np.linalg.norm(scale * theta):
                # The cost can't show so small a gain. Go on while the steps shrink, as they do near a minimum.
                if length > 0.9 * state.last or not trial.cost <= point.cost + 100 * max(noise, fall):
                    break
                state.last = length
                return trial
            ratio = (point.cost - trial.cost) / fall if fall > 0 else -1.0
            if ratio < 0.25:
                state.radius = length * (0.5 if ratio > 0 else 0.25)
                state.failures += 1
            elif ratio > 0.75:
                state.radius = max(state.radius, length * (100 if abs(ratio - 1) < 1e-6 else 2))
            if ratio > 1e-4:
                state.last = math.inf
                if whole and fall < 1e-3 * abs(point.cost) and abs(ratio - 1) > 0.1:
                    state.squares = False  # the residuals are large, so JᵀJ would converge slowly
                return trial
            if fall <= noise and fall > 0:
                break
        return None


FADE, FIRST = 0.5, 1.0
