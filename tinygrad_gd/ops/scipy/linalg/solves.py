"""Linear systems with a structure: triangular, banded, positive definite, or Sylvester's."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from ....core.graph import Value
from ....core.op import Op
from ....core.table import Function
from ....errors import InputError
from ...linalg import adjoint
from ..calls import inexact, stands_for, unsupported


def triangle(a: Value, lower: bool, strict: bool = False) -> Value:
    keep = np.tri(a.shape[-1], k=-int(strict), dtype=bool)
    return np.where(keep if lower else keep.T, a, 0)


def mirrored(a: Any, lower: bool) -> Value:
    """The Hermitian matrix that one triangle of `a` stands for."""
    a = square(a)
    return triangle(a, lower) + adjoint(triangle(a, lower, strict=True))


def square(a: Any) -> Value:
    a = inexact(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise InputError(f"Expected a square matrix, but got shape {a.shape}. Reshape it.")
    return a


def _on_columns(solve: Function, b: Any) -> Value:
    b = inexact(b)
    return solve(b[:, None])[..., 0] if b.ndim == 1 else solve(b)


# Solves. For X = A⁻¹B, dB = A⁻ᴴ dX and dA = -dB Xᴴ, kept to the entries of A that were read.


def _triangular_by_b(upstream: Value, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    return TRIANGULAR(adjoint(a), upstream, lower=not lower, unit=unit)


def _triangular_by_a(upstream: Value, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    return triangle(-_triangular_by_b(upstream, out, a, b, lower, unit) @ adjoint(out), lower, unit)


def _solve_triangular(a: Value, b: Value, lower: bool, unit: bool) -> Value:
    """SciPy's checks take ten times as long as a small solve, so the usual case goes straight to LAPACK."""
    if a.dtype == b.dtype == float and a.ndim == b.ndim == 2 and len(a) == len(b) and b.size:
        turned = not a.flags.f_contiguous  # LAPACK would copy it
        x, failed = linalg.lapack.dtrtrs(a.T if turned else a, b, lower != turned, turned, unit)
        if not failed:
            return x
    return linalg.solve_triangular(a, b, lower=lower, unit_diagonal=unit, check_finite=False)


TRIANGULAR: Op = Op(
    "solve_triangular",
    _solve_triangular,
    _triangular_by_a,
    _triangular_by_b,
    formula="linalg.solve_triangular({0}, {1}, lower={lower}, unit_diagonal={unit})",
)


@stands_for(linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    a = square(a)
    if trans not in (0, "N"):
        a, lower = np.swapaxes(a, -1, -2) if trans in (1, "T") else adjoint(a), not lower
    return _on_columns(lambda b: TRIANGULAR(a, b, lower=bool(lower), unit=bool(unit_diagonal)), b)


def _band_rows(ab: Value, upper: int) -> tuple[Any, Any]:
    """The row of the full matrix for each entry of its banded form, and whether there is such a row."""
    rows = np.arange(ab.shape[1]) + np.arange(len(ab))[:, None] - upper
    return rows % ab.shape[1], (rows >= 0) & (rows < ab.shape[1])


def _band_adjoint(ab: Value, lower: int) -> Value:
    """The banded form of the adjoint of a matrix with `lower` diagonals below the main one."""
    rows, inside = _band_rows(ab, lower)
    return np.where(inside, np.conjugate(ab[np.arange(len(ab))[::-1, None], rows]), 0)


def _banded_by_b(upstream: Value, out: Value, ab: Value, b: Value, bands: tuple[int, int]) -> Value:
    return BANDED(_band_adjoint(ab, bands[0]), upstream, bands=bands[::-1])


def _banded_by_ab(upstream: Value, out: Value, ab: Value, b: Value, bands: tuple[int, int]) -> Value:
    rows, inside = _band_rows(ab, bands[1])
    return np.where(
        inside, -np.sum(_banded_by_b(upstream, out, ab, b, bands)[rows] * np.conjugate(out), -1), 0
    )


BANDED: Op = Op(
    "solve_banded",
    lambda ab, b, bands: linalg.solve_banded(bands, ab, b, check_finite=False),
    _banded_by_ab,
    _banded_by_b,
    formula="linalg.solve_banded({bands}, {0}, {1})",
)


@stands_for(linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    ab = inexact(ab)
    if ab.ndim != 2 or np.ndim(b) > 2:
        raise unsupported("solve_banded on a stack of matrices", "Loop over the stack.")
    return _on_columns(lambda b: BANDED(ab, b, bands=tuple(map(int, l_and_u))), b)


def _sylvester_by_q(upstream: Value, out: Value, a: Value, b: Value, q: Value) -> Value:
    return SYLVESTER(adjoint(a), adjoint(b), upstream)


SYLVESTER: Op = Op(
    "solve_sylvester",
    lambda a, b, q: linalg.solve_sylvester(*[x.astype(np.result_type(a, b, q)) for x in (a, b, q)]),
    lambda upstream, out, *inputs: -_sylvester_by_q(upstream, out, *inputs) @ adjoint(out),
    lambda upstream, out, *inputs: -adjoint(out) @ _sylvester_by_q(upstream, out, *inputs),
    _sylvester_by_q,
    formula="linalg.solve_sylvester({0}, {1}, {2})",
)
stands_for(linalg.solve_sylvester)(lambda a, b, q: SYLVESTER(square(a), square(b), inexact(q)))
stands_for(linalg.solve_continuous_lyapunov)(
    lambda a, q: SYLVESTER(square(a), adjoint(square(a)), inexact(q))
)


@stands_for(linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Value:
    """A X Aᴴ - X + Q = 0 is linear in the entries of X."""
    a, q = square(a), inexact(q)
    return np.linalg.solve(np.eye(a.size) - np.kron(a, np.conjugate(a)), q.reshape(-1)).reshape(q.shape)


@stands_for(linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Value:
    a = square(a)
    if assume_a in ("pos", "positive definite"):
        return cho_solve((cholesky(a, lower), lower), b)
    if assume_a in ("her", "hermitian") or (assume_a in ("sym", "symmetric") and a.dtype.kind != "c"):
        a = mirrored(a, lower)
    elif assume_a in ("lower triangular", "upper triangular"):
        a = triangle(a, assume_a == "lower triangular")
    elif assume_a not in (None, "gen", "general"):
        raise unsupported(f"linalg.solve with assume_a={assume_a!r}", "Leave that out.")
    return _on_columns(lambda b: np.linalg.solve(np.swapaxes(a, -1, -2) if transposed else a, b), b)


@stands_for(linalg.cholesky)
def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    factor = np.linalg.cholesky(mirrored(a, lower))
    return factor if lower else adjoint(factor)


@stands_for(linalg.cho_factor)
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    return cholesky(a, lower), lower


@stands_for(linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Value:
    factor, lower = c_and_lower
    halfway = solve_triangular(factor, b, "N" if lower else "C", lower)
    return solve_triangular(factor, halfway, "C" if lower else "N", lower)
