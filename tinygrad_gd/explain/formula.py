"""A derivation for people to read: in NumPy's notation, or in LaTeX."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence

from ..viz.summaries import summary
from .derivation import Derivation
from .latex import Latex, letter
from .layout import Layout, components
from .notation import Notation
from .problem import Axis
from .repeats import range_text, runs, unmarked

MOST_LINES, MOST_CONDITIONS = 60, 6


def length_text(axis: Axis) -> str:
    path, k = axis
    return f"{path}.shape[{k}]" if k else f"len({path})"


def _results(layout: Layout) -> list[tuple[str, str, str]]:
    """For each formula: the parameter, the index into it if any, and the text."""
    derivation = layout.derivation
    return [
        (term.name if term.name.isidentifier() else path, index, unmarked(layout.notation.of(part)))
        for (term, path), root in zip(derivation.inputs.items(), derivation.gradients)
        for index, part in components(root)
    ]


def _conditions(layout: Layout) -> tuple[list[str], int]:
    """The first few, and how many more there are."""
    conditions = layout.derivation.conditions
    shown = [unmarked(layout.notation.of(term)) for term in conditions[:MOST_CONDITIONS]]
    return shown, len(conditions) - len(shown)


def _lines(layout: Layout, texts: Iterable[str]) -> list[tuple[str, str]]:
    """The definitions, without the counts that neither they nor `texts` mention."""
    used = " ".join([*texts, *(body for _, body in layout.lines)])
    counts = {layout.notation.of(letter) for letter in layout.derivation.counts}
    return [(name, body) for name, body in layout.lines if name not in counts or name in used]


def _letters(derivation: Derivation, texts: Iterable[str]) -> list[tuple[str, str]]:
    words = set(re.findall(r"(?<![\\\w])\w+", " ".join(texts)))
    return [(k.name, length_text(axes[0])) for k, axes in derivation.letters.items() if k.name in words]


def _unnamed(layout: Layout) -> list[tuple[str, str]]:
    return [
        (name, summary(value)) for name, value in layout.constants.items() if re.fullmatch(r"c(_\d+)?", name)
    ]


def statements(lines: Sequence[str], counter: str) -> list[str]:
    """The lines, with those that repeat as `for` loops."""
    found = []
    for body, rounds in runs(lines, counter):
        if rounds:
            found.append(f"for {counter} in {range_text(rounds)}:")
        found += [textwrap.indent(unmarked(line), "    " if rounds else "") for line in body]
    return found


def _cut(lines: list[str], note: str) -> list[str]:
    if len(lines) <= MOST_LINES:
        return lines
    half = MOST_LINES // 2
    return [*lines[:half], note.format(len(lines) - 2 * half), *lines[-half:]]


def as_text(derivation: Derivation, labelled: bool = False) -> str:
    """A lone result stands by itself, unless it is `labelled`."""
    layout, cost = Layout(derivation, Notation()), derivation.story.cost.name or "cost"
    results, (conditions, more) = _results(layout), _conditions(layout)
    lines = [
        f"∂{cost}/∂{name}{f'[{index}]' if index else ''} = {text}" if labelled or results[1:] else text
        for name, index, text in results
    ]
    counter = layout.notation.counter
    texts = [*(text for _, _, text in results), *conditions]
    defined = statements([f"{name} = {body}" for name, body in _lines(layout, texts)], counter)
    known = _letters(derivation, texts + defined) + _unnamed(layout)
    defined = [f"{name} = {text}" for name, text in known] + _cut(defined, "… {:,} more lines, in .source")
    if defined:
        lines += ["where", *(f"    {line}" for line in defined)]
    if conditions:
        lines.append(
            "for the branch where " + " and ".join(conditions + [f"{more:,} more conditions"] * bool(more))
        )
    if derivation.omitted & derivation.recording.checks:
        lines.append("inside the domain of each function; .source has the checks")
    return "\n".join(lines)


def latex_rows(derivation: Derivation) -> list[str]:
    """The rows of an `aligned` environment."""
    layout, cost = Layout(derivation, Latex()), letter(derivation.story.cost.name or "cost")
    results, (conditions, more) = _results(layout), _conditions(layout)
    rows = []
    for name, index, text in results:
        variable = f"{{{letter(name)}}}_{{{index}}}" if index else letter(name)
        rows.append(rf"\frac{{\partial {cost}}}{{\partial {variable}}} &= {text}")
    counter, defined = layout.notation.counter, []
    texts = [*(text for _, _, text in results), *conditions]
    for body, rounds in runs([f"{name} &= {body}" for name, body in _lines(layout, texts)], counter):
        when = rf" && {counter} = {rounds[0]}, \dots, {rounds[-1]}" if rounds else ""
        defined += [unmarked(line) + when for line in body]
    known = _letters(derivation, texts + defined)
    defined = [f"{name} &= {letter(text)}" for name, text in known] + _cut(defined, r"&\ \vdots")
    rows += [r"\text{where}\quad " * (not k) + row for k, row in enumerate(defined)]
    if conditions:
        rows.append(
            r"\text{for the branch where}\quad & " + r",\ ".join(conditions + [r"\dots"] * bool(more))
        )
    return rows
