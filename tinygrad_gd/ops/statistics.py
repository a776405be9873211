"""Averages, covariances, histograms, and the reductions that skip NaN."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import Function, implements
from ..errors import InputError
from .arithmetic import STOP_GRADIENT
from .indexing import ARRAY, SCATTER
from .opaque import record_call
from .totals import as_float
from .zeroing import ONLY


def _skipping_nan(function: Function) -> Function:
    """NaN is left out through `where=`, whose mask keeps it out of the gradient too."""

    def skipping(a: Value, *args: Any, where: Value = True, **kwargs: Any) -> Value:
        a = as_tensor(a)
        return function(a, *args, where=~np.isnan(a) if where is True else ~np.isnan(a) & where, **kwargs)

    return skipping


def _nan_dispersion(function: Function) -> Function:
    def dispersion(a: Value, *args: Any, **kwargs: Any) -> Value:
        result = _skipping_nan(function)(a, *args, **kwargs)
        return np.where(np.isinf(result), np.nan, result)  # too few entries for `ddof`

    return dispersion


def _nan_extreme(function: Function, worst: float) -> Function:
    def extreme(a: Value, axis: Any = None, *, keepdims: bool = False, **kwargs: Any) -> Value:
        a = as_tensor(a)
        if a.dtype.kind != "f":
            return function(a, axis, keepdims=keepdims, **kwargs)
        missing = np.isnan(a)
        result = function(np.where(missing, worst, a), axis, keepdims=keepdims, **kwargs)
        return (
            result if "initial" in kwargs else np.where(missing.all(axis, keepdims=keepdims), np.nan, result)
        )

    return extreme


def _nan_scan(function: Function, neutral: bool) -> Function:
    return lambda a, axis=None, dtype=None: function(
        np.where(np.isnan(as_tensor(a)), neutral, a), axis, dtype
    )


implements(np.nansum)(_skipping_nan(np.sum))
implements(np.nanprod)(_skipping_nan(np.prod))
implements(np.nanmean)(_skipping_nan(np.mean))
implements(np.nanvar)(_nan_dispersion(np.var))
implements(np.nanstd)(_nan_dispersion(np.std))
implements(np.nanmax)(_nan_extreme(np.max, -np.inf))
implements(np.nanmin)(_nan_extreme(np.min, np.inf))
implements(np.nancumsum)(_nan_scan(np.cumsum, False))
implements(np.nancumprod)(_nan_scan(np.cumprod, True))


@implements(np.average)
def average(
    a: Value, axis: Any = None, weights: Value = None, returned: bool = False, *, keepdims: bool = False
) -> Value:
    a = as_float(a)
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        total = mean.dtype.type(a.size / max(mean.size, 1))
    else:
        weights = as_float(weights)
        if weights.shape != a.shape:
            axes = normalize_axis_tuple(() if axis is None else axis, a.ndim)
            if axis is None or weights.shape != tuple(a.shape[k] for k in axes):
                raise InputError(f"Weights of shape {weights.shape} don't fit {a.shape}. Check `axis`.")
            lengths = [n if k in axes else 1 for k, n in enumerate(a.shape)]
            weights = weights.transpose(np.argsort(axes).tolist()).reshape(lengths)
        total = weights.sum(axis, keepdims=keepdims)
        mean = (a * weights).sum(axis, keepdims=keepdims) / total
    return (mean, np.broadcast_to(total, mean.shape).copy()) if returned else mean


@implements(np.cov)
def cov(
    m: Value,
    y: Value = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Value = None,
    aweights: Value = None,
) -> Value:
    parts = [as_tensor(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise InputError("np.cov takes vectors or matrices. Reshape the data to two axes.")
    x = np.vstack([part if rowvar else part.T for part in parts])
    x, ddof = x.astype(np.result_type(x, float)), int(not bias) if ddof is None else ddof
    given = [as_float(w) for w in (fweights, aweights) if w is not None]
    weights: Value = math.prod(given) if given else None
    x = x - average(x, 1, weights, keepdims=True)
    if weights is None:
        return (x @ x.conj().T / max(x.shape[1] - ddof, 0)).squeeze()
    lost = ddof if aweights is None else ddof * (weights * given[-1]).sum() / weights.sum()
    return (x @ (x * weights).conj().T / np.maximum(weights.sum() - lost, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Value, y: Value = None, rowvar: bool = True) -> Value:
    c = cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    deviation = np.sqrt(np.diag(c).real)
    r = c / deviation[:, None] / deviation
    # NumPy clips rounding errors past ±1. That is no kink of the function, so it gets no say in the gradient.
    return r if r.dtype.kind == "c" else r + STOP_GRADIENT(np.clip(r, -1, 1) - r)


def _totals(indices: Value, weights: Value, length: int) -> Value:
    if weights.shape != indices.shape:
        raise InputError(f"There are {weights.shape} weights for {indices.shape} values. Give one for each.")
    return SCATTER(weights, indices, keys=((ARRAY,),), shape=(length,))


@implements(np.bincount)
def bincount(x: Value, weights: Value = None, minlength: int = 0) -> Value:
    counts = record_call(np.bincount, (x,), {"minlength": minlength})
    if weights is None:
        return counts
    return _totals(as_tensor(x).astype(int), as_tensor(weights).astype(float), len(counts))


@implements(np.histogram_bin_edges)
def bin_edges(a: Value, bins: Any = 10, range: Any = None) -> Value:
    if not isinstance(bins, str) and as_tensor(bins).ndim:
        return as_tensor(bins)
    a = as_float(a)
    count = len(record_call(np.histogram_bin_edges, (a, bins, range), {}))
    low, high = map(as_tensor, ((a.min(), a.max()) if a.size else (0, 1)) if range is None else range)
    margin = ONLY(np.full((), 0.5, a.dtype), low == high)
    return np.linspace(low - margin, high + margin, count)


def _histogram(columns: list[Value], edges: list[Value], density: bool, weights: Value) -> Value:
    """Counts are flat in the data. A gradient comes through the weights, and the widths of a density."""
    index: Value = 0
    for x, cuts in zip(columns, edges):  # each axis has two more bins, for what falls outside
        index = index * (len(cuts) + 1) + np.searchsorted(cuts, x, "right") - (x == cuts[-1]).astype(int)
    shape = [len(cuts) + 1 for cuts in edges]
    weights = np.ones_like(index) if weights is None else as_tensor(weights).reshape(-1)
    counts = _totals(index, weights, math.prod(shape)).reshape(shape)[(slice(1, -1),) * len(shape)]
    if not density:
        return counts
    return counts / counts.sum() / math.prod(np.meshgrid(*map(np.diff, edges), indexing="ij", sparse=True))


@implements(np.histogram)
def histogram(a: Value, bins: Any = 10, range: Any = None, density: Any = None, weights: Value = None) -> Any:
    edges = bin_edges(a, bins, range)
    return _histogram([as_tensor(a).reshape(-1)], [edges], density, weights), edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Value = None
) -> Any:
    columns = list(np.atleast_2d(as_tensor(sample).T if hasattr(sample, "shape") else as_tensor(sample)))
    bins = bins if np.iterable(bins) else [bins] * len(columns)
    spans = [None] * len(columns) if range is None else range
    edges = [bin_edges(columns[k], bins[k], spans[k]) for k in builtins.range(len(columns))]
    return _histogram(columns, edges, density, weights).astype(float), edges


@implements(np.histogram2d)
def histogram2d(
    x: Value, y: Value, bins: Any = 10, range: Any = None, density: Any = None, weights: Value = None
) -> Any:
    bins = [bins, bins] if getattr(bins, "shape", isinstance(bins, list | tuple)) and len(bins) != 2 else bins
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges


@implements(np.unique)
def unique(
    ar: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    _, first, *rest = record_call(np.unique, (ar, True, return_inverse, return_counts, axis), {})
    values = np.take(as_tensor(ar), first, axis)
    return (values, *[first] * return_index, *rest) if return_index or rest else values
