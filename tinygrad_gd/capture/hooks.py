"""What the operators, subscripts and attributes of redirected code call. `syntax` puts these calls in."""

from __future__ import annotations

import functools
import itertools
import operator
import re
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..core.op import as_tensor
from ..core.tensor import Tensor
from ..core.trace import current
from ..errors import Error, UnsupportedError
from ..ops.mutation import refuse_truncation
from .arrays import asarray, concatenated
from .callees import HOOKED
from .callees import redirect as redirect
from .floats import combine, noted
from .nests import tensors_in
from .ownership import is_labelled, is_table, is_users, package_of
from .shadows import ORIGINALS, SHADOWS, all_now, now, writable
from .standins import plain_counterpart
from .standins import settled as settled
from .text import parsing as parsing
from .text import write
from .twins import twin

_NAMES = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift")
_BINARY = {name: getattr(operator, f"__{name}__") for name in (*_NAMES, "and", "or", "xor")}
_INPLACE = {name: getattr(operator, f"__i{name}__") for name in _BINARY}
_NUMBERS = {Tensor, float, int, bool, complex, np.ndarray, np.float64, np.int64}
_SIMPLE = {*_NUMBERS, ModuleType, list, dict, tuple, str}


def _users_method(x: Any, name: str) -> Any:
    """The redirected form of a special method, if the user wrote it."""
    method = None if type(x) in _SIMPLE else getattr(type(x), name, None)
    return twin(method) if type(method) is FunctionType and is_users(method) else None


def binary(name: str, a: Any, b: Any) -> Any:
    if SHADOWS:
        a, b = now(a), now(b)
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return combine(_BINARY[name], a, b) if noted.get() else _BINARY[name](a, b)
    if type(a) is str:
        return write(operator.mod, a, b) if name == "mod" else _BINARY[name](a, b)  # "%.3f" % cost
    if method := _users_method(a, f"__{name}__"):
        if (result := method(a, b)) is not NotImplemented:
            return result
    elif type(a) in _NUMBERS and (method := _users_method(b, f"__r{name}__")):
        if type(a) is not np.ndarray and (result := method(b, a)) is not NotImplemented:
            return result
    elif _should_defer(a, b):
        return getattr(b, f"__r{name}__")(a)
    return _BINARY[name](_beside(b, a), _beside(a, b))


def _should_defer(a: Any, b: Any) -> bool:
    """Left to itself, `a` would make a plain array of our `b`, as in `frame @ tensor`."""
    ours = package_of(type(b)) == "tinygrad_gd"
    return ours and type(a).__module__.startswith(("pandas", "scipy", "numpy.polynomial"))


def _beside(other: Any, x: Any) -> Any:
    """A list of tensors becomes an array where it meets one."""
    if type(x) in (list, tuple) and (hasattr(other, "__array__") or package_of(type(other)) == "scipy"):
        x = all_now(x)
        return asarray(x) if tensors_in(x) and not isinstance(other, np.integer) else x
    return x


def inplace(name: str, a: Any, b: Any) -> Any:
    a, b = now(a), now(b)
    if type(a) is np.ndarray and tensors_in(b := all_now(b)):
        refuse_truncation(a.dtype, b)
        a = writable(a)
    if isinstance(a, Tensor):
        if not a.shape and id(a) in ORIGINALS:
            a[...] = _BINARY[name](a, b)  # it stands for a 0-d array, which, unlike a scalar, changes
            return a
        if not a.shape and noted.get():
            return binary(name, a, b)
    elif method := _users_method(a, f"__i{name}__"):
        return method(a, b)
    elif not hasattr(a, f"__i{name}__"):
        return binary(name, a, b)
    elif is_table(a) and tensors_in(b):
        a = writable(a)
    return _INPLACE[name](a, b)


def attribute(x: Any, name: str) -> Any:
    if SHADOWS:
        x = now(x)
    if type(x) not in _SIMPLE:
        found = getattr(type(x), name, None)
        if type(found) is property and type(found.fget) is FunctionType and is_users(found.fget):
            return now(twin(found.fget)(x))
        if type(found) is functools.cached_property and name not in vars(x):
            vars(x)[name] = redirect(found.func)(x)
    return now(getattr(x, name)) if SHADOWS else getattr(x, name)


class _Setter:
    def __init__(self, setter: Any) -> None:
        vars(self)["setter"] = setter

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)["setter"](value)


def holder(x: Any, name: str) -> Any:
    """What `x.name = value` assigns to."""
    found = getattr(type(x), name, None)
    if type(found) is property and type(found.fset) is FunctionType and is_users(found.fset):
        return _Setter(functools.partial(twin(found.fset), x))
    if found is None and (is_table(x) or is_labelled(x)) and name in x:
        return _Setter(functools.partial(setitem, x, name))  # frame.column = value
    return x


def getitem(x: Any, key: Any) -> Any:
    if SHADOWS:
        x = now(x)
    kind = type(x)
    if kind is np.ndarray:
        if type(key) is not int and tensors_in(key) and x.dtype.kind in "biufc" and not _is_view(x, key):
            return as_tensor(x)[key]
    elif kind not in _SIMPLE:
        if isinstance(x, type(np.r_).__base__):  # type: ignore[arg-type]
            key = all_now(key)
            if tensors_in([_bounds(item) for item in (key if type(key) is tuple else (key,))]):
                return concatenated(x, key)
        elif method := _users_method(x, "__getitem__"):
            return now(method(x, key))
        elif package_of(kind) == "pandas" and tensors_in(key):
            from ..ops.pandas.labelled import plain

            key = plain(key)
    return now(x[key]) if SHADOWS else x[key]


def _bounds(item: Any) -> Any:
    return (item.start, item.stop, item.step) if type(item) is slice else item


def _is_view(x: Any, key: Any) -> bool:
    """`x[i]` is a row that can be written through, even if `i` is a tensor."""
    items = key if type(key) is tuple else (key,)
    whole = [item for item in items if item is not None and item is not ... and type(item) is not slice]
    return len(whole) < x.ndim and not any(type(item) is list or np.shape(item) for item in whole)


def setitem(x: Any, key: Any, value: Any) -> None:
    x = now(x)
    value = value if type(x) in (list, dict) else all_now(value)
    if type(x) is np.ndarray and (tensors_in(value) or tensors_in(key)):
        refuse_truncation(x.dtype, value)
        x = writable(x)
    elif type(x) is np.flatiter and tensors_in(value):
        x = writable(x.base).flat
    elif type(x) not in _SIMPLE and package_of(type(x)) == "pandas" and tensors_in([key, value]):
        x = writable(x) if is_table(x) else getattr(writable(x.obj), x.name)  # or its `.loc`
    if method := _users_method(x, "__setitem__"):
        method(x, key, value)
    else:
        x[key] = value


class _Target:
    __slots__ = ("x",)

    def __init__(self, x: Any) -> None:
        self.x = x

    def __setitem__(self, key: Any, value: Any) -> None:
        setitem(self.x, key, value)


def target(x: Any) -> Any:
    """What `x[key] = value` assigns to."""
    return x if type(x) is list or type(x) is dict else _Target(x)


def item_slot(x: Any, key: Any) -> tuple[Any, Any]:
    return getitem(x, key), functools.partial(setitem, x, key)


def attribute_slot(x: Any, name: str) -> tuple[Any, Any]:
    return attribute(x, name), functools.partial(setattr, holder(x, name), name)


def update(name: str, slot: tuple[Any, Any], value: Any) -> None:
    """`x[key] += value` or `x.name += value`. An array that got a shadow stays where it is kept."""
    old, store = slot
    new = inplace(name, old, value)
    store(ORIGINALS.get(id(new), new))


def rows(x: Any, depth: int = 0) -> Any:
    """What a loop runs over. Its body may write a tensor into the very array."""
    if type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind in "fc":
        return (now(x)[i] for i in range(len(x)))
    method = _users_method(x, "__iter__")
    items = method(x) if method else x
    return map(unpacked, items, itertools.repeat(depth)) if depth else items


def unpacked(x: Any, depth: int) -> Any:
    """`x`, about to be taken apart to this depth with no name loaded on the way."""
    x = now(x)
    if SHADOWS and depth > 1 and type(x) in (list, tuple):
        return [unpacked(item, depth - 1) for item in x]
    return x


def caught() -> None:
    """The user's `except` must not turn something that we lack into a wrong gradient."""
    error, trace = sys.exception(), current.get()
    if type(error) is AttributeError and isinstance(error.obj, Tensor):
        if hasattr(plain_counterpart(error.obj), error.name or ""):
            error = UnsupportedError(f"`.{error.name}` has no derivative here. Use another NumPy function.")
    elif (
        isinstance(error, TypeError) and not isinstance(error, Error) and re.search(r"\bTensor\b", str(error))
    ):
        error = UnsupportedError(f"This has no derivative here ({error}). Use NumPy's functions instead.")
    if isinstance(error, UnsupportedError) and trace is not None:
        trace.refuse(error)


def _getattr(x: Any, name: str, *default: Any) -> Any:
    try:
        return attribute(x, name)
    except AttributeError:
        return getattr(x, name, *default)


def _mapping(builtin: Any) -> Any:
    return lambda function, *args, **kwargs: builtin(function and redirect(function), *args, **kwargs)


HOOKED |= {function: functools.partial(binary, name) for name, function in _BINARY.items()}
HOOKED |= {function: functools.partial(inplace, name) for name, function in _INPLACE.items()}
HOOKED |= {builtin: _mapping(builtin) for builtin in (map, filter, functools.reduce, itertools.starmap)}
HOOKED |= {
    operator.getitem: getitem,
    operator.setitem: setitem,
    getattr: _getattr,
    sum: lambda items, start=0: sum(map(now, rows(items)), start),
    enumerate: lambda iterable, start=0: enumerate(rows(iterable), start),
    zip: lambda *iterables, strict=False: zip(*map(rows, iterables), strict=strict),
}
