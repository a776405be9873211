"""The logistic function, entropies, robust losses and the Box-Cox transform."""

from __future__ import annotations

import numpy as np
from scipy import special

from ....core.graph import Value
from ....core.op import elementwise
from ....core.table import TABLE, Function
from ...elementary import SIGMOID, SOFTPLUS
from ..calls import inexact, stands_for
from .forms import expands
from .transcendental import EXPREL_SLOPE

TABLE[special.expit] = SIGMOID
TABLE[special.log_expit] = lambda x: -SOFTPLUS(-inexact(x))
if hasattr(special, "softplus"):  # from SciPy 1.15
    stands_for(special.softplus)(lambda x: SOFTPLUS(inexact(x)))


def _ratio(x: Value, y: Value) -> Value:
    """x / y, but 0 / 0 is 0: with x = 0 these functions are flat in y, right up to y = 0."""
    return x / np.where((x == 0) & (y == 0), 1, y)


def _log_ratio(x: Value, y: Value) -> Value:
    return np.where(np.abs(x - y) < 0.5 * y, np.log1p(np.divide(x - y, y)), np.log(x) - np.log(y))


LOGIT = elementwise(special.logit, lambda out, p: 1 / (p * (1 - p)))
XLOGY = elementwise(special.xlogy, lambda out, x, y: np.log(y), lambda out, x, y: _ratio(x, y))
XLOG1PY = elementwise(special.xlog1py, lambda out, x, y: np.log1p(y), lambda out, x, y: _ratio(x, 1 + y))
ENTR = elementwise(special.entr, lambda out, x: -1 - np.log(x))
elementwise(special.rel_entr, lambda out, x, y: _log_ratio(x, y) + 1, lambda out, x, y: -_ratio(x, y))
elementwise(
    special.kl_div,
    lambda out, x, y: _log_ratio(x, y),
    lambda out, x, y: np.where(y == 0, 1 - _ratio(x, y), (y - x) / y),
)
HUBER = elementwise(
    special.huber,
    lambda out, delta, r: np.maximum(np.abs(r) - delta, 0),
    lambda out, delta, r: np.clip(r, -delta, delta),
)
elementwise(
    special.pseudo_huber,
    lambda out, delta, r: _excess(delta, r) * (_excess(delta, r) / np.hypot(delta, r)),
    lambda out, delta, r: delta * (r / np.hypot(delta, r)),
)


def _excess(delta: Value, r: Value) -> Value:
    """hypot(delta, r) - delta."""
    return r * (r / (np.hypot(delta, r) + delta))


expands(XLOGY)(lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)))
expands(XLOG1PY)(lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log1p(y)))
expands(ENTR)(lambda x: np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x))))


@expands(LOGIT)
def _logit(p: Value) -> Value:
    return np.where(np.abs(p - 0.5) < 0.2, np.log1p((2 * p - 1) / (1 - p)), np.log(p / (1 - p)))


@expands(HUBER)
def _huber(delta: Value, r: Value) -> Value:
    loss = np.where(np.abs(r) <= delta, 0.5 * r * r, delta * (np.abs(r) - 0.5 * delta))
    return np.where(delta < 0, np.inf, loss)


def _declare_box_cox(forward: np.ufunc, inverse: np.ufunc, shift: int, log: Function) -> None:
    """The transform is L * exprel(λL) with L = log(shift + x), which is smooth through λ = 0."""

    def by_lambda(x: Value, lam: Value) -> Value:
        at_zero = (x == -shift) & (lam > 0)  # there it is -1 / λ
        return np.where(at_zero, 1 / lam**2, log(x) ** 2 * EXPREL_SLOPE(lam * log(x), order=1))

    elementwise(
        forward, lambda out, x, lam: (shift + x) ** (lam - 1.0), lambda out, x, lam: by_lambda(x, lam)
    )
    elementwise(
        inverse,
        lambda out, y, lam: (shift + out) ** (1.0 - lam),
        lambda out, y, lam: -by_lambda(out, lam) * (shift + out) ** (1.0 - lam),
    )


_declare_box_cox(special.boxcox, special.inv_boxcox, 0, np.log)
_declare_box_cox(special.boxcox1p, special.inv_boxcox1p, 1, np.log1p)
