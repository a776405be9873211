"""Write terms as LaTeX. Whatever the user has named stays text."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from ..core.op import Op
from .notation import Notation
from .repeats import Run, mark
from .spelling import ATOM, LOOSE, POWER, PRODUCT, SIGN, SUM, Text
from .terms import Number, Term

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega "
    "Gamma Delta Theta Lambda Sigma Phi Psi Omega"
)
_LETTERS = {name: name for name in _GREEK.split()} | {"lam": "lambda", "lambda_": "lambda", "eps": "epsilon"}
_BUILT_IN = {"log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "max", "min"}
_RELATIONS = {
    "<=": r"\le",
    ">=": r"\ge",
    "==": "=",
    "!=": r"\ne",
    "&": r"\wedge",
    "|": r"\vee",
    "%": r"\bmod",
}
_SPECIAL = {
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
    " ": r"\ ",
    "`": "'",
    "<": r"\lt ",
    ">": r"\gt ",
}


def escaped(text: str) -> str:
    """Any text, safe inside mathematics."""
    return "".join("\\" + c if c in "#$%&_{}" else _SPECIAL.get(c, c) for c in re.sub(r"\s", " ", text))


def powers_of_ten(text: str) -> str:
    return re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", text)


def letter(name: str) -> str:
    if name in _LETTERS:
        return "\\" + _LETTERS[name]
    if found := re.fullmatch(r"([A-Za-z]+)(?:_?(\d+)|\[(\d+)\]|\['(\w+)'\])", name):
        return f"{letter(found[1])}_{{{found[2] or found[3] or letter(found[4])}}}"
    return name if len(name) == 1 and name.isalpha() else rf"\mathrm{{{escaped(name)}}}"


class Latex(Notation):
    times, entrywise = r" \cdot ", r" \odot "

    def name(self, name: str, turn: int | None = None) -> str:
        return letter(name) if turn is None else f"{{{letter(name)}}}_{{{mark(turn)}}}"

    def bracket(self, text: str) -> str:
        return rf"\left({text}\right)"

    def function(self, name: str, *args: str) -> Text:
        head = "\\" + name if name in _BUILT_IN else rf"\operatorname{{{escaped(name)}}}"
        texts = [re.sub(r"^([a-z]+)=(.*)", lambda m: rf"\mathrm{{{escaped(m[0])}}}", arg) for arg in args]
        return Text(head + self.bracket(", ".join(texts)))

    def literal(self, value: Number) -> Text:
        if isinstance(value, Fraction) and value.denominator == 1 or isinstance(value, complex):
            return super().literal(value)
        if isinstance(value, Fraction) and 10**6 % value.denominator:
            text = rf"\frac{{{abs(value.numerator)}}}{{{value.denominator}}}"
        else:
            text = powers_of_ten(f"{abs(float(value)):.6g}")
            text = {math.inf: r"\infty", math.pi: r"\pi"}.get(abs(value), text)
        return Text("-" * (value < 0) + text, SIGN if value < 0 or "\\" in text else ATOM)

    def raised(self, base: Term, p: Number) -> Text:
        if p == 0.5:
            return Text(rf"\sqrt{{{self.of(base)}}}", POWER)
        return Text(f"{{{self.of(base, ATOM)}}}^{{{self.literal(p).text}}}", POWER)

    def quotient(self, coefficient: Number, above: list[Text], under: list[Text], times: str) -> Text:
        def line(texts: list[Text]) -> str:
            if len(texts) == 1:
                return texts[0].text
            first, *rest = (self.at(text, SIGN) for text in texts)
            juxtaposed = first.isdigit() and not rest[0][0].isdigit()
            return first + (r" \, " if juxtaposed else times) + times.join(rest)

        top = line([self.literal(coefficient), *above] if coefficient != 1 or not above else above)
        return Text(rf"\frac{{{top}}}{{{line(under)}}}", POWER) if under else Text(top, PRODUCT)

    def choice(self, condition: Term, a: str, b: str) -> Text:
        cases = rf"{a} & \text{{if }} {self.of(condition)} \\ {b} & \text{{otherwise}}"
        return Text(rf"\begin{{cases}} {cases} \end{{cases}}", PRODUCT)

    def reduction(self, name: str, x: Term, axis: tuple[int, ...], keepdims: bool) -> Text:
        along = "" if len(axis) == len(x.shape) else rf"_{{\mathrm{{axis}}\ {', '.join(map(str, axis))}}}"
        if name == "linalg.norm":
            return Text(rf"\left\|{self.of(x)}\right\|{along}")
        head = r"\sum" if name == "sum" else rf"\operatorname{{{escaped(name)}}}"
        return Text(head + along + self.bracket(self.of(x)), PRODUCT if name == "sum" else ATOM)

    def series(self, run: Run) -> str:
        rounds = run.rounds or range(1)
        return rf"\sum_{{{self.counter}={min(rounds)}}}^{{{max(rounds)}}} {run.lines[0]}"

    def subscript(self, base: str, items: list[str]) -> Text:
        texts = [r"\ast" if item == "None" else item for item in items]
        return Text(f"{{{base}}}_{{{', '.join(texts)}}}")

    def _place(self, key: Any, arrays: Sequence[Term]) -> str:
        return rf"\left[{', '.join(self.items(key, arrays))}\right]"

    def comprehension(self, item: str, rounds: range) -> str:
        return rf"{item} \text{{ for }} {self.counter} = {rounds[0]}, \dots, {rounds[-1]}"

    def padded(self, vector: str, first: bool) -> Text:
        return Text(rf"\left[0, {vector}\right]" if first else rf"\left[{vector}, 0\right]")

    def _eye(self, term: Term) -> Text:
        return Text(r"\mathrm{I}")

    def _step(self, term: Term, x: Term) -> Text:
        return self.function("H", self.of(x))

    def _matmul(self, term: Term, a: Term, b: Term) -> Text:
        left = self.of(a, PRODUCT if a.head == "matmul" else POWER)
        left = f"{{{self.of(a, ATOM)}}}^\\top" if len(a.shape) == 1 else left
        return Text(rf"{left} \, {self.of(b, POWER)}", PRODUCT)

    def _transpose(self, term: Term, x: Term) -> Text:
        if len(x.shape) == 2:
            return Text(rf"{{{self.of(x, ATOM)}}}^\top", POWER)
        return self.function("transpose", self.of(x), str(term.data))

    def _stack(self, term: Term, *parts: Term) -> Text:
        return (
            Text(rf"\left{self.listing(parts)[:-1]}\right]")
            if not term.data
            else super()._stack(term, *parts)
        )

    def filled(self, op: Op, formula: str, args: Sequence[Term], settings: dict[str, Any]) -> Text:
        if op.latex is not None:
            raised = op.latex.startswith("{{{0}}}^")
            texts = [self.of(arg, ATOM if raised and not k else LOOSE) for k, arg in enumerate(args)]
            return Text(op.latex.format(*texts, **settings), POWER if "^" in op.latex else ATOM)
        if found := re.fullmatch(r"\{0\} (\S+) \{1\}", formula):
            level = SUM if set(found[1]) <= set("<>=!") else PRODUCT
            relation = _RELATIONS.get(found[1], found[1] if level == SUM else escaped(found[1]))
            return Text(f"{self.of(args[0], level)} {relation} {self.of(args[1], level)}", LOOSE)
        if formula == "~{0}":
            return Text(rf"\neg {self.of(args[0], ATOM)}", SIGN)
        name = found[1] if (found := re.match(r"[\w.]*\.(\w+)\(.*\)$", formula)) else op.name
        if name == "inv":
            return Text(f"{{{self.of(args[0], ATOM)}}}^{{-1}}", POWER)
        extra = (f"{key}={value}" for key, value in settings.items() if f"{{{key}" in formula)
        return self.function(name, *map(self.of, args), *extra)
