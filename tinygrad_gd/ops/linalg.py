"""Solves, inverses, determinants and Cholesky factors. Each works on a stack of matrices too."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import Op, as_tensor
from ..core.table import implements
from ..errors import InputError
from .arithmetic import STOP_GRADIENT, as_double, as_float, by_squaring, converted, squared
from .opaque import has_no_gradient
from .products import times_lower
from .totals import product_of_others
from .zeroing import ONLY

_UNSET = object()  # NumPy tells `rtol=None` from no `rtol`


class MatrixError(InputError, np.linalg.LinAlgError):
    """An argument is not the kind of matrix that is needed."""


@functools.cache
def named(function: Any) -> Any:
    """The named tuple in which NumPy's `function` returns its results."""
    return type(function(np.eye(1)))


def adjoint(x: Value) -> Value:
    return x.conj().mT


def matrices(a: Value, square: bool = True) -> Value:
    a = as_float(a)
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise MatrixError(f"This needs a {'square ' * square}matrix, but got shape {a.shape}. Reshape it.")
    return a


class MatrixOp(Op):
    """An op on each matrix of a stack. A matrix whose result the cost drops gets no gradient, not even NaN.

    With the setting `lower`, the op reads one triangle as a Hermitian matrix. Its rule treats the matrix as
    whole, and each entry of the triangle then collects the gradient of its mirror image too.
    """

    def gradient(
        self, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Value:
        return self.rules[0](upstream, out, *inputs)  # type: ignore[misc]

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        gradient = self.gradient(node, upstream, mask, out, inputs)
        *stack, _, n = shape = node.inputs[0].shape
        if mask is not None:
            mask = mask.any(tuple(range(len(stack), mask.ndim))).reshape((*stack, 1, 1))
        if "lower" in node.settings:
            gradient = (gradient + adjoint(gradient)) * (1 - np.eye(n, dtype=gradient.dtype) / 2)
            triangle = np.tri(n, dtype=bool) if node.settings["lower"] else np.tri(n, dtype=bool).T
            mask = triangle if mask is None else mask & triangle
        return (gradient, None) if mask is None else (ONLY(gradient, mask), np.broadcast_to(mask, shape))


class _Solve(Op):
    """For X = A⁻¹B, dB = A⁻ᵀ dX and dA = -dB Xᵀ. A column of X that the cost drops is left out."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        gradient = SOLVE(adjoint(inputs[0]), upstream)
        if mask is not None:
            mask = mask.any(-2, keepdims=True)
            gradient, out = ONLY(gradient, mask), ONLY(out, mask)
        if i == 0:
            gradient, mask = -gradient @ adjoint(out), None if mask is None else mask.any(-1, keepdims=True)
        return gradient, None if mask is None else np.broadcast_to(mask, gradient.shape)


def _regular(a: Value) -> tuple[Value, Value]:
    """Which matrices have an inverse, and the inverses, with NaN for the rest."""
    regular = np.isfinite(np.linalg.slogdet(a)[1])[..., None, None]
    inverse = np.linalg.inv(np.where(regular, a, np.eye(a.shape[-1], dtype=a.dtype)))
    return regular[..., 0, 0], np.where(regular, inverse, np.nan)


def _cofactors(a: Value) -> Value:
    """det(A) A⁻ᵀ. Where that fails, each singular value gives way to the product of the others."""
    det = np.linalg.det(a)
    result = det[..., None, None] * _regular(a)[1].mT
    singular = (np.abs(det) < np.finfo(a.dtype).tiny) & np.isfinite(a).all((-2, -1))
    if singular.any():
        u, s, vh = np.linalg.svd(a[singular])
        others = product_of_others(None, s, (1,)) * np.linalg.det(u @ vh)[:, None]
        result[singular] = (u.conj() * others[:, None, :]) @ vh.conj()
    return result


def _cofactors_rule(upstream: Value, out: Value, a: Value) -> Value:
    """Cofactors are linear in each row but their own. So swap the upstream rows in, one at a time."""
    own = np.eye(a.shape[-1], dtype=bool)[:, :, None]
    swapped = np.where(own, upstream[..., None, :, :], a.conj()[..., None, :, :])
    return ONLY(COFACTORS(swapped), ~own).sum(-3)


def _inverse_rule(upstream: Value, out: Value, a: Value) -> Value:
    return -adjoint(out) @ upstream @ adjoint(out)


def _lower_inverse(a: Value) -> Value:
    """The inverse of a lower triangular matrix, by halves: a sixth of the work of a general one."""
    n = a.shape[-1]
    if n <= 32:
        return np.linalg.inv(a)
    inverse, h = np.zeros_like(a), n // 2
    first = inverse[..., :h, :h] = _lower_inverse(a[..., :h, :h])
    second = inverse[..., h:, h:] = _lower_inverse(a[..., h:, h:])
    inverse[..., h:, :h] = -second @ (a[..., h:, :h] @ first)
    return inverse


def _cholesky_rule(upstream: Value, out: Value, a: Value) -> Value:
    n, inverse = a.shape[-1], LOWER_INVERSE(out)
    halved = np.tri(n, dtype=a.dtype) - np.eye(n, dtype=a.dtype) / 2
    middle = halved * times_lower(adjoint(out), np.tril(upstream), upper=True)
    return times_lower(adjoint(inverse), times_lower(middle, inverse, upper=False), upper=True, whole=True)


def _pinv_rule(upstream: Value, out: Value, a: Value) -> Value:
    """Golub and Pereyra's, which holds while the rank stays the same."""
    back, turned = adjoint(out), adjoint(upstream)
    tall = a.shape[-2] > a.shape[-1]  # the brackets keep each product small
    left = turned @ (out @ back) if tall else (turned @ out) @ back
    right = back @ (out @ turned)
    return left - a @ (out @ left) + right - right @ (out @ a) - back @ (upstream @ back)


# None of these waits to be computed, so a LinAlgError is raised on the user's line, as in NumPy.
SOLVE: Op = _Solve("solve", np.linalg.solve, formula="np.linalg.solve({0}, {1})")
INV = MatrixOp("inv", np.linalg.inv, _inverse_rule, formula="np.linalg.inv({0})", latex="{{{0}}}^{{-1}}")
INVERSE_OR_NAN = MatrixOp(
    "inverse_or_nan", lambda a: _regular(a)[1], _inverse_rule, formula="np.linalg.inv({0})"
)
LOWER_INVERSE = MatrixOp("lower_inverse", _lower_inverse, _inverse_rule, formula="np.linalg.inv({0})")
COFACTORS: Op = MatrixOp("cofactors", _cofactors, _cofactors_rule)
DET = MatrixOp(
    "det",
    np.linalg.det,
    lambda upstream, out, a: upstream[..., None, None] * COFACTORS(a).conj(),
    formula="np.linalg.det({0})",
)
LOGDET = MatrixOp(
    "logdet",
    lambda a: np.linalg.slogdet(a)[1],
    lambda upstream, out, a: upstream[..., None, None] * adjoint(INVERSE_OR_NAN(a)),
    formula="np.linalg.slogdet({0})[1]",
)
SIGN_OF_DET = MatrixOp(
    "sign_of_det",
    lambda a: np.linalg.slogdet(a)[0],
    lambda upstream, out, a: 1j * (upstream * out.conj()).imag[..., None, None] * adjoint(INVERSE_OR_NAN(a)),
    formula="np.linalg.slogdet({0})[0]",
)
CHOLESKY = MatrixOp(
    "cholesky", lambda a, lower: np.linalg.cholesky(a), _cholesky_rule, formula="np.linalg.cholesky({0})"
)
PINV = MatrixOp("pinv", np.linalg.pinv, _pinv_rule, formula="np.linalg.pinv({0}, {rcond})")

implements(np.linalg.inv)(lambda a: INV(matrices(a)))
implements(np.linalg.det)(lambda a: DET(matrices(a)))
has_no_gradient(np.linalg.matrix_rank)


@implements(np.linalg.solve)
def solve(a: Value, b: Value) -> Value:
    a, b = matrices(a), as_float(b)
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise InputError(
            f"A right side of shape {b.shape} doesn't fit a matrix of shape {a.shape}. Check both."
        )
    return SOLVE(a, b) if b.ndim > 1 else SOLVE(a, b[:, None])[..., 0]


@implements(np.linalg.slogdet)
def slogdet(a: Value) -> Any:
    a = matrices(a)
    return named(np.linalg.slogdet)(SIGN_OF_DET(a if a.dtype.kind == "c" else STOP_GRADIENT(a)), LOGDET(a))


@implements(np.linalg.cholesky)
def cholesky(a: Value, *, upper: bool = False) -> Value:
    a = matrices(a)
    return CHOLESKY(a.mT, lower=True).mT if upper else CHOLESKY(a, lower=True)


def mirrored(a: Value) -> Value:
    """The Hermitian matrix that has the lower triangle of `a`."""
    below = np.tril(a, -1)
    return below + adjoint(below) + ONLY(a.real, np.eye(a.shape[-1], dtype=bool))


def _cuts_more_than_rounding(a: Value, rcond: float) -> bool:
    """Would `rcond` drop a singular value that is not 0 up to rounding? PINV's rule can't allow for one."""
    rounding = 10 * max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)
    if rcond <= rounding:
        return False
    s = np.linalg.svdvals(STOP_GRADIENT(a))
    return bool(np.any((s > rounding * s[..., :1]) & (s <= rcond * s[..., :1])))


@implements(np.linalg.pinv)
def pinv(a: Value, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Value:
    a = mirrored(matrices(a)) if hermitian else matrices(a, square=False)
    if rcond is None:
        rcond = (
            1e-15 if rtol is _UNSET else max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
        )
    if not _cuts_more_than_rounding(a, rcond := float(rcond)):
        return PINV(a, rcond=rcond)
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    large = (s > rcond * s[..., :1])[..., None, :]
    return ONLY(adjoint(vh) / s[..., None, :], large) @ adjoint(ONLY(u, large))


def cutoff(rcond: Any, default: float) -> float:
    """The `rcond` of a least-squares fit. LAPACK takes one outside (0, 1) for the rounding error."""
    return float(default if rcond is None else rcond if 0 < rcond < 1 else np.finfo(float).eps / 2)


@implements(np.linalg.lstsq)
def lstsq(a: Value, b: Value, rcond: Any = None) -> tuple[Value, ...]:
    a, b = matrices(a, square=False), as_float(b)
    dtype = np.result_type(a.dtype, b.dtype)
    a, b = as_double(a), as_double(b)  # as in NumPy. In float32, the default `rcond` would cut far more
    rcond = cutoff(rcond, max(a.shape) * float(np.finfo(float).eps))
    x, s = pinv(a, rcond) @ b, np.linalg.svdvals(a)
    rank = (s > rcond * s[:1]).sum(dtype=np.int32)
    residuals = squared(b - a @ x).sum(0).reshape(-1)
    residuals = residuals if len(a) > a.shape[1] and rank == a.shape[1] else residuals[:0]
    real = np.finfo(dtype).dtype
    return converted(x, dtype), converted(residuals, real), rank, converted(s, real)


@implements(np.linalg.matrix_power)
def matrix_power(a: Value, n: int) -> Value:
    a, n, size = as_tensor(a), operator.index(n), matrices(a).shape[-1]
    if not n:
        return np.full_like(a, np.eye(size))
    return by_squaring(np.matmul, np.linalg.inv(a) if n < 0 else a, abs(n))


@implements(np.linalg.cond)
def cond(x: Value, p: Any = None) -> Value:
    x = matrices(x, square=p not in (None, 2, -2))
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        ratio: Value = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = np.linalg.matrix_norm(x, ord=p) * np.linalg.matrix_norm(INVERSE_OR_NAN(x), ord=p)
    singular = np.isnan(ratio) & ~np.isnan(x).any((-2, -1))
    return np.where(singular, np.inf, ratio)


@implements(np.linalg.tensorinv)
def tensorinv(a: Value, ind: int = 2) -> Value:
    a = as_tensor(a)
    return np.linalg.inv(a.reshape(math.prod(a.shape[:ind]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Value, b: Value, axes: Any = ()) -> Value:
    a, b, last = as_tensor(a), as_tensor(b), axes or ()
    a = np.moveaxis(a, last, range(-len(last), 0))
    return solve(a.reshape(b.size, -1), b.reshape(-1)).reshape(a.shape[b.ndim :])
