"""Sums, products, extremes, means and variances, with NumPy's keywords `where=`, `initial=` and `ddof=`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from ..core.graph import Shape, Value
from ..core.op import as_tensor, holds_tensor
from ..core.table import Function, implements
from ..errors import InputError
from .arithmetic import as_float, converted, squared
from .norms import NORM
from .reductions import ALL, ANY, MAX, MEAN, MIN, SUM, Reduction, axes_of, count, merged
from .scans import products_before
from .selection import direction
from .zeroing import ONLY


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


def _std_rule(out: Value, x: Value, axis: Shape) -> Value:
    # The mean of equal values may be off by a rounding error. Centring twice removes it.
    return direction(_centred(_centred(x, axis), axis).conj(), out) / count(x.shape, axis)


PROD = Reduction("prod", np.multiply.reduce, product_of_others, expand=_short_product)
VAR = Reduction(
    "var", np.var, lambda out, x, axis: _centred(x, axis).conj() * 2 / count(x.shape, axis), expand=_variance
)
STD = Reduction("std", np.std, _std_rule, expand=lambda x, **how: np.sqrt(_variance(x, **how)))


def _filled(a: Value, where: Value, neutral: Value) -> Value:
    """`a`, with `neutral` for the entries that `where=` leaves out."""
    a = as_tensor(a)
    if where is True:
        return a
    if np.broadcast_shapes(as_tensor(where).shape, a.shape) != a.shape:
        raise InputError(f"A mask of shape {np.shape(where)} doesn't fit {a.shape}. Check `where`.")
    return np.where(where, a, neutral)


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
        result = converted(op.reduce(_filled(a, where, neutral), axis, dtype, keepdims=keepdims), dtype)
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
        return combine(op.reduce(_filled(a, where, initial), axis, keepdims=keepdims), initial)

    return extreme


def _truth(op: Reduction, neutral: bool) -> Function:
    def truth(a: Value, axis: Any = None, *, keepdims: bool = False, where: Value = True) -> Value:
        return op.reduce(_filled(a, where, neutral), axis, keepdims=keepdims)

    return truth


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
        return converted(MEAN.reduce(a, axis, dtype, keepdims=keepdims), dtype)
    a = as_float(converted(a, dtype))
    # The mean jumps when an entry joins it, so here a tie in `where` is not shared.
    return converted(ONLY(a, where).sum(axis, keepdims=keepdims) / _chosen(a, where, axis, keepdims), dtype)


def _spread(op: Reduction, a: Value, axis: Shape, keepdims: bool, ddof: Value) -> Value:
    """The variance or standard deviation of all the entries."""
    result, n = op.reduce(a, axis, keepdims=keepdims), count(a.shape, axis)
    if not ddof:
        return result
    factor = n / (n - ddof) if n > ddof else np.inf
    return result * (factor if op is VAR else factor**0.5)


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
        a = as_float(converted(a, dtype))
        axis, ddof = axes_of(a, axis), ddof if correction is None else correction
        if where is True and mean is None and not holds_tensor(ddof):
            return converted(_spread(op, a, axis, keepdims, ddof), dtype)
        mean = np.mean(a, axis, keepdims=True, where=where) if mean is None else mean
        deviations = ONLY(a - mean, where)
        freedom = np.maximum(_chosen(a, where, axis, keepdims) - ddof, 0)
        if op is VAR:
            return converted(squared(deviations).sum(axis, keepdims=keepdims) / freedom, dtype)
        return converted(NORM.reduce(deviations, axis, keepdims=keepdims) / np.sqrt(freedom), dtype)

    return dispersion


implements(np.var)(_dispersion(VAR))
implements(np.std)(_dispersion(STD))


@implements(np.ptp)
def ptp(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return np.max(as_tensor(a), axis, keepdims=keepdims) - np.min(as_tensor(a), axis, keepdims=keepdims)
