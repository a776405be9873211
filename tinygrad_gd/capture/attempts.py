"""Run a function as it is, and again with its calls redirected if a value tried to leave the graph."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..core.trace import Trace
from ..errors import Error, EscapeError, KindError, UnsupportedError
from . import hooks
from .callees import SOLVERS, lacks_source, recompiled
from .habits import GENERATORS, reads
from .ownership import package_of
from .reach import borrower
from .shadows import all_now, made, shadowing
from .survey import Survey

Function = Callable[..., Any]

_REDIRECTED: dict[tuple[int, ...], bool] = {}  # by the ids of a function's code objects

# With these, a function could take another path for a tensor than for a number, and we wouldn't notice.
_TELLING = {
    "type",
    "hasattr",
    "iterable",
    "Iterable",
    "Sized",
    "Sequence",
    "random",
    "seed",
    "rvs",
    *GENERATORS,
}
_TELLING |= SOLVERS  # a callback may use a tensor only to compare with


def run(function: Function, make_args: Callable[[], Sequence[Any]], kwargs: Any, trace: Trace) -> Any:
    """Call `function` inside `trace`. `make_args` gives fresh handles for each attempt."""
    root, args = trace.root, make_args()
    outer = root.borrow  # the outermost function answers for all that runs inside it
    root.borrow = outer or borrower(function, (args, kwargs))
    try:
        codes = _codes(function)
        if not codes:  # one of ours, which runs the user's function through here itself
            return _attempt(function, args, kwargs, root)
        key = tuple(map(id, codes))
        if key not in _REDIRECTED:
            _REDIRECTED[key] = _must_run_once(Survey(function, args, kwargs))
            for code in codes:
                weakref.finalize(code, _REDIRECTED.pop, key, None)
        if not _REDIRECTED[key] and made.get() is None:
            before = root.escape, root.room, len(root.guards or ()), len(root.alarms or ())
            try:
                result = _attempt(function, args, kwargs, root)
                if not root.guards or not any(map(_holds_data, root.guards[before[2] :])):
                    return result
            except Exception as error:
                if not _may_be_our_doing(error):
                    raise
            root.escape, root.room, guards, alarms = before
            del (root.guards or [])[guards:], (root.alarms or [])[alarms:]
            _REDIRECTED[key], args = True, make_args()
        return run_redirected(function, args, kwargs, root)
    finally:
        root.borrow = outer


def _must_run_once(survey: Survey) -> bool:
    """A first attempt would leave its mark, or could go wrong unnoticed."""
    seen = [reads(code) for code in survey.codes]
    telling = any(code.catches or _TELLING & (code.globals | code.attributes) for code in seen)
    telling |= bool(survey.libraries & SOLVERS)
    telling |= bool(survey.builtins & {"max", "min"})  # as they are, they branch, and don't share a tie
    return bool(telling or survey.generators or survey.writes - {"fills"})


def run_redirected(function: Function, args: Sequence[Any], kwargs: Any, root: Trace) -> Any:
    ours = type(function) is FunctionType and package_of(function) == "tinygrad_gd"  # around the user's
    twin = recompiled(function) if ours else hooks.redirect(function)
    try:
        with shadowing():
            return all_now(_attempt(twin, args, kwargs, root))
    except EscapeError as error:
        hidden = [code.co_name for code in Survey(function).codes if lacks_source(code)]
        if hidden and "source of" not in str(error):
            error.args = (
                f"{error}\nThat would be done for you, but the source of `{hidden[0]}` can't be found, or "
                "has changed since it was loaded. Define it in a file or a notebook cell, or reload it.",
            )
        raise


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
    """The code of a callable, and of the functions that it closes over: one decorator serves many."""
    while type(function) in (functools.partial, MethodType):
        function = function.func if type(function) is functools.partial else function.__func__
    if type(function) is not FunctionType:
        if type(function).__module__.startswith("tinygrad_gd.derivatives"):
            return []
        call = type(function).__call__
        return [call.__code__ if type(call) is FunctionType else _codes.__code__]
    codes = [function.__code__]
    if depth and function.__closure__:
        for cell in function.__closure__:
            try:
                inner = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
            if callable(inner):
                codes += _codes(inner, depth - 1)
    return codes


def _holds_data(guard: tuple[Any, Any]) -> bool:
    """A guard on numbers, rather than on a branch or a count, would fail at every new batch."""
    node = guard[0]
    return bool(node.dtype.kind in "fc" or (node.shape and node.dtype.kind in "iu"))


def _may_be_our_doing(error: Exception) -> bool:
    if isinstance(error, Error | np.linalg.LinAlgError):
        return isinstance(error, EscapeError | UnsupportedError | KindError)
    return isinstance(error, TypeError | ValueError | AttributeError | LookupError | NotImplementedError)
