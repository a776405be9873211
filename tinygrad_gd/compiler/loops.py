"""Pass 5: one loop nest as LLVM IR. Loops that are summed over go innermost, with their sums in registers."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ..ops.arithmetic import ASTYPE, MULTIPLY
from .builder import BOOL, INT, Builder, Register
from .frame import BAD_INDEX, POINTER, SINK, ZERO, Frame
from .schedule import FEW, Nest, Sizes
from .statements import Axis, Bounds, Buffer, Expression, Runtime, Statement, Term, axes_in, times
from .storage import CALL
from .vectorise import c_strides, cost_of, is_contiguous, strides_of

AHEAD = 16  # indices


class Position(NamedTuple):
    """Where one copy of the body is along an axis: at `base + offset`, and the `lanes - 1` after that."""

    base: Register | None
    offset: int
    lanes: int = 1


Point = dict[Axis, Position]


class Tile(NamedTuple):
    start: Register
    end: Register
    is_first: Register


class NestWriter:
    def __init__(self, nest: Nest, tile: Tile | None, code: Builder, frame: Frame, sizes: Sizes) -> None:
        self.nest, self.tile, self.code, self.frame, self.sizes = nest, tile, code, frame, sizes
        self.row = nest.statements[0].row
        self.values: dict[Any, Register] = {}
        self.ends: dict[Axis, Register] = {}  # of the axes on which a step may run past the end
        self.loops: list[tuple[Register, Register, int, Register]] = []  # counter, start, step, end

    def write(self) -> list[str]:
        nest, code = self.nest, self.code
        code.begin()
        order = sorted(nest.axes, key=lambda a: (a in nest.reduced, a == nest.vector, a != self.row))
        positions, depth = [], 0
        for axis in order:
            positions.append(self.open(axis))
            depth = depth if axis in nest.reduced else len(self.loops)
        code.levels.append([])  # one more level, for what follows the loops that are summed over
        points = [dict(zip(order, choice)) for choice in itertools.product(*positions)]
        heads, tails = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
        each, once = list[Any](), list[Any]()
        for statement in nest.statements if len(points) > 1 else ():
            for e in reversed(statement.expressions):  # the copies of each library call go side by side
                for point in points if cost_of(e) == CALL else ():
                    self.value(e, point)
        for statement in nest.statements:
            if statement.reduced:
                once += self.reduce(statement, points, depth, heads)
            elif statement.combine or not self.is_passing(statement):
                each += [(statement, point, self.value(statement.value, point)) for point in points]
        tails[len(self.loops)] += self.stores(each)
        finish = self.stores(once)
        tails[depth] += code.levels[-1] + finish
        return self.assemble(heads, tails)

    def is_passing(self, statement: Statement) -> bool:
        """Is its value used only in this nest, so that it can stay in a register?"""
        buffer = statement.buffer
        wanted = buffer.kind == "output" or buffer.is_flag
        return not wanted and all(reader in self.nest.statements for reader in buffer.readers)

    def open(self, axis: Axis) -> list[Position]:
        """Start the loop over `axis`, unless one step covers it. Gives the position of each copy."""
        code, extent = self.code, self.sizes(axis[0])
        lanes = self.nest.lanes if axis == self.nest.vector else 1
        step = lanes * self.nest.copies.get(axis, 1)
        if axis == self.row and self.tile:
            start, end, varies = self.tile.start, self.tile.end, True
        else:
            start, end, varies = code.literal(0), self.frame.number(code, extent), type(extent) is Runtime
        if not varies and extent <= step:
            return [Position(None, k, lanes) for k in range(0, extent, lanes)]
        if step > 1 and (varies or extent % step):
            self.ends[axis] = end
        counter = Register(code.fresh("%i"), INT, 1, len(self.loops) + 1)
        self.loops.append((counter, start, step, end))
        code.levels.append([])
        positions = [Position(counter, k, lanes) for k in range(0, step, lanes)]
        return positions if lanes > 1 else [self.clamped(axis, position) for position in positions]

    def clamped(self, axis: Axis, position: Position) -> Position:
        """A position past the end repeats the last one, which does no harm."""
        code = self.code
        if position.base is None:
            return Position(None, min(position.offset, axis[0] - 1))
        if axis not in self.ends or not position.offset:
            return Position(position.base, position.offset)
        last, wanted = code.arithmetic("sub", self.ends[axis], code.literal(1)), self.coordinate(position)
        return Position(code.select(code.compare("<", wanted, last), wanted, last), 0)

    def coordinate(self, position: Position) -> Register:
        offset = self.code.literal(position.offset)
        if position.base is None:
            return offset
        return self.code.arithmetic("add", position.base, offset) if position.offset else position.base

    def lane_points(self, point: Point) -> list[Point]:
        axis: Any = self.nest.vector
        base, offset, lanes = point[axis]
        return [{**point, axis: self.clamped(axis, Position(base, offset + k))} for k in range(lanes)]

    def mask(self, point: Point) -> Register | None:
        """The lanes that are not past the end, or None if that is all of them."""
        code, axis = self.code, self.nest.vector
        if axis is None or point[axis].lanes == 1:
            return None
        base, offset, lanes = point[axis]
        if base is None:
            valid = [offset + k < axis[0] for k in range(lanes)]
            return None if all(valid) else code.literals(valid, BOOL)
        if axis not in self.ends:
            return None
        left = code.arithmetic("sub", self.ends[axis], base)
        return code.compare(">", left, code.literals(range(offset, offset + lanes), INT))

    def value(self, e: Any, point: Point) -> Register:
        key = (e, *[position for axis, position in point.items() if axis in e.axes])
        if key not in self.values:
            self.values[key] = self.compute(e, point)
        return self.values[key]

    def compute(self, e: Any, point: Point) -> Register:
        code = self.code
        if e.kind == "literal":
            return code.literal(e.value, e.dtype)
        if e.kind == "load":
            return self.load(e, point)
        if e.kind == "inside":
            return self.inside(e.bounds, point)
        operands = [self.value(operand, point) for operand in e.operands]
        if e.kind == "checked":
            return self.checked(operands[0], e.value)
        return code.cast(operands[0], e.dtype) if e.kind is ASTYPE else e.kind.native(code, *operands)

    def checked(self, index: Register, length: int) -> Register:
        """An index that is safe to use. One that is out of range leaves a mark in the frame."""
        code, zero, limit = self.code, self.code.literal(0), self.frame.number(self.code, self.sizes(length))
        index = code.select(code.compare("<", index, zero), code.arithmetic("add", index, limit), index)
        fine = code.compare("<", index, limit, unsigned=True)
        if index.lanes == 1:  # a vector of indices is never used to address memory
            mark = code.select(fine, code.offset(POINTER, 8 * SINK), code.offset(POINTER, 8 * BAD_INDEX))
            code.levels[mark.level].append(code.store(mark, code.literal(1)))
        return code.select(fine, index, zero)

    def term(self, term: Term, point: Point) -> Register:
        code, (offset, step, atom) = self.code, term
        start = self.frame.number(code, _offset(offset), "offset")
        if atom is None:
            return start
        if type(atom) is tuple:
            x = self.coordinate(point[atom])
            if point[atom].lanes > 1:
                x = code.arithmetic("add", x, code.literals(range(point[atom].lanes), INT))
        else:
            x = self.value(atom, point)
        x = x if step == 1 else code.arithmetic("mul", x, code.literal(step))
        return code.arithmetic("add", x, start) if offset else x

    def inside(self, bounds: Bounds, point: Point) -> Register:
        """Do the bounds hold? If they vary along the vector axis, lanes past its end are outside too.

        Those along the vector axis come to one interval, worked out beforehand: joining masks is slow.
        """
        code, axis = self.code, self.nest.vector
        wide = axis is not None and point[axis].lanes > 1 and axis in axes_in(term for term, _ in bounds)
        along = [bound for bound in bounds if wide and bound[0][1:] == (1, axis)]
        result = code.literal(True, BOOL)
        for term, length in [bound for bound in bounds if bound not in along]:
            limit = self.frame.number(code, self.sizes(length))
            result = code.arithmetic(
                "and", result, code.compare("<", self.term(term, point), limit, unsigned=True)
            )
        if axis is None or not along:
            mask = self.mask(point) if wide else None
            return result if mask is None else code.arithmetic("and", result, mask)
        low = max(0, *[-offset for (offset, _, _), _ in along])
        high = min(axis[0], *[length - offset for (offset, _, _), length in along])
        width = self.frame.number(code, Runtime(max(high - low, 0)), "width")
        if result.lanes == 1:
            width = code.select(result, width, code.literal(0))
        test = code.compare("<", self.term((-low, 1, axis), point), width, unsigned=True)
        return test if result.lanes == 1 else code.arithmetic("and", result, test)

    def address(self, access: Expression, point: Point, level: int = 0) -> Register:
        """The address of the first lane, for use no further out than `level`."""
        code, buffer = self.code, access.buffer
        fixed, moves = 0, list[Register]()

        def move(x: Register, by: int) -> None:
            moves.append(code.arithmetic("mul", x, self.frame.number(code, by, "stride")))

        for k, ((offset, step, atom), stride) in enumerate(zip(access.index, strides_of(access, self.sizes))):
            if buffer.kind == "tile" and k == buffer.row_dim and self.tile:
                move(code.negate(self.tile.start), stride)
            shifts = [times(_offset(offset), stride)] if offset else []
            if type(atom) is tuple:
                base, ahead, _ = point[atom]
                shifts += [times(ahead * step, stride)] if ahead else []
                if base is not None:
                    move(base, times(step, stride))
            elif atom is not None:
                move(self.value(atom, point), times(step, stride))
                if (
                    k == 0
                    and buffer.kind in ("input", "constant")
                    and type(self.sizes(buffer.shape[0])) is Runtime
                ):
                    self.prefetch(buffer, stride, atom.operands[0], point)
            moves += [self.frame.number(code, n, "offset") for n in shifts if type(n) is Runtime]
            fixed += sum(n for n in shifts if type(n) is not Runtime)
        pointer = self.frame.address(code, buffer)
        for amount in sorted(moves, key=lambda register: register.level):
            pointer = code.offset(pointer, amount)
        pointer = code.offset(pointer, fixed)
        return pointer._replace(level=max(level, pointer.level))

    def prefetch(self, buffer: Buffer, stride: int, index: Expression, point: Point) -> None:
        """Rows that an array of indices picks are scattered, so ask for those that it will pick soon."""
        code, table = self.code, index.buffer
        if (
            index.kind != "load"
            or index.bounds
            or table.kind not in ("input", "constant")
            or index.dtype == BOOL
        ):
            return
        whole = c_strides([self.sizes(n) for n in table.shape], index.dtype.itemsize)
        if table.strides != whole or self.frame.prefetches.setdefault((buffer, index), self) is not self:
            return
        size = self.frame.number(code, Runtime(table.bytes - index.dtype.itemsize), "last")
        last = code.offset(self.frame.address(code, table), size)
        soon = code.offset(self.address(index, point), AHEAD * index.dtype.itemsize)
        fits = code.emit(f"icmp ult {soon}, {last.name}", BOOL, 1, soon, last)
        row = code.cast(code.load(code.select(fits, soon, last), index.dtype), INT)
        start = code.arithmetic("mul", row, self.frame.number(code, stride, "stride"))
        width = min(buffer.bytes // buffer.shape[0], 512)
        for k in sorted({*range(0, width, 64), width - buffer.dtype.itemsize}):
            code.prefetch(code.offset(code.offset(self.frame.address(code, buffer), start), k))

    def load(self, e: Expression, point: Point) -> Register:
        if e.buffer.writers and e.buffer.writers[0] in self.nest.statements:
            return self.value(e.buffer.writers[0].value, point)
        return self.frame.in_registers.get(e.buffer) or self.fetch(e, point)

    def fetch(self, e: Expression, point: Point, level: int = 0) -> Register:
        code, axis = self.code, self.nest.vector
        if axis not in e.axes or point[axis].lanes == 1:
            pointer = self.address(e, point, level)
            if e.bounds:
                pointer = code.select(self.inside(e.bounds, point), pointer, code.offset(POINTER, 8 * ZERO))
            return code.load(pointer, e.dtype)
        if axis not in axes_in(e.index):  # only the bounds vary, so test the index itself
            own = tuple((term, n) for term, n in zip(e.index, e.shape) if term[2] is not None)
            return self.fetch(
                Expression("load", e.dtype, buffer=e.buffer, shape=e.shape, index=e.index, bounds=own), point
            )
        mask = self.mask(point)
        if e.buffer.kind in ("own", "tile") and not e.bounds:
            mask = None  # our own buffers are padded
        if e.bounds:
            inside = self.inside(e.bounds, point)
            covers = inside.lanes > 1
            mask = inside if covers or mask is None else code.arithmetic("and", mask, inside)
        if is_contiguous(e, axis, self.sizes) and (mask is None or e.dtype.itemsize >= 4):
            return code.load(self.address(e, point, level), e.dtype, point[axis].lanes, mask)
        return code.pack([self.fetch(e, lane, level) for lane in self.lane_points(point)])

    def reduce(self, s: Statement, points: list[Point], depth: int, heads: dict[int, list[str]]) -> list[Any]:
        """Each copy of the body has a sum of its own. Those for one entry are added after the loops."""
        code, nest = self.code, self.nest
        neutral = code.literal(_neutral(s.combine, s.buffer.dtype), s.buffer.dtype)
        entries: dict[Any, tuple[Point, Register]] = {}
        for point in points:
            value: Any = s.value
            if s.combine == "add" and value.kind is MULTIPLY:  # may fuse with the addition
                a, b = (self.value(operand, point) for operand in value.operands)
                term = code.arithmetic("mul", a, b, " contract")
            else:
                term = self.value(value, point)
            term = code.splat(term, nest.lanes)
            if nest.vector in s.reduced and (mask := self.mask(point)):
                term = code.select(mask, term, neutral)
            sums = [code.splat(neutral, nest.lanes)]
            sums += [term._replace(name=code.fresh(), level=k + 1) for k in range(depth, len(self.loops))]
            total = code.combine(s.combine, sums[-1], term) if len(sums) > 1 else term
            for before, now in itertools.pairwise(sums):
                label = self.loops[now.level - 1][0].name
                ways = f"[{before.name}, {label}.before], [{total.name}, {label}.next]"
                heads[now.level].append(f"{now.name} = phi {now.type} {ways}")
            total = total._replace(level=len(self.loops) + 1)  # what follows goes after the loops
            entry = tuple(position for axis, position in point.items() if axis not in s.reduced)
            entries[entry] = (
                point,
                code.combine(s.combine, entries[entry][1], total) if entry in entries else total,
            )
        results = []
        for point, total in entries.values():
            while nest.vector in s.reduced and total.lanes > 1:
                half = total.lanes // 2
                total = code.combine(s.combine, *[code.shuffle(total, range(k, k + half)) for k in (0, half)])
            if s.is_total and self.tile:
                total = code.combine(
                    s.combine, code.select(self.tile.is_first, neutral, self.old(s, point)), total
                )
            results.append((s, point, total))
        return results

    def old(self, s: Statement, point: Point) -> Register:
        """What the target holds now. The read stays beside the write, since earlier steps change it."""
        return self.fetch(s.target, point, len(self.loops) + bool(s.reduced))

    def stores(self, writes: list[Any]) -> list[str]:
        """Masked stores are slow, so they are kept for the last step."""
        code, axis = self.code, self.nest.vector
        always, whole, partial, last = list[str](), list[str](), list[str](), None
        for s, point, x in writes:
            if s.combine == "scatter":
                x = code.combine("add", self.old(s, point), x)
            if axis is None or axis not in s.target.axes:
                always.append(code.store(self.address(s.target, point), x))
                if self.tile is None and s.buffer.bytes == x.dtype.itemsize and s.combine != "scatter":
                    self.frame.in_registers[s.buffer] = x._replace(level=0)
                continue
            x, mask = code.splat(x, self.nest.lanes), self.mask(point)
            valid = x.lanes if point[axis].base else min(x.lanes, axis[0] - point[axis].offset)
            if not is_contiguous(s.target, axis, self.sizes):
                for k, lane in enumerate(self.lane_points(point)[:valid]):
                    pointer = self.address(s.target, lane)
                    if mask and point[axis].base:
                        pointer = code.select(code.lane(mask, k), pointer, code.offset(POINTER, 8 * SINK))
                    always.append(code.store(pointer, code.lane(x, k)))
            elif mask and point[axis].base:
                pointer, last = self.address(s.target, point), point[axis].base
                whole.append(code.store(pointer, x))
                partial.append(code.store(pointer, x, mask))
            else:
                always.append(
                    code.store(self.address(s.target, point), code.shuffle(x, range(valid)) if mask else x)
                )
        if last is None or axis is None:
            return always
        step = code.literal(self.nest.lanes * self.nest.copies.get(axis, 1))
        fits, label = code.compare(">=", code.arithmetic("sub", self.ends[axis], last), step), code.fresh("s")
        return [
            *always,
            f"br {fits}, label %{label}.whole, label %{label}.part",
            *[f"{label}.whole:", *whole, f"br label %{label}.done"],
            *[f"{label}.part:", *partial, f"br label %{label}.done"],
            f"{label}.done:",
        ]

    def assemble(self, heads: dict[int, list[str]], tails: dict[int, list[str]]) -> list[str]:
        levels, depth = self.code.levels, len(self.loops)
        lines: list[str] = []
        for level in range(depth, -1, -1):
            lines = [*levels[level], *lines, *tails[level]]
            if level:
                counter, start, step, end = self.loops[level - 1]
                lines = loop(counter.name, start.name, str(step), end.name, [*heads[level], *lines])
        return lines


def loop(counter: str, start: str, step: str, end: str, body: list[str]) -> list[str]:
    """A loop that runs at least once."""
    label = counter[1:]
    return [
        *[f"br label {counter}.before", f"{label}.before:", f"br label {counter}.body", f"{label}.body:"],
        f"{counter} = phi i64 [{start}, {counter}.before], [{counter}.then, {counter}.next]",
        *body,
        *[f"br label {counter}.next", f"{label}.next:", f"{counter}.then = add nsw i64 {counter}, {step}"],
        f"{counter}.more = icmp slt i64 {counter}.then, {end}",
        *[f"br i1 {counter}.more, label {counter}.body, label {counter}.end", f"{label}.end:"],
    ]


def _offset(n: int) -> int:
    return Runtime(n) if abs(n) > FEW else n


def _neutral(combine: str | None, dtype: np.dtype[Any]) -> Any:
    if combine == "add":
        return 0
    if dtype.kind == "b":
        return combine == "min"
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if combine == "max" else high
