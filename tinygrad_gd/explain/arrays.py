"""Terms that move entries or add them up. All are linear, so scalars move out of them.

A key has an item for each axis: an int, a slice, None for a new axis, or ARRAY for the next index array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core.graph import Shape
from ..ops.indexing import ARRAY, Key
from .algebra import add, broadcast, call, core, factors, gate, is_number, multiply, power, product
from .terms import Length, Term, as_term, make, number

WHOLE = slice(None)


def count(shape: Shape, axis: Sequence[int]) -> Term:
    return multiply(*(as_term(shape[k]) for k in axis))


def _linear(term: Term, build: Callable[[Term], Term], own: Callable[[Term], bool] | None = None) -> Term:
    """f(c u) = c f(u), for a scalar c, or else for the factors that are not `own`."""
    coefficient, powers = factors(core(term))
    inside = {base: p for base, p in powers.items() if (own(base) if own else base.shape)}
    outside = product(coefficient, {base: p for base, p in powers.items() if base not in inside})
    return multiply(outside, build(broadcast(product(1, inside), term.shape)))


def _long(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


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
        if u.head == "broadcast" and _long(core(u).shape) == _long(u.shape):
            return reshape(core(u), shape)
        return make("reshape", [u], None, shape)

    return _linear(term, build)


def transpose(term: Term, axes: Shape = (1, 0)) -> Term:
    def build(u: Term) -> Term:
        shape = tuple(u.shape[k] for k in axes)
        if not core(u).shape or axes == tuple(range(len(axes))):
            return broadcast(u, shape)
        if u.head == "transpose":
            return transpose(u.args[0], tuple(u.data[k] for k in axes))
        if u.head == "matmul" and not u.name and [len(arg.shape) for arg in u.args] == [2, 2]:
            return matmul(transpose(u.args[1]), transpose(u.args[0]), shape)
        return make("transpose", [u], axes, shape)

    return _linear(term, build)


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

    return _linear(term, build, (lambda base: bool(varies(base))) if keepdims else None)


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
        if len(u.shape) == len(v.shape) == 2:
            if u.shape[1] == 1:
                return multiply(u, v)
            if v.shape[1] == 1 and v.head == "reshape" and len(v.args[0].shape) == 1 and not v.name:
                return reshape(matmul(u, v.args[0], shape[:1]), shape)
            if u.shape[0] == 1 and core(u).shape == u.shape[1:]:
                return broadcast(matmul(core(u), v, shape[1:]), shape)
        return make("matmul", [u, v], None, shape)

    return _linear(a, lambda u: _linear(b, lambda v: build(u, v)))


def _keeps_all(key: Key, before: Shape, after: Shape) -> bool:
    return all(k in (None, WHOLE, 0) for k in key) and _long(before) == _long(after)


def index(term: Term, key: Key, arrays: Sequence[Term], shape: Shape) -> Term:
    if _keeps_all(key, term.shape, shape):
        return reshape(term, shape)

    def build(u: Term) -> Term:
        if not core(u).shape:
            return broadcast(core(u), shape)
        if u.head == "stack" and u.data == 0 and type(key[0]) is int and not arrays:
            return index(u.args[key[0]], key[1:], (), shape)
        if u.head == "scatter" and not arrays and repr(u.data) == repr(key):
            return u.args[0]
        return make("index", [u, *arrays], key, shape)

    return _linear(term, build)


def scatter(values: Term, key: Key, arrays: Sequence[Term], shape: Shape) -> Term:
    """Zeros, with `values` added at `key`."""
    if _keeps_all(key, values.shape, shape):
        return reshape(values, shape)
    return _linear(values, lambda u: make("scatter", [u, *arrays], key, shape))


def assemble(pieces: Sequence[tuple[Term, Key, Sequence[Term]]], shape: Shape) -> Term:
    """The sum of many scatters. Pieces that tile the first axis are simply put side by side."""
    if 0 in shape:
        return broadcast(number(0), shape)
    places: dict[Any, list[Term]] = {}
    keys: dict[Any, tuple[Key, Sequence[Term]]] = {}
    for values, key, arrays in pieces:
        place = repr(key), *arrays
        places.setdefault(place, []).append(values)
        keys[place] = key, arrays
    merged = [(add(*places[place][::-1]), *keys[place]) for place in places]
    if all(type(key[0]) in (int, slice) and set(map(repr, key[1:])) <= {repr(WHOLE)} for _, key, _ in merged):
        tiled = _tile([(key[0], values) for values, key, _ in merged], shape)
        if tiled is not None:
            return tiled
    return add(*(scatter(values, key, arrays, shape) for values, key, arrays in merged[::-1]))


def _tile(parts: list[tuple[Any, Term]], shape: Shape) -> Term | None:
    length = int(shape[0])
    if all(type(k) is int for k, _ in parts) and not isinstance(shape[0], Length):
        if length > 2 * len(parts) + 2:
            return None
        rows = [broadcast(number(0), shape[1:])] * length
        for k, values in parts:
            rows[k] = add(rows[k], values)
        return join("stack", rows, 0, shape)
    order = sorted(range(len(parts)), key=lambda i: _start(parts[i][0]) % length)
    edge: int | None = 0  # an edge counted from the end meets only its like, so this holds at any length
    for k in (parts[i][0] for i in order):
        if _start(k) != edge or (type(k) is slice and k.step):
            return None
        edge = k.stop if type(k) is slice else k + 1 or None
    if edge is not None and (edge != length or isinstance(shape[0], Length)):
        return None
    blocks = [v if type(k) is slice else join("stack", [v], 0, (1, *shape[1:])) for k, v in parts]
    return join("concatenate", [blocks[i] for i in order], 0, shape)


def _start(k: Any) -> int:
    return int((k.start or 0) if type(k) is slice else k)


def join(head: str, parts: Sequence[Term], axis: int, shape: Shape) -> Term:
    """np.stack or np.concatenate."""
    if head == "concatenate":
        parts = [part for part in parts if part.shape[axis]] or parts
    return parts[0] if head == "concatenate" and len(parts) == 1 else make(head, parts, axis, shape)


def rebuild(term: Term, args: Sequence[Term]) -> Term:
    """`term` with other args, simplified again."""
    head, data, shape = term.head, term.data, term.shape
    if tuple(args) == term.args:
        return term
    builders: dict[str, Callable[[], Term]] = {
        "add": lambda: add(*args),
        "multiply": lambda: multiply(number(data[0]), *map(power, args, data[1])),
        "broadcast": lambda: args[0],
        "gate": lambda: gate(args[0]),
        "reshape": lambda: reshape(args[0], shape),
        "transpose": lambda: transpose(args[0], data),
        "sum": lambda: total(args[0], *data),
        "matmul": lambda: matmul(args[0], args[1], shape),
        "index": lambda: index(args[0], data, args[1:], shape),
        "scatter": lambda: scatter(args[0], data, args[1:], shape),
        "call": lambda: call(data[0], args, shape, **data[1]),
    }
    return broadcast(builders[head]() if head in builders else make(head, args, data, shape), shape)
