"""Functions that apply the user's own function to the parts of an array."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from ..core.graph import Shape, Value
from ..core.op import as_tensor, holds_tensor
from ..core.table import Function, implements
from ..core.tensor import Tensor, wrap
from ..errors import InputError, UnsupportedError
from .logic import comparisons


def _array(x: Value) -> Value:
    """Plain data stays plain: the gradient may come through the function's closure alone, or not at all."""
    return as_tensor(x) if holds_tensor(x) else np.asarray(x)


def _assembled(results: list[Value], shape: Shape) -> Value:
    if not results:
        raise InputError(
            "There is nothing to apply the function to, so its shape is unknown. Pass some data."
        )
    stacked = _array(results)
    return stacked.reshape(shape + stacked.shape[1:])


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: int, arr: Value, *args: Any, **kwargs: Any) -> Value:
    rows = np.moveaxis(_array(arr), axis, -1)
    shape, axis = rows.shape[:-1], axis % rows.ndim
    result = _assembled([func1d(rows[index], *args, **kwargs) for index in np.ndindex(shape)], shape)
    return np.moveaxis(result, range(len(shape), result.ndim), range(axis, axis + result.ndim - len(shape)))


@implements(np.apply_over_axes)
def apply_over_axes(func: Function, a: Value, axes: Any) -> Value:
    for axis in np.atleast_1d(axes).tolist():
        result = func(a, axis % a.ndim)
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis % a.ndim)
    return a


@implements(np.piecewise)
def piecewise(x: Value, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Value:
    x, conditions = _array(x), _array(condlist).astype(bool)
    conditions = conditions if conditions.ndim > x.ndim else conditions[None]
    if len(funclist) - len(conditions) not in (0, 1):
        raise InputError(
            f"np.piecewise got {len(funclist)} functions for {len(conditions)} conditions. Match them."
        )
    flat = x.reshape(-1)
    y = np.zeros_like(as_tensor(flat))
    for condition, piece in zip([*conditions, ~conditions.any(0)], funclist):
        (chosen,) = np.nonzero(condition.reshape(-1))  # as in NumPy, a function sees its own entries alone
        if len(chosen):
            y[chosen] = piece(flat[chosen], *args, **kw) if callable(piece) else piece
    tests = condlist if isinstance(condlist, list | tuple) else [condlist]
    if all(isinstance(test, Tensor) and test.dtype == bool and test.shape == x.shape for test in tests):
        return _with_ties(x, y.reshape(x.shape), tests, funclist, *args, **kw)
    return y.reshape(x.shape)


def _with_ties(x: Value, y: Value, tests: Any, pieces: Any, /, *args: Any, **kw: Any) -> Value:
    """The same y. On the edge of a piece that was not taken, it is a `where` with that piece, so they tie."""
    ties = [wrap(n.inputs[0]) == wrap(n.inputs[1]) for test in tests for n in comparisons(test.node)]
    if not ties or not np.any(tied := functools.reduce(operator.or_, ties)):
        return y
    tests = [*tests, ~functools.reduce(operator.or_, tests)]
    for k, (test, piece) in enumerate(zip(tests, [*pieces, 0])):
        taken = functools.reduce(operator.and_, [~later for later in tests[k + 1 : -1]], test)
        (edge,) = np.nonzero(np.reshape(tied & ~taken, -1))
        if len(edge):
            beside = y.flatten()
            beside[edge] = piece(x.reshape(-1)[edge], *args, **kw) if callable(piece) else piece
            y = np.where(taken, beside.reshape(y.shape), y)
    return y


@implements(np.vectorize.__call__)
def vectorized(self: Any, *args: Any, **kwargs: Any) -> Any:
    if self.signature is not None and not holds_tensor([*args, *kwargs.values()]):
        return self(*args, **kwargs)
    if self.signature is not None:
        raise UnsupportedError("np.vectorize has no derivative with `signature=`. Loop, and use np.stack.")
    given = dict[Any, Any](enumerate(args)) | kwargs
    keys = [key for key in given if key not in self.excluded]
    arrays = np.broadcast_arrays(*[_array(given[key]) for key in keys])
    results = []
    for index in np.ndindex(arrays[0].shape):
        given.update((key, array[index]) for key, array in zip(keys, arrays))
        results.append(self.pyfunc(*[given[k] for k in range(len(args))], **{k: given[k] for k in kwargs}))
    several = bool(results) and isinstance(results[0], tuple)
    outputs = [_assembled(list(part), arrays[0].shape) for part in (zip(*results) if several else [results])]
    outputs = [output.astype(kind) for output, kind in zip(outputs, self.otypes)] if self.otypes else outputs
    return tuple(outputs) if several else outputs[0]
