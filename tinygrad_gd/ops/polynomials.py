"""NumPy's classic polynomials, whose coefficients start with the highest power."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import implements
from ..errors import InputError
from .arithmetic import as_double, as_float, converted
from .convolution import convolve
from .linalg import cutoff
from .products import factors


def _coefficients(p: Value) -> Value:
    return np.atleast_1d(as_tensor(p.coeffs if isinstance(p, np.poly1d | Poly1d) else p))


def times(m: int) -> range:
    """The steps of an m-th derivative or integral."""
    if m < 0:
        raise InputError(
            f"A polynomial can't be differentiated or integrated {m} times. Ask for none or more."
        )
    return range(m)


@implements(np.polyval)
def polyval(p: Value, x: Value) -> Value:
    p, (x,) = _coefficients(p), factors(x)
    if len(p) < 2:
        return np.zeros_like(x) + p[0] if len(p) else np.zeros_like(x)
    return functools.reduce(lambda y, c: y * x + c, p)  # Horner's rule


@implements(np.vander)
def vander(x: Value, N: int | None = None, increasing: bool = False) -> Value:
    x = as_tensor(x)
    if x.ndim != 1:
        raise InputError(f"np.vander takes a vector, not shape {x.shape}. Flatten it with `.ravel()`.")
    x, n = x.astype(np.promote_types(x.dtype, int)), len(x) if N is None else N
    powers = [np.ones_like(x)]
    while len(powers) < n:
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], 1)[:, :n]


def fit(x: Value, design: Value, y: Value, rcond: Any, w: Value) -> Value:
    """Weighted least squares on the points x, with the columns scaled to length 1 as NumPy scales them."""
    y, rcond = as_float(y), cutoff(rcond, len(design) * float(np.finfo(as_float(x).dtype).eps))
    if w is not None:
        design, y = (design.T * w).T, (y.T * w).T
    scale = np.linalg.norm(design, axis=0)
    scale = scale + (scale == 0)
    solution = np.linalg.pinv(as_double(design / scale), rcond) @ y
    return (converted(solution, np.result_type(design.dtype, y.dtype)).T / scale).T


@implements(np.polyfit)
def polyfit(x: Value, y: Value, deg: int, rcond: Any = None, *, w: Value = None) -> Value:
    return fit(x, vander(as_float(x), int(deg) + 1), y, rcond, w)


def _aligned(a1: Value, a2: Value) -> list[Value]:
    """The coefficients of both, with zeros in front of the shorter."""
    pair = _coefficients(a1), _coefficients(a2)
    return [np.pad(c, (max(map(len, pair)) - len(c), 0)) for c in pair]


implements(np.polyadd)(lambda a1, a2: np.add(*_aligned(a1, a2)))
implements(np.polysub)(lambda a1, a2: np.subtract(*_aligned(a1, a2)))
implements(np.polymul)(lambda a1, a2: convolve(_coefficients(a1), _coefficients(a2)))


@implements(np.polyder)
def polyder(p: Value, m: int = 1) -> Value:
    c = _coefficients(p)
    for _ in times(m):
        c = c[:-1] * np.arange(len(c) - 1, 0, -1)
    return Poly1d(c) if isinstance(p, Poly1d) else c


@implements(np.polyint)
def polyint(p: Value, m: int = 1, k: Value = None) -> Value:
    c = _coefficients(p)
    for constant in np.broadcast_to(as_tensor(0 if k is None else k), len(times(m))):
        c = np.append(c / np.arange(len(c), 0, -1), constant)
    return Poly1d(c) if isinstance(p, Poly1d) else c


@implements(np.poly)
def poly(seq_of_zeros: Value) -> Value:
    zeros = np.atleast_1d(as_float(seq_of_zeros))
    zeros = np.linalg.eigvals(zeros) if zeros.ndim == 2 else zeros
    c = np.ones_like(zeros[:1])
    for zero in zeros:  # times x - zero
        c = np.pad(c, (0, 1)) - zero * np.pad(c, (1, 0))
    paired = c.dtype.kind == "c" and np.array_equal(np.sort(zeros), np.sort(zeros.conj()))
    return c.real if paired else c


@implements(np.roots)
def roots(p: Value) -> Value:
    p = as_float(_coefficients(p))
    while len(p) and p[0] == 0:
        p = p[1:]
    if len(p) < 2:
        return p[:0]
    return np.linalg.eigvals(np.vstack([-p[1:] / p[0], np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)]))


@implements(np.poly1d)
class Poly1d:
    """What `np.poly1d` gives when its coefficients are tensors."""

    def __init__(self, c_or_r: Value, r: bool = False) -> None:
        self.coeffs = self.coef = self.c = self.coefficients = poly(c_or_r) if r else _coefficients(c_or_r)

    __call__, deriv, integ = polyval, polyder, polyint
    roots = r = property(roots)
