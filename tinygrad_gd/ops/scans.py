"""Running sums and products along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.graph import Node, Shape, Value
from ..core.op import MASKED, Op, as_tensor
from ..core.table import Function, implements
from ..errors import InputError
from .arithmetic import converted
from .linear import Linear
from .zeroing import ONLY


def _sums_from_the_end(x: Value, axis: int) -> Value:
    return np.flip(np.cumsum(np.flip(x, axis), axis), axis)


def products_before(x: Value) -> Value:
    """1, x₀, x₀x₁, ... along the last axis."""
    ones = np.ones((*x.shape[:-1], min(x.shape[-1], 1)), x.dtype)
    return np.concatenate([ones, np.cumprod(x[..., :-1], -1)], -1)


def _recurrence(a: Value, b: Value) -> Value:
    """s[i] = b[i] + a[i] s[i + 1] along the last axis, where `a` is one shorter. It takes log n steps."""
    step = 1
    while step < b.shape[-1]:
        b = np.concatenate([b[..., :-step] + a * b[..., step:], b[..., -step:]], -1)
        a, step = a[..., :-step] * a[..., step:], 2 * step
    return b


class _Cumprod(Op):
    """Its rule never divides, so it is right at zeros."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        axis, x = node.settings["axis"], inputs[0].conj()
        if mask is not None:
            mask = _sums_from_the_end(mask, axis) != 0
            x = MASKED(x, mask)
        x, upstream = x.swapaxes(axis, -1), upstream.swapaxes(axis, -1)
        return (products_before(x) * _recurrence(x[..., 1:], upstream)).swapaxes(axis, -1), mask


def _widened(x: Node, axis: int) -> tuple[Shape, np.dtype[Any]]:
    return x.shape, np.zeros(0, x.dtype).sum().dtype


CUMSUM = Linear(
    "cumsum",
    np.cumsum,
    lambda upstream, out, x, axis: _sums_from_the_end(upstream, axis),
    infer=_widened,
    formula="np.cumsum({0}, axis={axis})",
)
CUMPROD = _Cumprod("cumprod", np.cumprod, infer=_widened, formula="np.cumprod({0}, axis={axis})")


def with_axis(a: Value, axis: int | None) -> tuple[Value, int]:
    """A tensor and an axis counted from 0, for the functions in which `axis=None` means "flatten"."""
    a = as_tensor(a)
    a = a.reshape(-1) if axis is None or not a.ndim else a
    return a, normalize_axis_index(axis or 0, a.ndim)


def _register(op: Op, classic: Function, standard_name: str, neutral: int) -> None:
    @implements(classic)
    def scan(a: Value, axis: int | None = None, dtype: Any = None) -> Value:
        a, axis = with_axis(converted(a, dtype), axis)
        return converted(op(a, axis=axis), dtype)

    @implements(*filter(None, [getattr(np, standard_name, None)]))  # new in NumPy 2.1
    def standard(x: Value, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Value:
        if axis is None and as_tensor(x).ndim > 1:
            raise InputError(f"np.{standard_name} can't tell which axis to run along. Pass `axis=`.")
        result = scan(x, axis, dtype)
        return np.insert(result, 0, neutral, axis) if include_initial else result


_register(CUMSUM, np.cumsum, "cumulative_sum", 0)
_register(CUMPROD, np.cumprod, "cumulative_prod", 1)


def by_doubling(combine: Function, x: Value, axis: int) -> Value:
    """The running result of an associative function, such as np.maximum, in log n steps."""
    x, step = x.swapaxes(axis, 0), 1
    while step < len(x):
        x, step = np.concatenate([x[:step], combine(x[:-step], x[step:])]), 2 * step
    return x.swapaxes(axis, 0).copy()


def ties_are_shared(x: Value) -> bool:
    """Not in a higher derivative, which must see one order: shares put 1/n in the Hessian of Σ sort(x)²."""
    outer = x.node.trace and x.node.trace.parent
    return not (outer and outer.differentiating)


def _running_extreme_rule(upstream: Value, out: Value, x: Value) -> Value:
    """Each result is shared by the entries so far that equal it. A new record starts the count again."""
    holds, goes_on = (x == out) | (x != x), out[..., 1:] == out[..., :-1]
    counts = _recurrence(goes_on[..., ::-1].astype(x.dtype), holds[..., ::-1].astype(x.dtype))[..., ::-1]
    return ONLY(_recurrence(goes_on, upstream / np.maximum(counts, 1)), holds)


RUNNING_MAX = Linear(
    "running_max",
    lambda x: np.maximum.accumulate(x, -1),
    _running_extreme_rule,
    infer=lambda x: (x.shape, x.dtype),
    formula="np.maximum.accumulate({0}, -1)",
)
