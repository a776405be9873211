"""An op is one kind of step, declared once: its NumPy function, its derivative and how it is written.

Calling an op on arrays computes. Calling it on tensors records a node. Derivative rules are plain NumPy
code, so they too compute or record, and one rule serves gradients, Hessians, formulas and the compiler.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError, KindError, UnsupportedError, here
from .graph import Node, Settings, Shape, Value, evaluate
from .table import TABLE, Function
from .tensor import PLAIN, Tensor, wrap
from .trace import STRETCH, Trace, assume, current, inner

SMALL = 512  # inside a trace, results of more entries than this wait until they are asked for
OPS: dict[str, Op] = {}
NO_SETTINGS: Settings = {}
PYTHON_DTYPES: dict[type, np.dtype[Any]] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}
_AS_GIVEN = {"add", "subtract", "multiply", "ldexp"}  # their rules do no sums on their operands

# A gradient travels with a mask of the entries that reach the cost (None: all do). It is zero elsewhere.
Flow = tuple[Value, Value]


class Op:
    """A step with one array as its result.

    Parameters
    ----------
    name : str
        Unique; shown in pictures.
    compute : callable
        `compute(*arrays, **settings)`, in NumPy. It must not change its arguments.
    *rules : callable or None
        For each input, `rule(upstream, out, *inputs, **settings)` gives its gradient. None says that the
        derivative is zero. An input beyond the last rule has no derivative, which is an error to ask for.
    infer : callable, optional
        `infer(*nodes, **settings)` gives (shape, dtype), so that a large result can wait.
    formula, latex : str, optional
        How it is written, with `{0}`, `{1}` for inputs and `{name}` for settings.
    native : callable, optional
        For element-wise ops, `native(builder, *values)` emits machine code.
    expand : callable, optional
        The same function in simpler ops, for the compiler. With neither, the op runs in NumPy.
    """

    pointwise = False  # each entry of its result comes from the same entry of its inputs
    pure = True  # its rules read nothing but their arguments, so what they record can be kept

    def __init__(
        self,
        name: str,
        compute: Function,
        *rules: Function | None,
        infer: Function | None = None,
        formula: str | None = None,
        latex: str | None = None,
        native: Function | None = None,
        expand: Function | None = None,
    ) -> None:
        self.name, self.compute, self.rules, self.infer = name, compute, rules, infer
        self.formula, self.latex, self.native, self.expand = formula, latex, native, expand
        self.flat = bool(rules) and not any(rules)  # its derivative is zero wherever it has one
        OPS[name] = self

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __call__(self, *operands: Value, **settings: Any) -> Value:
        for operand in operands:
            if type(operand) is Tensor or (type(operand) not in PLAIN and isinstance(operand, Tensor)):
                return wrap(self.record(tuple(map(as_node, operands)), settings or NO_SETTINGS))
        return self.compute(*operands, **settings)

    def record(self, inputs: tuple[Node, ...], settings: Settings) -> Node:
        """A new node. It is computed at once, unless it is large and part of a trace."""
        shape: Shape = ()
        trace, large, may_grow = None, False, "shape" in settings
        for source in inputs:
            if source.trace is not trace and source.trace is not None:
                trace = source.trace if trace is None else inner(trace, source.trace)
            if source.value is None or (source.shape and source.value.size > SMALL):
                large = True
            elif source.shape and source.shape != shape:  # two small arrays can broadcast to a large one
                shape, may_grow = source.shape, may_grow or bool(shape)
        value, waits = None, False
        if (large or may_grow) and (active := trace or current.get()):
            root = active.root
            if root.unread or root.place:  # a rule's step on constants may be as long as the data too
                trace = trace or root
            if trace is not None and self.infer is not None and not root.eager:
                shape, dtype = self.infer(*inputs, **settings)
                waits = large or math.prod(shape) > SMALL
            elif root.unread and (waiting := root.unread.defer(self, inputs, settings)) is not None:
                return as_node(waiting)
        if not waits:
            try:
                value = self.compute(*map(evaluate, inputs), **settings)
            except Exception:
                for source in inputs:  # if J catches this, what it does next holds for these values only
                    assume(source)
                raise
            shape, dtype = value.shape, value.dtype
        if trace is None:
            return Node(self, inputs, settings, shape, dtype, value, None, here(3))
        root = trace.root
        root.room -= 1
        if not root.room % STRETCH:
            root.grown()
        if self.flat or dtype.kind not in "fc":
            trace = root  # no gradient flows through this node
        return Node(self, inputs, settings, shape, dtype, value, trace, root.place or here(3))

    def rule(self, i: int, node: Node) -> Function | None:
        if i >= len(self.rules):
            raise UnsupportedError(
                f"{self.name} has no derivative with respect to its argument {i + 1}. Hold that argument "
                "constant with gd.stop_gradient, or give the function a rule with gd.custom_op.",
                node.place,
            )
        return self.rules[i]

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        """The Flow that goes back to input `i`, or None. Backprop undoes any broadcasting."""
        rule = self.rule(i, node)
        return rule and (rule(upstream, out, *inputs, **node.settings), None)


class Elementwise(Op):
    """An op whose rules state the local derivative alone: `rule(out, *inputs)`.

    `selects` is for ops that pass one input on and drop another, as `where` and `maximum` do. For each
    input, it says which entries are passed on. What is dropped gets no gradient, even if it is NaN.
    """

    pointwise = True

    def __init__(
        self,
        name: str,
        compute: Function,
        *rules: Function | None,
        selects: Sequence[Function | None] = (),
        **forms: Any,
    ) -> None:
        forms.setdefault("infer", self._broadcast)
        super().__init__(name, compute, *rules, **forms)
        self.selects = selects

    def _broadcast(self, *inputs: Node, **settings: Any) -> tuple[Shape, np.dtype[Any]]:
        kinds: list[Any] = [
            (n.shape, type(n.value) if type(n.value) in PYTHON_DTYPES else n.dtype) for n in inputs
        ]
        return _broadcast_result(self, tuple(settings.items()), *kinds)

    def local(self, i: int, node: Node, out: Value, inputs: Sequence[Value]) -> Value:
        """d out / d inputs[i], entry by entry, or None where that is zero."""
        rule = self.rule(i, node)
        if (node.inputs[0].dtype is not node.inputs[-1].dtype or len(inputs) > 2) and not self.selects:
            inputs = [x.astype(node.dtype) if _is_narrow(n, node) else x for x, n in zip(inputs, node.inputs)]
        return rule and rule(out, *inputs, **node.settings)

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        local = self.local(i, node, out, inputs)
        if local is None:
            return None
        if self.selects and (select := self.selects[i]) is not None:
            passed = select(out, *inputs, **node.settings)
            upstream = np.where(passed, upstream, 0)
            mask = np.broadcast_to(passed, upstream.shape) if mask is None else mask & passed
        if type(local) is int and local in (1, -1):
            return (upstream if local == 1 else -upstream), mask
        if node.dtype.char != "d" or node.inputs[i].dtype.char != "d":
            local = _conform(local, upstream)
        gradient = upstream * local  # the chain rule
        return (gradient if mask is None else MASKED(gradient, mask)), mask


def elementwise(function: Any, *rules: Function | None, **forms: Any) -> Elementwise:
    """Declare a ufunc as an op, and as the meaning of that ufunc on tensors."""
    holes = ", ".join(f"{{{i}}}" for i in range(function.nin))
    module = "np" if getattr(np, function.__name__, None) is function else "special"
    forms.setdefault("formula", f"{module}.{function.__name__}({holes})")
    op = TABLE[function] = Elementwise(function.__name__, function, *rules, **forms)
    return op


def _is_narrow(source: Node, node: Node) -> bool:
    """NumPy widened this operand, so a rule must: in uint8, -x wraps round and log(x) has three digits."""
    narrow = source.dtype.itemsize < node.dtype.itemsize or source.dtype.kind == "u"
    return narrow and type(source.value) not in PYTHON_DTYPES and node.op.name not in _AS_GIVEN


def _conform(local: Value, upstream: Value) -> Value:
    """Complex gradients take the conjugate, and a float64 scalar must not widen a float32 gradient."""
    dtype = getattr(local, "dtype", None) or PYTHON_DTYPES[type(local)]
    if dtype.kind == "c":
        return np.conjugate(local)
    narrow = upstream.dtype.char == "f" and dtype.itemsize > 4 and hasattr(local, "astype")
    return local.astype(upstream.dtype) if narrow else local


@functools.lru_cache(4096)
def _broadcast_result(op: Op, settings: Any, *kinds: tuple[Shape, Any]) -> tuple[Shape, np.dtype[Any]]:
    samples = [np.ones(1, kind) if isinstance(kind, np.dtype) else kind(1) for _, kind in kinds]
    with np.errstate(all="ignore"):
        dtype = op.compute(*samples, **dict(settings)).dtype
    return np.broadcast_shapes(*[shape for shape, _ in kinds]), dtype


def as_array(value: Any) -> Any:
    """`value` as a plain array of numbers in this machine's byte order."""
    if type(value) is not np.ndarray:
        if type(value).__name__ == "matrix":
            raise KindError("np.matrix gives `*` another meaning. Convert it with np.asarray, and use `@`.")
        if type(value).__name__ == "MaskedArray" and np.ma.is_masked(value):
            raise KindError("A masked array would lose its mask. Use `.filled(np.nan)` with np.nansum.")
        if isinstance(value, dict):
            raise KindError("Expected numbers, but got a dict. Make one array or gd.Tensor of each entry.")
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise InputError("Expected an array, but the rows differ in length. Make one of each.") from error
    if value.dtype.kind not in "biufc":
        raise KindError(f"Expected numbers, but got {value.dtype} data. Convert it with `.astype(float)`.")
    return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))


def as_node(operand: Value) -> Node:
    """The node of a tensor, or a constant that holds `operand` as it is now."""
    kind = type(operand)
    if kind is Tensor:
        return operand._node or operand._cell.read()  # type: ignore[no-any-return]
    dtype = PYTHON_DTYPES.get(kind)
    if dtype is not None:  # it stays a Python number, which does not widen float32
        return Node(CONSTANT, (), NO_SETTINGS, (), dtype, operand, None, None)
    if kind not in PLAIN and holds_tensor(operand):
        return operand.node if isinstance(operand, Tensor) else as_node(TABLE[np.stack](operand))
    array = as_array(operand)
    if not array.shape:
        array = array[()]
    elif array.size <= SMALL or not ((t := current.get()) and t.root.borrow and t.root.borrow(array)):
        array = array.copy("K")  # the user's code may write to it before backprop reads it
    return Node(CONSTANT, (), NO_SETTINGS, array.shape, array.dtype, array, None, None)


def placeholder(value: Value, root: Trace) -> Node:
    """An argument of a graph that will run again. `value`, an array or a Python float, is not copied."""
    shape, dtype = np.shape(value), np.result_type(value)
    return Node(INPUT, (), NO_SETTINGS, shape, dtype, value, root, None)


def as_tensor(operand: Value) -> Tensor:
    return operand if isinstance(operand, Tensor) else wrap(as_node(operand))


def holds_tensor(nest: Any) -> bool:
    return isinstance(nest, Tensor) or (isinstance(nest, list | tuple) and any(map(holds_tensor, nest)))


def _absent() -> Value:
    raise UnsupportedError("This step needs all the rows at once, and they are not in memory.")


def _like(x: Node) -> tuple[Shape, np.dtype[Any]]:
    return x.shape, x.dtype


# Leaves: a number or array that J used; a Tensor(...) of the user's; an argument of a graph that will rerun.
CONSTANT, LEAF, INPUT = (Op(name, _absent) for name in ("constant", "leaf", "input"))

# What a derivative is taken with respect to. Its input is the argument, which may be an outer trace's node.
VARIABLE = Elementwise(
    "variable", lambda x: x, lambda out, x: 1, infer=_like, formula="{0}", expand=lambda x: x
)

# 0 × NaN is NaN, so a product with a masked gradient is masked again. With finite values it changes nothing.
MASKED = Elementwise(
    "masked",
    lambda x, mask: np.where(mask, x, 0)[()],
    lambda out, x, mask: 1,
    None,
    selects=(lambda out, x, mask: mask, None),
    formula="np.where({1}, {0}, 0)",
    expand=lambda x, mask: np.where(mask, x, 0),
)
