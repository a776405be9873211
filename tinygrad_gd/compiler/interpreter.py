"""Long graphs of small values, such as unrolled loops, as an array of scalar instructions.

They are too long for LLVM, so one small native loop interprets them. Every entry of every node has a slot in
one array of float64. Moving entries about is done on the slot numbers, once, and costs nothing at run time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value, walk
from ..core.op import CONSTANT, PYTHON_DTYPES, Op
from ..ops.arithmetic import ADD, ASTYPE, MULTIPLY
from ..ops.indexing import SCATTER, numpy_key, pieces_of
from ..ops.joining import CONCATENATE, STACK
from ..ops.mutation import PUT
from ..ops.products import MATMUL
from ..ops.reductions import SUM
from .builder import INT, Builder, Register
from .kernel import host_step
from .machine import machine
from .storage import NATIVE_DTYPES, VIEWS, native_cost, operand_dtypes

DOUBLE = np.dtype(float)
Slots = Any  # an int for a scalar node, else an array of ints of the node's shape
Opcode = tuple[Op, np.dtype[Any], tuple[np.dtype[Any], ...]]  # op, its result's dtype, its operands'


def suits(order: Sequence[Node]) -> bool:
    return all(node.dtype in NATIVE_DTYPES for node in order)


class Interpreter:
    """Called like a `Kernel`."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], flags: Sequence[Node]) -> None:
        self.code: list[int] = []  # five words each: opcode, result, three operands
        self.opcodes: dict[Opcode, int] = {}
        self.size = 1  # slot 0 holds zero
        self.slots: dict[Node, Slots] = {node: self.allocate(node.shape) for node in inputs}
        self.pauses: list[tuple[int, Node]] = []  # where NumPy computes a node
        constants = []
        for node in walk([*outputs, *flags]):
            if node.op is CONSTANT:
                self.slots[node] = self.allocate(node.shape)
                constants.append(node)
            elif node not in self.slots:
                slots = self.translate(node, [self.slots[n] for n in node.inputs])
                if slots is None:
                    slots = self.allocate(node.shape)
                    self.pauses.append((len(self.code) // 5, node))
                self.slots[node] = slots if node.shape else int(slots)
        self.start = np.zeros(self.size)
        for node in constants:
            self.start[self.slots[node]] = node.value
        self.inputs, self.flags = [self.slots[n] for n in inputs], [self.slots[n] for n in flags]
        self.outputs = [(self.slots[n], n.dtype) for n in outputs]
        self.slots = {n: self.slots[n] for _, node in self.pauses for n in (node, *node.inputs)}
        self.instructions, self.code = np.array(self.code, np.int32).reshape(-1, 5), []
        self.address = self.instructions.ctypes.data
        cpu = machine()
        builder = cpu.builder()
        self.module = cpu.link(builder, [_loop(builder, list(self.opcodes))])
        self.run = self.module.function("interpret", 3)
        self.idle: list[tuple[Any, int]] = []

    def allocate(self, shape: tuple[int, ...]) -> Slots:
        first, self.size = self.size, self.size + math.prod(shape)
        return np.arange(first, self.size).reshape(shape) if shape else first

    def apply(self, opcode: Opcode, *operands: Slots) -> Slots:
        number = self.opcodes.setdefault(opcode, len(self.opcodes))
        a, b, c = (*operands, 0, 0)[:3]
        if type(a) is type(b) is type(c) is int:
            self.code += (number, self.size, a, b, c)
            self.size += 1
            return self.size - 1
        points = np.broadcast(a, b, c)
        for slot, point in enumerate(points, self.size):
            self.code += (number, slot, *point)
        return self.allocate(points.shape)

    def total(self, terms: Any, dtype: np.dtype[Any]) -> Slots:
        """The sum over the first axis, pair by pair."""
        while len(terms) > 1:
            half = len(terms) // 2
            pairs = self.apply((ADD, dtype, (dtype, dtype)), terms[:half], terms[half : 2 * half])
            terms = np.concatenate([pairs, terms[2 * half :]])
        return terms[0] if len(terms) else np.zeros(terms.shape[1:], int)

    def translate(self, node: Node, operands: list[Slots]) -> Slots | None:
        op, dtype = node.op, node.dtype
        if op.native is not None:
            dtypes = tuple(operand_dtypes(node))
            exact = dtype.kind != "i" or op is ASTYPE or dtype.itemsize < 8 or op is ADD  # within 2**53
            return self.apply((op, dtype, dtypes), *operands) if exact and native_cost(op, *dtypes) else None
        moved = len(operands) if op in (STACK, CONCATENATE) else 2 if op is PUT else op in VIEWS
        if moved and all(n.op is CONSTANT for n in node.inputs[moved:]):
            return op.compute(
                *map(np.asarray, operands[:moved]), *[n.value for n in node.inputs[moved:]], **node.settings
            )
        if op is SUM and dtype.kind == "f":
            axis = node.settings["axis"]
            terms = np.moveaxis(operands[0], axis, range(len(axis)))
            count = math.prod(terms.shape[: len(axis)])
            return self.total(terms.reshape(count, *node.shape), dtype)
        if op is MATMUL and dtype.kind == "f":
            a, b = operands
            a, b = (
                (a if a.ndim > 1 else a[None])[..., None],
                (b if b.ndim > 1 else b[:, None])[..., None, :, :],
            )
            terms = np.moveaxis(self.apply((MULTIPLY, dtype, (dtype, dtype)), a, b), -2, 0)
            return self.total(terms.reshape(len(terms), *node.shape), dtype)
        return self.scatter(node, operands) if op is SCATTER else None

    def scatter(self, node: Node, operands: list[Slots]) -> Slots | None:
        pieces = list(pieces_of(range(len(operands)), node.settings["keys"]))
        if any(node.inputs[k].op is not CONSTANT for _, _, arrays in pieces for k in arrays):
            return None
        entries, add = [0] * math.prod(node.shape), (ADD, node.dtype, (node.dtype, node.dtype))
        positions = np.arange(len(entries)).reshape(node.shape)
        for key, k, arrays in pieces:
            targets = positions[numpy_key(key, [node.inputs[j].value for j in arrays])]
            for target, slot in zip(targets.ravel().tolist(), np.ravel(operands[k]).tolist()):
                entries[target] = self.apply(add, entries[target], slot) if entries[target] else slot
        return np.array(entries, int).reshape(node.shape)

    def __call__(self, *arguments: Value) -> tuple[int, list[Value]]:
        try:
            values, address = self.idle.pop()
        except IndexError:
            values = self.start.copy()
            address = values.ctypes.data
        for slots, argument in zip(self.inputs, arguments):
            values[slots] = argument

        def value_of(node: Node) -> Value:
            value = values[self.slots[node]].astype(node.dtype)
            return value.item() if type(node.value) in PYTHON_DTYPES else value

        done = 0
        for pause, node in self.pauses:
            self.run(address, self.address + 20 * done, self.address + 20 * pause)
            done, result = pause, host_step(node, value_of)
            if result is None:
                return 1, []
            values[self.slots[node]] = result
        self.run(address, self.address + 20 * done, self.address + 20 * len(self.instructions))
        status = sum(1 << bit for bit, slot in enumerate(self.flags) if not values[slot])
        results = [values[slots].astype(dtype) for slots, dtype in self.outputs]
        self.idle.append((values, address))
        return status, results


def _loop(code: Builder, opcodes: Sequence[Opcode]) -> str:
    """The interpreter, with a case for each opcode that comes from the op's own native form."""

    def word(k: int) -> Register:
        return code.load(code.offset(Register("%at", None), 4 * k), np.dtype("u4"))

    def slot(k: int) -> Register:
        return code.offset(
            Register("%values", None), code.arithmetic("mul", code.cast(word(k), INT), code.literal(8))
        )

    cases = []
    for number, (op, _, dtypes) in enumerate(opcodes):
        code.begin()
        operands = [code.cast(code.load(slot(2 + k), DOUBLE), dtype) for k, dtype in enumerate(dtypes)]
        store = code.store(slot(1), code.cast(op.native(code, *operands), DOUBLE))  # type: ignore[misc]
        cases += [f"case{number}:", *code.levels[0], store, "br label %next"]
    table = " ".join(f"i32 {number}, label %case{number}" for number in range(len(opcodes)))
    lines = [
        "define i64 @interpret(ptr noalias %values, ptr %first, ptr %end) nounwind {",
        *["entry:", "br label %test", "test:", "%at = phi ptr [%first, %entry], [%then, %next]"],
        *["%over = icmp eq ptr %at, %end", "br i1 %over, label %done, label %step"],
        *["step:", "%opcode = load i32, ptr %at", f"switch i32 %opcode, label %never [{table}]", *cases],
        *["never:", "unreachable", "next:", "%then = getelementptr i8, ptr %at, i64 20", "br label %test"],
        *["done:", "ret i64 0", "}"],
    ]
    return "\n".join(lines)
