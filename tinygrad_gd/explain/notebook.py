"""The two passes as Markdown with typeset mathematics, for a notebook.

Each step is an equation of its own. MathJax refuses one of over 5 kB, and KaTeX one of over 1,000 macros.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..core.graph import Value
from ..viz.entries import Entry, Step
from ..viz.summaries import summary
from .latex import Latex, escaped, letter, powers_of_ten
from .lengths import outline
from .operations import operation
from .repeats import unmarked
from .rules import is_literal, local, rule
from .spelling import ATOM, LOOSE, PRODUCT, Text
from .steps import Card, Passes, is_computed
from .terms import number, symbol


def as_markdown(passes: Passes, formula: Sequence[str]) -> str:
    """`formula` has the rows of an `aligned` environment."""
    typeset = _Typeset(passes)
    sections = {
        "Forward pass": map(typeset.card, passes.forward),
        "Backward pass": map(typeset.card, passes.backward),
        "Gradient": typeset.results(),
        "Formula": formula,
    }
    paragraphs = []
    for title, rows in sections.items():
        paragraphs += [f"**{title}**", *(rf"$\begin{{aligned}} {row} \end{{aligned}}$" for row in rows)]
    return "\n\n".join(paragraphs)


def _numbers(value: Value) -> str:
    return powers_of_ten(summary(value, most=3)).replace("…", r"\dots")


class _Typeset:
    def __init__(self, passes: Passes) -> None:
        self.passes, self.labels, self.cost = passes, passes.labels, passes.story.cost

    def card(self, card: Card) -> str:
        if isinstance(card.item, Entry):
            return self._value(card.item)
        if isinstance(card.item, Step):
            return self._step(card.item)
        return rf"\vdots \quad \mathrm{{{escaped(card.title.strip('… '))}}}"

    def results(self) -> Iterator[str]:
        for entry in self.passes.story.parameters:
            yield f"{self._derivative(self.cost, entry)} = {_numbers(entry.grad)}"

    def _label(self, entry: Entry, depth: int = 6) -> Text:
        """Its name, else the expression that made it."""
        if entry in self.labels.names:
            name = unmarked(Latex().name(self.labels.names[entry], entry.turn or None))
            return Text(name, LOOSE if self.labels.is_compound(entry) else ATOM)  # a constant may be 1 - a
        if not entry.inputs:
            return Text(_numbers(entry.value))
        return self._expression(entry, depth - 1) if depth else Text(letter(self.labels[entry]), LOOSE)

    def _expression(self, entry: Entry, depth: int = 6) -> Text:
        if len(entry.inputs) > 8:
            return Text(letter(self.labels.formula(entry)))
        notation, args = Latex(), []
        for source in entry.inputs:
            args.append(number(source.value + 0) if is_literal(source) else symbol("input", source.shape))
            if args[-1].name:
                notation.written[args[-1]] = self._label(source, depth)
        shape, settings, _ = outline(entry.node)
        term = operation(entry.node, args, shape, settings)
        return Text(notation.inline(term), notation.written[term].level)

    def _value(self, entry: Entry) -> str:
        sides = [f"{{{self._label(entry).text}}}", _numbers(self.passes.value(entry))]
        if entry in self.labels.names and is_computed(entry):
            sides.insert(1, self._expression(entry).text)
        notes = [f"shape {entry.shape}"] if entry.shape else []
        notes += [f"line {entry.line.number}"] if entry.line and entry.inputs else []
        return " = ".join(sides) + (rf" \qquad \text{{{', '.join(notes)}}}" if notes else "")

    def _derivative(self, of: Entry, by: Entry) -> str:
        above, under = (Latex().at(self._label(entry), PRODUCT + 1) for entry in (of, by))
        return rf"\frac{{\partial\, {above}}}{{\partial\, {under}}}"

    def _step(self, step: Step) -> str:
        """One use of the chain rule: in symbols, and then in numbers."""
        upstream = self._derivative(self.cost, step.entry)
        written = rule(step, Latex(), lambda entry: self._label(entry) if entry else Text(upstream))
        product = _numbers(step.product)
        if step.local is None:
            symbols, numbers = written or rf"{upstream} \text{{ passed back}}", product
        else:
            symbols = rf"{upstream} \times {self._derivative(step.entry, step.source)}"
            slope = _numbers(local(step))
            slope = Latex().bracket(slope) if slope.startswith("-") else slope
            if re.search("[a-zA-Z]", written.replace("frac", "")):  # it says more than the number does
                slope = rf"\underbrace{{{slope}}}_{{{written}}}"
            numbers = rf"{_numbers(step.upstream)} \times {slope} = {product}"
        count = len(step.source.arrivals)
        if step.summed:
            numbers += rf" \xrightarrow{{\text{{sum}}}} {_numbers(step.contribution)}"
        if count > 1:
            so_far = "in all" if step.arrival == count else "so far"
            numbers += rf", \quad {_numbers(step.total)} \text{{ {so_far}}}"
        adds = "=" if count == 1 and not step.summed else r"\mathrel{+}="
        joint = r" \\ &\quad " if len(summary(step.product)) > 12 else r" \; : \; "
        return f"{self._derivative(self.cost, step.source)} &{adds} {symbols}{joint}{numbers}"
