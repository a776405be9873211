"""The ways for a value to leave the graph. Truth and whole numbers carry no gradient, so they may go."""

from __future__ import annotations

import dis
import linecache
import re
import sys
from typing import Any

import numpy as np

from ..core.graph import Node, Value, evaluate
from ..core.table import TABLE, implements
from ..core.tensor import Tensor
from ..core.trace import assume, current, is_differentiated
from ..errors import LIBRARIES, EscapeError, KindError, span_of

_OURS = ("tinygrad_gd", "numpy", "pandas")  # the frames to look past

# `float(t)` and `np.asarray(t)` ask for the value. These look as if they would go on recording.
_COMPUTES = re.compile(rb"c?math\.(?!is)\w+\(|(?!float\(|complex\().*\bdot\(|(np|numpy)\.\w*array\([\[(]")
_READERS = ("numpy.testing", "numpy._core.arrayprint", "numpy.lib._npyio")  # these only look
_MENDS = "np.exp(t) for math.exp(t), X @ t for X.dot(t), np.stack([a, b]) for np.array([a, b])"


def release(node: Node, how: str) -> Value:
    """The value of a node, unless a gradient would be lost with it."""
    if node.trace is not None and node.trace.differentiating:
        raise node.trace.refuse(
            EscapeError(
                f"A value that depends on the parameters left the graph through {how}, so its gradient would "
                f"be lost. Stay with NumPy's functions: {_MENDS}, np.zeros_like(t) for an array to fill, and "
                "no float(). If the value is meant as a constant, wrap it in gd.stop_gradient."
            )
        )
    awaits_backward = node.trace is None and current.get() is None and not hasattr(node, "grad")
    if awaits_backward and _is_computing(sys._getframe()):
        raise EscapeError(
            f"This turns a tensor into plain numbers, so `backward` would miss its gradient. Write {_MENDS}, "
            "or use gd.grad, which follows these and SciPy too. For the numbers alone, use `t.value`."
        )
    return _read(node)


def _read(node: Node) -> Value:
    return assume(decide(node) if node.dtype == bool else node)


def _is_computing(frame: Any) -> bool:
    """Does the user's code mean to go on recording: in an operator, NumPy, SciPy or one of `_COMPUTES`?"""
    inside, name = list[str](), ""
    while frame is not None and (name := frame.f_globals.get("__name__", "")).partition(".")[0] in _OURS:
        inside, frame = [*inside, name], frame.f_back
    if frame is None or name.startswith(("scipy", "matplotlib")):
        return name.startswith("scipy")
    if any(name.startswith("numpy.") for name in inside):
        return not any(name.startswith(_READERS) for name in inside)
    code, offset = frame.f_code, frame.f_lasti
    if dis.opname[code.co_code[offset]] == "BINARY_OP":
        return True
    file, (line, last, start, end) = span_of((code, offset))
    text = linecache.getline(file, line or 0).encode()
    call = text[start : end if last == line else None]
    before, after = text[:start], text[(start or 0) + len(call) :]
    in_sum = re.search(rb"[-+*/@]\s*$", before) or re.match(rb"\s*[-+*/@]", after)
    return bool(_COMPUTES.match(call) or (in_sum and re.match(rb"(np|numpy)\.", call)))


def in_trace(tensor: Tensor) -> bool:
    trace = tensor.node.trace
    return trace is not None and trace.root.open


@implements(type)
def _apparent_type(tensor: Tensor) -> type:
    """The user's `isinstance` and `np.isscalar` get the answer that they would get without us."""
    frame: Any = sys._getframe(2)  # past `Tensor.__class__`
    while frame.f_code.co_name in ("isscalar", "__instancecheck__"):
        frame = frame.f_back
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    if (
        frame.f_code.co_filename.startswith(LIBRARIES)
        or package in ("pandas", "scipy")
        or not in_trace(tensor)
    ):
        return type(tensor)
    return np.ndarray if tensor.shape else tensor.dtype.type


def decide(condition: Node) -> Node:
    """The condition or position to act on. It is noted that only one side is computed, in case it ties."""
    if condition.trace is None:
        return condition
    root = condition.trace.root
    root.decisions.append(condition)
    earlier = next(root.answers.get(span_of(condition.place), iter(())), None) if root.answers else None
    return earlier if earlier is not None and earlier.shape == condition.shape else condition


def _truth(self: Tensor) -> bool:
    node = (self if self.dtype == bool else self != 0).node
    caller = sys._getframe(1).f_globals.get("__name__", "")
    if caller.startswith("numpy."):  # as `norm` tests its `ord`, which the protocols don't pass to us
        for source in node.inputs:
            if is_differentiated(source):
                release(source, "a test inside one of NumPy's functions")
    elif not caller.startswith("tinygrad_gd.") or caller.startswith("tinygrad_gd.capture"):
        node = decide(node)
    return bool(assume(node))


def _index(self: Tensor) -> int:
    if self.dtype.kind not in "iu" or self.shape:
        raise KindError("Only a whole number can be an index or a count. Convert it with int().")
    return int(self)


def _array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    masked = sys._getframe(1).f_globals.get("__name__") == "numpy.ma.core"
    how = "a masked array (use its `.filled(np.nan)`)" if masked else "its conversion to a plain array"
    return np.array(release(self.node, how), dtype)


def _text(self: Tensor, text: str) -> str:
    """`capture/text.py` sees to it that no number is read back from it."""
    return text if self.node.trace is None else TABLE["text"](self.node, text)


_EXITS: dict[str, Any] = {
    "__bool__": _truth,
    "__int__": lambda self: int(_read(np.trunc(self).node if self.dtype.kind == "f" else self.node)),
    "__index__": _index,
    "__float__": lambda self: float(release(self.node, "float(), a math function or a plain array's entry")),
    "__complex__": lambda self: complex(release(self.node, "complex()")),
    "__array__": _array,
    "__hash__": lambda self: hash(release(self.node, "its use as a key")) if in_trace(self) else id(self),
    "__format__": lambda self, spec: _text(self, format(evaluate(self.node), spec) if spec else repr(self)),
    "__str__": lambda self: _text(self, repr(self)),
    "item": lambda self, *index: release(self.node, ".item()").item(*index),
    "tolist": lambda self: release(self.node, ".tolist()").tolist(),
}
for _name, _function in _EXITS.items():
    setattr(Tensor, _name, _function)
