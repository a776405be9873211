"""A recorded graph, ready to run on new arguments by whichever means suits its size."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value, walk
from ..core.op import INPUT, NO_SETTINGS, PYTHON_DTYPES, as_node
from ..core.trace import ALARM, GUARD
from ..errors import InputError
from ..ops.logic import AND, EQUAL, NOT_EQUAL, OR
from ..ops.reductions import ALL
from ..rewrite.simplify import simplify
from .interpreter import SWEEP, CannotSweep, Interpreter, suits
from .kernel import Kernel, TooLong
from .replay import Replay

Runner = Callable[..., tuple[int, list[Value]]]
Guards = Sequence[tuple[Node, Value]]


class Program:
    """`program(*arguments)` gives `outputs` for new values of `inputs`, or None if a guard fails.

    Each guard is a node and the value that it must have. `alarms` are flags that `run` reports on; a program
    with alarms that is not `careful` may trip them needlessly, but is faster. One that is not `native` is
    replayed by NumPy, unless it is a long loop.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        guards: Guards = (),
        alarms: Sequence[Node] = (),
        careful: bool = True,
        native: bool = True,
    ) -> None:
        self.inputs = [_stand_in(node) for node in inputs]
        flags = [_all_of([_holds(*guard) for guard in guards])] if guards or alarms else []
        flags += [_all_of(alarms)] if alarms else []
        self.kernels: dict[Any, Runner] = {}
        self.shared: Runner | None = None  # a runner that serves any strides
        order = walk([*outputs, *flags])
        if any(node.op is SWEEP for node in order):
            self.shared = lambda *_: (ALARM, [])  # unless it can be done, ask for a careful trace
            with contextlib.suppress(CannotSweep):
                self.shared = Interpreter(inputs, outputs, flags, order) if suits(order) else self.shared
            return
        if not native:
            self.shared = Replay(inputs, outputs, flags, order, careful)
            return
        nodes = simplify([*outputs, *flags], dict(zip(inputs, self.inputs)), careful, order)
        self.outputs, self.flags = nodes[: len(outputs)], nodes[len(outputs) :]
        if suits(order := walk(nodes)):
            self.shared = Interpreter(self.inputs, self.outputs, self.flags, order)

    def __call__(self, *arguments: Value) -> list[Value] | None:
        status, outputs = self.run(*arguments)
        return None if status & GUARD else outputs

    def run(self, *arguments: Value) -> tuple[int, list[Value]]:
        """The status and the outputs."""
        conformed = self.conform(arguments)
        return self.runner(conformed)(*conformed)

    def conform(self, arguments: Sequence[Value]) -> list[Value]:
        """Native code trusts its arguments, so each must have just the shape and dtype that was traced."""
        if len(arguments) != len(self.inputs):
            raise InputError(f"The program takes {len(self.inputs)} arguments, not {len(arguments)}.")
        conformed = []
        for x, node in zip(arguments, self.inputs):
            x = np.asarray(x, node.dtype)
            if x.shape != node.shape:
                raise InputError(f"An argument has shape {x.shape}, but it was traced with {node.shape}.")
            conformed.append(x if x.shape else x.item() if type(node.value) is float else x[()])
        return conformed

    def direct(self, conformed: Sequence[Value]) -> Runner:
        """`runner`, in the form that is quickest to call."""
        runner = self.runner(conformed)
        return runner.shortcut if isinstance(runner, Kernel) else runner

    def runner(self, conformed: Sequence[Value], logged: int | None = None) -> Runner:
        """What runs arguments with these strides. It does not check them again."""
        strides = tuple([x.strides if type(x) is np.ndarray else None for x in conformed])
        if self.shared is None and strides not in self.kernels:
            with contextlib.suppress(TooLong):
                self.kernels[strides] = Kernel(self.inputs, self.outputs, self.flags, strides, logged)
            if strides not in self.kernels:
                self.shared = Replay(self.inputs, self.outputs, self.flags, walk(self.outputs + self.flags))
        return self.shared or self.kernels[strides]


def _stand_in(node: Node) -> Node:
    """It holds no data, so nothing of the traced call is kept alive. A Python number stays one."""
    value = node.value if type(node.value) in PYTHON_DTYPES else None
    return Node(INPUT, (), NO_SETTINGS, node.shape, node.dtype, value, None, None)


def _holds(node: Node, value: Value) -> Node:
    if node.dtype == np.bool_ and not node.shape and value:
        return node
    apply, expected = _unevaluated, as_node(value)
    same = apply(EQUAL, node, expected)
    if node.dtype.kind in "fc":  # NaN stands for NaN
        same = apply(OR, same, apply(AND, apply(NOT_EQUAL, node, node), apply(NOT_EQUAL, expected, expected)))
    return apply(ALL, same, axis=tuple(range(len(node.shape))), keepdims=False) if node.shape else same


def _all_of(flags: Sequence[Node]) -> Node:
    result = as_node(np.True_)
    for flag in flags:
        result = _unevaluated(AND, result, flag)
    return result


def _unevaluated(op: Any, *inputs: Node, **settings: Any) -> Node:
    shape, dtype = op.infer(*inputs, **settings)
    return Node(op, inputs, settings, shape, dtype, None, None, None)
