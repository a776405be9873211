"""Shortcuts for the commonest steps: float64 arithmetic, element-wise functions, sums, entries and slices.

Each makes the very node that `Op.record` would, several times sooner. Anything unusual goes the ordinary way.
"""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from ..core.graph import Node, Settings, Shape, Value, evaluate
from ..core.op import CONSTANT, LEAF, NO_SETTINGS, PYTHON_DTYPES, SMALL, Op, as_node
from ..core.table import TABLE, Function
from ..core.tensor import Tensor, wrap
from ..core.trace import STRETCH
from ..errors import LIBRARIES, here
from .arithmetic import ADD, DIVIDE, MULTIPLY, NEGATIVE, POWER, SUBTRACT
from .cells import View, cell_of
from .indexing import INDEX, getitem, parse
from .reductions import MEAN, SUM

FLOAT64, ARRAY = np.float64, np.ndarray
DOUBLE = np.dtype(float)
ENDS = 8  # reading an entry further than this from either end suggests a loop over all of them
_NUMBERS = {float: DOUBLE, FLOAT64: DOUBLE, int: PYTHON_DTYPES[int]}
_OPERATORS = {ADD: "add", SUBTRACT: "sub", MULTIPLY: "mul", DIVIDE: "truediv", POWER: "pow"}
_UNARY = np.exp, np.log, np.log1p, np.sqrt, np.square, np.sin, np.cos, np.tanh, np.absolute, np.negative
_BINARY = np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.logaddexp
_UFUNCS = {ufunc: TABLE[ufunc] for ufunc in (*_UNARY, *_BINARY) if isinstance(TABLE[ufunc], Op)}
_TOTALS = {np.sum: SUM, np.mean: MEAN}
_SLICES = {slice, type(None)}
_new, _frame = object.__new__, sys._getframe


def _made(
    op: Op, inputs: Any, settings: Settings, shape: Shape, value: Value, trace: Any, depth: int
) -> Tensor:
    frame = _frame(depth)
    code = frame.f_code
    if not code.co_filename.startswith(LIBRARIES):
        place: Any = code, frame.f_lasti
    else:
        place = (trace and trace.root.place) or here(depth + 2)
    if trace is not None:
        root = trace.root
        if root.eager:
            return wrap(op.record(inputs, settings))
        root.room -= 1
        if not root.room % STRETCH:
            root.grown()
    result = _new(Tensor)
    result._node, result._cell = Node(op, inputs, settings, shape, DOUBLE, value, trace, place), None
    return result


def _pair(op: Op, compute: Function, x: Value, y: Value) -> Tensor | None:
    """`op(x, y)`, if they are float64 or plain numbers, and of one shape or scalar."""
    kind = type(x)
    if kind is Tensor:
        a = x._node or x._cell.read()
    elif kind in _NUMBERS:
        a = Node(CONSTANT, (), NO_SETTINGS, (), _NUMBERS[kind], x, None, None)
    elif kind is ARRAY and x.dtype is DOUBLE:
        a = as_node(x)
    else:
        return None
    other = type(y)
    if other is Tensor:
        b = y._node or y._cell.read()
    elif other in _NUMBERS:
        b = Node(CONSTANT, (), NO_SETTINGS, (), _NUMBERS[other], y, None, None)
    elif other is ARRAY and y.dtype is DOUBLE:
        b = as_node(y)
    else:
        return None
    u, v, trace = a.value, b.value, a.trace or b.trace
    if b.trace is not trace and b.trace is not None:
        return None
    if type(u) is FLOAT64 and (type(v) is FLOAT64 or other is not Tensor and not b.shape):
        return _made(op, (a, b), NO_SETTINGS, (), compute(u, v), trace, 3)
    shape = a.shape or b.shape
    if (kind is Tensor and (a.dtype is not DOUBLE or type(u) is float)) or (b.shape and b.shape != shape):
        return None
    if other is Tensor and (b.dtype is not DOUBLE or type(v) is float):
        return None
    if u is not None and v is not None and (not shape or (u if a.shape else v).size <= SMALL):
        return _made(op, (a, b), NO_SETTINGS, shape, compute(u, v), trace, 3)
    return None if trace is None else _made(op, (a, b), NO_SETTINGS, shape, None, trace, 3)


def _single(op: Op, x: Tensor, settings: Settings | None = None) -> Tensor | None:
    """An element-wise function of a float64 tensor, or with `settings` its total."""
    a = x._node or x._cell.read()
    value = a.value
    if a.dtype is not DOUBLE or type(value) is float or (value is None or value.size > SMALL) and not a.trace:
        return None
    if settings is None:
        value = None if value is None or value.size > SMALL else op.compute(value)
        return _made(op, (a,), NO_SETTINGS, a.shape, value, a.trace, 3)
    value = None if value is None or value.size > SMALL else op.compute(value, **settings)
    return _made(op, (a,), settings, (), value, a.trace, 3)


def _method(op: Op, name: str, side: str) -> Function:
    compute, ordinary = getattr(operator, name), getattr(Tensor, f"__{side}{name}__")

    def forward(self: Tensor, other: Value) -> Any:
        result = _pair(op, compute, self, other)
        return _weakly(ordinary(self, other)) if result is None else result

    def reflected(self: Tensor, other: Value) -> Any:
        result = _pair(op, compute, other, self)
        return _weakly(ordinary(self, other)) if result is None else result

    def augmented(self: Tensor, other: Value) -> Any:
        a = self._node  # an array changes in place, and `-=` on a leaf updates it
        result = None if a is None or a.shape or a.op is LEAF else _pair(op, compute, self, other)
        return _weakly(ordinary(self, other)) if result is None else result

    return {"": forward, "r": reflected, "i": augmented}[side]


def _weakly(result: Any) -> Any:
    """Arithmetic on Python numbers alone, such as `lam / 2` under `jit`, must not widen float32 either."""
    node = result._node if type(result) is Tensor else None
    if node and node.inputs and type(node.value) is FLOAT64:
        node.value = (
            float(node.value) if all(type(n.value) in (int, float) for n in node.inputs) else node.value
        )
    return result


def _negative(self: Tensor) -> Any:
    result = _single(NEGATIVE, self) if type(self) is Tensor else None
    return np.negative(self) if result is None else result


def _array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    result = None
    if ufunc in _UFUNCS and method == "__call__" and not kwargs and type(self) is Tensor:
        op: Any = _UFUNCS[ufunc]
        result = _single(op, self) if len(args) == 1 else _pair(op, ufunc, *args)
    return _ordinary_ufunc(self, ufunc, method, *args, **kwargs) if result is None else result


def _array_function(self: Tensor, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
    result = None
    if function in _TOTALS and len(args) == 1 and not kwargs and args[0] is self and type(self) is Tensor:
        result = _single(_TOTALS[function], self, {"axis": tuple(range(len(self.shape))), "keepdims": False})
    return _ordinary_function(self, function, types, args, kwargs) if result is None else result


def _entry(self: Tensor, index: Any) -> Any:
    kind = type(index)
    if type(self) is not Tensor or (self._cell and self._cell.cell.written):
        return getitem(self, index)
    x = self._node or self._cell.read()
    if kind is int and len(x.shape) == 1 and x.dtype is DOUBLE and 0 <= index < x.shape[0]:
        if x.value is None and ENDS < index < x.shape[0] - ENDS and not (x.trace and x.trace.root.unread):
            evaluate(x)
        if x.value is not None:
            return _made(INDEX, (x,), {"key": (index,)}, (), x.value[index], x.trace, 2)
    elif kind is slice or (kind is tuple and _SLICES.issuperset(map(type, index))):
        is_small = x.shape and x.value is not None and x.value.size <= SMALL
        if is_small and x.dtype is DOUBLE:
            settings, value = {"key": parse(index, x.shape)[0]}, x.value[index]
            part = _made(INDEX, (x,), settings, value.shape, value, x.trace, 2)
            part._node, part._cell = None, View(cell_of(self), INDEX, settings, part._node)
            return part
    return getitem(self, index)


_ordinary_ufunc, _ordinary_function = Tensor.__array_ufunc__, Tensor.__array_function__
_SHORTCUTS = {
    **{
        f"__{side}{name}__": _method(op, name, side)
        for op, name in _OPERATORS.items()
        for side in ("", "r", "i")
    },
    "__neg__": _negative,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "__getitem__": _entry,
}
for _name, _function in _SHORTCUTS.items():
    setattr(Tensor, _name, _function)
