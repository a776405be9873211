"""`minimize` on batches that arrive one after another. Only the most recent rows are kept."""

from __future__ import annotations

import collections
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..capture.nests import unflatten
from ..derivatives.reading import is_unread
from ..errors import Error, InputError
from .batches import Batch, Rows, Sampler
from .history import History
from .layout import Vector
from .options import Options
from .searches import Search

RECENT = 4096  # rows that stand for the data: in `fit.cost`, and when the default method sets its rate
RECENT_BYTES = 2**25


class StreamError(Error, RuntimeError, ValueError):
    """A stream failed, or gave a batch that can't be used. Its `fit` holds the run up to that batch.

    Examples
    --------
    >>> batches = iter([np.ones(3), np.ones(3), np.array([1, np.nan])])
    >>> try:
    ...     gd.minimize(lambda m, y: np.mean((y - m) ** 2), 0, data=batches, optimizer=gd.optim.Adam())
    ... except gd.optim.StreamError as error:
    ...     print(error.fit.steps)
    2
    """

    fit: Any


def is_stream(data: Any) -> bool:
    """An iterable of batches, or a function that makes one. A list counts if it holds tuples of arrays."""
    if type(data) is list:
        return bool(data) and all(type(x) is tuple and x and getattr(x[0], "shape", None) for x in data)
    if hasattr(data, "shape") or isinstance(data, tuple | dict | range | str | bytes):
        return False
    return isinstance(data, Iterable | Feed) or callable(data)


class Feed:
    """The user's stream, and our place in it. A fit that is resumed goes on from that place."""

    def __init__(self, source: Any) -> None:
        self.source, self.once = source, isinstance(source, Iterator)
        self.iterator: Iterator[Any] | None = None
        self.epoch, self.number = 0, 0  # of the next batch to arrive, both from 0
        self.waiting: collections.deque[tuple[str, Rows] | StreamError | None] = collections.deque()
        self.like: Rows | None = None
        self.recent: collections.deque[Rows] = collections.deque()
        self.kept = 0  # rows in `recent`
        self.used, self.per_epoch = 0, sys.maxsize  # steps in this epoch, and in the last whole one

    def fetch(self) -> None:
        """Queue the next batch and its name, or None at the end of an epoch, or what went wrong."""
        name = f"Batch {self.number + 1} of the stream (after {self.number} others)"
        name += f", in epoch {self.epoch + 1}," if self.epoch else ""
        try:
            if self.iterator is None:
                self.iterator = iter(self.source if isinstance(self.source, Iterable) else self.source())
            item = next(self.iterator, self)
            if item is not self:
                self.number += 1
                return self.waiting.append((name, self._checked(item)))
        except Exception as cause:
            text = str(cause).split('\n  File "')[0] if isinstance(cause, Error) else repr(cause)
            error = StreamError(f"{name} can't be used: {text}")
            error.__cause__ = cause
            return self.waiting.append(error)
        if not self.number and not (self.once and self.epoch):
            mend = "Make a new iterator each time, since one that has been read stays empty."
            return self.waiting.append(
                StreamError(f"The stream has no batches in epoch {self.epoch + 1}. {mend}")
            )
        self.iterator, self.epoch, self.number = None, self.epoch + 1, 0
        return self.waiting.append(None)

    def _checked(self, item: Any) -> Rows:
        rows = Rows(item, "data")
        if not rows.columns:
            raise InputError(f"it is {item!r}. Yield an array, or a tuple of arrays with the same length.")
        # A copy, since a stream may fill the same arrays again.
        rows = Rows(unflatten(rows.structure, list(map(_own, rows.columns))))
        self.like = self.like or rows
        if _layout(rows) != _layout(self.like):
            raise InputError(
                f"its shapes are {[c.shape for c in rows.columns]}, and those of the first batch were "
                f"{[c.shape for c in self.like.columns]}. Give every batch the same arrays and columns."
            )
        return rows

    def ahead(self, batches: float) -> list[Rows]:
        """The next few sound batches, at most so many, without using them up."""
        found: list[Rows] = []
        while len(found) < batches and not _is_enough(found):
            if len(self.waiting) == len(found):
                self.fetch()
            item = self.waiting[len(found)]
            if not isinstance(item, tuple) or (found and item[1].first_gap()):
                break
            found.append(item[1])
        return found

    def peek(self) -> tuple[str, Rows] | None:
        """The next batch and its name, or None at the end of an epoch."""
        if not self.waiting:
            self.fetch()
        if isinstance(item := self.waiting[0], StreamError):
            self.waiting.popleft()  # a resumed fit goes on after it
            raise item
        return item

    def pop(self) -> tuple[str, Rows] | None:
        item = self.peek()
        self.waiting.popleft()
        if item is None and self.used and not self.once:
            self.per_epoch = self.used
        self.used = 0 if item is None else self.used + 1
        return item

    def keep(self, rows: Rows) -> None:
        """Remember a batch that a step has used. No more than an epoch is kept."""
        self.recent.append(rows)
        self.kept += rows.count
        limit = _enough(rows)
        while len(self.recent) > self.per_epoch or self.kept - self.recent[0].count >= limit:
            self.kept -= self.recent.popleft().count


def _own(column: Any) -> Any:
    return np.array(column) if is_unread(column) else column.copy()


def _layout(rows: Rows) -> Any:
    return rows.structure, [(c.shape[1:], list(getattr(c, "columns", ()))) for c in rows.columns]


def _enough(rows: Rows) -> int:
    return min(RECENT, RECENT_BYTES // (8 * sum(math.prod(c.shape[1:]) for c in rows.columns) + 1) + 1)


def _is_enough(batches: list[Rows]) -> bool:
    return bool(batches) and sum(rows.count for rows in batches) >= _enough(batches[0])


def joined(batches: Iterable[Rows]) -> Rows:
    """Several batches as one."""
    batches, columns = list(batches), []
    for parts in zip(*[rows.columns for rows in batches]):
        if hasattr(parts[0], "iloc"):
            columns.append(sys.modules["pandas"].concat(parts, ignore_index=True))
        elif hasattr(parts[0], "tocsr"):
            columns.append(sys.modules["scipy.sparse"].vstack(parts))
        else:
            columns.append(np.concatenate(parts))
    return Rows(unflatten(batches[0].structure, columns))


class StreamSampler(Sampler):
    """The count of rows for a stream. `split`, if given, is the size that batches are cut to."""

    def __init__(self, first: Rows, split: int | None, sampling: str, seed: Any) -> None:
        super().__init__(first.count, split, sampling, seed)
        self.split, self.full = split and int(split), False
        self.batching = self.split, sampling
        self.per_epoch = sys.maxsize  # until an epoch ends
        self.counts: dict[int, int] = {}  # rows seen, at the steps that the history keeps
        self.total, self.last, self.stride = 0, self.size, 1

    def carry_on(self, history: History) -> None:
        self.counts = dict(zip(history.step.tolist(), history.rows.tolist()))
        self.total = int(history.rows[-1])

    def count(self, step: int, rows: int, stride: int) -> None:
        """Note that a batch of `rows` rows led to `step`."""
        if stride != self.stride:
            self.stride, self.counts = stride, {k: seen for k, seen in self.counts.items() if k % stride == 0}
        if (step - 1) % stride == 0:
            self.counts[step - 1] = self.total
        self.total, self.last = self.total + rows, rows

    def seen(self, steps: Any) -> Any:
        return np.array([self.counts.get(step, self.total) for step in steps.tolist()])

    def batches(self, step: int, most: int = 1) -> Vector:
        """The batch of the current step comes last among the recent rows."""
        return np.arange(-self.last, 0)[None]


class StreamRows(Rows):
    """While a run lasts, `whole` holds the recent rows, and `take` gives the batch of this step."""

    def __init__(self, feed: Feed, steps: float) -> None:
        ahead = feed.ahead(steps)
        if not ahead and feed.waiting[0] is None and not feed.once:  # the last run ended with an epoch
            feed.pop()
            ahead = feed.ahead(steps)
        if not ahead and not feed.recent:
            raise feed.waiting[0]  # type: ignore[misc]
        self.feed, self.first = feed, (ahead or feed.recent)[0]
        super().__init__(joined(ahead or feed.recent).whole)
        self.batch: Batch = self.first.whole

    def first_gap(self) -> str | None:
        gap = self.first.first_gap()
        return gap and f"{gap}, in batch 1 of the stream"

    def sampler(self, size: int | None, sampling: str, seed: Any) -> Sampler:
        return StreamSampler(self.first, size, sampling, seed)

    @property
    def sample(self) -> Rows:
        return joined(self.feed.recent) if self.feed.recent else Rows(self.opening)

    @property
    def whole(self) -> Batch:
        return self.sample.whole

    @whole.setter
    def whole(self, batch: Batch) -> None:
        self.opening = batch

    def take(self, rows: Any) -> Batch:
        return self.batch


def open_stream(options: Options) -> StreamRows:
    """Check what is asked of a stream before any of it is used up."""
    data, steps, epochs, optimizer = (
        options["data"],
        options["steps"],
        options["epochs"],
        options["optimizer"],
    )
    feed = data if isinstance(data, Feed) else Feed(data)
    if feed.once and (epochs or 0) > 1:
        raise InputError(
            f"epochs={epochs} needs the batches again, but an iterator gives them only once. Pass a function "
            "that makes a new one, as in data=lambda: batches()."
        )
    if options["starts"] is not None or isinstance(optimizer, Search):
        what = type(optimizer).__name__ if options["starts"] is None else "starts="
        raise InputError(
            f"{what} compares costs on all the data, and a stream gives one batch at a time. Leave it out, "
            "or store the data as arrays on disk."
        )
    # Only the default method reads ahead, and never further than the run will go.
    return StreamRows(feed, 1 if optimizer is not None else math.inf if steps is None else max(steps, 1))
