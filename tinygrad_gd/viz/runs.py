"""Fits made ready for plotting: each with a label, a colour, a clock and its cost on all the data."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, KindError
from ..optim import Fit
from ..optim.layout import Layout
from .summaries import shorten

Array = NDArray[Any]
Fits = Fit[Any] | Sequence[Fit[Any]] | Mapping[Any, Fit[Any]]
Clock = Literal["step", "rows"]
CLOCKS = {"step": "step", "rows": "rows seen"}
HUGE = 1e30  # a cost beyond this has diverged, and would overflow Matplotlib's arithmetic
ROWS_TO_READ = 2e8  # for one panel; large data get a coarser picture


class Run:
    def __init__(self, fit: Fit[Any], label: str, colour: str, clock: str) -> None:
        self.fit, self.label, self.colour, self.clock = fit, label, colour, clock
        self.time: Array = getattr(fit.history, clock)
        self.theta: Array = fit.history.theta
        self.low, self.high = fit.bounds
        self.nest = Layout(fit.theta).nest  # from a line of `theta` to what the user's functions take

    def reached(self, time: float) -> int:
        """How many entries of the history there are by `time`."""
        return max(int(np.searchsorted(self.time, time, "right")), 1)

    def evaluations(self, fewest: int, most: int) -> int:
        """How often a panel may evaluate the cost."""
        rows = np.shape(self.fit.data[0])[0] if self.fit.data else 1
        return int(np.clip(ROWS_TO_READ // max(rows, 1), fewest, most))

    def allows(self, flat: Any) -> bool:
        return bool(np.all((self.low <= flat) & (flat <= self.high)))

    def cost_at(self, flat: Any) -> float:
        """NaN where the cost is undefined or out of bounds: a picture reaches beyond where the fit went."""
        if not self.allows(flat):
            return np.nan
        try:
            with np.errstate(all="ignore"):
                cost = float(self.fit.cost_at(np.asarray(flat, self.theta.dtype)))
        except InputError:
            raise
        except (ValueError, ArithmeticError, AssertionError):
            return np.nan
        return cost if abs(cost) < HUGE else np.nan

    def sampled(self, values: Array) -> Array:
        """Of one value for each entry of the history, those that have one of `costs`."""
        if not self.fit.history.batch:
            return values
        return values[spaced(len(values), self.evaluations(20, 300))]

    @functools.cached_property
    def costs(self) -> Array:
        """The cost on all the data. For a fit by batches it is worked out afresh, at some of the steps."""
        history = self.fit.history
        if history.batch:
            return np.array([self.cost_at(flat) for flat in self.sampled(self.theta)])
        return np.where(abs(history.cost) < HUGE, history.cost, np.nan)

    @property
    def diverged(self) -> bool:
        return not self.costs[-1] <= self.ceiling

    @property
    def ceiling(self) -> float:
        """A cost so far above the start that nothing is learnt from showing more."""
        start = self.costs[0]
        return float(start + 10 * (abs(start) + start - np.nanmin(self.costs)))


def spaced(length: int, count: int, power: float = 2) -> Array:
    """`count` different indices from the first to the last, closer at the start, where most happens."""
    if length <= count:
        return np.arange(length)
    skipped = np.round((length - count) * np.linspace(0, 1, count) ** power)
    return np.array(np.arange(count) + skipped, int)


def runs_of(given: Sequence[Fits], labels: Sequence[str] | None, by: Clock | None) -> list[Run]:
    fits: Any = given[0] if len(given) == 1 and isinstance(given[0], list | tuple | Mapping) else given
    if isinstance(fits, Mapping):
        labels, fits = list(fits) if labels is None else labels, list(fits.values())
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise KindError("Expected results of gd.minimize: one, several, or a dict of them by label.")
    if labels is None:
        labels = [_label(fit, fits) for fit in fits]
    labels = list(labels) if np.iterable(labels) and not isinstance(labels, str) else [str(labels)]
    if len(labels) != len(fits):
        raise InputError(f"There are {len(labels)} labels for {len(fits)} fits. Give one for each.")
    has_rows = all(fit.data for fit in fits)
    if by is None:  # a step on 20 rows and a step on all of them are not the same work
        by = "rows" if len(fits) > 1 and has_rows and any(fit.history.batch for fit in fits) else "step"
    if by not in CLOCKS or (by == "rows" and not has_rows):
        raise InputError(f"Can't plot by={by!r}. Use 'step', or 'rows' for fits that were given data=.")
    return [Run(fit, shorten(str(labels[k]), 70), f"C{k}", by) for k, fit in enumerate(fits)]


def _label(fit: Fit[Any], fits: Sequence[Fit[Any]]) -> str:
    """The fit's own label, and what tells it from others that have the same: "Adam, lr=0.1"."""
    alike = [_settings(other) for other in fits if other.label == fit.label]
    own = _settings(fit)
    differences = [text for text in own if not all(text in other for other in alike)]
    if alike.count(own) > 1:
        differences.append(f"fit {fits.index(fit) + 1}")
    return ", ".join([fit.label, *differences])


def _settings(fit: Fit[Any]) -> list[str]:
    """Those that are not at their defaults."""
    fields = dataclasses.fields(fit.optimizer) if dataclasses.is_dataclass(fit.optimizer) else ()
    texts = [
        f"{field.name}={value:.4g}" if isinstance(value, float) else f"{field.name}={value!r}"
        for field in fields
        if field.repr and repr(value := getattr(fit.optimizer, field.name)) != repr(field.default)
    ]
    return [*texts, "with bounds"] if np.isfinite(fit.bounds).any() else texts
