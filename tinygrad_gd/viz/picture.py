"""A `graphviz.Digraph` that needs no `dot` program: pygraphviz's wheels carry Graphviz as a library."""

from __future__ import annotations

import html
import re
from pathlib import Path
from typing import Any

import graphviz
import pygraphviz

from ..errors import InputError

_FORMATS = "svg", "png", "pdf"
_OTHERS = (graphviz.FORMATS | {"html"}) - {*_FORMATS, "dot", "gv"}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


class Picture(graphviz.Digraph):  # type: ignore[misc]
    steps = 0  # in the backward pass

    def pipe(
        self, format: str | None = None, *_: Any, engine: Any = None, encoding: Any = None, **__: Any
    ) -> Any:
        """The picture as bytes, or as text if an `encoding` is given."""
        graph, format = pygraphviz.AGraph(string=self.source), (format or self.format).lower()
        try:
            data = graph.draw(format=format, prog=engine or self.engine)
        except TypeError:  # how pygraphviz reports a format that it was built without
            raise _unknown(format) from None
        return data if encoding is None else data.decode(encoding)

    def _render(self, engine: str, format: str, source: Any, *, outfile: Any = None, **_: Any) -> str:
        """The step of `render` and `view` that would run `dot`."""
        path = Path(outfile or f"{source}.{format}")
        path.write_bytes(self.pipe(format, engine=engine))
        return str(path)

    def save(self, filename: Any = None, directory: Any = None, **options: Any) -> str:
        """Write the picture if the name ends in .svg, .png or .pdf, else its DOT source."""
        if (format := Path(filename or "").suffix[1:].lower()) in _OTHERS:
            raise _unknown(format)
        if format not in _FORMATS:
            return str(super().save(filename, directory=directory, **options))
        path = Path(self.directory if directory is None else directory, filename)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.pipe(format))
        return str(path)


def _unknown(format: str) -> InputError:
    return InputError(f"A graph can't be written as {format!r}. Use .svg, .png or .pdf.")


def as_text(text: str) -> str:
    """`text` for an HTML-like label. Graphviz reads entities, and backslashes as in \\N, even there."""
    return html.escape(_UNPRINTABLE.sub(" ", text)).replace("\\", "\\\\").replace("]", "&#93;") or " "
