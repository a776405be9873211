"""A graph as fused native code, for arguments of given strides: the passes in a row, and running them."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, Value
from .emit import Emitter
from .frame import BAD_INDEX, FIRST, HIGH, LAST, LOW, PADDING, Frame
from .lower import Lowering
from .machine import machine
from .schedule import FEW, Pass, Sizes, schedule
from .statements import Buffer, Runtime, times
from .threads import share
from .vectorise import c_strides, cost_of, vectorise

CHUNK_WORK = 600_000  # roughly the additions that make it worth waking a thread
MOST_CHUNKS = 64
MOST_STATEMENTS = 1500
REDUCERS: dict[str | None, np.ufunc] = {
    "add": np.add,
    "scatter": np.add,
    "max": np.maximum,
    "min": np.minimum,
}


class TooLong(Exception):
    """The graph would keep LLVM busy for longer than it could save."""


class Kernel:
    """`kernel(*arguments)` gives (status, outputs). Bit k of the status is set if `flags[k]` is false.

    `strides` has an entry for each input, which is None if it comes as a scalar. With `logged`, the kernel
    is one step of a loop, whose outputs replace its first inputs.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        flags: Sequence[Node],
        strides: Sequence[Shape | None],
        logged: int | None = None,
    ) -> None:
        strided = {n for n, given in zip(inputs, strides) if not _in_c_order(n, given)}
        lowered = Lowering(inputs, outputs, flags, strided)
        if len(lowered.statements) > MOST_STATEMENTS:
            raise TooLong
        self.buffers, self.outputs, self.flags = lowered.buffers, lowered.outputs, lowered.flags
        self.inputs = [self.buffers[node] for node in inputs]
        cpu, sizes = machine(), Sizes(list(self.buffers.values()))
        for buffer, given in zip(self.inputs, strides):
            buffer.strides = _marked(buffer, given or (), sizes)
        for buffer in self.buffers.values():
            if buffer.kind == "constant" and buffer.shape:
                buffer.strides = _marked(buffer, buffer.node.value.strides, sizes)
        self.passes = schedule(lowered.statements, sizes)
        vectorise(self.passes, sizes, cpu.vector_bytes)

        self.frame, code = Frame(), cpu.builder()
        emitter = Emitter(code, self.frame, sizes)
        self.results = [b for b in self.outputs if b.kind == "output"]
        arguments = [(b, given is not None) for b, given in zip(self.inputs, strides)]
        functions = [emitter.run(self.passes, arguments + [(b, True) for b in self.results], self.flags)]
        self.chunks = [_chunks(run) for run in self.passes]
        self.is_whole = all(run.host is None for run in self.passes) and max(self.chunks, default=1) == 1
        if logged is not None and all(run.host is None for run in self.passes):
            functions.append(emitter.repeat(self.inputs[: len(outputs)], self.outputs, logged))
        self.module = cpu.link(code, functions)
        self.run = self.module.function("run", 2)
        self.forms = [(b.shape, b.dtype) for b in self.results]
        self.idle: list[Workspace] = []

    def __str__(self) -> str:
        return "\n".join(map(str, self.passes))

    def __call__(self, *arguments: Value) -> tuple[int, list[Value]]:
        results = list(itertools.starmap(np.empty, self.forms))
        bound = (*arguments, *results)
        space = self.take()
        if self.is_whole:
            status = self.run(space.address, id(bound))
        else:
            status, results = space.run_in_steps(bound)
        if status:
            space.words[BAD_INDEX] = 0
        self.idle.append(space)
        return status, [x if x.shape else x[()] for x in results]

    def shortcut(self) -> Callable[..., tuple[int, list[Value]]]:
        """The same call, written out for this kernel's arguments, which halves the time of a small one."""
        if not self.is_whole or len(self.inputs) + len(self.forms) > 64:
            return self
        given = "".join(f"x{k}, " for k in range(len(self.inputs)))
        made = "".join(f"y{k}, " for k in range(len(self.forms)))
        names = {"empty": np.empty, "run": self.run, "take": self.take, "idle": self.idle}
        names |= {f"{part}{k}": x for k, form in enumerate(self.forms) for part, x in zip(("shape", "dtype"), form)}
        lines = [
            f"def call({given}):",
            *[f"y{k} = empty(shape{k}, dtype{k})" for k in range(len(self.forms))],
            f"bound, space = ({given}{made}), take()",
            "status = run(space.pointer, id(bound))",
            f"if status: space.words[{BAD_INDEX}] = 0",
            "idle.append(space)",
            f"return status, [{', '.join(f'y{k}' + '[()]' * (not s) for k, (s, _) in enumerate(self.forms))}]",
        ]
        exec("\n    ".join(lines), names)
        return names.pop("call")  # type: ignore[return-value]

    def take(self) -> Workspace:
        """Memory for one call. Calls from several threads each get their own."""
        try:
            return self.idle.pop()
        except IndexError:
            return Workspace(self)


class Workspace:
    """A frame, and the memory that it points to."""

    def __init__(self, kernel: Kernel) -> None:
        # Not the kernel itself: without a cycle, large buffers are freed as soon as it is dropped.
        self.frame, self.run, self.passes, self.chunks = (
            kernel.frame,
            kernel.run,
            kernel.passes,
            kernel.chunks,
        )
        self.bound, self.outputs, self.buffers = (
            kernel.inputs + kernel.results,
            kernel.outputs,
            kernel.buffers,
        )
        self.memory = _aligned(self.frame.size)
        self.address, self.words = self.memory.ctypes.data, self.memory.view(np.int64)
        self.pointer = ctypes.c_void_p(self.address)
        self.words[LAST], self.words[HIGH] = len(self.passes), 2**62
        for word, number in self.frame.numbers.items():
            self.words[word] = number
        self.arrays: dict[Buffer, Value] = {}
        for buffer in self.buffers.values():
            if buffer.kind == "constant":
                self.arrays[buffer] = buffer.node.value
            if buffer in self.frame.inside:
                view = _view(buffer, self.memory, self.frame.inside[buffer])
                view[...] = self.arrays.setdefault(buffer, view)
            elif buffer in self.frame.outside and buffer.kind in ("own", "tile", "constant"):
                if buffer.kind != "constant":
                    memory = _aligned(buffer.bytes)
                    self.arrays[buffer] = memory if buffer.kind == "tile" else _view(buffer, memory)
                self.words[self.frame.outside[buffer]] = self.arrays[buffer].ctypes.data
        self.shared = {k: Chunks(self, self.passes[k], n) for k, n in enumerate(self.chunks) if n > 1}

    def select(self, first: int, last: int) -> None:
        self.words[FIRST], self.words[LAST] = first, last

    def passes_between(self, first: int, last: int, arguments: int | None = None) -> int:
        self.select(first, last)
        status: int = self.run(self.address, arguments)
        return status

    @np.errstate(all="ignore")
    def run_in_steps(self, bound: tuple[Value, ...]) -> tuple[int, list[Value]]:
        arrays = {**self.arrays, **dict(zip(self.bound, bound))}
        first, arguments = 0, id(bound)
        for k, run in enumerate(self.passes):
            if run.host is None and k not in self.shared:
                continue
            if first < k or arguments:
                self.passes_between(first, k, arguments)
            first, arguments = k + 1, 0
            if run.host is None:
                self.shared[k].run(self, k, arrays)
                continue
            result = arrays[run.host] = host_step(run.host.node, lambda node: self.seen(node, arrays))
            if result is None:
                return 1, []
            if run.host in self.frame.outside:
                arrays[run.host] = result = np.asarray(result, order="C")
                self.words[self.frame.outside[run.host]] = result.__array_interface__["data"][0]
        status = self.passes_between(first, len(self.passes), arguments)
        return status, [arrays[b] if b.kind == "output" else np.array(arrays[b]) for b in self.outputs]

    def seen(self, node: Node, arrays: dict[Buffer, Value]) -> Value:
        """A node's value, as NumPy sees it: a buffer, or a view of one."""
        if node not in self.buffers:
            return node.op.compute(self.seen(node.inputs[0], arrays), **node.settings)
        value = arrays[self.buffers[node]]
        return value[()] if type(value) is np.ndarray and not value.shape else value


def host_step(node: Node, value_of: Callable[[Node], Value]) -> Value:
    """What NumPy makes of a node, or None if that fails or has another shape than when it was traced.

    The caller then runs the function itself, which meets any real error at the user's own line.
    """
    try:
        result = node.op.compute(*map(value_of, node.inputs), **node.settings)
        return result if result.shape == node.shape and result.dtype == node.dtype else None
    except Exception:
        return None


class Chunks:
    """A pass cut into runs of rows, each with its own frame, tiles and totals. The totals add up in order."""

    def __init__(self, space: Workspace, run: Pass, count: int) -> None:
        frame, tiles = space.frame, -(-(run.rows or 0) // run.tile)
        self.memory, width = _aligned_rows(count, frame.size)
        self.frames = self.memory.view(np.int64).reshape(count, -1)
        self.addresses = [self.memory.ctypes.data + k * width for k in range(count)]
        edges = np.arange(count + 1) * tiles // count * run.tile
        patches = {LOW: edges[:-1], HIGH: edges[1:]}
        self.totals, self.kept = [], []
        for s in run.statements:
            buffer, memory, stride = s.buffer, self.memory, width
            if buffer in frame.outside and (s.is_total or buffer.kind == "tile"):
                memory, stride = _aligned_rows(count, buffer.bytes)
                patches[frame.outside[buffer]] = memory.ctypes.data + stride * np.arange(count)
                self.kept.append(memory)
            if s.is_total:
                shape, strides = (count, *buffer.shape), (stride, *(buffer.strides or ()))
                parts = np.ndarray(shape, buffer.dtype, memory, frame.inside.get(buffer, 0), strides)
                self.totals.append((buffer, REDUCERS[s.combine], parts))
        self.words, self.patches = np.array(list(patches)), np.stack(list(patches.values()), 1)

    def run(self, space: Workspace, k: int, arrays: dict[Buffer, Value]) -> None:
        space.select(k, k + 1)
        self.frames[:] = space.words
        self.frames[:, self.words] = self.patches
        share(lambda address: space.run(address, None), self.addresses)
        space.words[BAD_INDEX] = self.frames[:, BAD_INDEX].max()
        for buffer, reducer, parts in self.totals:
            reducer.reduce(parts, axis=0, out=arrays[buffer])


def _chunks(run: Pass) -> int:
    """How many chunks a pass is cut into. Only its size decides, so the thread count can't change a sum."""
    if run.rows is None:
        return 1
    work = sum(
        math.prod(n for n, _ in nest.axes)
        * sum(cost_of(e) for s in nest.statements for e in s.expressions if e.axes)
        for nest in run.nests
    )
    totals = sum(math.prod(s.buffer.shape) for s in run.totals)
    count = min(MOST_CHUNKS, run.rows // run.tile, work // (CHUNK_WORK + 40 * totals))
    count = min(count, max(8, math.isqrt(work // CHUNK_WORK)))
    return 1 << max(count, 1).bit_length() - 1


def _in_c_order(node: Node, strides: Shape | None) -> bool:
    wanted = c_strides(node.shape, node.dtype.itemsize)
    return all(n == 1 or a == b for n, a, b in zip(node.shape, strides or (), wanted))


def _marked(buffer: Buffer, strides: Shape, sizes: Sizes) -> Shape:
    """The given strides, with those that depend on a row count marked as read at run time."""
    itemsize = buffer.dtype.itemsize
    spans = {abs(s) * n: times(abs(s), sizes(n)) for s, n in zip(strides, buffer.shape) if n > 1}
    fixed = c_strides([sizes(n) for n in buffer.shape], itemsize)
    return tuple(
        usual if s == usual or n == 1 else spans.get(s) or (s if abs(s) <= FEW * itemsize else Runtime(s))
        for s, n, usual in zip(strides, buffer.shape, fixed)
    )


def _aligned(size: int) -> Any:
    return _aligned_rows(1, size)[0]


def _aligned_rows(count: int, size: int) -> tuple[Any, int]:
    """Memory for `count` padded blocks that each start a cache line, and the distance between them."""
    width = -(-(size + PADDING) // 64) * 64
    memory = np.zeros(count * width + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: count * width], width


def _view(buffer: Buffer, memory: Any, start: int = 0) -> Any:
    return np.ndarray(buffer.shape, buffer.dtype, memory, start, buffer.strides)
