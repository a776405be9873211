"""The term of one op, given those of its inputs. It knows what ops compute, and nothing of derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, evaluate
from ..core.op import MASKED
from ..ops.arithmetic import ASTYPE
from ..ops.indexing import ARRAY, Key, pieces_of
from ..ops.reductions import Reduction
from . import arrays, indexing
from .algebra import (
    add,
    apply,
    broadcast,
    call,
    core,
    gate,
    multiply,
    power,
    scale,
    subtract,
    truth,
)
from .lengths import Span
from .recording import is_selection
from .terms import Length, Term, as_term, make, number, op_of, weight

_ARITHMETIC: dict[str, Callable[..., Term]] = {
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "divide": lambda a, b: multiply(a, power(b, -1)),
    "negative": lambda x: scale(-1, x),
    "positive": lambda x: x,
    "copy": lambda x, order: x,
    "square": lambda x: power(x, 2),
    "reciprocal": lambda x: power(x, -1),
    "sqrt": lambda x: power(x, number(0.5).data),
    "power": lambda x, p: power(x, core(p).data) if _is_real(p) else apply("power", x, p),
    "side": lambda a, b: apply("sign", subtract(a, b)),
    "tied": lambda x, extreme, axis: gate(apply("equal", x, extreme)),
    "astype": lambda x, dtype: x,
    "sum": arrays.total,
    "mean": lambda x, axis, keepdims: multiply(
        arrays.total(x, axis, keepdims), power(arrays.count(x.shape, axis), -1)
    ),
}
_EXACT = {"floor", "ceil", "remainder", "minimum", "maximum", "equal", "not_equal"}


def _is_real(term: Term) -> bool:
    return core(term).head == "number" and not core(term).data.imag and math.isfinite(core(term).data)


def operation(node: Node, args: list[Term], shape: Shape, settings: dict[str, Any]) -> Term:
    """The term of one node, given those of its inputs."""
    name = node.op.name
    if (folded := _folded(node, args)) is not None:
        return broadcast(folded, shape)
    if name in ("solver", "solver_slopes"):
        identity = name, id(settings["recipe"]), *(arg.serial for arg in args)
        return make("solver", args, (name, settings["recipe"]), shape, identity)
    if is_selection(node):
        return make("selection", args, settings["part"], shape)
    if isinstance(node.op, Reduction) and settings["keepdims"] and len(settings["axis"]) == len(shape) > 0:
        return broadcast(operation(node, args, (), settings | {"keepdims": False}), shape)
    if name in ("solve", "solve_triangular") and len(shape) == 2 and shape[1] == 1:
        vector = arrays.reshape(args[1], shape[:1])
        if weight(vector) < weight(args[1]):  # a vector that was made a column
            return arrays.reshape(call(node.op, [args[0], vector], shape[:1], **settings), shape)
    if node.dtype.kind in "fc" or (node.dtype == np.int64 and name not in ("astype", "power", "reciprocal")):
        if name == "matmul":
            a, b = map(as_number, args, node.inputs)
            return arrays.matmul(a, b, shape)
        if name in _ARITHMETIC and not (name == "astype" and node.inputs[0].dtype.kind == "c"):
            return broadcast(_ARITHMETIC[name](*map(as_number, args, node.inputs), **settings), shape)
    if name in ("variable", "stop_gradient", "broadcast_to", "solution"):
        return broadcast(args[0], shape)
    if name == "reshape":
        return arrays.reshape(args[0], shape)
    if name == "transpose":
        return arrays.transpose(args[0], settings["axes"])
    if name in ("stack", "concatenate"):
        return arrays.join(name, args, settings["axis"], shape)
    if name == "index":
        return indexing.index(args[0], typed_key(settings["key"], args[0].shape), args[1:], shape)
    if name == "put":
        return make("put", args, typed_key(settings["key"], shape), shape)
    if name == "scatter":
        pieces = [(v, typed_key(key, shape), rest) for key, v, rest in pieces_of(args, settings["keys"])]
        if node.dtype != bool:
            return indexing.assemble(pieces, shape)
        counted = indexing.assemble([(gate(values), key, rest) for values, key, rest in pieces], shape)
        return apply("greater", counted, number(0))
    if node.dtype == bool and name in ("bitwise_and", "bitwise_or"):
        for a, b in (args, args[::-1]):
            if op_of(core(a)) == "invert" and core(a).args[0] is core(b):
                return broadcast(truth(name == "bitwise_or"), shape)
            if core(a).head == "truth":
                return broadcast(core(b if core(a).data == (name == "bitwise_and") else a), shape)
    if node.op is MASKED or name == "only":
        return apply("where", args[1], args[0], number(0))
    return call(node.op, args, shape, **settings)


def _folded(node: Node, args: list[Term]) -> Term | None:
    """The number that rounding or comparing numbers gives, as in finding the middle of a sorted array."""
    exact = node.op.name in _EXACT or (node.op.name == "astype" and node.dtype.kind == "i")
    if exact and math.prod(node.shape) == 1 and all(core(a).head == "number" for a in args):
        return (truth if node.dtype == bool else number)(np.asarray(evaluate(node)).item())
    return None


def as_number(term: Term, node: Node) -> Term:
    """Truth values and short integers would overflow once a sum is reordered."""
    if node.dtype == bool:
        return gate(term)
    if node.dtype.kind in "iu" and node.dtype != np.int64 and core(term).head != "number":
        return call(ASTYPE, [term], term.shape, dtype=np.dtype(float))
    return term


def typed_key(key: Key, shape: Shape) -> Key:
    """A key as it would be typed: what follows the length of its axis is counted from the end."""
    lengths = iter(shape)
    return tuple(k if k is None else _item(k, next(lengths)) for k in key)


def _item(k: Any, length: int) -> Any:
    if type(k) is not Span:
        return k if k == ARRAY else _position(k, length)
    start, stop = _position(k.start, length), _position(k.stop, length)
    first, last = (0, length) if k.step > 0 else (length - 1, -1)
    to_end = repr(k.stop) == repr(last) or (k.step < 0 and k.stop < 0)
    from_start = start == (0 if k.step > 0 else -1) or repr(k.start) == repr(first)
    return slice(None if from_start else start, None if to_end else stop, None if k.step == 1 else k.step)


def _position(k: int, length: int) -> int:
    gap = subtract(as_term(k), as_term(length))
    return int(gap.data) if isinstance(k, Length) and gap.head == "number" and gap.data < 0 else k
