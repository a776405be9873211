"""A DataFrame of which only some columns depend on the parameters. The others may hold text or dates."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...core.graph import Value
from ...core.op import as_tensor, holds_tensor
from .arguments import axis_number, unsupported
from .groups import Groups
from .labelled import Indexer, Labelled, bare, from_dict, gathered, key_for, label, lift, plain

_ROW_MOVES = ("head", "tail", "reindex", "drop", "sort_index", "reset_index", "set_index", "sort_values")


class _Row:
    """One row, whose entries may be of mixed kinds. They are read by name."""

    _adapter = "pandas"

    def __init__(self, name: Any, entries: dict[Any, Any]) -> None:
        self.name, self._entries = name, entries

    def numeric(self) -> Any:
        return lift(from_dict(self._entries))

    def __getitem__(self, name: Any) -> Any:
        if type(name) is list:
            return _Row(self.name, {item: self._entries[item] for item in name}).numeric()
        return self._entries[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _column_or_method(self, name, name in self._entries)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries.values())


def _column_or_method(table: Any, name: str, is_column: bool) -> Any:
    return table[name] if is_column and not hasattr(pd.DataFrame, name) else getattr(table.numeric(), name)


class Table:
    """`_live` maps a column's name to a flat tensor. In `_frame`, the column holds positions in it.

    No public attribute may hide a column: `table.frame` is the user's.
    """

    _adapter = "pandas"
    __pandas_priority__ = __array_priority__ = 5000
    ndim = 2

    def __init__(self, frame: Any, live: dict[Any, Value] | None = None) -> None:
        self._frame = frame.copy()
        self._live = {name: x for name, x in (live or {}).items() if name in frame.columns}

    @classmethod
    def of(cls, columns: dict[Any, Any], index: Any, order: Any) -> Table:
        pairs = {name: _placed(value) for name, value in columns.items()}
        frame = pd.DataFrame({name: column for name, (column, _) in pairs.items()}, index, order)
        return cls(frame, {name: x for name, (_, x) in pairs.items() if x is not None})

    def numeric(self) -> Any:
        """The whole table as one Labelled."""
        return label(as_tensor(np.stack([bare(self[name]) for name in self], 1)), self._frame.axes)

    def stand_in(self) -> Any:
        return self._frame

    def simplest(self) -> Any:
        """A plain DataFrame if no column depends on the parameters."""
        return self if self._live else self._frame

    def moved(self, move: Callable[[Any], Any]) -> Any:
        result = move(self._frame)
        if isinstance(result, pd.DataFrame):
            return Table(result, self._live).simplest()
        # One row, column or entry: a table of the columns' numbers tells which columns it is from.
        numbers = np.broadcast_to(np.arange(self._frame.shape[1]), self._frame.shape)
        names = self._frame.columns[np.unique(move(pd.DataFrame(numbers, *self._frame.axes)))]
        if len(names) == 1:
            return gathered(self._live[names[0]], result) if names[0] in self._live else result
        return self.numeric().moved(move) if self._live.keys() & set(names) else result

    def write(self, assign: Callable[[Any, Any], None], value: Any) -> None:
        touched = pd.DataFrame(0.0, *self._frame.axes)
        assign(touched, 1.0)
        names = [name for name in touched if (touched[name] == 1).any() or name not in self]
        if len(names) > 1 or len(touched) != len(self):
            raise unsupported("writing to several columns, or to a new row")
        for name in names:
            old = as_tensor(bare(self[name]) if name in self else np.full(len(self), np.nan))
            new, values = _placed(as_tensor(value) if np.isscalar(value) else lift(value), always=True)
            self._frame[name] = np.arange(float(len(self)))
            assign(self._frame, new + len(self))
            self._live[name] = np.concatenate([old, values])

    def __getitem__(self, key: Any) -> Any:
        if pd.api.types.is_scalar(key) and key in self._live:
            return gathered(self._live[key], self._frame[key])
        key = key_for(self, key)
        return self.moved(lambda frame: frame[key])

    def __setitem__(self, name: Any, value: Any) -> None:
        if type(name) is list:
            value = lift(value)
            if np.shape(value)[1:] != (len(name),):
                raise unsupported("writing to several columns, but for a table with one for each,")
            for k, column in enumerate(name):
                self[column] = value.iloc[:, k] if type(value) is Labelled else value[:, k]
            return
        if not pd.api.types.is_hashable(name) or isinstance(name, slice) or callable(name):
            raise unsupported("writing to rows of a frame")
        self._frame[name], values = _placed(value)
        self._live.pop(name, None)
        if values is not None:
            self._live[name] = values

    def __delitem__(self, name: Any) -> None:
        del self._frame[name]
        self._live.pop(name, None)

    def assign(self, **columns: Any) -> Table:
        result = self.copy()
        for name, value in columns.items():
            result[name] = value(result.simplest()) if callable(value) else value
        return result

    def copy(self, deep: bool = True) -> Table:
        return Table(self._frame, self._live)

    def groupby(self, by: Any = None, **how: Any) -> Groups:
        return Groups(self, by, **how)

    def rename(self, *args: Any, **how: Any) -> Table:
        if how.get("inplace"):
            raise unsupported("`.rename` in place")
        result = self.copy()
        result.index, result.columns = self._frame.rename(*args, **how).axes
        return result

    def pipe(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        return func(self, *args, **kwargs)

    def query(self, expr: str) -> Any:
        if "@" in expr or any(
            str(name) in re.split(r"\W+|`", expr) or f"`{name}`" in expr for name in self._live
        ):
            raise unsupported("`.query` on a variable, or on a column that depends on the parameters,")
        return self.moved(lambda frame: frame.query(expr))

    def merge(self, right: Any, *args: Any, **how: Any) -> Table:
        right = right if type(right) is Table else Table.of(dict(right.items()), None, None)
        keys = [np.ravel(how.get(name, [])).tolist() for name in ("on", "left_on", "right_on")]
        clashes = {*(set(self) & set(right)), *itertools.chain(*keys)}
        if args or clashes & {*self._live, *right._live}:
            raise unsupported("`.merge` with these columns or arguments")
        return Table(self._frame.merge(right._frame, **how), self._live | right._live)

    def iterrows(self) -> Iterator[tuple[Any, Any]]:
        columns = {name: list(self[name]) for name in self}
        for k, key in enumerate(self._frame.index):
            yield key, _Row(key, {name: column[k] for name, column in columns.items()})

    def itertuples(self, index: bool = True) -> Iterator[Any]:
        columns = [list(self[name]) for name in self]
        for k, row in enumerate(self._frame.itertuples(index)):
            yield row._make([*row[:index], *(column[k] for column in columns)])

    def apply(self, func: Any, axis: Any = 0, raw: bool = False, args: Any = (), **kwargs: Any) -> Any:
        if raw or not axis_number(axis):
            return self.numeric().apply(func, axis, raw, args, **kwargs)
        return label(
            np.stack([func(row, *args, **kwargs) for _, row in self.iterrows()]), [self._frame.index]
        )

    def dropna(self, **how: Any) -> Any:
        gaps = self._frame.copy()
        for name in self._live:
            gaps[name] = gaps[name].mask(plain(np.isnan(self[name])))
        return Table(gaps.dropna(**how), self._live)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "columns":
            renamed = dict(zip(self._frame.columns, value))
            self._live = {renamed[old]: x for old, x in self._live.items()}
        if name in ("index", "columns"):
            setattr(self._frame, name, plain(value))
        else:
            super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self._frame)

    def __iter__(self) -> Iterator[Any]:
        yield from self._frame

    def __contains__(self, name: Any) -> bool:
        return name in self._frame

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("index", "columns", "axes", "shape", "size", "empty"):
            return getattr(self._frame, name)
        if name in ("loc", "iloc", "at", "iat"):
            return Indexer(self, name)
        if name in _ROW_MOVES:
            return lambda *args, **kwargs: self._rearranged(name, args, kwargs)
        return _column_or_method(self, name, name in self)

    def _rearranged(self, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
        keys = np.ravel(args[0] if args else kwargs.get("by", kwargs.get("keys", []))).tolist()
        by_value = method in ("set_index", "sort_values") and (
            self._live.keys() & set(keys) or axis_number(kwargs.get("axis"))
        )
        if by_value or kwargs.keys() & {"inplace", "fill_value"}:
            raise unsupported(f"`.{method}` with these arguments")
        return self.moved(lambda frame: getattr(frame, method)(*args, **kwargs))


def _placed(value: Any, always: bool = False) -> tuple[Any, Value]:
    """What stands for `value` in a frame, and the flat tensor that this points into, if there is one."""
    if not always and not holds_tensor(value):
        return value, None
    values = as_tensor(bare(value))
    at = np.arange(float(values.size)).reshape(values.shape)[()]
    return value.like(at) if type(value) is Labelled else at, values.reshape(-1)


def _as_numbers(name: str) -> Any:
    return lambda self, *args, **kwargs: getattr(self.numeric(), name)(*args, **kwargs)


def _in_place(name: str) -> Any:
    def method(self: Table, other: Any) -> Table:
        self[list(self)] = getattr(self.numeric(), name)(other)
        return self

    return method


_ARITHMETIC = "add", "sub", "mul", "truediv", "pow", "mod", "floordiv"
_OTHERS = "matmul rmatmul neg abs lt le gt ge eq ne array array_ufunc array_function"
for _name in (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_OTHERS.split()):
    for _class in Table, _Row:
        setattr(_class, f"__{_name}__", _as_numbers(f"__{_name}__"))
for _name in _ARITHMETIC:
    setattr(Table, f"__i{_name}__", _in_place(f"__i{_name}__"))
