"""Shortcuts for float64 scalars, whose arithmetic and reading is nearly all that a long Python loop does.

They make the very node that `Op.record` would, several times sooner: a ufunc call alone takes longer than all
of this. Anything unusual goes the ordinary way.
"""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from ..core.dispatch import Function
from ..core.errors import LIBRARIES, here
from ..core.graph import Node, Settings, Value, evaluate
from ..core.op import CONSTANT, LEAF, NO_SETTINGS, PYTHON_DTYPES, Op
from ..core.tensor import Tensor
from .arithmetic import ADD, DIVIDE, MULTIPLY, POWER, SUBTRACT
from .indexing import INDEX

FLOAT64 = np.float64
DOUBLE = np.dtype(float)
ENDS = 8  # reading an entry further than this from either end suggests a loop over all of them
_NUMBERS = {float: DOUBLE, FLOAT64: DOUBLE, int: PYTHON_DTYPES[int]}


def _made(op: Op, inputs: tuple[Node, ...], settings: Settings, value: Value, trace: Any) -> Tensor:
    frame = sys._getframe(2)
    code = frame.f_code
    if not code.co_filename.startswith(LIBRARIES):
        place: Any = code, frame.f_lasti
    else:
        place = (trace and trace.root.place) or here(3)
    if trace is not None:
        trace.root.room -= 1
        if trace.root.room < 0:
            op.record(inputs, settings)  # which says so
    result = object.__new__(Tensor)
    result._node, result._cell = Node(op, inputs, settings, (), DOUBLE, value, trace, place), None
    return result


def _shortcut(op: Op, compute: Function, ordinary: Function, side: str) -> Function:
    reflected, barred = side == "r", LEAF if side == "i" else None  # `-=` on a leaf updates it

    def method(self: Tensor, other: Value) -> Any:
        a, kind = self._node, type(other)
        if a is None or type(a.value) is not FLOAT64 or a.op is barred:
            return _weakly(ordinary(self, other)) if a and type(a.value) is float else ordinary(self, other)
        if kind is Tensor:
            b = other._node
            if b is None or type(b.value) is not FLOAT64 or (b.trace is not a.trace and b.trace is not None):
                return ordinary(self, other)
        elif kind in _NUMBERS:
            b = Node(CONSTANT, (), NO_SETTINGS, (), _NUMBERS[kind], other, None, None)
        else:
            return ordinary(self, other)
        if reflected:
            return _made(op, (b, a), NO_SETTINGS, compute(b.value, a.value), a.trace)
        return _made(op, (a, b), NO_SETTINGS, compute(a.value, b.value), a.trace)

    return method


def _weakly(result: Any) -> Any:
    """Arithmetic on Python numbers alone, such as `lam / 2` under `jit`, must not widen float32 either."""
    node = result._node if type(result) is Tensor else None
    if node and type(node.value) is FLOAT64 and all(type(n.value) in (int, float) for n in node.inputs):
        node.value = float(node.value)
    return result


def _entry(self: Tensor, index: Any) -> Any:
    if type(index) is int and type(self) is Tensor and not (self._cell and self._cell.cell.written):
        x = self._node or self._cell.read()
        if len(x.shape) == 1 and x.dtype is DOUBLE and 0 <= index < x.shape[0]:
            if x.value is None and ENDS < index < x.shape[0] - ENDS and not (x.trace and x.trace.root.unread):
                evaluate(x)
            if x.value is not None:
                return _made(INDEX, (x,), {"key": (index,)}, x.value[index], x.trace)
    return _ordinary_entry(self, index)


_ordinary_entry = Tensor.__getitem__
Tensor.__getitem__ = _entry  # type: ignore[method-assign, assignment]
for _op, _name in (ADD, "add"), (SUBTRACT, "sub"), (MULTIPLY, "mul"), (DIVIDE, "truediv"), (POWER, "pow"):
    for _side in "", "r", "i":
        _method = f"__{_side}{_name}__"
        setattr(Tensor, _method, _shortcut(_op, getattr(operator, _name), getattr(Tensor, _method), _side))
