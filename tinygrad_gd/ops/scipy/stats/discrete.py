"""The formulas of distributions of counts. Each takes (k, *shapes), for a whole k inside the support."""

from __future__ import annotations

import numpy as np
from scipy import special as sp
from scipy import stats

from ....core.graph import Value
from .families import POSITIVE, UNIT, family, whole_line


def _whole(n: Value) -> Value:
    return (n >= 0) & (n == np.floor(n))


def _log_choose(n: Value, k: Value) -> Value:
    return sp.gammaln(n + 1) - sp.gammaln(k + 1) - sp.gammaln(n - k + 1)


family(
    stats.poisson,
    POSITIVE,
    lambda k, mu: sp.xlogy(k, mu) - mu - sp.gammaln(k + 1),
    lambda mu: mu >= 0,
    cdf=sp.pdtr,
    sf=sp.pdtrc,
    moments=lambda mu: (mu, mu),
)
family(
    stats.bernoulli,
    UNIT,
    lambda k, p: np.where(k == 1, np.log(p), np.log1p(-p) + k),
    lambda p: (p >= 0) & (p <= 1),
    cdf=lambda k, p: 1 - p + k,  # k is 0 here, or NaN
    sf=lambda k, p: p + k,
    moments=lambda p: (p, p * (1 - p)),
)
family(
    stats.binom,
    lambda n, p: (0, n),
    lambda k, n, p: _log_choose(n, k) + sp.xlogy(k, p) + sp.xlog1py(n - k, -p),
    lambda n, p: _whole(n) & (p >= 0) & (p <= 1),
    cdf=lambda k, n, p: sp.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: sp.betainc(k + 1, n - k, p),
    moments=lambda n, p: (n * p, n * p * (1 - p)),
)
family(
    stats.nbinom,
    POSITIVE,
    lambda k, n, p: _log_choose(n + k - 1, k) + n * np.log(p) + sp.xlog1py(k, -p),
    lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    cdf=lambda k, n, p: sp.betainc(n, k + 1, p),
    sf=lambda k, n, p: sp.betaincc(n, k + 1, p),
    moments=lambda n, p: (n * (1 - p) / p, n * (1 - p) / p**2),
)
family(
    stats.geom,
    (1, None),
    lambda k, p: sp.xlog1py(k - 1, -p) + np.log(p),
    lambda p: (p > 0) & (p <= 1),
    logsf=lambda k, p: k * np.log1p(-p),
    moments=lambda p: (1 / p, (1 - p) / p**2),
)
family(
    stats.betabinom,
    lambda n, a, b: (0, n),
    lambda k, n, a, b: _log_choose(n, k) + sp.betaln(k + a, n - k + b) - sp.betaln(a, b),
    lambda n, a, b: _whole(n) & (a > 0) & (b > 0),
    moments=lambda n, a, b: (n * a / (a + b), n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1))),
)
family(
    stats.skellam,
    whole_line,
    lambda k, a, b: (
        k / 2 * np.log(a / b) - (np.sqrt(a) - np.sqrt(b)) ** 2 + np.log(sp.ive(k, 2 * np.sqrt(a * b)))
    ),
    moments=lambda a, b: (a - b, a + b),
)
