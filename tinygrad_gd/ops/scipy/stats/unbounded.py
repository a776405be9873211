"""Continuous distributions on the whole line."""

from __future__ import annotations

import math

import numpy as np
from scipy import special as sp
from scipy import stats

from ....core.graph import Value
from ...elementary import SOFTPLUS
from ..special.incomplete import student_logpdf
from .families import (
    by_logcdf,
    by_logsf,
    by_normal,
    family,
    whole_line,
)

LOG_2, LOG_PI, LOG_ROOT_2PI = math.log(2), math.log(math.pi), math.log(2 * math.pi) / 2


def normal(z: Value) -> Value:
    """The log density of the standard normal distribution."""
    return -0.5 * z**2 - LOG_ROOT_2PI


family(stats.norm, whole_line, normal, symmetric=True, cdf=sp.ndtr, logcdf=sp.log_ndtr, ppf=sp.ndtri)
family(
    stats.t,
    whole_line,
    lambda z, df: np.where(df == np.inf, normal(z), student_logpdf(df, z)),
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
    lambda z, a: LOG_2 + normal(z) + sp.log_ndtr(a * z),
    np.isfinite,
    cdf=lambda z, a: sp.ndtr(z) - 2 * sp.owens_t(z, a),
    sf=lambda z, a: sp.ndtr(-z) + 2 * sp.owens_t(z, a),
    logcdf=None,  # in the thin tail, those two have no correct digits to take the log of
    logsf=None,
    moments=lambda a: (a / np.sqrt(math.pi / 2 * (1 + a**2)), 1 - 2 / math.pi * a**2 / (1 + a**2)),
)
family(
    stats.exponnorm,
    whole_line,
    lambda z, k: (0.5 / k - z) / k + sp.log_ndtr(z - 1 / k) - np.log(k),
    cdf=lambda z, k: sp.ndtr(z) - np.exp((0.5 / k - z) / k + sp.log_ndtr(z - 1 / k)),
    sf=lambda z, k: sp.ndtr(-z) + np.exp((0.5 / k - z) / k + sp.log_ndtr(z - 1 / k)),
    moments=lambda k: (k, 1 + k**2),
)
family(stats.gennorm, whole_line, lambda z, b: np.log(0.5 * b) - sp.gammaln(1 / b) - np.abs(z) ** b)
family(
    stats.vonmises,
    whole_line,
    lambda z, kappa: kappa * sp.cosm1(z) - np.log(2 * math.pi * sp.i0e(kappa)),
    lambda kappa: kappa >= 0,
)

family(
    stats.johnsonsu,
    whole_line,
    lambda z, a, b: np.log(b / np.hypot(1, z)) + normal(a + b * np.arcsinh(z)),
    lambda a, b: (b > 0) & ~np.isnan(a),
    **by_normal(lambda z, a, b: a + b * np.arcsinh(z), lambda n, a, b: np.sinh((n - a) / b)),
)
