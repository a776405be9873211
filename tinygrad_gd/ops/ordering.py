"""Sorting, and the medians and quantiles that follow from it. Equal entries share their gradient equally."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.graph import Shape, Value
from ..core.op import Op, as_tensor, holds_tensor
from ..core.table import Function, implements
from ..errors import InputError, UnsupportedError
from .arithmetic import STOP_GRADIENT, as_float, converted
from .linear import Linear
from .opaque import record_call
from .reductions import axes_of, kept, merged
from .scans import ties_are_shared, with_axis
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


def _unsort(upstream: Value, out: Value, x: Value) -> Value:
    ranks = np.argsort(np.argsort(x, kind="stable"))
    return np.take_along_axis(share_ties(upstream, out), ranks, -1)


SHARE_TIES: Linear = Linear(
    "share_ties",
    _mean_of_ties,
    lambda upstream, out, values, keys: SHARE_TIES(upstream, keys),
    infer=lambda values, keys: (values.shape, values.dtype),
)
SORT = Linear("sort", np.sort, _unsort, infer=lambda x: (x.shape, x.dtype), formula="np.sort({0})")

# Like SIDE, it marks the choice made at a kink: which of several equal entries comes first.
SORTING_ORDER = Op(
    "sorting_order",
    lambda x: np.argsort(x, kind="stable"),
    None,
    infer=lambda x: (x.shape, np.dtype(np.intp)),
    formula="np.argsort({0})",
)


@implements(np.sort)
def sort(a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    a, axis = with_axis(a, axis)
    rows = a.swapaxes(axis, -1)
    rows = SORT(rows) if ties_are_shared(a) else np.take_along_axis(rows, SORTING_ORDER(rows), -1)
    return rows.swapaxes(axis, -1)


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


class _Sample:
    """The entries along some axes, in order. Each method gives results along the last axis."""

    def __init__(self, a: Value, axis: Any, keepdims: bool, skip_nan: bool) -> None:
        axes = axes_of(a, axis)
        rows = merged(a, axes)
        self.rows = sort(
            rows if rows.shape[-1] else np.full((*rows.shape[:-1], 1), np.nan, as_float(a).dtype)
        )
        self.shape, self.skip_nan = kept(a.shape, axes) if keepdims else rows.shape[:-1], skip_nan
        self.n: Value = np.full((1,) * rows.ndim, self.rows.shape[-1])
        if skip_nan:  # NaN sorts last
            self.n = np.maximum((self.rows == self.rows).sum(-1, keepdims=True), 1)

    def index(self, position: Value) -> Value:
        return np.clip(position, 0, self.n - 1).astype(int)

    def at(self, position: Value) -> Value:
        return np.take_along_axis(self.rows, self.index(position), -1)

    def between(self, position: Value, moves: bool) -> Value:
        """Interpolated from the nearer entry, so that between equal entries it is exactly their value."""
        nearest = np.floor(position + 0.5)
        offset = (position - nearest).astype(self.rows.dtype)
        # At a whole position these are both neighbours, so the two slopes share the kink.
        low, high = self.index(np.ceil(position) - 1), self.index(np.floor(position) + 1)
        slope = (self.at(high) - self.at(low)) / np.maximum(high - low, 1).astype(offset.dtype)
        needed = (offset != 0) | np.isfinite(slope) if moves else offset != 0
        return self.at(nearest) + ONLY(offset * slope, needed)

    def arranged(self, results: Value, shape: Shape) -> Value:
        """The results as NumPy lays them out, with `shape` for their own axes."""
        if not self.skip_nan:
            results = np.where(np.isnan(self.rows[..., -1:]), self.rows[..., -1:], results)
        return np.moveaxis(results, -1, 0).reshape(shape + self.shape)


def _median(skip_nan: bool) -> Function:
    def median(a: Value, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Value:
        sample = _Sample(as_float(a), axis, keepdims, skip_nan)
        return sample.arranged((sample.at((sample.n - 1) // 2) + sample.at(sample.n // 2)) / 2, ())

    return median


def _quantile(skip_nan: bool, whole: int) -> Function:
    def quantile(
        a: Value,
        q: Value,
        axis: Any = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Value:
        picks, moves = method in ("lower", "higher", "nearest", "inverted_cdf"), holds_tensor(q)
        a = as_tensor(a) if picks else as_float(a)
        if not picks and type(q) not in (int, float):  # a Python number does not widen float32
            a = converted(a, np.result_type(a.dtype, as_float(q).dtype))
        q = as_float(q) if whole == 1 else as_float(q) / whole
        if not np.all((q >= 0) & (q <= 1)):
            raise InputError("Quantiles lie between 0 and 1, and percentiles between 0 and 100. Check `q`.")
        sample = _Sample(a, axis, keepdims, skip_nan)
        position = _position(q.reshape(*[1] * (sample.rows.ndim - 1), -1), sample.n, method)
        return sample.arranged(sample.at(position) if picks else sample.between(position, moves), q.shape)

    return quantile


implements(np.median)(_median(skip_nan=False))
implements(np.nanmedian)(_median(skip_nan=True))
implements(np.quantile)(_quantile(skip_nan=False, whole=1))
implements(np.nanquantile)(_quantile(skip_nan=True, whole=1))
implements(np.percentile)(_quantile(skip_nan=False, whole=100))
implements(np.nanpercentile)(_quantile(skip_nan=True, whole=100))
