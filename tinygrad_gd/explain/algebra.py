"""Sums, products and powers of terms. Each constructor simplifies what it is given, and keeps its value.

Broadcasting moves outwards, so the ones that backprop starts from end up multiplying nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from ..core.graph import Shape
from ..core.op import OPS, Elementwise, Op
from ..ops.reductions import Reduction
from .terms import Number, Term, exact, joint_shape, make, number, op_of

ONE = Fraction(1)
Factors = dict[Term, Number]  # base -> exponent
WIDEST = 12  # a longer sum or product is not merged into another, or a loop would take quadratic time


def broadcast(term: Term, shape: Shape) -> Term:
    return term if term.shape == shape else make("broadcast", [core(term)], None, shape)


def core(term: Term) -> Term:
    """`term` without its broadcasting."""
    return term.args[0] if term.head == "broadcast" else term


def is_number(term: Term, value: Any) -> bool:
    return core(term).head == "number" and bool(core(term).data == value)


def factors(term: Term) -> tuple[Number, Factors]:
    """Any term, as a coefficient and powers."""
    if term.head == "multiply":
        return term.data[0], dict(zip(term.args, term.data[1]))
    return (term.data, {}) if term.head == "number" else (ONE, {term: ONE})


def product(coefficient: Number, powers: Factors) -> Term:
    """The inverse of `factors`."""
    coefficient, powers = exact(coefficient), {base: exact(p) for base, p in powers.items() if p}
    if not powers or coefficient == 0:
        return number(coefficient)
    if coefficient == 1 and list(powers.values()) == [1]:
        return next(iter(powers))
    identity = repr(coefficient), frozenset((base.serial, p) for base, p in powers.items())
    shape = joint_shape(base.shape for base in powers)
    return make("multiply", powers, (coefficient, tuple(powers.values())), shape, identity)


def split(term: Term) -> tuple[Number, Term]:
    """The coefficient, and all the rest."""
    coefficient, powers = factors(term)
    return coefficient, term if coefficient == 1 else product(1, powers)


def multiply(*terms: Term) -> Term:
    """Numbers multiply out, and powers of one base merge or cancel."""
    coefficient, powers = ONE, Factors()
    for term in map(core, terms):
        wide = term.head == "multiply" and len(term.args) > WIDEST
        scale, own = (1, {term: 1}) if wide else factors(term)
        coefficient *= scale
        for base, p in own.items():
            merged = powers[base] + p if base in powers else p
            powers[base] = ONE if base.head == "gate" and p > 0 and merged > 0 else merged
    for base in [base for base in powers if base.head == "gate"]:
        if powers[base] > 0 and powers.get(_step_inside(base), 0) > 0:
            del powers[base]
    return broadcast(product(coefficient, powers), joint_shape(term.shape for term in terms))


def scale(coefficient: Number, term: Term) -> Term:
    return term if coefficient == 1 else multiply(number(coefficient), term)


def power(term: Term, p: Number) -> Term:
    """A whole power goes to each factor. Any other can't: sqrt(x**2) is not x."""
    base = core(term)
    coefficient, powers = factors(base)
    if p % 1 == 0 and abs(p) <= 64 and coefficient != 0:
        result = product(coefficient ** int(p), {base: own * p for base, own in powers.items()})
    else:
        result = product(1, {base: p})
    return broadcast(result, term.shape)


def summands(term: Term) -> tuple[Term, ...]:
    return term.args if term.head == "add" else (term,)


def add(*terms: Term) -> Term:
    """Like terms merge or cancel. A sum that the user has named stays whole."""
    like: dict[Term, Number] = {}
    for term in map(core, terms):
        outer, rest = split(term)
        for part in [rest] if rest.name or len(rest.args) > WIDEST else summands(rest):
            inner, key = split(part)
            like[key] = like.get(key, 0) + outer * inner
    parts = [part for key, c in like.items() if not is_number(part := scale(c, key), 0)]
    return broadcast(_as_step(parts) or plain_sum(parts), joint_shape(term.shape for term in terms))


def plain_sum(parts: list[Term]) -> Term:
    if len(parts) < 2:
        return parts[0] if parts else number(0)
    identity = tuple(sorted(part.serial for part in parts))
    return make("add", parts, None, joint_shape(part.shape for part in parts), identity)


def subtract(a: Term, b: Term) -> Term:
    return add(a, scale(-1, b))


def call(op: Op, args: Iterable[Term], shape: Shape, **settings: Any) -> Term:
    """Any op that has no rules here."""
    args = list(args)
    if not isinstance(op, Elementwise) or isinstance(op, Reduction):
        return make("call", args, (op, settings), shape)
    args = [add(arg) if factors(arg)[0] == -1 else arg for arg in map(core, args)]  # -(a - b) = b - a
    result = _decided(op.name, args) or make("call", args, (op, settings), joint_shape(a.shape for a in args))
    return broadcast(core(result), shape)


def truth(value: bool) -> Term:
    return make("truth", (), value, ())


def _decided(name: str, args: list[Term]) -> Term | None:
    """Logic on what is known to be true or false."""
    if name == "where" and args[0].head == "truth":
        return args[1] if args[0].data else args[2]
    if name == "invert" and args[0].head == "truth":
        return truth(not args[0].data)
    return None


def apply(name: str, *args: Term) -> Term:
    """The element-wise op of this name."""
    return call(OPS[name], args, joint_shape(arg.shape for arg in args))


def gate(condition: Term) -> Term:
    """1 where `condition` holds, else 0."""
    inner = core(condition)
    result = number(int(inner.data)) if inner.head == "truth" else make("gate", [inner], None, inner.shape)
    return broadcast(result, condition.shape)


def step(term: Term) -> Term:
    """Heaviside's step, which is 1/2 at 0."""
    return make("step", [term], None, term.shape)


def _as_step(parts: list[Term]) -> Term | None:
    """1 + sign(u) = 2 step(u), and 1 - sign(u) = 2 step(-u)."""
    if len(parts) == 2:
        one, other = sorted(parts, key=lambda part: part.head != "number")
        coefficient, sign = split(other)
        if one.head == "number" and op_of(sign) == "sign" and coefficient in (one.data, -one.data):
            return scale(2 * one.data, step(add(scale(coefficient / one.data, sign.args[0]))))
    return None


def _step_inside(gated: Term) -> Any:
    """For the gate of `not a < b`, step(a - b), which is already 0 wherever the gate is."""
    (condition,) = gated.args
    if op_of(condition) == "invert" and op_of(condition.args[0]) == "less":
        return step(subtract(*condition.args[0].args))
    return None
