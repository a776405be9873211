"""Write terms in NumPy's notation: the order of a sum, what goes under a fraction, and how ops are called."""

from __future__ import annotations

import ast
import functools
import re
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from ..core.op import Op
from ..errors import name_of
from ..ops.indexing import ARRAY, Key
from ..ops.opaque import OPAQUE, with_arrays
from ..ops.reductions import Reduction
from .algebra import factors, is_number, plain_sum, product, scale, summands
from .arrays import count
from .indexing import WHOLE
from .repeats import mark, pattern, runs
from .spelling import ATOM, LOOSE, POWER, PRODUCT, SIGN, SUM, Spelling, Text
from .terms import Length, Number, Term

_LEVELS = {ast.Add: SUM, ast.Sub: SUM, ast.Mult: PRODUCT, ast.Div: PRODUCT, ast.Pow: POWER}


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


class Notation(Spelling):
    """Has a method for each head of a term, which writes it from the texts of its args."""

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
                signed.append((sign < 0, self._fraction(size, [inner], [], self.times).text))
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
                return self._only(base.args[0], rest)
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
        for base in sorted(bases, key=_place_in_product):
            if p := powers[base]:
                plain = means.get(base) or self.written.get(base) or self.write(base)
                (above if p > 0 else under).append(plain if abs(p) == 1 else self.raised(base, abs(p)))
        times = self.entrywise if sum(bool(base.shape) for base in bases) > 1 else self.times
        text = self._fraction(-coefficient if coefficient.real < 0 else coefficient, above, under, times)
        return Text("-" + self.at(text, PRODUCT), PRODUCT) if coefficient.real < 0 else text

    def _fraction(self, coefficient: Number, above: list[Text], under: list[Text], times: str) -> Text:
        q = coefficient.denominator if isinstance(coefficient, Fraction) else 1
        # Divide by q where a decimal would not end, or would be odd: x / 2 and 3*x / (4 * m), but 0.1*x.
        if q > 1 and (10**6 % q or (coefficient.numerator == 1 and q != 10) or (q <= 8 and under)):
            coefficient, under = coefficient * q, [self.literal(Fraction(q)), *under]
        if coefficient == 1 and len(above) == 1 and not under:
            return above[0]
        return self.quotient(coefficient, above, under, times)

    def _gate(self, term: Term, condition: Term) -> Text:
        return self.choice(condition, "1", "0")

    def _only(self, condition: Term, x: Term) -> Text:
        """where(condition, x, 0)."""
        if condition.head == "tri" and x.shape == condition.shape:
            return self.function("tril", self.of(x))
        if condition.head == "eye" and x.shape == condition.shape[1:]:
            return self.function("diag", self.of(x))
        return self.choice(condition, self.of(x), "0")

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
        if not term.shape:
            return self.subscript(self.of(x, ATOM), ["0"] * len(x.shape))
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
        return self.function(term.head, repr(term.shape[0]), *["dtype=bool"] * term.data)

    _tri = _eye

    def _diag(self, term: Term, x: Term) -> Text:
        return self.function("diag", self.of(x))

    def _mask(self, term: Term, mask: Term) -> Text:
        return self.written.get(mask) or self.write(mask)

    def _count(self, term: Term, mask: Term) -> Text:
        return self.function("count_nonzero", self.of(mask))

    def _selection(self, term: Term, mask: Term) -> Text:
        if term.data is None or len(mask.shape) == 1:
            return self.function("flatnonzero", self.of(mask))
        return self.subscript(self.function("nonzero", self.of(mask)).text, [str(term.data)])

    def _stack(self, term: Term, *parts: Term) -> Text:
        if term.data == 0:
            return self.function("array", self.listing(parts))
        return self.function("stack", self.listing(parts), f"axis={term.data}")

    def _concatenate(self, term: Term, *parts: Term) -> Text:
        return self.function("concatenate", self.listing(parts), *[f"axis={term.data}"] * bool(term.data))

    def items(self, key: Key, arrays: Sequence[Term]) -> list[str]:
        rest = map(self.of, arrays)
        texts = [next(rest) if k == ARRAY else _item(k) for k in key]
        while len(texts) > 1 and key[len(texts) - 1] == WHOLE:
            texts.pop()
        return texts

    def _index(self, term: Term, x: Term, *arrays: Term) -> Text:
        return self.subscript(self.of(x, ATOM), self.items(term.data, arrays))

    def _scatter(self, term: Term, values: Term, *arrays: Term) -> Text:
        if repr(term.data) in map(repr, [(slice(1, None),), (slice(None, -1),)]):
            return self.padded(self.of(values), first=term.data[0].start == 1)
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

    def _solver(self, term: Term, *args: Term) -> Text:
        op, recipe = term.data
        name, _ = self.solvers.setdefault(
            id(recipe), (f"{recipe.problem.name}_{len(self.solvers) + 1}", recipe)
        )
        return self.qualified(name + op.removeprefix("solver"), *map(self.of, args))

    def _call(self, term: Term, *args: Term) -> Text:
        op, settings = term.data
        formula = template(op)
        if op is OPAQUE:
            return self._opaque(args, **settings)
        if op.name == "where":
            if is_number(args[2], 0):
                return self._only(args[0], args[1])
            return self.choice(args[0], self.of(args[1]), self.of(args[2]))
        if op.name == "diagonal" and len(term.shape) == 1:
            return self.function("diag", self.of(args[0]))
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
        keywords = [(key, value) for key, value in keywords if self.code or key != "kind"]  # of a sort
        texts = [*map(_argument, given), *(f"{key}={_argument(value)}" for key, value in keywords)]
        name = name_of(function)
        if name.startswith(("np.", "scipy.")):
            text = self.qualified(name, *texts)
        else:
            text = self.helper(re.sub(r"\W", "_", name.rpartition(".")[2]), function, *texts)
        return text if part is None else self.subscript(text.text, [str(part)])


def _place_in_product(factor: Term) -> int:
    """Scalars before arrays, as in a * sum(x) * exp(r) * x."""
    letter = factor.head == "symbol"
    return 2 + letter if factor.shape else int(not letter)


def _item(k: Any) -> str:
    if type(k) is slice:
        ends = ("" if end is None else _item(end) for end in (k.start, k.stop))
        return ":".join(ends) + (f":{k.step}" if k.step else "")
    return repr(k) if k is None or isinstance(k, Length) else mark(k)


def _argument(value: Any) -> str:
    return name_of(value).removeprefix("builtins.") if isinstance(value, type) else repr(value)


def _shape(term: Term) -> str:
    return repr(term.shape[0] if len(term.shape) == 1 else term.shape)
