"""Eigenvalues, singular values and QR. An op has one result, so each packs its factors into one array.

The vectors of a repeated value have no derivative. A cost that reaches them gets NaN, never a wrong number;
one that reaches only the values, or only other vectors, gets its gradient.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, Value
from ..core.table import Function, implements
from ..errors import InputError, UnsupportedError
from .arithmetic import STOP_GRADIENT
from .linalg import INVERSE_OR_NAN, MatrixOp, adjoint, matrices, mirrored, named
from .ordering import share_ties
from .zeroing import ONLY


class Factorisation(MatrixOp):
    """`rule(upstreams, masks, factors, **settings)` takes lists, with an item for each factor.

    `shapes(m, n, **settings)` gives the shapes of the factors of one m × n matrix.
    """

    def __init__(self, name: str, compute: Function, rule: Function, shapes: Function) -> None:
        super().__init__(name, compute, rule)
        self.shapes = shapes

    def unpack(self, packed: Value, shape: Shape, settings: dict[str, Any]) -> list[Value]:
        shapes = self.shapes(*shape[-2:], **settings)
        edges = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        return [
            packed[..., start:stop].reshape(shape[:-2] + part) for (start, stop), part in zip(edges, shapes)
        ]

    def factors(self, a: Value, **settings: Any) -> list[Value]:
        return self.unpack(self(a, **settings), a.shape, settings)

    def gradient(
        self, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Value:
        mask = np.ones(node.shape, bool) if mask is None else mask
        parts = [self.unpack(x, node.inputs[0].shape, node.settings) for x in (upstream, mask, out)]
        return self.rules[0](*parts, **node.settings)  # type: ignore[misc]


def _packed(a: Value, factors: Sequence[Value]) -> Value:
    stack = a.shape[:-2]
    return np.concatenate([x.reshape((*stack, math.prod(x.shape[len(stack) :]))) for x in factors], -1)


def _tolerance(x: Value) -> float:
    return float(np.finfo(x.dtype).eps ** 0.75)


def _eye(values: Value) -> Value:
    return np.eye(values.shape[-1], dtype=bool)


def _diagonal(values: Value) -> Value:
    return ONLY(values[..., None, :], _eye(values))


def _apart(gaps: Value, values: Value) -> Value:
    """`gaps`, with NaN for those so small beside `values` that they may be rounding errors."""
    scale = np.abs(values).max(-1, keepdims=True, initial=0)[..., None]
    return gaps + np.where(np.abs(gaps) > _tolerance(values) * scale, 0, gaps.dtype.type(np.nan))


def _shared(upstream: Value, values: Value) -> Value:
    """Sorted values that are equal up to rounding are a tie, and share their gradient."""
    values = STOP_GRADIENT(values)
    steps = np.abs(np.diff(values, prepend=values[..., :1])) > _tolerance(values) * np.abs(values)
    return share_ties(upstream.real, np.cumsum(steps, -1))


def _over_gaps(x: Value, values: Value, reached: Value) -> Value:
    """x[i, j] / (values[j] - values[i]) off the diagonal, in the columns that are reached."""
    gaps = _apart(values[..., None, :] - values[..., :, None], values)
    return ONLY(x / gaps, reached.any(-2, keepdims=True) & ~_eye(values))


def _in_phase(upstream: Value, vectors: Value, real: Value) -> Value:
    """LAPACK turns each complex vector until one entry is real. This adds the gradient of that turn."""
    if vectors.dtype.kind != "c":
        return upstream
    turn = (vectors.conj() * upstream).imag.sum(-2, keepdims=True)
    return upstream - ONLY(1j * turn / vectors.real, real & (vectors.real != 0))


def _eigh_rule(upstreams: list[Value], masks: list[Value], factors: list[Value], lower: bool) -> Value:
    w, v = factors[0].real, factors[1]
    by_vectors = _in_phase(upstreams[1], v, _eye(w)[:, :1] if lower else _eye(w)[:, -1:])
    inner = _diagonal(_shared(upstreams[0], w)) + _over_gaps(adjoint(v) @ by_vectors, w, masks[1])
    return v @ inner @ adjoint(v)


def _eig_rule(upstreams: list[Value], masks: list[Value], factors: list[Value]) -> Value:
    w, v = factors
    real = np.argmax(np.abs(v) * (v.imag == 0), -2, keepdims=True) == np.arange(w.shape[-1])[:, None]
    stretch = (v.conj() * upstreams[1]).real.sum(-2, keepdims=True)  # the vectors keep their length
    by_vectors = _in_phase(upstreams[1], v, real) - v * stretch
    inner = _diagonal(upstreams[0]) + _over_gaps(adjoint(v) @ by_vectors, w.conj(), masks[1])
    left = adjoint(INVERSE_OR_NAN(v))
    defective = np.abs(left).max(-2, keepdims=True, initial=0) > 1 / _tolerance(v)
    reached = masks[0][..., None, :] | masks[1].any((-2, -1), keepdims=True)
    return ONLY(left * np.where(defective, v.dtype.type(np.nan), 1), reached) @ inner @ adjoint(v)


def _svd_side(upstream: Value, mask: Value, u: Value, s: Value) -> tuple[Value, Value]:
    """The gradient that comes through U, as G in dA = G Vᴴ, and how much the cost sees of each phase."""
    k = s.shape[-1]
    if u.shape[-1] > k:  # the extra columns of a full U only stay at right angles to the rest
        extra, seen = u[..., k:], mask[..., k:].any((-2, -1), keepdims=True)
        by_extra = extra @ (adjoint(upstream[..., k:]) @ u[..., :k])
        if extra.shape[-1] > 1 or u.dtype.kind == "c":  # and are free to turn among themselves
            spin = adjoint(extra) @ upstream[..., k:]
            poison = _nan_unless_equal(spin, adjoint(spin), upstream)
            by_extra = by_extra + poison.sum((-2, -1), keepdims=True)
        upstream, mask, u = upstream[..., :k] - by_extra, mask[..., :k] | seen, u[..., :k]
    overlap, row = adjoint(u) @ upstream, s[..., None, :]
    turn = _over_gaps(overlap, s, mask)
    turn = (turn + adjoint(turn)) * row / (row + row.mT + (row + row.mT == 0))
    gradient, reached = u @ turn, mask.any(-2, keepdims=True)
    if u.shape[-2] > k:
        gradient = gradient + ONLY((upstream - u @ overlap) / _apart(row, s), reached)
    phase = (u.conj() * upstream).imag.sum(-2, keepdims=True)
    if u.dtype.kind == "c":
        gradient = gradient + ONLY(0.5j * u * phase / _apart(row, s), reached)
    return gradient, phase


def _nan_unless_equal(a: Value, b: Value, scale: Value) -> Value:
    size = np.abs(scale).max((-2, -1), keepdims=True, initial=0)
    return np.where(np.abs(a - b) <= 1e3 * _tolerance(scale) * size, 0, scale.dtype.type(np.nan))


def _svd_rule(upstreams: list[Value], masks: list[Value], factors: list[Value], full: bool) -> Value:
    u, s, vh = factors[0], factors[1].real, factors[2]
    by_u, phase_u = _svd_side(upstreams[0], masks[0], u, s)
    by_v, phase_v = _svd_side(adjoint(upstreams[2]), masks[2].mT, adjoint(vh), s)
    u, vh = u[..., : s.shape[-1]], vh[..., : s.shape[-1], :]
    if u.dtype.kind == "c":  # a pair of vectors is free to turn together, so the cost must not see that
        by_u = by_u + _nan_unless_equal(phase_u, -phase_v, upstreams[0])
    return (u * _shared(upstreams[1], s)[..., None, :] + by_u) @ vh + u @ adjoint(by_v)


def _svd_shapes(m: int, n: int, full: bool) -> list[Shape]:
    k = min(m, n)
    return [(m, m if full else k), (k,), (n if full else k, n)]


def _qr_rule(upstreams: list[Value], masks: list[Value], factors: list[Value]) -> Value:
    q, r = factors
    m = r @ adjoint(np.triu(upstreams[1])) - adjoint(upstreams[0]) @ q
    pivots = np.diagonal(r, 0, -2, -1)
    r = np.where(_eye(r), _apart(pivots[..., None, :], pivots), r)
    return (upstreams[0] + q @ mirrored(m)) @ adjoint(INVERSE_OR_NAN(r))


EIGH = Factorisation(
    "eigh",
    lambda a, lower: _packed(a, np.linalg.eigh(a, "L" if lower else "U")),
    _eigh_rule,
    lambda m, n, lower: [(n,), (n, n)],
)
EIG = Factorisation(
    "eig", lambda a: _packed(a, [x + 0j for x in np.linalg.eig(a)]), _eig_rule, lambda m, n: [(n,), (n, n)]
)
SVD = Factorisation("svd", lambda a, full: _packed(a, np.linalg.svd(a, full)), _svd_rule, _svd_shapes)
QR = Factorisation("qr", lambda a: _packed(a, np.linalg.qr(a)), _qr_rule, lambda m, n: [(m, n), (n, n)])


@implements(np.linalg.eigh)
def eigh(a: Value, UPLO: str = "L") -> Any:
    if UPLO.upper() not in ("L", "U"):
        raise InputError(f"There is no triangle {UPLO!r}. Use 'L' or 'U'.")
    values, vectors = EIGH.factors(matrices(a), lower=UPLO.upper() == "L")
    return named(np.linalg.eigh)(values.real, vectors)


@implements(np.linalg.eig)
def eig(a: Value) -> Any:
    a = matrices(a)
    values, vectors = EIG.factors(a)
    may_be_real = np.linalg.eig(np.eye(1, dtype=a.dtype))[0].dtype.kind == "f"  # newer NumPy never is
    real = may_be_real and np.all(values.imag == 0)
    return named(np.linalg.eig)(*(x.real if real else x for x in (values, vectors)))


@implements(np.linalg.svd)
def svd(a: Value, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian and compute_uv:
        raise UnsupportedError("The vectors of np.linalg.svd have no derivative with `hermitian`. Use eigh.")
    a = mirrored(matrices(a)) if hermitian else matrices(a, square=False)
    u, s, vh = SVD.factors(a, full=bool(full_matrices and compute_uv))
    s = np.abs(s.real)  # changes no value, but a singular value of 0 is a kink of the same kind
    return named(np.linalg.svd)(u, s, vh) if compute_uv else s


@implements(np.linalg.qr)
def qr(a: Value, mode: str = "reduced") -> Any:
    a = matrices(a, square=False)
    m, n = a.shape[-2:]
    if mode not in ("reduced", "r") and (mode != "complete" or m > n):
        raise UnsupportedError(f"np.linalg.qr has no derivative with {mode=} here. Use 'reduced' or 'r'.")
    q, r = QR.factors(a if m >= n else a[..., :m])
    r = r if m >= n else np.concatenate([r, adjoint(q) @ a[..., m:]], -1)
    return r if mode == "r" else named(np.linalg.qr)(q, r)


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": eigh(a, UPLO)[0])
implements(np.linalg.eigvals)(lambda a: eig(a)[0])
implements(np.linalg.svdvals)(lambda x: svd(x, compute_uv=False))
