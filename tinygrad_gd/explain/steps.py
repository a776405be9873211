"""The two passes in words: each node's value, then each use of the chain rule, with its numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..capture.calls import placeholder
from ..core.graph import Node, Value, walk
from ..core.op import CONSTANT, Elementwise, as_node
from ..core.tensor import wrap
from ..core.trace import Trace
from ..errors import Line
from ..ops.selection import WHERE
from ..viz.entries import Entry, Step
from ..viz.folding import Fold, fold
from ..viz.story import Story
from ..viz.summaries import shorten, summary
from .algebra import broadcast, truth
from .lengths import outline
from .notation import ATOM, LOOSE, Notation, Text
from .polish import polish
from .terms import Term, number, symbol
from .translation import operation

LONGEST_RULE = 25  # words; a longer rule would hide the step rather than explain it


class Row(NamedTuple):
    """`name = formula = value`, of which any but the value may be missing."""

    role: str  # "upstream", "× local", "= contribution", ...
    formula: str
    value: str


class Card(NamedTuple):
    """One step of either pass."""

    title: str
    rows: list[Row]
    line: Line | None = None
    item: Entry | Step | None = None  # None for the rounds of a loop that were folded away


def shown(value: Value) -> str:
    return summary(value) + (f", shape {np.shape(value)}" if np.size(value) > 4 else "")


def grouped(label: str) -> str:
    return f"({label})" if " " in label and not _is_call(label) else label


def _is_call(label: str) -> bool:
    name, _, rest = label.partition("(")
    depths = np.cumsum([(c == "(") - (c == ")") for c in rest])
    return name.isidentifier() and rest.endswith(")") and bool((depths[:-1] >= 0).all())


def partial(of: Entry, by: Entry) -> str:
    return f"∂{grouped(of.label)}/∂{grouped(by.label)}"


def forward(story: Story) -> list[Card]:
    entries = [entry for entry in story.entries if entry.kind != "constant" or entry.name or entry.shape]
    return [_folded(item) if isinstance(item, Fold) else _value(story, item) for item in fold(entries)]


def _value(story: Story, entry: Entry) -> Card:
    made = entry.kind in ("inner", "cost") and entry.inputs
    name = entry.label if entry.name or made else "constant"
    value = shown(story.value if entry is story.cost else entry.value)
    row = Row(entry.kind, entry.formula if made and entry.name else "", value)
    return Card(name if entry.name or not made else entry.formula, [row], entry.line if made else None, entry)


def _folded(stretch: Fold[Entry] | Fold[Step]) -> Card:
    numbers = sorted({line.number for line in stretch.lines})
    where = f" on line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}" if numbers else ""
    return Card(f"… {len(stretch.items):,} more steps like these{where} …", [])


def backward(story: Story) -> list[Card]:
    return [
        _folded(item) if isinstance(item, Fold) else _chain_rule(story, item) for item in fold(story.steps)
    ]


def _chain_rule(story: Story, step: Step) -> Card:
    entry, source = step.entry, step.source
    title = f"Step {step.index + 1}: from {entry.label} back to {source.label}"
    return Card(title, list(_rows(story, step)), entry.line, step)


def _rows(story: Story, step: Step) -> Iterator[Row]:
    entry, source, written = step.entry, step.source, rule(step, Notation(), _spelling)
    if entry.name:
        yield Row("forward", f"{entry.label} = {entry.formula}", "")
    yield Row("upstream", partial(story.cost, entry), shown(step.upstream))
    if step.local is None:
        yield Row("contribution", written or f"upstream through {entry.op}", shown(step.product))
    else:
        same = written in ("", shown(local(step)))
        yield Row("× local", partial(entry, source) + ("" if same else f" = {written}"), shown(local(step)))
        yield Row("= contribution", arithmetic(step), shown(step.product))
    if step.summed:
        axis = step.summed if step.summed[1:] else step.summed[0]
        reason = f"{source.label} was broadcast: sum(contribution, axis={axis})"
        yield Row("summed", reason, shown(step.contribution))
    count = len(source.arrivals)
    if step.arrival == count:
        role = "so" if count == 1 else f"add up all {count:,}"
        yield Row(role, partial(story.cost, source) + addition(source), shown(step.total))
    else:
        yield Row(
            f"{step.arrival:,} of {count:,}", f"{partial(story.cost, source)} so far", shown(step.total)
        )


def local(step: Step) -> Value:
    return _selected(step, step.local, [source.value for source in step.entry.inputs])


def _selected(step: Step, derivative: Value, inputs: list[Value]) -> Value:
    """The rule of `where` says 1, and leaves it to backprop to drop the other branch. Show that as 0."""
    if step.entry.node.op is not WHERE:
        return derivative
    return np.where(inputs[0], *[derivative, 0][:: 1 if step.position == 1 else -1])


def arithmetic(step: Step) -> str:
    """2 × 3, where the two are single numbers."""
    if np.size(step.upstream) > 1 or np.size(local(step)) > 1 or np.size(step.product) > 1:
        return ""
    return f"{summary(step.upstream)} × {_signed(summary(local(step)))}"


def addition(source: Entry) -> str:
    if not 1 < len(source.arrivals) <= 4 or source.node.shape and np.prod(source.shape) > 2:
        return ""
    first, *rest = (summary(step.contribution) for step in source.arrivals)
    return " = " + " + ".join([first, *map(_signed, rest)])


def _signed(text: str) -> str:
    return f"({text})" if text.startswith("-") else text


def rule(step: Step, notation: Notation, spelling: Callable[[Entry | None], Text]) -> str:
    """The op's own rule, run on names: its local derivative, or else what it does with the upstream gradient.

    `spelling` says how an entry is written; given None, how the upstream gradient is.
    """
    node, names = step.entry.node, dict[Node, Term]()
    if len(node.inputs) > 8:
        return ""
    with Trace() as root, np.errstate(all="ignore"):

        def named(entry: Entry | None) -> Value:
            leaf = placeholder(step.upstream if entry is None else entry.value, root)
            names[leaf] = symbol("input", leaf.shape)
            notation.written[names[leaf]] = spelling(entry)
            return wrap(leaf)

        operands = {e: wrap(e.node) if is_number(e) else named(e) for e in step.entry.inputs}
        inputs, out = [operands[e] for e in step.entry.inputs], named(step.entry)
        if isinstance(node.op, Elementwise):
            result = _selected(step, node.op.local(step.position, node, out, inputs), inputs)
        else:
            flow = node.op.pull(step.position, node, named(None), None, out, inputs)
            result = (flow if type(flow) is tuple else flow.join([flow], step.source.node, ()))[0]
    for part in walk([as_node(result)]):
        shape, settings, content = outline(part)
        if part in names:
            continue
        if content is None:
            names[part] = operation(part, [names[source] for source in part.inputs], shape, settings)
        elif content[0] == "full":
            names[part] = broadcast((truth if part.dtype == bool else number)(content[1]), shape)
        else:
            return ""  # an array that has no name
    (term,) = polish([names[part]], [])
    return notation.inline(term) if term.size <= LONGEST_RULE else ""


def _spelling(entry: Entry | None) -> Text:
    label = "upstream" if entry is None else entry.label
    return Text(label, ATOM if grouped(label) == label and not label.startswith("-") else LOOSE)


def is_number(entry: Entry) -> bool:
    return entry.node.op is CONSTANT and not entry.shape and not entry.name


def as_text(story: Story, formula: str) -> str:
    lines, place = ["Forward pass"], None

    def at(line: Line | None) -> list[str]:
        """The line of source, where it is a new one."""
        nonlocal place
        if line is None or line == place:
            return []
        place = line
        return [f"  line {line.number}: {shorten(line.text, 100)}".removesuffix(": ")]

    for card in forward(story):
        lines += at(card.line)
        given = isinstance(card.item, Entry) and card.line is None
        parts = [card.title, *(text for row in card.rows for text in row[1:] if text)]
        lines.append((f"  {card.rows[0].role:<10}" if given else "      ") + " = ".join(parts))
    lines += ["", "Backward pass", f"  Start from {partial(story.cost, story.cost)} = 1."]
    place = None
    for card in backward(story):
        lines += ["", *at(card.line), f"  {card.title}"]
        lines += [f"      {role:<15} {' = '.join(filter(None, texts))}" for role, *texts in card.rows]
    lines += ["", "Gradient", *(f"  {line}" for line in results(story))]
    return "\n".join([*lines, "", "Formula", *(f"  {line}" for line in formula.splitlines())])


def results(story: Story) -> list[str]:
    lines = [f"{partial(story.cost, entry)} = {shown(entry.grad)}" for entry in story.parameters]
    note = "The cost and these come from an equal formula that is more accurate than the one typed."
    return lines + [note] * story.stabilised
