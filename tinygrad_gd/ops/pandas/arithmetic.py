"""Element-wise functions and matrix products, on operands that are paired by label."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...core.op import as_tensor
from ...errors import InputError
from ..routing import dispatch
from .labelled import Labelled, aligned, bare, label, lift, same_axes


def elementwise(ufunc: Any, *args: Any, axis: Any = None) -> Any:
    """`ufunc` on operands paired by label."""
    operands = [lift(arg) for arg in args]
    at = [k for k, x in enumerate(operands) if type(x) is Labelled]
    if not at:
        return dispatch(ufunc, bare(tuple(args)), {})
    tables = [operands[k] for k in at]
    name = tables[0].name if all(x.name == tables[0].name for x in tables) else None
    if len(tables) == 2:
        operands[at[0]], operands[at[1]] = aligned(tables[0], tables[1], axis=axis)
    elif not all(same_axes(x, tables[0]) for x in tables):
        raise InputError("These tables must have identical labels. Use `.reindex` on them.")
    table = operands[at[0]]
    return label(dispatch(ufunc, [along(table, x, axis) for x in operands], {}), table.axes, name)


def along(table: Any, x: Any, axis: Any) -> Any:
    """The values of `x`. A vector runs across a frame, as in NumPy, unless `axis` is 0."""
    x = bare(x)
    return as_tensor(x)[:, None] if axis == 0 and table.ndim == 2 and np.ndim(x) == 1 else x


def matmul(a: Any, b: Any) -> Any:
    left, right = type(a) is Labelled, type(b) is Labelled
    if left and right and not a.axes[-1].equals(b.axes[0]):
        if len(a.axes[-1].union(b.axes[0])) > min(a.shape[-1], b.shape[0]):
            raise InputError(
                "The labels of this matrix product don't match. Use `.reindex` or `.to_numpy()`."
            )
        b = b.reindex(a.axes[-1])
    product = as_tensor(bare(a)) @ bare(b)
    if not product.ndim or not ((left and a.ndim == 2) or (right and b.ndim == 2)):
        return product
    rows = a.axes[:-1] if left else map(pd.RangeIndex, np.shape(a)[:-1])
    columns = b.axes[1:] if right else map(pd.RangeIndex, np.shape(b)[1:])
    return label(product, [*rows, *columns])
