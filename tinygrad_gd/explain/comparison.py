"""Two gradients side by side, and the factor between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Comparison(NamedTuple):
    """Arrays with a row for each point, and a column for each component."""

    right: Any
    other: Any
    slack: Any  # how far apart the two may be
    theta: Any  # the points themselves
    names: Sequence[str]

    @property
    def wrong(self) -> Any:
        return ~(np.abs(self.other - self.right) <= self.slack)

    def only(self, columns: Any) -> Comparison:
        right, other, slack, theta = (array[:, columns] for array in self[:4])
        return Comparison(right, other, slack, theta, [self.names[k] for k in columns])

    def ratio(self) -> float:
        """The c for which c × right is nearest to other."""
        size = np.abs(self.right).max()
        unit = self.right / size  # or the squares could overflow
        return float(np.sum(unit * self.other) / np.sum(unit * unit) / size)

    def has_factor(self, c: float) -> bool:
        return bool((np.abs(self.other - c * self.right) <= max(abs(c), 1) * self.slack).all())


def usual_factor(found: Comparison, counts: dict[int, str]) -> str | None:
    """The factor in words, if people often slip by it. `counts` says what the data's lengths are."""
    usual = {
        1: "",
        2: "2. The derivative of a square has a 2, which cancels a ½ in the cost",
        0.5: "1/2. The derivative of a square has a 2, unless the cost has a ½ to cancel it",
    }
    for m, what in counts.items():
        reason = f"where m = {m} is {what}. One may be a sum where the other is a mean"
        for text, c in {
            "m": m,
            "1/m": 1 / m,
            "2m": 2 * m,
            "m/2": m / 2,
            "2/m": 2 / m,
            "1/(2m)": 0.5 / m,
        }.items():
            usual.setdefault(c, f"{text}, {reason}")
    ratio = found.ratio()
    c = min(usual, key=lambda c: abs(abs(ratio) / c - 1))
    if not (abs(abs(ratio) / c - 1) < 0.02 and found.has_factor(np.copysign(c, ratio))):
        return None
    if c == 1:
        return (
            "a flipped sign. Look at the order of a subtraction, such as y - prediction"
            if ratio < 0
            else None
        )
    return f"{'a flipped sign and ' if ratio < 0 else ''}a constant factor of {usual[c]}"


def any_factor(found: Comparison, counts: dict[int, str]) -> str | None:
    ratio = found.ratio()
    constant = ratio and found.right.size > 1 and found.has_factor(ratio)
    return usual_factor(found, counts) or (f"a constant factor of {ratio:.6g}" if constant else None)
