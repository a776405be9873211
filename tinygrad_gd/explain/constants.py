"""The terms of constants: a number, a pattern such as eye(n), or else a symbol for the user's data."""

from __future__ import annotations

import ast
from collections import Counter
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, evaluate
from . import arrays
from .algebra import (
    add,
    apply,
    broadcast,
    power,
    scale,
    truth,
)
from .lengths import Outline
from .terms import Length, Term, as_term, make, number, symbol


def pattern(content: tuple[Any, ...], shape: Shape, dtype: np.dtype[Any]) -> Term | None:
    """The term of an outline's content, unless that is an array like no other."""
    (kind, *values), logical = content, dtype.kind == "b"
    if kind == "full":
        (value,) = values
        return broadcast(value if isinstance(value, Term) else (truth if logical else number)(value), shape)
    if kind == "arange" and not logical:
        return make("arange", (), None, shape)
    if kind == "edge":
        true_first, edge = values
        return apply(
            "less" if true_first else "greater_equal", make("arange", (), None, shape), as_term(edge)
        )
    if kind != "bands":
        return None
    below, on, above = map(float, values)
    eye, tri = (make(head, (), False, shape) for head in ("eye", "tri"))
    bands = add(scale(below - above, tri), scale(on - below, eye), number(above))
    if not logical:
        return bands
    return make(bands.head, (), True, shape) if bands in (eye, tri) else apply("greater", bands, number(0))


class Constants:
    """`values` has what each symbol holds; `rounds`, the round of a loop in which an entry was read."""

    def __init__(self) -> None:
        self.values: dict[Term, Any] = {}
        self.rounds: dict[Term, int] = {}
        self._symbols: dict[Any, Term] = {}
        self._counts = Counter[str]()

    def term(self, node: Node, name: str, outline: Outline) -> Term:
        shape, _, content = outline
        if not shape and type(content[1]) in (int, float):
            return self._scalar(content[1], name)
        by_name = name.isidentifier() and shape and not any(isinstance(n, Length) for n in shape)
        if not by_name and (found := pattern(content, shape, node.dtype)):
            return found
        if name.endswith(".T") and len(shape) == 2:
            return arrays.transpose(self.symbol(name.removesuffix(".T"), evaluate(node).T))
        return self.symbol(name or "c", evaluate(node))

    def _scalar(self, value: float, name: str) -> Term:
        if "[" in name and isinstance(value, float):  # an entry of captured data, read in a loop perhaps
            return self.symbol(name, value, indexed=True)
        if not value or not (found := _monomial(name)):
            return number(value)
        coefficient, letter, p = found
        own = value if name == letter else float(f"{(value / coefficient) ** p:.15g}")
        return scale(coefficient, power(self.symbol(letter, int(own) if own % 1 == 0 else own), p))

    def symbol(self, name: str, value: Any, indexed: bool = False) -> Term:
        array = np.asarray(value)
        key = name, array.shape, array.dtype, array.tobytes(), indexed and self._counts[name]
        if key not in self._symbols:
            found = self._symbols[key] = symbol(name, array.shape)
            self.values[found] = value
            if indexed:
                self.rounds[found] = self._counts[name]
                self._counts[name] += 1
        return self._symbols[key]


def _monomial(text: str) -> tuple[float, str, int] | None:
    """Python has worked out `lam / 2` before we see it. This reads its text as (1/2, "lam", 1)."""

    def read(item: ast.expr) -> tuple[float, list[tuple[str, int]]]:
        match item:
            case ast.Name(name):
                return 1, [(name, 1)]
            case ast.Attribute():
                return 1, [(ast.unparse(item), 1)]
            case ast.Constant(int() | float() as value) if value:
                return value, []
            case ast.UnaryOp(ast.USub(), operand):
                coefficient, letters = read(operand)
                return -coefficient, letters
            case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
                (a, first), (b, second) = read(left), read(right)
                p = 1 if isinstance(op, ast.Mult) else -1
                return a * b**p, first + [(name, own * p) for name, own in second]
        raise SyntaxError

    try:
        coefficient, letters = read(ast.parse(text, mode="eval").body)
    except SyntaxError:
        return None
    return (coefficient, *letters[0]) if len(letters) == 1 and "np." not in text else None
