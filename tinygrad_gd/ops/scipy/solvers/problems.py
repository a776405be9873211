"""What each kind of solve has to say: how SciPy finds its result, and what the slopes of that are."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ....core.graph import Value
from ....core.op import as_node
from ....core.tensor import Tensor
from ....core.trace import assume
from .callbacks import Callback


class Outcome(NamedTuple):
    result: Any
    status: int
    report: Any  # all that SciPy returned


class Wanted(NamedTuple):
    """What the slopes are by."""

    arrays: list[bool]
    parameters: tuple[int, ...]  # their places in `[*point, *parameters]`
    size: int  # the entries in those parameters


@dataclasses.dataclass(frozen=True)
class Problem:
    """A kind of solve, with its options. Its `arrays` are the solver's own arguments, such as limits."""

    name: str
    options: tuple[tuple[str, Any], ...]
    count: ClassVar[int] = 1  # the parts of the callback's point
    state: ClassVar[bool] = True  # its last part is what is solved for
    integrates: ClassVar[bool] = True  # over what its last two arrays say, so a jump adds to the derivative
    estimates: ClassVar[bool] = False  # the second item of its report is an estimate of the error

    def solve(self, function: Any, *arrays: Value) -> Outcome:
        raise NotImplementedError

    def slopes(self, callback: Callback, wanted: Wanted, result: Value, *arrays: Value) -> list[Value]:
        """d result / d what is wanted, in blocks of columns, with the axes of the result first.

        Like a rule, this is given arrays, or tensors if its own derivative is needed.
        """
        raise NotImplementedError

    def jumps(self, nudged: list[Any], changes: Any, suspected: bool) -> bool:
        """Does the callback have a jump that moves with θ?

        `nudged` holds (callback, *arrays) a small step back, here and a step on. Each row of `changes`
        adds up to what the slopes predict for that step. `suspected` is what `jumps.may_jump` says.
        """
        raise NotImplementedError


def frozen(options: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    """Options that can be hashed, less those that are None. They only steer, so they get no gradient."""
    return tuple((key, _hashable(value)) for key, value in options.items() if value is not None)


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozen(value)
    if isinstance(value, Tensor):
        value = np.asarray(assume(as_node(value)))
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
