"""The methods of Series and DataFrames, given to `Labelled`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pandas as pd

from ...core.op import as_tensor
from ...core.table import Function
from ...core.tensor import Tensor
from .arguments import BEFORE_PANDAS_3, call_as, unsupported
from .arithmetic import along, elementwise, matmul
from .groups import Groups
from .labelled import (
    PANDAS,
    Indexer,
    Labelled,
    aligned,
    bare,
    from_dict,
    gathered,
    joined,
    label,
    lift,
    plain,
)
from .reductions import REDUCTIONS, SCANS, reduction, scan
from .tables import Table
from .windows import Exponential, Rolling, expanding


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
    return lambda self, other: self.become(self.like(_matched(self, elementwise(ufunc, self, other))))


def _matched(self: Any, other: Any, axis: Any = None) -> Any:
    """The values of `other` at the labels of `self`."""
    other = lift(from_dict(other(self) if callable(other) else other))
    return along(self, aligned(self, other, "left", axis)[1] if type(other) is Labelled else other, axis)


def _condition(self: Any, cond: Any, axis: Any) -> Any:
    """1 or 0 for each entry, and NaN where `cond` lacks its label."""
    cond = cond(self) if callable(cond) else cond
    if np.ndim(cond) < self.ndim and (axis == 1 or not hasattr(cond, "axes")):
        raise unsupported("condition that is not shaped like the table")
    return as_tensor(_matched(self, cond, 0))


def where(self: Any, cond: Any, other: Any = np.nan, axis: Any = None) -> Any:
    cond = _condition(self, cond, axis)
    return self.like(
        np.where(cond if cond.dtype == bool else cond == 1, bare(self), _matched(self, other, axis))
    )


def mask(self: Any, cond: Any, other: Any = np.nan, axis: Any = None) -> Any:
    cond = _condition(self, cond, axis)
    return where(self, ~cond if cond.dtype == bool else cond == 0, other, axis)


def clip(self: Any, lower: Any = None, upper: Any = None, axis: Any = None) -> Any:
    x, low, high = bare(self), _bound(self, lower, -np.inf, axis), _bound(self, upper, np.inf, axis)
    if low is None or high is None:
        return self.like(np.clip(x, low, high))
    if not np.ndim(low) and not np.ndim(high):  # pandas puts two numbers in order
        return self.like(np.clip(x, np.minimum(low, high), np.maximum(low, high)))
    return self.like(np.where((x <= high) & (low > high), low, np.clip(x, low, high)))


def _bound(self: Any, bound: Any, none: float, axis: Any) -> Any:
    """A NaN is no bound, but a label that the bound lacks gives NaN."""
    if bound is None:
        return None
    bound = lift(from_dict(bound))
    values = np.where(np.isnan(bare(bound)), none, bare(bound))[()]
    return _matched(self, bound.like(values) if type(bound) is Labelled else values, axis)


def _moving(name: str) -> Function:
    """A method that only arranges entries, by their labels or places."""

    def method(self: Any, *args: Any, fill_value: Any = None, **kwargs: Any) -> Any:
        if kwargs.get("inplace") or (name == "reset_index" and not kwargs.get("drop")):
            raise unsupported(f"`.{name}` with these arguments")
        positions = getattr(self.stand_in(), name)(*plain(args), **{k: plain(x) for k, x in kwargs.items()})
        return gathered(bare(self), positions, np.nan if fill_value is None else fill_value)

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


def _label_at(self: Any, search: str) -> Any:
    if self.ndim != 1:
        raise unsupported("`.idxmax` or `.idxmin` of a frame")
    return self.axes[0][int(getattr(self, search)())]


def _each(self: Any, func: Any, args: Any = (), **kwargs: Any) -> Any:
    """`func` of each entry."""
    if not callable(func):
        raise unsupported("`.map` or `.apply` of what is not a function")
    return self.like(np.stack([func(x, *args, **kwargs) for x in bare(self).ravel()]).reshape(self.shape))


def apply(self: Any, func: Any, axis: Any = 0, raw: bool = False, args: Any = (), **kwargs: Any) -> Any:
    if isinstance(func, np.ufunc):
        return func(self)
    if self.ndim == 1 or not callable(func):
        return _each(self, func, args, **kwargs)
    table = self.T if axis else self
    columns = (table.iloc[:, k] for k in range(table.shape[1]))
    results = [func(bare(column) if raw else column, *args, **kwargs) for column in columns]
    if not np.ndim(results[0]):
        return label(np.stack(results), table.axes[1:])
    if axis and not raw and not hasattr(results[0], "axes"):
        raise unsupported("Series of arrays")
    parts = [x if hasattr(x, "axes") else label(x, table.axes[:1]) for x in results]
    result = joined(parts, lambda parts: pd.concat(parts, axis=1, keys=table.axes[1]))
    return result.T if axis else result


def _pairwise(self: Any, other: Any, scaled: bool, ddof: Any = 1) -> Any:
    """The covariance or the correlation, from the rows in which both entries are there."""
    if self.ndim == 2:
        a, b = bare(self)[:, :, None], bare(self)[:, None, :]
        ddof = np.where(np.isnan(a).any(), 1, ddof)  # a frame with gaps ignores it
    else:
        a, b = bare(aligned(self, lift(other), "inner"))
    both = ~(np.isnan(a) | np.isnan(b))
    n = both.sum(0)
    a, b = (np.where(both, x - np.where(both, x, 0).sum(0) / n, 0) for x in (a, b))
    result = (a * b).sum(0) / (
        np.sqrt((a * a).sum(0) * (b * b).sum(0)) if scaled else np.maximum(n - ddof, 0)
    )
    return label(result, [self.axes[1]] * 2) if self.ndim == 2 else result


def _pct_change(self: Any, periods: int = 1, fill_method: Any = "pad" if BEFORE_PANDAS_3 else None) -> Any:
    if fill_method is not None:
        self = self.ffill() if fill_method in ("pad", "ffill") else self.bfill()
    return self / self.shift(periods) - 1


def _axis(k: int) -> property:
    def rename(self: Any, labels: Any) -> None:
        self.axes = self.stand_in().set_axis(labels, axis=k).axes

    return property(lambda self: self.axes[k], rename)


def _method(name: str, ours: Function) -> Function:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        theirs = getattr(PANDAS[self.ndim - 1], name, None)
        if theirs is None:
            raise AttributeError(f"{PANDAS[self.ndim - 1].__name__} has no attribute {name!r}")
        return call_as(theirs, ours, self, args, kwargs)

    return method


def _label_first(name: str) -> property:
    """`frame.value` is the column of that name, if there is one, and only otherwise a tensor's attribute."""
    return property(lambda self: self[name] if name in self else getattr(super(Labelled, self), name))


_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power}
_ARITHMETIC |= {"mod": np.remainder, "floordiv": np.floor_divide}
_OTHER_NAMES = {"subtract": np.subtract, "multiply": np.multiply, "div": np.divide, "divide": np.divide}
COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
COMPARISONS |= {"eq": np.equal, "ne": np.not_equal}
_MOVES = """
    shift reindex head tail take drop rename rename_axis set_axis sort_index reset_index to_frame squeeze
    transpose unstack swaplevel droplevel xs repeat filter
"""
_METHODS: dict[str, Any] = {
    **{name: _flexible(ufunc) for name, ufunc in (_ARITHMETIC | _OTHER_NAMES | COMPARISONS).items()},
    **{f"r{name}": _flexible(ufunc, True) for name, ufunc in (_ARITHMETIC | {"div": np.divide}).items()},
    **{f"__i{name}__": _in_place(ufunc) for name, ufunc in _ARITHMETIC.items()},
    **{name: _moving(name) for name in _MOVES.split()},
    **{name: _by_gaps(name) for name in ("dropna", "ffill", "bfill", "stack")},
    **{name: functools.partial(reduction, name) for name in REDUCTIONS},
    **{name: functools.partial(scan, name) for name in SCANS},
    **dict.fromkeys(("isna", "isnull"), np.isnan),
    **dict.fromkeys(("notna", "notnull"), lambda self: ~np.isnan(self)),
    "abs": abs,
    "where": where,
    "mask": mask,
    "clip": clip,
    "apply": apply,
    "assign": lambda self, **columns: Table.of(dict(self.items()), None, self.columns).assign(**columns),
    "groupby": Groups,
    "rolling": Rolling,
    "expanding": expanding,
    "ewm": Exponential,
    "sort_values": _ordered,
    "nlargest": lambda self, n=5: _ordered(self, False).head(n),
    "nsmallest": lambda self, n=5: _ordered(self).head(n),
    "map": lambda self, func: _each(self, func),
    "pipe": lambda self, func, *args, **kwargs: func(self, *args, **kwargs),
    "dot": lambda self, other: matmul(self, lift(other)),
    "cov": lambda self, other=None, *, ddof=1: _pairwise(self, other, False, ddof),
    "corr": lambda self, other=None: _pairwise(self, other, True),
    "diff": lambda self, periods=1, axis=0: self - self.shift(periods, axis=axis),
    "pct_change": _pct_change,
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
    "idxmax": lambda self: _label_at(self, "argmax"),
    "idxmin": lambda self: _label_at(self, "argmin"),
}
for _name, _ours in _METHODS.items():
    setattr(Labelled, _name, _method(_name, _ours))

_TENSORS_ONLY = {name for name in dir(Tensor) if name[0] != "_"} - {
    *dir(pd.Series),
    *dir(pd.DataFrame),
    "node",
}
_PROPERTIES = {
    **{name: property(functools.partial(Indexer, name=name)) for name in ("loc", "iloc", "at", "iat")},
    **{name: _label_first(name) for name in _TENSORS_ONLY},
    "index": _axis(0),
    "columns": _axis(1),
    "values": property(bare),
    "empty": property(lambda self: not self.size),
}
for _name, _property in _PROPERTIES.items():
    setattr(Labelled, _name, _property)
