"""The data, and where batches come from. A batch depends only on the seed and the number of its step."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..capture.nests import flatten, is_array, unflatten
from ..errors import InputError, KindError
from .checks import count
from .layout import Vector

Batch = tuple[Any, ...]  # the arguments that J takes after θ
BLOCK = 2**14  # about this many row numbers are drawn at a time


class Rows:
    """Arrays that share their first axis. `whole` holds them as J's arguments."""

    stored = False  # are they on disk or on a cluster?
    remote = False  # then a round costs more than a Hessian's arithmetic

    def __init__(self, data: Any, what: str = "data") -> None:
        several = type(data) is tuple or (type(data) is list and not is_array(data))
        arguments = () if data is None else tuple(data) if several else (data,)
        parts = [flatten(argument, lambda item: True) for argument in arguments]
        self.structure = tuple, None, tuple(structure for _, structure in parts)
        self.columns = [_as_column(leaf, what) for leaves, _ in parts for leaf in leaves]
        self.whole: Batch = unflatten(self.structure, self.columns)
        lengths = [column.shape[0] for column in self.columns]
        if len(set(lengths)) > 1:
            raise InputError(
                f"The arrays in {what}= have unequal lengths, {lengths}. Each needs one entry for each row, "
                "along its first axis. Pass anything else through args=."
            )
        if 0 in lengths:
            raise InputError(f"{what}= has no rows. Check how it was loaded or filtered.")
        self.count: int = lengths[0] if lengths else 0
        self.plain = all(isinstance(x, np.ndarray) for x in self.columns)  # native code can read them

    @property
    def sample(self) -> Rows:
        """Rows in memory that stand for all of them."""
        return self

    def sampler(self, size: int | None, sampling: str, seed: Any) -> Sampler:
        return Sampler(self.count, size, sampling, seed)

    def locate(self, rows: Vector) -> Vector:
        """Where these rows are in `columns`."""
        return rows

    def take(self, rows: Any) -> Batch:
        batch: Batch = unflatten(self.structure, [getattr(c, "iloc", c)[rows] for c in self.columns])
        return batch

    def first_gap(self) -> str | None:
        """Where the data first holds NaN or infinity."""
        for k, column in enumerate(self.columns):
            values = np.asarray(column.select_dtypes("number") if hasattr(column, "columns") else column)
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                return f"row {np.argwhere(~np.isfinite(values))[0, 0]} of data array {k}"
        return None


def _as_column(leaf: Any, what: str) -> Any:
    if isinstance(leaf, list | tuple | range):
        try:
            leaf = np.asarray(leaf)
        except ValueError:
            raise InputError(f"A list in {what}= has rows of unequal length. Pad them.") from None
    if not getattr(leaf, "shape", None):
        mend = "Pass it through args=." if what == "data" else "Hold some rows out, and pass those."
        mend = "If it names a file, load that first." if isinstance(leaf, str | os.PathLike) else mend
        raise KindError(f"{what}= takes arrays with one entry for each row, not {leaf!r:.40}. {mend}")
    return leaf.tocsr() if hasattr(leaf, "tocsr") else leaf


class Sampler:
    """Says which rows each step uses. With no `size`, every step uses them all."""

    _block: tuple[int, Any] = -1, None  # the number of a block of epochs, and its rows in order
    _next: tuple[int, Any] = -1, None

    def __init__(self, rows: int, size: int | None, sampling: str, seed: Any) -> None:
        if sampling not in ("shuffle", "replace", "ordered"):
            raise InputError(f"sampling={sampling!r} is unknown. Use 'shuffle', 'replace' or 'ordered'.")
        if size is not None:
            size = count("batch_size", size)
            if not rows:
                raise InputError("batch_size= needs rows to draw from. Pass the arrays as data=(x, y).")
        if isinstance(seed, np.random.Generator) or (seed is None and size is not None):
            seed = np.random.default_rng(seed).integers(2**63)
        self.rows, self.sampling, self.seed = rows, sampling, None if seed is None else count("seed", seed, 0)
        self.full = size is None or (size >= rows and sampling != "replace")
        self.size = rows if size is None or self.full else size
        self.per_epoch = 1 if self.full else -(-rows // self.size)
        self._width = self.per_epoch * self.size if sampling == "replace" else rows  # rows in an epoch
        self._epochs = max(1, BLOCK // max(self._width, 1))  # in a block
        self.batching = size, sampling  # as they were asked for
        self.shuffles = size is not None and sampling != "ordered"
        self.draws_ahead = not self.full and rows >= 2 * BLOCK

    def __getstate__(self) -> dict[str, Any]:
        """Rows that were drawn are left out, since they can be drawn again."""
        return {name: x for name, x in vars(self).items() if name not in ("_block", "_next")}

    def seen(self, steps: Any) -> Any:
        """How many rows the first `steps` steps use."""
        return steps // self.per_epoch * self._width + steps % self.per_epoch * self.size

    def batches(self, step: int, most: int = 1) -> Vector:
        """A line of row numbers for each of up to `most` steps from `step`, while the size is the same."""
        block, within = divmod(step, self._epochs * self.per_epoch)
        if self._block[0] != block:
            self._block = self._next if self._next[0] == block else (block, self._draw(block))
        start, order = self.seen(within), self._block[1]
        left = len(order) - start if self._width % self.size == 0 else self._width - start % self._width
        size = min(self.size, left)
        rows: Vector = order[start : start + min(most, left // size) * size].reshape(-1, size)
        return rows

    @contextlib.contextmanager
    def drawing_ahead(self, step: int) -> Iterator[None]:
        """While native code runs, another thread shuffles the rows that `step` needs, which takes as long."""
        block = step // (self._epochs * self.per_epoch)
        if not self.draws_ahead or block in (self._block[0], self._next[0]):
            yield
            return
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        with ThreadPoolExecutor(1) as pool:
            drawn = pool.submit(self._draw, block)
            yield
            self._next = block, drawn.result()

    def _draw(self, block: int) -> Vector:
        random = np.random.default_rng([self.seed or 0, block])
        if self.sampling == "replace":
            return random.integers(self.rows, size=self._epochs * self._width)
        order = np.tile(np.arange(self.rows), (self._epochs, 1))
        if self.sampling == "shuffle":
            random.permuted(order, axis=1, out=order)
        return order.ravel()
