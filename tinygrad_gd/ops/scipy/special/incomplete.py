"""The incomplete gamma and beta functions, their inverses, and the distribution functions made of them.

Their derivatives by a shape parameter have no closed form. Each is the integral of the density's own
derivative up to x, or minus that integral beyond x, since the whole is constant. We take the smaller tail,
by a double-exponential rule, in a variable that makes the density log-concave: log x, or logit x.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from ....core.graph import Value
from ....core.op import Elementwise, elementwise
from ....core.table import TABLE, Function
from ...elementary import SOFTPLUS
from ..calls import unsupported
from .gamma import TRIGAMMA, psi_gap

STEP, CHUNK = 1 / 12, 1024


def _gamma_integrand(a: Value, s: Value, by: str) -> Value:
    """The density of s = log x, differentiated once for each letter of `by`."""
    score = s - special.psi(a)
    return np.exp(a * s - np.exp(s) - special.gammaln(a)) * (score if by == "a" else score**2 - TRIGAMMA(a))


def _beta_integrand(a: Value, b: Value, s: Value, by: str) -> Value:
    """Likewise for s = logit x."""
    log_x, log_rest = -SOFTPLUS(-s), -SOFTPLUS(s)
    scores = [log_x + psi_gap(a, b) if name == "a" else log_rest + psi_gap(b, a) for name in by]
    factor = scores[0]
    if len(by) == 2:
        own = TRIGAMMA(a if by == "aa" else b) if by[0] == by[1] else 0
        factor = scores[0] * scores[1] + TRIGAMMA(a + b) - own
    return np.exp(a * log_x + b * log_rest - special.betaln(a, b)) * factor


def _gamma_tail(a: Any, s: Any) -> tuple[Any, Any]:
    """The signed length over which the smaller tail starts to fall, and its slowest rate of decay."""
    x = np.exp(s)
    return np.where(x < a + 1, -1, 1) / (np.abs(a - x) + np.sqrt(x)), np.where(x < a + 1, a, np.inf)


def _beta_tail(a: Any, b: Any, s: Any) -> tuple[Any, Any]:
    x, rest = special.expit(s), special.expit(-s)
    lower = x < (a + 1) / (a + b + 2)
    steepness = np.abs(a * rest - b * x) + np.sqrt((a + b) * x * rest)
    return np.where(lower, -1, 1) / steepness, np.where(lower, a, b)


def _by_shapes(name: str, shapes: str, integrand: Function, tail: Function) -> Elementwise:
    """The op `(*shapes, s, by=...)`: a first or second derivative of the distribution function."""

    def integrate(*columns: Any, by: str) -> Any:
        length, rate = tail(*columns)
        reach = np.nanmax(60 / np.abs(rate * length), initial=70)
        t = np.arange(-3.7, math.log(min(reach, 1e16)), STEP)
        u = np.exp(t - np.exp(-t))
        values = integrand(*columns[:-1], columns[-1] + length * u, by)
        total = -length[:, 0] * (values @ (STEP * u * (1 + np.exp(-t))))
        return np.where(np.isinf(columns[-1][:, 0]), 0, total)

    def compute(*inputs: Value, by: str) -> Value:
        arrays = np.broadcast_arrays(*inputs)
        columns = [x.astype(float).reshape(-1, 1) for x in arrays]
        result = np.empty(arrays[0].size, np.result_type(*inputs, 1.0))
        with np.errstate(all="ignore"):
            for k in range(0, result.size, CHUNK):
                result[k : k + CHUNK] = integrate(*[x[k : k + CHUNK] for x in columns], by=by)
        return result.reshape(arrays[0].shape)[()]

    def by_shape(letter: str) -> Function:
        def rule(out: Value, *inputs: Value, by: str) -> Value:
            if len(by) == 2:
                raise unsupported(f"{name}, three times by its shape parameters,", "Stop at the Hessian.")
            return op(*inputs, by=by + letter)

        return rule

    op = Elementwise(
        f"{name}_by_shape", compute, *map(by_shape, shapes), lambda out, *inputs, by: integrand(*inputs, by)
    )
    return op


GAMMAINC_BY_SHAPE = _by_shapes("gammainc", "a", _gamma_integrand, _gamma_tail)
BETAINC_BY_SHAPE = _by_shapes("betainc", "ab", _beta_integrand, _beta_tail)


def student_logpdf(df: Value, t: Value) -> Value:
    return -special.betaln(0.5 * df, 0.5) - 0.5 * np.log(df) - 0.5 * (df + 1) * np.log1p(t**2 / df)


def _student_by_df(df: Value, t: Value) -> Value:
    """The tail beyond t is betainc(df / 2, 1 / 2, df / (df + t²)) / 2."""
    tail = BETAINC_BY_SHAPE(0.5 * df, 0.5, np.log(df) - 2 * np.log(np.abs(t)), by="a")
    density = np.exp(student_logpdf(df, t))
    slope = -0.25 * np.sign(t) * tail - 0.5 * np.where(np.isinf(t), 0, t * density) / df
    return np.where(t == 0, t * density * 0.5 * (psi_gap(0.5 * df, 0.5) - 1 / df), slope)


def _declare(cdf: Any, inverse: Any, sign: int, *slopes: Function) -> None:
    """`slopes` are those of the lower tail, by each shape and then by x. They give the inverse's too."""
    *by_shapes, density = slopes

    def direct(slope: Function) -> Function:
        return lambda out, *inputs: slope(*inputs) if sign > 0 else -slope(*inputs)

    def implicit(slope: Function) -> Function:
        return lambda out, *inputs: -slope(*inputs[:-1], out) / density(*inputs[:-1], out)

    elementwise(cdf, *map(direct, slopes))
    elementwise(inverse, *map(implicit, by_shapes), lambda out, *inputs: sign / density(*inputs[:-1], out))


_GAMMA = (
    lambda a, x: GAMMAINC_BY_SHAPE(a, np.log(x), by="a"),
    lambda a, x: _power_times(x, a - 1.0, -x - special.gammaln(a)),
)
_BETA = (
    lambda a, b, x: BETAINC_BY_SHAPE(a, b, special.logit(x), by="a"),
    lambda a, b, x: BETAINC_BY_SHAPE(a, b, special.logit(x), by="b"),
    lambda a, b, x: _power_times(x, a - 1.0, special.xlog1py(b - 1.0, -x) - special.betaln(a, b)),
)


def _power_times(x: Value, p: Value, log_rest: Value) -> Value:
    """x**p * exp(log_rest), where either factor alone may overflow."""
    return np.where(x == np.inf, 0, np.exp(special.xlogy(p, x) + log_rest))


_declare(special.gammainc, special.gammaincinv, 1, *_GAMMA)
_declare(special.gammaincc, special.gammainccinv, -1, *_GAMMA)
_declare(special.betainc, special.betaincinv, 1, *_BETA)
_declare(special.betaincc, special.betainccinv, -1, *_BETA)
_declare(special.stdtr, special.stdtrit, 1, _student_by_df, lambda df, t: np.exp(student_logpdf(df, t)))

TABLE[special.chdtr] = lambda v, x: special.gammainc(v / 2, x / 2)
TABLE[special.chdtrc] = lambda v, x: special.gammaincc(v / 2, x / 2)
TABLE[special.pdtr] = lambda k, m: special.gammaincc(np.floor(k) + 1, m)
TABLE[special.pdtrc] = lambda k, m: special.gammainc(np.floor(k) + 1, m)
TABLE[special.fdtr] = lambda m, n, x: special.betainc(m / 2, n / 2, m * x / (n + m * x))
TABLE[special.fdtrc] = lambda m, n, x: special.betainc(n / 2, m / 2, n / (n + m * x))
