"""Pass 6: the kernel's functions as LLVM IR, around its loop nests."""

from __future__ import annotations

from collections.abc import Sequence

from .builder import BOOL, INT, Builder, Register
from .frame import BAD_INDEX, FIRST, HIGH, LAST, LOW, POINTER, Frame
from .loops import NestWriter, Tile, loop
from .schedule import Pass, Sizes
from .statements import Buffer

# The first field of a NumPy array is the address of its data; that of a float or NumPy scalar is its value.
FIRST_FIELD = object.__basicsize__
FIRST_ITEM = tuple.__basicsize__


class Emitter:
    def __init__(self, code: Builder, frame: Frame, sizes: Sizes) -> None:
        self.code, self.frame, self.sizes = code, frame, sizes

    def run(
        self, passes: Sequence[Pass], arguments: Sequence[tuple[Buffer, bool]], flags: Sequence[Buffer]
    ) -> str:
        """`run(frame, arguments)` runs the passes from FIRST to LAST, and gives a bit for each false flag.

        `arguments` is a Python tuple or null. Each entry pairs a buffer with whether it comes as an array.
        """
        code, frame = self.code, self.frame
        lines = ["%given = icmp ne ptr %arguments, null", *_when("%given", "bind", self.bind(arguments))]
        for k, run in enumerate(passes):
            if run.host is None:
                code.begin()
                started = code.compare("<=", frame.read(code, FIRST), code.literal(k))
                wanted = code.arithmetic(
                    "and", started, code.compare(">", frame.read(code, LAST), code.literal(k))
                )
                lines += [*code.levels[0], *_when(wanted.name, f"pass{k}", self.one_pass(run))]
        code.begin()
        status = frame.read(code, BAD_INDEX)
        for bit, flag in enumerate(flags):
            holds = code.load(frame.address(code, flag), BOOL)
            status = code.arithmetic(
                "or", status, code.select(holds, code.literal(0), code.literal(1 << bit))
            )
        return _function("i64 @run(ptr %frame, ptr %arguments)", [*lines, *code.levels[0], f"ret {status}"])

    def bind(self, arguments: Sequence[tuple[Buffer, bool]]) -> list[str]:
        code = self.code
        code.begin()
        stores = []
        for k, (buffer, is_array) in enumerate(arguments):
            item = code.load(code.offset(Register("%arguments", None), FIRST_ITEM + 8 * k), None)
            field = code.offset(item, FIRST_FIELD)
            self.frame.place(buffer)
            word = code.offset(POINTER, 8 * self.frame.outside[buffer])
            stores.append(code.store(word, code.load(field, None) if is_array else field))
        return code.levels[0] + stores

    def one_pass(self, run: Pass) -> list[str]:
        code, frame = self.code, self.frame
        code.begin()
        frame.in_registers.clear()
        clears = [self.clear(s.buffer) for s in run.statements if s.combine == "scatter"]
        if run.rows is None:
            return [*code.levels[0], *clears, *self.nests(run, None)]
        low, size = frame.read(code, LOW), frame.number(code, run.tile, "tile")
        rows, high = frame.number(code, self.sizes(run.rows)), frame.read(code, HIGH)
        high = code.select(code.compare("<", high, rows), high, rows)
        start = Register(code.fresh("%tile"), INT, 1, 1)
        code.levels.append([])
        end = code.arithmetic("add", start, size)
        end = code.select(code.compare("<", end, high), end, high)
        tile = Tile(*[x._replace(level=0) for x in (start, end, code.compare("==", start, low))])
        before, each = code.levels
        return [
            *before,
            *clears,
            *loop(start.name, low.name, size.name, high.name, each + self.nests(run, tile)),
        ]

    def nests(self, run: Pass, tile: Tile | None) -> list[str]:
        writers = [NestWriter(nest, tile, self.code, self.frame, self.sizes) for nest in run.nests]
        return [line for writer in writers for line in writer.write()]

    def clear(self, buffer: Buffer) -> str:
        code = self.code
        code.declarations["memset"] = "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"
        size = self.frame.number(code, buffer.bytes, "bytes")
        return f"call void @llvm.memset.p0.i64({self.frame.address(code, buffer)}, i8 0, {size}, i1 0)"

    def repeat(self, state: Sequence[Buffer], results: Sequence[Buffer], logged: int) -> str:
        """`repeat(frame, steps, every, logs)` runs step after step, and gives the number that it finished.

        After each, the results become the state. After every `every`-th, the first `logged` of them are
        copied to the addresses in `logs`, which move on.
        """
        code, frame = self.code, self.frame
        code.declarations["memcpy"] = "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"

        def copy(target: Register, source: Buffer) -> str:
            size = frame.number(code, source.bytes, "bytes")
            return f"call void @llvm.memcpy.p0.p0.i64({target}, {frame.address(code, source)}, {size}, i1 0)"

        code.begin()
        commits = [copy(frame.address(code, old), new) for old, new in zip(state, results)]
        commits = code.levels[0] + commits
        code.begin()
        logs = ["store i64 %every, ptr %countdown"]
        for k, buffer in enumerate(results[:logged]):
            word = code.offset(Register("%logs", None), 8 * k)
            end = code.load(word, None)
            logs += [
                copy(end, buffer),
                code.store(word, code.offset(end, frame.number(code, buffer.bytes, "bytes"))),
            ]
        body = [
            "%status = call i64 @run(ptr %frame, ptr null)",
            "%failed = icmp ne i64 %status, 0",
            *["br i1 %failed, label %stop, label %commit", "stop:", "ret i64 %step", "commit:", *commits],
            *[
                "%left = load i64, ptr %countdown",
                "%less = sub i64 %left, 1",
                "store i64 %less, ptr %countdown",
            ],
            *["%due = icmp eq i64 %less, 0", *_when("%due", "log", code.levels[0] + logs)],
        ]
        lines = [
            "%countdown = alloca i64",
            logs[0],
            *loop("%step", "0", "1", "%steps", body),
            "ret i64 %steps",
        ]
        return _function("i64 @repeat(ptr %frame, i64 %steps, i64 %every, ptr %logs)", lines)


def _when(condition: str, label: str, body: list[str]) -> list[str]:
    start = f"br i1 {condition}, label %{label}, label %{label}.over"
    return [start, f"{label}:", *body, f"br label %{label}.over", f"{label}.over:"]


def _function(signature: str, lines: list[str]) -> str:
    return "\n".join([f"define {signature} nounwind alignstack(64) {{", *lines, "}"])
