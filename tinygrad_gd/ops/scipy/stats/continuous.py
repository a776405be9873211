"""The formulas of continuous distributions, at location 0 and scale 1. To add one, add a `family` here.

Each takes (z, *shapes), and need only be right inside the support and for valid shapes.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special as sp
from scipy import stats

from ....core.graph import Value
from ...elementary import SOFTPLUS
from ..special.forms import polynomial
from ..special.incomplete import student_logpdf
from .families import FAMILIES, POSITIVE, UNIT, by_gamma, by_logcdf, by_logsf, family, whole_line

LOG_2, LOG_PI, LOG_ROOT_2PI = math.log(2), math.log(math.pi), math.log(2 * math.pi) / 2


def _normal(z: Value) -> Value:
    return -0.5 * z**2 - LOG_ROOT_2PI


def _log1p_over(c: Value, z: Value) -> Value:
    """log(1 + cz) / c, which is smooth through c = 0."""
    series = z * polynomial(-c * z, [1 / k for k in range(1, 10)])
    return np.where(np.abs(c * z) < 0.01, series, np.log1p(c * z) / c)


def _log_normal_mass(a: Value, b: Value) -> Value:
    """log(Φ(b) - Φ(a)), taken in the left tail, where Φ is exact. Infinite bounds get no gradient."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    top = np.where(high == np.inf, 0, sp.log_ndtr(high))
    return top + np.where(low == -np.inf, 0, np.log(-np.expm1(sp.log_ndtr(low) - top)))


# On the whole line.
family(stats.norm, whole_line, _normal, symmetric=True, cdf=sp.ndtr, logcdf=sp.log_ndtr, ppf=sp.ndtri)
family(
    stats.t,
    whole_line,
    lambda z, df: np.where(df == np.inf, _normal(z), student_logpdf(df, z)),
    symmetric=True,
    cdf=lambda z, df: sp.stdtr(df, z),
    ppf=lambda q, df: sp.stdtrit(df, q),
)
family(
    stats.cauchy,
    whole_line,
    lambda z: -LOG_PI - 2 * np.log(np.hypot(1, z)),
    symmetric=True,
    cdf=lambda z: np.arctan2(1, -z) / math.pi,
    ppf=lambda q: np.sin(math.pi * (q - 0.5)) / np.sin(math.pi * np.where(q < 0.25, q, 1 - q)),
)
family(
    stats.logistic,
    whole_line,
    lambda z: -SOFTPLUS(z) - SOFTPLUS(-z),
    symmetric=True,
    cdf=sp.expit,
    logcdf=sp.log_expit,
    ppf=sp.logit,
)
family(
    stats.laplace,
    whole_line,
    lambda z: -np.abs(z) - LOG_2,
    symmetric=True,
    logcdf=lambda z: np.where(z < 0, z - LOG_2, np.log1p(-0.5 * np.exp(-z))),
    ppf=lambda q: np.where(q < 0.5, np.log(2 * q), -np.log(2 * (1 - q))),
)
family(
    stats.gumbel_r,
    whole_line,
    lambda z: -z - np.exp(-z),
    **by_logcdf(lambda z: -np.exp(-z), lambda v: -np.log(-v)),
)
family(
    stats.gumbel_l,
    whole_line,
    lambda z: z - np.exp(z),
    **by_logsf(lambda z: -np.exp(z), lambda v: np.log(-v)),
)
family(
    stats.skewnorm,
    whole_line,
    lambda z, a: LOG_2 + _normal(z) + sp.log_ndtr(a * z),
    np.isfinite,
    cdf=lambda z, a: sp.ndtr(z) - 2 * sp.owens_t(z, a),
    sf=lambda z, a: sp.ndtr(-z) + 2 * sp.owens_t(z, a),
    logcdf=None,  # in the thin tail, those two have no correct digits to take the log of
    logsf=None,
)
family(
    stats.exponnorm,
    whole_line,
    lambda z, k: (0.5 / k - z) / k + sp.log_ndtr(z - 1 / k) - np.log(k),
    cdf=lambda z, k: sp.ndtr(z) - np.exp((0.5 / k - z) / k + sp.log_ndtr(z - 1 / k)),
    sf=lambda z, k: sp.ndtr(-z) + np.exp((0.5 / k - z) / k + sp.log_ndtr(z - 1 / k)),
)
family(stats.gennorm, whole_line, lambda z, b: np.log(0.5 * b) - sp.gammaln(1 / b) - np.abs(z) ** b)
family(
    stats.vonmises,
    whole_line,
    lambda z, kappa: kappa * sp.cosm1(z) - np.log(2 * math.pi * sp.i0e(kappa)),
    lambda kappa: kappa >= 0,
)

# On the positive half.
family(stats.expon, POSITIVE, lambda z: -z, **by_logsf(lambda z: -z, lambda v: -v))
family(
    stats.gamma,
    POSITIVE,
    lambda z, a: sp.xlogy(a - 1, z) - z - sp.gammaln(a),
    **by_gamma(lambda z, a: z, lambda g, a: g),
)
FAMILIES[type(stats.erlang)] = FAMILIES[type(stats.gamma)]
family(
    stats.chi2,
    POSITIVE,
    lambda z, df: sp.xlogy(df / 2 - 1, z) - z / 2 - sp.gammaln(df / 2) - LOG_2 * df / 2,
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
    **by_gamma(lambda z, nu: nu * z**2, lambda g, nu: np.sqrt(g / nu)),
)
family(
    stats.maxwell,
    POSITIVE,
    lambda z: LOG_2 + 2 * np.log(z) + _normal(z),
    **by_gamma(lambda z: z**2 / 2, lambda g: np.sqrt(2 * g), lambda: 1.5),
)
family(
    stats.weibull_min,
    POSITIVE,
    lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - z**c,
    **by_logsf(lambda z, c: -(z**c), lambda v, c: (-v) ** (1 / c)),
)
family(
    stats.invweibull,
    POSITIVE,
    lambda z, c: np.log(c) - (c + 1) * np.log(z) - z**-c,
    open=True,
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
    lambda z, s: _normal(np.log(z) / s) - np.log(z) - np.log(s),
    open=True,
    logcdf=lambda z, s: sp.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: sp.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * sp.ndtri(q)),
    isf=lambda q, s: np.exp(-s * sp.ndtri(q)),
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
    lambda z: LOG_2 + _normal(z),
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

# Between other bounds.
family(
    stats.uniform,
    UNIT,
    lambda z: 0 * z,
    cdf=lambda z: +z,
    sf=lambda z: 1 - z,
    ppf=lambda q: +q,
    isf=lambda q: 1 - q,
)
family(
    stats.beta,
    UNIT,
    lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
    cdf=lambda z, a, b: sp.betainc(a, b, z),
    sf=lambda z, a, b: sp.betaincc(a, b, z),
    ppf=lambda q, a, b: sp.betaincinv(a, b, q),
    isf=lambda q, a, b: sp.betainccinv(a, b, q),
)
family(
    stats.pareto,
    (1, None),
    lambda z, b: np.log(b) - (b + 1) * np.log(z),
    **by_logsf(lambda z, b: -b * np.log(z), lambda v, b: np.exp(-v / b)),
)
family(
    stats.truncnorm,
    lambda a, b: (a, b),
    lambda z, a, b: _normal(z) - _log_normal_mass(a, b),
    lambda a, b: a < b,
    cdf=lambda z, a, b: np.exp(_log_normal_mass(a, z) - _log_normal_mass(a, b)),
    sf=lambda z, a, b: np.exp(_log_normal_mass(z, b) - _log_normal_mass(a, b)),
)
family(
    stats.genpareto,
    lambda c: (0, np.where(c < 0, -1 / c, np.inf)),
    lambda z, c: -np.where((c == -1) & (z == 1), 0, (1 + c) * _log1p_over(c, z)),
    np.isfinite,
    **by_logsf(lambda z, c: -_log1p_over(c, z), lambda v, c: -v * sp.exprel(-c * v)),
)
family(
    stats.genextreme,
    lambda c: (np.where(c < 0, 1 / c, -np.inf), np.where(c > 0, 1 / c, np.inf)),
    lambda z, c: (c - 1) * _log1p_over(-c, z) - np.exp(-_log1p_over(-c, z)),
    np.isfinite,
    open=True,
    **by_logcdf(
        lambda z, c: -np.exp(-_log1p_over(-c, z)), lambda v, c: -np.log(-v) * sp.exprel(c * np.log(-v))
    ),
)
