"""Continuous distributions on the positive half of the line."""

from __future__ import annotations

import math

import numpy as np
from scipy import special as sp
from scipy import stats

from ....core.graph import Value
from ...elementary import SOFTPLUS
from .families import (
    FAMILIES,
    POSITIVE,
    by_gamma,
    by_logcdf,
    by_logsf,
    by_normal,
    by_powers,
    family,
)
from .unbounded import LOG_2, LOG_PI, LOG_ROOT_2PI, normal

family(stats.expon, POSITIVE, lambda z: -z, **by_logsf(lambda z: -z, lambda v: -v))
family(
    stats.gamma,
    POSITIVE,
    lambda z, a: sp.xlogy(a - 1, z) - z - sp.gammaln(a),
    moments=lambda a: (a, a),
    **by_gamma(lambda z, a: z, lambda g, a: g),
)
FAMILIES[type(stats.erlang)] = FAMILIES[type(stats.gamma)]
family(
    stats.chi2,
    POSITIVE,
    lambda z, df: sp.xlogy(df / 2 - 1, z) - z / 2 - sp.gammaln(df / 2) - LOG_2 * df / 2,
    moments=lambda df: (df, 2 * df),
    **by_gamma(lambda z, df: z / 2, lambda g, df: 2 * g, lambda df: df / 2),
)
family(
    stats.invgamma,
    POSITIVE,
    lambda z, a: -(a + 1) * np.log(z) - 1 / z - sp.gammaln(a),
    open=True,
    **by_gamma(lambda z, a: 1 / z, lambda g, a: 1 / g, rising=False),
)
family(
    stats.nakagami,
    POSITIVE,
    lambda z, nu: LOG_2 + sp.xlogy(nu, nu) - sp.gammaln(nu) + sp.xlogy(2 * nu - 1, z) - nu * z**2,
    moments=by_powers(lambda k, nu: sp.poch(nu, k / 2) / nu ** (k / 2)),
    **by_gamma(lambda z, nu: nu * z**2, lambda g, nu: np.sqrt(g / nu)),
)
family(
    stats.maxwell,
    POSITIVE,
    lambda z: LOG_2 + 2 * np.log(z) + normal(z),
    **by_gamma(lambda z: z**2 / 2, lambda g: np.sqrt(2 * g), lambda: 1.5),
)
family(
    stats.weibull_min,
    POSITIVE,
    lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - z**c,
    moments=by_powers(lambda k, c: sp.gamma(1 + k / c)),
    **by_logsf(lambda z, c: -(z**c), lambda v, c: (-v) ** (1 / c)),
)
family(
    stats.invweibull,
    POSITIVE,
    lambda z, c: np.log(c) - (c + 1) * np.log(z) - z**-c,
    open=True,
    moments=by_powers(lambda k, c: sp.gamma(1 - k / c)),
    **by_logcdf(lambda z, c: -(z**-c), lambda v, c: (-v) ** (-1 / c)),
)
family(
    stats.rayleigh,
    POSITIVE,
    lambda z: np.log(z) - z**2 / 2,
    **by_logsf(lambda z: -(z**2) / 2, lambda v: np.sqrt(-2 * v)),
)
family(
    stats.gompertz,
    POSITIVE,
    lambda z, c: np.log(c) + z - c * np.expm1(z),
    **by_logsf(lambda z, c: -c * np.expm1(z), lambda v, c: np.log1p(-v / c)),
)
family(
    stats.lomax,
    POSITIVE,
    lambda z, c: np.log(c) - (c + 1) * np.log1p(z),
    **by_logsf(lambda z, c: -c * np.log1p(z), lambda v, c: np.expm1(-v / c)),
)
family(
    stats.lognorm,
    POSITIVE,
    lambda z, s: normal(np.log(z) / s) - np.log(z) - np.log(s),
    open=True,
    moments=lambda s: (np.exp(s**2 / 2), np.exp(s**2) * np.expm1(s**2)),
    **by_normal(lambda z, s: np.log(z) / s, lambda n, s: np.exp(s * n)),
)
family(
    stats.fisk,
    POSITIVE,
    lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - 2 * np.where(z == 0, 0, SOFTPLUS(c * np.log(z))),
    logcdf=lambda z, c: -SOFTPLUS(-c * np.log(z)),
    logsf=lambda z, c: -SOFTPLUS(c * np.log(z)),
    ppf=lambda q, c: np.exp(sp.logit(q) / c),
    isf=lambda q, c: np.exp(-sp.logit(q) / c),
)
family(
    stats.halfnorm,
    POSITIVE,
    lambda z: LOG_2 + normal(z),
    cdf=lambda z: sp.erf(z / math.sqrt(2)),
    sf=lambda z: 2 * sp.ndtr(-z),
    logsf=lambda z: np.where(z < 1, np.log1p(-sp.erf(z / math.sqrt(2))), LOG_2 + sp.log_ndtr(-z)),
    ppf=lambda q: math.sqrt(2) * sp.erfinv(q),
    isf=lambda q: -sp.ndtri(q / 2),
)
family(
    stats.halfcauchy,
    POSITIVE,
    lambda z: LOG_2 - LOG_PI - np.log1p(z**2),
    cdf=lambda z: 2 / math.pi * np.arctan(z),
    sf=lambda z: 2 / math.pi * np.arctan2(1, z),
    ppf=lambda q: np.tan(math.pi / 2 * q),
    isf=lambda q: 1 / np.tan(math.pi / 2 * q),
)


def _wald(z: Value, mu: Value, sign: int) -> Value:
    """The log of the lower (+1) or upper (-1) tail of the inverse Gaussian distribution."""
    main = sp.log_ndtr(sign * (z / mu - 1) / np.sqrt(z))
    return main + np.log1p(sign * np.exp(2 / mu + sp.log_ndtr(-(z / mu + 1) / np.sqrt(z)) - main))


family(
    stats.invgauss,
    POSITIVE,
    lambda z, mu: -LOG_ROOT_2PI - 1.5 * np.log(z) - (z / mu - 1) ** 2 / (2 * z),
    open=True,
    logcdf=lambda z, mu: _wald(z, mu, 1),
    logsf=lambda z, mu: _wald(z, mu, -1),
    moments=lambda mu: (mu, mu**3),
)
family(
    stats.f,
    POSITIVE,
    lambda z, m, n: (
        m / 2 * np.log(m / n)
        + sp.xlogy(m / 2 - 1, z)
        - (m + n) / 2 * np.log1p(m * z / n)
        - sp.betaln(m / 2, n / 2)
    ),
    cdf=lambda z, m, n: sp.fdtr(m, n, z),
    sf=lambda z, m, n: sp.fdtrc(m, n, z),
)

family(
    stats.chi,
    POSITIVE,
    lambda z, df: sp.xlogy(df - 1, z) - z**2 / 2 - sp.gammaln(df / 2) - LOG_2 * (df / 2 - 1),
    **by_gamma(lambda z, df: z**2 / 2, lambda g, df: np.sqrt(2 * g), lambda df: df / 2),
)
family(
    stats.rice,
    POSITIVE,
    lambda z, b: np.log(z) - (z - b) ** 2 / 2 + np.log(sp.i0e(z * b)),
    lambda b: b >= 0,
)
family(
    stats.gengamma,
    lambda a, c: (np.where(c < 0, np.finfo(float).tiny, 0), None),  # with a negative c, 0 is outside
    lambda z, a, c: np.log(np.abs(c)) + sp.xlogy(c * a - 1, z) - z**c - sp.gammaln(a),
    lambda a, c: (a > 0) & (c != 0),
    cdf=lambda z, a, c: np.where(c > 0, sp.gammainc(a, z**c), sp.gammaincc(a, z**c)),
    sf=lambda z, a, c: np.where(c > 0, sp.gammaincc(a, z**c), sp.gammainc(a, z**c)),
)
family(
    stats.burr12,
    POSITIVE,
    lambda z, c, d: np.log(c * d) + sp.xlogy(c - 1, z) - (d + 1) * np.log1p(z**c),
    **by_logsf(lambda z, c, d: -d * np.log1p(z**c), lambda v, c, d: np.expm1(-v / d) ** (1 / c)),
)


def _log1mexp(v: Value) -> Value:
    """log(1 - exp(v)), exact at both ends."""
    return np.where(v < -LOG_2, np.log1p(-np.exp(v)), np.log(-np.expm1(v)))


family(
    stats.exponweib,
    POSITIVE,
    lambda z, a, c: np.log(a * c) + sp.xlogy(a - 1, -np.expm1(-(z**c))) + sp.xlogy(c - 1, z) - z**c,
    **by_logcdf(lambda z, a, c: a * _log1mexp(-(z**c)), lambda v, a, c: (-_log1mexp(v / a)) ** (1 / c)),
)
