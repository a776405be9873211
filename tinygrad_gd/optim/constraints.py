"""Bounds and the l1 penalty: the two things that act on each parameter by itself."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Value
from ..errors import InputError
from .layout import Layout, Vector, fill


class Face(NamedTuple):
    """The box around θ in which cost plus penalty is smooth, and their slope in it."""

    slope: Vector  # zero where a parameter is held
    free: Vector
    low: Vector
    high: Vector

    def blocks(self, theta: Vector, step: Vector) -> Vector:
        """The parameters that `step` would take straight out of the box."""
        return ((theta <= self.low) & (step < 0)) | ((theta >= self.high) & (step > 0))


class Region:
    """`low` ≤ θ ≤ `high`, with Σ l1·|θ| added to the cost."""

    def __init__(self, layout: Layout, bounds: Any = None, l1: Any = None) -> None:
        self.low, self.high = np.full(layout.size, -np.inf), np.full(layout.size, np.inf)
        self.bounded, self.l1 = bounds is not None, None
        if bounds is not None:
            bounds = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
            ends = [_ends(part, shape) for part, shape in layout.parts(bounds, "bounds=", _is_one_pair)]
            self.low, self.high = (np.concatenate(side) for side in zip(*ends))
            if not np.all(self.low <= self.high):
                name = layout.names()[np.argmin(self.low <= self.high)]
                raise InputError(
                    f"The bounds of {name} leave no room. Give (low, high), with None for no bound."
                )
            self.low, self.high = _inward(self.low, self.high, layout.dtype)
        if l1 is not None:
            weights = layout.spread(l1, "l1=")
            if not np.all((weights >= 0) & np.isfinite(weights)):
                raise InputError(
                    "l1= must be finite and not negative. Give 0 for a parameter with no penalty."
                )
            self.l1 = weights.astype(layout.dtype) if weights.any() else None

    def clip(self, theta: Value) -> Value:
        return np.minimum(np.maximum(theta, self.low), self.high) if self.bounded else theta

    def penalty(self, theta: Value) -> Value:
        return 0.0 if self.l1 is None else np.sum(self.l1 * np.abs(theta))

    def shrink(self, theta: Value, rate: Value) -> Value:
        """The proximal step of the penalty: move rate·l1 towards zero, and stop there."""
        return theta - np.minimum(np.maximum(theta, -rate * self.l1), rate * self.l1)

    def face(self, theta: Vector, gradient: Vector) -> Face:
        slope, low, high, free = gradient, self.low, self.high, np.ones(len(theta), bool)
        if self.l1 is not None:
            # A parameter at zero leaves it only if the cost pulls harder than the penalty holds.
            side = np.sign(np.where(theta == 0, -self.shrink(gradient, 1), theta)) * (self.l1 > 0)
            slope, free = gradient + side * self.l1, (side != 0) | (self.l1 == 0)
            low = np.where(side > 0, np.maximum(low, 0), low)
            high = np.where(side < 0, np.minimum(high, 0), high)
        elif not self.bounded:
            return Face(slope, free, low, high)
        free &= (low < high) & ~((theta <= low) & (slope > 0)) & ~((theta >= high) & (slope < 0))
        return Face(np.where(free, slope, 0), free, low, high)


def _is_one_pair(item: Any) -> bool:
    pair = isinstance(item, tuple | list) and len(item) == 2
    numbers = pair and all(end is None or np.isscalar(end) for end in item)
    return item is None or (numbers and any(end is not None for end in item))


def _ends(part: Any, shape: tuple[int, ...]) -> tuple[Vector, Vector]:
    """The bounds of one leaf, from (low, high) or from a pair for each of its entries."""
    items = list(part) if np.iterable(part) else [None, None] if part is None else []
    pairs = all(item is None or (np.iterable(item) and len(list(item)) == 2) for item in items)
    pairs = pairs and len(shape) > 0 and len(items) == np.prod(shape)
    if pairs and len(items) == 2 and type(part) is tuple and any(item is not None for item in items):
        if all(isinstance(item, list) for item in items):
            raise InputError(
                "With two parameters, these bounds could be (lows, highs) or a pair for each. "
                "Write a list of pairs: [(low, high), (low, high)]."
            )
        pairs = any(type(item) is tuple for item in items)
    if pairs:
        ends = zip(*[(None, None) if item is None else item for item in items])
        items = [np.array(side, object).reshape(shape) for side in ends]
    if len(items) != 2:
        raise InputError(
            f"bounds= doesn't fit parameters of shape {shape}. Give (low, high) for them all, or a list "
            "with a pair for each, and None for no bound."
        )
    return fill(items[0], shape, "bounds=", -np.inf), fill(items[1], shape, "bounds=", np.inf)


def _inward(low: Vector, high: Vector, dtype: Any) -> tuple[Vector, Vector]:
    """Round to `dtype` without stepping outside: float32(0.1) is more than 0.1."""
    a, b = low.astype(dtype), high.astype(dtype)
    return np.where(a < low, np.nextafter(a, b), a), np.where(b > high, np.nextafter(b, a), b)
