"""Refuse a cost that skips its work because θ is what it was last time.

`if not np.array_equal(theta, self.last): ...` is common in code written for SciPy. If the last call was on
plain numbers, what it kept has no gradient, and yet no value leaves the graph.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..core.trace import is_differentiated
from ..errors import EscapeError
from .mentions import Mentions, words
from .survey import Survey

_COMPARISONS = words("array_equal array_equiv allclose all any")


def _remembered(seen: Mentions) -> frozenset[str]:
    """The names and keys under which this code may keep something to compare with."""
    keys = seen.strings if seen.logs & seen.used else frozenset()  # as in `cache["x"] = ...`
    return (seen.assigned & seen.used) | keys if seen.names & _COMPARISONS else frozenset()


def may_memoise(survey: Survey) -> bool:
    return any(map(_remembered, survey.mentions))


def _copies(function: Any, args: Sequence[Any]) -> dict[str, Any]:
    """The plain arrays that are remembered and equal a parameter, by label."""
    survey = Survey(function, args)
    names = {name for seen in survey.mentions for name in _remembered(seen)}
    values = [x.node.value for x in args if isinstance(x, Tensor) and is_differentiated(x.node)]
    return {
        label: x
        for label, x in survey.contents
        if type(x) is np.ndarray
        and names.intersection(re.findall(r"\w+", label)[-1:])
        and any(np.array_equal(x, value) for value in values)
    }


@contextlib.contextmanager
def refusing_memos(function: Any, args: Sequence[Any]) -> Iterator[None]:
    """Around a call: a copy of θ that is still in its place afterwards shows that the work was skipped."""
    before = _copies(function, args)
    yield
    for label, x in _copies(function, args).items() if before else ():
        if before.get(label) is x:
            raise EscapeError(
                f"`{label}` holds these parameters from an earlier call, and what was kept with them has no "
                "gradient. Compute the cost afresh in each call: gd.value_and_grad gives both at once."
            )
