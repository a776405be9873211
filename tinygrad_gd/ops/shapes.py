"""Ops that show the same entries in another shape. As in NumPy, their results are views."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Node, Shape, Value
from ..core.op import as_node, as_tensor
from ..core.table import implements
from ..core.tensor import Tensor, wrap
from ..errors import InputError, UnsupportedError
from .cells import as_0d, is_contiguous, is_scalar, view
from .linear import Linear
from .memory import c_order, laid_out, order_of

RESHAPE = Linear(
    "reshape",
    lambda x, shape: np.asarray(x).reshape(shape)[()],
    lambda upstream, out, x, shape: upstream.reshape(np.shape(x)),
    infer=lambda x, shape: (shape, x.dtype),
    formula="np.reshape({0}, {shape})",
)
TRANSPOSE = Linear(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda upstream, out, x, axes: upstream.transpose(sorted(range(len(axes)), key=axes.__getitem__)),
    infer=lambda x, axes: (tuple(x.shape[k] for k in axes), x.dtype),
    formula="np.transpose({0}, {axes})",
)
BROADCAST = Linear(
    "broadcast_to",
    lambda x, shape: spread(x, shape),
    lambda upstream, out, x, shape: upstream,  # backprop sums over whatever was broadcast
    infer=lambda x, shape: (shape, x.dtype),
    formula="np.broadcast_to({0}, {shape})",
)


def spread(x: Value, shape: Shape) -> Value:
    """np.broadcast_to, without its overhead on a NumPy scalar."""
    if isinstance(x, np.generic):
        return np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))
    return np.broadcast_to(x, shape)


def as_shape(shape: Any) -> Shape:
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def hollow(x: Node | Value) -> Any:
    """An array shaped like `x` that takes no memory, to ask NumPy about shapes."""
    return spread(np.zeros((), x.dtype)[()], x.shape)


@implements(np.reshape)
def reshape(
    a: Value, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: Any = None
) -> Value:
    if copy:
        return wrap(reshape(a, shape, order).node)
    a, shape = as_tensor(a), as_shape(newshape if shape is None else shape)
    if order == "F":
        return transpose(reshape(transpose(a), shape[::-1]))
    if order != "C":
        raise UnsupportedError(f"order={order!r} depends on the layout in memory. Use 'C' or 'F'.")
    if math.prod(shape) != a.size or min(shape, default=0) < 0:
        try:
            shape = hollow(a).reshape(shape).shape
        except ValueError as error:
            raise InputError(f"{error}. Check the sizes, or let one of them be -1.") from None
    return a if shape == a.shape else view(RESHAPE, a, shape=shape)


@implements(np.transpose)
def transpose(a: Value, axes: Any = None) -> Value:
    a = as_tensor(a)
    axes = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(axes) != a.ndim:
        raise InputError(f"The axes {axes} don't match an array of shape {a.shape}. List each axis once.")
    return a if axes == tuple(range(a.ndim)) else view(TRANSPOSE, a, axes=axes)


@implements(np.broadcast_to)
def broadcast_to(array: Value, shape: Any, subok: bool = False) -> Value:
    array, shape = as_tensor(array), as_shape(shape)
    if array.shape and np.broadcast_shapes(array.shape, shape) != shape:
        raise InputError(f"Shape {array.shape} can't be broadcast to {shape}. Reshape it first.")
    return array if array.shape == shape else view(BROADCAST, array, shape=shape)


@implements(np.ravel)
def ravel(a: Value, order: str = "C") -> Value:
    """Unlike `reshape`, it gives a copy of whatever has gaps."""
    a = transpose(a) if order == "F" else as_tensor(a)
    flat = reshape(a, a.size, "C" if order == "F" else order)
    return flat if not a.shape or is_contiguous(a) else wrap(flat.node)


@implements(np.squeeze)
def squeeze(a: Value, axis: Any = None) -> Value:
    a = as_tensor(a)
    return reshape(a, hollow(a).squeeze(axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Value, axis: Any) -> Value:
    a = as_tensor(a)
    new = normalize_axis_tuple(axis, a.ndim + np.size(axis))
    return a[tuple(None if k in new else slice(None) for k in range(a.ndim + len(new)))]


@implements(np.swapaxes)
def swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    a = as_tensor(a)
    axes = list(range(a.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes)


@implements(np.moveaxis)
def moveaxis(a: Value, source: Any, destination: Any) -> Value:
    a = as_tensor(a)
    labelled = np.broadcast_to(0, range(a.ndim))  # the length of each axis is its number
    return transpose(a, np.moveaxis(labelled, source, destination).shape)


@implements(np.copy)
def copy(a: Value, order: str = "K", subok: bool = False) -> Value:
    node = as_node(a)
    axes = c_order(node.shape)
    kept = order_of(node) if order == "K" or (order == "A" and order_of(node) == axes[::-1]) else axes
    result = wrap(laid_out(node, axes[::-1] if order == "F" else kept))
    return result if not isinstance(a, Tensor) or is_scalar(a) else as_0d(result)


implements(np.shape)(lambda a: as_tensor(a).shape)
implements(np.ndim)(lambda a: as_tensor(a).ndim)
implements(np.size)(lambda a, axis=None: np.size(hollow(as_tensor(a)), axis))
implements(np.result_type)(lambda *kinds: np.result_type(*map(_dtype, kinds)))


def _dtype(kind: Any) -> Any:
    return kind.dtype if isinstance(getattr(kind, "dtype", None), np.dtype) else kind
