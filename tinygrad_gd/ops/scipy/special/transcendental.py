"""Exponential and elliptic integrals, hypergeometric functions, orthogonal polynomials and Lambert's W."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from ....core.graph import Value
from ....core.op import Elementwise, elementwise
from ....core.table import TABLE, Function
from ..calls import array, lacking, stands_for

TABLE[special.expm1], TABLE[special.log1p], TABLE[special.cbrt] = np.expm1, np.log1p, np.cbrt
TABLE[special.exp2] = np.exp2


def by_last_only(function: np.ufunc, rule: Function) -> Elementwise:
    """Declare a function whose other arguments are orders or degrees, which must be constant."""
    missing = lacking(f"special.{function.__name__}, with respect to any argument but its last,")
    return elementwise(function, *[missing] * (function.nin - 1), rule)


def _exprel_slope(x: Value, order: int) -> Value:
    """The integral of t**order * exp(x t) from 0 to 1."""
    near = sum(np.clip(x, -2, 2) ** k / (float(math.factorial(k)) * (order + k + 1)) for k in range(25))
    with np.errstate(all="ignore"):
        far = special.exprel(x)
        for n in range(1, order + 1):
            far = (np.exp(x) - n * far) / x
    return np.where(np.abs(x) < 2, near, far)[()]


EXPREL_SLOPE: Elementwise = Elementwise(
    "exprel_slope",
    _exprel_slope,
    lambda out, x, order: EXPREL_SLOPE(x, order=order + 1),
    formula="special.hyp1f1({order} + 1, {order} + 2, {0}) / ({order} + 1)",
)
elementwise(special.exprel, lambda out, x: EXPREL_SLOPE(x, order=1))
elementwise(special.exp10, lambda out, x: out * math.log(10))
elementwise(special.cosm1, lambda out, x: -np.sin(x))
elementwise(special.expi, lambda out, x: np.exp(x) / x)
elementwise(special.exp1, lambda out, x: -np.exp(-x) / x)
by_last_only(
    special.expn,
    lambda out, n, x: np.where(n == 0, -out * (1 + 1 / x), -special.expn(np.maximum(n, 1) - 1, x)),
)
elementwise(special.ellipk, lambda out, m: math.pi / 8 * special.hyp2f1(0.5, 0.5, 2, m) / (1 - m))
elementwise(special.ellipe, lambda out, m: -math.pi / 8 * special.hyp2f1(0.5, 1.5, 2, m))
elementwise(special.wrightomega, lambda out, x: out / (1 + out))

by_last_only(special.hyp0f1, lambda out, b, x: special.hyp0f1(b + 1, x) / b)
by_last_only(special.hyp1f1, lambda out, a, b, x: special.hyp1f1(a + 1, b + 1, x) * a / b)
by_last_only(special.hyp2f1, lambda out, a, b, c, x: special.hyp2f1(a + 1, b + 1, c + 1, x) * a * b / c)


def _declare_polynomial(function: np.ufunc, slope: Function) -> None:
    """`slope` gets the degree less one, which is kept from going below zero."""

    def rule(out: Value, n: Value, *rest: Value) -> Value:
        return np.where(n == 0, 0, slope(np.where(n == 0, 0, n - 1), *rest))

    by_last_only(function, rule)


_declare_polynomial(special.eval_gegenbauer, lambda m, a, x: 2 * a * special.eval_gegenbauer(m, a + 1, x))
_declare_polynomial(special.eval_legendre, lambda m, x: special.eval_gegenbauer(m, 1.5, x))
_declare_polynomial(special.eval_chebyt, lambda m, x: (m + 1) * special.eval_gegenbauer(m, 1.0, x))
_declare_polynomial(special.eval_hermite, lambda m, x: 2 * (m + 1) * special.eval_hermite(m, x))
_declare_polynomial(special.eval_hermitenorm, lambda m, x: (m + 1) * special.eval_hermitenorm(m, x))
_declare_polynomial(special.eval_genlaguerre, lambda m, a, x: -special.eval_genlaguerre(m, a + 1, x))
_declare_polynomial(special.eval_laguerre, lambda m, x: -special.eval_genlaguerre(m, 1.0, x))

LAMBERTW = Elementwise(
    "lambertw",
    special.lambertw,
    lambda out, z, k, tol: np.exp(-out) / (1 + out),
    formula="special.lambertw({0}, {k})",
)


@stands_for(special.lambertw)
def lambertw(z: Value, k: Any = 0, tol: float = 1e-8) -> Value:
    return LAMBERTW(array(z), k=int(k), tol=tol)
