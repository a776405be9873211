"""Sums, products, variances and norms, with NumPy's keywords `where=`, `initial=` and `ddof=`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Shape, Value
from ..core.op import as_tensor
from ..core.table import Function, implements
from ..errors import InputError
from .reductions import ALL, ANY, MAX, MEAN, MIN, SUM, Reduction, axes_of, count
from .scans import products_before
from .selection import direction
from .zeroing import ONLY


def as_float(x: Value) -> Value:
    x = as_tensor(float(x) if type(x) is int else x)
    return x if x.dtype.kind in "fc" else x.astype(float)


def merged(x: Value, axis: Shape) -> Value:
    """x with the given axes merged into one, which comes last."""
    moved = np.moveaxis(x, axis, range(-len(axis), 0))
    return moved.reshape((*moved.shape[: x.ndim - len(axis)], count(x.shape, axis)))


def squared(x: Value) -> Value:
    """|x|², which unlike abs has no kink."""
    return x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x


def product_of_others(out: Value, x: Value, axis: Shape) -> Value:
    """Not out / x, which fails at a zero: the product of what comes before, times what comes after."""
    rows = merged(x, axis)
    others = products_before(rows) * products_before(rows[..., ::-1])[..., ::-1]
    shape = (*rows.shape[:-1], *(x.shape[k] for k in axis))
    return np.moveaxis(others.reshape(shape), range(-len(axis), 0), axis)


def _short_product(x: Value, axis: Shape, keepdims: bool) -> Value:
    if x.dtype.kind != "f" or not 0 < count(x.shape, axis) <= 16:
        return None
    product = functools.reduce(operator.mul, np.moveaxis(merged(x, axis), -1, 0))
    return np.expand_dims(product, axis) if keepdims else product


def _centred(x: Value, axis: Shape) -> Value:
    return x - x.mean(axis, keepdims=True)


def _variance(x: Value, axis: Shape, keepdims: bool) -> Value:
    return squared(_centred(x, axis)).mean(axis, keepdims=keepdims)


def _norm(x: Value, axis: Shape, keepdims: bool) -> Value:
    return np.sqrt(squared(x).sum(axis, keepdims=keepdims))


def _direction(out: Value, x: Value, axis: Shape) -> Value:
    return direction(x.conj(), out)


def _std_rule(out: Value, x: Value, axis: Shape) -> Value:
    # The mean of equal values may be off by a rounding error. Centring twice removes it.
    return _direction(out, _centred(_centred(x, axis), axis), axis) / count(x.shape, axis)


PROD = Reduction("prod", np.multiply.reduce, product_of_others, expand=_short_product)
VAR = Reduction(
    "var", np.var, lambda out, x, axis: _centred(x, axis).conj() * 2 / count(x.shape, axis), expand=_variance
)
STD = Reduction("std", np.std, _std_rule, expand=lambda x, **how: np.sqrt(_variance(x, **how)))
NORM = Reduction(
    "norm", _norm, _direction, formula="np.linalg.norm({0}, axis={axis}, keepdims={keepdims})", expand=_norm
)


def _total(op: Reduction, combine: Function, neutral: bool) -> Function:
    def total(
        a: Value,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Value = None,
        where: Value = True,
    ) -> Value:
        a = a if where is True else np.where(where, as_tensor(a), neutral)
        result = op.reduce(a, axis, dtype, keepdims=keepdims)
        result = result if dtype is None else result.astype(dtype)
        return result if initial is None else combine(result, as_tensor(initial).astype(result.dtype))

    return total


def _extreme(op: Reduction, combine: Function) -> Function:
    def extreme(
        a: Value, axis: Any = None, *, keepdims: bool = False, initial: Value = None, where: Value = True
    ) -> Value:
        a = as_tensor(a)
        if initial is None:
            if where is not True or not (a.size or count(a.shape, axes_of(a, axis))):
                raise InputError(f"np.{op.name} may have no entries to choose from here. Pass `initial=`.")
            return op.reduce(a, axis, keepdims=keepdims)
        initial = as_tensor(initial).astype(a.dtype)
        if not a.size:
            return a.sum(axis, a.dtype, keepdims=keepdims) + initial
        a = a if where is True else np.where(where, a, initial)
        return combine(op.reduce(a, axis, keepdims=keepdims), initial)

    return extreme


def _truth(op: Reduction, neutral: bool) -> Function:
    return lambda a, axis=None, *, keepdims=False, where=True: op.reduce(
        a if where is True else np.where(where, a, neutral), axis, keepdims=keepdims
    )


implements(np.sum)(_total(SUM, np.add, False))
implements(np.prod)(_total(PROD, np.multiply, True))
implements(np.max, np.amax)(_extreme(MAX, np.maximum))
implements(np.min, np.amin)(_extreme(MIN, np.minimum))
implements(np.any)(_truth(ANY, False))
implements(np.all)(_truth(ALL, True))


def _chosen(a: Value, where: Value, axis: Any, keepdims: bool) -> Value:
    """How many entries `where` leaves in each total."""
    return np.broadcast_to(where, a.shape).sum(axis, keepdims=keepdims).astype(a.real.dtype)


@implements(np.mean)
def mean(
    a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Value = True
) -> Value:
    if where is True:
        return MEAN.reduce(a, axis, dtype, keepdims=keepdims)
    a = as_float(a) if dtype is None else as_tensor(a).astype(dtype)
    return np.sum(a, axis, keepdims=keepdims, where=where) / _chosen(a, where, axis, keepdims)


def _dispersion(op: Reduction) -> Function:
    def dispersion(
        a: Value,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Value = 0,
        keepdims: bool = False,
        where: Value = True,
        mean: Value = None,
        correction: Value = None,
    ) -> Value:
        a = as_float(a) if dtype is None else as_tensor(a).astype(dtype)
        axis, ddof = axes_of(a, axis), ddof if correction is None else correction
        if where is True and mean is None:
            result, n = op.reduce(a, axis, keepdims=keepdims), count(a.shape, axis)
            if not ddof:
                return result
            factor = n / (n - ddof) if n > ddof else np.inf
            return result * (factor if op is VAR else factor**0.5)
        mean = np.mean(a, axis, keepdims=True, where=where) if mean is None else mean
        deviations = ONLY(a - mean, where)
        freedom = np.maximum(_chosen(a, where, axis, keepdims) - ddof, 0)
        if op is VAR:
            return squared(deviations).sum(axis, keepdims=keepdims) / freedom
        return NORM.reduce(deviations, axis, keepdims=keepdims) / np.sqrt(freedom)

    return dispersion


implements(np.var)(_dispersion(VAR))
implements(np.std)(_dispersion(STD))


@implements(np.ptp)
def ptp(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return np.max(as_tensor(a), axis, keepdims=keepdims) - np.min(as_tensor(a), axis, keepdims=keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Value, *, axis: Any = None, keepdims: bool = False, ord: Value = 2) -> Value:
    x = as_float(x)
    if ord == 2:
        if axis is None and x.ndim > 2 and not keepdims:
            x = x.reshape(-1)
        return NORM.reduce(x, axis, keepdims=keepdims)
    if isinstance(ord, str):
        raise InputError(f"The norm {ord!r} is for matrices. For a vector, give a number as the order.")
    size = np.abs(x)
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(size, axis, keepdims=keepdims)
    if ord in (0, 1):
        return (size if ord else size != 0).sum(axis, size.dtype, keepdims=keepdims)
    total = (size**ord).sum(axis, keepdims=True)
    # The origin has the kink of the Euclidean norm: a slope of 0, and no second derivative.
    result = np.where(total != 0, total ** (1 / ord), NORM.reduce(x, axis, keepdims=True))
    return result if keepdims else np.squeeze(result, axis)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Value, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    x = as_float(x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2 or ord not in ("fro", "f", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise InputError(f"There is no norm of order {ord!r} over {len(axes)} axes. Check `ord` and `axis`.")
    if ord in ("fro", "f"):
        return NORM.reduce(x, axis, keepdims=keepdims)
    x = np.moveaxis(x, axes, (-2, -1))
    sizes = np.linalg.svdvals(x) if ord in ("nuc", 2, -2) else np.abs(x).sum(-2 if ord in (1, -1) else -1)
    result = (np.sum if ord == "nuc" else np.max if ord > 0 else np.min)(sizes, -1)
    return np.expand_dims(result, axes) if keepdims else result
