"""What a solver says besides its result. It holds for one call, so reading it guards the solver's inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scipy.optimize import OptimizeResult

from ....core.graph import Node
from ....core.trace import assume

# These are tensors, or follow from the status, which has a guard of its own.
_CURRENT = {"x", "fun", "root", "t", "y", "sol", "success", "converged", "status", "message", "flag"}


class Report(OptimizeResult):  # type: ignore[misc]
    def __init__(self, entries: Any = (), inputs: Sequence[Node] = ()) -> None:
        super().__init__(entries)
        object.__setattr__(self, "_inputs", list(inputs))  # not an entry

    def _guard(self) -> None:
        while self._inputs:
            assume(self._inputs.pop())

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if key not in _CURRENT:
            self._guard()
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def items(self) -> Any:
        self._guard()
        return super().items()

    def values(self) -> Any:
        self._guard()
        return super().values()
