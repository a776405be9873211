"""Call a library's function that we have no version of, and refuse it if that would lose a gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.graph import Node
from ..core.trace import current, is_differentiated
from ..errors import Error, EscapeError
from ..ops.arithmetic import STOP_GRADIENT
from ..ops.opaque import no_derivative

SOLVERS = {"integrate", "optimize"}  # the parts of SciPy whose results move with a callback's branches


def call_foreign(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """If a value leaves the graph inside it, the error names the function, and not what that did."""
    try:
        return function(*args, **kwargs)
    except EscapeError as error:
        trace = current.get()
        if trace is None or trace.root.escape is not error:
            raise
        trace.root.escape = no_derivative(function)
        raise trace.root.escape from None
    except (TypeError, ValueError) as error:  # a class checks the types that it is given
        if isinstance(error, Error) or not isinstance(function, type):
            raise
        raise no_derivative(function) from error


def is_solver(function: Any) -> bool:
    """A rule with fixed points, such as fixed_quad, is none: it can be traced as it is."""
    home = str(getattr(function, "__module__", "")).split(".")
    return home[0] == "scipy" and not SOLVERS.isdisjoint(home) and "_quadrature" not in home


def call_solver(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Its steps must not hang on the parameters, as those of a bisection do through its comparisons."""
    trace = current.get()
    if trace is None:
        return function(*args, **kwargs)
    root, outer = trace.root, trace.root.guards
    root.guards = guards = list[Any]()
    try:
        result = call_foreign(function, args, kwargs)
    finally:
        root.guards = outer
        if outer is not None:
            outer += guards
    if _follow_parameters([node for node, _ in guards]):
        raise trace.refuse(no_derivative(function))
    return result


def _follow_parameters(waiting: list[Node]) -> bool:
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        if node.op is not STOP_GRADIENT:
            if is_differentiated(node):
                return True
            waiting += set(node.inputs) - seen
            seen.update(node.inputs)
    return False
