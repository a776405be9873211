"""Finite differences that know how good they are.

No one step suits every cost, so each slope is measured with a ladder of steps. Neighbouring rungs agree
where neither curvature nor rounding has spoilt them, and how well they agree is the error.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

RUNGS, RATIO, LARGEST = 14, 4.0, 1e-2


class Slope(NamedTuple):
    value: float
    error: float  # how far off `value` may be
    sides: tuple[float, float] | None = None  # at a kink, the slopes to its left and right


def slope(along: Callable[[float], float], reach: float, epsilon: float) -> Slope:
    """d along / dt at 0. `reach` is a typical t, and `epsilon` the precision of the arithmetic."""
    centre, again = along(0.0), along(0.0)
    jitter = float(np.ptp([centre, again, along(0.0), along(0.0)])) if centre != again else 0.0
    rows: list[Any] = []  # for each step: its size, the slope to the left, and to the right
    best, width = Slope(np.nan, np.inf), 0
    for k in range(RUNGS):
        h = 2.0 ** round(math.log2(reach * LARGEST)) / RATIO**k  # a power of two adds exactly
        rows.append(np.array([h, (centre - along(-h)) / h, (along(h) - centre) / h]))
        if k < 2:
            continue
        central = [(left + right) / 2 for _, left, right in rows[-3:]]
        coarse, fine = ((RATIO**2 * b - a) / (RATIO**2 - 1) for a, b in zip(central, central[1:]))
        rounding = (4 * epsilon * abs(centre) + 2 * jitter) / h
        error = 2 * abs(fine - coarse) + rounding
        stuck = fine == 0 and any(row[1:].any() for row in rows if np.isfinite(row).all())
        if error < best.error and not (stuck and best.error < abs(best.value)):  # a rounded cost goes flat
            best, width = Slope(fine, error), k
        if rounding > best.error or best.error < 1e-10 * abs(best.value):
            break
    return best._replace(sides=_sides(rows[width - 2 : width + 1], best.error)) if width else best


def _sides(rows: list[Any], error: float) -> tuple[float, float] | None:
    """Curvature parts the one-sided slopes less and less as the step shrinks. A kink parts them for good."""
    coarse, fine = ((RATIO * b[1:] - a[1:]) / (RATIO - 1) for a, b in zip(rows, rows[1:]))
    gap = fine[1] - fine[0]
    steady = abs(coarse[1] - coarse[0] - gap) < 0.1 * abs(gap)
    return (float(fine[0]), float(fine[1])) if steady and abs(gap) > 10 * error else None
