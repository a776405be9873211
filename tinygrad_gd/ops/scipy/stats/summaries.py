"""Statistics of samples, which costs use as measures of fit."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ....core.graph import Value
from ..calls import inexact, stands_for


class Correlation(NamedTuple):
    statistic: Value
    pvalue: Value


class Regression(NamedTuple):
    slope: Value
    intercept: Value
    rvalue: Value
    pvalue: Value
    stderr: Value


@stands_for(stats.pearsonr)
def pearsonr(x: Any, y: Any) -> Correlation:
    a, b = (inexact(z) - inexact(z).mean(0) for z in (x, y))
    r = np.sum(a * b, 0) / np.sqrt(np.sum(a * a, 0) * np.sum(b * b, 0))
    return Correlation(r, special.betainc(len(a) / 2 - 1, 0.5, np.maximum(1 - r**2, 0)))


@stands_for(stats.linregress)
def linregress(x: Any, y: Any) -> Regression:
    x, y = inexact(x), inexact(y)
    (r, pvalue), ratio = pearsonr(x, y), y.std() / x.std()
    slope = np.mean((x - x.mean()) * (y - y.mean())) / x.var()
    return Regression(
        slope, y.mean() - slope * x.mean(), r, pvalue, ratio * np.sqrt((1 - r**2) / (len(x) - 2))
    )


stands_for(stats.gmean)(lambda a, axis=0: np.exp(np.log(inexact(a)).mean(axis)))


@stands_for(stats.hmean)
def hmean(a: Any, axis: int | None = 0) -> Value:
    a = inexact(a)
    return 1 / np.mean(np.where(a < 0, np.nan, 1 / a), axis)


@stands_for(stats.boxcox)
def boxcox(x: Any, lmbda: Any) -> Value:
    return special.boxcox(inexact(x), lmbda)


@stands_for(stats.boxcox_llf)
def boxcox_llf(lmb: Any, data: Any) -> Value:
    data = inexact(data)
    return (lmb - 1) * np.log(data).sum(0) - len(data) / 2 * np.log(special.boxcox(data, lmb).var(0))


@stands_for(stats.wasserstein_distance)
def wasserstein_distance(u_values: Any, v_values: Any) -> Value:
    """The area between the two quantile functions, which are steps at multiples of 1/m and of 1/n."""
    u, v = np.sort(inexact(u_values)), np.sort(inexact(v_values))
    m, n = len(u), len(v)
    steps = np.union1d(np.arange(m) * n, np.arange(n) * m)
    return np.abs(u[steps // n] - v[steps // m]) @ np.diff(steps, append=m * n) / (m * n)


@stands_for(stats.entropy)
def entropy(pk: Any, qk: Any = None, base: float | None = None, axis: int = 0) -> Value:
    def normalised(p: Value) -> Value:
        return p / np.sum(p, axis, keepdims=True)

    if qk is None:
        terms = special.entr(normalised(inexact(pk)))
    else:
        terms = special.rel_entr(*map(normalised, np.broadcast_arrays(inexact(pk), inexact(qk))))
    return np.sum(terms, axis) / (1 if base is None else math.log(base))


def _standard_moment(a: Any, order: int, axis: int | None) -> Value:
    a = inexact(a)
    centred = a - np.mean(a, axis, keepdims=True)
    return np.mean(centred**order, axis) / np.mean(centred**2, axis) ** (order / 2)


@stands_for(stats.skew)
def skew(a: Any, axis: int | None = 0) -> Value:
    return _standard_moment(a, 3, axis)


@stands_for(stats.kurtosis)
def kurtosis(a: Any, axis: int | None = 0, fisher: bool = True) -> Value:
    return _standard_moment(a, 4, axis) - (3 if fisher else 0)


@stands_for(stats.zscore)
def zscore(a: Any, axis: int | None = 0, ddof: int = 0) -> Value:
    a = inexact(a)
    return (a - np.mean(a, axis, keepdims=True)) / np.std(a, axis, ddof=ddof, keepdims=True)
