"""Continuous distributions between other bounds, which may depend on their shapes."""

from __future__ import annotations

import numpy as np
from scipy import special as sp
from scipy import stats

from ....core.graph import Value
from ..special.forms import polynomial
from .families import UNIT, by_logcdf, by_logsf, family
from .unbounded import normal


def _log1p_over(c: Value, z: Value) -> Value:
    """log(1 + cz) / c, which is smooth through c = 0."""
    series = z * polynomial(-c * z, [1 / k for k in range(1, 10)])
    return np.where(np.abs(c * z) < 0.01, series, np.log1p(c * z) / c)


def _extreme_value(z: Value, c: Value) -> Value:
    reduced = _log1p_over(-c, z)
    at_the_end = np.where(c == 1, 0, -np.inf)  # as SciPy has it
    return np.where((c > 0) & (c * z == 1), at_the_end, (c - 1) * reduced - np.exp(-reduced))


def _log_normal_mass(a: Value, b: Value) -> Value:
    """log(Φ(b) - Φ(a)), taken in the left tail, where Φ is exact. Infinite bounds get no gradient."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    top = np.where(high == np.inf, 0, sp.log_ndtr(high))
    return top + np.where(low == -np.inf, 0, np.log(-np.expm1(sp.log_ndtr(low) - top)))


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
    moments=lambda a, b: (a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))),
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
    lambda z, a, b: normal(z) - _log_normal_mass(a, b),
    lambda a, b: a < b,
    logcdf=lambda z, a, b: _log_normal_mass(a, z) - _log_normal_mass(a, b),
    logsf=lambda z, a, b: _log_normal_mass(z, b) - _log_normal_mass(a, b),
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
    _extreme_value,
    np.isfinite,
    open=True,
    **by_logcdf(
        lambda z, c: -np.exp(-_log1p_over(-c, z)), lambda v, c: -np.log(-v) * sp.exprel(c * np.log(-v))
    ),
)
family(
    stats.truncexpon,
    lambda b: (0, b),
    lambda z, b: -z - np.log(-np.expm1(-b)),
    cdf=lambda z, b: np.expm1(-z) / np.expm1(-b),
    sf=lambda z, b: np.exp(-z) * np.expm1(z - b) / np.expm1(-b),
    ppf=lambda q, b: -np.log1p(q * np.expm1(-b)),
    isf=lambda q, b: -np.log(np.exp(-b) - q * np.expm1(-b)),
)
family(
    stats.loguniform,
    lambda a, b: (a, b),
    lambda z, a, b: -np.log(z * np.log(b / a)),
    lambda a, b: (a > 0) & (b > a),
    cdf=lambda z, a, b: np.log(z / a) / np.log(b / a),
    sf=lambda z, a, b: np.log(b / z) / np.log(b / a),
    ppf=lambda q, a, b: a * (b / a) ** q,
    isf=lambda q, a, b: b * (a / b) ** q,
)
