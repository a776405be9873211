"""Summaries over the rows so far: `.rolling`, `.expanding` and `.ewm`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...core.graph import Value
from ...core.op import holds_tensor
from .arguments import call_as, unsupported
from .labelled import bare, plain
from .reductions import REDUCTIONS, count, filled

_EMPTY = pd.Series([], dtype=float)  # pandas checks a window's settings on this


class Rolling:
    def __init__(self, table: Any, window: int, min_periods: int | None = None, center: bool = False) -> None:
        if not isinstance(window, int | np.integer):
            raise unsupported("window of time")
        self.theirs = type(_EMPTY.rolling(window, min_periods, center))
        self.table, self.settings = table, (window, min_periods, center)
        self.least = window if min_periods is None else min_periods
        rows = np.arange(len(table))[:, None] - np.arange(window) + ((window - 1) // 2 if center else 0)
        inside = ((rows >= 0) & (rows < len(table))).reshape(rows.shape + (1,) * (table.ndim - 1))
        self.windows = np.where(inside, bare(table)[rows.clip(0, len(table) - 1)], np.nan)

    def __getitem__(self, columns: Any) -> Rolling:
        return Rolling(self.table[columns], *self.settings)

    def __getattr__(self, name: str) -> Any:
        if name not in ("sum", "mean", "var", "std", "max", "min", "median", "quantile"):
            raise unsupported(f"`.rolling().{name}`")

        def method(*args: Any, **how: Any) -> Any:
            result = call_as(
                getattr(self.theirs, name), REDUCTIONS[name], self.windows, args, how | {"axis": 1}
            )
            return self.table.like(np.where(count(self.windows, 1) >= self.least, result, np.nan))

        return method


def expanding(table: Any, min_periods: int = 1) -> Rolling:
    return Rolling(table, max(len(table), min_periods), min_periods)


class Exponential:
    """`.ewm(...)`. The rate may be a parameter."""

    def __init__(
        self,
        table: Any,
        com: Value = None,
        span: Value = None,
        halflife: Value = None,
        alpha: Value = None,
        min_periods: int = 0,
        adjust: bool = True,
    ) -> None:
        _EMPTY.ewm(*[1.0 if holds_tensor(rate) else rate for rate in (com, span, halflife, alpha)])
        if halflife is not None:
            alpha = 1 - 0.5 ** (1 / halflife)
        elif alpha is None:
            alpha = 2 / (span + 1) if com is None else 1 / (1 + com)
        self.table, self.alpha, self.least, self.adjust = table, alpha, max(min_periods, 1), adjust

    def mean(self) -> Any:
        x = bare(self.table)
        present = plain(x == x)
        means: list[Value] = []
        mean: Value = np.zeros(x.shape[1:])
        weight: Value = np.zeros(x.shape[1:])  # of all the rows so far
        for row, here in zip(filled(x, 0), present):
            new = here * (1.0 if self.adjust else self.alpha)
            weight = weight * (1 - self.alpha) + new
            mean = mean + (row - mean) * (new / (weight + ~here))
            weight = weight if self.adjust else np.where(here, 1.0, weight)
            means.append(mean)
        return self.table.like(np.where(present.cumsum(0) >= self.least, np.stack(means), np.nan))

    def __getattr__(self, name: str) -> Any:
        raise unsupported(f"`.ewm().{name}`")
