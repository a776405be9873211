"""Sparse data times a tensor. The matrix's three arrays are inputs of the node, so no edit is missed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ...core.graph import Node, Shape, Value
from ...core.op import MASKED, Op, as_tensor
from ...errors import InputError
from ..indexing import ARRAY, SCATTER
from . import assembly
from .calls import unsupported


def _multiply(x: Any, data: Any, indices: Any, indptr: Any, *keep: Any, rows: int, by_row: bool) -> Any:
    """A @ x, for an A compressed by row or by column. With `keep`, its other columns count as empty."""
    if keep:
        data = np.where(keep[0][indices] if by_row else np.repeat(keep[0], np.diff(indptr)), data, 0)
    return (sparse.csr_array if by_row else sparse.csc_array)((data, indices, indptr), (rows, len(x))) @ x


class _Product(Op):
    """dx = Aᴴ dy, and the same three arrays are the transpose when they are read the other way."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        x, data, indices, indptr, *keep = inputs
        how = {"rows": len(x), "by_row": not node.settings["by_row"]}
        data, kept = np.conjugate(data) if data.dtype.kind == "c" else data, []
        if mask is not None:  # the rows that the cost drops may hold NaN
            kept = [mask if mask.ndim == 1 else mask.any(1)]
            mask = self(mask.astype(float), np.ones(data.shape), indices, indptr, **how) > 0
        if keep:
            own = keep[0] if x.ndim == 1 else keep[0][:, None]
            mask = np.broadcast_to(own, x.shape) if mask is None else mask & own
        gradient = self(upstream, data, indices, indptr, *kept, **how)
        return (gradient if mask is None else MASKED(gradient, mask)), mask


def _result(x: Node, data: Node, *rest: Node, rows: int, by_row: bool) -> tuple[Shape, np.dtype[Any]]:
    return (rows, *x.shape[1:]), np.promote_types(x.dtype, data.dtype)


def _by_entries(
    x: Value, data: Value, indices: Value, indptr: Value, *keep: Value, rows: int, by_row: bool
) -> Value:
    """A gather and a scatter. For few entries, that is quicker than SciPy can build its matrix."""
    if keep or not 0 < len(data) <= FEW_ENTRIES:
        return None
    targets, sources = (OWNERS(indptr, count=len(data)), indices)[:: 1 if by_row else -1]
    terms = x[sources] * (data if x.ndim == 1 else data[:, None])
    return SCATTER(terms, targets, keys=((ARRAY, *map(range, x.shape[1:])),), shape=(rows, *x.shape[1:]))


FEW_ENTRIES = 50_000
OWNERS = Op(  # the row of each entry
    "sparse_rows",
    lambda indptr, count: np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)),
    None,
    infer=lambda indptr, count: ((count,), np.dtype(int)),
)
PRODUCT = _Product("sparse_matmul", _multiply, infer=_result, expand=_by_entries)


def _times(matrix: Any, x: Value) -> Value:
    if matrix.ndim == 1:
        return _times(matrix.reshape(1, -1), x)[0]
    if x.ndim not in (1, 2) or len(x) != matrix.shape[1]:
        raise InputError(
            f"A sparse {matrix.shape} matrix can't multiply shape {x.shape}. Transpose one of them."
        )
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    return PRODUCT(
        x, matrix.data, matrix.indices, matrix.indptr, rows=matrix.shape[0], by_row=matrix.format == "csr"
    )


def operate(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Value:
    """`function` on a sparse matrix and a tensor, in either order."""
    scales = function in (np.multiply, np.divide) and () in [getattr(arg, "shape", None) for arg in args]
    if scales or function is spsolve or any(type(x) is assembly.Assembled for x in args):
        return assembly.operate(function, args, kwargs)
    if len(args) == 2 and not kwargs:
        a, b = args
        matrix, x = (a, as_tensor(b)) if sparse.issparse(a) else (b, as_tensor(a))
        if function is np.matmul or (function is np.multiply and sparse.isspmatrix(matrix) and x.ndim):
            x = as_tensor(x.to_numpy()) if hasattr(x, "_adapter") else x
            return _times(a, x) if matrix is a else _times(b.T, x.T).T
    raise unsupported(
        f"{getattr(function, '__name__', function)} of a sparse matrix and a tensor",
        "Only products with `@` are supported: write t * (A @ x) for (t * A) @ x, or use A.toarray().",
    )
