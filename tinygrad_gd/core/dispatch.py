"""The table that says what each NumPy or SciPy function means on tensors. `ops/` fills it."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .errors import Error, UnsupportedError

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

# function -> our version. These keys are not functions to call:
#   np.ufunc       (ufunc, method, args, kwargs)   ufunc methods and keywords
#   None           (function, args, kwargs)        all that is not listed
#   operator.iadd  (ufunc, tensor, other)          every augmented assignment
#   "out"          (result, out)                   the keyword of that name
#   "result"       (result, args, kwargs)          every result, on its way out
TABLE: dict[Any, Function] = {}

# Once the user has imported the key, the module of ours that it names is loaded for that family's functions.
ON_DEMAND: dict[str, str] = {}

# The package that an argument's type is from ("pandas") -> a handler of (function, args, kwargs).
ADAPTERS: dict[str, Function] = {}
PLAIN: set[type] = {float, int, np.ndarray, np.float64}  # these need no adapter; Tensor adds itself


def implements(*functions: Any) -> Callable[[F], F]:
    """Register the decorated function as the meaning of `functions` on tensors."""

    def register(ours: F) -> F:
        TABLE.update(dict.fromkeys(functions, ours))
        return ours

    return register


def lookup(function: Any) -> Function | None:
    if function not in TABLE:
        home = getattr(function, "__module__", None) or "scipy.special"  # whose ufuncs name no module
        family = ".".join(home.split(".")[:2])
        for theirs, ours in ON_DEMAND.items():
            if theirs.startswith(family) and "." in family and theirs in sys.modules:
                importlib.import_module(ours)
    return TABLE.get(function)


def name_of(function: Any) -> str:
    module = (getattr(function, "__module__", None) or "").split("._")[0].replace("numpy", "np")
    return f"{module}.{getattr(function, '__name__', function)}".lstrip(".")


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
        return TABLE["out"](dispatch(function, args, rest), kwargs["out"])
    if ours is None:
        return TABLE[None](function, args, kwargs)
    try:
        return TABLE["result"](ours(*args, **kwargs), args, kwargs)
    except TypeError as error:
        why = None if isinstance(error, Error) else _mismatch(function, ours, args, kwargs)
        if why is None:
            raise
    return TABLE[None](function, args, kwargs, why)  # on data alone, any keyword will do


def _mismatch(function: Any, ours: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Error | None:
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError as mismatch:
        message = (
            f"{name_of(function)} can't be differentiated as called: {mismatch}. Leave that argument out."
        )
        return UnsupportedError(message)
    return None
