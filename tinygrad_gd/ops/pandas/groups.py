"""`.groupby(...)`. pandas forms the groups, and we summarise or transform each."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from ...core.graph import Value
from ...core.op import as_tensor
from ..indexing import ARRAY, SCATTER
from .arguments import BEFORE_PANDAS_3, by_keyword, unsupported
from .labelled import PANDAS, bare, label, lift, plain, same_axes
from .reductions import REDUCTIONS, SCANS, filled


class Groups:
    """`index` has each group's label, and `codes` each row's group, or -1 for a row that is in none."""

    def __init__(self, table: Any, by: Any = None, **how: Any) -> None:
        if how.keys() - {"level", "sort", "observed", "dropna", "group_keys"}:
            raise unsupported("`.groupby` with these arguments")
        found = [_key(table, key) for key in (by if type(by) is list else [by])]
        keys = [key for key, _ in found]
        self.table, self.by, self.how = table, keys if type(by) is list else keys[0], how
        self.key_columns = [column for _, column in found if column is not None]
        rows = pd.Series(0, table.index)
        observed = rows.groupby(self.by, **(how | {"observed": True}))
        self.index, self.codes = observed.size().index, observed.ngroup().fillna(-1).to_numpy(int)
        every = rows.groupby(self.by, **how).size().index
        self.has_empty = len(every) > len(self.index)  # categories that no row has
        if self.has_empty:
            self.codes = np.append(every.get_indexer(self.index), -1)[self.codes]
            self.index = every

    def __getitem__(self, columns: Any) -> Any:
        part = self.table[columns]
        if isinstance(part, PANDAS):
            return part.groupby(self.by, **self.how)
        groups = copy.copy(self)
        groups.table, groups.key_columns = part, []
        return groups

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        in_tuple = type(self.by) is list and self.index.nlevels == 1
        return (((key,) if in_tuple else key, part) for key, part in self._parts(self.table) if len(part))

    def _parts(self, table: Any) -> Iterator[tuple[Any, Any]]:
        for k, key in enumerate(self.index):
            yield key, table.iloc[np.flatnonzero(self.codes == k)]

    def _without_keys(self) -> Any:
        return self.table.drop(columns=self.key_columns) if self.key_columns else self.table

    def _each(self, func: Any, table: Any, args: Any, kwargs: Any, named: bool = False) -> list[Any]:
        """For each group, the result of a function or a method. If `named`, a group's `.name` is its key."""
        if type(func) is str:
            args, kwargs = by_keyword(getattr(SeriesGroupBy, func), args, kwargs)
            return [getattr(part, func)(*args, **kwargs) for _, part in self._parts(table)]
        if self.has_empty:
            raise unsupported("`.groupby` of a function over empty categories (try observed=True)")
        parts = (_named(part, key) if named else part for key, part in self._parts(table))
        return [func(part, *args, **kwargs) for part in parts]

    def _totals(self, x: Value) -> Value:
        kept, shape = self.codes >= 0, (len(self.index), *x.shape[1:])
        key = (ARRAY, *map(range, shape[1:]))
        return SCATTER(as_tensor(x if kept.all() else x[kept]), self.codes[kept], keys=(key,), shape=shape)

    def agg(self, func: Any = None, *args: Any, **kwargs: Any) -> Any:
        data, func = lift(self._without_keys()), _as_pandas_reads(func)
        if type(func) is not str and not (callable(func) and data.ndim == 1):
            raise unsupported("`.agg` with these arguments")
        if func in ("sum", "mean") and not args and not kwargs:  # one op, however many groups there are
            x = bare(data).astype(float)
            result = self._totals(filled(x, 0))
            result = result if func == "sum" else result / self._totals((x == x).astype(float))
        else:
            result = np.stack(bare(self._each(func, data, args, kwargs)))
        return label(result, [self.index, *data.axes[1:]], data.name)

    aggregate = agg

    def apply(self, func: Any, *args: Any, include_groups: bool = BEFORE_PANDAS_3, **kwargs: Any) -> Any:
        table = self.table if include_groups else self._without_keys()
        results = self._each(func, table, args, kwargs, named=True)
        if any(np.ndim(result) for result in results):
            raise unsupported("`.groupby().apply` of a function that gives more than one number")
        return label(np.stack(results), [self.index])

    def transform(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        data, func, kept = lift(self._without_keys()), _as_pandas_reads(func), self.codes >= 0
        if type(func) is str and func in REDUCTIONS:
            values = bare(self.agg(func, *args, **kwargs))[self.codes]
        elif data.ndim == 2 and callable(func):  # it is given one column at a time
            values = np.stack([self._in_rows(func, data[name], args, kwargs) for name in data], 1)
        else:
            values = self._in_rows(func, data, args, kwargs, named=True)
        return data.like(values if kept.all() else np.where(kept, values.T, np.nan).T)

    def _in_rows(self, func: Any, data: Any, args: Any, kwargs: Any, named: bool = False) -> Value:
        """The results for the groups, put back in the order of the rows."""
        results = zip(self._each(func, data, args, kwargs, named), self._parts(data))
        by_group = np.concatenate([_spread(result, part) for result, (_, part) in results])
        rank = np.argsort(np.argsort(self.codes, kind="stable")) - np.sum(self.codes < 0)
        return by_group[np.maximum(rank, 0)]

    def size(self) -> Any:
        return pd.Series(np.bincount(self.codes[self.codes >= 0], minlength=len(self.index)), self.index)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in REDUCTIONS and hasattr(SeriesGroupBy, name):
            return lambda *args, **kwargs: self.agg(name, *args, **kwargs)
        if name in (*SCANS, "shift", "diff", "pct_change", "ffill", "bfill"):
            return lambda *args, **kwargs: self.transform(name, *args, **kwargs)
        if self.table.ndim == 2 and name in self.table:
            return self[name]
        raise unsupported(f"`.groupby().{name}`")


def _key(table: Any, key: Any) -> tuple[Any, Any]:
    """A key as pandas can take it, and the name of the column that it is, if it is one."""
    key = plain(key)
    if table.ndim == 2 and pd.api.types.is_scalar(key) and key in table:
        return plain(table[key]), key
    is_column = table.ndim == 2 and isinstance(key, pd.Series) and key.name in table
    return key, key.name if is_column and key.equals(plain(table[key.name])) else None


def _as_pandas_reads(func: Any) -> Any:
    """Before version 3, pandas puts its own method in the place of these, with `ddof=1` and no NaN."""
    return func.__name__ if BEFORE_PANDAS_3 and func in (np.std, np.var, np.median) else func


def _named(part: Any, key: Any) -> Any:
    object.__setattr__(part, "name", key)
    return part


def _spread(result: Any, part: Any) -> Value:
    """The result for a group, with an entry for each of the group's own."""
    if hasattr(result, "axes") and not same_axes(result, part):
        result = result.reindex(part.index)
    return np.broadcast_to(bare(result), part.shape)
