"""The log of something built from exponentials, taken without ever forming the exponentials.

Each step under the log is redone on pairs (factor, exponent) that stand for factor * exp(exponent). Products
add exponents, and sums first shift by the largest. In the end log(factor) + exponent is left. The factor
carries every sign and zero, so the result is NaN or -inf just where the mathematics says so.

This one scheme covers cross-entropy, log-softmax, log-sum-exp, likelihoods and mixtures.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node, Value
from ..core.op import OPS, Elementwise, as_tensor, known
from ..core.tensor import wrap
from ..ops.arithmetic import STOP_GRADIENT
from ..ops.elementary import SOFTPLUS
from ..ops.reductions import count

LONG = 8  # a product of more factors than this may underflow, even with no exponential in it
DEEP = 2  # sums of products nested deeper than this are a recurrence, which is left as it is

# The ops that the scheme sees through, each with the inputs that it follows.
FIRST, ALL = slice(1), slice(None)
PRODUCTS = {"multiply": ALL, "divide": ALL, "power": FIRST} | dict.fromkeys(
    ("square", "sqrt", "reciprocal", "negative", "prod"), FIRST
)
SUMS = dict.fromkeys(("add", "sum", "mean"), ALL)
VIEWS = dict.fromkeys(("index", "reshape", "transpose", "broadcast_to", "positive"), FIRST)
MOVES = VIEWS | {"stack": ALL, "concatenate": ALL, "put": slice(2), "where": slice(1, 3)}
FOLLOWED = PRODUCTS | SUMS | MOVES


def _log_cosh(x: Value) -> Value:
    return np.abs(x) + np.log1p(np.expm1(-2 * np.abs(x)) / 2)


def _log_abs(x: Value) -> Value:
    return np.log(np.abs(x))


LOG_COSH = Elementwise(
    "log_cosh", _log_cosh, lambda out, x: np.tanh(x), formula="np.log(np.cosh({0}))", expand=_log_cosh
)
LOG_ABS = Elementwise(
    "log_abs", _log_abs, lambda out, x: 1 / x, formula="np.log(np.abs({0}))", expand=_log_abs
)


def negated(x: Value) -> Value:
    return wrap(x.node.inputs[0]) if x.node.op.name == "negative" else -x


# The positive functions whose logs we know. They go by name, since SciPy's ops load on demand.
LOGS: dict[str, Callable[[Value], Value]] = {
    "exp": lambda z: z,
    "exp2": lambda z: z * math.log(2),
    "cosh": LOG_COSH,
    "sigmoid": lambda z: -SOFTPLUS(negated(z)),
    "expit": lambda z: -SOFTPLUS(negated(z)),
    "ndtr": lambda z: OPS["log_ndtr"](z),
}
SYMMETRIC = ("sigmoid", "expit", "ndtr")  # 1 - f(z) = f(-z)


class Survey(NamedTuple):
    """What lies under a node, found without recording anything."""

    exponential: bool = False
    factors: int = 1
    depth: int = 0


class Scaled(NamedTuple):
    """factor * exp(exponent). A missing factor is 1, and a missing exponent is 0."""

    factor: Value = None
    exponent: Value = None
    unit: bool = False  # the factor is only a sign


def scaled(node: Node, memo: dict[Any, Any]) -> Scaled | None:
    """`node` as a pair, if that is safer to take the log of. `memo` keeps the work linear in the graph."""
    surveys, pairs = memo.setdefault(Survey, {}), memo.setdefault(Scaled, {})
    _bottom_up(node, _operands, _survey, surveys)

    # A key is (node, outermost). Only a product with no sum above it may be turned into a sum of logs:
    # under a sum, a factor of zero is harmless, and its log would not be.
    def is_long(n: Node, outermost: bool) -> bool:
        return outermost and surveys[n].factors > LONG

    def matters(n: Node, outermost: bool) -> bool:
        return surveys[n].exponential or is_long(n, outermost)

    def below(key: tuple[Node, bool]) -> list[tuple[Node, bool]]:
        n, outermost = key
        return [(m, outermost and n.op.name not in SUMS) for m in _operands(n)] if matters(*key) else []

    def split(key: tuple[Node, bool], parts: list[Scaled]) -> Scaled:
        n, outermost = key
        if not matters(*key):
            return Scaled() if known(n) == 1 else Scaled(wrap(n))
        if not parts:
            return Scaled(None, _known_log(n))
        parts = [Scaled(_typed(p.factor, n), _typed(p.exponent, n), p.unit) for p in parts]
        if n.op.name in MOVES:
            return _moved(n, parts)
        if n.op.name in SUMS:
            return _added(n, *parts) if n.op.name == "add" else _summed(n, parts[0], outermost)
        return _multiplied(n, [*map(_to_unit, parts)] if is_long(*key) else parts)

    return _bottom_up((node, True), below, split, pairs) if matters(node, True) else None


def log_of_complement(node: Node) -> Value:
    """log(1 - node) for a sigmoid or the like, also behind indexing and reshaping; else None."""
    source, views = _behind_views(node)
    if source.op.name not in SYMMETRIC:
        return None
    z = wrap(source.inputs[0])
    for step in reversed(views):
        z = step.op(z, *map(wrap, step.inputs[1:]), **step.settings)
    return LOGS[source.op.name](negated(_typed(z, source)))


def _bottom_up(
    start: Any, below: Callable[..., Sequence[Any]], combine: Callable[..., Any], done: Any
) -> Any:
    waiting = [start]
    while waiting:
        top = waiting.pop()
        if top not in done:
            keys = below(top)
            if missing := [key for key in keys if key not in done]:
                waiting += top, *missing
            else:
                done[top] = combine(top, [done[key] for key in keys])
    return done[start]


def _behind_views(node: Node) -> tuple[Node, list[Node]]:
    views: list[Node] = []
    while node.op.name in VIEWS and len(views) < LONG:
        views.append(node)
        node = node.inputs[0]
    return node, views


def _complemented(node: Node) -> Node | None:
    """h, if the node is 1 - h or -h + 1 and h is a sigmoid or the like."""
    h = None
    if node.op.name == "subtract" and known(node.inputs[0]) == 1:
        h = node.inputs[1]
    elif node.op.name == "add":
        for a, b in node.inputs, node.inputs[::-1]:
            if a.op.name == "negative" and known(b) == 1:
                h = a.inputs[0]
    return h if h and _behind_views(h)[0].op.name in SYMMETRIC else None


def _known_log(node: Node) -> Value:
    if h := _complemented(node):
        return log_of_complement(h)
    return LOGS[node.op.name](_typed(wrap(node.inputs[0]), node))


def _operands(node: Node) -> Sequence[Node]:
    followed = FOLLOWED.get(node.op.name)
    if followed is None or node.dtype.kind != "f" or 0 in node.inputs[0].shape or _complemented(node):
        return ()
    return node.inputs[followed]


def _survey(node: Node, below: list[Survey]) -> Survey:
    name = node.op.name
    if not below:
        return Survey(node.dtype.kind == "f" and (name in LOGS or _complemented(node) is not None))
    exponential, depth = any(s.exponential for s in below), max(s.depth for s in below)
    if name in MOVES:
        factors = max(s.factors for s in below)
    elif name in PRODUCTS:
        factors = LONG + 1 if name == "prod" else min(sum(s.factors for s in below), LONG + 1)
    else:
        terms = list(zip(node.inputs, below))
        exponential = exponential and all(s.exponential or known(n) is not None for n, s in terms)
        factors, depth = 1, max(s.depth + (n.op.name not in SUMS) for n, s in terms)
    return Survey(exponential and depth <= DEEP, factors, depth)


def _typed(x: Value, like: Node) -> Value:
    return x if x is None or x.dtype == like.dtype else x.astype(like.dtype)


def _filled(x: Value, missing: int, like: Node) -> Value:
    return np.broadcast_to(like.dtype.type(missing) if x is None else x, like.shape)


def _to_unit(part: Scaled) -> Scaled:
    if part.factor is None or part.unit:
        return part
    size = LOG_ABS(part.factor)
    return Scaled(np.sign(part.factor), size if part.exponent is None else part.exponent + size, True)


def _moved(node: Node, parts: list[Scaled]) -> Scaled:
    def move(values: list[Value], missing: int) -> Value:
        if all(value is None for value in values):
            return None
        inputs, followed = list(map(wrap, node.inputs)), MOVES[node.op.name]
        inputs[followed] = [_filled(value, missing, n) for value, n in zip(values, node.inputs[followed])]
        return node.op(*inputs, **node.settings)

    return Scaled(move([p.factor for p in parts], 1), move([p.exponent for p in parts], 0))


def _multiplied(node: Node, parts: list[Scaled]) -> Scaled:
    name, (m, e, unit) = node.op.name, parts[0]
    if name in ("multiply", "divide"):
        n, f, _ = parts[1]
        if n is not None:
            m = n if m is None and name == "multiply" else node.op(1 if m is None else m, n)
        if f is not None:
            f = f if name == "multiply" else -f
            e = f if e is None else e + f
        return Scaled(m, e, name == "multiply" and all(p.unit or p.factor is None for p in parts))
    if name == "negative":
        return Scaled(-(as_tensor(node.dtype.type(1)) if m is None else m), e, unit)
    rest = list(map(wrap, node.inputs[1:]))
    if m is not None:
        m = node.op(_filled(m, 1, node.inputs[0]), *rest, **node.settings)
    if e is not None and name == "prod":
        e = np.sum(_filled(e, 0, node.inputs[0]), **node.settings)
    elif e is not None:
        e = e * (rest[0] if rest else {"square": 2, "sqrt": 0.5, "reciprocal": -1}[name])
    return Scaled(m, e, unit and not rest)


def _size(part: Scaled) -> Value:
    """The log of the magnitude, as a constant. Any shift would give the same value and derivatives."""
    size = _to_unit(part._replace(unit=False)).exponent
    return 0 if size is None else STOP_GRADIENT(size)


def _finite(shift: Value) -> Value:
    return np.where(np.isfinite(shift), shift, 0)


def _shifted(part: Scaled, shift: Value) -> Value:
    """The part, divided by exp(shift)."""
    gap = -shift if part.exponent is None else part.exponent - shift
    if part.factor is None:
        return np.exp(gap)
    # A term whose factor is 0 had no say in the shift, so its exponential could overflow.
    excess = np.maximum(STOP_GRADIENT(gap) - (math.log(np.finfo(gap.dtype).max) - 1), 0)
    return part.factor * np.exp(gap - np.where(part.factor == 0, excess, 0))


def _added(node: Node, a: Scaled, b: Scaled) -> Scaled:
    for source, other in zip(node.inputs, (b, a)):
        if known(source) == 0:  # as Python's sum() starts
            return other
        if known(source) == 1 and other.factor is None:
            return Scaled(None, SOFTPLUS(other.exponent))
    if a.factor is None and b.factor is None:
        return Scaled(None, np.logaddexp(a.exponent, b.exponent))
    shift = _finite(np.maximum(_size(a), _size(b)))
    return Scaled(_shifted(a, shift) + _shifted(b, shift), shift)


def _summed(node: Node, part: Scaled, outermost: bool) -> Scaled:
    source, axis = node.inputs[0], node.settings["axis"]
    if part.factor is None and _is_shifted(part.exponent.node, source, axis):
        total, shift = np.sum(wrap(source), **node.settings), None
    else:
        shift = _finite(np.max(_filled(_size(part), 0, source), axis, keepdims=True))
        total, shift = np.sum(_shifted(part, shift), **node.settings), shift.reshape(node.shape)
    if node.op.name == "mean":
        total = total / count(source.shape, axis)
    if outermost and part.factor is None:
        return Scaled(None, np.log(total) if shift is None else np.log(total) + shift)
    return Scaled(total, shift)


def _is_shifted(z: Node, source: Node, axis: tuple[int, ...]) -> bool:
    """Is `source` exp(z), where the user has already subtracted the maximum?"""
    if source.op.name != "exp" or z.op.name != "subtract":
        return False
    top = _behind_views(z.inputs[1])[0]
    return top.op.name == "max" and top.inputs[0] is z.inputs[0] and top.settings["axis"] == axis
