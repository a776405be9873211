"""Draw a story: a box for each node, with its name, op, shape, value and gradient."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

from ..capture.calls import Argnums
from ..core.graph import Value
from ..errors import InputError
from .entries import Entry, Step
from .folding import Box, boxes
from .picture import Picture, as_text
from .story import Story, tell, without_collections
from .summaries import shape_text, shorten, summary, wrapped

INK, FAINT, GRADIENT, ACTIVE = "#1f2933", "#5f6b76", "#b3261e", "#d9480f"
FONT = "Helvetica,Arial,sans-serif"
WIDTH = 30  # characters in a line of a box
LOOKS = {  # they differ in outline too, for print and for colour-blind readers
    "parameter": {"fillcolor": "#dbeafe", "color": "#1d4ed8", "style": "filled,rounded", "penwidth": "2"},
    "data": {"fillcolor": "#dcfce7", "color": "#15803d", "style": "filled"},
    "constant": {"fillcolor": "#f1f3f5", "color": "#868e96", "style": "filled,dashed"},
    "inner": {"fillcolor": "#ffffff", "color": "#868e96", "style": "filled,rounded"},
    "cost": {"fillcolor": "#fef3c7", "color": "#b45309", "style": "filled,rounded", "peripheries": "2"},
}


@without_collections()
def draw(
    subject: Any,
    /,
    *args: Any,
    argnums: Argnums = 0,
    step: int | None = None,
    local: bool = False,
    max_nodes: int = 20,
    **kwargs: Any,
) -> Picture:
    """A picture of the graph of a cost, with each node's value and gradient.

    Parameters
    ----------
    subject : callable or Tensor
        A cost function, followed by its arguments, or a tensor.
    argnums : int or sequence of int
        The positions of the parameters, as in `grad`.
    step : int, optional
        Draw the backward pass as it stands after this many steps. 0 shows the forward pass alone.
    local : bool
        Write the local derivative on each edge that has one.
    max_nodes : int
        A larger graph is folded: a loop's body is drawn once, and then unnamed steps join their users.

    Returns
    -------
    graphviz.Digraph
        It shows in a notebook, and `.save("graph.svg")` writes it, as SVG, PNG or PDF. No `dot` is needed.
        Its `.steps` is the last `step` of the backward pass.

    Examples
    --------
    >>> picture = gd.draw(lambda x: x**2 - 4 * x, 3.0, local=True)
    >>> "grad 2" in picture.pipe("svg", encoding="utf-8")
    True
    """
    if not isinstance(max_nodes, numbers.Real) or not max_nodes >= 1:
        raise InputError(f"max_nodes={max_nodes!r} is not a number of boxes. Give a whole number, 1 or more.")
    story = tell(subject, args, kwargs, argnums)
    return draw_story(story, boxes(story, max_nodes), step, local)


def draw_story(
    story: Story, box_of: dict[Entry, Box], step: int | None = None, local: bool = False
) -> Picture:
    """In the SVG, a box's id is `box.id`, and the id of an edge is those of its ends: "n2-n5"."""
    if step is not None and not (isinstance(step, numbers.Integral) and 0 <= step <= len(story.steps)):
        raise InputError(
            f"step={step!r} is not in this backward pass. Give a whole number from 0 to {len(story.steps)}."
        )
    picture = Picture(
        "gradient",
        format="svg",
        graph_attr={
            "fontname": FONT,
            "fontsize": "12",
            "nodesep": "0.25",
            "ranksep": "0.28",
            "pad": "0.1",
            "margin": "0",
        },
        node_attr={"shape": "box", "fontname": FONT, "fontsize": "11", "margin": "0.1,0.05"},
        edge_attr={"fontname": FONT, "fontsize": "10", "color": FAINT, "arrowsize": "0.7"},
    )
    picture.steps = len(story.steps)
    active = story.steps[step - 1] if step else None
    lit = (box_of[active.entry], box_of[active.source]) if active else ()
    for box in dict.fromkeys(box_of.values()):
        look = LOOKS[box.shown.kind] | ({"color": ACTIVE, "penwidth": "2.5"} if box in lit else {})
        if step is not None:  # room for any "grad so far", so that the boxes stay put from slide to slide
            look["width"] = "3.1" if box.shown.shape else "1.9"
        picture.node(box.id, _table(_rows(story, box, step)), id=box.id, **look)
    _add_edges(picture, story, box_of, active, local)
    if caption := _caption(story, step):
        picture.attr(label=_table([Row(line) for line in caption], least_width=440))
    return picture


class Row(NamedTuple):
    text: str
    colour: str = INK
    bold: bool = False
    size: int = 11


def _table(rows: list[Row], least_width: int = 0) -> str:
    """One run of text to a cell, so that nothing overlaps when the viewer's font is a little wider."""
    cells, width = [], f' width="{least_width}"' if least_width else ""
    for text, colour, bold, size in rows:
        content = f"<b>{as_text(text)}</b>" if bold else as_text(text)
        cells.append(f'<tr><td{width}><font color="{colour}" point-size="{size}">{content}</font></td></tr>')
    return f'<<table border="0" cellspacing="0" cellpadding="1">{"".join(cells)}</table>>'


def _rows(story: Story, box: Box, step: int | None) -> list[Row]:
    entry = box.shown
    name, expression = _title(box)
    title = [" = ".join(dict.fromkeys(text for text in (name, expression) if text)) or entry.op]
    if name and expression and len(title[0]) > WIDTH:
        title = [f"{name} =", expression]
    rows = [Row(line, bold=True, size=12) for text in title for line in wrapped(text, WIDTH, 2)]
    action = shorten(entry.site.callee or entry.op, WIDTH) if box.parts > 1 and entry.whole else entry.op
    facts: list[str] = [entry.kind] if entry.kind != "inner" else []
    facts += [action] if entry.inputs else []
    rows.append(Row(" · ".join([*facts, shape_text(entry.shape)]), FAINT, size=10))
    rows += [Row(note, FAINT, size=10) for note in _folded(box)]
    rows.append(Row(f"value {_brief(story.value if entry is story.cost else entry.value)}"))
    if entry.grad is not None:
        arrived = [s for s in entry.arrivals if step is None or s.index < step]
        if len(arrived) == len(entry.arrivals):
            rows.append(Row(f"grad {_brief(entry.grad)}", GRADIENT))
        else:
            rows.append(Row(f"grad so far {_brief(arrived[-1].total)}" if arrived else "grad ?", GRADIENT))
    return rows


def _title(box: Box) -> tuple[str | None, str | None]:
    """Its name, and the expression that made it."""
    entry = box.shown
    name = entry.name if box.rounds > 1 else entry.name and entry.label
    if not entry.inputs:
        return name or ("array" if entry.shape else "number"), None
    if box.rounds > 1 or box.parts > 1:  # its own op would tell only the end of what the box holds
        return name, entry.site.text if entry.whole else entry.formula
    return name, entry.formula if name else entry.label


def _folded(box: Box) -> list[str]:
    """What else the box holds."""
    notes = []
    if box.rounds > 1:
        notes.append(f"last of {box.rounds:,} rounds")
    elif box.parts > 1:
        notes.append(f"{box.parts:,} steps in one" if box.shown.inputs else f"last of {box.parts:,} alike")
    names = dict.fromkeys(e.name for e in box.entries if e.name and e.kind == box.shown.kind)
    if others := [name for name in names if name != box.shown.name]:
        notes.append(shorten(f"also holds {', '.join(others)}", WIDTH + 4))
    return notes


def _brief(value: Value) -> str:
    text = summary(value)
    return text if len(text) <= 26 else summary(value, most=3, digits=3)


def _add_edges(
    picture: Picture, story: Story, box_of: dict[Entry, Box], active: Step | None, local: bool
) -> None:
    uses: dict[tuple[Box, Box], list[tuple[Entry, int]]] = {}
    for entry, head in box_of.items():
        for position, source in enumerate(entry.inputs):
            tail = box_of.get(source)
            if tail is not None and (tail is not head or head.is_round(source)):
                uses.setdefault((tail, head), []).append((entry, position))
    for (tail, head), pairs in uses.items():
        look = {}
        if tail.start >= head.start and head.rounds > 1:
            look = {"style": "dashed", "constraint": "false"}
        steps = [s for s in tail.shown.arrivals if s.entry is head.shown] if local and head.parts == 1 else []
        if active and (active.entry, active.position) in pairs:
            look |= {"color": ACTIVE, "penwidth": "2.5", "dir": "back"}
        rows = [Row(f" × {_brief(s.local)} ", GRADIENT, size=10) for s in steps if s.local is not None]
        picture.edge(tail.id, head.id, _table(rows) if rows else None, id=f"{tail.id}-{head.id}", **look)


def _caption(story: Story, step: int | None) -> list[str]:
    """Every step has the same number of lines, so that the slides are of one size."""
    lines = []
    if step == 0:
        lines = ["Forward pass", "", "", ""]
    elif step:
        now = story.steps[step - 1]
        factor = f"through {now.entry.op}" if now.local is None else f"× local {_brief(now.local)}"
        total = f", summed to {_brief(now.contribution)}" if now.summed else ""
        lines = [
            f"Backward pass, step {step} of {len(story.steps)}",
            f"from {shorten(now.entry.label, 35)} to {shorten(now.source.label, 35)}",
            f"upstream {_brief(now.upstream)} {factor}",
            f"gives {_brief(now.product)}{total}",
        ]
    if story.stabilised:
        lines += ["The cost and the parameters' gradients come from", "an equal, more accurate formula."]
    return lines
