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

    agree: bool
    cause: str | None
    rows: list[Row]
    against: str
    points: int
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.agree

    def __str__(self) -> str:
        where = "the given point" if self.points == 1 else f"{self.points} points"
        verdict = f"The gradients agree at {where}." if self.agree else "The gradients differ."
        if self.agree and all(row.verdict != "ok" for row in self.rows):
            verdict = f"Nothing speaks against the gradient, but nothing could be confirmed at {where}."
        paragraphs = [verdict, *([f"Likely cause: {self.cause}"] if self.cause else [])]
        paragraphs += self.notes if len(self.notes) <= MOST_NOTES else [*self.notes[:2], self.notes[-1]]
        return "\n".join([*self._table(), *(textwrap.fill(text, 88) for text in paragraphs)])

    __repr__ = __str__

    def _table(self) -> list[str]:
        """If there are many rows, the worst."""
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
