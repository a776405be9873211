"""Histograms, and the other functions that count values into bins."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import implements
from ..errors import InputError
from .arithmetic import as_double, as_float
from .indexing import ARRAY, SCATTER
from .opaque import record_call
from .zeroing import ONLY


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
def bin_edges(a: Value, bins: Any = 10, range: Any = None, weights: Value = None) -> Value:
    """The weights have no say in the edges."""
    if not isinstance(bins, str) and (edges := as_tensor(bins)).ndim:
        if edges.ndim > 1 or np.any(edges[1:] < edges[:-1]):
            raise InputError("The edges of the bins must be a vector that rises. Sort them.")
        return edges
    a = as_float(a)
    count = len(record_call(np.histogram_bin_edges, (a, bins, range), {}))
    low, high = map(as_tensor, ((a.min(), a.max()) if a.size else (0, 1)) if range is None else range)
    margin = ONLY(np.full((), 0.5, a.dtype), low == high)
    return np.linspace(low - margin, high + margin, count)


def _histogram(columns: list[Value], edges: list[Value], density: bool, weights: Value) -> Value:
    """Counts are flat in the data. A gradient comes through the weights, and the widths of a density."""
    index: Value = 0
    for x, cuts in zip(columns, edges):  # each axis has two more bins, for what falls outside
        found = record_call(np.searchsorted, (cuts, x, "right"), {})  # a tie here is a jump, and never shares
        index = index * (len(cuts) + 1) + found - (x == cuts[-1]).astype(int)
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
    edges = [bin_edges(*axis) for axis in zip(columns, bins, spans, strict=True)]
    weights = None if weights is None else as_double(weights)
    return _histogram(columns, edges, density, weights).astype(float), edges


@implements(np.histogram2d)
def histogram2d(
    x: Value, y: Value, bins: Any = 10, range: Any = None, density: Any = None, weights: Value = None
) -> Any:
    bins = [bins, bins] if getattr(bins, "shape", isinstance(bins, list | tuple)) and len(bins) != 2 else bins
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
