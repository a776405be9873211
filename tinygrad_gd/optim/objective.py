"""The cost on all the data, with its gradient and curvature at any θ. Optimizers ask for nothing else."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..errors import Error, LimitError, UnsupportedError
from . import tracing
from .batches import Batch, Rows
from .constraints import Face, Region
from .layout import Vector
from .tiers import COMPILE_EFFORT, Tiers
from .tracing import FlatCost, Survey

SHORT = 50  # nodes, below which the exact Hessian is as quick
TRACING = 150  # the effort of tracing it, for each node of the cost


class Point(NamedTuple):
    theta: Vector
    cost: float  # with the l1 penalty
    gradient: Vector  # of J alone

    @property
    def finite(self) -> bool:
        return math.isfinite(self.cost) and bool(np.isfinite(self.gradient).all())


class Objective:
    """J on rows that are in memory."""

    def __init__(
        self, cost: FlatCost, rows: Rows, region: Region, by_hand: Any, compile: bool | None
    ) -> None:
        self.function, self.rows, self.region, self.by_hand = cost, rows, region, by_hand
        self.layout, self.tiers = cost.layout, Tiers(cost, rows, False if by_hand else compile)
        self._hessian: tuple[Any, Any] = None, None  # the last one: a search and the verdict both ask
        self._quick: tuple[Point | None, Vector | None] = None, None
        self._differenced = 0.0  # the effort spent on quick Hessians

    @property
    def survey(self) -> Survey:
        return self.tiers.survey

    def on(self, batch: Batch) -> Objective:
        """The same cost, with `batch` as all its data."""
        return Objective(self.function, Rows(batch), self.region, self.by_hand, False)

    def try_start(self, theta: Vector) -> None:
        """Before batches are run, refuse a cost that can't be had on all the data. In memory, any can."""

    def noise(self, cost: float) -> float:
        """Differences in cost below this may be rounding."""
        return 16 * self.survey.eps * abs(cost)

    def agree(self, cost: float, other: float) -> bool:
        """Could these be one cost, worked out in two ways?"""
        return abs(cost - other) <= math.sqrt(self.survey.eps) * abs(cost)

    def holds(self, point: Point) -> bool:
        """Is the cost at `point` still what it was? Near zero, only a cost some way off gives a scale."""
        cost, aside = self.cost(point.theta), self.trial_cost(self.region.clip(0.9 * point.theta))
        scale = max(abs(cost), abs(aside) if aside < math.inf else 0)
        return abs(cost - point.cost) <= math.sqrt(self.survey.eps) * scale

    def face(self, point: Point) -> Face:
        return self.region.face(point.theta, point.gradient)

    def value_and_gradient(self, theta: Vector, batch: Batch) -> tuple[Any, Vector]:
        """Of J alone, on any batch."""
        if self.by_hand:
            with np.errstate(all="ignore"):
                gradient = self.by_hand(*self.function.arguments(theta, batch))
                return self.function(theta, batch), self.layout.flat(gradient, "The result of grad=")
        return self.tiers.value_and_gradient(theta, batch)  # type: ignore[no-any-return]

    def point(self, theta: Vector, batch: Batch | None = None) -> Point:
        batch = self.rows.whole if batch is None else batch
        value, gradient = self.value_and_gradient(self._cast(theta), batch)
        return Point(theta, float(value + self.region.penalty(theta)), np.asarray(gradient, float))

    def cost(self, theta: Vector, batch: Batch | None = None) -> float:
        batch = self.rows.whole if batch is None else batch
        large = self.tiers.replays(batch) and self.tiers.effort(batch) > COMPILE_EFFORT
        if not self.by_hand and (large or self.survey.rewritten or not self.survey.nodes):
            return self.point(theta, batch).cost
        with np.errstate(all="ignore"):
            value = self.function(self._cast(theta), batch)
        return float(value + self.region.penalty(theta))

    def trial(self, theta: Vector, batch: Batch | None = None) -> Point:
        """Like `point`, for a θ that we chose: where J fails or has no gradient, the cost is infinite."""
        point = _tried(functools.partial(self.point, batch=batch), theta)
        return point if point and point.finite else Point(theta, math.inf, np.zeros(len(theta)))

    def trial_cost(self, theta: Vector) -> float:
        cost = _tried(self.cost, theta)
        return math.inf if cost is None or math.isnan(cost) else float(cost)

    def hessian(self, point: Point) -> Vector:
        if self._hessian[0] is not point:
            self._hessian = point, self._new_hessian(point)
        return np.asarray(self._hessian[1])

    def quick_hessian(self, point: Point) -> Vector | None:
        """The Hessian by differences of the gradient, until those have cost as much as tracing it would.

        It is given only where that does as well as the exact one: where J is smooth and well conditioned.
        """
        if self._quick[0] is point:
            return self._quick[1]
        survey, price = self.survey, 2 * len(point.theta) * self.survey.replay
        cheap = survey.nodes >= SHORT and self._differenced + price < TRACING * survey.nodes
        cheap = cheap or (survey.long and not survey.kinked)
        if not (cheap and self.tiers.pure and self.rows.plain and not self.rows.stored):
            return None
        matrix = self._smooth_hessian(point)
        self._quick = point, matrix
        self._differenced += math.inf if matrix is None else price
        return matrix

    def _smooth_hessian(self, point: Point) -> Vector | None:
        sides = [self._sides(point, unit) for unit in np.eye(len(point.theta))]
        if any(side is None for pair in sides for side in pair):
            return None
        ahead, behind = np.array(sides).transpose(1, 0, 2)
        matrix = (2 * ahead + behind) / 3
        scale = np.sqrt(np.abs(np.outer(np.diag(matrix), np.diag(matrix))))
        smooth = np.all(np.abs(ahead - behind) < 1e-2 * scale) and np.all(
            np.abs(matrix - matrix.T) < 1e-6 * scale
        )
        sound = smooth and np.min(np.abs(np.linalg.eigvalsh(matrix / scale))) > 1e-4
        return (matrix + matrix.T) / 2 if sound else None

    def _new_hessian(self, point: Point) -> Vector:
        matrix = self._exact(tracing.hessian, 2 * len(point.theta), point)
        if matrix is None:
            matrix = np.array([self._difference(point, unit) for unit in np.eye(len(point.theta))])
        return np.asarray((matrix + matrix.T) / 2)

    def hessian_times(self, point: Point, vector: Vector) -> Vector:
        product = self._exact(tracing.hessian_times, 3, point, self._cast(vector))
        return self._difference(point, vector) if product is None else product

    def residuals(self, point: Point) -> Any:
        """What `tracing.residuals` gives, or None if the cost is not seen to be a sum of squares."""
        if self.by_hand:
            return None
        try:
            return self._call(tracing.residuals, len(point.theta), self._cast(point.theta), self.rows.whole)
        except (UnsupportedError, LimitError):
            return None

    def normal_equations(self, point: Point) -> Any:
        """The same of `tracing.normal_equations`, which needs no array as long as the data."""
        if self.by_hand:
            return None
        return self._call(
            tracing.normal_equations, 2 * len(point.theta), self._cast(point.theta), self.rows.whole
        )

    def _exact(self, derivative: Any, passes: int, point: Point, *more: Vector) -> Vector | None:
        if self.by_hand:
            return None
        try:
            result = self._call(derivative, passes, self._cast(point.theta), *more, self.rows.whole)
        except UnsupportedError:  # an op has a first derivative and no second
            return None
        return np.asarray(result, float) if np.isfinite(result).all() else None

    def _difference(self, point: Point, vector: Vector) -> Vector:
        """The Hessian times `vector`, from gradients on either side, or on one side at a bound or a wall."""
        ahead, behind = self._sides(point, vector)
        if ahead is None or behind is None:
            return np.asarray(next(side for side in (ahead, behind, 0 * vector) if side is not None))
        return np.asarray((2 * ahead + behind) / 3)

    def _sides(self, point: Point, vector: Vector) -> list[Vector | None]:
        """The gradient's rate of change over steps h and −2h. Unequal steps disagree even right on a kink."""
        size = np.where(point.theta == 0, 1e-2, np.abs(point.theta))
        h = self.survey.eps ** (1 / 3) / max(np.max(np.abs(vector) / size), 1e-300)
        sides = []
        for t in h, -2 * h:
            theta = point.theta + t * vector
            end = self.trial(theta) if np.array_equal(self.region.clip(theta), theta) else None
            sides.append((end.gradient - point.gradient) / t if end and end.finite else None)
        return sides

    def _cast(self, theta: Vector) -> Vector:
        return theta.astype(self.layout.dtype, copy=False)

    def _call(self, derivative: Callable[..., Any], passes: int, *args: Any) -> Any:
        return self.tiers.call(derivative, passes, *args)


def _tried(evaluate: Callable[[Vector], Any], theta: Vector) -> Any:
    try:
        return evaluate(theta) if np.isfinite(theta).all() else None
    except (ArithmeticError, ValueError) as error:  # math.log(-1), a singular matrix and the like
        if isinstance(error, Error):
            raise
        return None
