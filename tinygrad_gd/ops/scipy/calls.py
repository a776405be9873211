"""How our version of a SciPy function is registered, and how it says what it can't do."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.graph import Value
from ...core.op import as_array, as_node, holds_tensor
from ...core.table import TABLE, F, Function
from ...core.tensor import wrap
from ...core.trace import assume, current
from ...errors import Error, UnsupportedError
from ..opaque import unknown
from ..routing import lookup, mismatch


def stands_for(*functions: Any, always: bool = False) -> Callable[[F], F]:
    """Register our version. Unless `always`, a call that holds no tensor goes to SciPy's own."""

    def register(ours: F) -> F:
        for function in functions:
            TABLE[function] = functools.partial(_call, function, ours, always)
        return ours

    return register


def _call(function: Any, ours: Function, always: bool, /, *args: Any, **kwargs: Any) -> Any:
    if not (always or holds_tensor(args) or holds_tensor(list(kwargs.values()))):
        return function(*args, **kwargs)
    try:
        return ours(*args, **kwargs)
    except TypeError as error:
        why = error if isinstance(error, UnsupportedError) else mismatch(function, ours, args, kwargs)
        if why is None:
            raise
    if always:
        raise why
    return unknown(function, args, kwargs, why)  # on data alone, no derivative is needed


def on_tensors(callback: Any) -> Function:
    """A callback may be SciPy's own, such as `stats.norm.pdf` or a spline. Then take our version."""
    function, receiver = type(callback).__call__, callback
    if inspect.ismethod(callback):
        function, receiver = callback.__func__, callback.__self__
    if (ours := lookup(function)) is not None:
        return functools.partial(ours, receiver)
    ours = lookup(callback) if inspect.isfunction(callback) else None
    return ours if ours and callback.__module__.startswith("scipy") else callback


def as_arguments(args: Any) -> tuple[Any, ...]:
    """The `args=` of a solver, where one argument may stand alone."""
    return args if isinstance(args, tuple) else (args,)


def array(operand: Any) -> Value:
    """SciPy's view of an argument: a tensor or an array, with no pandas labels."""
    if holds_tensor(operand):
        return wrap(as_node(operand))
    return as_array(operand)[()]


def inexact(operand: Any) -> Value:
    """Likewise, with integers as float64."""
    operand = array(operand)
    return operand if operand.dtype.kind in "fc" else operand.astype(float)


def double(operand: Any) -> Value:
    """Likewise, in double precision."""
    operand = array(operand)
    return operand if operand.dtype.char in "dD" else operand.astype(np.promote_types(operand.dtype, float))


def unsupported(what: str, mend: str) -> Error:
    trace = current.get()
    return UnsupportedError(f"{what} has no derivative here. {mend}", trace.root.place if trace else None)


def constant(operand: Any, what: str, mend: str) -> Any:
    """`operand` as a plain array. It is an error if it depends on the parameters."""
    if not holds_tensor(operand):
        return as_array(operand)
    return assume(as_node(unknown(np.asarray, [array(operand)], {}, unsupported(what, mend))))


def lacking(what: str) -> Function:
    """A rule for a derivative that exists, but that we don't have."""

    def rule(*args: Any, **settings: Any) -> Value:
        raise unsupported(what, "Hold that argument constant with gd.stop_gradient, or use gd.custom_op.")

    return rule
