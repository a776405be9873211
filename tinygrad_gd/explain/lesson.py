"""What `gd.explain` returns: one derivation, as text, mathematics, code or a page."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..viz.entries import Entry, Step
from ..viz.story import Story, without_collections
from ..viz.summaries import summary
from . import steps
from .derivation import Derivation, Graph
from .formula import as_latex, as_text
from .latex import escaped, letter
from .page import as_page
from .problem import Problem
from .source import as_source


class Lesson:
    """How backprop derived one gradient. `str(lesson)` tells it step by step; a notebook typesets it.

    Attributes
    ----------
    value, gradient
        The cost and its gradient, as `value_and_grad` gives them. For a tensor, a list by leaf.
    """

    def __init__(self, story: Story, problem: Problem | None) -> None:
        self._story, self._problem = story, problem
        self.value, self.gradient = story.value, story.gradient

    @functools.cached_property
    def _graph(self) -> Graph:
        with without_collections():
            return Graph(self._story, self._problem)

    @functools.cached_property
    def _derivation(self) -> Derivation:
        with without_collections():
            return Derivation(self._graph, tidy=True)

    @functools.cached_property
    def formula(self) -> str:
        """The gradient in NumPy's notation, then the names in it, and the branch for which it holds."""
        return as_text(self._derivation)

    @functools.cached_property
    def latex(self) -> str:
        """The formula as an `aligned` environment, without dollar signs."""
        return as_latex(self._derivation)

    @functools.cached_property
    def source(self) -> str:
        """A module that defines `gradient`, with the cost's arguments. It doesn't need tinygrad_gd."""
        return as_source(
            Derivation(self._graph, tidy=False) if self._derivation.omitted else self._derivation
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one HTML file that steps through both passes. It loads nothing, so it works offline."""
        file = Path(path)
        if file.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                f"A lesson is saved as a web page, so {file.name!r} must end in .html. "
                "For plain text or code, write str(lesson) or lesson.source to a file."
            )
        file.write_text(as_page(self._story, as_text(self._derivation, labelled=True)), encoding="utf-8")
        return file

    def __str__(self) -> str:
        return steps.as_text(self._story, as_text(self._derivation, labelled=True))

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        story = self._story
        forward = [_equation(card) for card in steps.forward(story)]
        backward = [
            steps.as_latex(story, card.item) if isinstance(card.item, Step) else _equation(card)
            for card in steps.backward(story)
        ]
        blocks = {
            "Forward pass": _aligned(forward),
            "Backward pass": _aligned(backward),
            "Formula": self.latex,
        }
        parts = (rf"\textbf{{{title}}} \\[4pt] {block}" for title, block in blocks.items())
        return "$$\\begin{array}{l}\n" + " \\\\[8pt]\n".join(parts) + "\n\\end{array}$$"


def _equation(card: steps.Card) -> str:
    if not isinstance(card.item, Entry):
        return rf"&\mathrm{{{escaped(card.title.strip('… '))}}}"
    formula = f"{letter(card.rows[0].formula)} = " if card.rows[0].formula else ""
    shape = rf"\quad \text{{shape {card.item.shape}}}" if card.item.shape else ""
    line = rf" && \text{{line {card.line.number}}}" if card.line else ""
    return f"{letter(card.title)} &= {formula}{summary(card.item.value)}{shape}{line}".replace("…", r"\dots ")


def _aligned(rows: list[Any]) -> str:
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"
