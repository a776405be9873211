"""The two passes in words: each node's value, then each use of the chain rule, with its numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.graph import Value
from ..errors import Line
from ..viz.entries import Entry, Step
from ..viz.folding import Fold, fold
from ..viz.story import Story
from ..viz.summaries import shorten, summary
from .labels import Labels
from .notation import Notation
from .rules import local, rule
from .spelling import ATOM, LOOSE, Text


class Row(NamedTuple):
    """`formula = value`, of which either may be missing."""

    role: str  # "upstream", "× local", "= contribution", ...
    formula: str
    value: str

    @property
    def text(self) -> str:
        return " = ".join(filter(None, [self.formula, self.value]))


class Card(NamedTuple):
    """One step of either pass."""

    title: str
    rows: list[Row]
    line: Line | None = None
    item: Entry | Step | None = None  # None for the rounds of a loop that were folded away


def shown(value: Value) -> str:
    return summary(value) + (f", shape {np.shape(value)}" if np.size(value) > 4 else "")


class Passes:
    """The cards of the `forward` and the `backward` pass. The middle rounds of a long loop are folded."""

    def __init__(self, story: Story) -> None:
        entries = fold([e for e in story.entries if e.kind != "constant" or e.name or e.shape])
        steps = fold(story.steps)
        told = [item.entry if isinstance(item, Step) else item for item in (*entries, *steps)]
        self.story, self.labels = story, Labels(story, (e for e in told if isinstance(e, Entry)))
        self.forward = [_folded(e) if isinstance(e, Fold) else self._value(e) for e in entries]
        self.backward = [_folded(s) if isinstance(s, Fold) else self._chain_rule(s) for s in steps]
        self.start = f"Start from {self.gradient(story.cost)} = 1"

    def gradient(self, entry: Entry) -> str:
        return self.labels.partial(self.story.cost, entry)

    def value(self, entry: Entry) -> Value:
        return self.story.value if entry is self.story.cost else entry.value

    def results(self) -> list[str]:
        lines = [f"{self.gradient(entry)} = {shown(entry.grad)}" for entry in self.story.parameters]
        note = "The cost and these come from an equal formula that is more accurate than the one typed."
        return [*lines, note] if self.story.stabilised else lines

    def _value(self, entry: Entry) -> Card:
        labels, value, named = self.labels, shown(self.value(entry)), entry in self.labels.names
        if not is_computed(entry):
            return Card(labels[entry] if named else "unnamed", [Row(entry.kind, "", value)], None, entry)
        formula = labels.formula(entry)
        row = Row("cost" if entry.kind == "cost" else "value", formula if named else "", value)
        return Card(labels[entry] if named else formula, [row], entry.line, entry)

    def _chain_rule(self, step: Step) -> Card:
        title = f"Step {step.index + 1}: from {self.labels[step.entry]} back to {self.labels[step.source]}"
        return Card(title, [*self._contribution(step), self._total(step)], step.entry.line, step)

    def _contribution(self, step: Step) -> Iterator[Row]:
        labels, entry, written = self.labels, step.entry, rule(step, Notation(), self._spelling)
        if entry in labels.names:
            yield Row("forward", f"{labels[entry]} = {labels.formula(entry)}", "")
        yield Row("upstream", self.gradient(entry), shown(step.upstream))
        if step.local is None:
            yield Row("contribution", written or f"upstream through {entry.op}", shown(step.product))
        else:
            value = shown(local(step))
            formula = "" if written in ("", value) else f" = {written}"
            yield Row("× local", labels.partial(entry, step.source) + formula, value)
            yield Row("= contribution", _multiplication(step), shown(step.product))
        if step.summed:
            axis = step.summed if step.summed[1:] else step.summed[0]
            reason = f"{labels[step.source]} was broadcast: sum(contribution, axis={axis})"
            yield Row("summed", reason, shown(step.contribution))

    def _total(self, step: Step) -> Row:
        gradient, count = self.gradient(step.source), len(step.source.arrivals)
        if step.arrival < count:
            return Row(f"{step.arrival:,} of {count:,}", f"{gradient} so far", shown(step.total))
        role = "so" if count == 1 else f"add up all {count:,}"
        return Row(role, gradient + _addition(step.source), shown(step.total))

    def _spelling(self, entry: Entry | None) -> Text:
        if entry is None:
            return Text("upstream")
        return Text(self.labels[entry], LOOSE if self.labels.is_compound(entry) else ATOM)


def is_computed(entry: Entry) -> bool:
    return entry.kind in ("inner", "cost") and bool(entry.inputs)


def _folded(stretch: Fold[Entry] | Fold[Step]) -> Card:
    numbers = sorted({line.number for line in stretch.lines})
    where = f" on line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}" if numbers else ""
    return Card(f"… {len(stretch.items):,} more steps like these{where} …", [])


def _multiplication(step: Step) -> str:
    """2 × 3, where the two are single numbers."""
    if np.size(step.upstream) > 1 or np.size(local(step)) > 1 or np.size(step.product) > 1:
        return ""
    return f"{summary(step.upstream)} × {_signed(summary(local(step)))}"


def _addition(source: Entry) -> str:
    """The sum spelled out, where the contributions are few and short."""
    if not 1 < len(source.arrivals) <= 4 or np.prod(source.shape) > 2:
        return ""
    first, *rest = (summary(step.contribution) for step in source.arrivals)
    return " = " + " + ".join([first, *map(_signed, rest)])


def _signed(text: str) -> str:
    return f"({text})" if text.startswith("-") else text


def as_text(passes: Passes, formula: str) -> str:
    lines = ["Forward pass"]
    for heading, card in _with_lines(passes.forward):
        given = isinstance(card.item, Entry) and not is_computed(card.item)
        margin = f"  {card.rows[0].role:<10}" if given else "      "
        lines += [*heading, margin + " = ".join([card.title, *(row.text for row in card.rows)])]
    lines += ["", "Backward pass", f"  {passes.start}."]
    for heading, card in _with_lines(passes.backward):
        lines += ["", *heading, f"  {card.title}", *(f"      {row.role:<15} {row.text}" for row in card.rows)]
    lines += ["", "Gradient", *(f"  {line}" for line in passes.results())]
    return "\n".join([*lines, "", "Formula", *(f"  {line}" for line in formula.splitlines())])


def _with_lines(cards: list[Card]) -> Iterator[tuple[list[str], Card]]:
    """Each card, after its line of source where that is a new one."""
    last = None
    for card in cards:
        if card.line is None or card.line == last:
            yield [], card
        else:
            last = card.line
            yield [f"  line {last.number}: {shorten(last.text, 100)}".removesuffix(": ")], card
