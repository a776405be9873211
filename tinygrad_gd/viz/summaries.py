"""Numbers, arrays and ops in a few characters."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, Value
from ..ops.indexing import ARRAY, INDEX
from ..ops.reductions import Reduction

_LEVELS = ("if < <= > >= == !=", "|", "^", "&", "+ -", "* / // % @", "sign", "**", "call")
_BINDING = {word: level for level, words in enumerate(_LEVELS) for word in words.split()}
_SIGN, _TIGHTEST = _BINDING.pop("sign"), _BINDING.pop("call")


def number(value: Value, digits: int = 4) -> str:
    value = np.asarray(value).item()
    return str(value) if isinstance(value, int) else f"{value + 0:.{digits}g}"  # + 0 turns -0.0 into 0.0


def summary(value: Value, most: int = 4, digits: int = 4) -> str:
    """A number, a small array in full, or the first entries of a larger one.

    >>> summary(np.arange(100) / 3), summary(np.eye(2)), summary(np.ones(50))
    ('[0, 0.3333, 0.6667, …]', '[[1, 0], [0, 1]]', '[1, 1, 1, …]')
    >>> summary(np.arange(9)[:, None])
    '[[0], [1], [2], …]'
    """
    array = np.asarray(value)
    if not array.ndim:
        return number(array, digits)
    if array.size <= most:
        return f"[{', '.join(summary(row, most, digits) for row in array)}]"
    if array.shape[1:] == (1,):  # a column, whose first row would be one number
        return f"[{', '.join(summary(row, most, digits) for row in array[: most - 1])}, …]"
    first = array.flat[: min(most - 1, array.shape[-1])]
    return "[" * array.ndim + ", ".join(number(x, digits) for x in first) + ", …" + "]" * array.ndim


def shape_text(shape: Shape) -> str:
    return str(shape) if shape else "scalar"


def shorten(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    words, space, _ = text[: most - 1].rpartition(" ")  # half a name would read as another name
    return (words + space if len(words) >= most // 2 else text[: most - 1]) + "…"


def wrapped(text: str, width: int, lines: int) -> list[str]:
    found = textwrap.wrap(text, width) or [""]
    return [*found[: lines - 1], shorten(" ".join(found[lines - 1 :]), width)] if found[lines:] else found


def op_name(node: Node) -> str:
    return str(getattr(node.settings.get("function"), "__name__", node.op.name))


def written(node: Node, operands: Sequence[str]) -> str:
    """One op in NumPy's notation, given how its inputs are written."""
    if node.op is INDEX:
        arrays = iter(operands[1:])
        lengths = iter(node.inputs[0].shape)
        key = node.settings["key"]
        items = [next(arrays) if k == ARRAY else "None" if k is None else k for k in key]
        sizes = [0 if k is None else next(lengths) for k in key]
        return f"{_grouped(operands[0])}[{', '.join(map(_index_text, items, sizes))}]"
    if isinstance(node.op, Reduction):
        axis = node.settings["axis"]
        along = "" if len(axis) == len(node.inputs[0].shape) else f", axis={axis if axis[1:] else axis[0]}"
        return f"{node.op.name}({operands[0]}{along})"
    if node.op.name == "transpose" and len(node.shape) == 2:
        return f"{_grouped(operands[0])}.T"
    if (formula := node.op.formula) is None:
        return f"{op_name(node)}({', '.join(operands if len(operands) < 5 else [*operands[:3], '…'])})"
    if not formula.startswith(("np.", "special.")):
        own = _binding(formula)  # a - b - c is (a - b) - c, so only the first operand may bind as loosely
        first = own if formula.startswith("{0}") and own < _SIGN else min(own + 1, _TIGHTEST)
        operands = [
            _grouped(text, min(own + 1, _TIGHTEST) if k else first) for k, text in enumerate(operands)
        ]
    return without_modules(formula).format(*operands, **node.settings)


def without_modules(text: str) -> str:
    return re.sub(r"(?<![\w.'])(np|special)\.", "", text)


def _index_text(item: Any, length: int) -> str:
    if type(item) is not range:
        return str(item)
    stop = "" if item.stop in (length, -1) else item.stop
    return f"{item.start or ''}:{stop}" + (f":{item.step}" if item.step != 1 else "")


def _binding(text: str) -> int:
    """How tightly the loosest operator outside all brackets binds. A name or a call has none."""
    depth, outside = 0, ""
    for character in text:
        depth += (character in "([") - (character in ")]")
        outside += "_" if depth else character
    found = [_BINDING[word] for word in outside.split()[1:-1] if word in _BINDING]
    return min([*found, _SIGN if text.startswith(("-", "+", "~")) else _TIGHTEST])


def _grouped(text: str, needed: int = _TIGHTEST) -> str:
    return text if _binding(text) >= needed else f"({text})"
