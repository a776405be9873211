"""Statistics of samples, which costs use as measures of fit."""

from __future__ import annotations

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
stands_for(stats.hmean)(lambda a, axis=0: 1 / (1 / inexact(a)).mean(axis))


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
