"""How our own time and memory grow: with rows, threads and float32, and beside one read of the data.

python benchmarks/scaling.py
"""

import os
import subprocess
import sys
import tracemalloc

import costs
import numpy as np
from engines import Ours
from speed import duration, seconds

import tinygrad_gd as gd

ENGINE = Ours(compiled=True)


def call(maker, *size):
    return ENGINE.bind("value_and_grad", *maker(ENGINE.xp, *size))


def import_time():
    script = "import numpy, time; t = time.perf_counter(); import tinygrad_gd; print(time.perf_counter() - t)"
    cached = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # as after an ordinary install
    return min(float(subprocess.check_output([sys.executable, "-c", script], env=cached)) for _ in range(7))


def extra_memory(maker, size):
    J, args = maker(ENGINE.xp, size)
    tracemalloc.start()
    ENGINE.bind("value_and_grad", J, args)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / sum(x.nbytes for x in args)


def on_threads(count, timed):
    os.environ["TINYGRAD_GD_THREADS"] = str(count)
    try:
        return seconds(timed)
    finally:
        del os.environ["TINYGRAD_GD_THREADS"]


def figures():
    yield "`import tinygrad_gd`, after NumPy", duration(import_time())
    small = seconds(call(costs.logistic, 20_000_000))
    yield "logistic gradient, 10⁶ × 20", duration(small)
    X, read = np.ones(20_000_000), gd.jit(np.sum)
    yield "one read of that data, on all threads", duration(seconds(lambda: read(X)))
    yield "the same gradient in float32", duration(seconds(call(costs.logistic, 20_000_000, np.float32)))
    yield (
        "ten times the rows, over the time for 10⁶",
        f"{seconds(call(costs.logistic, 200_000_000)) / small:.1f}×",
    )
    yield "memory beyond the data, logistic", f"{extra_memory(costs.logistic, 20_000_000):.1%}"
    yield "memory beyond the data, damped cosine, 10⁷", f"{extra_memory(costs.damped_cosine, 10**7):.1%}"
    cosine = call(costs.damped_cosine, 10**6)
    yield "two threads over one, damped cosine, 10⁶", f"{on_threads(1, cosine) / on_threads(2, cosine):.2f}×"


if __name__ == "__main__":
    print("| Figure | Measured |\n|---|---|")
    for name, value in figures():
        print(f"| {name} | {value} |", flush=True)
