"""The order in which NumPy would lay a result out in memory.

No value depends on it, but `reshape` and `ravel` give a view in one order and a copy in another, and a later
write shows the difference. An order lists the axes of more than one entry, from the slowest to the fastest.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, Value
from ..core.op import Elementwise
from ..core.trace import current

Order = tuple[int, ...]


def _copy(x: Value, order: Order) -> Value:
    axes = sorted(range(np.ndim(x)), key=lambda k: order.index(k) if k in order else len(order))
    return np.transpose(x, axes).copy().transpose(np.argsort(axes))


COPY = Elementwise("copy", _copy, lambda out, x, order: 1, formula="{0}", expand=lambda x, order: x)


def c_order(shape: Shape) -> Order:
    return tuple(k for k, n in enumerate(shape) if n > 1)


def long_axes(shape: Shape) -> list[int]:
    """What is left of a shape without its axes of one entry."""
    return [n for n in shape if n != 1]


def order_of(item: Any) -> Order:
    """The order of an array, or of a node's value."""
    axes = c_order(item.shape)
    if len(axes) < 2 or in_rule():
        return axes
    return _by_strides(item.shape, (item if type(item) is np.ndarray else _sample(item)).strides)


def laid_out(node: Node, order: Order) -> Node:
    """An equal node that is in this order. Few need the copy, and compiled code makes none."""
    if len(order) < 2 or in_rule():
        return node
    strides = _sample(node).strides
    dense = all(strides[k] for k in order) and _by_strides(node.shape, strides) == order
    return node if dense else COPY.record((node,), {"order": order})


def dense_strides(shape: Shape, order: Order) -> list[int]:
    strides = [0] * len(shape)
    for position, k in enumerate(order):
        strides[k] = math.prod(shape[later] for later in order[position + 1 :])
    return strides


def outline(shape: Shape, strides: Sequence[int]) -> Any:
    """An array whose strides count entries. These take no bytes, however many they are."""
    return np.lib.stride_tricks.as_strided(np.empty(1, "V0"), shape, strides)


def reshaped_strides(array: Any, shape: Shape) -> list[int] | None:
    """The strides of `array.reshape(shape)`, or None if that is a copy."""
    if 0 in shape:
        return [0] * len(shape)
    runs: list[list[int]] = []  # axes merge into one run if a step along the first spans the second
    for k in c_order(array.shape):
        n, stride = array.shape[k], array.strides[k]
        runs.append([runs.pop()[0] * n if runs and runs[-1][1] == n * stride else n, stride])
    strides = [0] * len(shape)
    for k in reversed(c_order(shape)):
        if not runs or runs[-1][0] % shape[k]:
            return None
        n, strides[k] = runs.pop()
        if n > shape[k]:
            runs.append([n // shape[k], strides[k] * shape[k]])
    return strides


def in_rule() -> bool:
    """A derivative rule writes to nothing, so it need not care."""
    trace = current.get()
    return trace is not None and trace.root.place is not None


def _by_strides(shape: Shape, strides: Sequence[int]) -> Order:
    return tuple(sorted(c_order(shape), key=lambda k: -abs(strides[k]))) if any(strides) else c_order(shape)


def _sample(node: Node) -> Any:
    """The node's value or, if that is still waiting, what its steps make of two entries along each axis."""
    if node.value is not None or node.trace is None:
        return _blank(node) if node.value is None else node.value
    samples, waiting = node.trace.root.samples, [node]
    while waiting:
        top = waiting.pop()
        if top not in samples:
            unknown = [n for n in top.inputs if n.value is None and len(c_order(n.shape)) > 1]
            if missing := [n for n in unknown if n not in samples]:
                waiting += top, *missing
            else:
                samples[top] = _step(top, [_corner(n, samples.get(n, n.value)) for n in top.inputs])
    return samples[node]


def _blank(node: Node) -> Any:
    return np.zeros([min(n, 2) for n in node.shape], node.dtype)


def _corner(node: Node, value: Value) -> Any:
    if value is None or len(c_order(node.shape)) < 2:
        return _blank(node)
    corner = value[(slice(2),) * value.ndim]
    return np.zeros_like(corner) if corner.dtype.kind in "iu" else corner  # it may be an index


def _step(node: Node, corners: list[Any]) -> Any:
    blank, settings = _blank(node), dict(node.settings)
    if node.op.name == "reshape":
        shape = node.inputs[0].shape
        source = outline(shape, dense_strides(shape, _by_strides(shape, corners[0].strides)))
        strides = reshaped_strides(source, node.shape)
        return blank if strides is None else _copy(blank, _by_strides(node.shape, strides))
    if "shape" in settings:
        settings["shape"] = blank.shape
    if "key" in settings:
        key = settings["key"]
        settings["key"] = tuple(
            range(len(k[:2])) if type(k) is range else 0 if type(k) is int else k for k in key
        )
    with contextlib.suppress(Exception), np.errstate(all="ignore"):  # what needs the real sizes is in C order
        result = node.op.compute(*corners, **settings)
        return result[(slice(2),) * blank.ndim] if result.ndim == blank.ndim else blank
    return blank
