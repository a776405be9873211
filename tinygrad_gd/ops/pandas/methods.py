"""The methods of Series and DataFrames, given to `Labelled`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import pandas as pd

from ...core.op import as_tensor
from ...core.table import Function
from ...errors import InputError
from ..routing import dispatch
from .labelled import PANDAS, Indexer, Labelled, aligned, bare, label, lift, plain, same_axes, unsupported
from .summaries import REDUCTIONS, SCANS, Exponential, Groups, Rolling, reduction, scan

_STRICT: set[Any] = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
_STRICT |= {np.bitwise_and, np.bitwise_or, np.bitwise_xor}


def elementwise(ufunc: Any, *args: Any, axis: Any = None) -> Any:
    """`ufunc` on operands paired by label."""
    operands = [lift(arg) for arg in args]
    at = [k for k, x in enumerate(operands) if type(x) is Labelled]
    if not at:
        return dispatch(ufunc, bare(tuple(args)), {})
    tables = [operands[k] for k in at]
    name = tables[0].name if all(x.name == tables[0].name for x in tables) else None
    if len(tables) == 2:
        pair = aligned(tables[0], tables[1], axis=axis)
        if ufunc in _STRICT and not all(x.ndim < y.ndim or same_axes(x, y) for x, y in zip(tables, pair)):
            raise InputError("Only tables with identical labels can be compared. Use `.reindex` on one.")
        operands[at[0]], operands[at[1]] = pair
    elif not all(same_axes(x, tables[0]) for x in tables):
        raise InputError("These tables must have identical labels. Use `.reindex` on them.")
    values = bare(operands)
    if axis in (0, "index") and operands[at[0]].ndim == 2:
        values = [as_tensor(x)[:, None] if np.ndim(x) == 1 else x for x in values]
    return label(dispatch(ufunc, values, {}), operands[at[0]].axes, name)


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


def _flexible(ufunc: np.ufunc, swap: bool = False) -> Function:
    def method(self: Any, other: Any, axis: Any = None, fill_value: Any = None) -> Any:
        if fill_value is not None:
            if type(other := lift(other)) is Labelled:
                self, other = aligned(self, other, axis=axis)
            a, b = bare(self), bare(other)
            self, other = (
                self.like(np.where(np.isnan(x) & ~np.isnan(y), fill_value, x)) for x, y in ((a, b), (b, a))
            )
        return elementwise(ufunc, *((other, self) if swap else (self, other)), axis=axis)

    return method


def _in_place(ufunc: np.ufunc) -> Function:
    return lambda self, other: self.become(self.like(bare(_matched(self, elementwise(ufunc, self, other)))))


def _matched(self: Any, other: Any, axis: Any = None) -> Any:
    """`other` at the labels of `self`."""
    other = lift(other(self) if callable(other) else other)
    return aligned(self, other, "left", axis)[1] if type(other) is Labelled else other


def where(self: Any, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
    keep = bare(_matched(self, cond, 0)) == 1  # a missing label counts as false
    return self.like(np.where(keep, bare(self), bare(_matched(self, other, axis))))


def mask(self: Any, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
    return where(self, bare(_matched(self, cond, 0)) == 0, other, axis=axis)


def clip(self: Any, lower: Any = None, upper: Any = None, *, axis: Any = None) -> Any:
    x = bare(self)
    for bound, limit, none in ((lower, np.maximum, -np.inf), (upper, np.minimum, np.inf)):
        if bound is not None:
            bound = bare(_matched(self, bound, axis))
            x = limit(x, np.where(np.isnan(bound), none, bound)[()])
    return self.like(x)


def _moving(name: str) -> Function:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        fill = kwargs.pop("fill_value", None)
        if kwargs.get("inplace") or (name == "reset_index" and not kwargs.get("drop")):
            raise unsupported(f"`.{name}` with these arguments")
        positions = getattr(self.positions, name)(*plain(args), **{k: plain(x) for k, x in kwargs.items()})
        result = self.moved(lambda _: positions)
        return result if fill is None else where(result, positions.notna(), fill)

    return method


def _by_gaps(name: str) -> Function:
    """A move that depends on where the NaNs are."""

    def method(self: Any, **how: Any) -> Any:
        if how.get("inplace"):
            raise unsupported(f"`.{name}` in place")
        return self.moved(lambda positions: getattr(positions.mask(plain(np.isnan(self))), name)(**how))

    return method


def _ordered(self: Any, ascending: bool = True) -> Any:
    if self.ndim != 1:
        raise unsupported("sorting of a frame")
    return self.iloc[np.argsort(bare(self if ascending else -self), kind="stable")]


def apply(self: Any, func: Any, axis: Any = 0, args: Any = (), **kwargs: Any) -> Any:
    from .functions import concat

    if isinstance(func, np.ufunc):
        return func(self)
    if self.ndim == 1:
        return self.like(np.stack([func(x, *args, **kwargs) for x in self]))
    table = self if axis in (0, "index") else self.T
    results = [func(table.iloc[:, k], *args, **kwargs) for k in range(table.shape[1])]
    if not np.ndim(results[0]):
        return label(np.stack(results), table.axes[1:])
    parts = [x if isinstance(x, (Labelled, *PANDAS)) else label(x, table.axes[:1]) for x in results]
    joined = concat(parts, axis=1, keys=table.axes[1])
    return joined if table is self else joined.T


def _pairwise(self: Any, other: Any, scaled: bool, ddof: int = 1) -> Any:
    """The covariance or the correlation, from the rows in which both entries are there."""
    if self.ndim == 2:
        a, b = bare(self)[:, :, None], bare(self)[:, None, :]
    else:
        a, b = bare(aligned(self, lift(other), "inner"))
    both = ~(np.isnan(a) | np.isnan(b))
    n = both.sum(0)
    a, b = (np.where(both, x - np.where(both, x, 0).sum(0) / n, 0) for x in (a, b))
    result = (a * b).sum(0) / (np.sqrt((a * a).sum(0) * (b * b).sum(0)) if scaled else n - ddof)
    return label(result, [self.axes[1]] * 2) if self.ndim == 2 else result


def _assign(self: Any, **columns: Any) -> Any:
    result = self.copy()
    for name, value in columns.items():
        result[name] = value(result) if callable(value) else value
    return result


def _axis(k: int) -> property:
    def rename(self: Any, labels: Any) -> None:
        self.axes = self.positions.set_axis(labels, axis=k).axes

    return property(lambda self: self.axes[k], rename)


def _checked(name: str, method: Function) -> Function:
    """An argument that we lack is an error of ours, like any other."""

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:
                raise unsupported(f"`.{name}` with these arguments") from error
            raise

    return checked


_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power}
_OTHER_NAMES = {"subtract": np.subtract, "multiply": np.multiply, "div": np.divide, "divide": np.divide}
_MOVES = """
    shift reindex head tail take drop rename rename_axis set_axis sort_index reset_index to_frame squeeze
    transpose unstack stack swaplevel droplevel xs repeat filter
"""
_METHODS: dict[str, Any] = {
    **{name: _flexible(ufunc) for name, ufunc in (_ARITHMETIC | _OTHER_NAMES).items()},
    **{f"r{name}": _flexible(ufunc, True) for name, ufunc in (_ARITHMETIC | {"div": np.divide}).items()},
    **{f"__i{name}__": _in_place(ufunc) for name, ufunc in _ARITHMETIC.items()},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne", "abs")},
    **{name: _moving(name) for name in _MOVES.split()},
    **{name: _by_gaps(name) for name in ("dropna", "ffill", "bfill")},
    **{name: functools.partial(reduction, name) for name in REDUCTIONS},
    **{name: functools.partial(scan, name) for name in SCANS},
    **dict.fromkeys(("isna", "isnull"), np.isnan),
    **dict.fromkeys(("notna", "notnull"), lambda self: ~np.isnan(self)),
    "where": where,
    "mask": mask,
    "clip": clip,
    "apply": apply,
    "assign": _assign,
    "groupby": Groups,
    "rolling": Rolling,
    "expanding": lambda self, min_periods=1: Rolling(self, len(self), min_periods),
    "ewm": Exponential,
    "sort_values": _ordered,
    "nlargest": lambda self, n=5: _ordered(self, False).head(n),
    "nsmallest": lambda self, n=5: _ordered(self).head(n),
    "map": lambda self, func: self.like(np.stack([*map(func, bare(self).ravel())]).reshape(self.shape)),
    "pipe": lambda self, func, *args, **kwargs: func(self, *args, **kwargs),
    "dot": lambda self, other: matmul(self, lift(other)),
    "cov": lambda self, other=None, *, ddof=1: _pairwise(self, other, False, ddof),
    "corr": lambda self, other=None: _pairwise(self, other, True),
    "diff": lambda self, periods=1, axis=0: self - self.shift(periods, axis=axis),
    "pct_change": lambda self, periods=1: self / self.shift(periods) - 1,
    "fillna": lambda self, value: where(self, ~np.isnan(self), value, axis=1),
    "between": lambda self, left, right: (self >= left) & (self <= right),
    "round": lambda self, decimals=0: self.like(np.round(bare(self), decimals)),
    "astype": lambda self, dtype: self.like(bare(self).astype(dtype)),
    "argsort": lambda self: self.like(np.argsort(bare(self))),
    "copy": lambda self, deep=True: self.like(self),
    "to_numpy": lambda self, dtype=None, copy=False: bare(self if dtype is None else self.astype(dtype)),
    "keys": lambda self: self.axes[-1],
    "get": lambda self, key, default=None: default if key not in self.axes[-1] else self[key],
    "items": lambda self: ((key, self[key]) for key in self.axes[-1]),
    "iterrows": lambda self: ((key, self.iloc[k]) for k, key in enumerate(self.axes[0])),
    "to_dict": lambda self: {key: x.to_dict() if x.ndim else x for key, x in self.items()},
    "to_list": list,
    "idxmax": lambda self: self.axes[0][int(self.argmax())],
    "idxmin": lambda self: self.axes[0][int(self.argmin())],
}
for _name, _method in _METHODS.items():
    setattr(Labelled, _name, _checked(_name, _method))

_PROPERTIES = {
    **{name: property(functools.partial(Indexer, name=name)) for name in ("loc", "iloc", "at", "iat")},
    "index": _axis(0),
    "columns": _axis(1),
    "values": property(bare),
    "empty": property(lambda self: not self.size),
}
for _name, _property in _PROPERTIES.items():
    setattr(Labelled, _name, _property)
