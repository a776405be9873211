"""The commonest silent mistake: an (m, 1) column paired with an (m,) row, which makes an m × m table."""

from __future__ import annotations

import linecache
import re
from collections.abc import Sequence

from ..core.graph import Node
from ..core.op import CONSTANT
from ..errors import Place, line_of, warn
from ..ops.arithmetic import ADD, MULTIPLY, SUBTRACT
from ..ops.indexing import INDEX
from ..ops.reductions import MEAN, SUM

_SYMBOLS = {ADD: "+", SUBTRACT: "-", MULTIPLY: "*"}
_NEW_AXIS = re.compile(r",\s*None\s*\]|newaxis|expand_dims")


def warn_of_table(order: Sequence[Node]) -> bool:
    """Warn of the first such table, and say if there was one. `order` leads from θ to the cost."""
    for node in order:
        if len(node.shape) == 2 and node.op in _SYMBOLS and (m := node.shape[0]) > 1:
            column, row = sorted(node.inputs, key=lambda n: -len(n.shape))
            if column.shape == (m, 1) and row.shape == (m,) and _is_mistake(node, column, row, order):
                warn(
                    f"`{_SYMBOLS[node.op]}` pairs shape ({m}, 1) with shape ({m},), which makes a table of "
                    f"{m} × {m} pairs, not {m} values. Flatten the column with `.ravel()`, or make the other "
                    "a column with `.reshape(-1, 1)`. For a table on purpose, write `a[:, None]`.",
                    place=node.place,
                )
                return True
    return False


def _is_mistake(table: Node, column: Node, row: Node, order: Sequence[Node]) -> bool:
    live = set(order)
    if (column in live) == (row in live) or _is_deliberate(column, table.place):
        return False
    after = {table}
    for node in order:
        if not after.isdisjoint(node.inputs):
            if not (node.op.pointwise or node.op in (SUM, MEAN) or set(node.shape) <= {1} and _is_view(node)):
                return False
            after.add(node)
    return True


def _is_view(node: Node) -> bool:
    return node.op.name in ("reshape", "index") and set(node.inputs[0].shape) <= {1}


def _is_deliberate(column: Node, place: Place) -> bool:
    """Was the column, or one that it is computed from entry by entry, made with None or expand_dims?"""
    columns, seen = [column], {column}
    for node in columns:  # the list grows as we go
        if node.op is INDEX and None in node.settings["key"]:
            return True
        if node.op is CONSTANT and _source_adds_axis(place):
            return True
        if node.op.pointwise:
            sources = [n for n in node.inputs if n.shape == column.shape and n not in seen]
            seen.update(sources)
            columns += sources
    return False


def _source_adds_axis(place: Place) -> bool:
    """NumPy indexes plain data without us, so only the function's own text can tell."""
    line = line_of(place)
    if place is None or line is None:
        return False
    first = getattr(place[0], "co_firstlineno", line.number)
    return bool(_NEW_AXIS.search("".join(linecache.getlines(line.file)[first - 1 : line.number])))
