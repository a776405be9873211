"""Comparisons, logic, rounding and remainders. All but the last have a derivative of zero."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..core.graph import Node
from ..core.op import Elementwise, elementwise

ORDER = ("less", "less_equal", "greater", "greater_equal")
EQUALITY = ("equal", "not_equal")
CONNECTIVES = ("bitwise_and", "bitwise_or", "invert", "logical_and", "logical_or", "logical_not")
MOST_PARTS = 48  # of one condition, which keeps the work linear in the graph


def _comparison(ufunc: np.ufunc, symbol: str) -> Elementwise:
    formula = f"{{0}} {symbol} {{1}}"
    return elementwise(
        ufunc, None, None, formula=formula, native=lambda code, a, b: code.compare(symbol, a, b)
    )


def _bitwise(ufunc: np.ufunc, symbol: str, name: str) -> Elementwise:
    formula = f"{{0}} {symbol} {{1}}"
    return elementwise(
        ufunc, None, None, formula=formula, native=lambda code, a, b: code.arithmetic(name, a, b)
    )


def _shift(code: Any, x: Any, by: Any, left: bool) -> Any:
    """NumPy shifts every bit out if `by` is negative or too large. LLVM leaves that undefined."""
    last = code.literal(8 * x.dtype.itemsize - 1, x.dtype)
    fits = code.compare("<=", by, last, unsigned=True)
    if not left and x.dtype.kind == "i":  # the sign stays
        return code.arithmetic("ashr", x, code.select(fits, by, last))
    return code.select(fits, code.arithmetic("shl" if left else "lshr", x, by), code.literal(0, x.dtype))


def _rounding(ufunc: np.ufunc) -> Elementwise:
    return elementwise(ufunc, None, native=lambda code, x: code.intrinsic(ufunc.__name__, x))


LESS, GREATER = _comparison(np.less, "<"), _comparison(np.greater, ">")
_comparison(np.less_equal, "<=")
_comparison(np.greater_equal, ">=")
EQUAL, NOT_EQUAL = _comparison(np.equal, "=="), _comparison(np.not_equal, "!=")
AND, OR = _bitwise(np.bitwise_and, "&", "and"), _bitwise(np.bitwise_or, "|", "or")
_bitwise(np.bitwise_xor, "^", "xor")
elementwise(np.left_shift, None, None, formula="{0} << {1}", native=partial(_shift, left=True))
elementwise(np.right_shift, None, None, formula="{0} >> {1}", native=partial(_shift, left=False))
elementwise(
    np.invert, None, formula="~{0}", expand=lambda x: x ^ (True if x.dtype == bool else ~x.dtype.type(0))
)
for _ufunc in (np.floor, np.ceil, np.trunc, np.rint):
    _rounding(_ufunc)

elementwise(np.logical_and, None, None, expand=lambda a, b: a.astype(bool) & b.astype(bool))
elementwise(np.logical_or, None, None, expand=lambda a, b: a.astype(bool) | b.astype(bool))
elementwise(np.logical_xor, None, None, expand=lambda a, b: a.astype(bool) ^ b.astype(bool))
elementwise(np.logical_not, None, expand=lambda x: ~x.astype(bool))
elementwise(np.isnan, None, expand=lambda x: x != x)
elementwise(np.isinf, None, expand=lambda x: np.abs(x) == np.inf)
elementwise(np.isfinite, None, expand=lambda x: np.abs(x) < np.inf)
elementwise(np.signbit, None)
elementwise(np.floor_divide, None, None, formula="{0} // {1}")
elementwise(np.remainder, lambda out, a, b: 1, lambda out, a, b: -np.floor_divide(a, b), formula="{0} % {1}")
elementwise(np.fmod, lambda out, a, b: 1, lambda out, a, b: np.rint((out - a) / b))


def comparisons(test: Node, kinds: tuple[str, ...] = ORDER) -> list[Node]:
    """The comparisons of these kinds that a condition is made of."""
    parts = [test]
    for node in parts:  # the list grows as we go
        if node.op.name in CONNECTIVES and len(parts) < MOST_PARTS:
            parts.extend(node.inputs)
    return [node for node in parts if node.op.name in kinds]
