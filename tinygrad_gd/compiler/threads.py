"""The threads that share a large pass. They only decide who runs a chunk, never what the chunks are."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

from ..core.errors import InputError

_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_workers: list[threading.Thread] = []


def thread_count() -> int:
    """`TINYGRAD_GD_THREADS`, or the number of CPUs that this process may use."""
    setting = os.environ.get("TINYGRAD_GD_THREADS")
    if setting is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(
            f"TINYGRAD_GD_THREADS is {setting!r}. Set it to a whole number from 1 up, or unset it."
        )
    return int(setting)


def _serve(jobs: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        jobs.get()()


def _forget_workers() -> None:
    global _jobs
    _jobs = SimpleQueue()
    _workers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


def share(task: Callable[[Any], object], chunks: Sequence[Any]) -> None:
    """Run `task` on each chunk. The caller works too, and never waits for a thread that has not begun."""
    waiting = list(reversed(chunks))
    busy = [threading.Lock() for _ in range(min(thread_count(), len(chunks)) - 1)]

    def work(lock: Any) -> None:
        with lock:
            while True:
                try:
                    chunk = waiting.pop()
                except IndexError:
                    return
                task(chunk)

    while len(_workers) < len(busy):
        _workers.append(threading.Thread(target=_serve, args=(_jobs,), daemon=True, name="tinygrad_gd"))
        _workers[-1].start()
    try:
        for lock in busy:
            _jobs.put(lambda lock=lock: work(lock))  # type: ignore[misc]
        work(threading.Lock())
    finally:  # after Ctrl-C too, no thread may go on writing to memory that is about to be freed
        waiting.clear()
        for lock in busy:
            with lock:
                pass
