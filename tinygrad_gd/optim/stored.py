"""`minimize` on arrays that are on disk or on a cluster: the full cost by passes, and batches by windows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..capture.calls import run
from ..capture.nests import flatten, unflatten
from ..core.graph import Value
from ..core.trace import current
from ..derivatives.blocks import call_in_blocks, holds_unread
from ..derivatives.reading import chunk_rows, is_dask, is_unread, read, run_pass
from ..errors import KindError
from ..rewrite.rows import Pass
from . import tracing
from .batches import Batch, Rows, Sampler
from .layout import Vector
from .objective import Objective, Point

WINDOW_BYTES = 2**25  # batches are drawn from this much of the data at a time
FEWEST_RUNS, MOST_RUNS = 32, 1024  # of consecutive rows, in a window


class WindowSampler(Sampler):
    """Shuffles a file without seeking for each row.

    The file is cut into runs of consecutive rows. Each epoch deals them into windows, so that every window
    gets one run from each stretch of the file, and shuffles the rows within a window. A batch is then a fair
    sample even if the file is sorted.
    """

    def __init__(self, rows: int, size: int, sampling: str, seed: Any, window: int, chunk: int) -> None:
        super().__init__(rows, size, sampling, seed)
        self.windows = math.ceil(rows / window)
        self.steps = math.ceil(self.per_epoch / self.windows)  # in each window
        self.run = max(min(chunk, window // FEWEST_RUNS), window // MOST_RUNS, 1)
        self.draws_ahead = False  # it never lists all the rows
        self._dealt: tuple[int, Any] = -1, None

    def window(self, step: int) -> Vector:
        """The rows that `step`, and the steps around it, draw from."""
        epoch, within = divmod(step, self.per_epoch)
        start = within // self.steps * self.steps * self.size
        places = np.arange(start, min(start + self.steps * self.size, self.rows))
        if self.sampling == "ordered":
            return places
        if self._dealt[0] != epoch:
            self._dealt = epoch, self._deal(np.random.default_rng([self.seed or 0, epoch]))
        rows: Vector = self._dealt[1][places // self.run] * self.run + places % self.run
        return rows

    def _deal(self, random: np.random.Generator) -> Vector:
        """The runs in the order of an epoch. The last, which may be short, stays last."""
        whole = self.rows // self.run
        stretches = np.arange(math.ceil(whole / self.windows) * self.windows).reshape(-1, self.windows)
        order = random.permuted(random.permuted(stretches, axis=1).T, axis=1).ravel()
        return np.append(order[order < whole], whole)

    def batches(self, step: int, most: int = 1) -> Vector:
        within = step % self.per_epoch % self.steps
        if self._block[0] != step - within:
            rows, random = self.window(step), np.random.default_rng([self.seed or 0, step - within, 1])
            if self.sampling == "replace":
                rows = random.choice(rows, math.ceil(len(rows) / self.size) * self.size)
            self._block = step - within, random.permutation(rows) if self.sampling == "shuffle" else rows
        self.last_step, left = step, self._block[1][within * self.size :]
        size = min(self.size, len(left))
        batches: Vector = left[: min(most, len(left) // size) * size].reshape(-1, size)
        return batches


class StoredRows(Rows):
    """`whole` holds the unread arrays. `columns` holds plain ones, in which `locate` finds a batch.

    For a memory map those are views, and the page cache holds the window. Otherwise they are buffers.
    """

    stored = True

    def __init__(self, data: Any, what: str = "data") -> None:
        if any(map(is_dask, flatten(data)[0])):
            from ..derivatives.cluster import as_dask_array

            leaves, structure = flatten(data, lambda item: type(item) is list and not holds_unread(item))
            data = unflatten(structure, [as_dask_array(x) if is_dask(x) else x for x in leaves])
        super().__init__(data, what)
        self.arrays = [_as_stored(column, what) for column in self.columns]
        if any(map(is_dask, self.arrays)):
            from ..derivatives.cluster import settled

            self.arrays = settled(self.arrays)
        self.whole, self.plain = unflatten(self.structure, self.arrays), True
        self.mapped = all(isinstance(array, np.ndarray) and array.dtype.isnative for array in self.arrays)
        self.columns = [read(array, 0, self.count if self.mapped else 0) for array in self.arrays]
        row_bytes = sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in self.arrays)
        self.window = max(WINDOW_BYTES // max(row_bytes, 16), 1)
        self.remote = any(map(is_dask, self.arrays)) and self.count > self.window
        self.held: Vector = np.zeros(0, int)  # the rows in the buffers, sorted

    def sampler(self, size: int | None, sampling: str, seed: Any) -> Sampler:
        self.drawn_by = super().sampler(size, sampling, seed)  # data that fits a window is drawn as in memory
        if not self.drawn_by.full and self.count > self.window:
            self.drawn_by = self._windows(self.drawn_by.size, sampling, self.drawn_by.seed)
        if not (self.drawn_by.full or self.mapped):
            room = getattr(self.drawn_by, "steps", self.drawn_by.per_epoch) * self.drawn_by.size
            self.columns = [np.zeros((room, *column.shape[1:]), column.dtype) for column in self.columns]
        return self.drawn_by

    def _windows(self, size: int, sampling: str, seed: Any) -> WindowSampler:
        return WindowSampler(
            self.count, size, sampling, seed, max(self.window, size), chunk_rows(self.arrays)
        )

    def locate(self, rows: Vector) -> Vector:
        if self.mapped:
            return rows
        places = np.searchsorted(self.held, rows)
        if places.max() >= len(self.held) or not np.array_equal(self.held[places], rows):
            sampler, self.held = self.drawn_by, self.held[:0]  # empty, in case the reading is interrupted
            window = sampler.window(sampler.last_step) if isinstance(sampler, WindowSampler) else None
            wanted = np.arange(self.count) if window is None else np.sort(window)
            for array, buffer in zip(self.arrays, self.columns):
                _read_into(buffer, array, wanted)
            self.held, places = wanted, np.searchsorted(wanted, rows)
        return places

    def take(self, rows: Any) -> Batch:
        return super().take(self.locate(rows))

    @functools.cached_property
    def sample(self) -> Rows:
        rows = np.sort(self._windows(1, "shuffle", 0).window(0))
        columns = [np.empty((len(rows), *column.shape[1:]), column.dtype) for column in self.columns]
        for array, column in zip(self.arrays, columns):
            _read_into(column, array, rows)
        return Rows(unflatten(self.structure, columns))

    def first_gap(self) -> str | None:
        for k, array in enumerate(self.arrays):
            for start in range(0, self.count if array.dtype.kind == "f" else 0, self.window):
                if len(gaps := np.argwhere(~np.isfinite(read(array, start, start + self.window)))):
                    return f"row {start + gaps[0, 0]} of data array {k}"
        return None


def _as_stored(column: Any, what: str) -> Any:
    if is_unread(column) or isinstance(column, np.ndarray):
        return column
    if len(column.shape) > 1:
        raise KindError(f"{what}= mixes a {type(column).__name__} with unread arrays. Make it a NumPy array.")
    return np.asarray(column)


def _runs(rows: Vector) -> Iterator[tuple[int, int]]:
    """Where each run of consecutive numbers starts and stops, in a sorted array of them."""
    edges = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
    return zip(edges, edges[1:])


def _read_into(buffer: Any, array: Any, rows: Vector) -> None:
    if is_dask(array):  # one round for all the runs
        buffer[: len(rows)] = array[rows].compute()
        return
    for a, b in _runs(rows):
        buffer[a:b] = read(array, int(rows[a]), int(rows[a]) + b - a)


class StoredObjective(Objective):
    """On unread arrays each call is a few passes over them. On a batch it is as it is in memory."""

    _start: tuple[Any, float] = None, math.nan

    @functools.cached_property
    def _fixed(self) -> dict[Any, list[Value]]:
        return {}

    def value_and_gradient(self, theta: Vector, batch: Batch) -> tuple[Any, Vector]:
        if not holds_unread(batch):
            return super().value_and_gradient(theta, batch)
        if self.by_hand:
            value, gradient = self._in_passes(self._both_by_hand, theta, batch)
            return value, self.layout.flat(gradient, "The result of grad=")
        notes: list[tracing.Survey] = []
        noted = functools.partial(tracing.value_and_gradient, self.function, notes=notes)
        value, gradient = self._in_passes(noted, theta, batch)
        if not self.survey.nodes and self._is_all_at_once():
            self.tiers.survey = notes[0]
        return value, gradient

    def _is_all_at_once(self) -> bool:
        """Do steps use all the data? If not, the survey must be of a batch."""
        return isinstance(self.rows, StoredRows) and self.rows.drawn_by.full

    def _both_by_hand(self, theta: Vector, batch: Batch) -> Any:
        trace: Any = current.get()
        gradient = run(self.by_hand, lambda: self.function.arguments(theta, batch), {}, trace)
        return self.function(theta, batch), gradient

    def try_start(self, theta: Vector) -> None:
        """Refuse a cost that couples rows before the batches are run. The run's end needs this cost too."""
        if self.rows.stored:
            self._start = theta, self.cost(theta)

    def cost(self, theta: Vector, batch: Batch | None = None) -> float:
        if batch is None and theta is self._start[0]:
            return self._start[1]
        if holds_unread(self.rows.whole if batch is None else batch):
            return self.point(theta, batch).cost  # the gradient comes with the same reading
        return super().cost(theta, batch)

    def residuals(self, point: Point) -> Any:
        """Their Jacobian is as long as the data, so it is formed only for data that fits in a window."""
        if not isinstance(self.rows, StoredRows):
            return super().residuals(point)
        return (
            self.on(self.rows.sample.whole).residuals(point) if self.rows.count <= self.rows.window else None
        )

    def _call(self, derivative: Callable[..., Any], passes: int, *args: Any) -> Any:
        if holds_unread(args[-1]):
            return self._in_passes(functools.partial(derivative, self.function), *args)
        return super()._call(derivative, passes, *args)

    def _in_passes(self, function: Callable[..., Any], *args: Any) -> Any:
        return call_in_blocks(function, args, {}, range(len(args) - 1), self._run, quiet=True)

    def _run(self, task: Pass, operands: list[Any]) -> list[Value]:
        """A pass that reads nothing but the data, such as the count of a mask, is run once in a fit."""
        task = task._replace(native=self.tiers.compile is not False)
        self.tiers.compiled |= task.native
        if not all(map(is_unread, operands)):
            return run_pass(task, operands)
        key = task, *[array.name if is_dask(array) else id(array) for array in operands]
        if key not in self._fixed:
            self._fixed[key] = run_pass(task, operands)
        return self._fixed[key]


def rows_of(data: Any, what: str = "data") -> Rows:
    return (
        StoredRows(data, what) if holds_unread(data if type(data) is list else [data]) else Rows(data, what)
    )
