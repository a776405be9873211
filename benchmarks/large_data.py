"""Data that doesn't fit in memory: a file larger than the process may be, a memory map, and Dask.

    python benchmarks/large_data.py                # all three, at full size; needs 4 GB of disk, and dask-glm
    python benchmarks/large_data.py capped --scale 0.01

`capped` sets RLIMIT_DATA, so it needs Linux.
"""

import argparse
import importlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tinygrad_gd as gd

COLUMNS = 20
TRUE = np.linspace(-1, 1, COLUMNS)
START = np.zeros(COLUMNS)
THREADS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TINYGRAD_GD_THREADS"


def logistic(theta, X, y):
    z = X @ theta
    return np.mean(np.logaddexp(0, z) - y * z)


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, COLUMNS))
    return X, 1.0 * (rng.logistic(size=rows) < X @ TRUE)


def write(folder, rows):
    with open(folder / "X", "wb") as X, open(folder / "y", "wb") as y:
        for start in range(0, rows, 500_000):
            for file, part in zip((X, y), draw(min(500_000, rows - start), start)):
                part.tofile(file)


def mapped(folder):
    return np.memmap(folder / "X", float, "r").reshape(-1, COLUMNS), np.memmap(folder / "y", float, "r")


def timed(function, repeats=1):
    """The shortest time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def batches(data):
    rule = gd.optim.Adam(lr=gd.optim.InverseTimeDecay(0.03, 0.01))
    return gd.minimize(logistic, START, data=data, optimizer=rule, batch_size=256, epochs=1, seed=0)


def capped(folder, scale):
    write(folder, int(scale * 4e9 / (8 * COLUMNS + 8)))
    pinned = {**os.environ, **dict.fromkeys(THREADS, "2")}  # each thread's stack and buffers count too
    subprocess.run([sys.executable, __file__, "--inside", folder], env=pinned, check=True)


def inside_the_cap(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
    data = mapped(folder)
    print(f"A file of {sum(array.nbytes for array in data) / 1e9:.2f} GB, with RLIMIT_DATA at 1 GB")
    for name, run in (
        ("full batch", lambda data: gd.minimize(logistic, START, data=data)),
        ("one epoch", batches),
    ):
        seconds, fit = timed(lambda: run(data))  # noqa: B023
        error = np.abs(fit.theta - TRUE).max()
        print(f"  {name:12}{seconds:8.2f} s  {fit.steps:,} steps, cost {fit.cost:.8f}, θ within {error:.1e}")


def memmap(folder, scale):
    rows = int(scale * 4e6)
    write(folder, rows)
    on_disk = mapped(folder)
    in_memory = tuple(map(np.array, on_disk))
    gradient, descent = gd.value_and_grad(logistic), gd.optim.GradientDescent(lr=1.0)
    work = {
        "gradient": lambda data: gradient(TRUE, *data),
        "30 steps": lambda data: gd.minimize(logistic, START, data=data, optimizer=descent, steps=30),
        "default": lambda data: gd.minimize(logistic, START, data=data),
        "one epoch": batches,
    }
    print(f"{rows:,} × {COLUMNS}, best of 3: in memory, as a memory map in the page cache, and the ratio")
    for name, run in work.items():
        memory, disk = (timed(lambda: run(data), 3)[0] for data in (in_memory, on_disk))  # noqa: B023
        print(f"  {name:12}{memory:8.3f} s{disk:8.3f} s{disk / memory:8.2f}")


def load_dask_array():
    importlib.import_module("dask.array")


def dask(folder, scale):
    import dask.array as da
    from dask_glm.algorithms import lbfgs
    from distributed import Client, LocalCluster, wait

    rows = int(scale * 1e6)
    X, y = draw(rows, 0)
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        chunk = -(-rows // 4)
        data = client.persist([da.from_array(X, (chunk, COLUMNS)), da.from_array(y, chunk)])
        wait(data)
        client.run(load_dask_array)  # both need it, and whichever ran first would pay a second for it
        print(f"{rows:,} × {COLUMNS} on two Dask workers, one run each, with our import and compiling")
        ours, fit = timed(lambda: gd.minimize(logistic, START, data=tuple(data)))
        theirs, theta = timed(lambda: lbfgs(*data, regularizer=None))
    print(f"  tinygrad_gd {ours:8.2f} s  cost {fit.cost:.10f}")
    print(
        f"  dask-glm    {theirs:8.2f} s  cost {logistic(theta, X, y):.10f}, {theirs / ours:.1f} times as long"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (capped, memmap, dask)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the full number of rows")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        inside_the_cap(options.inside)
    for name in () if options.inside else options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options.scale)
