"""Write terms in NumPy's notation. `latex` changes the spelling and keeps the structure."""

from __future__ import annotations

import ast
import functools
import math
import re
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from ..core.op import Op
from ..errors import name_of
from ..ops.indexing import ARRAY, Key
from ..ops.opaque import OPAQUE, with_arrays
from ..ops.reductions import Reduction
from .algebra import factors, plain_sum, product, scale, summands
from .arrays import WHOLE, count
from .repeats import Run, mark, pattern, range_text, runs, unmarked
from .terms import Length, Number, Term, below, op_of

# How tightly a piece of text holds together. An operand that is looser than its place needs gets brackets.
LOOSE, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)
_LEVELS = {ast.Add: SUM, ast.Sub: SUM, ast.Mult: PRODUCT, ast.Div: PRODUCT, ast.Pow: POWER}


class Text(NamedTuple):
    text: str
    level: int = ATOM


class _Verbatim(str):
    __repr__ = str.__str__


def template(op: Op) -> str | None:
    """An op's `formula`; by default, the NumPy or SciPy function that it is."""
    for module in ("numpy", "numpy.linalg", "numpy.fft", "scipy.special", "scipy.linalg"):
        if op.formula is None and getattr(sys.modules.get(module), op.name, None) is op.compute:
            return f"{module.replace('numpy', 'np').replace('scipy.special', 'special')}.{op.name}"
    return op.formula


@functools.lru_cache(256)
def _binding(formula: str) -> tuple[int, set[int]]:
    """The level of a template, and the holes in it that stand next to an operator."""
    tree = ast.parse(re.sub(r"\{(\w+)[^{}]*\}", r"_\1", formula), mode="eval").body
    tight = {
        int(child.id[1:])
        for parent in ast.walk(tree)
        if not isinstance(parent, ast.Call | ast.Tuple | ast.List | ast.keyword)
        for child in ast.iter_child_nodes(parent)
        if isinstance(child, ast.Name) and child.id[1:].isdigit()
    }
    if isinstance(tree, ast.BinOp):
        return _LEVELS.get(type(tree.op), LOOSE), tight
    return {ast.UnaryOp: SIGN, ast.Compare: LOOSE, ast.IfExp: LOOSE}.get(type(tree), ATOM), tight


class Notation:
    """Writes one term, given how its parts are written. With `code`, the text is Python that runs."""

    times, counter = " * ", "t"

    def __init__(self, code: bool = False) -> None:
        self.code, self.np = code, "np." if code else ""
        self.written: dict[Term, Text] = {}
        self.abbreviated: set[Term] = set()  # written as a name, though the user gave them none
        self.helpers: dict[str, Any] = {}  # the functions that the text calls, other than NumPy's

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

    # The spelling.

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

    def quotient(self, coefficient: Number, above: list[Text], under: list[Text]) -> Text:
        texts = [self.at(text, SIGN if above[1:] or coefficient != 1 else PRODUCT) for text in above]
        top = self.times.join(texts)
        if coefficient != 1 or not above:
            top = self.at(self.literal(coefficient), SIGN) + ("*" + top if above else "")
        if under:
            bottom = self.times.join(self.at(text, POWER) for text in under)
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

    # The structure.

    def _number(self, term: Term) -> Text:
        return self.literal(term.data)

    def _truth(self, term: Term) -> Text:
        return Text(f"{self.np}{term.data}{'_' * self.code}")

    def _add(self, term: Term, *parts: Term) -> Text:
        groups: dict[Any, list[Term]] = {}  # a / 2 + b / 2 = (a + b) / 2
        for part in parts:
            size = abs(factors(part)[0])
            alone = size == 1 or part.name or not part.args or parts[5:] or part in self.abbreviated
            groups.setdefault(part if alone else size, []).append(part)
        signed = []
        for size, group in groups.items():
            if len(group) == 1:
                signed.append(self._signed(group[0]))
            else:
                sign = -1 if factors(group[0])[0].real < 0 else 1
                inner = self._joined([self._signed(scale(sign / size, part)) for part in group])
                signed.append((sign < 0, self._fraction(size, [inner], []).text))
        return self._joined(self._in_series(signed) if parts[5:] else signed)

    def _is_spelled_out(self, term: Term) -> bool:
        return not term.name and term not in self.abbreviated

    def _negated(self, part: Term) -> Term:
        coefficient, powers = factors(part) if self._is_spelled_out(part) else (1, {part: 1})
        return product(-coefficient, powers)

    def _signed(self, part: Term) -> tuple[bool, str]:
        negative = factors(part)[0].real < 0 and self._is_spelled_out(part)
        return negative, self.of(self._negated(part) if negative else part, PRODUCT)

    def _joined(self, signed: list[tuple[bool, str]]) -> Text:
        first = next((k for k, (negative, _) in enumerate(signed) if not negative), 0)
        signed = [signed[first], *signed[:first], *signed[first + 1 :]]
        rest = "".join(f" {'-' if negative else '+'} {text}" for negative, text in signed[1:])
        return Text("-" * signed[0][0] + signed[0][1] + rest, SUM)

    def _in_series(self, signed: list[tuple[bool, str]]) -> list[tuple[bool, str]]:
        alike: dict[tuple[bool, str], list[str]] = {}
        for negative, text in signed:
            alike.setdefault((negative, pattern(text)), []).append(text)
        return [
            (negative, self.series(run) if run.rounds else run.lines[0])
            for (negative, _), texts in alike.items()
            for run in runs(texts, self.counter, 1)
        ]

    def _multiply(self, term: Term, *bases: Term) -> Text:
        coefficient, powers = factors(term)
        for base in bases:
            if base.head == "gate" and powers[base] == 1 and not base.name:
                rest = product(coefficient, {other: p for other, p in powers.items() if other is not base})
                return self.choice(base.args[0], self.of(rest), "0")
        means: dict[Term, Text] = {}
        for base in bases:  # a sum over its count is a mean
            if base.head == "sum" and self._is_spelled_out(base):
                p, (n, letters) = powers[base], factors(count(base.args[0].shape, base.data[0]))
                divides = n == 1 or (isinstance(coefficient, Fraction) and coefficient.denominator % n == 0)
                if p == 1 and divides and (letters or n > 2) and all(powers.get(k, 0) < 0 for k in letters):
                    coefficient *= n
                    powers |= {k: powers[k] + own for k, own in letters.items()}
                    means[base] = self.reduction("mean", base.args[0], *base.data)
        above, under = list[Text](), list[Text]()
        for base in sorted(bases, key=lambda b: (bool(b.shape), bool(b.shape) == (b.head == "symbol"))):
            if p := powers[base]:
                plain = means.get(base) or self.written.get(base) or self.write(base)
                (above if p > 0 else under).append(plain if abs(p) == 1 else self.raised(base, abs(p)))
        text = self._fraction(-coefficient if coefficient.real < 0 else coefficient, above, under)
        return Text("-" + self.at(text, PRODUCT), PRODUCT) if coefficient.real < 0 else text

    def _fraction(self, coefficient: Number, above: list[Text], under: list[Text]) -> Text:
        if (isinstance(coefficient, Fraction) and (q := coefficient.denominator) > 1) and (
            10**6 % q or (coefficient.numerator == 1 and q != 10) or (q <= 8 and under)
        ):
            coefficient, under = coefficient * q, [self.literal(Fraction(q)), *under]
        if coefficient == 1 and len(above) == 1 and not under:
            return above[0]
        return self.quotient(coefficient, above, under)

    def _gate(self, term: Term, condition: Term) -> Text:
        return self.choice(condition, "1", "0")

    def _step(self, term: Term, x: Term) -> Text:
        return self.function("heaviside", self.of(x), "0.5")

    def _sum(self, term: Term, x: Term) -> Text:
        return self.reduction("sum", x, *term.data)

    def _matmul(self, term: Term, a: Term, b: Term) -> Text:
        return Text(f"{self.of(a, PRODUCT if a.head == 'matmul' else POWER)} @ {self.of(b, POWER)}", PRODUCT)

    def _transpose(self, term: Term, x: Term) -> Text:
        if term.data == tuple(range(len(x.shape)))[::-1]:
            return Text(f"{self.of(x, ATOM)}.T")
        return self.function("transpose", self.of(x), str(term.data))

    def _broadcast(self, term: Term, x: Term) -> Text:
        if x.head == "number" and x.data == 0 and not self.code:  # np.zeros is float, and can't index
            return self.function("zeros", _shape(term))
        if not x.shape:
            return self.function("full", _shape(term), self.of(x))
        return self.function("broadcast_to", self.of(x), _shape(term))

    def _reshape(self, term: Term, x: Term) -> Text:
        if repr([n for n in term.shape if n != 1]) == repr(list(x.shape)):
            return self.subscript(self.of(x, ATOM), ["None" if n == 1 else ":" for n in term.shape])
        if len(term.shape) == 1:
            return self.function("ravel", self.of(x))
        return self.function("reshape", self.of(x), _shape(term))

    def _arange(self, term: Term) -> Text:
        return self.function("arange", _shape(term))

    def _shaped(self, term: Term, x: Term) -> Text:
        return Text(f"{self.function('shape', self.of(x)).text} == {term.data}", LOOSE)

    def _eye(self, term: Term) -> Text:
        return self.function("eye", repr(term.shape[0]))

    def _stack(self, term: Term, *parts: Term) -> Text:
        if term.data == 0:
            return self.function("array", self.listing(parts))
        return self.function("stack", self.listing(parts), f"axis={term.data}")

    def _concatenate(self, term: Term, *parts: Term) -> Text:
        return self.function("concatenate", self.listing(parts), *[f"axis={term.data}"] * bool(term.data))

    def items(self, key: Key, arrays: Sequence[Term]) -> list[str]:
        def end(k: int | None) -> str:
            return "" if k is None else repr(k) if isinstance(k, Length) else mark(k)

        rest = map(self.of, arrays)
        texts = [
            f"{end(k.start)}:{end(k.stop)}" + (f":{k.step}" if k.step else "")
            if type(k) is slice
            else next(rest)
            if k == ARRAY
            else end(k) or "None"
            for k in key
        ]
        while len(texts) > 1 and key[len(texts) - 1] == WHOLE:
            texts.pop()
        return texts

    def _index(self, term: Term, x: Term, *arrays: Term) -> Text:
        return self.subscript(self.of(x, ATOM), self.items(term.data, arrays))

    def _scatter(self, term: Term, values: Term, *arrays: Term) -> Text:
        plain = values.args[0] if values.head == "broadcast" and values not in self.abbreviated else values
        return self.helper("scatter", None, self.of(plain), self._place(term.data, arrays), _shape(term))

    def _put(self, term: Term, x: Term, values: Term, *arrays: Term) -> Text:
        return self.helper("replaced", None, self.of(x), self._place(term.data, arrays), self.of(values))

    def _place(self, key: Key, arrays: Sequence[Term]) -> str:
        items = self.items(key, arrays)
        if any(type(k) is slice for k in key[: len(items)]):
            return self.subscript(self.np + "s_", items).text
        return items[0] if len(items) == 1 else self.bracket(", ".join(items))

    def helper(self, name: str, function: Any, *args: str) -> Text:
        while self.helpers.setdefault(name, function) is not function:  # two of the user's ops share a name
            name += "_"
        return Text(self.function(name, *args).text.removeprefix(self.np))

    def _call(self, term: Term, *args: Term) -> Text:
        op, settings = term.data
        formula = template(op)
        if op is OPAQUE:
            return self._opaque(args, **settings)
        if op.name == "where":
            return self.choice(args[0], self.of(args[1]), self.of(args[2]))
        if isinstance(op, Reduction) and (found := re.match(r"np\.([\w.]+)\(\{0\}, axis", formula or "")):
            return self.reduction(found[1], args[0], **settings)
        if formula is not None and "{" in formula:
            return self.filled(op, formula, args, settings)
        texts = [*map(self.of, args), *(f"{key}={value!r}" for key, value in settings.items())]
        if formula is None:
            return self.helper(re.sub(r"\W", "_", op.name), op, *texts)
        return self.qualified(formula, *texts)

    def filled(self, op: Op, formula: str, args: Sequence[Term], settings: dict[str, Any]) -> Text:
        if "(-{0})" in formula and formula.count("{0}") == 1 and self._is_spelled_out(args[0]):  # no -(-u)
            opposite = plain_sum([self._negated(part) for part in summands(args[0])])
            formula, args = formula.replace("(-{0})", "({0})"), [opposite, *args[1:]]
        level, tight = _binding(formula)
        needed = SUM if level == LOOSE and re.fullmatch(r"\{0\} [<>=!]+ \{1\}", formula) else ATOM
        formula = formula if self.code else re.sub(r"\b(np|special|linalg)\.", "", formula)
        texts = [self.of(arg, needed if k in tight else LOOSE) for k, arg in enumerate(args)]
        return Text(formula.format(*texts, **settings), level)

    def qualified(self, name: str, *args: str) -> Text:
        text = self.function(name if self.code else name.rpartition(".")[2], *args).text
        return Text(text.removeprefix(self.np))

    def _opaque(self, args: Sequence[Term], function: Any, form: Any, part: int | None) -> Text:
        given, keywords = with_arrays(form, (_Verbatim(self.of(arg)) for arg in args))
        texts = [*map(_argument, given), *(f"{key}={_argument(value)}" for key, value in keywords)]
        name = name_of(function)
        if name.startswith(("np.", "scipy.")):
            text = self.qualified(name, *texts)
        else:
            text = self.helper(re.sub(r"\W", "_", name.rpartition(".")[2]), function, *texts)
        return text if part is None else self.subscript(text.text, [str(part)])


def _argument(value: Any) -> str:
    return name_of(value).removeprefix("builtins.") if isinstance(value, type) else repr(value)


def _shape(term: Term) -> str:
    return repr(term.shape[0] if len(term.shape) == 1 else term.shape)
