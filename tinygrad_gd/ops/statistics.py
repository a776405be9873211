"""Averages, covariances, and the reductions that skip NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import Function, implements
from ..errors import InputError
from .arithmetic import STOP_GRADIENT, as_double, as_float, converted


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
        if "initial" in kwargs:
            return result
        return np.where(missing.all(axis, keepdims=keepdims), np.nan, result)

    return extreme


def _nan_scan(function: Function, neutral: bool) -> Function:
    def scan(a: Value, axis: int | None = None, dtype: Any = None) -> Value:
        return function(np.where(np.isnan(as_tensor(a)), neutral, a), axis, dtype)

    return scan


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
    *,
    dtype: Any = None,
) -> Value:
    parts = [as_tensor(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise InputError("np.cov takes vectors or matrices. Reshape the data to two axes.")
    x = np.vstack([part if rowvar else part.T for part in parts])
    x = as_double(x) if dtype is None else converted(x, dtype)
    ddof = int(not bias) if ddof is None else ddof
    given = [as_float(w) for w in (fweights, aweights) if w is not None]
    weights: Value = math.prod(given) if given else None
    x = x - average(x, 1, weights, keepdims=True)
    if weights is None:
        return (x @ x.conj().T / max(x.shape[1] - ddof, 0)).squeeze()
    lost = ddof if aweights is None else ddof * (weights * given[-1]).sum() / weights.sum()
    return (x @ (x * weights).conj().T / np.maximum(weights.sum() - lost, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Value, y: Value = None, rowvar: bool = True, *, dtype: Any = None) -> Value:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviation = np.sqrt(np.diag(c).real)
    r = c / deviation[:, None] / deviation
    # NumPy clips rounding errors past ±1. That is no kink of the function, so it gets no say in the gradient.
    return r if r.dtype.kind == "c" else r + STOP_GRADIENT(np.clip(r, -1, 1) - r)
