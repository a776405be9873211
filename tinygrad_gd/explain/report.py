"""What `gd.check_gradient` returns."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

MOST_ROWS, MOST_NOTES = 12, 3


class Row(NamedTuple):
    point: int  # 0 is the point that was given
    component: str
    derived: float
    other: float
    verdict: str  # "ok", "kink", "noise" or "WRONG"


@dataclass(repr=False)
class Report:
    """True if the gradients agree. `cause` is the likely one if they don't; `rows` has every comparison."""

    cause: str | None
    rows: list[Row] = field(default_factory=list)
    against: str = ""
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.cause is None

    def __str__(self) -> str:
        points = len({row.point for row in self.rows})
        where = "the given point" if points == 1 else f"{points} points"
        if self.cause is not None:
            verdict = "The gradients differ." if self.rows else "The gradients can't be compared."
            paragraphs = [verdict, f"Likely cause: {self.cause}"]
        elif any(row.verdict == "ok" for row in self.rows):
            paragraphs = [f"The gradients agree at {where}."]
        else:
            paragraphs = [f"Nothing speaks against the gradient, but nothing could be confirmed at {where}."]
        paragraphs += self.notes if len(self.notes) <= MOST_NOTES else [*self.notes[:2], self.notes[-1]]
        return "\n".join(
            [*self._table(), *(textwrap.fill(text, 80, break_on_hyphens=False) for text in paragraphs)]
        )

    __repr__ = __str__

    def _table(self) -> list[str]:
        """If there are many rows, the wrong ones come first."""
        if not self.rows:
            return []
        urgency = {"WRONG": 0, "kink": 1, "noise": 1, "ok": 2}
        chosen = sorted(
            sorted(range(len(self.rows)), key=lambda k: urgency[self.rows[k].verdict])[:MOST_ROWS]
        )
        cells = [("point", "component", "derived", self.against, "difference", "")]
        for point, name, derived, other, verdict in (self.rows[k] for k in chosen):
            cells.append(
                (str(point + 1), name, f"{derived:.7g}", f"{other:.7g}", f"{other - derived:.2g}", verdict)
            )
        widths = [max(map(len, column)) for column in zip(*cells)]
        lines = [
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "><>>><", widths)).rstrip()
            for row in cells
        ]
        more = len(self.rows) - len(chosen)
        return [*lines, *[f"… and {more:,} more rows"] * bool(more), ""]
