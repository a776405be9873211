"""The threads that share a large pass. They only decide who runs a chunk, never what the chunks are.

Waking a thread takes as long as a small pass, so the sharing itself is native code, and a helper that has
just worked looks out for more for a moment before it sleeps again.
"""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from queue import SimpleQueue
from typing import Any

import numpy as np

from ..errors import InputError
from .builder import INT, Builder, Register
from .frame import BAD_INDEX, FIRST, LAST
from .loops import loop
from .machine import machine
from .sharing import TEXT

# The words of a plan: some passes of a kernel, cut into COUNT chunks that each have a frame of their own.
FIELDS = "RUN FRAME START STOP COUNT FRAMES WIDTH SIZE PATCHES PATCHED TOTALS TOTALLED NEXT DONE".split()  # noqa: SIM905
# The words of the board: the plan that is on offer, who is at work on it, who may be, and who is looking.
OFFER, USERS, SEATS, AWAKE = range(4)
PATIENCE = 400  # looks at an empty board before a helper sleeps

# How the totals of two chunks are put together.
COMBINERS: list[tuple[str, Any]] = [
    (how, np.dtype(dtype)) for how in ("add", "max", "min") for dtype in ("f8", "f4")
]
COMBINERS += [("add", np.dtype("i8")), ("max", np.dtype("?")), ("min", np.dtype("?"))]


def thread_count() -> int:
    """`TINYGRAD_GD_THREADS`, or the number of CPUs that this process may use."""
    setting = os.environ.get("TINYGRAD_GD_THREADS")
    if setting is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"TINYGRAD_GD_THREADS is {setting!r}. Set it to a whole number from 1, or unset it.")
    return int(setting)


class Crew:
    def __init__(self) -> None:
        cpu = machine()
        code = cpu.builder()
        self.module = cpu.link(code, _functions(code, hasattr(cpu.libm, "sched_yield")))
        self.board = (ctypes.c_int64 * 4)()
        self.follow, self.serve = self.module.function("follow", 4), self.module.function("serve", 1)
        self.calls: SimpleQueue[None] = SimpleQueue()
        self.helpers = 0
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # a helper may still be looking as Python exits

    def run(self, plans: int, count: int, arguments: int) -> int:
        """Follow `count` plans from the address `plans`, and give the status of the last."""
        board = self.board
        seats = board[SEATS] = thread_count() - 1
        while self.helpers < seats:
            self.helpers += 1
            threading.Thread(target=self.help, daemon=True, name="tinygrad_gd").start()
        if board[AWAKE] < seats:
            for _ in range(seats - board[AWAKE] - self.calls.qsize()):
                self.calls.put(None)
        status: int = self.follow(board, plans, count, arguments)
        return status

    def help(self) -> None:
        while True:
            self.calls.get()
            self.serve(self.board)


crew = functools.cache(Crew)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=crew.cache_clear)


def _functions(code: Builder, can_yield: bool) -> list[str]:
    code.declarations["memcpy"] = "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"
    if can_yield:  # waiting threads give way, in case there are more of them than cores
        code.symbols.add("sched_yield")
        code.declarations["sched_yield"] = "declare i32 @sched_yield()"
    pointers = {"RUN", "FRAME", "FRAMES", "PATCHES", "TOTALS"}
    fields = "\n".join(
        f"%{name}.at = getelementptr i64, ptr %plan, i64 {k}"
        + (name not in ("NEXT", "DONE"))
        * f"\n%{name} = load {'ptr' if name in pointers else 'i64'}, ptr %{name}.at"
        for k, name in enumerate(FIELDS)
    )
    words = {"FIRST": FIRST, "LAST": LAST, "BAD": BAD_INDEX, "USERS": USERS, "SEATS": SEATS, "AWAKE": AWAKE}
    text = TEXT.format(
        fields=fields,
        wait="call i32 @sched_yield()" * can_yield,
        patience=PATIENCE,
        plan_words=len(FIELDS),
        cases=" ".join(f"i64 {k}, label %kind{k}" for k in range(len(COMBINERS))),
        combiners="\n".join(line for k, pair in enumerate(COMBINERS) for line in _combiner(code, k, *pair)),
        **words,
    )
    return [text]


def _combiner(code: Builder, k: int, how: str, dtype: Any) -> list[str]:
    code.begin()
    at = Register(f"%at{k}", INT)
    target, source = (code.offset(Register(name, None), at) for name in ("%target", "%source"))
    store = code.store(target, code.combine(how, code.load(target, dtype), code.load(source, dtype)))
    return [
        f"kind{k}:",
        *loop(at.name, "0", str(dtype.itemsize), "%bytes", [*code.levels[0], store]),
        "ret void",
    ]
