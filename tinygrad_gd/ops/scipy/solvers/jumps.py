"""Finding jumps in a callback. One that moves with θ adds a term that an integral's slopes lack."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ....core.graph import Value
from ....core.op import Op
from ....core.table import Function
from .callbacks import Callback, Path
from .programs import Program, bound

STEADY = ("stop_gradient", "isnan", "isinf", "isfinite", "equal", "not_equal")  # flat, but with no step
BROKEN = ("remainder", "fmod", "arctan2", "copysign", "heaviside")  # not flat, but with steps


def _is_switch(op: Op | None) -> bool:
    """A comparison or a rounding."""
    return op is not None and op.flat and op.name not in STEADY


def _first_step(program: Program) -> int:
    return len(program.shapes) + len(program.uses) + len(program.literals)


def may_jump(callback: Callback, by: Sequence[int]) -> bool:
    """Does an op that has steps depend on the point, and on an input that is in `by`?"""
    for program in (path.program for path in callback.paths):
        count = len(program.shapes)
        on_point, magnitudes = set(range(count)), set[int]()
        on_wanted = {
            slot for slot, k in enumerate([*range(count), *(count + k for k in program.uses)]) if k in by
        }
        for slot, (op, sources, _, _) in enumerate(program.steps, _first_step(program)):
            for following in (on_point, on_wanted):
                if not following.isdisjoint(sources):
                    following.add(slot)
            if op is not None and slot in on_point and slot in on_wanted:
                is_sign = op.name == "divide" and sources[1] in magnitudes  # as in v / abs(v)
                if _is_switch(op) or op.name in BROKEN or is_sign:
                    return True
                if op.name == "absolute":
                    magnitudes.add(slot)
    return False


def _can_halve(low: float, high: float) -> bool:
    return low < (low + high) / 2 < high and high - low > 1e-30


def switches(callback: Callback, points: Sequence[float]) -> Iterator[tuple[float, float]]:
    """The two sides of each place between `points` where the path or the outcome of a comparison changes."""

    @functools.cache
    def outcomes(path: Path) -> Function:
        steps = enumerate(path.program.steps, _first_step(path.program))
        slots = [slot for slot, step in steps if _is_switch(step.op)]
        return bound(
            path.program, callback.values, lambda values: [np.asarray(values[k]).tobytes() for k in slots]
        )

    def side(x: float) -> Any:
        callback(x)
        return callback.last, outcomes(callback.paths[callback.last])(np.float64(x))

    for (low, left), (high, right) in itertools.pairwise((x, side(x)) for x in points):
        if left != right:
            while _can_halve(low, high):
                middle = (low + high) / 2
                low, high = (middle, high) if side(middle) == left else (low, middle)
            yield low, high


def cliffs(
    callback: Callback, points: Sequence[float], values: Value, least: Value
) -> Iterator[tuple[float, float]]:
    """Likewise for any rise of more than `least` that stays as we close in on it, whatever op makes it.

    `values` has a row for each point. A jump shows as an interval much steeper than those beside it.
    """
    rises = np.abs(np.diff(values, axis=0))
    steepness = np.pad(rises / np.diff(points)[:, None], ((1, 1), (0, 0)))
    stands_out = steepness[1:-1] > 2 * np.maximum(steepness[:-2], steepness[2:])
    for i, k in np.argwhere(stands_out & (rises > least)):
        (low, high), (left, right) = points[i : i + 2], values[i : i + 2, k]
        while abs(right - left) > rises[i, k] / 4:
            if not _can_halve(low, high):
                yield low, high
                break
            middle = (low + high) / 2
            if np.isnan(there := np.ravel(callback(middle))[k]):  # 0 / 0, on the very jump
                yield np.nextafter(middle, low), np.nextafter(middle, high)
                break
            if abs(right - there) > abs(there - left):
                low, left = middle, there
            else:
                high, right = middle, there
