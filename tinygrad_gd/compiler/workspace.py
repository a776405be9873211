"""The memory for one call of a kernel, and the order in which native code, threads and NumPy take turns."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.trace import GUARD
from .frame import FIRST, HIGH, LAST, LOW, PADDING, Frame
from .schedule import Pass
from .statements import Buffer, Statement
from .threads import COMBINERS, FIELDS, crew
from .vectorise import cost_of

CHUNK_WORK = 100_000  # roughly the additions that make a chunk worth handing to another thread
MOST_CHUNKS = 64


def chunk_count(run: Pass) -> int:
    """How many chunks a pass is cut into. Only its size decides, so the thread count can't change a sum."""
    if run.rows is None or any(_kind(s) not in COMBINERS for s in run.totals):
        return 1
    work = 0
    for nest in run.nests:
        body = {e for s in nest.statements for e in s.expressions if e.axes}
        work += math.prod(n for n, _ in nest.axes) * (1 + sum(map(cost_of, body)))
    shares = work // (CHUNK_WORK + 120 * sum(math.prod(s.buffer.shape) for s in run.totals))
    count = min(MOST_CHUNKS, run.rows // run.tile, shares, max(8, math.isqrt(shares)))
    return 1 << max(count, 1).bit_length() - 1


def _kind(total: Statement) -> tuple[Any, Any]:
    return "add" if total.combine == "scatter" else total.combine, total.buffer.dtype


class Workspace:
    """A frame, and the memory that it points to. Each stage is native code, then a step of NumPy's."""

    def __init__(
        self,
        frame: Frame,
        run: Any,
        passes: Sequence[Pass],
        chunks: Sequence[int],
        bound: Sequence[Buffer],
        outputs: Sequence[Buffer],
        buffers: dict[Node, Buffer],
    ) -> None:
        self.frame, self.run, self.bound, self.outputs, self.buffers = frame, run, bound, outputs, buffers
        self.kept: list[Any] = []  # what native code holds the addresses of
        self.memory = self.allocate(frame.size)[0]
        self.address, self.words = self.memory.ctypes.data, self.memory.view(np.int64)
        self.pointer = ctypes.c_void_p(self.address)
        self.words[LAST], self.words[HIGH] = len(passes), 2**62
        for word, number in frame.numbers.items():
            self.words[word] = number
        self.arrays = {b: b.node.value for b in buffers.values() if b.kind == "constant"}
        for buffer in buffers.values():
            if buffer in frame.inside:
                view = _view(buffer, self.memory, frame.inside[buffer])
                view[...] = self.arrays.setdefault(buffer, view)
            elif buffer in frame.outside and buffer.kind in ("own", "tile", "constant"):
                memory = buffer.node.value if buffer.kind == "constant" else self.allocate(buffer.bytes)[0]
                self.words[frame.outside[buffer]] = memory.ctypes.data
                if buffer.kind == "own":
                    self.arrays[buffer] = _view(buffer, memory)
        hosts = [k for k, step in enumerate(passes) if step.host]
        self.stages = [
            (self.stage(passes, chunks, start + 1, stop), passes[stop].host if stop < len(passes) else None)
            for start, stop in zip([-1, *hosts], [*hosts, len(passes)])
        ]

    def allocate(self, size: int, count: int = 1) -> tuple[Any, int]:
        """`count` padded blocks that each start a cache line, and the distance between them."""
        width = -(-(size + PADDING) // 64) * 64
        memory = np.zeros(count * width + 64, np.uint8)
        self.kept.append(memory)
        return memory[-memory.ctypes.data % 64 :][: count * width], width

    def table(self, rows: Any) -> int:
        self.kept.append(np.array(rows, np.int64))
        return int(self.kept[-1].ctypes.data)

    def stage(
        self, passes: Sequence[Pass], chunks: Sequence[int], start: int, stop: int
    ) -> Callable[[int], int]:
        """A function of the arguments' address that runs these passes, and gives the status."""
        shared = [k for k in range(start, stop) if chunks[k] > 1]
        run, words, pointer = self.run, self.words, self.pointer

        def alone(arguments: int) -> int:
            words[FIRST], words[LAST] = start, stop
            return run(pointer, arguments)  # type: ignore[no-any-return]

        if not shared:
            return alone
        common = {"RUN": ctypes.cast(run, ctypes.c_void_p).value, "FRAME": self.address, "COUNT": 1}
        plans = []
        for first, k in zip([start, *[k + 1 for k in shared]], [*shared, stop]):
            plans.append({"START": first, "STOP": k})
            if k < stop:
                plans.append({"START": k, "STOP": k + 1, **self.cut(passes[k], chunks[k])})
        address = self.table([[(common | plan).get(name, 0) for name in FIELDS] for plan in plans])
        return lambda arguments: crew().run(address, len(plans), arguments)

    def cut(self, run: Pass, count: int) -> dict[str, int]:
        """Give each chunk of a pass its rows, and a frame, tiles and totals of its own."""
        frame, tiles = self.frame, -(-(run.rows or 0) // run.tile)
        frames, width = self.allocate(frame.size, count)
        edges = np.arange(count + 1) * tiles // count * run.tile
        patches, totals = {LOW: edges[:-1], HIGH: edges[1:]}, []
        for s in run.statements:
            buffer = s.buffer
            if buffer in frame.outside and (s.is_total or buffer.kind == "tile"):
                memory, step = self.allocate(buffer.bytes, count)
                patches[frame.outside[buffer]] = memory.ctypes.data + step * np.arange(count)
                places = [self.address + 8 * frame.outside[buffer], memory.ctypes.data, step]
            elif s.is_total:
                offset = frame.inside[buffer]
                places = [self.table([self.address + offset]), frames.ctypes.data + offset, width]
            if s.is_total:
                totals.append([*places, buffer.bytes, COMBINERS.index(_kind(s))])
        return {
            **{"COUNT": count, "FRAMES": frames.ctypes.data, "WIDTH": width, "SIZE": frame.size},
            "PATCHES": self.table(
                [[(word, values[k]) for word, values in patches.items()] for k in range(count)]
            ),
            **{"PATCHED": len(patches), "TOTALS": self.table(totals), "TOTALLED": len(totals)},
        }

    @np.errstate(all="ignore")
    def run_in_steps(self, bound: tuple[Value, ...]) -> tuple[int, list[Value]]:
        arrays = {**self.arrays, **dict(zip(self.bound, bound))}

        def seen(node: Node) -> Value:
            """A node's value, as NumPy sees it: a buffer, or a view of one."""
            views = []
            while node not in self.buffers:
                views.append(node)
                node = node.inputs[0]
            value = arrays[self.buffers[node]]
            for view in reversed(views):
                value = view.op.compute(value, **view.settings)
            return value[()] if type(value) is np.ndarray and not value.shape else value

        for native, host in self.stages:
            status = native(id(bound))
            if host is not None:
                result = arrays[host] = host_step(host.node, seen)
                if result is None:
                    return GUARD, []
                if host in self.frame.outside:
                    arrays[host] = result = np.asarray(result, order="C")
                    self.words[self.frame.outside[host]] = result.ctypes.data
        return status, [arrays[b] if b.kind == "output" else np.array(arrays[b]) for b in self.outputs]


def host_step(node: Node, value_of: Callable[[Node], Value]) -> Value:
    """What NumPy makes of a node, or None if that fails or has another shape than when it was traced.

    The caller then runs the function itself, which meets any real error at the user's own line.
    """
    try:
        result = node.op.compute(*map(value_of, node.inputs), **node.settings)
    except Exception:
        return None
    return result if getattr(result, "shape", None) == node.shape and result.dtype == node.dtype else None


def _view(buffer: Buffer, memory: Any, start: int = 0) -> Any:
    return np.ndarray(buffer.shape, buffer.dtype, memory, start, buffer.strides)
