"""Textbook formulas, replaced by equal ones that stay finite and accurate. They run before every backprop.

Each hook is given a node and returns a tensor with the same value, or None.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import CONSTANT
from ..core.tensor import wrap
from ..ops.arithmetic import ADD, DIVIDE, MULTIPLY, NEGATIVE, POWER, SQUARE, STOP_GRADIENT
from ..ops.elementary import EXP, LOG, LOG2, SIGMOID, SOFTPLUS
from ..ops.landmarks import known
from ..ops.selection import ABSOLUTE
from ..ops.stable import STABILISERS
from .logs import Mode, negated, scaled

Memo = dict[Any, Any]
Hook = Callable[[Node, Memo], Value]


def hook(*names: str) -> Callable[[Hook], Hook]:
    """Register a rewrite for real nodes of these ops. Its result is given the node's shape and dtype."""

    def register(rewrite: Hook) -> Hook:
        @functools.wraps(rewrite)
        def conformed(node: Node, memo: Memo) -> Value:
            better = rewrite(node, memo) if node.dtype.kind == "f" else None
            return None if better is None else np.broadcast_to(better.astype(node.dtype), node.shape)

        STABILISERS.update(dict.fromkeys(names, conformed))
        return rewrite

    return register


@hook("log", "log2", "log10")
def log(node: Node, memo: Memo) -> Value:
    result = _log(node.inputs[0], memo)
    return result if result is None or node.op is LOG else result / math.log(2 if node.op is LOG2 else 10)


@hook("log1p")
def log1p(node: Node, memo: Memo) -> Value:
    return _log1p(node.inputs[0], memo)


@hook("xlogy", "xlog1py")
def weighted_log(node: Node, memo: Memo) -> Value:
    """x log(y) is 0 where x is 0, even if y is too."""
    x, y = node.inputs
    result = (_log if node.op.name == "xlogy" else _log1p)(y, memo)
    return None if result is None else wrap(x) * np.where((wrap(x) == 0) & np.isinf(result), 0, result)


def _log(x: Node, memo: Memo) -> Value:
    pair = scaled(x, memo)
    if pair is None or pair.exponent is None:
        return None
    return pair.exponent if pair.factor is None else np.log(pair.factor) + pair.exponent


def _log1p(x: Node, memo: Memo) -> Value:
    pair = scaled(x.inputs[0], memo, Mode.COMPLEMENT) if x.op is NEGATIVE else scaled(x, memo)
    if pair is None or pair.factor is not None:
        return None
    return pair.exponent if x.op is NEGATIVE else SOFTPLUS(pair.exponent)


@hook("divide")
def quotient(node: Node, memo: Memo) -> Value:
    top, bottom = node.inputs
    if bottom.op is ADD:
        return _over_sum(top, bottom, 1)
    if (bottom.op is SQUARE or bottom.op is POWER) and _power_of(bottom) == 2:  # the logistic density
        return _over_sum(top, bottom.inputs[0], 2)
    return None


@hook("power", "square", "reciprocal")
def power(node: Node, memo: Memo) -> Value:
    base = node.inputs[0]
    if node.op is POWER and type(base.value) is float and base.value == math.e and wrap(base) == math.e:
        return np.exp(wrap(node.inputs[1]).astype(node.dtype))  # the last test leaves a guard
    if base.op is MULTIPLY or base.op is DIVIDE:  # (norm / width) ** 2
        if _power_of(node) == 2 and any(_has_square(n) and n.op is not ABSOLUTE for n in base.inputs):
            return base.op(*[wrap(n) ** 2.0 if (s := _square(n, 2)) is None else s for n in base.inputs])
    elif base.op is ADD and (p := _power_of(node)) is not None and p < 0:
        return _over_sum(None, base, -p)
    return _square(base, _power_of(node)) if _has_square(base) else None


def _product(node: Node, memo: Memo) -> Value:
    """Products are so common that this hook goes without the wrapper."""
    a, b = node.inputs
    return _square(a, 2) if a.op is b.op and _has_square(a) and is_same(a, b) else None


STABILISERS["multiply"] = _product


def _power_of(node: Node) -> float | None:
    return known(node.inputs[1]) if node.op is POWER else 2 if node.op is SQUARE else -1


def _exponential(node: Node | None) -> tuple[Value, Node] | None:
    """(c, w) if the node is c * exp(w). A missing c is None."""
    if node is None or node.dtype.kind != "f":
        return None
    if node.op is EXP:
        return (None, node.inputs[0]) if node.inputs[0].dtype.kind == "f" else None
    if node.op is MULTIPLY:
        for c, other in node.inputs, node.inputs[::-1]:
            if other.op is EXP and other.inputs[0].dtype.kind == "f":
                return wrap(c), other.inputs[0]
    return None


def _times(c: Value, x: Value) -> Value:
    return x if c is None or known(c) == 1 else c * x


def _over_sum(top: Node | None, total: Node, p: float) -> Value:
    """top / (b + c exp(w)) ** p. As typed, its gradient is inf / inf once exp(w) overflows."""
    if total.op is not ADD:
        return None
    b, term = total.inputs if _exponential(total.inputs[1]) else total.inputs[::-1]
    if not (found := _exponential(term)):
        return None
    c, w = found
    a, u = _exponential(top) or (top and wrap(top), None)

    def sigmoid(z: Value, power: float) -> Value:
        return SIGMOID(z) if power == 1 else SIGMOID(z) ** power

    if c is None and known(b) == 1:
        if u is None:
            return _times(a, sigmoid(negated(wrap(w)), p))
        if is_same(u, w):
            return _times(a, SIGMOID(wrap(w)) if p == 1 else SIGMOID(wrap(w)) * SIGMOID(negated(wrap(w))))
    if c is None and p == 1 and u is not None and b.op is EXP:  # a softmax of two
        for own, other in (w, b.inputs[0]), (b.inputs[0], w):
            if is_same(u, own):
                return _times(a, SIGMOID(wrap(own) - wrap(other)))
    if _exponential(b):
        return None
    # Divide above and below by exp(shift). The shift is a constant to every derivative.
    shift = np.clip(STOP_GRADIENT(wrap(w)), 0, float(np.finfo(w.dtype).max))
    above = _times(a, np.exp(-p * shift if u is None else wrap(u) - p * shift))
    below = _times(wrap(b), np.exp(-shift)) + _times(c, np.exp(wrap(w) - shift))
    return above / (below if p == 1 else below**p)


def is_same(a: Node, b: Node) -> bool:
    """Is this one short formula, written out twice? Constants are compared under a guard."""
    pairs, constants = [(a, b)], []
    for m, n in pairs:  # the list grows as we go
        if m is n:
            continue
        alike = (m.op, m.shape, m.dtype, len(m.inputs)) == (n.op, n.shape, n.dtype, len(n.inputs))
        if not alike or m.settings != n.settings or len(pairs) > 32 or m.op.name == "variable":
            return False
        if m.op is CONSTANT:
            if known(m) is None or known(m) != known(n):
                constants.append((wrap(m), wrap(n)))
        elif not m.inputs:
            return False
        pairs.extend(zip(m.inputs, n.inputs))
    return all(np.all(x == y) for x, y in constants)


def _magnitude_squared(x: Value) -> Value:
    return np.real(x) ** 2 + np.imag(x) ** 2 if x.dtype.kind == "c" else x**2


# Functions with a kink at 0 that squaring removes. They go by name: square(*inputs, **settings).
SQUARES: dict[str, Any] = {
    "absolute": _magnitude_squared,
    "hypot": lambda a, b: a**2 + b**2,
    "norm": lambda x, **how: np.sum(_magnitude_squared(x), **how),
    "std": lambda x, **how: np.var(x, **how),
}


def _has_square(node: Node) -> bool:
    """Is it one of `SQUARES`, or a distance as `where(s == 0, 0, sqrt(s))` or `where(s > 0, sqrt(s), 0)`?"""
    if node.op.name != "where":
        return node.op.name in SQUARES
    test, *branches = node.inputs
    zero, root = branches if test.op.name == "equal" else branches[::-1]
    fits = test.op.name in ("equal", "not_equal", "greater") and root.op.name == "sqrt"
    return fits and root.inputs[0] is test.inputs[0] and known(zero) == known(test.inputs[1]) == 0


def _square(base: Node, p: float | None) -> Value:
    if p is None or p < 2 or base.dtype.kind != "f" or not _has_square(base):
        return None
    if base.op.name == "where":
        total = wrap(base.inputs[0].inputs[0])
        return np.where(total >= 0, total, STOP_GRADIENT(wrap(base))) if p == 2 else None
    if p % 2:  # at 0 it is flat, to every order that exists
        return None if base.op is ABSOLUTE else np.where(wrap(base) == 0, 0, wrap(base) ** p)
    inputs = [wrap(n) if n.dtype.kind in "fc" else wrap(n).astype(base.dtype) for n in base.inputs]
    square = SQUARES[base.op.name](*inputs, **base.settings).astype(base.dtype)
    return square if p == 2 else square ** int(p / 2)
