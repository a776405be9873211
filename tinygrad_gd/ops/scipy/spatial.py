"""Distances between points, as broadcasting and sums, which the compiler fuses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from ...core.graph import Value
from ...core.table import Function
from ...errors import InputError
from .calls import double, stands_for, unsupported


def _total(terms: Value, w: Any) -> Value:
    return np.sum(terms if w is None else double(w) * terms, axis=-1)


def _root(total: Value, p: Any = 2) -> Value:
    """Equal points sit at a kink, whose gradient is 0, as for abs."""
    return np.where(total == 0, 0, np.sqrt(total) if p == 2 else total ** (1 / p))


def _minkowski(u: Value, v: Value, p: Any = 2, w: Any = None) -> Value:
    if p == np.inf:
        return np.max(np.abs(u - v) if w is None else np.where(double(w) > 0, np.abs(u - v), 0), axis=-1)
    return _root(_total((u - v) ** 2 if p == 2 else np.abs(u - v) ** p, w), p)


def _cosine(u: Value, v: Value, w: Any = None) -> Value:
    return 1 - _total(u * v, w) / np.sqrt(_total(u * u, w) * _total(v * v, w))


def _centred(u: Value) -> Value:
    return u - np.mean(u, axis=-1, keepdims=True)


# Each takes points along the last axis.
METRICS: dict[str, Function] = {
    "sqeuclidean": lambda u, v, w=None: _total((u - v) ** 2, w),
    "euclidean": lambda u, v, w=None: _minkowski(u, v, 2, w),
    "cityblock": lambda u, v, w=None: _total(np.abs(u - v), w),
    "chebyshev": lambda u, v, w=None: _minkowski(u, v, np.inf, w),
    "minkowski": _minkowski,
    "seuclidean": lambda u, v, V: _minkowski(u, v, 2, 1 / double(V)),
    "mahalanobis": lambda u, v, VI: _root(_total((u - v) @ double(VI) * (u - v), None)),
    "cosine": _cosine,
    "correlation": lambda u, v: _cosine(_centred(u), _centred(v)),
    "braycurtis": lambda u, v, w=None: _total(np.abs(u - v), w) / _total(np.abs(u + v), w),
}


def _of_vectors(metric: Function) -> Function:
    return lambda u, v, *args, **kwargs: metric(double(u), double(v), *args, **kwargs)


for _name, _metric in METRICS.items():
    stands_for(getattr(distance, _name))(_of_vectors(_metric))


def _measure(metric: Any, u: Value, v: Value, options: dict[str, Any]) -> Value:
    if callable(metric):
        u, v = np.broadcast_arrays(u, v)
        return np.reshape(
            np.stack([metric(u[k], v[k], **options) for k in np.ndindex(u.shape[:-1])]), u.shape[:-1]
        )
    if metric not in METRICS:
        raise unsupported(f"The metric {metric!r}", f"Use one of {', '.join(METRICS)}, or write its formula.")
    return METRICS[metric](u, v, **options)


def _points(*sets: Any) -> list[Value]:
    arrays = [double(points) for points in sets]
    if any(x.ndim != 2 or x.shape[1] != arrays[0].shape[1] for x in arrays):
        shapes = " and ".join(str(x.shape) for x in arrays)
        raise InputError(f"Expected a row for each point and equally many columns, not {shapes}. Reshape.")
    return arrays


@stands_for(distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Value:
    a, b = _points(XA, XB)
    return _measure(metric, a[:, None, :], b[None, :, :], options)


@stands_for(distance.pdist)
def pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Value:
    (x,) = _points(X)
    i, j = np.triu_indices(len(x), 1)
    return _measure(metric, x[i], x[j], options)


@stands_for(spatial.distance_matrix)
def distance_matrix(x: Any, y: Any, p: Any = 2, threshold: int = 1000000) -> Value:
    return cdist(x, y, "minkowski", p=p)


@stands_for(distance.squareform)
def squareform(X: Any, force: str = "no", checks: bool = True) -> Value:
    x = double(X)
    if x.ndim == 1 and force.lower() != "tovector":
        return np.concatenate([np.zeros(1), x])[distance.squareform(np.arange(1, len(x) + 1))]
    if force.lower() == "tomatrix" or x.shape != (math.isqrt(x.size),) * 2:
        raise InputError(f"squareform can't convert shape {x.shape}. Pass a vector or a square matrix.")
    if checks and (np.any(x != x.T) or np.any(np.diagonal(x) != 0)):
        raise InputError("A distance matrix must be symmetric, with a zero diagonal. Or pass checks=False.")
    return x[np.triu_indices(len(x), 1)]
