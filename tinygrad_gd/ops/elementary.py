"""Exponentials, logarithms and trigonometry. Each rule is written to stay accurate in the far tails."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import Elementwise, elementwise
from ..core.table import Function
from .selection import direction


def _libm(ufunc: np.ufunc, *rules: Function, **forms: Any) -> Elementwise:
    """An op that the C maths library has too."""
    name = ufunc.__name__.replace("arc", "a")
    return elementwise(ufunc, *rules, native=lambda code, *values: code.call(name, *values), **forms)


def _sigmoid(z: Value) -> Value:
    small = np.exp(-np.abs(z))
    return np.where(z < 0, small, 1) / (1 + small)


def _softplus(z: Value) -> Value:
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def _logaddexp(a: Value, b: Value) -> Value:
    return np.maximum(a, b) + np.log1p(np.exp(-np.abs(gap_between(a, b))))


def gap_between(a: Value, b: Value) -> Value:
    """a - b, but 0 for two equal infinities."""
    return np.where((a == b) & np.isinf(a), 0, a - b)


def _sech_squared(x: Value) -> Value:
    small = np.exp(-2 * np.abs(x))
    return 4 * small / (1 + small) ** 2


def _tanh(x: Value) -> Value:
    """From the same exponential as its derivative, and near 0 from Lambert's continued fraction."""
    if x.dtype.kind != "f":
        return None
    small, s = np.exp(-2 * np.abs(x)), x * x
    near = s < 0.03
    above = np.where(near, x * (10395 + s * (1260 + s * 21)), np.where(x < 0, small - 1, 1 - small))
    return above / np.where(near, 10395 + s * (4725 + s * (210 + s)), 1 + small)


EXP = _libm(np.exp, lambda out, x: out, latex="e^{{{0}}}")
_libm(np.exp2, lambda out, x: out * math.log(2))
_libm(np.expm1, lambda out, x: np.exp(x))
LOG = _libm(np.log, lambda out, x: 1 / x)
LOG2 = _libm(np.log2, lambda out, x: 1 / math.log(2) / x)
_libm(np.log10, lambda out, x: 1 / math.log(10) / x)
_libm(np.log1p, lambda out, x: 1 / (1 + x))
_libm(np.cbrt, lambda out, x: 1 / (3 * out**2))
_libm(np.sin, lambda out, x: np.cos(x))
COS = _libm(np.cos, lambda out, x: -np.sin(x))
_libm(np.tan, lambda out, x: 1 + out**2)
_libm(np.arcsin, lambda out, x: 1 / np.sqrt((1 - x) * (1 + x)))
_libm(np.arccos, lambda out, x: -1 / np.sqrt((1 - x) * (1 + x)))
_libm(np.arctan, lambda out, x: 1 / (1 + x**2))
_libm(np.sinh, lambda out, x: np.cosh(x))
_libm(np.cosh, lambda out, x: np.sinh(x))
_libm(np.tanh, lambda out, x: 1 - out**2 if x.dtype.kind == "c" else SECH_SQUARED(x), expand=_tanh)
_libm(np.arcsinh, lambda out, x: 1 / (np.cosh(out) if x.dtype.kind == "c" else np.hypot(1, x)))
_libm(np.arccosh, lambda out, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)))
_libm(np.arctanh, lambda out, x: 1 / ((1 - x) * (1 + x)))
_libm(
    np.arctan2,
    lambda out, y, x: x / np.hypot(x, y) / np.hypot(x, y),
    lambda out, y, x: -y / np.hypot(x, y) / np.hypot(x, y),
)
_libm(np.hypot, lambda out, a, b: direction(a, out), lambda out, a, b: direction(b, out))
elementwise(
    np.logaddexp,
    lambda out, a, b: SIGMOID(gap_between(a, b)),
    lambda out, a, b: SIGMOID(-gap_between(a, b)),
    expand=_logaddexp,
)

# These have no name in NumPy. As ops they are smooth, though their safe forms are written with abs.
SIGMOID: Elementwise = Elementwise(
    "sigmoid",
    lambda z: _sigmoid(z)[()],
    lambda out, z: out * SIGMOID(-z),
    formula="1 / (1 + np.exp(-{0}))",
    latex=r"\sigma\left({0}\right)",
    expand=_sigmoid,
)
SOFTPLUS = Elementwise(
    "softplus", _softplus, lambda out, z: SIGMOID(z), formula="np.logaddexp(0, {0})", expand=_softplus
)
SECH_SQUARED: Elementwise = Elementwise(
    "sech_squared",
    _sech_squared,
    lambda out, x: -2 * out * np.tanh(x),
    formula="1 / np.cosh({0}) ** 2",
    expand=_sech_squared,
)
