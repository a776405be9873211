"""The two passes as typeset mathematics, for a notebook."""

from __future__ import annotations

import re

from ..core.graph import Value
from ..viz.entries import Entry, Step
from ..viz.story import Story
from ..viz.summaries import summary
from . import steps
from .latex import Latex, escaped, letter
from .lengths import outline
from .notation import LOOSE, PRODUCT, Text
from .repeats import unmarked
from .terms import number, symbol
from .translation import operation


def as_display(story: Story, formula: str) -> str:
    forward = [_value(story, c.item) if isinstance(c.item, Entry) else _note(c) for c in steps.forward(story)]
    backward = [_step(story, c.item) if isinstance(c.item, Step) else _note(c) for c in steps.backward(story)]
    blocks = {"Forward pass": _aligned(forward), "Backward pass": _aligned(backward), "Formula": formula}
    parts = (rf"\textbf{{{title}}} \\[6pt] {block}" for title, block in blocks.items())
    return "$$\\begin{array}{l}\n" + " \\\\ \\\\\n".join(parts) + "\n\\end{array}$$"


def _aligned(rows: list[str]) -> str:
    return "\\begin{aligned}\n" + " \\\\[3pt]\n".join(rows) + "\n\\end{aligned}"


def _note(card: steps.Card) -> str:
    return rf"&\ \vdots \quad \mathrm{{{escaped(card.title.strip('… '))}}}"


def _numbers(value: Value) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", summary(value, most=3)).replace("…", r"\dots")


def _label(entry: Entry) -> Text:
    """Its name, else the expression that made it."""
    if entry.name is not None:
        return Text(unmarked(Latex().name(entry.name, entry.turn or None)))
    if entry.inputs and "…" not in entry.label and len(entry.label) <= 40 and _depth(entry, 4):
        return _expression(entry)
    return Text(letter(f"{entry.op}(…)").replace("…", r"\dots ") if entry.inputs else _numbers(entry.value))


def _depth(entry: Entry, most: int) -> bool:
    """Does it come down to names within `most` steps?"""
    inputs = () if entry.name else entry.inputs
    return most > 0 and len(inputs) <= 8 and all(_depth(source, most - 1) for source in inputs)


def _expression(entry: Entry) -> Text:
    if len(entry.inputs) > 8:
        return Text(letter(entry.formula))
    notation, args = Latex(), []
    for source in entry.inputs:
        args.append(number(source.value + 0) if steps.is_number(source) else symbol("input", source.shape))
        if args[-1].name:
            notation.written[args[-1]] = _label(source)
    shape, settings, _ = outline(entry.node)
    term = operation(entry.node, args, shape, settings)
    return Text(notation.inline(term), notation.written[term].level)


def _value(story: Story, entry: Entry) -> str:
    formula = (
        f"{_expression(entry).text} = "
        if entry.name and entry.kind in ("inner", "cost") and entry.inputs
        else ""
    )
    value = _numbers(story.value if entry is story.cost else entry.value)
    shape = rf"\quad \text{{shape {entry.shape}}}" if entry.shape else ""
    line = rf" && \text{{line {entry.line.number}}}" if entry.line and entry.inputs else ""
    return f"{{{_label(entry).text}}} &= {formula}{value}{shape}{line}"


def _derivative(of: Entry, by: Entry) -> str:
    above, under = (Latex().at(_label(entry), PRODUCT + 1) for entry in (of, by))
    return rf"\frac{{\partial\, {above}}}{{\partial\, {under}}}"


def _step(story: Story, step: Step) -> str:
    """One use of the chain rule: in symbols, and under that in numbers."""
    upstream = _derivative(story.cost, step.entry)
    written = steps.rule(step, Latex(), lambda entry: _label(entry) if entry else Text(upstream))
    product = _numbers(step.product)
    if step.local is None:
        symbols, numbers = written or rf"{upstream} \text{{ passed back}}", product
    else:
        local = _numbers(steps.local(step))
        symbols = rf"{upstream} \times {_derivative(step.entry, step.source)}"
        local = Latex().at(Text(local, LOOSE), local.startswith("-"))
        local = (
            rf"\underbrace{{{local}}}_{{{written}}}"
            if re.search("[a-zA-Z]", written.replace("frac", ""))
            else local
        )
        numbers = rf"{_numbers(step.upstream)} \times {local} = {product}"
    if step.summed:
        numbers += rf" \xrightarrow{{\text{{sum}}}} {_numbers(step.contribution)}"
    if len(step.source.arrivals) > 1:
        so_far = "in all" if step.arrival == len(step.source.arrivals) else "so far"
        numbers += rf", \quad {_numbers(step.total)} \text{{ {so_far}}}"
    adds = "=" if len(step.source.arrivals) == 1 and not step.summed else r"\mathrel{+}="
    joint = r" \\ &\quad " if len(summary(step.product)) > 12 else r" \; : \; "
    return rf"{_derivative(story.cost, step.source)} &{adds} {symbols}{joint}{numbers}"
