"""What `gd.explain` returns: one derivation, as text, mathematics, code or a page."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..viz.story import Story, without_collections
from . import steps
from .derivation import Derivation, Graph
from .formula import as_text, latex_rows
from .notebook import as_markdown
from .page import as_page
from .problem import Problem
from .source import as_source


class Printed(str):
    """Text that IPython shows as `print` would, and not in quotes."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Mathematics(Printed):
    """LaTeX that a notebook typesets."""

    def _repr_latex_(self) -> str:
        return f"$${self}$$"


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
    def _passes(self) -> steps.Passes:
        return steps.Passes(self._story)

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
        return Printed(as_text(self._derivation))

    @functools.cached_property
    def latex(self) -> str:
        """The formula as an `aligned` environment, without dollar signs."""
        rows = " \\\\\n".join(latex_rows(self._derivation))
        return Mathematics(f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}")

    @functools.cached_property
    def source(self) -> str:
        """A module that defines `gradient`, with the cost's arguments. It doesn't need tinygrad_gd."""
        guarded = Derivation(self._graph, tidy=False) if self._derivation.omitted else self._derivation
        return Printed(as_source(guarded))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one HTML file that steps through both passes. It works offline, and prints every step."""
        file = Path(path)
        if file.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                f"A lesson is saved as a web page, so {file.name!r} must end in .html. "
                "For plain text or code, write str(lesson) or lesson.source to a file."
            )
        file.write_text(as_page(self._passes, as_text(self._derivation, labelled=True)), encoding="utf-8")
        return file

    def __str__(self) -> str:
        return steps.as_text(self._passes, as_text(self._derivation, labelled=True))

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return as_markdown(self._passes, latex_rows(self._derivation))
