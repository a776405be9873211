"""Element-wise ops that choose between values, and so have kinks. A tie shares the gradient equally."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import Elementwise, as_tensor, elementwise
from ..core.table import implements


def _side(a: Value, b: Value) -> Value:
    one = np.ones((), np.result_type(getattr(a, "dtype", a), getattr(b, "dtype", b), 1.0))
    return np.where(a > b, one, np.where(a < b, -one, np.where(a == b, 0 * one, np.nan * one)))[()]


# Which side of a kink we are on: the sign of a - b. Every rule with a kink asks through this op.
SIDE = Elementwise("side", _side, None, None, formula="np.sign({0} - {1})", expand=_side)


def direction(x: Value, length: Value) -> Value:
    """x / length, and 0 at the origin. No one piece holds there, so a higher derivative is NaN."""
    return x / (length + (1 - SIDE(length, 0)))


SIGN = elementwise(np.sign, None, expand=lambda x: _side(x, 0) if x.dtype.kind == "f" else None)
ABSOLUTE = elementwise(
    np.absolute,
    lambda out, x: direction(np.conjugate(x), out) if x.dtype.kind == "c" else SIDE(x, 0),
    latex=r"\left|{0}\right|",
    formula="np.abs({0})",
    expand=lambda x: np.where(x < 0, -x, x) if x.dtype.kind == "i" else None,
    native=lambda code, x: code.intrinsic("fabs", x),
)
MAXIMUM = elementwise(
    np.maximum,
    lambda out, a, b: (1 + SIDE(a, b)) / 2,
    lambda out, a, b: (1 - SIDE(a, b)) / 2,
    selects=(lambda out, a, b: ~np.less(a, b), lambda out, a, b: ~np.less(b, a)),
    expand=lambda a, b: np.where((a > b) | (a != a), a, b),
)
MINIMUM = elementwise(
    np.minimum,
    lambda out, a, b: (1 - SIDE(a, b)) / 2,
    lambda out, a, b: (1 + SIDE(a, b)) / 2,
    selects=(lambda out, a, b: ~np.less(b, a), lambda out, a, b: ~np.less(a, b)),
    expand=lambda a, b: np.where((a < b) | (a != a), a, b),
)
WHERE = Elementwise(
    "where",
    lambda condition, a, b: np.asarray(np.where(condition, a, b))[()],
    None,
    lambda out, condition, a, b: 1,
    lambda out, condition, a, b: 1,
    selects=(None, lambda out, condition, a, b: condition, lambda out, condition, a, b: np.invert(condition)),
    formula="np.where({0}, {1}, {2})",
    native=lambda code, condition, a, b: code.select(condition, a, b),
)


def _stacked(x: Value) -> Value:
    return as_tensor(x) if type(x) in (list, tuple) else x


@implements(np.where)
def where(condition: Value, *branches: Value) -> Value:
    condition, *branches = map(_stacked, (condition, *branches))  # type: ignore[assignment]
    if not branches:
        return np.nonzero(condition)
    if getattr(condition, "dtype", None) != np.bool_:
        condition = np.not_equal(condition, 0)
    return WHERE(condition, *branches)


@implements(np.clip)
def clip(a: Value, a_min: Value = None, a_max: Value = None, *, min: Any = None, max: Any = None) -> Value:
    a, low, high = map(_stacked, (a, min if a_min is None else a_min, max if a_max is None else a_max))
    a = np.positive(a) if low is None else MAXIMUM(a, low)
    return a if high is None else MINIMUM(a, high)
