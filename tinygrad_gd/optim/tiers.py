"""How each derivative of J is run: by calling J, by NumPy replaying its graph, or in native code.

J is not assumed to be pure. Its graph is replayed only once a call has left all that J reaches unchanged,
and a second trace has given what the first gave. The graph is compiled when replaying has cost as much.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..capture.ownership import is_table
from ..capture.reach import Snapshot
from ..derivatives.jit import Jit
from ..derivatives.recording import Recording, record
from ..errors import InputError
from . import tracing
from .batches import Batch, Rows
from .layout import Vector
from .tracing import FlatCost, Survey

COMPILE_EFFORT = 50_000  # what it takes to compile, in the units of `Survey.effort`


class Tiers:
    def __init__(self, function: FlatCost, rows: Rows, compile: bool | None) -> None:
        self.function, self.compile = function, compile
        # Tables are part of the graph, and not its inputs, so a replay must be on the same ones.
        dense = all(is_table(x) or isinstance(x, np.ndarray) for x in rows.columns)
        self._any_batch, self._only_batch = rows.plain, rows.whole if dense and not rows.plain else None
        self.survey = Survey(0, 0, False, False, False, float(np.finfo(function.layout.dtype).eps))
        self.compiled = False
        self.pure = False  # until J has been watched
        self._surveyed_rows = 1
        self._first: Any = None  # the first call, and what it gave
        self._replayed: Any = None  # the arguments of the first call that was replayed
        self._graph: Recording | None = None  # of J on those, after the last callback
        self._spent: dict[Any, float] = {}
        self._jitted: dict[Any, Jit[...]] = {}

    def value_and_gradient(self, theta: Vector, batch: Batch) -> Any:
        """The first call surveys the graph, and watches what J changes."""
        if self.survey.nodes:
            return self.call(tracing.value_and_gradient, 1, theta, batch)
        notes, allowed = list[Survey](), self.compile is not False
        snapshot = Snapshot(self.function, *filter(is_table, batch)) if allowed else None
        value, gradient = tracing.value_and_gradient(self.function, theta, batch, notes, allowed)
        self.pure = bool(snapshot and snapshot.untouched())
        self._first = (theta.copy(), batch), np.append(value, gradient)
        self.survey, self._surveyed_rows = notes[0], _length(batch)
        return value, gradient

    def call(self, derivative: Callable[..., Any], passes: int, *args: Any) -> Any:
        """`derivative(J, θ, ..., batch)`, which takes about as long as `passes` gradients."""
        if not self.replays(args[-1]):
            return derivative(self.function, *args)
        spent = self._spent[derivative] = self._spent.get(derivative, 0) + passes * self.effort(args[-1])
        pays = spent > COMPILE_EFFORT * math.sqrt(passes) or bool(self.compile and passes == 1)
        if (derivative, pays) not in self._jitted:
            self._jitted[derivative, pays] = Jit(functools.partial(derivative, self.function))
            self._jitted[derivative, pays].native = pays
        jitted, self._replayed = self._jitted[derivative, pays], self._replayed or (args[0].copy(), args[-1])
        try:
            if self._first is not None and derivative is tracing.value_and_gradient:
                self._compare_with_first(jitted)
            return jitted(*args) if self.pure else derivative(self.function, *args)
        except InputError:  # J has begun to draw random numbers, or else it fails in NumPy too
            self.pure = False
            return derivative(self.function, *args)
        finally:
            self.compiled |= jitted.compiled
            self.pure = self.pure and not jitted.writes  # as a branch that is taken later may

    def replays(self, batch: Batch) -> bool:
        return self.pure and (self._any_batch or batch is self._only_batch)

    def effort(self, batch: Batch) -> float:
        """The work of replaying one gradient on this batch."""
        entries = self.survey.entries * _length(batch) // self._surveyed_rows
        return self.survey._replace(entries=entries).replay

    @contextlib.contextmanager
    def doubting(self) -> Iterator[None]:
        """Around a callback. If it changes J unseen by `Jit`, as through a file, replaying ends."""
        if not (self.pure and self._replayed):
            yield
            return
        before = self._graph or self._record()
        yield
        self._graph = after = self._record()
        noticed = all(jit.last is None or jit.last.changed() for jit in self._jitted.values())
        self.pure = bool(before and after and (noticed or before.matches(after)))

    def _record(self) -> Recording | None:
        try:
            return record(self.function, self._replayed)
        except Exception:  # NumPy will fail at the user's own line, if it fails
            return None

    def _compare_with_first(self, jitted: Jit[...]) -> None:
        """J may depend on something that we can't watch. Then its second trace differs from its first."""
        (args, first), self._first = self._first, None
        again = np.concatenate(jitted(*args), axis=None)
        self.pure = bool(np.all(np.abs(again - first) <= self.survey.eps**0.6 * np.max(np.abs(first))))


def _length(batch: Batch) -> int:
    return max([1, *[x.shape[0] for x in batch if getattr(x, "shape", None)]])
