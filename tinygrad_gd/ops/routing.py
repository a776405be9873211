"""The way from a call that holds a tensor to our version of the function."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.table import TABLE, Function, implements
from ..core.tensor import PLAIN
from ..errors import Error, UnsupportedError, name_of
from .cells import as_0d, detached
from .opaque import unknown
from .writes import deliver

# Once the user has imported the key, the module of ours that it names is loaded for that family's functions.
ON_DEMAND: dict[str, str] = {}

# The package that an argument's type is from ("pandas") -> a handler of (function, args, kwargs).
ADAPTERS: dict[str, Function] = {}

# Given scalars, these return an array with no axes, which `+=` changes in place.
_NEVER_SCALAR = {np.where, np.select, np.copy, np.roll, np.tensordot}
_NEVER_SCALAR |= {np.zeros_like, np.ones_like, np.empty_like, np.full_like}


def lookup(function: Any) -> Function | None:
    if function not in TABLE:
        home = getattr(function, "__module__", None) or "scipy.special"  # whose ufuncs name no module
        family = ".".join(home.split(".")[:2])
        for theirs, ours in ON_DEMAND.items():
            if theirs.startswith(family) and "." in family and theirs in sys.modules:
                importlib.import_module(ours)
    return TABLE.get(function)


@implements(None)
def dispatch(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call our version of `function`, on arguments that hold a tensor."""
    for arg in () if not kwargs and PLAIN.issuperset(map(type, args)) else (*args, *kwargs.values()):
        for kind in set(map(type, arg)) if type(arg) in (list, tuple) else (type(arg),):
            adapter = ADAPTERS.get(getattr(kind, "_adapter", None) or kind.__module__.partition(".")[0])
            if adapter is not None:
                return adapter(function, args, kwargs)
    ours = lookup(function)
    if "out" in kwargs:
        rest = {key: value for key, value in kwargs.items() if key != "out"}
        return deliver(dispatch(function, args, rest), kwargs["out"])
    if ours is None:
        return unknown(function, args, kwargs)
    try:
        result = detached(ours(*args, **kwargs), args, kwargs)
        return as_0d(result) if function in _NEVER_SCALAR and _called_by_user() else result
    except TypeError as error:
        why = None if isinstance(error, Error) else mismatch(function, ours, args, kwargs)
        if why is None:
            raise
    return unknown(function, args, kwargs, why)  # on data alone, any keyword will do


def _called_by_user() -> bool:
    """Our own compositions end in `np.where`, say, where the function that they stand for gives a scalar."""
    frame: Any = sys._getframe(2)
    while frame.f_code.co_name in ("__array_function__", "_array_function"):
        frame = frame.f_back
    return not frame.f_globals.get("__name__", "").startswith(("tinygrad_gd.ops", "tinygrad_gd.rewrite"))


def mismatch(function: Any, ours: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Error | None:
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError as error:
        message = f"{name_of(function)} can't be differentiated as called: {error}. Leave that argument out."
        return UnsupportedError(message)
    return None
