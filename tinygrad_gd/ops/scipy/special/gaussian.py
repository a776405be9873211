"""The error function, the normal distribution function and their relatives."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from ....core.graph import Value
from ....core.op import Elementwise, elementwise
from ....core.table import implements
from .forms import expands, polynomial

ROOT_2, ROOT_PI, ROOT_2PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)

# Beyond these, the textbook rules subtract nearly equal numbers, and `_series` is exact to rounding.
FAR_ERF, FAR_NORMAL = 12.0, -17.0
_ODD_FACTORIALS = [float(math.prod(range(1, 2 * k, 2))) for k in range(1, 13)]


def _series(u: Value) -> Value:
    """u + 3u² + 15u³ + ...: the asymptotic series of all these functions, without its leading 1."""
    return u * polynomial(u, _ODD_FACTORIALS)


def _density(x: Value) -> Value:
    return np.exp(-0.5 * x**2) / ROOT_2PI


def _erfcx_slope(out: Value, x: Value) -> Value:
    far = (np.abs(x) > FAR_ERF) & (np.real(x) >= 0)
    return np.where(far, 2 / ROOT_PI * _series(-0.5 / x / x), 2 * x * out - 2 / ROOT_PI)


def _dawsn_slope(out: Value, x: Value) -> Value:
    far = (np.abs(x) > FAR_ERF) & (np.imag(x) == 0)
    return np.where(far, -_series(0.5 / x / x), 1 - 2 * x * out)


def _mills_slope(out: Value, x: Value) -> Value:
    rest = _series(-1 / x / x)
    return -out * np.where(np.real(x) < FAR_NORMAL, x * rest / (1 + rest), x + out)


elementwise(
    special.erf, lambda out, x: 2 / ROOT_PI * np.exp(-(x**2)), native=lambda code, x: code.call("erf", x)
)
elementwise(
    special.erfc, lambda out, x: -2 / ROOT_PI * np.exp(-(x**2)), native=lambda code, x: code.call("erfc", x)
)
elementwise(special.erfi, lambda out, x: 2 / ROOT_PI * np.exp(x**2))
elementwise(special.erfcx, _erfcx_slope)
elementwise(special.wofz, lambda out, z: -1j * _erfcx_slope(out, -1j * z))  # w(z) = erfcx(-iz)
elementwise(special.dawsn, _dawsn_slope)
elementwise(special.erfinv, lambda out, y: ROOT_PI / 2 * np.exp(out**2))
elementwise(special.erfcinv, lambda out, y: -ROOT_PI / 2 * np.exp(out**2))
NDTR = elementwise(special.ndtr, lambda out, x: _density(x), latex=r"\Phi\left({0}\right)")
LOG_NDTR = elementwise(special.log_ndtr, lambda out, x: INVERSE_MILLS(x), latex=r"\log\Phi\left({0}\right)")
elementwise(special.ndtri, lambda out, p: ROOT_2PI * np.exp(0.5 * out**2))
elementwise(special.ndtri_exp, lambda out, y: 1 / INVERSE_MILLS(out))
elementwise(
    special.owens_t,
    lambda out, h, a: -0.5 * _density(h) * special.erf(a * h / ROOT_2),
    lambda out, h, a: np.exp(-0.5 * h**2 * (1 + a**2)) / (2 * math.pi * (1 + a**2)),
)

# φ(x) / Φ(x), which is finite where both underflow.
INVERSE_MILLS: Elementwise = Elementwise(
    "inverse_mills",
    lambda x: 2 / ROOT_2PI / special.erfcx(-x / ROOT_2),
    _mills_slope,
    formula="np.sqrt(2 / np.pi) / special.erfcx(-{0} / np.sqrt(2))",
    latex=r"\frac{{\varphi\left({0}\right)}}{{\Phi\left({0}\right)}}",
)


@expands(NDTR)
def _ndtr(x: Value) -> Value:
    return 0.5 * special.erfc(x * (-1 / ROOT_2))


@expands(LOG_NDTR)
def _log_ndtr(x: Value) -> Value:
    tail, far = _ndtr(-np.abs(x)), x < FAR_NORMAL
    factor = np.where(far, (1 + _series(-1 / (x * x))) / (-ROOT_2PI * x), tail)
    return np.where(x > 0, np.log1p(-tail), np.log(factor) - np.where(far, 0.5 * x * x, 0))


@expands(INVERSE_MILLS)
def _inverse_mills(x: Value) -> Value:
    tail, far = _ndtr(-np.abs(x)), x < FAR_NORMAL
    below = np.where(far, 1 + _series(-1 / (x * x)), np.where(x > 0, 1 - tail, tail))
    return np.where(far, -x, _density(x)) / below


@implements(special.voigt_profile)
def voigt_profile(x: Value, sigma: Value, gamma: Value) -> Value:
    blurred = np.real(special.wofz((x + 1j * gamma) / (sigma * ROOT_2))) / (sigma * ROOT_2PI)
    return np.where(sigma == 0, gamma / math.pi / (x**2 + gamma**2), blurred)
