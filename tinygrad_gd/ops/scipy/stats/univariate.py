"""What all distributions of one variable share: location and scale, the support, and freezing.

Their formulas are declared with `families.family`. As in SciPy, invalid parameters give NaN.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from scipy import stats

from ....core.graph import Value
from ....core.op import holds_tensor
from ....core.table import Function
from ....core.tensor import Tensor
from ....errors import KindError
from ...arithmetic import STOP_GRADIENT
from ...routing import dispatch
from ..calls import double, stands_for, unsupported
from .families import FAMILIES, Family, whole_line

# What each function is below the support and above it.
_OUTSIDE = {"cdf": (0, 1), "sf": (1, 0), "logcdf": (-math.inf, 0), "logsf": (0, -math.inf)}
_CONTINUOUS = ("pdf", "logpdf", *_OUTSIDE, "ppf", "isf")
_DISCRETE = ("pmf", "logpmf", *_OUTSIDE)


def _unless(condition: Value, fill: Value, value: Value) -> Value:
    """np.where, which leaves no node if the condition is on plain arrays and never holds."""
    if not isinstance(condition, Tensor) and not np.any(condition):
        return value
    return np.where(condition, fill, value)


def _logpdf(family: Family, z: Value, shapes: list[Value]) -> Value:
    low, high = family.support(*shapes)
    value = family.logpdf(z, *shapes)
    if low is None and high is None:
        return value
    outside = (value == -np.inf) | np.isinf(z)  # a density of 0 has no finite log to differentiate
    if low is not None:
        outside = outside | (z <= low if family.open else z < low)
    if high is not None:
        outside = outside | (z > high)
    return _unless(outside, -np.inf, value)


def _logpmf(family: Family, k: Value, shapes: list[Value]) -> Value:
    low, high = family.support(*shapes)
    whole = np.floor(k)
    outside = (k > whole) | np.isinf(k)
    if low is not None:
        outside = outside | (k < low)
    if high is not None:
        outside = outside | (k > high)
    return _unless(outside, -np.inf, family.logpdf(whole, *shapes))


def _tail(family: Family, name: str, z: Value, shapes: list[Value], discrete: bool) -> Value:
    low, high = family.support(*shapes)
    if family.symmetric:  # the formula stays outermost, where log(1 - cdf) can be recognised
        return family.formulas[name](_unless(np.isinf(z), STOP_GRADIENT(z), z), *shapes)
    value = family.formulas[name](np.floor(z) if discrete else z, *shapes)
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    value = _unless(z < low if discrete else z <= low, _OUTSIDE[name][0], value)
    return _unless(z >= high, _OUTSIDE[name][1], value)


def _quantile(family: Family, name: str, q: Value, shapes: list[Value]) -> Value:
    low, high = family.support(*shapes)
    value = family.formulas[name](q, *shapes)
    value = _unless(q == int(name == "isf"), -np.inf if low is None else low, value)
    value = _unless(q == int(name == "ppf"), np.inf if high is None else high, value)
    return _unless((q < 0) | (q > 1), np.nan, value)


def evaluate(name: str, distribution: Any, /, *args: Any, **kwargs: Any) -> Value:
    """`distribution.name(x, *shapes, loc, scale)`."""
    family, discrete = FAMILIES.get(type(distribution)), isinstance(distribution, stats.rv_discrete)
    if family is None or not (name in family.formulas or name[-3:] in ("pdf", "pmf")):
        raise unsupported(
            f"stats.{distribution.name}.{name}", "Write its formula with NumPy and scipy.special."
        )
    if family.support is whole_line and np.isfinite(distribution.a):  # vonmises_line is a vonmises with ends
        family = family._replace(support=lambda *shapes: (distribution.a, distribution.b))
    if name in ("pdf", "pmf"):
        log = evaluate("log" + name, distribution, *args, **kwargs)
        on_line = name == "pdf" and family.support is whole_line
        return np.exp(_unless(log == -np.inf, -np.inf, log) if on_line else log)  # flat at an infinite x
    point = "q" if name in ("ppf", "isf") else "k" if discrete else "x"
    if not args and point not in kwargs:
        raise KindError(f"stats.{distribution.name}.{name} lacks its first argument. Pass `{point}`.")
    x, *rest = args or [kwargs.pop(point)]
    shapes, loc, scale = distribution._parse_args(*rest, **kwargs)
    x, shapes = double(x), [double(shape) for shape in shapes]
    moved, scaled = not _is(loc, 0), not _is(scale, 1)
    loc, scale = double(loc), double(scale)
    with np.errstate(all="ignore"):
        if name in ("ppf", "isf"):
            value = _quantile(family, name, x, shapes)
            value = loc + _unless(~(scale > 0), np.nan, scale) * value if moved or scaled else value
        else:
            z = x - loc if moved else x
            z = z / scale if scaled else z
            if name == "logpdf":
                value = _logpdf(family, z, shapes)
                value = value - np.log(scale) if scaled else value  # NaN unless the scale is positive
            elif name == "logpmf":
                value = _logpmf(family, z, shapes)
            else:
                value = _tail(family, name, _unless(~(scale > 0), np.nan, z), shapes, discrete)
        return _unless(np.logical_not(family.valid(*shapes)), np.nan, value)


def _is(value: Any, default: int) -> bool:
    return type(value) in (int, float) and value == default


@stands_for(stats.rv_continuous.nnlf)
def nnlf(distribution: Any, theta: Any, x: Any) -> Value:
    total = -np.sum(evaluate("logpdf", distribution, x, *theta))
    return np.where(np.isnan(total) & ~np.isnan(double(x)).any(), np.inf, total)  # invalid parameters


@stands_for(stats.rv_continuous.median, stats.rv_discrete.median)
def median(distribution: Any, /, *args: Any, **kwargs: Any) -> Value:
    return evaluate("ppf", distribution, 0.5, *args, **kwargs)


@stands_for(stats.rv_continuous.interval, stats.rv_discrete.interval)
def interval(distribution: Any, /, confidence: Any, *args: Any, **kwargs: Any) -> tuple[Value, ...]:
    tail = (1 - double(confidence)) / 2
    return tuple(evaluate("ppf", distribution, q, *args, **kwargs) for q in (tail, 1 - tail))


def _moment(name: str, distribution: Any, /, *args: Any, **kwargs: Any) -> Value:
    """The mean, var, std or entropy. SciPy has those at location 0 and scale 1, for constant shapes."""
    shapes, loc, scale = distribution._parse_args(*args, **kwargs)
    shapes, loc, scale = [double(shape) for shape in shapes], double(loc), double(scale)
    family = FAMILIES.get(type(distribution))
    with np.errstate(all="ignore"):
        if not holds_tensor(shapes):
            value = getattr(distribution, name)(*shapes)
        elif family and family.moments and name != "entropy":
            mean, var = family.moments(*shapes)
            value = mean if name == "mean" else var if name == "var" else np.sqrt(var)
            value = _unless(np.logical_not(family.valid(*shapes)), np.nan, value)
        else:
            raise unsupported(
                f"stats.{distribution.name}.{name} by its shape", "Write its formula with NumPy."
            )
        scale = _unless(~(scale > 0), np.nan, scale)
        if name == "mean":
            return loc + scale * value
        value = value + np.log(scale) if name == "entropy" else value * (scale**2 if name == "var" else scale)
        return value + np.zeros(np.shape(loc))


for _name in ("mean", "var", "std", "entropy"):
    _methods = getattr(stats.rv_continuous, _name), getattr(stats.rv_discrete, _name)  # one before SciPy 1.18
    stands_for(*_methods)(functools.partial(_moment, _name))


class Frozen:
    """A distribution whose parameters hold tensors. SciPy's own would turn them into arrays."""

    def __init__(self, dist: Any, /, *args: Any, **kwds: Any) -> None:
        kwds.pop("seed", None)  # only for the draws of a multivariate one, which have no derivative
        self.dist, self.args, self.kwds = dist, args, kwds

    def __getattr__(self, name: str) -> Function:
        method = getattr(type(self.dist), name, None) if name != "dist" and name[0] != "_" else None
        if method is None:
            raise AttributeError(name)
        if name == "rvs":
            raise unsupported("A random draw", "Draw from a fixed distribution, then shift and scale it.")
        return lambda *x, **how: dispatch(method, (self.dist, *x, *self.args), self.kwds | how)


def _of_frozen(name: str, frozen: Any, *x: Value, **named: Value) -> Value:
    return evaluate(name, frozen.dist, *x, *named.values(), *frozen.args, **frozen.kwds)


for _kind, _example, _names in [
    (stats.rv_continuous, stats.norm(), _CONTINUOUS),
    (stats.rv_discrete, stats.poisson(1), _DISCRETE),
]:
    stands_for(_kind.__call__, _kind.freeze)(Frozen)
    for _name in _names:
        stands_for(getattr(_kind, _name))(functools.partial(evaluate, _name))
        stands_for(getattr(type(_example), _name))(functools.partial(_of_frozen, _name))
