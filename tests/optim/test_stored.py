"""`minimize` on arrays on disk, and on Dask arrays without a cluster."""

import os
import pickle
import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr
from support import hdf5_file

import tinygrad_gd as gd
from tinygrad_gd.optim import stored

rng = np.random.default_rng(0)
X = rng.normal(size=(2003, 3))
Y = X @ [1, -2, 0.5] + rng.normal(size=2003)
X, Y = X[np.argsort(Y)], np.sort(Y)  # the worst order for batches
BEST = np.linalg.solve(X.T @ X / 2003 + 0.02 * np.eye(3), X.T @ Y / 2003)
START = np.zeros(3)


def ridge(theta, X, y):
    return np.mean((X @ theta - y) ** 2) / 2 + 0.01 * theta @ theta


@pytest.fixture(params=["memmap", "hdf5", "zarr", "dask"])
def store(request, tmp_path):
    def mapped(name, array):
        np.save(tmp_path / name, array)
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    with hdf5_file(request.param, tmp_path) as file:
        one = {
            "memmap": mapped,
            "hdf5": lambda name, array: file.create_dataset(name, data=array),
            "zarr": lambda name, a: zarr.create_array(tmp_path / name, data=a, chunks=(900, 3)[: a.ndim]),
            "dask": lambda name, array: da.from_array(array, (900, 2) if array.ndim == 2 else 700),
        }[request.param]
        yield lambda *arrays: tuple(map(one, "Xy", arrays))


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(stored, "WINDOW_BYTES", 32 * 400)


@pytest.mark.parametrize("optimizer", [None, gd.optim.LBFGS()])
def test_searches_find_the_minimum(store, windows, optimizer):
    fit = gd.minimize(ridge, START, data=store(X, Y), optimizer=optimizer)
    assert fit.converged and fit.compiled
    np.testing.assert_allclose(fit.theta, BEST, rtol=1e-6 if optimizer else 1e-10)
    np.testing.assert_allclose(fit.cost, ridge(BEST, X, Y), rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": gd.optim.Adam(lr=0.1), "steps": 5},
        {"optimizer": gd.optim.Adam(lr=0.1), "steps": 3, "compile": False},
        {"optimizer": gd.optim.GradientDescent(lr=0.1), "batch_size": 300, "epochs": 2, "seed": 1},
        {"batch_size": 300, "steps": 25, "seed": 1, "sampling": "replace"},
    ],
)
def test_same_batches_same_result(store, options):
    fit, expected = (gd.minimize(ridge, START, data=data, **options) for data in (store(X, Y), (X, Y)))
    np.testing.assert_allclose(fit.history.theta, expected.history.theta, rtol=1e-10)
    np.testing.assert_allclose(fit.history.cost, expected.history.cost, rtol=1e-10)
    np.testing.assert_allclose(fit.cost, expected.cost, rtol=1e-10)


@pytest.mark.parametrize("compile", [False, True])
def test_ordered_batches_across_windows(store, windows, compile):
    options = {"optimizer": gd.optim.Adam(), "batch_size": 64, "epochs": 2, "sampling": "ordered"}
    x, y = X.astype("f4"), (9 * Y).astype("i2")
    fit = gd.minimize(ridge, START, data=store(x, y), compile=compile, **options)
    np.testing.assert_allclose(fit.theta, gd.minimize(ridge, START, data=(x, y), **options).theta, rtol=1e-10)
    assert fit.compiled == compile


@pytest.mark.parametrize("optimizer", [None, gd.optim.GradientDescent(lr=0.05)])
def test_shuffling_does_well_on_a_sorted_file(store, windows, optimizer):
    fit = gd.minimize(ridge, START, data=store(X, Y), optimizer=optimizer, batch_size=20, epochs=2, seed=0)
    assert fit.cost < 1.03 * ridge(BEST, X, Y)


@pytest.mark.parametrize(
    ("rows", "size", "window"), [(2003, 20, 400), (1000, 7, 999), (4096, 64, 64), (9, 1, 2)]
)
def test_an_epoch_has_each_row_once(rows, size, window):
    sampler = stored.WindowSampler(rows, size, "shuffle", 0, window, 1)
    epochs = [
        [sampler.batches(e * sampler.per_epoch + k)[0] for k in range(sampler.per_epoch)] for e in (0, 1)
    ]
    for batches in epochs:
        assert sorted(np.concatenate(batches)) == list(range(rows))
        assert {len(batch) for batch in batches[:-1]} == {size}
    assert not np.array_equal(*map(np.concatenate, epochs))


def test_a_resumed_fit_goes_on_with_the_same_batches(store, windows):
    options = {"data": store(X, Y), "optimizer": gd.optim.Adam(), "batch_size": 50, "seed": 3}
    halves = gd.minimize(ridge, START, steps=11, **options).resume(steps=9)
    np.testing.assert_allclose(halves.theta, gd.minimize(ridge, START, steps=20, **options).theta, rtol=1e-12)


def test_gradient_by_hand_validation_and_pickling(store):
    def by_hand(theta, X, y):
        return X.T.dot(X @ theta - y) / len(y) + 0.02 * theta

    data = store(X, Y)
    fit = gd.minimize(ridge, START, data=data, grad=by_hand)
    np.testing.assert_allclose(fit.theta, BEST, rtol=1e-6)
    assert len(pickle.dumps(fit)) < X.nbytes / 4
    fit = gd.minimize(ridge, START, data=(X[::2], Y[::2]), validation=data)
    np.testing.assert_allclose(fit.history.validation[0], ridge(START, X, Y))


def test_errors_name_the_row_and_the_op(store, windows):
    data = store(X, np.where(np.arange(2003) == 1234, np.nan, Y))
    with pytest.raises(gd.Error, match="row 1234 of data array 1"):
        gd.minimize(ridge, START, data=data)
    with pytest.raises(gd.Error, match="cumsum"):
        gd.minimize(lambda t, X, y: np.sum(np.cumsum(X @ t) ** 2), START, data=data)
    steps = []
    with pytest.raises(gd.Error, match="median"):
        gd.minimize(lambda t, X, y: np.median(X @ t), START, data=data, batch_size=9, callback=steps.append)
    assert not steps
    with pytest.raises(gd.Error, match="through data="):
        gd.minimize(ridge, START, args=(da.from_array(X), Y))


CAPPED = """
import re, resource, sys
import numpy as np
import tinygrad_gd as gd

def J(theta, X, y):
    return np.mean((X @ theta - y) ** 2) + np.sum((theta - 1) ** 2)

X, y = np.memmap(sys.argv[1], float, "r").reshape(-1, 20), np.memmap(sys.argv[2], np.int8, "r")
gd.minimize(J, np.zeros(20), data=(X[:999], y[:999]))  # starts the compiler and BLAS
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 2,) * 2)
for options in {}, {"batch_size": 500, "epochs": 1}:
    print(gd.minimize(J, np.zeros(20), data=(X, y), **options).theta.mean().round(2))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA leaves out mapped files only on Linux")
def test_a_file_twice_as_large_as_the_memory_left(tmp_path):
    for name, size in ("X", 160), ("y", 1):
        with open(tmp_path / name, "wb") as file:
            file.truncate(size * 2_000_000)  # zeros, which take no room on the disk
    env = os.environ | dict.fromkeys(["OPENBLAS_NUM_THREADS", "TINYGRAD_GD_THREADS"], "1")
    command = [sys.executable, "-c", CAPPED, tmp_path / "X", tmp_path / "y"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["1.0", "1.0"], done.stderr


def test_standard_errors_of_squares_beyond_one_window(store, windows):
    fit = gd.minimize(lambda t, X, y: np.mean((X @ t - y) ** 2), START, data=store(X, Y))
    variance = np.linalg.lstsq(X, Y)[1] / (len(Y) - len(START))
    np.testing.assert_allclose(fit.covariance(), variance * np.linalg.inv(X.T @ X), rtol=1e-8)


def test_a_memory_map_beside_a_dask_array_is_not_copied(tmp_path):
    np.save(tmp_path / "X.npy", np.tile(X, (500, 1)))
    data = np.load(tmp_path / "X.npy", mmap_mode="r"), da.from_array(np.tile(Y, 500), chunks=100_000)
    gd.grad(ridge)(START, *data)  # compiling is not what is measured
    tracemalloc.start()
    fit = gd.minimize(ridge, START, data=data, optimizer=gd.optim.GradientDescent(0.1), steps=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data[0].nbytes / 2 and fit.cost == pytest.approx(ridge(START, X, Y))
