"""Arithmetic, powers and changes of dtype. Each rule is the local derivative: `rule(out, *inputs)`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import Elementwise, as_node, as_tensor, elementwise
from ..core.table import Function, implements
from ..core.tensor import wrap
from .landmarks import known


def converted(x: Value, dtype: Any) -> Value:
    """What the keyword `dtype=` asks for. None asks for nothing."""
    return as_tensor(x) if dtype is None else astype(x, dtype, copy=False)


def as_float(x: Value) -> Value:
    """x as a tensor, in which integers and booleans have become float64."""
    x = as_tensor(float(x) if type(x) is int else x)
    return x if x.dtype.kind in "fc" else x.astype(float)


def as_double(x: Value) -> Value:
    """x as a tensor of float64 or complex128, for the functions that NumPy works out in nothing less."""
    x = as_tensor(x)
    return converted(x, np.promote_types(x.dtype, float))


def squared(x: Value) -> Value:
    """|x|², which unlike abs has no kink."""
    return x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x


ADD = elementwise(
    np.add,
    lambda out, a, b: 1,
    lambda out, a, b: 1,
    formula="{0} + {1}",
    native=lambda code, a, b: code.arithmetic("add", a, b),
)
SUBTRACT = elementwise(
    np.subtract,
    lambda out, a, b: 1,
    lambda out, a, b: -1,
    formula="{0} - {1}",
    native=lambda code, a, b: code.arithmetic("sub", a, b),
)
MULTIPLY = elementwise(
    np.multiply,
    lambda out, a, b: b,
    lambda out, a, b: a,
    formula="{0} * {1}",
    native=lambda code, a, b: code.arithmetic("mul", a, b),
)
DIVIDE = elementwise(
    np.divide,
    lambda out, a, b: np.divide(1, b),
    lambda out, a, b: -out / b,
    formula="{0} / {1}",
    latex=r"\frac{{{0}}}{{{1}}}",
    native=lambda code, a, b: code.arithmetic("div", a, b),
)
NEGATIVE = elementwise(np.negative, lambda out, x: -1, formula="-{0}", native=lambda code, x: code.negate(x))
POSITIVE = elementwise(np.positive, lambda out, x: 1, formula="+{0}", expand=lambda x: x)
SQUARE = elementwise(np.square, lambda out, x: 2 * x, formula="{0} ** 2", expand=lambda x: x * x)
elementwise(
    np.reciprocal,
    lambda out, x: -(out**2),
    formula="1 / {0}",
    expand=lambda x: 1 / x if x.dtype.kind == "f" else None,
)
SQRT = elementwise(
    np.sqrt, lambda out, x: 0.5 / out, latex=r"\sqrt{{{0}}}", native=lambda code, x: code.intrinsic("sqrt", x)
)


def _power_by_base(out: Value, x: Value, p: Value) -> Value:
    exponent = known(p)
    if exponent is None:
        # x**0 is flat at 0 as well, where p * x**(p - 1) would be 0 * inf.
        return p * x ** np.where((p == 0) & (x == 0), 1, p - np.ones((), out.dtype))
    if exponent in (0, 1):
        return 1 if exponent else None
    exponent = int(exponent) if exponent % 1 == 0 else exponent
    return 2 * x if exponent == 2 else exponent * x ** (exponent - 1)


def _power_by_exponent(out: Value, x: Value, p: Value) -> Value:
    flat = (x == 0) & (np.real(p) > 0)  # 0**p is 0 for every such p
    return out * np.log(np.where(flat, 1, x))


def by_squaring(multiply: Function, base: Value, n: int) -> Value:
    """The product of n ≥ 1 copies of `base`, in log n steps."""
    if n == 1:
        return base
    half = by_squaring(multiply, multiply(base, base), n // 2)
    return multiply(base, half) if n % 2 else half


def _power_by_products(x: Value, p: Value) -> Value:
    """A small whole or half power, without the slow call to pow."""
    exponent = known(p)
    if not exponent or x.dtype.kind != "f" or x.dtype != (x**p).dtype:
        return None
    if exponent == 0.5:
        return np.sqrt(x)  # as in NumPy
    if exponent % 1:
        x = np.where((x == 0) | (x == -np.inf), np.abs(x), x)  # pow ignores these two signs; sqrt doesn't
    if exponent == -0.5:
        return 1 / np.sqrt(x)  # 1 / x could overflow
    base = x if exponent > 0 else 1 / x
    power = by_squaring(np.multiply, base, int(abs(exponent)))
    return power * np.sqrt(base) if exponent % 1 else power


POWER = elementwise(
    np.power,
    _power_by_base,
    _power_by_exponent,
    formula="{0} ** {1}",
    latex="{{{0}}}^{{{1}}}",
    expand=_power_by_products,
    native=lambda code, x, p: code.call("pow", x, p),
)

ASTYPE = Elementwise(
    "astype",
    lambda x, dtype: np.asarray(x).astype(dtype)[()],
    lambda out, x, dtype: 1,
    formula="{0}.astype('{dtype}')",
    native=lambda code, x: x,  # operands arrive converted to the result's type
)
STOP_GRADIENT = Elementwise(
    "stop_gradient", lambda x: np.asarray(x)[()], None, formula="{0}", expand=lambda x: x
)


@implements(np.astype)
def astype(x: Value, dtype: Any, copy: bool = True, *, device: Any = None) -> Value:
    x = as_tensor(x)
    if x.dtype != dtype:
        return ASTYPE(x, dtype=np.dtype(dtype))
    return wrap(as_node(x)) if copy else x


# A complex gradient is d/d(real part) + i d/d(imaginary part), and backprop conjugates the local derivative.
REAL = Elementwise("real", lambda z: np.asarray(z).real[()], lambda out, z: 1, formula="np.real({0})")
IMAG = Elementwise("imag", lambda z: np.asarray(z).imag[()], lambda out, z: -1j, formula="np.imag({0})")


@implements(np.real)
def real(val: Value) -> Value:
    val = as_tensor(val)
    return REAL(val) if val.dtype.kind == "c" else val


@implements(np.imag)
def imag(val: Value) -> Value:
    val = as_tensor(val)
    return IMAG(val) if val.dtype.kind == "c" else np.zeros(val.shape, val.dtype)[()]


@implements(np.conjugate)
def conjugate(x: Value) -> Value:
    if x.dtype.kind == "c":
        return REAL(x) - 1j * IMAG(x)
    return x.astype(np.int8) if x.dtype == bool else np.positive(x)
