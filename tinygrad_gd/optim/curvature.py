"""The Hessian as directions and their curvatures, scaled so that the units of θ don't matter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .layout import Vector
from .objective import Objective, Point

DENSE = 200  # with more parameters than this, the Hessian is only ever multiplied by vectors
KRYLOV = 40


class Spectrum(NamedTuple):
    """Hessian ≈ D V diag(values) Vᵀ D on the free parameters, with D = diag(scale). Values ascend."""

    values: Vector
    vectors: Vector  # V, with zeros for parameters that are held
    scale: Vector
    diagonal: Vector  # the size of the Hessian's own diagonal, which may hold zeros


def scale_of(diagonal: Vector) -> Vector:
    """√diagonal, with a typical value where it says nothing."""
    scale = np.sqrt(np.abs(diagonal))
    useful = scale > 1e-150
    return (
        scale if useful.all() else np.where(useful, scale, np.median(scale[useful]) if useful.any() else 1.0)
    )


def decompose(matrix: Vector, scale: Vector, free: Vector) -> tuple[Vector, Vector]:
    values, inner = np.linalg.eigh(np.nan_to_num(matrix / scale / scale[:, None])[free][:, free])
    vectors = np.zeros((len(free), len(values)))
    vectors[free] = inner
    return values, vectors


def spectrum(objective: Objective, point: Point, scaled: bool = True) -> Spectrum:
    """All directions for a few parameters; for many, the ones that the gradient and the extremes need."""
    slope, free, _, _ = objective.face(point)
    if len(free) <= DENSE:
        hessian = objective.quick_hessian(point)
        hessian = objective.hessian(point) if hessian is None else hessian
        diagonal = np.abs(np.diag(hessian))
        scale = scale_of(diagonal) if scaled else np.ones(len(free))
        return Spectrum(*decompose(hessian, scale, free), scale, diagonal)
    diagonal = estimate_diagonal(objective, point) if scaled else np.ones(len(free))
    scale = scale_of(diagonal)
    # Lanczos's method, from the gradient and from a random vector, which finds what the gradient is blind to.
    basis, projected = np.zeros((KRYLOV, len(free))), np.zeros((KRYLOV, KRYLOV))
    waiting, k = [slope / scale, np.random.default_rng(0).normal(size=len(free)) * free], 0
    while waiting and k < KRYLOV:
        vector = waiting.pop(0)
        length = np.linalg.norm(vector)
        for _ in range(2):
            vector = vector - basis[:k].T @ (basis[:k] @ vector)
        if np.linalg.norm(vector) > 1e-8 * length:
            basis[k] = vector / np.linalg.norm(vector)
            waiting.append(objective.hessian_times(point, basis[k] / scale) / scale * free)
            projected[k, : k + 1] = basis[: k + 1] @ waiting[-1]
            k += 1
    values, inner = np.linalg.eigh(projected[:k, :k])  # it reads the lower triangle
    return Spectrum(values, basis[:k].T @ inner, scale, diagonal)


def is_far(objective: Objective, point: Point, distance: float) -> bool:
    """Is the Newton step surely longer than `distance`, and its gain more than rounding?

    Conjugate gradients approach it by steps that grow in length, so a few products can show that it is.
    """
    slope, free, _, _ = objective.face(point)
    step, rest, way = 0 * slope, -slope, -slope
    for _ in range(KRYLOV // 4):
        image = objective.hessian_times(point, way) * free
        if not way @ image > 0:
            return False
        length = rest @ rest / (way @ image)
        step, earlier, rest = step + length * way, rest @ rest, rest - length * image
        if np.linalg.norm(step) > distance and -slope @ step > 1e3 * objective.noise(point.cost):
            return True
        way = rest + rest @ rest / earlier * way
    return False


def spans(objective: Objective, point: Point) -> Vector:
    """How far each parameter must move to change the cost by about its own size: a scale for kinks."""
    found = np.where(point.theta == 0, 1.0, np.abs(point.theta))
    for k, unit in enumerate(np.eye(len(found)) if point.cost else ()):
        for _ in range(8):
            ends = [objective.region.clip(point.theta + h * unit) for h in (found[k], -found[k])]
            change = sum(abs(objective.trial_cost(end) / point.cost - 1) for end in ends)
            if 0.2 < change < 5 or not change:
                break
            found[k] /= np.clip(change, 1e-4, 1e4) ** 0.75
    return found


def estimate_diagonal(objective: Objective, point: Point) -> Vector:
    """d such that the rows of H / √(d dᵀ) have about unit length, from a few products with random signs."""
    random, diagonal = np.random.default_rng(0), np.ones(len(point.theta))
    for _ in range(6):
        scale = scale_of(diagonal)
        signs = random.choice([-1.0, 1.0], (4, len(scale))) * random.uniform(0.5, 1.4, (4, len(scale)))
        products = [objective.hessian_times(point, row / scale) / scale for row in signs]
        lengths = np.sqrt(np.mean(np.square(products), axis=0))
        diagonal = scale**2 * lengths
        if np.all((lengths == 0) | (np.abs(np.log(lengths + 1e-300)) < 1.5)):
            break
    typical = np.median(diagonal)  # small differences are mostly the noise of the estimate
    return np.where((diagonal > typical / 8) & (diagonal < 8 * typical), typical, diagonal)
