"""The twin of a function: the same globals, cells and defaults, with redirected code that is made once."""

from __future__ import annotations

import weakref
from types import CodeType, FunctionType
from typing import Any

from .source import inner_codes
from .syntax import rewritten

# By the id of a code object: its redirected form, which may be itself, or None if it has no source.
REDIRECTED: dict[int, Any] = {}
_ITSELF = False  # a reference would keep the code alive


def twin(function: Any) -> Any:
    """A function that has no source, or is redirected already, is returned as it is."""
    old = function.__code__
    if id(old) not in REDIRECTED:
        from . import hooks

        _remember(old, rewritten(old, function.__globals__.get("__file__"), hooks))
    code = REDIRECTED[id(old)]
    if not code:
        return function
    closure = function.__closure__
    if code.co_freevars != old.co_freevars:
        closure = tuple(closure[old.co_freevars.index(name)] for name in code.co_freevars)
    new = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    new.__kwdefaults__, new.__dict__ = function.__kwdefaults__, function.__dict__
    return new


def _remember(code: CodeType, redirected: Any) -> None:
    REDIRECTED[id(code)] = redirected
    weakref.finalize(code, REDIRECTED.pop, id(code), None)
    if redirected is _ITSELF:
        for inner in inner_codes(code):
            _remember(inner, _ITSELF)
    elif redirected is not None:
        _remember(redirected, _ITSELF)


def lacks_source(code: CodeType) -> bool:
    return REDIRECTED.get(id(code), _ITSELF) is None
