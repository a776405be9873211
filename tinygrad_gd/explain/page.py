"""A lesson as one web page. All of the user's text is escaped here; the script only shows and hides."""

from __future__ import annotations

import base64
import hashlib
import linecache
from html import escape
from importlib.resources import files
from string import Template

from ..errors import Line
from ..viz.entries import Entry, Step
from ..viz.folding import Box, boxes
from ..viz.graphs import draw_story
from .steps import Card, Passes

MOST_BOXES = 20
GAP = 4  # lines that made no node are shown, if at most this many lie between two that did


def as_page(passes: Passes, formula: str) -> str:
    story = passes.story
    box_of = boxes(story, MOST_BOXES)
    svg = draw_story(story, box_of).pipe("svg", encoding="utf-8")
    start = Card(passes.start, [], story.cost.line, story.cost)
    phases = {"Forward pass": passes.forward, "Backward pass": [start, *passes.backward]}
    lines = _listed({card.line for own in phases.values() for card in own if card.line})
    cards = [_card(phase, card, box_of, lines) for phase, own in phases.items() for card in own]
    summary = "\n".join([*passes.results(), "", formula])
    cards.append(f'<section data-phase="Result"><h2>The gradient</h2><pre>{escape(summary)}</pre></section>')
    script = _asset("page.js")
    return Template(_asset("page.html")).substitute(
        title=escape(f"The gradient of {story.cost.name}"),
        graph=svg[svg.index("<svg") :],
        source="\n".join(_source(lines)) or "<div>The source is not available.</div>",
        cards="\n".join(cards),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _listed(used: set[Line]) -> dict[Line, str]:
    """The lines to show, each with its id: those that were used, and those just around them."""
    lines = set(used)
    for line in used:
        for k in range(1, GAP + 2):
            above = Line(line.file, line.number - k)
            if above in used or above.text.startswith("def "):
                lines.update(Line(line.file, n) for n in range(above.number, line.number))
                break
    return {line: f"line{k}" for k, line in enumerate(sorted(lines))}


def _source(lines: dict[Line, str]) -> list[str]:
    texts = [linecache.getline(*line).rstrip().expandtabs() for line in lines]
    indent = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)
    return [
        f'<div id="{name}"><span>{line.number}</span><code>{escape(text[indent:])}</code></div>'
        for (line, name), text in zip(lines.items(), texts)
    ]


def _card(phase: str, card: Card, box_of: dict[Entry, Box], lines: dict[Line, str]) -> str:
    ends = [card.item.source, card.item.entry] if isinstance(card.item, Step) else [card.item]
    ids = [box_of[entry].id for entry in ends if entry in box_of]
    lit = [*ids, *["-".join(ids)] * (len(ids) > 1), *([lines[card.line]] if card.line else [])]
    rows = "".join(f"<tr><th>{escape(row.role)}</th><td>{escape(row.text)}</td></tr>" for row in card.rows)
    reached = ids[0] if ids else ""
    return (
        f'<section data-phase="{phase}" data-lit="{" ".join(lit)}" data-reached="{reached}">'
        f"<h2>{escape(card.title)}</h2><table>{rows}</table></section>"
    )
