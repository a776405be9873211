"""Run a function as it is, or with its calls redirected.

Redirection takes a compile and slows every step, so a function first runs as it is, and again, redirected,
if a value tried to leave the graph. That is sound only if the first attempt can neither leave a mark nor go
wrong unnoticed. A function of which this isn't certain is redirected from the start.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..core.table import Function
from ..core.trace import Trace
from ..errors import Error, EscapeError, KindError, UnsupportedError
from . import hooks
from .floats import tracking_floats
from .memos import may_memoise, refusing_memos
from .mentions import GENERATORS, words
from .ownership import cells_of, package_of
from .reach import borrower
from .shadows import all_now, is_shadowing, shadowing
from .solvers import SOLVERS
from .survey import Survey
from .text import PARSERS
from .twins import lacks_source, twin
from .writes import Writes

_DRAWS = GENERATORS | words("random seed rvs")
_OUTPUTS = words("print write writelines writerow")
_TYPE_TESTS = words("type hasattr iterable Iterable Sized Sequence")


@dataclass
class Plan:
    redirected: bool
    memoises: bool


_PLANS: dict[tuple[int, ...], Plan] = {}  # by the ids of a function's code objects


def run(function: Function, make_args: Callable[[], Sequence[Any]], kwargs: Any, trace: Trace) -> Any:
    """Call `function` inside `trace`. `make_args` gives fresh handles for each attempt."""
    root, args = trace.root, make_args()
    outer = root.borrow  # the outermost function answers for all that runs inside it
    root.borrow = outer or borrower(function, (args, kwargs))
    try:
        plan = _plan(function, args, kwargs)
        if plan is None:
            return _attempt(function, args, kwargs, root)
        if not plan.redirected and not is_shadowing():
            succeeded, result = _first_attempt(function, args, kwargs, root)
            if succeeded:
                return result
            plan.redirected, args = True, make_args()
        if not plan.memoises:
            return run_redirected(function, args, kwargs, root)
        with refusing_memos(function, args):
            return run_redirected(function, args, kwargs, root)
    finally:
        root.borrow = outer


def _plan(function: Function, args: Sequence[Any], kwargs: Any) -> Plan | None:
    """None for a derivative of ours, which brings the user's function here itself."""
    codes = _codes(function)
    if not codes:
        return None
    key = tuple(map(id, codes))
    if key not in _PLANS:
        survey = Survey(function, args, kwargs)
        _PLANS[key] = Plan(_may_leave_mark(survey) or _may_err_unnoticed(survey), may_memoise(survey))
        for code in codes:
            weakref.finalize(code, _PLANS.pop, key, None)
    return _PLANS[key]


def _may_leave_mark(survey: Survey) -> bool:
    """Would it show if the function ran twice?"""
    return bool(
        survey.generators
        or survey.names & (_DRAWS | _OUTPUTS)
        or "logging" in survey.libraries
        or survey.writes & (Writes.EDITS | Writes.KEEPS)
    )


def _may_err_unnoticed(survey: Survey) -> bool:
    """Could it take another path for a tensor than for a number, with no value leaving the graph?"""
    codes, names = survey.mentions, survey.names
    return bool(
        names & _TYPE_TESTS
        or any(seen.catches for seen in codes)  # the error that we raise for what we lack
        or (names | survey.libraries) & SOLVERS  # a callback may use a tensor only to compare with
        or survey.builtins & {"max", "min"}  # as they are, each is a branch for compiled code to guard
        or (names & PARSERS and any(seen.formats for seen in codes))  # it may read back what it wrote
    )


def _first_attempt(function: Function, args: Sequence[Any], kwargs: Any, root: Trace) -> tuple[bool, Any]:
    """Whether the function worked as it is, and its result. If it didn't, the trace is left as it was."""
    escape, room, guards, alarms = root.escape, root.room, len(root.guards or ()), len(root.alarms or ())
    decisions = len(root.decisions)
    try:
        result = _attempt(function, args, kwargs, root)
        if not root.guards or not any(map(_holds_data, root.guards[guards:])):
            return True, result
    except Exception as error:
        if not _may_be_our_doing(error):
            raise
    root.escape, root.room = escape, room
    del (root.guards or [])[guards:], (root.alarms or [])[alarms:], root.decisions[decisions:]
    return False, None


def run_redirected(function: Function, args: Sequence[Any], kwargs: Any, root: Trace) -> Any:
    ours = type(function) is FunctionType and package_of(function) == "tinygrad_gd"  # around the user's
    redirected = twin(function) if ours else hooks.redirect(function)
    try:
        with shadowing(), tracking_floats():
            return all_now(_attempt(redirected, args, kwargs, root))
    except EscapeError as error:
        hidden = [code.co_name for code in Survey(function).codes if lacks_source(code)]
        if hidden and "source of" not in str(error):
            error.args = (
                f"{error}\nThat would be done for you, but the source of `{hidden[0]}` can't be found, or "
                "has changed since it was loaded. Define it in a file or a notebook cell, or reload it.",
            )
        raise


def _attempt(function: Function, args: Sequence[Any], kwargs: Any, root: Trace) -> Any:
    """An escape counts however the function ends: NumPy or the user's `except` may have swallowed it."""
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
        return [call.__code__ if type(call) is FunctionType else _codes.__code__]  # one plan for all C code
    codes = [function.__code__]
    if depth and function.__closure__:
        for cell in cells_of(function).values():
            if callable(cell.cell_contents):
                codes += _codes(cell.cell_contents, depth - 1)
    return codes


def _holds_data(guard: tuple[Any, Any]) -> bool:
    """A guard on numbers, rather than on a branch or a count, would fail at every new batch."""
    node = guard[0]
    return bool(node.dtype.kind in "fc" or (node.shape and node.dtype.kind in "iu"))


def _may_be_our_doing(error: Exception) -> bool:
    if isinstance(error, Error | np.linalg.LinAlgError):
        return isinstance(error, EscapeError | UnsupportedError | KindError)
    return isinstance(error, TypeError | ValueError | AttributeError | LookupError | NotImplementedError)
