"""Matrix products."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, Value
from ..core.op import MASKED, Op, as_tensor
from ..core.table import TABLE, implements
from ..core.tensor import Tensor
from ..errors import InputError
from .exits import decide
from .memory import in_rule

LARGE, BLOCKS = 256, 6  # from this size, triangles are cut into blocks, to skip those that hold only zeros
_MOVES = {"astype", "reshape", "transpose"}


@functools.lru_cache(1024)
def _product_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b or a[-1] != b[-2 if len(b) > 1 else 0]:
        raise InputError(
            f"Shapes {a} and {b} can't be multiplied as matrices: the last axis of the first must match the "
            "rows of the second. Transpose or reshape one of them."
        )
    return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


class _Matmul(Op):
    """For C = A @ B, dA = dC @ B.T and dB = A.T @ dC. A row or column that the cost drops is left out."""

    def __call__(self, *operands: Value, **settings: Any) -> Value:
        for operand in operands:  # `z @ (z > 0)` selects, as `z[z > 0].sum()` does
            if type(operand) is Tensor:
                node = operand.node
                while node.op.name in _MOVES:
                    (node,) = node.inputs
                if node.dtype.kind == "b" and not in_rule():
                    decide(node)
        return Op.__call__(self, *operands, **settings)

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        own, other = inputs[i], inputs[1 - i]
        other = np.conjugate(other) if other.dtype.kind == "c" else other
        if mask is not None or (min(own.ndim, other.ndim) == 1 and max(own.ndim, other.ndim) > 2):
            return _pull_as_matrices(i, upstream, mask, own, other)
        if other.ndim == 1:
            if own.ndim == 1:
                return upstream * other, None
            return (upstream[:, None] * other if i == 0 else other[:, None] * upstream), None
        if own.ndim == 1:
            return (other if i == 0 else other.T) @ upstream, None
        return (upstream @ other.mT if i == 0 else other.mT @ upstream), None


def _pull_as_matrices(i: int, upstream: Value, mask: Value, own: Value, other: Value) -> Any:
    a, b = (own, other) if i == 0 else (other, own)
    a, b = a if a.ndim > 1 else a[None, :], b if b.ndim > 1 else b[:, None]
    shape = _product_shape(a.shape, b.shape)
    upstream, other = upstream.reshape(shape), (b, a)[i]
    if mask is not None:
        mask = mask.reshape(shape)
        other = MASKED(other, mask.any(-2 if i == 0 else -1, keepdims=True))
        mask = mask.any(-1 if i == 0 else -2, keepdims=True)
    gradient = upstream @ other.mT if i == 0 else other.mT @ upstream
    if mask is not None:
        gradient, mask = MASKED(gradient, mask), np.broadcast_to(mask, gradient.shape)
    if own.ndim > 1:
        return gradient, mask
    flat = (*gradient.shape[:-2], own.shape[0])
    return gradient.reshape(flat), None if mask is None else mask.reshape(flat)


MATMUL = TABLE[np.matmul] = _Matmul(
    "matmul",
    np.matmul,
    infer=lambda a, b: (_product_shape(a.shape, b.shape), np.promote_types(a.dtype, b.dtype)),
    formula="{0} @ {1}",
)


def _by_blocks(a: Value, b: Value, upper: bool, whole: bool) -> Value:
    result = np.zeros(_product_shape(a.shape, b.shape), np.result_type(a, b))
    n = a.shape[-1]
    edges = [n * k // BLOCKS for k in range(BLOCKS + 1)]
    for (top, bottom), (left, right) in itertools.product(itertools.pairwise(edges), repeat=2):
        if whole or left <= top:
            inner = slice(max(top, left), n) if upper else slice(left, bottom)
            block = result[..., top:bottom, left:right]
            np.matmul(a[..., top:bottom, inner], b[..., inner, left:right], out=block)
    return result


_TRIANGLES = _Matmul(
    "triangles",
    _by_blocks,
    infer=lambda a, b, **_: (a.shape, np.result_type(a.dtype, b.dtype)),
    formula="{0} @ {1}",
)


def times_lower(a: Value, b: Value, upper: bool, whole: bool = False) -> Value:
    """a @ b, for a lower triangular b and a triangular a. Unless `whole`, only its lower half is right."""
    return a @ b if a.shape[-1] < LARGE else _TRIANGLES(a, b, upper=upper, whole=whole)


def factors(*arrays: Value) -> list[Value]:
    """Tensors for a product that is no ufunc, in which a Python number counts as an array of 64 bits."""
    return [as_tensor(np.array(x) if type(x) in (int, float, complex) else x) for x in arrays]


@implements(np.dot)
def dot(a: Value, b: Value) -> Value:
    a, b = factors(a, b)
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))
