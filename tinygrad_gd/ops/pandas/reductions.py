"""Reductions and running totals that skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...core.graph import Value
from ...core.table import Function
from .arguments import unsupported
from .labelled import bare, joined, label


def filled(x: Value, value: float) -> Value:
    return np.where(np.isnan(x), value, x) if x.dtype.kind == "f" else x


def count(x: Value, axis: Any, keepdims: bool = False) -> Value:
    return np.sum(x == x, axis, keepdims=keepdims)


def _mean(x: Value, axis: Any, keepdims: bool = False) -> Value:
    return np.sum(filled(x, 0), axis, keepdims=keepdims) / count(x, axis, keepdims)


def _var(x: Value, axis: Any, ddof: int = 1) -> Value:
    varies = (x == x) & (count(x, axis, True) > 1)  # a lone entry's spread is 0, and has no slope
    deviations = np.where(varies, x - _mean(x, axis, True), 0)
    return np.sum(deviations**2, axis) / np.maximum(count(x, axis) - ddof, 0)


def _extreme(reduce: Function, neutral: float) -> Function:
    return lambda x, axis: np.where(count(x, axis) > 0, reduce(filled(x, neutral), axis), np.nan)


REDUCTIONS: dict[str, Function] = {
    "sum": lambda x, axis: np.sum(filled(x, 0), axis),
    "prod": lambda x, axis: np.prod(filled(x, 1), axis),
    "count": count,
    "mean": _mean,
    "var": _var,
    "std": lambda x, axis, ddof=1: np.sqrt(_var(x, axis, ddof)),
    "sem": lambda x, axis, ddof=1: np.sqrt(_var(x, axis, ddof) / count(x, axis)),
    "max": _extreme(np.max, -np.inf),
    "min": _extreme(np.min, np.inf),
    "median": np.nanmedian,
    "quantile": lambda x, q=0.5, *, axis: np.nanquantile(x, float(q), axis),
    "argmax": lambda x, axis: np.argmax(filled(x, -np.inf), axis),
    "argmin": lambda x, axis: np.argmin(filled(x, np.inf), axis),
    "any": lambda x, axis: np.any(filled(x, 0), axis),
    "all": lambda x, axis: np.all(filled(x, 1), axis),
}
SCANS: dict[str, tuple[Function, float]] = {
    "cumsum": (np.cumsum, 0),
    "cumprod": (np.cumprod, 1),
    "cummax": (np.maximum.accumulate, -np.inf),
    "cummin": (np.minimum.accumulate, np.inf),
}


def reduction(name: str, table: Any, *, axis: Any = 0, skipna: bool = True, **how: Any) -> Any:
    how.pop("numeric_only", None)
    if how.keys() - {"ddof", "q"}:
        raise unsupported(f"`.{name}` with these arguments")
    if not table.size:  # there are no values, so pandas can answer
        return getattr(table.stand_in(), name)(**how, **({"axis": axis} if table.ndim == 2 else {}))
    if np.ndim(shares := how.get("q", 0)):
        found = [reduction(name, table, axis=axis, q=share) for share in shares]
        return (
            joined(found, lambda rows: pd.DataFrame(rows, shares))
            if table.ndim == 2
            else label(np.stack(found), [pd.Index(shares)])
        )
    if axis is None and table.ndim == 2 and np.ndim(getattr(pd.DataFrame([[1.0], [2.0]]), name)(axis=None)):
        axis = 0  # before pandas 3, some reductions read None so
    x = bare(table)
    result = REDUCTIONS[name](x, axis=axis, **how)
    if not skipna:
        result = np.where(np.isnan(x).any(axis), np.nan, result)
    return label(result, [table.axes[1 - axis]]) if result.ndim else result


def scan(name: str, table: Any, *, axis: Any = 0, skipna: bool = True) -> Any:
    (accumulate, neutral), x = SCANS[name], bare(table)
    running = accumulate(filled(x, neutral) if skipna else x, axis=axis or 0)
    return table.like(np.where(x == x, running, np.nan) if x.dtype.kind == "f" else running)
