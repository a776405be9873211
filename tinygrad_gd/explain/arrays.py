"""Terms that move entries or add them up. All are linear, so scalars move out of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..core.graph import Shape
from ..ops.indexing import ARRAY
from ..ops.memory import long_axes
from .algebra import broadcast, core, factors, is_number, multiply, product
from .terms import Term, as_term, make, number


def count(shape: Shape, axis: Sequence[int]) -> Term:
    return multiply(*(as_term(shape[k]) for k in axis))


def linear(term: Term, build: Callable[[Term], Term], own: Callable[[Term], bool] | None = None) -> Term:
    """f(c u) = c f(u), for a scalar c, or else for the factors that are not `own`."""
    coefficient, powers = factors(core(term))
    inside = {base: p for base, p in powers.items() if (own(base) if own else base.shape)}
    outside = product(coefficient, {base: p for base, p in powers.items() if base not in inside})
    return multiply(outside, build(broadcast(product(1, inside), term.shape)))


def reshape(term: Term, shape: Shape) -> Term:
    def build(u: Term) -> Term:
        if not core(u).shape or shape == (1,) * (len(shape) - len(u.shape)) + u.shape:
            return broadcast(core(u), shape)
        if u.head == "reshape" and not u.name:
            return reshape(u.args[0], shape)
        if u.head == "sum" and not u.name:
            for keepdims in (False, True):
                if _reduced(u.args[0].shape, u.data[0], keepdims) == shape:
                    return total(u.args[0], u.data[0], keepdims)
        if u.head == "broadcast" and long_axes(core(u).shape) == long_axes(u.shape):
            return reshape(core(u), shape)
        return make("reshape", [u], None, shape)

    return linear(term, build)


def transpose(term: Term, axes: Shape = (1, 0)) -> Term:
    def build(u: Term) -> Term:
        shape = tuple(u.shape[k] for k in axes)
        if not core(u).shape or axes == tuple(range(len(axes))):
            return broadcast(u, shape)
        if u.head == "transpose":
            return transpose(u.args[0], tuple(u.data[k] for k in axes))
        if u.head == "reshape" and not u.name and len(long_axes(shape)) == 1:
            return reshape(u.args[0], shape)
        pair = [len(arg.shape) for arg in u.args if arg.head != "matmul"] == [2, 2]
        if u.head == "matmul" and not u.name and pair:  # a longer product is better written once, for u + u.T
            return matmul(transpose(u.args[1]), transpose(u.args[0]), shape)
        return make("transpose", [u], axes, shape)

    return linear(term, build)


def _reduced(shape: Shape, axis: Shape, keepdims: bool) -> Shape:
    return tuple(1 if k in axis else n for k, n in enumerate(shape) if keepdims or k not in axis)


def total(term: Term, axis: Shape, keepdims: bool = False) -> Term:
    """np.sum. Along an axis that is only broadcast, it multiplies by the length."""
    shape = _reduced(term.shape, axis, keepdims)
    if 0 in term.shape:
        return broadcast(number(0), shape)

    def varies(u: Term) -> Shape:
        return tuple(k for k in axis if _padded(u.shape, term.shape)[k] != 1)

    def build(u: Term) -> Term:
        inner, long = core(u), varies(core(u))
        times = count(u.shape, [k for k in axis if k not in long])
        if not inner.shape:
            return broadcast(multiply(times, inner), shape)
        if not long:
            once = reshape(inner, _reduced(_padded(inner.shape, u.shape), axis, keepdims))
            return broadcast(multiply(times, once), shape)
        if u.head == "scatter" and _one_in_each_row(u) and axis == (1,):
            return reshape(u.args[0], shape)
        if u.head == "sum" and not shape and not u.name:
            return total(u.args[0], tuple(range(len(u.args[0].shape))))
        if inner is not u and not shape:
            return multiply(times, total(inner, tuple(range(len(inner.shape)))))
        return make("sum", [u], (axis, keepdims), shape)

    return linear(term, build, (lambda base: bool(varies(base))) if keepdims else None)


def _padded(shape: Shape, like: Shape) -> Shape:
    return (1,) * (len(like) - len(shape)) + shape


def _one_in_each_row(u: Term) -> bool:
    rows = u.args[1] if u.data == (ARRAY, ARRAY) else u
    return rows.head == "arange" and rows.shape == u.args[0].shape == u.shape[:1]


def matmul(a: Term, b: Term, shape: Shape) -> Term:
    def build(u: Term, v: Term) -> Term:
        if is_number(v, 1) and len(v.shape) == 1:
            flipped = u.head == "transpose" and len(u.shape) == 2
            return total(u.args[0], (0,)) if flipped else total(u, (len(u.shape) - 1,))
        if is_number(u, 1) and len(u.shape) == 1:
            return total(v, (max(len(v.shape) - 2, 0),))
        if "eye" in (u.head, v.head) and (other := v if u.head == "eye" else u).shape == shape:
            return other
        if len(u.shape) == len(v.shape) == 2:
            if u.shape[1] == 1 and not (v.head == "transpose" and v.args[0].head == "symbol"):
                return multiply(u, v)
            if v.shape[1] == 1 and v.head == "reshape" and len(v.args[0].shape) == 1 and not v.name:
                return reshape(matmul(u, v.args[0], shape[:1]), shape)
            if u.shape[0] == 1 and core(u).shape == u.shape[1:]:
                return broadcast(matmul(core(u), v, shape[1:]), shape)
        return make("matmul", [u, v], None, shape)

    return linear(a, lambda u: linear(b, lambda v: build(u, v)))


def join(head: str, parts: Sequence[Term], axis: int, shape: Shape) -> Term:
    """np.stack or np.concatenate."""
    if head == "concatenate":
        parts = [part for part in parts if part.shape[axis]] or parts
    return parts[0] if head == "concatenate" and len(parts) == 1 else make(head, parts, axis, shape)
