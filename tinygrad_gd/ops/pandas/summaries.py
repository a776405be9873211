"""Reductions that skip NaN: over a whole axis, over groups, and over windows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...core.graph import Value
from ...core.op import as_tensor
from ...core.table import Function
from ..indexing import ARRAY, SCATTER
from .labelled import Labelled, bare, label, lift, plain, unsupported


def _filled(x: Value, value: float) -> Value:
    return np.where(np.isnan(x), value, x) if x.dtype.kind == "f" else x


def _count(x: Value, axis: Any, keepdims: bool = False) -> Value:
    return np.sum(x == x, axis, keepdims=keepdims)


def _mean(x: Value, axis: Any, keepdims: bool = False) -> Value:
    return np.sum(_filled(x, 0), axis, keepdims=keepdims) / _count(x, axis, keepdims)


def _var(x: Value, axis: Any, ddof: int = 1) -> Value:
    deviations = np.where(x == x, x - _mean(x, axis, True), 0)
    return np.sum(deviations**2, axis) / np.maximum(_count(x, axis) - ddof, 0)


def _extreme(reduce: Function, neutral: float) -> Function:
    return lambda x, axis: np.where(_count(x, axis) > 0, reduce(_filled(x, neutral), axis), np.nan)


def _running(ufunc: np.ufunc) -> Function:
    return lambda x, axis: ufunc.accumulate(x, axis=axis)


REDUCTIONS: dict[str, Function] = {
    "sum": lambda x, axis: np.sum(_filled(x, 0), axis),
    "prod": lambda x, axis: np.prod(_filled(x, 1), axis),
    "count": _count,
    "mean": _mean,
    "var": _var,
    "std": lambda x, axis, ddof=1: np.sqrt(_var(x, axis, ddof)),
    "sem": lambda x, axis, ddof=1: np.sqrt(_var(x, axis, ddof) / _count(x, axis)),
    "max": _extreme(np.max, -np.inf),
    "min": _extreme(np.min, np.inf),
    "median": np.nanmedian,
    "quantile": lambda x, axis, q=0.5: np.nanquantile(x, float(q), axis),
    "argmax": lambda x, axis: np.argmax(_filled(x, -np.inf), axis),
    "argmin": lambda x, axis: np.argmin(_filled(x, np.inf), axis),
    "any": lambda x, axis: np.any(_filled(x, 0), axis),
    "all": lambda x, axis: np.all(_filled(x, 1), axis),
}
SCANS: dict[str, tuple[Function, float]] = {
    "cumsum": (np.cumsum, 0),
    "cumprod": (np.cumprod, 1),
    "cummax": (_running(np.maximum), -np.inf),
    "cummin": (_running(np.minimum), np.inf),
}
_AXES = {"index": 0, "columns": 1}


def reduction(name: str, table: Any, *args: Any, skipna: bool = True, **how: Any) -> Any:
    how |= dict(zip(("q", "axis") if name == "quantile" else ("axis",), args, strict=False))
    if len(args) > 1 + (name == "quantile") or how.keys() - {"axis", "ddof", "q", "numeric_only"}:
        raise unsupported(f"`.{name}` with these arguments")
    axis = how.pop("axis", 0)
    axis, x = _AXES.get(axis, axis), bare(table)
    how.pop("numeric_only", None)
    result = REDUCTIONS[name](x, axis, **how)
    if not skipna:
        result = np.where(np.isnan(x).any(axis), np.nan, result)
    return label(result, [table.axes[1 - axis]]) if result.ndim else result


def scan(name: str, table: Any, axis: Any = 0) -> Any:
    (accumulate, neutral), x = SCANS[name], bare(table)
    running = accumulate(_filled(x, neutral), _AXES.get(axis, axis or 0))
    return table.like(np.where(x == x, running, np.nan) if x.dtype.kind == "f" else running)


class Rolling:
    def __init__(self, table: Any, window: int, min_periods: int | None = None, center: bool = False) -> None:
        if not isinstance(window, int | np.integer):
            raise unsupported("window of time")
        self.table, self.least = table, window if min_periods is None else min_periods
        rows = np.arange(len(table))[:, None] - np.arange(window) + ((window - 1) // 2 if center else 0)
        inside = ((rows >= 0) & (rows < len(table))).reshape(rows.shape + (1,) * (table.ndim - 1))
        self.windows = np.where(inside, bare(table)[rows.clip(0, len(table) - 1)], np.nan)

    def __getattr__(self, name: str) -> Any:
        if name not in ("sum", "mean", "var", "std", "max", "min", "median", "quantile"):
            raise unsupported(f"`.rolling().{name}`")

        def method(*args: Any, **how: Any) -> Any:
            result = REDUCTIONS[name](self.windows, 1, *args, **how)
            return self.table.like(np.where(_count(self.windows, 1) >= self.least, result, np.nan))

        return method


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
        if alpha is None and halflife is not None:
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
        for row, here in zip(_filled(x, 0), present):
            new = here * (1.0 if self.adjust else self.alpha)
            weight = weight * (1 - self.alpha) + new
            mean = mean + (row - mean) * (new / (weight + ~here))
            weight = weight if self.adjust else np.where(here, 1.0, weight)
            means.append(mean)
        return self.table.like(np.where(present.cumsum(0) >= self.least, np.stack(means), np.nan))

    def __getattr__(self, name: str) -> Any:
        raise unsupported(f"`.ewm().{name}`")


class Groups:
    """`.groupby(...)`. pandas forms the groups."""

    def __init__(self, table: Any, by: Any = None, **how: Any) -> None:
        if how.keys() - {"level", "sort", "observed", "dropna", "group_keys"}:
            raise unsupported("`.groupby` with these arguments")
        keys = by if type(by) is list else [] if by is None else [by]
        named = [key for key in keys if table.ndim == 2 and pd.api.types.is_scalar(key) and key in table]
        keys = [plain(table[key] if any(key is name for name in named) else key) for key in keys]
        self.table, self.by, self.how, self.named = table, keys, how, named
        groups = pd.Series(0, table.index).groupby(keys or None, **{**how, "observed": True})
        self.index, self.codes = groups.size().index, groups.ngroup().fillna(-1).to_numpy(int)

    def __getitem__(self, columns: Any) -> Any:
        part = self.table[columns]
        if isinstance(part, pd.Series | pd.DataFrame):
            return part.groupby(self.by or None, **self.how)
        return Groups(part, self.by or None, **self.how)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return ((key, self.table.iloc[np.flatnonzero(self.codes == k)]) for k, key in enumerate(self.index))

    def _data(self) -> Any:
        return lift(self.table.drop(columns=self.named) if self.named else self.table)

    def _totals(self, x: Value) -> Value:
        kept, shape = self.codes >= 0, (len(self.index), *x.shape[1:])
        key = (ARRAY, *map(range, shape[1:]))
        return SCATTER(as_tensor(x if kept.all() else x[kept]), self.codes[kept], keys=(key,), shape=shape)

    def _each(self, func: Any, data: Any, *args: Any, **kwargs: Any) -> list[Any]:
        func = func if callable(func) else getattr(Labelled, func)
        return [
            func(data.iloc[np.flatnonzero(self.codes == k)], *args, **kwargs) for k in range(len(self.index))
        ]

    def agg(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        data = self._data()
        if type(func) is not str and not (callable(func) and data.ndim == 1):
            raise unsupported("`.agg` with these arguments")
        if func in ("sum", "mean") and not args and not kwargs:
            x = bare(data).astype(float)
            result = self._totals(_filled(x, 0))
            result = result if func == "sum" else result / self._totals((x == x).astype(float))
        else:
            result = np.stack(bare(self._each(func, data, *args, **kwargs)))
        return label(result, [self.index, *data.axes[1:]], data.name)

    aggregate = agg

    def apply(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        results = self._each(func, self.table, *args, **kwargs)
        if any(np.ndim(result) for result in results):
            raise unsupported("`.groupby().apply` of a function that gives more than one number")
        return label(np.stack(results), [self.index])

    def transform(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        data, kept = self._data(), self.codes >= 0
        if type(func) is str and func in REDUCTIONS:
            values = bare(self.agg(func, *args, **kwargs))[self.codes]
        else:
            parts = zip(bare(self._each(func, data, *args, **kwargs)), np.bincount(self.codes[kept]))
            joined = np.concatenate([np.broadcast_to(part, (n, *data.shape[1:])) for part, n in parts])
            rank = np.argsort(np.argsort(self.codes, kind="stable")) - np.sum(~kept)
            values = joined[np.maximum(rank, 0)]
        return data.like(values if kept.all() else np.where(kept, values.T, np.nan).T)

    def size(self) -> Any:
        return pd.Series(np.bincount(self.codes[self.codes >= 0]), self.index)

    def __getattr__(self, name: str) -> Any:
        if name in REDUCTIONS:
            return lambda *args, **kwargs: self.agg(name, *args, **kwargs)
        if name in (*SCANS, "shift", "diff", "pct_change", "ffill", "bfill"):
            return lambda *args, **kwargs: self.transform(name, *args, **kwargs)
        if self.table.ndim == 2 and name in self.table:
            return self[name]
        raise unsupported(f"`.groupby().{name}`")
