"""Sparse matrices whose entries depend on the parameters. They are held dense, so their size is limited."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...core.graph import Shape, Value
from ...core.op import as_tensor, holds_tensor
from ...core.table import TABLE
from ...errors import LimitError
from ..indexing import ARRAY, SCATTER
from ..routing import ADAPTERS
from .calls import inexact, unsupported

MOST_ENTRIES = 25_000_000


class Assembled:
    """`star` says that `*` is the matrix product, as it is for csr_matrix and not for csr_array."""

    __array_ufunc__ = None
    _adapter = "assembled"

    def __init__(self, dense: Value, star: bool) -> None:
        self.dense, self.star, self.shape = dense, star, dense.shape

    def _like(self, result: Value, other: Any) -> Any:
        return Assembled(result, self.star) if _is_sparse(other) or not np.ndim(other) else result

    def __matmul__(self, other: Any) -> Any:
        return self._like(self.dense @ dense(other), other)

    def __rmatmul__(self, other: Any) -> Any:
        return self._like(dense(other) @ self.dense, other)

    def __mul__(self, other: Any) -> Any:
        return self @ other if self.star and np.ndim(dense(other)) else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        star = sparse.isspmatrix(other) if sparse.issparse(other) else self.star
        return self.__rmatmul__(other) if star and np.ndim(dense(other)) else self.multiply(other)

    def __add__(self, other: Any) -> Any:
        if self.star and not _is_sparse(other):
            raise unsupported("A sparse matrix plus an array, which is an np.matrix,", "Use `.toarray()`.")
        return self._like(self.dense + dense(other), other)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return self.multiply(-1)

    def __truediv__(self, other: Any) -> Any:
        return self.multiply(1 / other)

    def __getitem__(self, key: Any) -> Any:
        part = self.dense[key]
        if part.ndim == 1:
            raise unsupported("One row or column of a sparse matrix", "Take it from `.toarray()`.")
        return Assembled(part.copy(), self.star) if part.ndim else part

    def multiply(self, other: Any) -> Assembled:
        return Assembled(self.dense * dense(other), self.star)

    def toarray(self) -> Value:
        return self.dense.copy()

    def diagonal(self, k: int = 0) -> Value:
        return self.dense.diagonal(k)

    def copy(self) -> Assembled:
        return self  # it can't be written to

    def transpose(self) -> Assembled:
        return Assembled(self.dense.T, self.star)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"`.{name}` of a sparse matrix of parameters", "Use `.toarray()`.")

    __radd__, dot, T = __add__, __matmul__, property(transpose)
    tocsr = tocsc = tocoo = copy


def _is_sparse(x: Any) -> bool:
    return type(x) is Assembled or sparse.issparse(x)


def _check_size(shape: Shape) -> None:
    if np.prod(shape) > MOST_ENTRIES:
        raise LimitError(
            f"A sparse matrix of parameters is held dense, and {shape} is past {MOST_ENTRIES:,} entries. "
            "Write its product with a vector instead, or give the solve a rule with gd.custom_op."
        )


def dense(x: Any) -> Value:
    if _is_sparse(x):
        _check_size(x.shape)
        return x.toarray()
    return inexact(x)


def _from_entries(values: Value, rows: Any, columns: Any, shape: Any, star: bool) -> Assembled:
    _check_size(shape := tuple(map(int, shape or (np.max(rows) + 1, np.max(columns) + 1))))
    at = (x if holds_tensor(x) else np.asarray(x) for x in (rows, columns))
    return Assembled(SCATTER(as_tensor(inexact(values)), *at, keys=((ARRAY, ARRAY),), shape=shape), star)


def _register(kind: Any) -> None:
    star = issubclass(kind, sparse.spmatrix)

    def build(arg1: Any, shape: Any = None) -> Assembled:
        if type(arg1) is tuple and len(arg1) == 2:
            return _from_entries(arg1[0], arg1[1][0], arg1[1][1], shape, star)
        if type(arg1) is tuple:
            raise unsupported("A sparse matrix from (data, indices, indptr)", "Give (data, (rows, columns)).")
        return Assembled(np.atleast_2d(dense(arg1)) if star else dense(arg1), star)

    TABLE[kind] = build


def _diagonals(diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, *, star: bool) -> Any:
    """SciPy places the entries' own numbers, counted from 1, and we take the entries from those."""
    parts = [inexact(part) for part in (diagonals if np.ndim(offsets) else [diagonals])]
    starts = np.cumsum([1, *(part.size for part in parts)])
    numbers = [start + np.arange(float(part.size)) for start, part in zip(starts, parts)]
    placed = sparse.diags_array(numbers, offsets=np.atleast_1d(offsets), shape=shape).tocoo()
    values = np.concatenate([part.reshape(-1) for part in parts])[placed.data.astype(int) - 1]
    return _from_entries(values, placed.row, placed.col, placed.shape, star)


def operate(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A function of a sparse matrix, where it or another argument depends on the parameters."""
    if function is linalg.spsolve and len(args) == 2 and not kwargs:
        a, b = map(dense, args)
        return np.linalg.solve(a, b[:, 0] if b.shape[1:] == (1,) else b)
    if isinstance(function, type) and function in TABLE:
        return TABLE[function](*args, **kwargs)
    if function in _OPERATORS and len(args) == 2:
        a, b = (Assembled(dense(x), sparse.isspmatrix(x)) if sparse.issparse(x) else x for x in args)
        name = _OPERATORS[function]
        return getattr(a, f"__{name}__")(b) if type(a) is Assembled else getattr(b, f"__r{name}__")(a)
    raise unsupported(f"{function.__name__} of a sparse matrix and a tensor", "Use `@`, or `.toarray()`.")


_OPERATORS = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.divide: "truediv",
    np.matmul: "matmul",
}
for _format in ("coo", "csr", "csc"):
    _register(getattr(sparse, f"{_format}_matrix"))
    _register(getattr(sparse, f"{_format}_array"))
TABLE[sparse.diags] = lambda *args, **kwargs: _diagonals(*args, **kwargs, star=True)
TABLE[sparse.diags_array] = lambda *args, **kwargs: _diagonals(*args, **kwargs, star=False)
TABLE[linalg.spsolve] = lambda *args, **kwargs: operate(linalg.spsolve, args, kwargs)
ADAPTERS["assembled"] = operate
