"""Writes LLVM IR as text. An op's `native` form is handed a `Builder`.

Each instruction is written once, in the outermost loop that has all its operands. So the text needs no
optimising, and LLVM only has to choose instructions and registers.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

BOOL, INT = np.dtype(bool), np.dtype(np.int64)
_PREDICATES = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


class Unsupported(Exception):
    """An op's native form does not cover this dtype, so NumPy computes it."""


class Register(NamedTuple):
    name: str
    dtype: Any  # None for a pointer
    lanes: int = 1
    level: int = 0  # how many loops it is inside

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{type_of(self.dtype, self.lanes)} {self.name}"


_TYPES: dict[Any, str] = {None: "ptr", BOOL: "i1", np.dtype("f8"): "double", np.dtype("f4"): "float"}
_TYPES.update({np.dtype(f"{sign}{n}"): f"i{8 * n}" for sign in "iu" for n in (1, 2, 4, 8)})


def type_of(dtype: Any, lanes: int = 1) -> str:
    return _TYPES[dtype] if lanes == 1 else f"<{lanes} x {_TYPES[dtype]}>"


def suffix(dtype: Any, lanes: int) -> str:
    """How the name of an intrinsic spells a type."""
    return f"{f'v{lanes}' if lanes > 1 else ''}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


class Builder:
    def __init__(self, vector_routine: Any = None) -> None:
        self.vector_routine = vector_routine  # (name, arity, dtype, lanes) -> a symbol, or None
        self.declarations: dict[str, str] = {}
        self.symbols: set[str] = set()  # the library functions that the code calls
        self.count = 0
        self.begin()

    def begin(self) -> None:
        """Start a stretch of code that shares nothing with the last."""
        self.levels: list[list[str]] = [[]]
        self.written: dict[str, Register] = {}

    def fresh(self, prefix: str = "%v") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def emit(self, text: str, dtype: Any, lanes: int, *operands: Register) -> Register:
        result = self.written.get(text)
        if result is None:
            level = max([operand.level for operand in operands], default=0)
            result = self.written[text] = Register(self.fresh(), dtype, lanes, level)
            self.levels[level].append(f"{result.name} = {text}")
        return result

    def literal(self, value: Any, dtype: Any = INT) -> Register:
        if dtype.kind == "f":
            return Register("0x" + struct.pack(">d", dtype.type(value)).hex(), dtype)
        return Register(str(int(bool(value) if dtype == BOOL else value)), dtype)

    def literals(self, values: Sequence[Any], dtype: Any) -> Register:
        return Register(f"<{', '.join(str(self.literal(v, dtype)) for v in values)}>", dtype, len(values))

    def splat(self, x: Register, lanes: int) -> Register:
        if x.lanes == lanes:
            return x
        if not x.name.startswith("%"):
            return Register(f"splat ({x})", x.dtype, lanes)
        return self.shuffle(self.insert(Register("poison", x.dtype, lanes), x, 0), [0] * lanes)

    def insert(self, vector: Register, x: Register, lane: int) -> Register:
        return self.emit(f"insertelement {vector}, {x}, i32 {lane}", x.dtype, vector.lanes, vector, x)

    def lane(self, x: Register, lane: int) -> Register:
        return x if x.lanes == 1 else self.emit(f"extractelement {x}, i32 {lane}", x.dtype, 1, x)

    def shuffle(self, x: Register, lanes: Sequence[int]) -> Register:
        if len(lanes) == 1:
            return self.lane(x, lanes[0])
        order = self.literals(lanes, np.dtype("i4"))
        return self.emit(f"shufflevector {x}, {x.type} poison, {order}", x.dtype, len(lanes), x)

    def pack(self, parts: Sequence[Register]) -> Register:
        vector = Register("poison", parts[0].dtype, len(parts))
        for k, part in enumerate(parts):
            vector = self.insert(vector, part, k)
        return vector

    def _alike(self, *values: Register) -> list[Register]:
        lanes = max(value.lanes for value in values)
        return [self.splat(value, lanes) for value in values]

    def arithmetic(self, name: str, a: Register, b: Register, flags: str = "") -> Register:
        """One of add, sub, mul, div, and, or, xor."""
        a, b = self._alike(a, b)
        if a.dtype.kind == "f":
            name = f"f{name}{flags}"
        elif a.dtype == BOOL:
            name = {"add": "or", "mul": "and"}.get(name, name)
        return self.emit(f"{name} {a}, {b.name}", a.dtype, a.lanes, a, b)

    def negate(self, x: Register) -> Register:
        if x.dtype.kind != "f":
            return self.arithmetic("sub", self.literal(0, x.dtype), x)
        return self.emit(f"fneg {x}", x.dtype, x.lanes, x)

    def compare(self, symbol: str, a: Register, b: Register, unsigned: bool = False) -> Register:
        a, b = self._alike(a, b)
        name = _PREDICATES[symbol]
        if a.dtype.kind == "f":
            test = f"fcmp {'u' if name == 'ne' else 'o'}{name}"
        else:
            sign = "" if name in ("eq", "ne") else "u" if unsigned or a.dtype.kind != "i" else "s"
            test = f"icmp {sign}{name}"
        return self.emit(f"{test} {a}, {b.name}", BOOL, a.lanes, a, b)

    def select(self, condition: Register, a: Register, b: Register) -> Register:
        condition, a, b = self._alike(condition, a, b)
        return self.emit(f"select {condition}, {a}, {b}", a.dtype, a.lanes, condition, a, b)

    def combine(self, how: str | None, a: Register, b: Register) -> Register:
        """One step of a reduction. The extremes keep NaN."""
        if how in ("add", "scatter") or a.dtype == BOOL:
            return self.arithmetic("mul" if how == "min" else "add", a, b, " contract")
        wins = self.compare(">" if how == "max" else "<", b, a)
        return self.select(self.arithmetic("or", wins, self.compare("!=", b, b)), b, a)

    def cast(self, x: Register, dtype: Any) -> Register:
        source = x.dtype
        if source == dtype:
            return x
        if dtype == BOOL:
            return self.compare("!=", x, self.literal(0, source))
        wider = dtype.itemsize > source.itemsize or source == BOOL
        if source.kind == "f" and dtype.kind != "f":  # NaN has no integer, but must not poison the code
            whole = self.emit(f"fptosi {x} to {type_of(INT, x.lanes)}", INT, x.lanes, x)
            return self.cast(self.emit(f"freeze {whole}", INT, x.lanes, whole), dtype)
        if source.kind == "f":
            name = "fpext" if wider else "fptrunc"
        elif dtype.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        elif wider:
            name = "sext" if source.kind == "i" else "zext"
        else:
            name = "trunc" if dtype.itemsize < source.itemsize else "bitcast"
        return self.emit(f"{name} {x} to {type_of(dtype, x.lanes)}", dtype, x.lanes, x)

    def invoke(self, symbol: str, dtype: Any, lanes: int, *values: Register, pure: bool = False) -> Register:
        result = type_of(dtype, lanes)
        notes = " nounwind memory(none)" if pure else ""
        self.declarations[symbol] = f"declare {result} @{symbol}({', '.join(v.type for v in values)}){notes}"
        return self.emit(f"call {result} @{symbol}({', '.join(map(str, values))})", dtype, lanes, *values)

    def intrinsic(self, name: str, x: Register) -> Register:
        """An instruction that LLVM knows, such as sqrt, fabs or floor."""
        if x.dtype.kind != "f":
            raise Unsupported
        return self.invoke(f"llvm.{name}.{suffix(x.dtype, x.lanes)}", x.dtype, x.lanes, x)

    def call(self, name: str, *values: Register) -> Register:
        """A function of the C maths library: its vector form if there is one, else lane by lane."""
        operands = self._alike(*values)
        dtype, lanes = operands[0].dtype, operands[0].lanes
        if dtype.kind != "f":
            raise Unsupported
        symbol = name + "f" * (dtype.itemsize == 4)
        if lanes > 1:
            vector = self.vector_routine and self.vector_routine(symbol, len(values), dtype.itemsize, lanes)
            if not vector:
                return self.pack(
                    [self.call(name, *[self.lane(x, k) for x in operands]) for k in range(lanes)]
                )
            symbol = vector
        self.symbols.add(symbol)
        return self.invoke(symbol, dtype, lanes, *operands, pure=True)

    def offset(self, pointer: Register, by: Register | int) -> Register:
        """`pointer` moved on by a number of bytes."""
        if isinstance(by, int):
            return self.offset(pointer, self.literal(by)) if by else pointer
        return self.emit(f"getelementptr i8, {pointer}, {by}", None, 1, pointer, by)

    def load(self, pointer: Register, dtype: Any, lanes: int = 1, mask: Register | None = None) -> Register:
        if dtype is not None and dtype == BOOL:  # a byte in memory
            return self.cast(self.load(pointer, np.dtype("u1"), lanes, mask), BOOL)
        if mask is None:
            return self.emit(f"load {type_of(dtype, lanes)}, {pointer}, align 1", dtype, lanes, pointer)
        rest = (
            self.literal(1, np.dtype("i4")),
            self.splat(mask, lanes),
            self.splat(self.literal(0, dtype), lanes),
        )
        return self.invoke(f"llvm.masked.load.{suffix(dtype, lanes)}.p0", dtype, lanes, pointer, *rest)

    def prefetch(self, pointer: Register) -> None:
        self.declarations["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        text = f"call void @llvm.prefetch.p0({pointer}, i32 0, i32 3, i32 1)"
        if text not in self.written:
            self.written[text] = pointer
            self.levels[pointer.level].append(text)

    def store(self, pointer: Register, x: Register, mask: Register | None = None) -> str:
        """The text of a store. Unlike other instructions it has an effect, so the caller places it."""
        x = self.cast(x, np.dtype("u1")) if x.dtype is not None and x.dtype == BOOL else x
        if mask is None:
            return f"store {x}, {pointer}, align 1"
        symbol = f"llvm.masked.store.{suffix(x.dtype, x.lanes)}.p0"
        self.declarations[symbol] = f"declare void @{symbol}({x.type}, ptr, i32, {mask.type})"
        return f"call void @{symbol}({x}, {pointer}, i32 1, {mask})"
