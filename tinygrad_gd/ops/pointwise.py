"""NumPy's less common element-wise functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import Elementwise, as_tensor, elementwise
from ..core.table import implements
from ..core.tensor import Tensor
from .arithmetic import STOP_GRADIENT, as_double, as_float
from .elementary import SIGMOID, gap_between
from .selection import SIDE, SIGN

for _ufunc, _factor in {np.deg2rad: math.pi / 180, np.rad2deg: 180 / math.pi}.items():
    elementwise(_ufunc, lambda out, x, factor=_factor: factor, expand=lambda x, factor=_factor: x * factor)
implements(np.radians)(lambda x: np.deg2rad(x))
implements(np.degrees)(lambda x: np.rad2deg(x))

elementwise(
    np.logaddexp2,
    lambda out, a, b: SIGMOID(math.log(2) * gap_between(a, b)),
    lambda out, a, b: SIGMOID(math.log(2) * gap_between(b, a)),
    expand=lambda a, b: np.maximum(a, b) + np.log1p(np.exp2(-np.abs(gap_between(a, b)))) / math.log(2),
)
COPYSIGN = elementwise(np.copysign, lambda out, a, b: SIDE(a, 0) * np.copysign(1, b), None)
# The size and the sign each have a kink at 0. Spelled out, they are seen to meet, and are settled together.
implements(np.copysign)(lambda a, b: COPYSIGN(np.abs(a) if isinstance(a, Tensor) else a, b))
elementwise(np.heaviside, None, lambda out, x, h: 1, selects=(None, lambda out, x, h: np.equal(x, 0)))
elementwise(np.nextafter, lambda out, a, b: 1, None)
elementwise(np.ldexp, lambda out, x, n: np.ldexp(np.ones((), out.dtype), n), None)
elementwise(np.spacing, None)

implements(np.fabs)(lambda x: np.abs(_inexact(x)))
implements(np.float_power)(lambda x, p: np.power(as_double(x), p))
implements(np.divmod)(lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)))
implements(np.fmax)(lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.maximum(a, b))))
implements(np.fmin)(lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, np.minimum(a, b))))
implements(np.isposinf)(lambda x: as_tensor(x) == np.inf)
implements(np.isneginf)(lambda x: as_tensor(x) == -np.inf)
implements(np.isreal)(lambda x: as_tensor(as_tensor(x).imag) == 0)
implements(np.iscomplex)(lambda x: as_tensor(as_tensor(x).imag) != 0)


@implements(np.sign)
def sign(x: Value) -> Value:
    """A complex number's sign is its direction, which does have a derivative."""
    return x / (np.abs(x) + (x == 0)) if x.dtype.kind == "c" else SIGN(x)


def _inexact(x: Value) -> Value:
    """x as the smallest kind of float that holds it, which is how a ufunc takes integers."""
    return x.astype(np.promote_types(x.dtype, np.float16), copy=False)


@implements(np.modf)
def modf(x: Value) -> tuple[Value, Value]:
    x = _inexact(x)
    return np.fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)


@implements(np.frexp)
def frexp(x: Value) -> tuple[Value, Value]:
    exponent = EXPONENT(x)
    return np.ldexp(x, -exponent), exponent


@implements(np.angle)
def angle(z: Value, deg: bool = False) -> Value:
    z = as_tensor(z)
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, STOP_GRADIENT(z))
    return np.rad2deg(radians) if deg else radians


@implements(np.nan_to_num)
def nan_to_num(
    x: Value, copy: bool = True, nan: Value = 0.0, posinf: Value = None, neginf: Value = None
) -> Value:
    x = as_tensor(x)
    if x.dtype.kind == "c":
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        result = real + 1j * imag
    elif x.dtype.kind == "f":
        largest = np.finfo(x.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        result = np.where(np.isfinite(x), x, np.where(np.isnan(x), nan, np.where(np.signbit(x), low, high)))
    else:
        result = x
    if copy or not x.shape:
        return result.astype(x.dtype)
    x[...] = result
    return x


@implements(np.real_if_close)
def real_if_close(a: Value, tol: float = 100) -> Value:
    a = as_tensor(a)
    if a.dtype.kind != "c":
        return a
    return a.real if np.all(np.abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)) else a


def _sinc(x: Value, order: int) -> Value:
    """A derivative of sinc: its series near 0, else z f⁽ⁿ⁾ + n f⁽ⁿ⁻¹⁾ = sin⁽ⁿ⁾ for f = sin z / z."""
    near = np.abs(x) < 0.5
    z = math.pi * np.where(near, x, 0)
    series: Value = 0
    for k in reversed(range(order % 2, 26, 2)):  # Horner's rule in z²
        series = series * z * z + (-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1))
    turn = x - 2 * np.rint(x.real / 2)  # exact, so that the waves stay accurate for a large x
    sine, cosine = np.sin(math.pi * turn), np.sin(math.pi * (0.5 - turn * np.sign(turn.real)))
    far: Value = 0
    for n in range(order + 1):
        wave = (-1) ** (n // 2) * (cosine if n % 2 else sine)  # sin⁽ⁿ⁾
        far = (wave - n * far) / (math.pi * np.where(near, 1, x))
    return math.pi**order * np.where(near, series * z if order % 2 else series, far)


def _i0(x: Value, order: int) -> Value:
    """A derivative of I₀(x) = 2/π ∫ cosh(x cos t) dt over a quarter turn, by the midpoint rule."""
    wave = np.sinh if order % 2 else np.cosh
    return sum(c**order / 96 * wave(c * x) for c in np.cos((np.arange(96) + 0.5) * math.pi / 192).tolist())


def _family(function: Any, derivative: Any, **forms: Any) -> None:
    """Declare `function` and, as one more op, all of its derivatives."""
    name = function.__name__
    higher: Elementwise = Elementwise(
        f"{name}_derivative", derivative, lambda out, x, order: higher(x, order=order + 1), **forms
    )
    op = Elementwise(
        name, lambda x: function(x)[()], lambda out, x: higher(x, order=1), formula=f"np.{name}({{0}})"
    )
    implements(function)(lambda x: op(as_float(x)))


EXPONENT = Elementwise("exponent", lambda x: np.frexp(x)[1], None, formula="np.frexp({0})[1]")
_family(np.sinc, _sinc, expand=_sinc)
_family(np.i0, _i0)
