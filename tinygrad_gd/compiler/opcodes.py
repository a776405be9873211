"""The interpreter's native loops. Each case comes from its op's own declaration: forwards from its native
form or expansion, and backwards from its derivative rules."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, walk
from ..core.op import CONSTANT, as_node
from ..core.tensor import wrap
from ..core.trace import Trace
from ..rewrite.simplify import simplify, stand_in
from .builder import INT, Builder, Register
from .storage import native_cost, operand_dtypes

DOUBLE = np.dtype(float)
WORDS = 5  # of 32 bits, in an instruction: opcode, result, three operands

# (op, its settings, and for each operand its dtype and its value if that is a landmark)
Opcode = tuple[Any, ...]
Case = tuple[list[Node], list[Node]]  # stand-ins for what it reads, and what it computes from them


@functools.lru_cache(512)
def case_of(opcode: Opcode, backward: bool) -> Case | None:
    """None if some step of it has no native form."""
    stand_ins, results = contextvars.Context().run(_recorded, opcode, backward)
    results = simplify(results, careful=False)
    steps = [n for n in walk(results) if n.inputs]
    native = all(not n.shape and native_cost(n.op, *operand_dtypes(n)) for n in steps)
    return (stand_ins, results) if native else None


def _recorded(opcode: Opcode, backward: bool) -> Case:
    op, settings, *kinds = opcode
    with Trace() as root, np.errstate(all="ignore"):
        operands = [stand_in(root, (), dtype, False, landmark) for dtype, landmark in kinds]
        node = op.record(tuple(operands), dict(settings))
        if not backward:
            return operands, [node]
        out, upstream = (stand_in(root, (), node.dtype, False, None) for _ in range(2))
        flows = []
        for i, operand in enumerate(operands):
            flow = None
            if operand.op is not CONSTANT and operand.dtype.kind == node.dtype.kind == "f" and not op.flat:
                lacking = i >= len(op.rules)  # NaN sends the call back to NumPy, which says so
                flow = (
                    [np.nan]
                    if lacking
                    else op.pull(i, node, wrap(upstream), None, wrap(out), [*map(wrap, operands)])
                )
            flows.append(as_node(flow[0] if flow else 0))
        return [*operands, out, upstream], flows


def loop(code: Builder, opcodes: Sequence[Opcode], backward: bool) -> str:
    """`forward(values, gradients, first, end)`, or `backward`, which takes the instructions last to first."""

    def slot(array: str, k: int) -> Register:
        word = code.cast(code.load(code.offset(Register("%at", None), 4 * k), np.dtype("u4")), INT)
        return code.offset(Register(array, None), code.arithmetic("mul", word, code.literal(8)))

    lines = []
    for number, opcode in enumerate(opcodes):
        code.begin()
        stand_ins, results = case_of(opcode, backward) or _unknown(opcode)
        places = [slot("%values", 2 + k) for k in range(len(opcode) - 2)]
        places += [slot("%values", 1), slot("%gradients", 1)] if backward else []
        known = {n: code.load(place, DOUBLE) for n, place in zip(stand_ins, places)}
        for node in walk(results):
            if node.op is CONSTANT:
                known[node] = code.literal(node.value, node.dtype)
            elif node.inputs:
                operands = [code.cast(known[n], dtype) for n, dtype in zip(node.inputs, operand_dtypes(node))]
                known[node] = node.op.native(code, *operands)  # type: ignore[misc]
        for k, result in enumerate(results):
            value = code.cast(known[result], DOUBLE)
            if not backward:
                code.levels[0].append(code.store(slot("%values", 1), value))
            elif result.op is not CONSTANT or result.value:
                target = slot("%gradients", 2 + k)  # two operands may be one slot, so each is read afresh
                code.written.clear()
                total = code.arithmetic("add", code.load(target, DOUBLE), value)
                code.levels[0].append(code.store(target, total))
        lines += [f"case{number}:", *code.levels[0], "br label %test"]
    table = " ".join(f"i32 {number}, label %case{number}" for number in range(len(opcodes)))
    name, start, stop, step = (
        ("backward", "%end", "%first", -4) if backward else ("forward", "%first", "%end", 4)
    )
    sources = "".join(f", [%then, %case{number}]" for number in range(len(opcodes)))
    return "\n".join(
        [
            f"define i64 @{name}(ptr noalias %values, ptr noalias %gradients, ptr %first, ptr %end) {{",
            *["entry:", "br label %test", "test:", f"%here = phi ptr [{start}, %entry]{sources}"],
            *[f"%over = icmp eq ptr %here, {stop}", "br i1 %over, label %done, label %step", "step:"],
            f"%then = getelementptr i8, ptr %here, i64 {step * WORDS}",
            f"%at = getelementptr i8, ptr {'%then' if backward else '%here'}, i64 0",
            *["%opcode = load i32, ptr %at", f"switch i32 %opcode, label %never [{table}]", *lines],
            *["never:", "unreachable", "done:", "ret i64 0", "}"],
        ]
    )


def _unknown(opcode: Opcode) -> Case:
    """A derivative with no native form is NaN, which trips the alarm if it reaches the gradient."""
    return [], [as_node(np.nan) for _ in opcode[2:]]
