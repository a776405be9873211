"""Derivatives over each kind of file, and over Dask arrays on the local scheduler."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr
from support import hdf5_file

import tinygrad_gd as gd
from tinygrad_gd.derivatives import reading

rng = np.random.default_rng(0)
X, Y, THETA = rng.normal(size=(1000, 4)), rng.normal(size=1000), rng.normal(size=4)


def ridge(theta, X, y, lam=0.1):
    return np.mean((X @ theta - y) ** 2) / 2 + lam * theta @ theta


def by_hand(X, y):
    X, y = X.astype(float), y.astype(float)
    return X.T @ (X @ THETA - y) / len(y) + 0.2 * THETA


def mapped(path, array):
    np.save(path, array)
    return np.load(f"{path}.npy", mmap_mode="r")


@pytest.fixture(params=["memmap", "hdf5", "zarr", "dask"])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MIN_BLOCK_BYTES", 1)
    with hdf5_file(request.param, tmp_path) as file:
        yield {
            "memmap": lambda name, array: mapped(tmp_path / name, array),
            "hdf5": lambda name, array: file.create_dataset(name, data=array),
            "zarr": lambda name, array: zarr.create_array(
                tmp_path / name, data=array, chunks=(300, 3)[: array.ndim]
            ),
            "dask": lambda name, array: da.from_array(
                array, ((1, 0, 600, 399), 3) if array.ndim == 2 else 170
            ),
        }[request.param]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", ">f8"])
def test_gradient_is_exact(store, dtype):
    x, y = (10 * X).astype(dtype), (10 * Y).astype(dtype)
    value, gradient = gd.value_and_grad(ridge)(THETA, store("X", x), store("y", y))
    np.testing.assert_allclose(value, ridge(THETA, x, y), rtol=1e-12)
    np.testing.assert_allclose(gradient, by_hand(x, y), rtol=1e-12)


def test_curvature(store):
    expected, x = X.T @ X / 1000 + 0.2 * np.eye(4), store("X", X)
    np.testing.assert_allclose(gd.hessian(ridge)(THETA, x, Y), expected, atol=1e-12)
    np.testing.assert_allclose(gd.hvp(ridge)(THETA, THETA, x, Y), expected @ THETA, atol=1e-12)


def test_data_in_memory_by_keyword_and_in_nests(store):
    x, y, expected = store("X", X), store("y", Y), by_hand(X, Y)
    np.testing.assert_allclose(gd.grad(ridge)(THETA, X, y=y), expected)
    np.testing.assert_allclose(gd.grad(lambda t, d: ridge(t, *d))(THETA, (x, Y)), expected)
    np.testing.assert_allclose(
        gd.grad(lambda t, d: ridge(t["w"], **d))({"w": THETA}, {"X": x, "y": y})["w"], expected
    )


def test_jit(store):
    x, y = store("X", X), store("y", Y)
    np.testing.assert_allclose(gd.jit(gd.grad(ridge))(THETA, x, y), by_hand(X, Y))
    np.testing.assert_allclose(gd.jit(ridge)(THETA, x, y), ridge(THETA, X, Y))


def test_two_sets_of_rows(store):
    def cost(theta, X, y, X2, y2):
        return ridge(theta, X, y) + ridge(theta, X2, y2)

    other = da.from_array(X[:70], 30), da.from_array(Y[:70], 20)
    gradient = gd.grad(cost)(THETA, store("X", X), store("y", Y), *other)
    np.testing.assert_allclose(gradient, by_hand(X, Y) + by_hand(X[:70], Y[:70]))


def test_one_row_and_parameters_on_disk(tmp_path):
    theta, x, y = (mapped(tmp_path / name, a) for name, a in zip("txy", (THETA, X[:1], Y[:1])))
    np.testing.assert_allclose(gd.grad(ridge)(theta, x, y), by_hand(X[:1], Y[:1]))
    np.testing.assert_allclose(gd.grad(ridge)(theta, X, Y), by_hand(X, Y))


def test_dask_arrays_of_unknown_length():
    x, y = da.from_array(X, (300, 4)), da.from_array(Y, 300)
    np.testing.assert_allclose(gd.grad(ridge)(THETA, x[y > 0], y[y > 0]), by_hand(X[Y > 0], Y[Y > 0]))


def test_an_index_out_of_range_is_an_error(store):
    with pytest.raises(IndexError, match="out of bounds"):
        gd.grad(lambda theta, g: np.sum(theta[g] ** 2))(THETA, store("g", np.arange(1000) // 200))


def test_many_chunks():
    np.testing.assert_allclose(gd.grad(ridge)(THETA, da.from_array(X, (25, 4)), Y), by_hand(X, Y))


def test_a_gradient_that_is_not_finite_warns(tmp_path):
    with pytest.warns(gd.NonFiniteWarning):
        gd.grad(ridge)(THETA, mapped(tmp_path / "X", X), np.where(Y > 2, np.nan, Y))


def test_no_full_size_copy_of_a_narrow_file(tmp_path):
    x = mapped(tmp_path / "X", np.ones((500_000, 4), np.int8))
    y = mapped(tmp_path / "y", np.ones(500_000, np.float32))
    gd.grad(ridge)(THETA, x[:999], y[:999])  # loads the compiler
    tracemalloc.start()
    try:
        gradient = gd.grad(ridge)(THETA, x, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(gradient, THETA.sum() - 1 + 0.2 * THETA)
    assert peak < 8 * len(y)  # not even one column of float64


def test_flattening_some_columns_makes_nothing_as_long_as_the_data(tmp_path):
    x = mapped(tmp_path / "X", np.ones((500_000, 4), np.int8))
    slope = gd.grad(lambda t, x: np.sum((t * x[:, 1:].ravel()) ** 2))
    slope(1.0, x[:999])  # loads the compiler
    tracemalloc.start()
    try:
        assert slope(1.0, x) == 2 * 3 * len(x)
        assert tracemalloc.get_traced_memory()[1] < 8 * len(x)
    finally:
        tracemalloc.stop()
