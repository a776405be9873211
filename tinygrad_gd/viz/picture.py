"""A `graphviz.Digraph` that needs no `dot` program: pygraphviz's wheels carry Graphviz as a library."""

from __future__ import annotations

import html
import os
import re
from pathlib import Path
from typing import Any

import graphviz
import pygraphviz

from ..errors import InputError

_PICTURES = (".svg", ".png", ".pdf")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


class Picture(graphviz.Digraph):  # type: ignore[misc]
    def pipe(
        self, format: str | None = None, *_: Any, engine: Any = None, encoding: Any = None, **__: Any
    ) -> Any:
        """The picture as bytes, or as text if an `encoding` is given."""
        graph = pygraphviz.AGraph(string=self.source)
        data = graph.draw(format=format or self.format, prog=engine or self.engine)
        return data if encoding is None else data.decode(encoding)

    def _render(self, engine: str, format: str, source: Any, *, outfile: Any = None, **_: Any) -> str:
        """The step of `render` and `view` that would run `dot`."""
        path = Path(outfile or f"{source}.{format}")
        path.write_bytes(self.pipe(format, engine=engine))
        return str(path)

    def save(self, filename: Any = None, directory: Any = None, **options: Any) -> str:
        """Write the picture if the name ends in .svg, .png or .pdf, else its DOT source."""
        if Path(filename or "").suffix.lower() in (".jpg", ".jpeg", ".gif", ".eps", ".html"):
            raise InputError(f"A graph can't be saved as {os.fspath(filename)!r}. Use .svg, .png or .pdf.")
        path = Path(super().save(filename, directory=directory, **options))
        if path.suffix.lower() in _PICTURES:
            path.write_bytes(self.pipe(path.suffix[1:].lower()))
        return os.fspath(path)


def as_text(text: str) -> str:
    """`text` for an HTML-like label. Graphviz reads entities, and backslashes as in \\N, even there."""
    return html.escape(_UNPRINTABLE.sub(" ", text)).replace("\\", "\\\\").replace("]", "&#93;") or " "
