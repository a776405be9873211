"""Factorisations. All but LU are said in NumPy's terms."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from ....core.graph import Value
from ....core.op import Op, as_tensor
from ...linalg import adjoint
from ...routing import dispatch
from ..calls import array, inexact, stands_for, unsupported
from .solves import cholesky, mirrored, solve_triangular, square, triangle


@stands_for(linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    a = square(a)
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
    low, up = triangle(out, True, strict=True) + np.eye(len(out), dtype=out.dtype), triangle(out, False)
    middle = triangle(adjoint(low) @ upstream, True, strict=True) + triangle(upstream @ adjoint(up), False)
    return adjoint(solve_triangular(up, adjoint(solve_triangular(low, middle, "C", True))))


PIVOTS = Op("lu_pivots", lambda a: linalg.lu_factor(a, check_finite=False)[1], None)
PERMUTATION = Op("permutation", _permutation, None)
LU = Op("lu", lambda a: linalg.lu_factor(a, check_finite=False)[0], _lu_rule)  # of rows already in order


@stands_for(linalg.eigh)
def eigh(
    a: Any, b: Any = None, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True
) -> Value:
    a = mirrored(a, lower)
    if b is not None:  # with B = L Lᴴ, the problem is the ordinary one for L⁻¹ A L⁻ᴴ
        factor = cholesky(mirrored(b, lower), lower=True)
        a = solve_triangular(factor, adjoint(solve_triangular(factor, a, lower=True)), lower=True)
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


@stands_for(linalg.eig)
def eig(a: Any, *, check_finite: bool = True) -> Value:
    values, vectors = np.linalg.eig(square(a))
    if vectors.dtype.kind == "c" and square(a).dtype.kind == "f" and np.all(values.imag == 0):
        vectors = vectors.real
    return values.astype(np.promote_types(values.dtype, np.complex64)), vectors


@stands_for(linalg.qr)
def qr(a: Any, *, mode: str = "full", check_finite: bool = True) -> Value:
    if mode not in ("full", "economic"):
        raise unsupported(f"linalg.qr with mode={mode!r}", "Use 'economic'.")
    return tuple(np.linalg.qr(inexact(a), "complete" if mode == "full" else "reduced"))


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


stands_for(linalg.inv)(lambda a, overwrite_a=False, check_finite=True: np.linalg.inv(square(a)))
stands_for(linalg.det)(lambda a, overwrite_a=False, check_finite=True: np.linalg.det(square(a)))
stands_for(linalg.svdvals)(lambda a, overwrite_a=False, check_finite=True: svd(a, compute_uv=False))
stands_for(linalg.eigvals)(lambda a, *, check_finite=True: np.linalg.eigvals(square(a)).astype(complex))
