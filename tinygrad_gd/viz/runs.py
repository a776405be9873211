"""Fits made ready for plotting: each with a label, a colour, a clock and its cost on all the data."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, KindError
from ..optim import Fit
from ..optim.layout import Layout
from .summaries import shorten

Array = NDArray[Any]
CLOCKS = {"step": "step", "rows": "rows seen"}
HUGE = 1e30  # a cost beyond this has diverged, and would overflow Matplotlib's arithmetic
ROWS_TO_READ = 2e8  # for one panel; large data get a coarser picture


class Run:
    def __init__(self, fit: Fit, label: str, colour: str, clock: str) -> None:
        self.fit, self.label, self.colour, self.clock = fit, label, colour, clock
        self.time: Array = getattr(fit.history, clock)
        self.theta: Array = fit.history.theta
        self.nest = Layout(fit.theta).nest  # from a line of `theta` to what the user's functions take

    def reached(self, time: float) -> int:
        """How many entries of the history there are by `time`."""
        return max(int(np.searchsorted(self.time, time, "right")), 1)

    def evaluations(self, fewest: int, most: int) -> int:
        """How often a panel may evaluate the cost."""
        rows = np.shape(self.fit.data[0])[0] if self.fit.data else 1
        return int(np.clip(ROWS_TO_READ // max(rows, 1), fewest, most))

    def cost_at(self, flat: Any) -> float:
        """NaN where the cost is undefined, since a picture reaches beyond where the fit went."""
        try:
            with np.errstate(all="ignore"):
                cost = float(self.fit.cost_at(np.asarray(flat, self.theta.dtype)))
        except InputError:
            raise
        except (ValueError, ArithmeticError, AssertionError):
            return np.nan
        return cost if abs(cost) < HUGE else np.nan

    @functools.cached_property
    def costs(self) -> tuple[Array, Array]:
        """Some entries of the history, or all of them, and the cost of each on all the data."""
        history = self.fit.history
        if not history.batch:
            return np.arange(len(history)), np.where(abs(history.cost) < HUGE, history.cost, np.nan)
        entries = spaced(len(history), self.evaluations(20, 300))
        return entries, np.array([self.cost_at(flat) for flat in self.theta[entries]])

    @property
    def diverged(self) -> bool:
        costs = self.costs[1]
        return not costs[-1] <= self.ceiling

    @property
    def ceiling(self) -> float:
        """A cost so far above the start that nothing is learnt from showing more."""
        costs = self.costs[1]
        return float(costs[0] + 10 * (abs(costs[0]) + costs[0] - np.nanmin(costs)))


def spaced(length: int, count: int, power: float = 2) -> Array:
    """`count` different indices from the first to the last, closer at the start, where most happens."""
    if length <= count:
        return np.arange(length)
    skipped = np.round((length - count) * np.linspace(0, 1, count) ** power)
    return np.array(np.arange(count) + skipped, int)


def runs_of(given: Sequence[Any], labels: Sequence[str] | None, by: str | None) -> list[Run]:
    fits = given[0] if len(given) == 1 and isinstance(given[0], list | tuple | Mapping) else given
    if isinstance(fits, Mapping):
        labels, fits = list(fits) if labels is None else labels, list(fits.values())
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise KindError("Expected results of gd.minimize: one, several, or a dict of them by label.")
    if labels is None:
        labels = [fit.label for fit in fits]
    labels = list(labels) if np.iterable(labels) and not isinstance(labels, str) else [str(labels)]
    if len(labels) != len(fits):
        raise InputError(f"There are {len(labels)} labels for {len(fits)} fits. Give one for each.")
    has_rows = all(fit.data for fit in fits)
    if by is None:  # a step on 20 rows and a step on all of them are not the same work
        by = "rows" if len(fits) > 1 and has_rows and any(fit.history.batch for fit in fits) else "step"
    if by not in CLOCKS or (by == "rows" and not has_rows):
        raise InputError(f"Can't plot by={by!r}. Use 'step', or 'rows' for fits that were given data=.")
    return [Run(fit, shorten(str(labels[k]), 60), f"C{k}", by) for k, fit in enumerate(fits)]
