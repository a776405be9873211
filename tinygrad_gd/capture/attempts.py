"""Run a function as it is, and again with its calls redirected if a value tried to leave the graph."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..core.errors import Error, EscapeError, KindError, LimitError, UnsupportedError
from ..core.trace import Trace
from .shadows import all_now, made, shadowing

Function = Callable[..., Any]

_REDIRECTED: dict[tuple[int, ...], bool] = {}  # by the ids of a function's code objects


def run(function: Function, make_args: Callable[[], Sequence[Any]], kwargs: Any, trace: Trace) -> Any:
    """Call `function` inside `trace`. `make_args` gives fresh handles for each attempt."""
    root, codes = trace.root, _codes(function)
    if not codes:  # one of ours, which runs the user's function through here itself
        return _attempt(function, make_args(), kwargs, root)
    key = tuple(map(id, codes))
    if key not in _REDIRECTED:
        _REDIRECTED[key] = False
        for code in codes:
            weakref.finalize(code, _REDIRECTED.pop, key, None)
    if not _REDIRECTED[key] and made.get() is None:
        escape, room, guards, alarms = root.escape, root.room, len(root.guards or ()), len(root.alarms or ())
        try:
            result = _attempt(function, make_args(), kwargs, root)
            if not root.guards or not any(map(_holds_data, root.guards[guards:])):
                return result
        except Exception as error:
            if not _may_be_our_doing(error):
                raise
        root.escape, root.room = escape, room
        del (root.guards or [])[guards:], (root.alarms or [])[alarms:]
        _REDIRECTED[key] = True
    return run_redirected(function, make_args(), kwargs, root)


def run_redirected(function: Function, args: Sequence[Any], kwargs: Any, root: Trace) -> Any:
    from .hooks import redirect  # type: ignore[attr-defined]

    with shadowing():
        return all_now(_attempt(redirect(function), args, kwargs, root))


def _attempt(function: Function, args: Sequence[Any], kwargs: Any, root: Trace) -> Any:
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        if root.escape is None or root.escape is error:
            raise
        raise root.escape from None
    if root.escape is not None:
        raise root.escape
    return result


def _codes(function: Any, depth: int = 2) -> list[CodeType]:
    """The code of a callable, and of those that it wraps: one decorator serves many functions."""
    while type(function) in (functools.partial, MethodType):
        function = function.func if type(function) is functools.partial else function.__func__
    if type(function) is not FunctionType:
        if type(function).__module__.startswith("tinygrad_gd.derivatives"):
            return []
        call = type(function).__call__
        return [call.__code__ if type(call) is FunctionType else _codes.__code__]
    codes = [function.__code__]
    if depth and (inner := function.__dict__.get("__wrapped__")) is not None:
        codes += _codes(inner, depth - 1)
    return codes


def _holds_data(guard: tuple[Any, Any]) -> bool:
    """A guard on numbers, rather than on a branch or a count, would fail at every new batch."""
    node = guard[0]
    return bool(node.dtype.kind in "fc" or (node.shape and node.dtype.kind in "iu"))


def _may_be_our_doing(error: Exception) -> bool:
    if isinstance(error, Error):
        return isinstance(error, EscapeError | UnsupportedError | KindError)
    if isinstance(error, LimitError | np.linalg.LinAlgError):
        return False
    return isinstance(error, TypeError | ValueError | AttributeError | LookupError | NotImplementedError)
