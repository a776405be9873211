"""The log of something built from exponentials, taken without ever forming the exponentials.

Each step under the log is redone on pairs (factor, exponent) that stand for factor * exp(exponent). Products
add exponents, and sums first shift by the largest. In the end log(factor) + exponent is left. The factor
carries every sign and zero, so the result is NaN or -inf just where the mathematics says so.

This one scheme covers cross-entropy, log-softmax, log-sum-exp, likelihoods and mixtures.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node, Shape, Value
from ..core.op import OPS, Elementwise, Op, as_tensor
from ..core.tensor import wrap
from ..ops.arithmetic import MULTIPLY, STOP_GRADIENT
from ..ops.elementary import SOFTPLUS
from ..ops.landmarks import known
from ..ops.reductions import count

LONG = 8  # a product of more factors than this may underflow, even with no exponential in it
DEEP = 2  # sums of products nested deeper than this are a recurrence, which is left as it is

# The ops that the scheme sees through, each with the inputs that it follows.
FIRST, ALL = slice(1), slice(None)
PRODUCTS = {"multiply": ALL, "divide": ALL, "power": FIRST} | dict.fromkeys(
    ("square", "sqrt", "reciprocal", "negative", "prod"), FIRST
)
SUMS = dict.fromkeys(("add", "sum", "mean", "matmul"), ALL)
VIEWS = dict.fromkeys(("index", "reshape", "transpose", "broadcast_to", "positive", "copy"), FIRST)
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
    symmetric: bool = False  # it holds sigmoids or the like, at most moved about


class Mode(enum.Enum):
    """Only a product with no sum above it may become a sum of logs: under a sum, a factor may be 0."""

    OUTERMOST = enum.auto()
    UNDER_SUM = enum.auto()
    COMPLEMENT = enum.auto()  # we want 1 - node


class Scaled(NamedTuple):
    """factor * exp(exponent). A missing factor is 1, and a missing exponent is 0."""

    factor: Value = None
    exponent: Value = None
    unit: bool = False  # the factor is only a sign


def scaled(node: Node, memo: dict[Any, Any], mode: Mode = Mode.OUTERMOST) -> Scaled | None:
    """`node` as a pair, if that is safer to take the log of. `memo` keeps the work linear in the graph."""
    surveys, pairs = memo.setdefault(Survey, {}), memo.setdefault(Scaled, {})
    # With no exponential in the graph only long products matter, so a recurrence need not be looked through.
    _bottom_up(node, _factors if memo["ops"].isdisjoint(LOGS) else _operands, _survey, surveys)

    def is_long(n: Node, mode: Mode) -> bool:
        return mode is Mode.OUTERMOST and surveys[n].factors > LONG

    def matters(n: Node, mode: Mode) -> Any:
        return surveys[n].symmetric if mode is Mode.COMPLEMENT else surveys[n].exponential or is_long(n, mode)

    def below(key: tuple[Node, Mode]) -> list[tuple[Node, Mode]]:
        n, mode = key
        mode = Mode.COMPLEMENT if _complemented(n) else Mode.UNDER_SUM if n.op.name in SUMS else mode
        return [(m, mode) for m in _operands(n)] if matters(*key) else []

    def split(key: tuple[Node, Mode], parts: list[Scaled]) -> Scaled:
        (n, mode), name = key, key[0].op.name
        if not matters(*key):
            return Scaled(1 - wrap(n) if mode is Mode.COMPLEMENT else None if known(n) == 1 else wrap(n))
        if not parts:
            z = _typed(wrap(n.inputs[0]), n)
            return Scaled(None, LOGS[n.op.name](negated(z) if mode is Mode.COMPLEMENT else z))
        parts = [Scaled(_typed(p.factor, n), _typed(p.exponent, n), p.unit) for p in parts]
        if _complemented(n):
            return parts[0]
        if name in MOVES:
            return _moved(n, parts)
        if name == "add":
            return _added(n, *parts)
        if name in SUMS:
            return _dotted(n, *parts) if name == "matmul" else _summed(n, parts[0], mode)
        return _multiplied(n, [*map(_to_unit, parts)] if is_long(*key) else parts)

    return _bottom_up((node, mode), below, split, pairs) if matters(node, mode) else None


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


def _complemented(node: Node) -> Node | None:
    """h, if the node is 1 - h or -h + 1."""
    if node.op.name == "subtract" and known(node.inputs[0]) == 1:
        return node.inputs[1]
    if node.op.name == "add":
        for a, b in node.inputs, node.inputs[::-1]:
            if a.op.name == "negative" and known(b) == 1:
                return a.inputs[0]
    return None


def _operands(node: Node) -> Sequence[Node]:
    if node.dtype.kind != "f" or any(0 in n.shape for n in node.inputs):
        return ()
    if h := _complemented(node):
        return (h,)
    if node.op.name == "matmul" and len(node.inputs[1].shape) > 1:
        return ()  # only densities @ weights is followed
    return node.inputs[FOLLOWED.get(node.op.name, slice(0))]


def _factors(node: Node) -> Sequence[Node]:
    return () if node.op.name in SUMS else _operands(node)


def _survey(node: Node, below: list[Survey]) -> Survey:
    name = node.op.name
    if not below:
        real = node.dtype.kind == "f"
        return Survey(real and name in LOGS, symmetric=real and name in SYMMETRIC)
    if _complemented(node):
        return Survey(below[0].symmetric)
    exponential, depth = any(s.exponential for s in below), max(s.depth for s in below)
    if name in MOVES:
        factors = max(s.factors for s in below)
    elif name in PRODUCTS:
        factors = LONG + 1 if name == "prod" else min(sum(s.factors for s in below), LONG + 1)
    else:
        terms = list(zip(node.inputs, below))
        every_term = all(s.exponential or known(n) is not None for n, s in terms)
        exponential = below[0].exponential if name == "matmul" else exponential and every_term
        factors, depth = 1, max(s.depth + (name == "matmul" or n.op.name not in SUMS) for n, s in terms)
    symmetric = name in MOVES and any(s.symmetric for s in below)
    return Survey(exponential and depth <= DEEP, factors, depth, symmetric)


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


def _combined(op: Op, a: Scaled, b: Scaled) -> Scaled:
    """a * b or a / b."""
    (m, e, _), (n, f, _) = a, b
    if n is not None:
        m = n if m is None and op is MULTIPLY else op(1 if m is None else m, n)
    if f is not None:
        f = f if op is MULTIPLY else -f
        e = f if e is None else e + f
    return Scaled(m, e, op is MULTIPLY and all(p.unit or p.factor is None for p in (a, b)))


def _multiplied(node: Node, parts: list[Scaled]) -> Scaled:
    if len(parts) == 2:
        return _combined(node.op, *parts)
    name, (m, e, unit) = node.op.name, parts[0]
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


def _total(part: Scaled, shape: Shape, axis: Shape, keepdims: bool) -> Scaled:
    # With one exponent for many factors, as in A * exp(t), their sizes are not worth a log each.
    size = _size(part if part.exponent.shape == shape else Scaled(None, part.exponent))
    size = size.reshape((1,) * (len(shape) - size.ndim) + size.shape)
    shift = _finite(np.max(size, axis, keepdims=True))
    total = np.sum(np.broadcast_to(_shifted(part, shift), shape), axis, keepdims=keepdims)
    return Scaled(total, shift if keepdims else np.squeeze(shift, axis))


def _dotted(node: Node, a: Scaled, b: Scaled) -> Scaled:
    shape = node.inputs[0].shape
    return _total(_combined(MULTIPLY, a, b), shape, (len(shape) - 1,), False)


def _summed(node: Node, part: Scaled, mode: Mode) -> Scaled:
    source, axis = node.inputs[0], node.settings["axis"]
    if part.factor is None and _is_shifted(part.exponent.node, source, axis):
        total, shift = np.sum(wrap(source), **node.settings), as_tensor(node.dtype.type(0))
    else:
        total, shift, _ = _total(part, source.shape, **node.settings)
    if node.op.name == "mean":
        total = total / count(source.shape, axis)
    folds = mode is Mode.OUTERMOST and part.factor is None
    return Scaled(None, np.log(total) + shift) if folds else Scaled(total, shift)


def _is_shifted(z: Node, source: Node, axis: tuple[int, ...]) -> bool:
    """Is `source` exp(z), where the user has already subtracted the maximum?"""
    if source.op.name != "exp" or z.op.name != "subtract":
        return False
    top = z.inputs[1].inputs[0] if z.inputs[1].op.name in VIEWS else z.inputs[1]
    return top.op.name == "max" and top.inputs[0] is z.inputs[0] and top.settings["axis"] == axis
