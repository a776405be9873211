"""What a rule or a rewrite may know of a constant. A cached graph runs again with most of them changed."""

from __future__ import annotations

import numpy as np

from ..core.graph import Node, Value
from ..core.op import CONSTANT
from ..core.tensor import Tensor


def is_landmark(value: Value) -> bool:
    """Is this one of the few numbers (0, 1, 2, 0.5, ...) that rules and rewrites may treat specially?"""
    real = isinstance(value, int | float | np.floating | np.integer)
    return bool(real and abs(value) <= 16 and value * 2 % 1 == 0)


def known(operand: Value) -> float | None:
    """The value of a constant landmark, else None. Other constants may differ when a cached graph reruns."""
    operand = operand.node if isinstance(operand, Tensor) else operand
    if type(operand) is Node:
        operand = operand.value if operand.op is CONSTANT else None
    return float(operand) if is_landmark(operand) else None
