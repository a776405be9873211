"""Sorting, and the medians and quantiles that follow from it. Equal entries share their gradient equally."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import Function, implements
from ..errors import InputError, UnsupportedError
from .arithmetic import STOP_GRADIENT
from .linear import Linear
from .opaque import record_call
from .reductions import axes_of, kept
from .scans import ties_are_shared, with_axis
from .totals import as_float, merged
from .zeroing import ONLY


def _mean_of_ties(values: Value, keys: Value) -> Value:
    first = np.ones(keys.shape, bool)
    first[..., 1:] = keys[..., 1:] != keys[..., :-1]
    if first.all():
        return values
    starts = np.flatnonzero(first)
    counts = np.diff(starts, append=first.size)
    totals = np.add.reduceat(values.ravel(), starts)
    means = totals if values.dtype == bool else totals / counts
    return np.repeat(means, counts).astype(values.dtype).reshape(values.shape)


def share_ties(values: Value, keys: Value) -> Value:
    """`values`, averaged over each run of equal `keys` along the last axis."""
    return SHARE_TIES(values, STOP_GRADIENT(keys))


def _unsort(upstream: Value, out: Value, x: Value, shared: bool) -> Value:
    ranks = np.argsort(np.argsort(x, kind="stable"))
    return np.take_along_axis(share_ties(upstream, out) if shared else upstream, ranks, -1)


SHARE_TIES: Linear = Linear(
    "share_ties",
    _mean_of_ties,
    lambda upstream, out, values, keys: SHARE_TIES(upstream, keys),
    infer=lambda values, keys: (values.shape, values.dtype),
)
SORT = Linear(
    "sort",
    lambda x, shared: np.sort(x),
    _unsort,
    infer=lambda x, shared: (x.shape, x.dtype),
    formula="np.sort({0})",
)


@implements(np.sort)
def sort(a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    a, axis = with_axis(a, axis)
    return SORT(a.swapaxes(axis, -1), shared=ties_are_shared(a)).swapaxes(axis, -1)


@implements(np.partition)
def partition(a: Value, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Value:
    """NumPy promises no order on either side of `kth`, but a cost may still see the one that it gives."""
    a, axis = with_axis(a, axis)
    arranged = record_call(np.partition, (a, kth, axis, kind), {})
    ranks = np.argsort(np.argsort(arranged, axis), axis)
    return np.take_along_axis(sort(a, axis), ranks, axis)


# Hyndman and Fan's (α, β): the quantile q sits at position q (n + 1 - α - β) + α - 1.
_POSITIONS = {
    "linear": (1, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "interpolated_inverted_cdf": (0, 1),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDED: dict[str, Function] = {
    "lower": lambda q, n: np.floor(q * (n - 1)),
    "higher": lambda q, n: np.ceil(q * (n - 1)),
    "nearest": lambda q, n: np.rint(q * (n - 1)),
    "midpoint": lambda q, n: (np.floor(q * (n - 1)) + np.ceil(q * (n - 1))) / 2,
    "inverted_cdf": lambda q, n: np.ceil(q * n - 1),
    "averaged_inverted_cdf": lambda q, n: (np.ceil(q * n - 1) + np.floor(q * n)) / 2,
}


def _position(q: Value, n: Value, method: str) -> Value:
    if method in _ROUNDED:
        return _ROUNDED[method](q, n)
    if method not in _POSITIONS:
        raise UnsupportedError(f"Quantiles have no derivative with {method=}. Use 'linear'.")
    alpha, beta = _POSITIONS[method]
    return q * (n + 1 - alpha - beta) + (alpha - 1)


def _register(quantile_: Function, percentile_: Function, median_: Function, skip_nan: bool) -> None:
    @implements(quantile_)
    def quantile(
        a: Value, q: Value, axis: Any = None, *, method: str = "linear", keepdims: bool = False
    ) -> Value:
        a, weak, q = as_tensor(a), type(q) in (int, float), as_float(q)
        if method not in ("lower", "higher", "nearest", "inverted_cdf"):
            a = as_float(a) if weak else a.astype(np.result_type(as_float(a), q), copy=False)
        if not np.all((q >= 0) & (q <= 1)):
            raise InputError("Quantiles lie between 0 and 1, and percentiles between 0 and 100. Check `q`.")
        axes = axes_of(a, axis)
        rows = merged(a, axes)
        rows = sort(rows if rows.shape[-1] else np.full((*rows.shape[:-1], 1), np.nan))
        n = (rows == rows).sum(-1, keepdims=True) if skip_nan else rows.shape[-1]  # NaN sorts last
        last = np.maximum(n - 1, 0)
        position = _position(q.reshape((1,) * (rows.ndim - 1) + (-1,)), n, method)
        position = np.clip(position, 0, last)
        low, high = (np.take_along_axis(rows, f(position).astype(int), -1) for f in (np.floor, np.ceil))
        weight = (position % 1).astype(rows.dtype)
        result = np.where(weight == 0, low, low * (1 - weight) + high * weight)
        if not weak and method in _POSITIONS:
            # Where the position is whole there is a kink in q, and the slopes on its two sides share it.
            near = (np.clip(position + step, 0, last).astype(int) for step in (1, -1))
            slope = np.subtract(*(np.take_along_axis(rows, index, -1) for index in near)) / 2
            result = result + ONLY(weight * slope, (weight == 0) & np.isfinite(slope))
        if not skip_nan:
            result = np.where(np.isnan(rows[..., -1:]), rows[..., -1:], result)
        shape = kept(a.shape, axes) if keepdims else rows.shape[:-1]
        return np.moveaxis(result, -1, 0).reshape(q.shape + shape)

    @implements(percentile_)
    def percentile(a: Value, q: Value, *args: Any, **kwargs: Any) -> Value:
        return quantile(
            a, q / 100 if type(q) in (int, float) else np.divide(as_tensor(q), 100), *args, **kwargs
        )

    implements(median_)(lambda a, axis=None, *, keepdims=False: quantile(a, 0.5, axis, keepdims=keepdims))


_register(np.quantile, np.percentile, np.median, False)
_register(np.nanquantile, np.nanpercentile, np.nanmedian, True)
