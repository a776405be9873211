"""Long graphs of small values, such as unrolled loops, as an array of scalar instructions.

They are too long for LLVM, so one small native loop interprets them. Every entry of every node has a slot in
one array of float64. Moving entries about is done on the slot numbers, once, and costs nothing at run time.
A `SWEEP` node is a gradient that comes from running the instructions so far backwards.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, Value, walk
from ..core.op import CONSTANT, PYTHON_DTYPES, Op
from ..core.trace import GUARD
from ..ops.arithmetic import ADD, MULTIPLY
from ..ops.indexing import SCATTER, numpy_key, pieces_of
from ..ops.joining import CONCATENATE, STACK
from ..ops.landmarks import known
from ..ops.mutation import PUT
from ..ops.products import MATMUL
from ..ops.reductions import MAX, MIN, SUM
from ..ops.selection import MAXIMUM, MINIMUM
from ..rewrite.simplify import Simplifier
from .builder import INT
from .machine import machine
from .opcodes import DOUBLE, WORDS, Opcode, case_of, loop
from .storage import NATIVE_DTYPES, VIEWS, summed
from .workspace import host_step

LONG = 400  # a graph with more nodes is interpreted, if they are small
SMALL_AVERAGE = 40
EXACT = 2**52  # larger integers, such as times in nanoseconds, don't fit in a slot
FOLDS: dict[Op, Op] = {SUM: ADD, MAX: MAXIMUM, MIN: MINIMUM}
Slots = Any  # an int for a scalar node, else an array of ints of the node's shape

# Its inputs are a cost and the variables, and its value is their gradients in one flat array. `traced` gives
# that value for the call that was traced, and for no other.
SWEEP = Op("sweep", lambda *values, live, traced: traced())
_SWEPT = {SUM, MATMUL, STACK, CONCATENATE, PUT, SCATTER, *VIEWS}
_SMOOTH = "mean", "var", "norm"  # their expansions have the same derivative as they do, or else NaN


class CannotSweep(Exception):
    """A step between the variables and the cost has no instructions."""


def suits(order: Sequence[Node]) -> bool:
    if len(order) <= LONG or not NATIVE_DTYPES.issuperset({node.dtype for node in order}):
        return False
    if any(n.op is CONSTANT and n.dtype.kind == "i" and _is_huge(n.value) for n in order):
        return False
    arrays = [node for node in order if node.shape or node.settings]
    return sum(math.prod(node.shape) * summed(node) for node in arrays) <= SMALL_AVERAGE * len(order)


def _is_huge(value: Value) -> bool:
    return bool((abs(value) if type(value) is int else np.max(np.abs(value), initial=0)) >= EXACT)


def can_sweep(live: Sequence[Node]) -> bool:
    ops = {node.op for node in live} - _SWEPT
    return suits(live) and all(
        op.name in _SMOOTH or (op.pointwise and (op.native or op.expand)) for op in ops
    )


class Interpreter:
    """Called like a `Kernel`. `order` is all that the outputs and flags are made from."""

    def __init__(
        self, inputs: Sequence[Node], outputs: Sequence[Node], flags: Sequence[Node], order: Sequence[Node]
    ) -> None:
        writer = _Writer(inputs)
        writer.write(order)
        slots = writer.slots
        self.start = np.zeros(writer.size)
        self.start[list(writer.scalars)] = list(writer.scalars.values())
        for node in writer.arrays:
            self.start[slots[node]] = node.value
        self.inputs, self.flags = [slots[n] for n in inputs], [slots[n] for n in flags]
        self.outputs = [(slots[n], n.dtype) for n in outputs]
        whole = [at for n, at in slots.items() if n.op is not CONSTANT and n.dtype == INT]
        self.integers = np.concatenate(whole, axis=None) if whole else None
        self.instructions = np.array(writer.code, np.int32)
        self.first = self.instructions.ctypes.data
        self.end = self.first + self.instructions.nbytes
        # Copies without inputs, so that the traced graph can be freed.
        self.pauses = [
            (self.first + 4 * at, _detached(node), slots[node], [slots[n] for n in node.inputs])
            for at, node in writer.pauses
        ]
        cpu, directions = machine(), [False, True][: 1 + any(n.op is SWEEP for _, n in writer.pauses)]
        code = cpu.builder()
        self.module = cpu.link(code, [loop(code, list(writer.opcodes), backward) for backward in directions])
        self.forward = self.module.function("forward", 4)
        self.backward = self.module.function("backward", 4) if directions[-1] else None
        self.idle: list[tuple[Any, Any, int, int]] = []

    def __call__(self, *arguments: Value) -> tuple[int, list[Value]]:
        try:
            memory = self.idle.pop()
        except IndexError:
            both = np.stack([self.start, self.start])
            memory = both[0], both[1], both[0].ctypes.data, both[1].ctypes.data
        values, gradients, *addresses = memory
        for slots, argument in zip(self.inputs, arguments):
            values[slots] = argument
        done = self.first
        for pause, node, target, sources in self.pauses:
            self.forward(*addresses, done, pause)
            done = pause
            if node.op is SWEEP and self.backward:
                gradients.fill(0)
                gradients[sources[0]] = 1
                self.backward(*addresses, self.first, pause)
                result = np.concatenate([gradients[slots] for slots in sources[1:]], axis=None)
            else:
                operands = {n: values[slots].astype(n.dtype) for n, slots in zip(node.inputs, sources)}
                result = np.errstate(all="ignore")(host_step)(
                    node, {n: x.item() if n.value else x for n, x in operands.items()}.__getitem__
                )
            if result is None:
                return GUARD, []
            values[target] = result
        self.forward(*addresses, done, self.end)
        if self.integers is not None and _is_huge(values[self.integers]):  # given, or grown on the way
            return GUARD, []
        status = sum([1 << bit for bit, slot in enumerate(self.flags) if not values[slot]])
        results = [values[slots].astype(dtype) for slots, dtype in self.outputs]
        self.idle.append(memory)
        return status, results


def _detached(node: Node) -> Node:
    """The step alone. An input's value is true if it is a Python number."""
    inputs = [
        Node(n.op, (), {}, n.shape, n.dtype, type(n.value) in PYTHON_DTYPES, None, None) for n in node.inputs
    ]
    settings = {} if node.op is SWEEP else node.settings
    return Node(node.op, tuple(inputs), settings, node.shape, node.dtype, None, None, None)


class _Writer:
    """Turns nodes into instructions."""

    def __init__(self, inputs: Sequence[Node]) -> None:
        self.code: list[int] = []
        self.opcodes: dict[Opcode, int] = {}
        self.size = 1  # slot 0 holds zero
        self.slots: dict[Node, Slots] = {node: self.allocate(node.shape) for node in inputs}
        self.scalars: dict[int, Value] = {}  # constants, by slot
        self.arrays: list[Node] = []
        self.pauses: list[tuple[int, Node]] = []  # where Python takes over, for one node
        self.simplifier = Simplifier()

    def write(self, order: Sequence[Node]) -> None:
        slots, code, plain = self.slots, self.code, dict[Op, int]()
        for node in order:
            if node in slots:
                continue
            op, inputs = node.op, node.inputs
            if op is CONSTANT and not node.shape:
                self.scalars[self.size] = node.value
            elif (
                op in plain and not node.shape and inputs[0].dtype is inputs[-1].dtype is node.dtype is DOUBLE
            ):
                code += (plain[op], self.size, slots[inputs[0]], slots[inputs[-1]], 0)  # most of a long loop
            else:
                slots[node] = self.any_node(node)
                simple = op, (), *[(DOUBLE, None)] * len(inputs)
                if op.native and not op.expand and len(inputs) <= 2 and simple in self.opcodes:
                    plain[op] = self.opcodes[simple]
                continue
            slots[node] = self.size
            self.size += 1

    def any_node(self, node: Node) -> Slots:
        found = None if node.op is CONSTANT else self.translate(node, [self.slots[n] for n in node.inputs])
        if found is not None:
            return found if node.shape else int(found)
        if node.op is CONSTANT:
            self.arrays.append(node)
            return self.allocate(node.shape)
        if node.op is SWEEP:
            live: Collection[Node] = node.settings["live"]
            if not {paused for _, paused in self.pauses}.isdisjoint(live):
                raise CannotSweep
        self.pauses.append((len(self.code), node))
        return self.allocate(node.shape)

    def allocate(self, shape: Shape) -> Slots:
        first, self.size = self.size, self.size + math.prod(shape)
        return np.arange(first, self.size).reshape(shape) if shape else first

    def apply(self, opcode: Opcode, *operands: Slots) -> Slots:
        number = self.opcodes.setdefault(opcode, len(self.opcodes))
        a, b, c = (*operands, 0, 0)[:3]
        if type(a) is type(b) is type(c) is int:
            self.code += (number, self.size, a, b, c)
            return self.allocate(())
        points = np.broadcast(a, b, c)
        if points.size < 16:
            for slot, point in enumerate(points, self.size):
                self.code += (number, slot, *point)
            return self.allocate(points.shape)
        result = self.allocate(points.shape)
        self.code += np.stack(np.broadcast_arrays(number, result, a, b, c), -1).ravel().tolist()
        return result

    def fold(self, op: Op, terms: Any, dtype: np.dtype[Any]) -> Slots:
        """Reduce over the first axis, pair by pair."""
        while len(terms) > 1:
            half = len(terms) // 2
            pairs = self.apply(_binary(op, dtype), terms[:half], terms[half : 2 * half])
            terms = np.concatenate([pairs, terms[2 * half :]])
        return terms[0] if len(terms) else np.zeros(terms.shape[1:], int)

    def translate(self, node: Node, operands: list[Slots]) -> Slots | None:
        """The slots of the result, or None if NumPy has to compute it."""
        op, dtype, inputs = node.op, node.dtype, node.inputs
        if op.pointwise:
            if len(inputs) > WORDS - 2 or (op is MULTIPLY and dtype.kind == "i"):  # a slot holds 53 bits
                return None
            kinds = [(_as_used(n, dtype), known(n) if op.expand else None) for n in inputs]
            opcode = op, tuple(node.settings.items()), *kinds
            return self.apply(opcode, *operands) if opcode in self.opcodes or case_of(opcode, False) else None
        moved = len(operands) if op in (STACK, CONCATENATE) else 2 if op is PUT else op in VIEWS
        if moved and all(n.op is CONSTANT for n in inputs[moved:]):
            return op.compute(
                *map(np.asarray, operands[:moved]), *[n.value for n in inputs[moved:]], **node.settings
            )
        if op in FOLDS and dtype == inputs[0].dtype:
            axis = node.settings["axis"]
            terms = np.moveaxis(operands[0], axis, range(len(axis)))
            return self.fold(FOLDS[op], terms.reshape(summed(node), *node.shape), dtype)
        if op is MATMUL and dtype.kind == "f":
            a, b = operands
            a, b = (
                (a if a.ndim > 1 else a[None])[..., None],
                (b if b.ndim > 1 else b[:, None])[..., None, :, :],
            )
            terms = np.moveaxis(self.apply(_binary(MULTIPLY, dtype), a, b), -2, 0)
            return self.fold(ADD, terms.reshape(len(terms), *node.shape), dtype)
        if op.expand and (
            simpler := self.simplifier.expanded(op.expand, inputs, node.settings, node.shape, dtype)
        ):
            paused = len(self.pauses)
            self.write(walk([simpler], node.serial))
            return self.slots[simpler] if len(self.pauses) == paused else None
        return self.scatter(node, operands) if op is SCATTER else None

    def scatter(self, node: Node, operands: list[Slots]) -> Slots | None:
        pieces = list(pieces_of(range(len(operands)), node.settings["keys"]))
        if any(node.inputs[k].op is not CONSTANT for _, _, arrays in pieces for k in arrays):
            return None
        entries, add = [0] * math.prod(node.shape), _binary(ADD, node.dtype)
        positions = np.arange(len(entries)).reshape(node.shape)
        for key, k, arrays in pieces:
            targets = positions[numpy_key(key, [node.inputs[j].value for j in arrays])]
            for target, slot in zip(targets.ravel().tolist(), np.ravel(operands[k]).tolist()):
                entries[target] = self.apply(add, entries[target], slot) if entries[target] else slot
        return np.array(entries, int).reshape(node.shape)


def _binary(op: Op, dtype: np.dtype[Any]) -> Opcode:
    return op, (), (dtype, None), (dtype, None)


def _as_used(operand: Node, result: np.dtype[Any]) -> np.dtype[Any]:
    """A Python number takes the type of a float result."""
    return result if type(operand.value) in (int, float) and result.kind == "f" else operand.dtype
