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
