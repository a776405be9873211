"""`scipy.linalg`. Structured solves and matrix functions are ops; the rest is said in NumPy's terms.

Where SciPy reads one triangle of a matrix, only that triangle gets a gradient.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from ...core.dispatch import Function, dispatch
from ...core.errors import InputError
from ...core.graph import Value
from ...core.op import Op, as_tensor
from ..arithmetic import STOP_GRADIENT
from .calls import array, inexact, stands_for, unsupported


def _adjoint(a: Value) -> Value:
    a = np.swapaxes(a, -1, -2)
    return np.conjugate(a) if a.dtype.kind == "c" else a


def _triangle(a: Value, lower: bool, strict: bool = False) -> Value:
    keep = np.tri(a.shape[-1], k=-int(strict), dtype=bool)
    return np.where(keep if lower else keep.T, a, 0)


def _mirrored(a: Any, lower: bool) -> Value:
    """The Hermitian matrix that one triangle of `a` stands for."""
    a = _square(a)
    return _triangle(a, lower) + _adjoint(_triangle(a, lower, strict=True))


def _square(a: Any) -> Value:
    a = inexact(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise InputError(f"Expected a square matrix, but got shape {a.shape}. Reshape it.")
    return a


def _on_columns(solve: Function, b: Any) -> Value:
    b = inexact(b)
    return solve(b[:, None])[..., 0] if b.ndim == 1 else solve(b)


# Solves. For X = A⁻¹B, dB = A⁻ᴴ dX and dA = -dB Xᴴ, kept to the entries of A that were read.


def _triangular_by_b(upstream: Value, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    return TRIANGULAR(_adjoint(a), upstream, lower=not lower, unit=unit)


def _triangular_by_a(upstream: Value, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    return _triangle(-_triangular_by_b(upstream, out, a, b, lower, unit) @ _adjoint(out), lower, unit)


TRIANGULAR: Op = Op(
    "solve_triangular",
    lambda a, b, lower, unit: linalg.solve_triangular(
        a, b, lower=lower, unit_diagonal=unit, check_finite=False
    ),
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
    a = _square(a)
    if trans not in (0, "N"):
        a, lower = np.swapaxes(a, -1, -2) if trans in (1, "T") else _adjoint(a), not lower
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
    return SYLVESTER(_adjoint(a), _adjoint(b), upstream)


SYLVESTER: Op = Op(
    "solve_sylvester",
    lambda a, b, q: linalg.solve_sylvester(*[x.astype(np.result_type(a, b, q)) for x in (a, b, q)]),
    lambda upstream, out, *inputs: -_sylvester_by_q(upstream, out, *inputs) @ _adjoint(out),
    lambda upstream, out, *inputs: -_adjoint(out) @ _sylvester_by_q(upstream, out, *inputs),
    _sylvester_by_q,
    formula="linalg.solve_sylvester({0}, {1}, {2})",
)
stands_for(linalg.solve_sylvester)(lambda a, b, q: SYLVESTER(_square(a), _square(b), inexact(q)))
stands_for(linalg.solve_continuous_lyapunov)(
    lambda a, q: SYLVESTER(_square(a), _adjoint(_square(a)), inexact(q))
)


@stands_for(linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Value:
    """A X Aᴴ - X + Q = 0 is linear in the entries of X."""
    a, q = _square(a), inexact(q)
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
    a = _square(a)
    if assume_a in ("pos", "positive definite"):
        return cho_solve((cholesky(a, lower), lower), b)
    if assume_a in ("her", "hermitian") or (assume_a in ("sym", "symmetric") and a.dtype.kind != "c"):
        a = _mirrored(a, lower)
    elif assume_a in ("lower triangular", "upper triangular"):
        a = _triangle(a, assume_a == "lower triangular")
    elif assume_a not in (None, "gen", "general"):
        raise unsupported(f"linalg.solve with assume_a={assume_a!r}", "Leave that out.")
    return _on_columns(lambda b: np.linalg.solve(np.swapaxes(a, -1, -2) if transposed else a, b), b)


# Factorisations.


@stands_for(linalg.cholesky)
def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    factor = np.linalg.cholesky(_mirrored(a, lower))
    return factor if lower else _adjoint(factor)


@stands_for(linalg.cho_factor)
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    return cholesky(a, lower), lower


@stands_for(linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Value:
    factor, lower = c_and_lower
    halfway = solve_triangular(factor, b, "N" if lower else "C", lower)
    return solve_triangular(factor, halfway, "C" if lower else "N", lower)


@stands_for(linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    a = _square(a)
    pivots = PIVOTS(a)
    return LU(a[PERMUTATION(pivots)]), pivots


@stands_for(linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Value:
    lu, order = lu_and_piv[0], PERMUTATION(array(lu_and_piv[1]))
    if trans:
        return solve_triangular(lu, solve_triangular(lu, b, trans), trans, True, True)[np.argsort(order)]
    return solve_triangular(lu, solve_triangular(lu, as_tensor(inexact(b))[order], 0, True, True))


def _permutation(pivots: Any) -> Any:
    order = np.arange(len(pivots))
    for i, j in enumerate(pivots):
        order[[i, j]] = order[[j, i]]
    return order


def _lu_rule(upstream: Value, out: Value, a: Value) -> Value:
    """dA = L⁻ᴴ (strict lower part of Lᴴ dL + upper part of dU Uᴴ) U⁻ᴴ."""
    low, up = _triangle(out, True, strict=True) + np.eye(len(out), dtype=out.dtype), _triangle(out, False)
    middle = _triangle(_adjoint(low) @ upstream, True, strict=True) + _triangle(
        upstream @ _adjoint(up), False
    )
    return _adjoint(solve_triangular(up, _adjoint(solve_triangular(low, middle, "C", True))))


PIVOTS = Op("lu_pivots", lambda a: linalg.lu_factor(a, check_finite=False)[1], None)
PERMUTATION = Op("permutation", _permutation, None)
LU = Op("lu", lambda a: linalg.lu_factor(a, check_finite=False)[0], _lu_rule)  # of rows already in order


@stands_for(linalg.eigh)
def eigh(
    a: Any, b: Any = None, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True
) -> Value:
    a = _mirrored(a, lower)
    if b is not None:  # with B = L Lᴴ, the problem is the ordinary one for L⁻¹ A L⁻ᴴ
        factor = cholesky(_mirrored(b, lower), lower=True)
        a = solve_triangular(factor, _adjoint(solve_triangular(factor, a, lower=True)), lower=True)
    if eigvals_only:
        return np.linalg.eigvalsh(a)
    values, vectors = np.linalg.eigh(a)
    return values, vectors if b is None else solve_triangular(factor, vectors, "C", lower=True)


@stands_for(linalg.eigvalsh)
def eigvalsh(a: Any, b: Any = None, *, lower: bool = True, check_finite: bool = True) -> Value:
    return eigh(a, b, lower=lower, eigvals_only=True)


@stands_for(linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, *, check_finite: bool = True) -> Value:
    return dispatch(np.linalg.svd, (inexact(a), full_matrices, compute_uv), {})


@stands_for(linalg.lstsq)
def lstsq(a: Any, b: Any, cond: float | None = None, *, check_finite: bool = True) -> Value:
    a, b = inexact(a), inexact(b)
    x, residues, rank, s = np.linalg.lstsq(a, b, rcond=np.finfo(a.dtype).eps if cond is None else cond)
    return x, residues[0] if b.ndim == 1 and residues.size else residues, rank, s


@stands_for(linalg.pinv)
def pinv(a: Any, *, check_finite: bool = True) -> Value:
    a = inexact(a)
    return np.linalg.pinv(a, max(a.shape[-2:]) * float(np.finfo(a.dtype).eps))


@stands_for(linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Value:
    return np.linalg.norm(inexact(a), ord, axis, keepdims)


stands_for(linalg.inv)(lambda a, overwrite_a=False, check_finite=True: np.linalg.inv(_square(a)))
stands_for(linalg.det)(lambda a, overwrite_a=False, check_finite=True: np.linalg.det(_square(a)))
stands_for(linalg.svdvals)(lambda a, overwrite_a=False, check_finite=True: svd(a, compute_uv=False))
stands_for(linalg.eigvals)(lambda a, *, check_finite=True: np.linalg.eigvals(_square(a)).astype(complex))

# Functions of a matrix. These rules need no eigenvalues, so repeated ones are no trouble.


def _matrix_function(function: Any) -> Op:
    """f([[A, E], [0, A]]) holds the derivative of f at A along E in its top right corner."""

    def rule(upstream: Value, out: Value, a: Value) -> Value:
        n, a = a.shape[-1], _adjoint(a)
        size = np.max(np.abs(STOP_GRADIENT(upstream)))  # a huge E would cost f its accuracy
        size = np.where(size > 0, size, 1)
        rows = np.concatenate([a, upstream / size], -1), np.concatenate([np.zeros(a.shape, a.dtype), a], -1)
        return op(np.concatenate(rows, -2))[..., :n, n:] * size

    op = Op(function.__name__, function, rule, formula=f"linalg.{function.__name__}({{0}})")
    stands_for(function)(lambda A: op(_square(A)))
    return op


EXPM, LOGM = _matrix_function(linalg.expm), _matrix_function(linalg.logm)
SQRTM = Op(
    "sqrtm",
    linalg.sqrtm,
    lambda upstream, out, a: SYLVESTER(_adjoint(out), _adjoint(out), upstream),  # from X dX + dX X = dA
    formula="linalg.sqrtm({0})",
)
stands_for(linalg.sqrtm)(lambda A: SQRTM(_square(A)))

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
