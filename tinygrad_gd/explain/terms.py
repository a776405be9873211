"""Terms: what a formula is made of. Equal terms are one object, so `is` compares them and they share work.

A graph records what was run. A term says what it means: sums and products are flat and have no order,
numbers are fractions where they can be, and a length may be a letter.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from ..core.graph import Shape

Number = Any  # a Fraction where that is short and exact, else a float or a complex number

_next_serial = itertools.count().__next__
_made: weakref.WeakValueDictionary[Any, Term] = weakref.WeakValueDictionary()


class Term:
    """`head(*args)`, with whatever else it needs in `data`. `algebra`, `arrays` and `indexing` build them.

    | head | data |
    |---|---|
    | number, truth; symbol | the value; the term that it abbreviates, if any |
    | add, broadcast, reshape, matmul, gate, step, arange, diag, mask, count | None |
    | eye, tri | whether it holds truth values |
    | selection | which part of np.nonzero it is; None for np.flatnonzero |
    | multiply | (coefficient, the exponent of each arg) |
    | sum | (axis, keepdims) |
    | transpose; stack, concatenate | the axes; the axis |
    | index, scatter, put | the key |
    | solver | (the op's name, which says result or slopes; the recipe) |
    | shaped | the shape that the arg is said to have |
    | call | (op, settings) |
    """

    __slots__ = ("head", "args", "data", "shape", "serial", "size", "constant", "name", "__weakref__")

    def __init__(self, head: str, args: tuple[Term, ...], data: Any, shape: Shape, name: str = "") -> None:
        self.head, self.args, self.data, self.shape, self.name = head, args, data, shape, name
        self.serial = _next_serial()
        self.constant: bool = head != "symbol" and all(arg.constant for arg in args)
        self.size: int = min(1 + sum(map(weight, args)), 10**6)  # roughly, the words that it takes to write

    def __repr__(self) -> str:
        return f"<{self.name or self.head} {self.shape}>"


class Length(int):
    """A whole number that follows the lengths of the arguments. It is written as its term, such as m - 1."""

    term: Term
    text: str

    def __repr__(self) -> str:
        return self.text

    __str__ = __repr__


def make(head: str, args: Iterable[Term], data: Any, shape: Shape, identity: Any = None) -> Term:
    """The one term with these parts. No rule is applied."""
    args = tuple(args)
    key = head, identity or (tuple(arg.serial for arg in args), repr(data)), repr(shape)
    term = _made.get(key)
    if term is None:
        term = _made[key] = Term(head, args, data, shape)
    return term


def symbol(name: str, shape: Shape = (), body: Term | None = None) -> Term:
    return Term("symbol", (), body, shape, name)


def exact(value: Any) -> Number:
    """`value` as a fraction, if a short one equals it to the last digit or so."""
    if type(value) is Fraction:  # a loop that scales by 0.9 would make it grow without end
        return value if max(abs(value.numerator), value.denominator) < 10**15 else float(value)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int):
        return Fraction(value)
    if isinstance(value, complex):
        return value if value.imag else exact(value.real)
    if math.isfinite(value):
        near = Fraction(value).limit_denominator(10_000)
        if abs(near - value) <= 3e-16 * abs(value) < 1e-6:
            return near
    return value


def number(value: Any) -> Term:
    return make("number", (), exact(value), ())


def as_term(length: int) -> Term:
    return length.term if isinstance(length, Length) else number(length)


def weight(term: Term) -> int:
    return 1 if term.name else term.size


def op_of(term: Term) -> str:
    """The name of a call's op; for any other term, its head."""
    return str(term.data[0].name) if term.head == "call" else term.head


def joint_shape(shapes: Iterable[Shape]) -> Shape:
    """np.broadcast_shapes, but a Length stays one."""
    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(max(column, key=lambda n: (n != 1, isinstance(n, Length))) for column in columns)[::-1]


def below(roots: Iterable[Term], enter: Callable[[Term], bool] = lambda term: True) -> list[Term]:
    """The roots and all that they are made of, parts first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for term in found:  # the list grows as we go
        for arg in term.args if enter(term) else ():
            if arg not in seen:
                seen.add(arg)
                found.append(arg)
    return sorted(found, key=lambda term: term.serial)
