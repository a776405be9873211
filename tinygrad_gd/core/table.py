"""The table that says what each NumPy or SciPy function means on tensors. `ops/` fills it."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

# Their function -> our version. Under None is the general way to call one, `ops/routing`.
TABLE: dict[Any, Function] = {}


def implements(*functions: Any) -> Callable[[F], F]:
    """Register the decorated function as the meaning of `functions` on tensors."""

    def register(ours: F) -> F:
        TABLE.update(dict.fromkeys(functions, ours))
        return ours

    return register
