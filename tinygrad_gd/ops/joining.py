"""Joining arrays into one."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.graph import Node, Shape, Value
from ..core.op import as_tensor
from ..core.table import implements
from ..errors import InputError, KindError
from .arithmetic import converted
from .linear import Linear


class _Stack(Linear):
    def move(self, i: int, node: Node, upstream: Value, out: Value, inputs: Sequence[Value]) -> Value:
        return upstream[(slice(None),) * node.settings["axis"] + (i,)]


class _Concatenate(Linear):
    def move(self, i: int, node: Node, upstream: Value, out: Value, inputs: Sequence[Value]) -> Value:
        start, stop = node.settings["edges"][i : i + 2]
        return upstream[(slice(None),) * node.settings["axis"] + (slice(start, stop),)]


def _joined(parts: Sequence[Node], axis: int, length: int, skip: int) -> tuple[Shape, np.dtype[Any]]:
    shape = parts[0].shape
    return (*shape[:axis], length, *shape[axis + skip :]), np.result_type(*{part.dtype for part in parts})


STACK = _Stack(
    "stack",
    lambda *parts, axis: np.stack(parts, axis) if axis or np.ndim(parts[0]) > 1 else np.array(parts),
    infer=lambda *parts, axis: _joined(parts, axis, len(parts), 0),
)
CONCATENATE = _Concatenate(
    "concatenate",
    lambda *parts, axis, edges: np.concatenate(parts, axis),
    infer=lambda *parts, axis, edges: _joined(parts, axis, edges[-1], 1),
)


def _check_shapes(shapes: Iterable[Shape], verb: str) -> None:
    if len(distinct := set(shapes)) != 1:
        raise InputError(
            f"Can't {verb} arrays whose shapes don't match: {sorted(distinct)}. Reshape them first."
        )


def _parts(arrays: Iterable[Value], dtype: Any, casting: Any) -> list[Value]:
    parts = [as_tensor(array) for array in arrays]
    if dtype is None:
        return parts
    if not all(np.can_cast(part.dtype, dtype, casting) for part in parts):
        raise KindError(f"Joining these as {np.dtype(dtype)} would lose digits. Convert them first.")
    return [converted(part, dtype) for part in parts]


@implements(np.stack)
def stack(arrays: Iterable[Value], axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Value:
    parts = _parts(arrays, dtype, casting)
    _check_shapes((part.shape for part in parts), "stack")
    return STACK(*parts, axis=normalize_axis_index(axis, parts[0].ndim + 1))


@implements(np.concatenate)
def concatenate(
    arrays: Iterable[Value], axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Value:
    parts = _parts(arrays, dtype, casting)
    parts = [part.reshape(-1) for part in parts] if axis is None else parts
    axis = normalize_axis_index(axis or 0, min(part.ndim for part in parts))
    _check_shapes(((*part.shape[:axis], -1, *part.shape[axis + 1 :]) for part in parts), "concatenate")
    edges = tuple(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
    return CONCATENATE(*parts, axis=axis, edges=edges)
