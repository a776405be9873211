"""Terms that read some entries, or add values into them.

A key has an item for each axis: an int, a slice, None for a new axis, or ARRAY for the next index array.
That array may be a `mask` term, which stands for as many axes as it has.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Shape
from ..core.op import Elementwise
from ..ops.indexing import ARRAY, Key
from ..ops.memory import long_axes
from ..ops.reductions import Reduction
from .algebra import (
    add,
    apply,
    broadcast,
    call,
    core,
    gate,
    is_number,
    multiply,
    power,
    scale,
    split,
    summands,
)
from .arrays import join, linear, reshape
from .terms import Length, Term, as_term, make, number

WHOLE = slice(None)


def _keeps_all(key: Key, before: Shape, after: Shape) -> bool:
    return all(k in (None, WHOLE, 0) for k in key) and long_axes(before) == long_axes(after)


def index(term: Term, key: Key, arrays: Sequence[Term], shape: Shape) -> Term:
    if _keeps_all(key, term.shape, shape):
        return reshape(term, shape)
    key, arrays = _with_mask(key, arrays, term.shape)

    def build(u: Term) -> Term:
        if not core(u).shape:
            return broadcast(core(u), shape)
        if u.head == "stack" and u.data == 0 and type(key[0]) is int and not arrays:
            return index(u.args[key[0]], key[1:], (), shape)
        if u.head == "scatter" and not arrays and repr(u.data) == repr(key):
            return u.args[0]
        if key == (ARRAY,) and _is_order(arrays[0]) and (found := _by_rank(u, arrays[0])):
            return broadcast(found, shape)
        return make("index", [u, *arrays], key, shape)

    return linear(term, build)


def scatter(values: Term, key: Key, arrays: Sequence[Term], shape: Shape) -> Term:
    """Zeros, with `values` added at `key`."""
    if _keeps_all(key, values.shape, shape):
        return reshape(values, shape)
    if key == (ARRAY,) and arrays[0].shape == (1,) and core(arrays[0]).head == "number":
        return scatter(reshape(values, ()), (int(core(arrays[0]).data),), (), shape)
    key, arrays = _with_mask(key, arrays, shape)
    diagonal = key == (ARRAY, ARRAY) and arrays[0] is arrays[1] and arrays[0].head == "arange"

    def build(u: Term) -> Term:
        if diagonal and repr(shape) == repr(2 * arrays[0].shape):
            return make("eye", (), False, shape) if is_number(u, 1) else make("diag", [u], None, shape)
        if key == (ARRAY,) and arrays[0].head == "mask" and arrays[0].shape == shape:
            (mask,) = arrays[0].args
            if is_number(u, 1):
                return gate(mask)
            if whole := _unmasked(u, arrays[0]):
                return apply("where", mask, whole, number(0))
        return make("scatter", [u, *arrays], key, shape)

    return linear(values, build)


def _with_mask(key: Key, arrays: Sequence[Term], shape: Shape) -> tuple[Key, Sequence[Term]]:
    """x[nonzero(mask)] = x[mask]."""
    if not arrays or arrays[0].head != "selection":
        return key, arrays
    (mask,) = arrays[0].args
    n = len(mask.shape)
    parts = [(part.head, part.args, part.data or 0) for part in arrays[:n]]
    all_parts = parts == [("selection", (mask,), k) for k in range(n)]
    if not all_parts or key[:n] != (ARRAY,) * n or repr(mask.shape) != repr(shape[:n]):
        return key, arrays
    return key[n - 1 :], [make("mask", [mask], None, mask.shape), *arrays[n:]]


def _unmasked(term: Term, mask: Term, depth: int = 8) -> Term | None:
    """f(x), if `term` is f(x[mask]) for an element-wise f."""
    term = core(term)
    if not term.shape:
        return term
    if term.head == "index" and term.data == (ARRAY,) and term.args[1] is mask:
        return term.args[0]
    op = term.data[0] if term.head == "call" else None
    elementwise = isinstance(op, Elementwise) and not isinstance(op, Reduction) and not term.data[1]
    if term.name or not depth or not (elementwise or term.head in ("add", "multiply")):
        return None
    args = [found for arg in term.args if (found := _unmasked(arg, mask, depth - 1))]
    if len(args) < len(term.args):
        return None
    if term.head == "multiply":
        return multiply(number(term.data[0]), *map(power, args, term.data[1]))
    return add(*args) if term.head == "add" else call(term.data[0], args, mask.shape)


def _is_order(term: Term) -> bool:
    return term.head == "call" and term.data[1].get("function") is np.argsort and len(term.shape) == 1


def _by_rank(term: Term, ranks: Term) -> Term | None:
    """`term[ranks]`, if `term` is constant on some places of a sorted array: where(ranks < 5, 1, 0)."""
    parts = []
    for part in summands(term):
        coefficient, ones = split(part)
        if ones.head != "scatter" or not is_number(ones.args[0], 1) or ones.args[1:] or ones.data[1:]:
            return None
        (k,) = ones.data
        if type(k) is not slice:
            test, place = "equal", k
        elif k.step is None and (k.start is None) != (k.stop is None):
            test, place = ("less", k.stop) if k.start is None else ("greater_equal", k.start)
        else:
            return None
        edge = add(as_term(place), as_term(term.shape[0])) if place < 0 else as_term(place)
        parts.append(scale(coefficient, gate(apply(test, ranks, edge))))
    return add(*parts)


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
