"""The gamma function, its logarithm and derivatives, and the functions that are ratios of it.

The compiled forms have no branches: reflect a negative x to 1 - x, step up by 8, then use Stirling's series.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from ....core.graph import Value
from ....core.op import Elementwise, elementwise, holds_tensor
from ....errors import InputError
from ..calls import array, double, inexact, lacking, stands_for, unsupported
from .forms import expands, polynomial

_BERNOULLI = {
    2: 1 / 6,
    4: -1 / 30,
    6: 1 / 42,
    8: -1 / 30,
    10: 5 / 66,
    12: -691 / 2730,
    14: 7 / 6,
    16: -3617 / 510,
}


def _reflected(x: Value) -> tuple[Value, Value]:
    """1 - x where x is negative; and πx, less a whole number of half turns."""
    return np.where(x < 0, 1 - x, x), math.pi * (x - np.rint(x))


def _trigamma(x: Value) -> Value:
    y, angle = _reflected(x)  # SciPy's sum would take |x| steps
    value = special.zeta(2, y)
    with np.errstate(all="ignore"):
        return np.where(x < 0, (math.pi / np.sin(angle)) ** 2 - value, value).astype(special.psi(y).dtype)[()]


def psi_gap(a: Value, b: Value) -> Value:
    """ψ(a + b) - ψ(a), also where b is so small that the two would cancel."""
    return np.where(np.abs(b) < 1e-5 * a, b * TRIGAMMA(a + 0.5 * b), special.psi(a + b) - special.psi(a))


def _rgamma_slope(out: Value, x: Value) -> Value:
    """At a pole of Γ, ψ is infinite but the slope is not. Reflection avoids 0 × inf."""
    left = special.gamma(1 - x) * np.cos(math.pi * x) - special.psi(1 - x) * out
    return np.where(np.real(x) < 0.5, left, -out * special.psi(x))


GAMMALN = elementwise(special.gammaln, lambda out, x: special.psi(x), latex=r"\log\Gamma\left({0}\right)")
DIGAMMA = elementwise(special.psi, lambda out, x: TRIGAMMA(x), latex=r"\psi\left({0}\right)")
TRIGAMMA: Elementwise = Elementwise(
    "trigamma",
    _trigamma,
    lambda out, x: -2 * ZETA(3.0, x),
    formula="special.polygamma(1, {0})",
    latex=r"\psi_1\left({0}\right)",
)
ZETA: Elementwise = Elementwise(
    "hurwitz_zeta",
    special.zeta,
    lacking("zeta(s, q), with respect to s,"),
    lambda out, s, q: -s * ZETA(s + 1.0, q),
    formula="special.zeta({0}, {1})",
)
elementwise(special.loggamma, lambda out, x: special.psi(x))
elementwise(special.gamma, lambda out, x: out * special.psi(x), latex=r"\Gamma\left({0}\right)")
elementwise(special.rgamma, _rgamma_slope)
elementwise(special.gammasgn, None)
elementwise(special.betaln, lambda out, a, b: -psi_gap(a, b), lambda out, a, b: -psi_gap(b, a))
elementwise(special.beta, lambda out, a, b: -out * psi_gap(a, b), lambda out, a, b: -out * psi_gap(b, a))
elementwise(special.poch, lambda out, z, m: out * psi_gap(z, m), lambda out, z, m: out * special.psi(z + m))
elementwise(
    special.binom,
    lambda out, n, k: out * psi_gap(n + 1.0 - k, k),
    lambda out, n, k: out * (special.psi(n + 1.0 - k) - special.psi(k + 1.0)),
)


@expands(GAMMALN)
def _gammaln(x: Value) -> Value:
    y, angle = _reflected(x)
    u = y * (y + 7)  # (y + k)(y + 7 - k) = u + k(7 - k)
    z, steps = np.where(y < 8, y + 8, y), np.where(y < 8, u * (u + 6) * (u + 10) * (u + 12), 1)
    series = polynomial(1 / z * (1 / z), [b / (n * (n - 1)) for n, b in _BERNOULLI.items()]) * (1 / z)
    stirling = (z - 0.5) * (np.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    divisor = np.where(x < 0, np.abs(np.sin(angle)) / (math.pi * steps), steps)
    value = np.where(x < 0, -stirling, stirling) - np.log(np.abs(divisor))
    for root in (1, 2):  # there the difference above has no correct digits left, so use Taylor's series
        taylor = [float(special.polygamma(n, root)) / math.factorial(n + 1) for n in range(7)]
        value = np.where(np.abs(x - root) < 0.01, (x - root) * polynomial(x - root, taylor), value)
    return np.where(np.isinf(x), x, value)


@expands(DIGAMMA)
def _digamma(x: Value) -> Value:
    y, angle = _reflected(x)
    u, r = y * (y + 7), 1 / (y + 8)
    steps = (2 * y + 7) * (1 / u + 1 / (u + 6) + (2 * u + 22) / ((u + 10) * (u + 12)))
    series = r * r * polynomial(r * r, [b / n for n, b in _BERNOULLI.items()])
    value = np.log(y + 8) - 0.5 * r - series - np.where(y > 1e17, 0, steps)
    return np.where(x < 0, np.where(angle == 0, np.nan, value - math.pi / np.tan(angle)), value)


@expands(TRIGAMMA)
def _trigamma_by_series(x: Value) -> Value:
    y, angle = _reflected(x)
    r = 1 / (y + 8)
    value = r + r * r * (0.5 + r * polynomial(r * r, list(_BERNOULLI.values())))
    for k in reversed(range(8)):
        value = value + 1 / np.square(y + k)
    return np.where(x < 0, np.square(math.pi / np.sin(angle)) - value, value)


@stands_for(special.polygamma)
def polygamma(n: Any, x: Value) -> Value:
    n, x = array(n), double(x)
    if not holds_tensor(n) and n.ndim == 0 and n in (0, 1):
        return TRIGAMMA(x) if n else DIGAMMA(x)
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1.0) * ZETA(n + 1.0, x)
    return np.where(n == 0, DIGAMMA(x), higher)


@stands_for(special.zeta)
def zeta(x: Value, q: Value = None) -> Value:
    if q is None:
        raise unsupported("Riemann's zeta", "Write its first terms as a sum.")
    return ZETA(array(x), array(q))


@stands_for(special.multigammaln)
def multigammaln(a: Value, d: int) -> Value:
    a = inexact(a)
    if np.any(a <= (d - 1) / 2):
        raise InputError(f"multigammaln needs a > (d - 1) / 2 = {(d - 1) / 2}. Keep `a` above that.")
    return d * (d - 1) / 4 * math.log(math.pi) + sum(special.gammaln(a - j / 2) for j in range(int(d)))


@stands_for(special.factorial)
def factorial(n: Value) -> Value:
    n = double(n)
    return np.where(n < 0, 0, special.gamma(n + 1))


@stands_for(special.comb)
def comb(N: Value, k: Value) -> Value:
    N, k = array(N), array(k)
    return np.where((k <= N) & (k >= 0), special.binom(N, k), 0)
