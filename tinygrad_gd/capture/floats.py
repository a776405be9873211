"""Tensors that stand for Python floats, as `float(t)` and `math.exp(t)` do.

A Python float has double precision, and yet does not widen the float32 that it meets. No dtype says that, so
those that came from a narrower type are noted for the length of the call.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from ..core.graph import Node, Value
from ..core.table import Function
from ..core.tensor import Tensor

noted: ContextVar[set[Node] | None] = ContextVar("floats", default=None)


@contextlib.contextmanager
def tracking_floats() -> Iterator[None]:
    token = noted.set(set() if noted.get() is None else noted.get())
    try:
        yield
    finally:
        noted.reset(token)


def as_python(x: Tensor) -> Tensor:
    if (nodes := noted.get()) is not None:
        nodes.add(x.node)
    return x


def is_python(x: Any) -> bool:
    if type(x) is not Tensor:
        return type(x) in (int, float, bool)
    node = x.node.inputs[0] if x.node.op.name in ("negative", "absolute") else x.node
    return node in (noted.get() or ())


def combine(operation: Function, a: Value, b: Value) -> Value:
    """`operation(a, b)`, with NumPy's rule for a Python float beside an array."""
    if is_python(a) and is_python(b):
        result = operation(a, b)
        return as_python(result) if type(result) is Tensor else result
    return operation(_narrowed(a, b), _narrowed(b, a))


def _narrowed(x: Value, other: Value) -> Value:
    if type(x) is Tensor and is_python(x) and x.dtype.kind == "f":
        dtype = getattr(other, "dtype", x.dtype)
        return x.astype(dtype) if dtype.kind == "f" and dtype != x.dtype else x
    return x
