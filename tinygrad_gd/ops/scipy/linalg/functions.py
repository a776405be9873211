"""Functions of a matrix, and matrices laid out from a few entries."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from ....core.graph import Value
from ....core.op import Op
from ...arithmetic import STOP_GRADIENT
from ...linalg import adjoint
from ..calls import array, stands_for, unsupported
from .solves import SYLVESTER, square

# These rules need no eigenvalues, so repeated ones are no trouble.


def _matrix_function(function: Any) -> Op:
    """f([[A, E], [0, A]]) holds the derivative of f at A along E in its top right corner."""

    def rule(upstream: Value, out: Value, a: Value) -> Value:
        n, a = a.shape[-1], adjoint(a)
        size = np.max(np.abs(STOP_GRADIENT(upstream)))  # a huge E would cost f its accuracy
        size = np.where(size > 0, size, 1)
        rows = np.concatenate([a, upstream / size], -1), np.concatenate([np.zeros(a.shape, a.dtype), a], -1)
        return op(np.concatenate(rows, -2))[..., :n, n:] * size

    op = Op(function.__name__, function, rule, formula=f"linalg.{function.__name__}({{0}})")
    stands_for(function)(lambda A: op(square(A)))
    return op


EXPM, LOGM = _matrix_function(linalg.expm), _matrix_function(linalg.logm)
SQRTM = Op(
    "sqrtm",
    linalg.sqrtm,
    lambda upstream, out, a: SYLVESTER(adjoint(out), adjoint(out), upstream),  # from X dX + dX X = dA
    formula="linalg.sqrtm({0})",
)
stands_for(linalg.sqrtm)(lambda A: SQRTM(square(A)))

# Special matrices. SciPy lays out positions, and we read the entries there.


def _laid_out(function: Any) -> None:
    @stands_for(function)
    def ours(c: Any, r: Any = None) -> Value:
        parts = [array(c)] if r is None else [array(c), array(r)]
        if any(part.ndim != 1 for part in parts):
            raise unsupported(f"linalg.{function.__name__} of more than a vector", "Use np.ravel first.")
        if r is None and function is linalg.toeplitz:
            parts.append(np.conjugate(parts[0]))
        entries = np.concatenate([np.zeros(1, parts[0].dtype), *parts])
        return entries[function(*np.split(np.arange(1, len(entries)), [len(parts[0])])[: len(parts)])]


for _function in (linalg.toeplitz, linalg.hankel, linalg.circulant):
    _laid_out(_function)


@stands_for(linalg.block_diag)
def block_diag(*arrs: Any) -> Value:
    blocks = [np.atleast_2d(array(block)) for block in arrs]
    rows = [
        [own if i == j else np.zeros((len(own), other.shape[1]), own.dtype) for j, other in enumerate(blocks)]
        for i, own in enumerate(blocks)
    ]
    return np.concatenate([np.concatenate(row, axis=1) for row in rows])
