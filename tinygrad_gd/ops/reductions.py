"""Reductions over axes. Their settings are `axis`, a sorted tuple, and `keepdims`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Node, Shape, Value
from ..core.op import Elementwise, Op
from ..core.table import Function
from .arithmetic import converted
from .shapes import spread


def axes_of(x: Value, axis: Any) -> Shape:
    """NumPy's `axis` argument as a sorted tuple. A scalar accepts axis 0 and -1."""
    whole = axis is None or (not x.ndim and axis in (0, -1))
    return tuple(range(x.ndim) if whole else sorted(normalize_axis_tuple(axis, x.ndim)))


def kept(shape: Shape, axis: Shape) -> Shape:
    """`shape` after a reduction with keepdims."""
    return tuple(1 if k in axis else n for k, n in enumerate(shape))


def count(shape: Shape, axis: Shape) -> int:
    return math.prod(shape[k] for k in axis)


def merged(x: Value, axis: Shape) -> Value:
    """x with the given axes merged into one, which comes last."""
    moved = np.moveaxis(x, axis, range(-len(axis), 0))
    return moved.reshape((*moved.shape[: x.ndim - len(axis)], count(x.shape, axis)))


class Reduction(Elementwise):
    """Its rule is the local derivative, shaped like x: `rule(out, x, axis)`, where `out` keeps its axes."""

    pointwise = False

    def __init__(self, name: str, compute: Function, rule: Function | None, **forms: Any) -> None:
        selects = forms.pop("selects", None)
        forms.setdefault("formula", f"np.{name}({{0}}, axis={{axis}}, keepdims={{keepdims}})")
        super().__init__(
            name,
            compute,
            rule and _with_axes_kept(rule),
            selects=[_with_axes_kept(selects)] if selects else (),
            infer=lambda x, axis, keepdims: _result(self, x.shape, x.dtype, axis, keepdims),
            **forms,
        )

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        shape = node.inputs[0].shape

        def stretch(x: Value) -> Value:
            return spread(x.reshape(kept(shape, node.settings["axis"])) if x.shape else x, shape)

        return super().pull(i, node, stretch(upstream), None if mask is None else stretch(mask), out, inputs)

    def reduce(self, a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
        """The op with NumPy's signature."""
        a = converted(a, dtype)
        return self(a, axis=axes_of(a, axis), keepdims=bool(keepdims))


def _with_axes_kept(rule: Function) -> Function:
    return lambda out, x, axis, keepdims: rule(
        out.reshape(kept(x.shape, axis)) if out.shape else out, x, axis
    )


@functools.lru_cache(1024)
def _result(op: Op, shape: Shape, dtype: Any, axis: Shape, keepdims: bool) -> tuple[Shape, np.dtype[Any]]:
    with np.errstate(all="ignore"):
        sample = op.compute(np.ones([min(n, 1) for n in shape], dtype), axis=axis, keepdims=True)
    dropped = tuple(n for k, n in enumerate(shape) if k not in axis)
    return kept(shape, axis) if keepdims else dropped, sample.dtype


def _mean(x: Value, axis: Shape, keepdims: bool) -> Value:
    x = x if x.dtype.kind in "fc" else x.astype(float)
    return SUM(x, axis=axis, keepdims=keepdims) / count(x.shape, axis)


def _share(out: Value, x: Value, axis: Shape) -> Value:
    """Entries that tie for the extreme share its gradient. If it is NaN, so is each share."""
    winners = TIED(x, out, axis=axis)
    return winners / winners.sum(axis, keepdims=True)


def _reaches(out: Value, x: Value, axis: Shape) -> Value:
    return (x == out) | (x != x)


# 1 where an entry equals the extreme along `axis`. Like SIDE, it marks the choice made at a kink.
TIED = Elementwise(
    "tied",
    lambda x, extreme, axis: np.equal(x, extreme).astype(x.dtype),
    None,
    None,
    formula="1.0 * ({0} == {1})",
    expand=lambda x, extreme, axis: (x == extreme).astype(x.dtype),
)
SUM = Reduction("sum", np.add.reduce, lambda out, x, axis: 1)
MEAN = Reduction("mean", _mean, lambda out, x, axis: 1 / max(count(x.shape, axis), 1), expand=_mean)
MAX = Reduction("max", np.maximum.reduce, _share, selects=_reaches)
MIN = Reduction("min", np.minimum.reduce, _share, selects=_reaches)
ANY = Reduction("any", np.logical_or.reduce, None, expand=lambda x, **how: _extreme(MAX, x, **how))
ALL = Reduction("all", np.logical_and.reduce, None, expand=lambda x, **how: _extreme(MIN, x, **how))


def _extreme(op: Op, x: Value, **how: Any) -> Value:
    return op(x.astype(bool), **how) if x.size else None
