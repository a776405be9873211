"""A graph as fused native code, for arguments of given strides: the passes in a row, and running them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ..core.graph import Node, Shape, Value
from .emit import Emitter
from .frame import BAD_INDEX, Frame
from .lower import Lowering
from .machine import machine
from .schedule import FEW, Sizes, schedule
from .statements import Buffer, Runtime, times
from .vectorise import c_strides, vectorise
from .workspace import Workspace, chunk_count

MOST_STATEMENTS = 1500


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
        self.chunks = [chunk_count(run) for run in self.passes]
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
        space = self.take()
        status, results = space.run_in_steps((*arguments, *results))
        if status:
            space.words[BAD_INDEX] = 0
        self.idle.append(space)
        return status, [x if x.shape else x[()] for x in results]

    @functools.cached_property
    def shortcut(self) -> Callable[..., tuple[int, list[Value]]]:
        """The same call, written out for this kernel's arguments, which halves the time of a small one."""
        if any(run.host for run in self.passes) or len(self.inputs) + len(self.forms) > 64:
            return self.__call__
        given = "".join(f"x{k}, " for k in range(len(self.inputs)))
        made = "".join(f"y{k}, " for k in range(len(self.forms)))
        names = {"empty": np.empty, "run": self.run, "take": self.take, "idle": self.idle}
        names |= {
            f"{part}{k}": x for k, form in enumerate(self.forms) for part, x in zip(("shape", "dtype"), form)
        }
        results = ", ".join(f"y{k}" if shape else f"y{k}[()]" for k, (shape, _) in enumerate(self.forms))
        lines = [
            f"def call({given}):",
            *[f"y{k} = empty(shape{k}, dtype{k})" for k in range(len(self.forms))],
            f"bound, space = ({given}{made}), take()",
            f"status = {'run(space.pointer, ' if self.is_whole else 'space.stages[0][0]('}id(bound))",
            f"if status: space.words[{BAD_INDEX}] = 0",
            "idle.append(space)",
            f"return status, [{results}]",
        ]
        exec("\n    ".join(lines), names)
        return names.pop("call")  # type: ignore[no-any-return]

    def take(self) -> Workspace:
        """Memory for one call. Calls from several threads each get their own."""
        try:
            return self.idle.pop()
        except IndexError:
            bound = self.inputs + self.results
            return Workspace(
                self.frame, self.run, self.passes, self.chunks, bound, self.outputs, self.buffers
            )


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
