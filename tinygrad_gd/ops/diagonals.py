"""The diagonals and triangles of matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import as_tensor
from ..core.table import implements
from ..errors import InputError
from .cells import view
from .indexing import ARRAY, Part
from .linear import Linear
from .shapes import hollow
from .zeroing import ONLY


class _Diagonal(Linear):
    """An op of its own, so that its result is a view, as in NumPy."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        key = (*map(range, node.shape[:-1]), ARRAY, ARRAY)
        return Part(key, np.diag_indices(node.shape[-1]), upstream, mask)


DIAGONAL = _Diagonal(
    "diagonal",
    lambda x: np.einsum("...ii->...i", x),
    infer=lambda x: (x.shape[:-1], x.dtype),
    formula="np.diagonal({0}, 0, -2, -1)",
    expand=lambda x: x[(..., *np.diag_indices(x.shape[-1]))],
)


@implements(np.diagonal)
def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    a = as_tensor(a)
    n, top, left = hollow(a).diagonal(offset, axis1, axis2).shape[-1], max(-offset, 0), max(offset, 0)
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return view(DIAGONAL, a if a.shape[-2:] == (n, n) else a[..., top : top + n, left : left + n])


@implements(np.trace)
def trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Value:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


implements(np.linalg.diagonal)(lambda x, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.diag)
def diag(v: Value, k: int = 0) -> Value:
    v = as_tensor(v)
    if v.ndim not in (1, 2):
        raise InputError(f"np.diag takes a vector or a matrix, not shape {v.shape}. Try np.diagonal.")
    if v.ndim == 2:
        return diagonal(v, k)
    return ONLY(np.pad(v, (max(k, 0), max(-k, 0))) if k else v, np.eye(len(v) + abs(k), k=k, dtype=bool))


implements(np.diagflat)(lambda v, k=0: diag(as_tensor(v).reshape(-1), k))


def _below(m: Value, k: int) -> Value:
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


implements(np.tril)(lambda m, k=0: ONLY(as_tensor(m), _below(as_tensor(m), k)))
implements(np.triu)(lambda m, k=0: ONLY(as_tensor(m), ~_below(as_tensor(m), k - 1)))
