"""`np.polynomial`: power, Chebyshev, Legendre, Laguerre and Hermite series, lowest degree first.

NumPy loads that package on first use, and this module follows it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial, polyutils

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import Function, implements
from ..errors import InputError
from .arithmetic import as_float
from .polynomials import fit, times

# A family of polynomials is its recurrence: P[n + 1] = (a x + b) P[n] - c P[n - 1], as n -> (a, b, c).
Recurrence = Callable[[int], tuple[float, float, float]]


def _register(module: Any, prefix: str, kind: Any, recurrence: Recurrence) -> None:
    def theirs(name: str) -> Any:
        return getattr(module, prefix + name)

    def basis(x: Value, degree: int) -> list[Value]:
        x = as_float(x)
        terms = [np.ones_like(x)]
        for n in range(degree):
            a, b, c = recurrence(n)
            term = (x if (a, b) == (1, 0) else a * x + b) * terms[n]
            terms.append(term - c * terms[n - 1] if n and c else term)
        return terms

    @implements(theirs("val"))
    def value(x: Value, c: Value, tensor: bool = True) -> Value:
        x, c = as_float(x), np.atleast_1d(as_float(c))
        weights = [row[(..., *[None] * x.ndim)] if tensor and row.ndim else row for row in c]
        return sum(weight * term for weight, term in zip(weights, basis(x, len(c) - 1)))

    @implements(theirs("vander"))
    def vander(x: Value, deg: int) -> Value:
        return np.stack(basis(np.atleast_1d(as_tensor(x)), int(deg)), -1)

    @implements(theirs("der"))
    def derivative(c: Value, m: int = 1, scl: Value = 1) -> Value:
        c = np.atleast_1d(as_float(c))  # the map is linear, so NumPy gives its matrix
        return np.tensordot(theirs("der")(np.eye(len(c), dtype=c.dtype), m), c, 1) * scl**m

    @implements(theirs("int"))
    def integral(c: Value, m: int = 1, k: Value = (), lbnd: Value = 0, scl: Value = 1) -> Value:
        c, constants = np.atleast_1d(as_float(c)).copy(), np.atleast_1d(as_float(k))
        for step in times(m):
            c = np.tensordot(theirs("int")(np.eye(len(c) + 1, dtype=c.dtype))[:-1, :-1], c, 1) * scl
            c[0] += (constants[step] if step < len(constants) else 0) - value(lbnd, c)
        return c

    implements(theirs("fit"))(lambda x, y, deg, rcond=None, *, w=None: fit(x, vander(x, deg), y, rcond, w))
    implements(theirs("val2d"))(lambda x, y, c: value(y, value(x, c), tensor=False))
    implements(theirs("grid2d"))(lambda x, y, c: value(y, value(x, c)))

    _FAMILIES[kind] = _Family(value, derivative, integral)
    implements(kind)(functools.partial(Series, kind))


class _Family(NamedTuple):
    value: Function
    derivative: Function
    integral: Function


class Series:
    """What `Polynomial`, `Chebyshev` and the rest give when their coefficients are tensors."""

    def __init__(self, kind: Any, /, coef: Value, domain: Any = None, window: Any = None) -> None:
        self.kind, self.coef = kind, np.atleast_1d(as_float(coef))
        self.domain = kind.domain if domain is None else domain
        self.window = kind.window if window is None else window

    def _with(self, coef: Value) -> Series:
        return Series(self.kind, coef, self.domain, self.window)

    def mapparms(self) -> Any:
        """The offset and scale that take the domain to the window."""
        return polyutils.mapparms(self.domain, self.window)

    def __call__(self, x: Value) -> Value:
        offset, scale = self.mapparms()
        return _FAMILIES[self.kind].value(offset + scale * as_tensor(x), self.coef)

    def _terms(self, other: Any) -> Value:
        """The coefficients of the other operand."""
        kind = other.kind if isinstance(other, Series) else type(other)
        if kind not in _FAMILIES:
            return np.atleast_1d(as_float(other))
        alike = np.array_equal(self.domain, other.domain) and np.array_equal(self.window, other.window)
        if kind is not self.kind or not alike:
            raise InputError("These series differ in kind, domain or window. Convert one of them.")
        return other.coef

    def __add__(self, other: Any) -> Series:
        short, long = sorted((self.coef, self._terms(other)), key=len)
        return self._with(long + np.pad(short, (0, len(long) - len(short))))

    def __mul__(self, other: Any) -> Series:
        a, b = self.coef, self._terms(other)
        table = np.zeros((len(a), len(b), len(a) + len(b) - 1))  # the products of the basis
        for i, j in np.ndindex(len(a), len(b)):
            table[i, j, : i + j + 1] = (self.kind.basis(i) * self.kind.basis(j)).coef
        return self._with(b @ np.tensordot(a, table, 1))

    def __neg__(self) -> Series:
        return self._with(-self.coef)

    def __sub__(self, other: Any) -> Any:
        return self + -self._terms(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    __radd__, __rmul__, __array_ufunc__ = __add__, __mul__, None

    def deriv(self, m: int = 1) -> Series:
        return self._with(_FAMILIES[self.kind].derivative(self.coef, m, self.mapparms()[1]))

    def integ(self, m: int = 1, k: Value = ()) -> Series:
        return self._with(_FAMILIES[self.kind].integral(self.coef, m, k, scl=1 / self.mapparms()[1]))


_FAMILIES: dict[type, _Family] = {}
_register(polynomial, "poly", polynomial.Polynomial, lambda n: (1, 0, 0))
_register(chebyshev, "cheb", chebyshev.Chebyshev, lambda n: (2 if n else 1, 0, 1))
_register(legendre, "leg", legendre.Legendre, lambda n: ((2 * n + 1) / (n + 1), 0, n / (n + 1)))
_register(laguerre, "lag", laguerre.Laguerre, lambda n: (-1 / (n + 1), (2 * n + 1) / (n + 1), n / (n + 1)))
_register(hermite, "herm", hermite.Hermite, lambda n: (2, 0, 2 * n))
_register(hermite_e, "herme", hermite_e.HermiteE, lambda n: (1, 0, n))


@implements(polynomial.Polynomial.__call__)
def call(series: Any, x: Value) -> Value:
    """A series with plain coefficients, such as a fitted one, at a tensor. All six share this method."""
    return Series(type(series), series.coef, series.domain, series.window)(x)


@implements(polynomial.Polynomial.fit.__func__)  # type: ignore[attr-defined]
def fitted(kind: Any, x: Value, y: Value, deg: int, domain: Any = None, *, w: Value = None) -> Any:
    x = as_float(x)
    domain = (x.min(), x.max()) if domain is None else domain if len(domain) else kind.domain
    basis = Series(kind, np.eye(int(deg) + 1, dtype=x.dtype), domain)(x)
    return Series(kind, fit(x, basis.T, y, None, w), domain)
