"""Read a call as pandas would, and refuse the arguments that we lack."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...core.table import Function
from ...core.trace import current
from ...errors import InputError, UnsupportedError

BEFORE_PANDAS_3 = int(pd.__version__.partition(".")[0]) < 3
_AXES = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1, None: None}


def unsupported(what: str) -> UnsupportedError:
    error = UnsupportedError(
        f"pandas' {what} has no derivative here. Take `.to_numpy()`, and use NumPy's functions on that."
    )
    if (trace := current.get()) is not None:
        trace.refuse(error)
    return error


def axis_number(axis: Any) -> int | None:
    if axis not in _AXES:
        raise InputError(f"A table has no axis {axis!r}. Use 0 or 'index', or 1 or 'columns'.")
    return _AXES[axis]


@functools.cache
def _parameters(method: Function) -> list[inspect.Parameter]:
    return list(inspect.signature(method).parameters.values())[1:]


def by_keyword(theirs: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Any]:
    """The arguments that follow the table in a call of `theirs`, with the optional ones given by name.

    Position alone won't do: the first of `std` is the axis for a Series, but `ddof` for its groups.
    """
    declared = _parameters(theirs)[: len(args)]
    if len(declared) < len(args) or any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in declared):
        return list(args), kwargs
    required = sum(p.default is p.empty for p in declared)
    return list(args[:required]), {p.name: x for p, x in zip(declared[required:], args[required:])} | kwargs


def call_as(theirs: Function, ours: Function, table: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call `ours` with arguments that were meant for the method `theirs`."""
    args, kwargs = by_keyword(theirs, args, kwargs)
    if "axis" in kwargs:
        kwargs = kwargs | {"axis": axis_number(kwargs["axis"])}
    try:
        return ours(table, *args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None:  # the call itself didn't fit
            raise unsupported(f"`.{theirs.__name__}` with these arguments") from error
        raise
