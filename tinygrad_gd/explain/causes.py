"""Name the likely cause of a wrong gradient, from how it differs from the right one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Comparison(NamedTuple):
    """Arrays with a row for each point, and a column for each component."""

    right: Any
    other: Any
    slack: Any  # how far apart the two may be
    names: Sequence[str]

    @property
    def wrong(self) -> Any:
        return ~(np.abs(self.other - self.right) <= self.slack)

    def only(self, columns: Any) -> Comparison:
        names = [self.names[k] for k in columns]
        return Comparison(self.right[:, columns], self.other[:, columns], self.slack[:, columns], names)


def likely_cause(
    found: Comparison, blocks: Sequence[tuple[str, Any, Any]], counts: dict[int, str], integer: bool
) -> str:
    """`blocks` gives each parameter's name, shape and columns; `counts`, what the data's lengths are.

    `integer` says that the wrong gradient came in an array of integers.
    """
    if not np.isfinite(found.other).all():
        return "it holds NaN or infinity. Look for a division by zero, a log of zero or an overflow."
    whole = (found.other % 1 == 0).all() and (integer or (len(found.other) > 1 and found.other.any()))
    if whole and (found.right % 1 != 0).any() and _is_cut(found, counts):
        return (
            "truncation by an integer array. Every entry is whole: an array such as np.array([0, 0]) "
            "or np.zeros_like(theta), with theta all integers, cuts off whatever is stored in it. Use floats."
        )
    if not found.other.any():
        return "it is zero everywhere. Is the result ever added into the array that is returned?"
    wrong = np.flatnonzero(found.wrong.any(axis=0))
    for name, shape, columns in blocks:
        if len(shape) == 2 and set(wrong) <= set(columns):
            turned = found.only(columns)
            order = np.arange(len(columns)).reshape(shape[::-1]).T.ravel()
            if not turned._replace(other=turned.other[:, order]).wrong.any():
                return f"the gradient of {name} is transposed."
    if factor := _factor(found, counts):
        return factor + "."
    part = found.only(wrong)
    if len(wrong) == 2 and not part._replace(other=part.other[:, ::-1]).wrong.any():
        return f"the components {part.names[0]} and {part.names[1]} are swapped."
    factor = _factor(part, counts)
    how = f": {factor}" if factor else _offset(part)
    if len(wrong) == len(found.names):
        return f"the formula itself is wrong{how or '. Look for a term that is missing or extra'}."
    if len(wrong) == 1:
        return f"one wrong component, {part.names[0]}{how}. The others are right."
    inside = [name for name, _, columns in blocks if not set(columns).isdisjoint(wrong)]
    if len(inside) < len(blocks):
        return f"only the gradient of {' and '.join(inside)} is wrong{how}."
    return f"{len(wrong)} of the {len(found.names)} components are wrong{how}."


def _is_cut(found: Comparison, counts: dict[int, str]) -> bool:
    """Each of m terms that is added into an integer loses less than 1."""
    return bool((np.abs(found.other - found.right) < max(counts, default=1)).all())


def _factor(found: Comparison, counts: dict[int, str]) -> str | None:
    size = np.abs(found.right).max()
    if not size or not found.other.any():
        return None
    right = found.right / size
    ratio = float(np.sum(right * found.other) / np.sum(right * right) / size)

    def fits(c: float) -> bool:
        return bool((np.abs(found.other - c * found.right) <= max(abs(c), 1) * found.slack).all())

    known = {1.0: "", 2.0: "2. The derivative of a square has a 2, which cancels a ½ in the cost"}
    known[0.5] = "1/2. The derivative of a square has a 2, unless the cost has a ½ to cancel it"
    for m, what in counts.items():
        for c, text in (
            (m, "m"),
            (1 / m, "1/m"),
            (2 * m, "2m"),
            (m / 2, "m/2"),
            (2 / m, "2/m"),
            (0.5 / m, "1/(2m)"),
        ):
            known.setdefault(
                c, f"{text}, where m = {m} is {what}. One may be a sum where the other is a mean"
            )
    for c in sorted(known, key=lambda c: abs(np.log(c / abs(ratio or 1))))[:1]:
        if abs(c / abs(ratio or 1) - 1) < 0.02 and fits(np.copysign(c, ratio)) and (ratio < 0 or c != 1):
            if c == 1:
                return "a flipped sign. Look at the order of a subtraction, such as y - prediction"
            return f"{'a flipped sign and ' * (ratio < 0)}a constant factor of {known[c]}"
    return f"a constant factor of {ratio:.6g}" if found.right.size > 1 and fits(ratio) else None


def _offset(found: Comparison) -> str:
    gap = found.other - found.right
    if len(gap) > 1 and (np.abs(gap - gap[0]) <= found.slack + found.slack[0]).all():
        return ", by the same amount at every point, so a constant term is missing or extra"
    return ""
