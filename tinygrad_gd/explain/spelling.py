"""How NumPy spells names, numbers, powers and calls, and where brackets go. `latex` respells them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from .repeats import Run, mark, range_text, runs, unmarked
from .terms import Number, Term, below, op_of

# How tightly a piece of text holds together. An operand that is looser than its place needs gets brackets.
LOOSE, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)


class Text(NamedTuple):
    text: str
    level: int = ATOM


class Spelling:
    """Writes one term, given how its parts are written. With `code`, the text is Python that runs."""

    times = entrywise = " * "  # by a scalar, and of two arrays
    counter = "t"

    def __init__(self, code: bool = False) -> None:
        self.code, self.np = code, "np." if code else ""
        self.written: dict[Term, Text] = {}
        self.abbreviated: set[Term] = set()  # written as a name, though the user gave them none
        self.helpers: dict[str, Any] = {}  # the functions that the text calls, other than NumPy's
        self.solvers: dict[int, tuple[str, Any]] = {}  # the name and the recipe of each solve, by identity

    def inline(self, root: Term) -> str:
        """All of a term, down to what has a name."""
        for term in below([root], lambda term: not term.name and term not in self.written):
            if term not in self.written:
                self.written[term] = Text(self.name(term.name)) if term.name else self.write(term)
        return unmarked(self.written[root].text)

    def write(self, term: Term) -> Text:
        text: Text = getattr(self, f"_{term.head}")(term, *term.args)
        return text

    def of(self, term: Term, level: int = LOOSE) -> str:
        return self.at(self.written.get(term) or self.write(term), level)

    def at(self, text: Text, level: int) -> str:
        return text.text if text.level >= level else self.bracket(text.text)

    def name(self, name: str, turn: int | None = None) -> str:
        return name if turn is None else f"{name}[{mark(turn)}]"

    def bracket(self, text: str) -> str:
        return f"({text})"

    def function(self, name: str, *args: str) -> Text:
        return Text(f"{self.np}{name}({', '.join(args)})")

    def literal(self, value: Number) -> Text:
        if isinstance(value, Fraction) and value.denominator == 1:
            return Text(str(value), SIGN if value < 0 else ATOM)
        if isinstance(value, Fraction) and 10**6 % value.denominator:
            return Text(f"{value.numerator} / {value.denominator}", PRODUCT)
        if isinstance(value, complex):
            return Text(repr(value), SIGN)
        size = abs(float(value))
        text = repr(size) if math.isfinite(size) else self.np + repr(size)
        text = self.np + "pi" if size == math.pi else text
        return Text(f"-{text}", SIGN) if value < 0 else Text(text)

    def raised(self, base: Term, p: Number) -> Text:
        if p == 0.5:
            return self.function("sqrt", self.of(base))
        return Text(f"{self.of(base, ATOM)} ** {self.at(self.literal(p), POWER)}", POWER)

    def quotient(self, coefficient: Number, above: list[Text], under: list[Text], times: str) -> Text:
        texts = [self.at(text, SIGN if above[1:] or coefficient != 1 else PRODUCT) for text in above]
        top = times.join(texts)
        if coefficient != 1 or not above:
            top = self.at(self.literal(coefficient), SIGN) + ("*" + top if above else "")
        if under:
            bottom = times.join(self.at(text, POWER) for text in under)
            top += f" / ({bottom})" if under[1:] else f" / {bottom}"
        return Text(top, PRODUCT)

    def choice(self, condition: Term, a: str, b: str) -> Text:
        if op_of(condition) == "invert" and not condition.name:
            return self.choice(condition.args[0], b, a)
        return self.function("where", self.of(condition), a, b)

    def reduction(self, name: str, x: Term, axis: tuple[int, ...], keepdims: bool) -> Text:
        along = [] if len(axis) == len(x.shape) else [f"axis={axis[0] if len(axis) == 1 else axis}"]
        return self.function(name, self.of(x), *along, *["keepdims=True"] * keepdims)

    def series(self, run: Run) -> str:
        return f"sum({run.lines[0]} for {self.counter} in {range_text(run.rounds or range(0))})"

    def subscript(self, base: str, items: list[str]) -> Text:
        return Text(f"{base}[{', '.join(items)}]")

    def listing(self, parts: Sequence[Term]) -> str:
        found = list(runs([self.of(part) for part in parts], self.counter, 1)) if parts[5:] else []
        items = [self.comprehension(lines[0], rounds) if rounds else lines[0] for lines, rounds in found]
        return f"[{', '.join(items or map(self.of, parts))}]"

    def comprehension(self, item: str, rounds: range) -> str:
        return f"*({item} for {self.counter} in {range_text(rounds)})"

    def padded(self, vector: str, first: bool) -> Text:
        """With a zero put first, or last."""
        return self.function("concatenate", f"[[0], {vector}]" if first else f"[{vector}, [0]]")
