"""NumPy's functions given pandas objects, and pandas' functions given tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.op import as_tensor, holds_tensor
from ...errors import InputError
from ..routing import dispatch
from .arguments import by_keyword, unsupported
from .arithmetic import elementwise, matmul
from .labelled import PANDAS, Labelled, bare, from_dict, gathered, joined, lift, plain
from .methods import COMPARISONS
from .tables import Table

# NumPy hands these to the method of the same name, with its own defaults. All others see bare arrays.
_REDUCTIONS = {np.sum, np.prod, np.mean, np.std, np.var, np.min, np.max, np.amin, np.amax, np.any, np.all}
_METHODS = {np.cumsum, np.cumprod, np.clip, np.round, np.around, np.transpose, np.squeeze, np.take, np.repeat}
_METHODS |= {np.argmax, np.argmin}
_RENAMED = {"amin": "min", "amax": "max", "around": "round"}
_KEYWORDS = {"a_min": "lower", "min": "lower", "a_max": "upper", "max": "upper"}
_MADE_OF_UFUNCS = {np.fix, np.isposinf, np.isneginf}
_LOGIC = {np.bitwise_and, np.bitwise_or, np.bitwise_xor}


def call_numpy(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function is np.matmul:
        return matmul(*map(lift, args))
    if function in _LOGIC or function in COMPARISONS.values():
        _check_labels(function, *map(lift, args))
    if isinstance(function, np.ufunc) or (function in _MADE_OF_UFUNCS and not kwargs):
        return elementwise(function, *args)
    if function is np.flip and args and type(args[0]) is Labelled and args[0].ndim == 1:
        return args[0].iloc[::-1]
    if (
        args
        and (function in _REDUCTIONS or function in _METHODS)
        and type(table := lift(args[0])) is Labelled
    ):
        rest, kwargs = by_keyword(function, args[1:], kwargs)
        kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
        if function in (np.std, np.var):
            kwargs.setdefault("ddof", 0)
        if function in _REDUCTIONS:
            kwargs.setdefault("axis", None)
        return getattr(table, _RENAMED.get(function.__name__, function.__name__))(*rest, **kwargs)
    return dispatch(function, bare(tuple(args)), {key: bare(value) for key, value in kwargs.items()})


def _check_labels(ufunc: np.ufunc, a: Any, b: Any) -> None:
    """pandas' `<` and `==` don't align. Its `&` and `|` do, but a truth value can't be missing here."""
    if type(a) is Labelled and type(b) is Labelled:
        pairs = zip(reversed(a.axes), reversed(b.axes))
        if not all(x.equals(y) or (ufunc in _LOGIC and set(x) == set(y)) for x, y in pairs):
            raise InputError("Only tables with identical labels can be compared. Use `.reindex` on one.")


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
        return table.simplest()
    return gather_objects(function(*args, **kwargs))


def gather_objects(result: Any) -> Any:
    """`frame.apply(f)` gives tensors as objects, one to an entry."""
    if isinstance(result, PANDAS) and (values := result.to_numpy()).dtype == object:
        return lift(result) if holds_tensor(values.ravel().tolist()) else result
    return result


def _looked_up(keys: Any, method: str, values: Any) -> Any:
    """`df["team"].map(strength)`."""
    values = series(values)
    found = pd.Series(keys).map(values.stand_in())
    if method == "replace" and found.isna().any():
        raise unsupported("`.replace` of only some values")
    result = gathered(bare(values), found)
    return bare(result) if isinstance(keys, pd.Index) else result


def series(data: Any = None, index: Any = None, dtype: Any = None, name: Any = None, copy: Any = None) -> Any:
    if type(data := lift(from_dict(data))) is Labelled:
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
        return frame(joined(data, pd.DataFrame), index, columns, dtype)
    data = lift(data)
    values = as_tensor(bare(data))
    at = data.stand_in() if type(data) is Labelled else np.arange(values.size).reshape(values.shape)
    result = gathered(values, pd.DataFrame(at, plain(index), plain(columns)))
    return result if dtype is None else result.astype(dtype)


def concat(objs: Any, **how: Any) -> Any:
    if isinstance(objs, dict):
        return joined(list(objs.values()), lambda parts: pd.concat(dict(zip(objs, parts)), **how))
    return joined(list(objs), lambda parts: pd.concat(parts, **how))


_FUNCTIONS: dict[Any, Any] = {
    pd.Series: series,
    pd.DataFrame: frame,
    pd.concat: concat,
    pd.isna: np.isnan,
    pd.notna: lambda x: ~np.isnan(x),
    pd.to_numeric: lambda x: x,
}
