"""`redirect(f)`: what redirected code calls in place of `f`.

A user's function gives its twin. A library's gives a call that looks at its arguments, and takes our version
if they hold a tensor.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from ..core.op import as_tensor
from ..core.table import Function
from ..core.tensor import Tensor
from ..ops.routing import dispatch, lookup
from . import text
from .arrays import MAKERS, asarray, fromiter
from .draws import DRAWS, note_seeding
from .nests import tensors_in
from .ownership import is_users, package_of
from .shadows import SHADOWS, all_now, now, writable
from .solvers import call_foreign, call_solver, is_solver
from .standins import CONSUMERS, STANDINS, ErrorState, item, tolist
from .twins import REDIRECTED, twin

# These look at their caller's frame, or can't lose a gradient.
_DIRECT = {super, locals, globals, vars, dir, eval, exec, breakpoint, len, range, int, bool, abs, id}
_DIRECT |= {warnings.warn, sys._getframe}
_CONTAINERS = {list, dict, set, str, tuple}
_WRITE_TO_FIRST = {np.fill_diagonal, np.copyto, np.put, np.putmask, np.place, np.put_along_axis}
_CALL_BACK = {"builtins", "functools", "_functools", "itertools", "numpy", "scipy", "pandas"}

# Our versions of these are called whatever the arguments. `hooks` adds those of `operator` and the like.
HOOKED: dict[Any, Function] = {np.fromiter: fromiter, np.errstate: ErrorState, **CONSUMERS}


def redirect(function: Any) -> Any:
    kind = type(function)
    if kind is FunctionType:
        if id(function.__code__) in REDIRECTED or is_users(function) or _wraps_users(function):
            return twin(function)
    elif kind is MethodType:
        inner, receiver = function.__func__, function.__self__
        if isinstance(receiver, Tensor):
            return _tensor_method(function)
        if type(inner) is FunctionType and (is_users(inner) or _wraps_users(inner)):
            return MethodType(twin(inner), receiver)
        if getattr(inner, "__name__", "") in text.EVALUATORS:  # pandas finds `@name` in its caller's frame
            return function
    elif kind is BuiltinFunctionType:
        if function in _DIRECT or type(function.__self__) in _CONTAINERS:
            return function
    elif kind is functools.partial:
        return functools.partial(redirect(function.func), *function.args, **function.keywords)
    elif isinstance(function, type):
        if function in _DIRECT:
            return function
        if is_users(function):
            return functools.partial(_construct, function)
    elif kind is not np.ufunc and callable(function):
        call = kind.__call__
        if type(call) is FunctionType and is_users(call):
            return MethodType(twin(call), function)
        if package_of(kind) == "tinygrad_gd" and not SHADOWS:
            return function
    if function is print or (kind in (FunctionType, MethodType) and _home(function) in ("logging", "tqdm")):
        return text.showing(functools.partial(_call, function))
    return functools.partial(_call, function) if callable(function) else function


def _wraps_users(function: Any) -> bool:
    """A library's decorator, such as np.errstate, around a function of the user's."""
    inner = function.__dict__.get("__wrapped__")
    ours = package_of(function) == "tinygrad_gd"
    return type(inner) is FunctionType and not ours and (is_users(inner) or _wraps_users(inner))


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    start = kind.__init__
    if type(kind).__call__ is not type.__call__ or type(start) is not FunctionType:
        return kind(*args, **kwargs)
    instance = kind.__new__(kind) if kind.__new__ is object.__new__ else kind.__new__(kind, *args, **kwargs)
    if not isinstance(instance, kind):
        return instance
    start = type(instance).__init__
    if start.__code__.co_filename == "<string>" and "__post_init__" in start.__code__.co_names:
        # A dataclass's __init__ has no source. It fills in a draft, whose __post_init__ is ours.
        draft = SimpleNamespace()

        def finish(*extras: Any) -> None:
            for name in vars(draft).keys() - {"__post_init__"}:
                object.__setattr__(instance, name, getattr(draft, name))
            redirect(instance.__post_init__)(*extras)

        draft.__post_init__ = finish
        start(draft, *args, **kwargs)
    else:
        redirect(start)(instance, *args, **kwargs)
    return instance


def _tensor_method(method: Any) -> Any:
    receiver = method.__self__
    for name, ours in (("item", item), ("tolist", tolist)):
        if method.__func__ is getattr(Tensor, name):
            return functools.partial(ours, receiver)
    return lambda *args, **kwargs: method(*map(_callback, all_now(args)), **all_now(kwargs))


def _is_callback(arg: Any) -> bool:
    if type(arg) is list:  # np.piecewise takes a list of them
        return len(arg) < 100 and any(map(_is_callback, arg))
    return callable(arg) and not isinstance(arg, type | np.ufunc)


def _callback(arg: Any) -> Any:
    """Library functions stay themselves, since the callee may know them by identity."""
    if not _is_callback(arg) or type(arg) is list:
        return arg
    new = redirect(arg)
    unchanged = type(new) is functools.partial and new.func is _call
    return arg if unchanged and _home(arg) not in ("math", "cmath", "_operator") else new


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a library's function."""
    if SHADOWS:
        args, kwargs = all_now(args), all_now(kwargs)
    kind = type(function)
    if kind is np.ufunc and not kwargs and len(args) == 1 and type(args[0]) not in (list, tuple):
        return function(*args)
    receiver = getattr(function, "__self__", None) if kind in (MethodType, BuiltinFunctionType) else None
    if SHADOWS and now(receiver) is not receiver:
        return redirect(getattr(now(receiver), function.__name__))(*args, **kwargs)
    known, name = _is_hashable(function), getattr(function, "__name__", "")
    given = (*args, *kwargs.values())
    if name in text.PARSERS and given:
        text.parsing(given[0], name)
    calls_back = any(map(_is_callback, given))
    if calls_back and _home(function) in _CALL_BACK and function is not print:
        args, kwargs = tuple(map(_callback, args)), {key: _callback(arg) for key, arg in kwargs.items()}
    if known and function in HOOKED:
        return HOOKED[function](*args, **kwargs)
    if tensors_in(given):
        if known and (ours := STANDINS.get(function) or MAKERS.get(function)):
            return ours(*args, **kwargs)
        return _call_on_tensors(function, receiver, args, kwargs)
    note_seeding(function, name, given)
    if calls_back and _home(function) == "pandas":
        from ..ops.pandas.functions import call_back

        return call_back(function, args, kwargs)
    if (calls_back or kind is np.vectorize) and (found := _registered(function, args)):
        return dispatch(*found, kwargs)
    if calls_back and is_solver(function):
        return call_solver(function, args, kwargs)
    return function(*args, **kwargs)


def _home(function: Any) -> str:
    function = getattr(function, "__func__", function)
    return (getattr(function, "__module__", None) or type(function).__module__).partition(".")[0]


def _registered(function: Any, args: Sequence[Any]) -> tuple[Any, Sequence[Any]] | None:
    """The key of `function` in the dispatch table, and the arguments to go with it."""
    if type(function) is MethodType and not (isinstance(function.__self__, type) and lookup(function)):
        function, args = function.__func__, (function.__self__, *args)
    if type(function).__hash__ is not None and function is not np.ufunc and lookup(function):
        return function, args
    call = type(function).__call__
    return (call, (function, *args)) if lookup(call) else None


def _call_on_tensors(function: Any, receiver: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name, home = getattr(function, "__name__", ""), _home(function)
    if type(receiver) is np.ndarray or isinstance(receiver, np.generic):
        tensor = writable(receiver) if name in ("fill", "put", "__setitem__") else as_tensor(receiver)
        return getattr(tensor, name)(*args, **kwargs)
    args = _with_shadows(function, receiver, args, kwargs)
    if type(function) is not np.ufunc and (found := _registered(function, args)):
        return dispatch(*found, kwargs)
    if name in DRAWS and type(receiver).__module__.startswith("numpy.random"):
        return DRAWS[name](function, *args, **kwargs)
    if home == "logging" or (home, name) == ("json", "dumps"):
        return text.write(function, *args, **kwargs)
    if hasattr(function, "cache_info"):  # a tensor can't be the key of a cache
        return redirect(function.__wrapped__)(*args, **kwargs)
    if home == "scipy" and name == "dot" and receiver is not None:
        return dispatch(np.matmul, (receiver, *args), kwargs)
    if home == "pandas":
        from ..ops.pandas.functions import call_pandas

        return call_pandas(function, args, kwargs)
    given = (*args, *kwargs.values())
    if home == "scipy" and type(function) is FunctionType and all(map(_is_data, given)):
        return dispatch(function, args, kwargs)  # recorded as it stands, as in stats.rankdata(y) under jit
    if is_solver(function) and any(map(_is_callback, given)):
        return call_solver(function, args, kwargs)
    if home in ("scipy", "numpy", "sklearn"):
        return call_foreign(function, args, kwargs)
    return function(*args, **kwargs)


def _with_shadows(function: Any, receiver: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
    """`args`, with a tensor for each plain array that `function` writes to. `kwargs` is changed likewise."""
    is_at = type(receiver) is np.ufunc and function.__name__ == "at"
    if is_at or (_is_hashable(function) and function in _WRITE_TO_FIRST):
        first = args[0] if args else kwargs.pop(next(key for key in ("dst", "arr", "a") if key in kwargs))
        args = (writable(first), *args[1:])
    if type(function) is np.ufunc or type(receiver) is np.ufunc:
        count = function.nin if type(function) is np.ufunc else len(args)
        args = (*map(_operand, args[:count]), *map(writable, args[count:]))
    if "out" in kwargs:
        out = kwargs["out"]
        kwargs["out"] = tuple(map(writable, out)) if type(out) is tuple else writable(out)
    return args


def _is_data(x: Any) -> bool:
    if isinstance(x, Tensor):
        return x.node.trace is not None and not x.node.trace.differentiating
    return x is None or isinstance(x, int | float | str | np.ndarray)


def _is_hashable(function: Any) -> bool:
    """To hash a method is to hash its object, which may be a table."""
    return type(function).__hash__ is not None and type(function) is not MethodType


def _operand(x: Any) -> Any:
    return asarray(x) if type(x) is list and tensors_in(x) else x
