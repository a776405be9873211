"""NumPy's functions given pandas objects, and pandas' functions given tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.op import as_tensor, holds_tensor
from ...core.tensor import Tensor
from ...errors import InputError
from ..routing import dispatch
from .labelled import PANDAS, Labelled, bare, gathered, label, lift, plain, unsupported
from .methods import elementwise, matmul
from .tables import Table

# NumPy hands these to the method of the same name, with its own defaults. All others see bare arrays.
_REDUCTIONS = {np.sum, np.prod, np.mean, np.std, np.var, np.min, np.max, np.amin, np.amax, np.any, np.all}
_METHODS = {np.cumsum, np.cumprod, np.clip, np.round, np.around, np.transpose, np.squeeze, np.take, np.repeat}
_METHODS |= {np.argmax, np.argmin}
_RENAMED = {"amin": "min", "amax": "max", "around": "round", "a_min": "lower", "a_max": "upper"}


def call_numpy(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function is np.matmul:
        return matmul(*map(lift, args))
    if isinstance(function, np.ufunc):
        return elementwise(function, *args)
    first = lift(args[0]) if args and (function in _REDUCTIONS or function in _METHODS) else None
    if type(first) is Labelled:
        kwargs = {_RENAMED.get(key, key): value for key, value in kwargs.items()}
        if function in (np.std, np.var):
            kwargs.setdefault("ddof", 0)
        if function in _REDUCTIONS and len(args) == 1 and "axis" not in kwargs and first.ndim == 2:
            whole = np.ndim(function(pd.DataFrame([[1.0]]))) == 0  # it depends on pandas' version
            kwargs["axis"] = None if whole else 0
        return getattr(first, _RENAMED.get(function.__name__, function.__name__))(*args[1:], **kwargs)
    return dispatch(function, bare(tuple(args)), {key: bare(value) for key, value in kwargs.items()})


def call_pandas(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A function, class or bound method of pandas, on arguments that hold a tensor."""
    receiver, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](*args, **kwargs)
    if isinstance(receiver, pd.Series | pd.Index) and name in ("map", "replace") and len(args) == 1:
        return _looked_up(receiver, name, args[0])
    if isinstance(receiver, pd.DataFrame) and name == "assign":
        return Table(receiver).assign(**kwargs)
    if isinstance(receiver, pd.DataFrame) and name == "merge":
        return Table(receiver).merge(*args, **kwargs)
    if isinstance(receiver, PANDAS) and name in ("apply", "pipe"):
        return gather_objects(function(*args, **kwargs))
    if isinstance(receiver, PANDAS):
        return getattr(lift(receiver), name)(*args, **kwargs)
    raise unsupported(name or type(function).__name__)


def call_back(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A method of pandas that is given a function, which may give tensors."""
    if getattr(function, "__name__", "") == "assign":
        table = Table(function.__self__).assign(**kwargs)
        return table if table.live else table.frame
    return gather_objects(function(*args, **kwargs))


def gather_objects(result: Any) -> Any:
    """`frame.apply(f)` gives tensors as objects, one to an entry."""
    if isinstance(result, PANDAS) and (values := result.to_numpy()).dtype == object:
        return lift(result) if holds_tensor(values.ravel().tolist()) else result
    return result


def _looked_up(keys: Any, method: str, values: Any) -> Any:
    """`df["team"].map(strength)`."""
    values = series(values)
    found = pd.Series(keys).map(values.positions)
    if method == "replace" and found.isna().any():
        raise unsupported("`.replace` of only some values")
    result = gathered(bare(values), found)
    return bare(result) if isinstance(keys, pd.Index) else result


def series(data: Any = None, index: Any = None, dtype: Any = None, name: Any = None, copy: Any = None) -> Any:
    if isinstance(data, dict):
        data = label(as_tensor(list(data.values())), [pd.Index(list(data))])
    if type(data := lift(data)) is Labelled:
        result = data.moved(lambda positions: pd.Series(positions, plain(index), name=name))
    elif holds_tensor(data):
        values = as_tensor(data)
        at = np.arange(values.size).reshape(values.shape)[()]
        result = gathered(values, pd.Series(at, plain(index), name=name))
    else:
        return pd.Series(data, plain(index), dtype, name)
    return result if dtype is None else result.astype(dtype)


def frame(data: Any = None, index: Any = None, columns: Any = None, dtype: Any = None) -> Any:
    if isinstance(data, dict):
        return Table.of(data, plain(index), columns)
    if type(data) is list and all(isinstance(row, dict) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return Table.of({key: [row.get(key, np.nan) for row in data] for key in keys}, plain(index), columns)
    if type(data) is list and any(type(row) is Labelled for row in data):
        return frame(concat(data, axis=1).T, index, columns, dtype)
    data = lift(data)
    values = as_tensor(bare(data))
    at = data.positions if type(data) is Labelled else np.arange(values.size).reshape(values.shape)
    result = gathered(values, pd.DataFrame(at, plain(index), plain(columns)))
    return result if dtype is None else result.astype(dtype)


def concat(objs: Any, **how: Any) -> Any:
    named = isinstance(objs, dict)
    parts = [lift(part) for part in (objs.values() if named else objs)]
    if not all(type(part) is Labelled for part in parts):
        raise InputError("pd.concat joins Series and DataFrames. Use np.concatenate for arrays.")
    starts = np.cumsum([0, *(part.size for part in parts)])
    tables = [part.positions + start for part, start in zip(parts, starts)]
    positions = pd.concat(dict(zip(objs, tables)) if named else tables, **how)
    return gathered(np.concatenate([bare(part).reshape(-1) for part in parts]), positions)


def _is_missing(x: Tensor) -> Any:
    return np.isnan(x)


_FUNCTIONS: dict[Any, Any] = {
    pd.Series: series,
    pd.DataFrame: frame,
    pd.concat: concat,
    pd.isna: _is_missing,
    pd.notna: lambda x: ~_is_missing(x),
    pd.to_numeric: lambda x: x,
}
