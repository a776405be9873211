"""Distributions of vectors."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from scipy import special, stats

from ....core.graph import Value
from ....core.table import Function
from ....errors import InputError
from ...arithmetic import STOP_GRADIENT
from ..calls import double, stands_for, unsupported
from ..linalg.solves import cholesky, solve_triangular
from .univariate import Frozen


def _factor(mean: Any, cov: Any, allow_singular: bool) -> tuple[Value, Value]:
    """The mean as a vector, and the covariance's Cholesky factor, from every form that SciPy takes."""
    cov = double(cov.covariance if isinstance(cov, stats.Covariance) else 1 if cov is None else cov)
    mean = np.zeros(len(cov) if cov.ndim == 2 else 1) if mean is None else double(mean)
    dim = mean.size
    if (dim > 1 and mean.ndim != 1) or (cov.size > 1 and cov.shape not in ((dim,), (dim, dim))):
        raise InputError(
            f"A mean of shape {mean.shape} doesn't fit a covariance of {cov.shape}. Reshape one."
        )
    cov = cov if cov.shape == (dim, dim) else cov * np.eye(dim)
    if allow_singular:  # SciPy then drops the directions below this variance, which makes the density jump
        variances = np.linalg.eigvalsh(STOP_GRADIENT(cov))
        if variances[0] <= 1e6 * np.finfo(float).eps * variances[-1]:
            raise unsupported("A singular covariance", "Add a small multiple of the identity.")
    return mean.reshape(dim), cholesky(cov, lower=True)


def _half_logdet(factor: Value) -> Value:
    return np.sum(np.log(np.diagonal(factor)))


def _squared_distance(x: Any, mean: Value, factor: Value) -> Value:
    x = double(x)
    centred = (x[:, None] if x.ndim == 1 and mean.size == 1 else x) - mean
    white = solve_triangular(factor, centred.reshape(-1, mean.size).T, lower=True)
    return np.squeeze(np.sum(white**2, axis=0).reshape(centred.shape[:-1]))


def normal_logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Value:
    mean, factor = _factor(mean, cov, allow_singular)
    constant = mean.size * math.log(2 * math.pi) / 2 + _half_logdet(factor)
    return -0.5 * _squared_distance(x, mean, factor) - constant


def normal_entropy(mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Value:
    mean, factor = _factor(mean, cov, allow_singular)
    return mean.size * (1 + math.log(2 * math.pi)) / 2 + _half_logdet(factor)


def student_logpdf(
    x: Any, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False
) -> Value:
    df = double(1 if df is None else df)
    if not df > 0:
        raise InputError(
            "multivariate_t needs a positive df. Keep it so with bounds=, or take an exponential."
        )
    if df == np.inf:
        return normal_logpdf(x, loc, shape, allow_singular)
    loc, factor = _factor(loc, shape, allow_singular)
    dim, distance = loc.size, _squared_distance(x, loc, factor)
    constant = special.gammaln((df + dim) / 2) - special.gammaln(df / 2) - dim / 2 * np.log(df * math.pi)
    return constant - _half_logdet(factor) - (df + dim) / 2 * np.log1p(distance / df)


def dirichlet_logpdf(x: Any, alpha: Any) -> Value:
    x, alpha = double(x), double(alpha)
    if alpha.ndim == 1 and len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    if alpha.ndim != 1 or len(x) != len(alpha) or np.any(alpha <= 0):
        raise InputError("dirichlet needs a vector of positive alphas, one for each row of x. Check both.")
    if np.any(x < 0) or np.any(np.abs(np.sum(x, axis=0) - 1) > 1e-9):
        raise InputError("dirichlet needs an x that is not negative and sums to 1. Normalise it.")
    constant = special.gammaln(np.sum(alpha)) - np.sum(special.gammaln(alpha))
    return np.squeeze(constant + np.sum(special.xlogy(alpha - 1, x.T), axis=-1).T)


def multinomial_logpmf(x: Any, n: Any, p: Any) -> Value:
    x, n, p = double(x), double(n), double(p)
    rest = 1 - np.sum(p[..., :-1], axis=-1, keepdims=True)  # SciPy takes this as the last probability
    p = np.concatenate([p[..., :-1], np.where(np.abs(rest - p[..., -1:]) < 1e-15, _like(rest, p), rest)], -1)
    value = special.gammaln(n + 1) + np.sum(special.xlogy(x, p) - special.gammaln(x + 1), axis=-1)
    impossible = np.any((x < 0) | (x != np.floor(x)), axis=-1) | (np.sum(x, axis=-1) != n)
    return np.where(np.any(p < 0, axis=-1) | (n < 0), np.nan, np.where(impossible, -np.inf, value))


def _like(rest: Value, p: Value) -> Value:
    """`rest` for the gradient, with the value of the last probability, which has not been rounded."""
    return rest - STOP_GRADIENT(rest) + STOP_GRADIENT(p[..., -1:])


def _declare(generator: Any, frozen: Any, parameters: Function, **methods: Function) -> None:
    """Register methods on a distribution and on its frozen form, whose `parameters` we read back."""
    for name in [name for name in methods if name.startswith("log")]:
        methods[name[3:]] = functools.partial(_exp, methods[name])
    stands_for(type(generator).__call__)(Frozen)
    for name, method in methods.items():
        stands_for(getattr(type(generator), name))(functools.partial(_unbound, method))
        stands_for(getattr(type(frozen), name))(functools.partial(_bound, method, parameters))


def _exp(log: Function, *args: Any, **kwargs: Any) -> Value:
    return np.exp(log(*args, **kwargs))


def _unbound(method: Function, generator: Any, /, *args: Any, **kwargs: Any) -> Value:
    return method(*args, **kwargs)


def _bound(method: Function, parameters: Function, frozen: Any, x: Any) -> Value:
    return method(x, *parameters(frozen))


_normal, _student = stats.multivariate_normal, stats.multivariate_t
_declare(
    _normal,
    _normal(),
    lambda f: (f.mean, f.cov, f.allow_singular),
    logpdf=normal_logpdf,
    entropy=normal_entropy,
)
_declare(_student, _student(), lambda f: (f.loc, f.shape, f.df, True), logpdf=student_logpdf)
_declare(stats.dirichlet, stats.dirichlet([1, 1]), lambda f: (f.alpha,), logpdf=dirichlet_logpdf)
_declare(stats.multinomial, stats.multinomial(1, [1.0]), lambda f: (f.n, f.p), logpmf=multinomial_logpmf)
