"""The cost on all the data, with its gradient and curvature at any θ. Optimizers ask for nothing else."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..capture.ownership import is_table
from ..capture.reach import Snapshot
from ..derivatives.jit import Jit
from ..derivatives.recording import Recording, record
from ..errors import Error, InputError, LimitError, UnsupportedError
from . import tracing
from .batches import Batch, Rows
from .constraints import Face, Region
from .layout import Vector
from .tracing import FlatCost, Survey

COMPILE_EFFORT = 50_000  # what it takes to compile, in the units of `Survey.effort`
LONG = 300  # nodes


class Point(NamedTuple):
    theta: Vector
    cost: float  # with the l1 penalty
    gradient: Vector  # of J alone

    @property
    def finite(self) -> bool:
        return math.isfinite(self.cost) and bool(np.isfinite(self.gradient).all())


class Objective:
    """J on rows that are in memory. Each function of it is compiled once NumPy has spent enough on it."""

    def __init__(
        self, cost: FlatCost, rows: Rows, region: Region, by_hand: Any, compile: bool | None
    ) -> None:
        self.function, self.rows, self.region, self.by_hand = cost, rows, region, by_hand
        self.layout, self.compile = cost.layout, False if by_hand else compile
        self._surveyed_rows = 1
        self.survey = Survey(0, 0, False, False, False, float(np.finfo(cost.layout.dtype).eps))
        self.compiled = self.surveyed = False
        self._pure: Any = None  # unknown until J has been watched
        self._first: Any = None  # the first call, and what it gave
        self._replayed: Any = None  # the arguments of the first call that was replayed
        self._graph: Recording | None = None  # of J on those, after the last callback
        self._hessian: tuple[Any, Any] = None, None  # the last one: a search and the verdict both ask
        self._quick: tuple[Point | None, Vector | None] = None, None
        self._spent: dict[Any, float] = {}
        self._jitted: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        dropped = dict.fromkeys(("_first", "_replayed", "_graph"))
        return {**vars(self), **dropped, "_jitted": {}, "_hessian": (None, None)}

    def on(self, batch: Batch) -> Objective:
        """The same cost, with `batch` as all its data."""
        return Objective(self.function, Rows(batch), self.region, self.by_hand, False)

    @contextlib.contextmanager
    def doubting(self) -> Iterator[None]:
        """Around a callback. If it changes J unseen by `Jit`, as through a file, replaying ends."""
        if not (self._pure and self._replayed):
            yield
            return
        before = self._graph or self._record()
        yield
        self._graph = after = self._record()
        noticed = all(jit.last is None or jit.last.changed() for jit in self._jitted.values())
        self._pure = bool(before and after and (noticed or before.matches(after)))

    def _record(self) -> Recording | None:
        try:
            return record(self.function, self._replayed)
        except Exception:  # NumPy will fail at the user's own line, if it fails
            return None

    def noise(self, cost: float) -> float:
        """Differences in cost below this may be rounding."""
        return 16 * self.survey.eps * abs(cost)

    def face(self, point: Point) -> Face:
        return self.region.face(point.theta, point.gradient)

    def value_and_gradient(self, theta: Vector, batch: Batch) -> tuple[Any, Vector]:
        """Of J alone, on any batch."""
        if self.by_hand:
            with np.errstate(all="ignore"):
                gradient = self.by_hand(*self.function.arguments(theta, batch))
                return self.function(theta, batch), self.layout.flat(gradient, "The result of grad=")
        if self.surveyed:
            return self._call(tracing.value_and_gradient, 1, theta, batch)  # type: ignore[no-any-return]
        notes: list[Survey] = []
        snapshot = None if self.compile is False else Snapshot(self.function, *filter(is_table, batch))
        self.function.may_compile, self._surveyed_rows = self.compile is not False, _length(batch)
        value, gradient = tracing.value_and_gradient(self.function, theta, batch, notes)
        self._pure = snapshot and snapshot.untouched()
        self._first = (theta.copy(), batch), np.append(value, gradient)
        self.survey, self.surveyed = notes[0], notes[0].nodes > 0
        return value, gradient

    def point(self, theta: Vector, batch: Batch | None = None) -> Point:
        value, gradient = self.value_and_gradient(
            self._cast(theta), self.rows.whole if batch is None else batch
        )
        return Point(theta, float(value + self.region.penalty(theta)), np.asarray(gradient, float))

    def cost(self, theta: Vector, batch: Batch | None = None) -> float:
        batch = self.rows.whole if batch is None else batch
        large = self._replays(batch) and self._effort(batch) > COMPILE_EFFORT
        if not self.by_hand and (large or self.survey.rewritten or not self.surveyed):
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
        """The Hessian by differences of the compiled gradient, for a graph that is slow to trace.

        It is given only where that does as well as the exact one: in a smooth, well-conditioned bowl.
        """
        survey = self.survey
        barred = self.compile is False or self._pure is False or self.rows.stored or not self.rows.plain
        if barred or survey.kinked or survey.nodes < max(LONG, survey.entries / 100):
            return None
        if self._quick[0] is not point:
            matrix = np.array([self._difference(point, unit) for unit in np.eye(len(point.theta))])
            scale = np.sqrt(np.abs(np.diag(matrix)))
            scaled = matrix / scale / scale[:, None]
            sound = np.all(np.abs(scaled - scaled.T) < 1e-6) and np.linalg.eigvalsh(scaled)[0] > 1e-4
            self._quick = point, (matrix + matrix.T) / 2 if sound else None
        return self._quick[1]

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
        size = np.where(point.theta == 0, 1e-2, np.abs(point.theta))
        h = self.survey.eps ** (1 / 3) / max(np.max(np.abs(vector) / size), 1e-300)
        ends = []
        for t in h, -h:
            theta = point.theta + t * vector
            end = self.trial(theta) if np.array_equal(self.region.clip(theta), theta) else None
            ends.append((t, end.gradient) if end and end.finite else (0.0, point.gradient))
        (a, ahead), (b, behind) = ends
        return np.asarray((ahead - behind) / ((a - b) or 1))

    def _cast(self, theta: Vector) -> Vector:
        return theta.astype(self.layout.dtype, copy=False)

    def _call(self, derivative: Callable[..., Any], passes: int, *args: Any) -> Any:
        """Rent or buy: NumPy replays the graph until that has cost as much as compiling would."""
        if not self._replays(args[-1]):
            return derivative(self.function, *args)
        spent = self._spent[derivative] = self._spent.get(derivative, 0) + passes * self._effort(args[-1])
        pays = spent > COMPILE_EFFORT * math.sqrt(passes) or bool(self.compile and passes == 1)
        if (derivative, pays) not in self._jitted:
            self._jitted[derivative, pays] = Jit(functools.partial(derivative, self.function))
            self._jitted[derivative, pays].native = pays
        jitted, self._replayed = self._jitted[derivative, pays], self._replayed or (args[0].copy(), args[-1])
        try:
            if self._first is not None and derivative is tracing.value_and_gradient:
                self._compare_with_first(jitted)
            return jitted(*args) if self._pure else derivative(self.function, *args)
        except InputError:  # J has begun to draw random numbers, or else it fails in NumPy too
            self._pure = False
            return derivative(self.function, *args)
        finally:
            self.compiled |= jitted.compiled
            self._pure = self._pure and not jitted.writes  # as a branch that is taken later may

    def _replays(self, batch: Batch) -> bool:
        """Tables are part of the graph, and not its inputs, so they must be the same at every call."""
        rows = self.rows
        fixed = batch is rows.whole and all(is_table(x) or isinstance(x, np.ndarray) for x in rows.columns)
        return self.compile is not False and bool(self._pure) and (rows.plain or fixed)

    def _effort(self, batch: Batch) -> float:
        return self.survey._replace(
            entries=self.survey.entries * _length(batch) // self._surveyed_rows
        ).replay

    def _compare_with_first(self, jitted: Any) -> None:
        """J may depend on something that we can't watch. Then its second trace differs from its first."""
        (args, first), self._first = self._first, None
        again = np.concatenate(jitted(*args), axis=None)
        self._pure = bool(np.all(np.abs(again - first) <= self.survey.eps**0.6 * np.max(np.abs(first))))


def _length(batch: Batch) -> int:
    return max([1, *[x.shape[0] for x in batch if getattr(x, "shape", None)]])


def _tried(evaluate: Callable[[Vector], Any], theta: Vector) -> Any:
    try:
        return evaluate(theta) if np.isfinite(theta).all() else None
    except (ArithmeticError, ValueError) as error:  # math.log(-1), a singular matrix and the like
        if isinstance(error, Error):
            raise
        return None
