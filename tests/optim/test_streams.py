"""`minimize` on batches that arrive one after another."""

import gc
import io
import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import tinygrad_gd as gd
from tinygrad_gd.compiler import machine
from tinygrad_gd.optim import history, streams

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 3))
Y = X @ [1, -2, 0.5] + 0.1 * rng.normal(size=500)
START, ADAM = np.zeros(3), gd.optim.Adam(lr=0.05)


def mse(theta, X, y):
    return np.mean((X @ theta - y) ** 2)


def batches(size=64):
    return ((X[k : k + size], Y[k : k + size]) for k in range(0, 500, size))


def in_memory(**length):
    return gd.minimize(mse, START, data=(X, Y), optimizer=ADAM, batch_size=64, sampling="ordered", **length)


def reused_buffers():
    x, y = np.empty((64, 3)), np.empty(64)
    for a, b in batches():
        x[: len(b)], y[: len(b)] = a, b
        yield x[: len(b)], y[: len(b)]


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (batches, {"epochs": 1}),
        (reused_buffers, {"epochs": 1}),
        (lambda: batches, {"epochs": 3}),
        (lambda: batches, {"steps": 19}),
        (lambda: list(batches()), {"epochs": 2}),
    ],
)
def test_same_batches_same_result(make, length):
    fit, expected = gd.minimize(mse, START, data=make(), optimizer=ADAM, **length), in_memory(**length)
    np.testing.assert_allclose(fit.history.theta, expected.history.theta, rtol=1e-10)
    np.testing.assert_allclose(fit.history.cost[:-1], expected.history.cost[:-1], rtol=1e-10)
    np.testing.assert_array_equal(fit.history.rows, expected.history.rows)
    np.testing.assert_allclose(fit.cost, mse(fit.theta, X, Y))  # all the rows are recent
    assert pickle.loads(pickle.dumps(fit)).cost == fit.cost


def test_chunks_of_a_csv_file_cut_into_batches():
    text = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": Y}).to_csv(index=False)
    fit = gd.minimize(
        lambda theta, frame: mse(theta, frame[["a", "b", "c"]].to_numpy(), frame["y"]),
        START,
        data=lambda: pd.read_csv(io.StringIO(text), chunksize=256),
        optimizer=ADAM,
        batch_size=64,
        sampling="ordered",
        epochs=2,
    )
    np.testing.assert_allclose(fit.theta, in_memory(epochs=2).theta, rtol=1e-10)


def test_nothing_to_tune():
    best = np.linalg.lstsq(X, Y)[0]
    once, again = gd.minimize(mse, START, data=batches(10)), gd.minimize(mse, START, data=batches)
    assert (once.status, once.steps, again.status) == ("exhausted", 50, "settled")
    np.testing.assert_allclose([once.theta, again.theta], [best, best], atol=0.03)


def test_the_default_method_follows_new_data():
    fit = gd.minimize(mse, START, data=batches(10))
    moved = ((x, -y) for _ in range(4) for x, y in batches(10))
    np.testing.assert_allclose(fit.resume(data=moved).theta, [-1, 2, -0.5], atol=0.1)


def test_a_fit_is_carried_on_and_no_batch_is_lost():
    expected, stream = in_memory(epochs=2), batches()
    fit = gd.minimize(mse, START, data=stream, optimizer=ADAM, steps=3).resume(steps=2)
    fit = gd.minimize(mse, fit, data=stream).resume(data=batches())
    np.testing.assert_allclose(fit.theta, expected.theta, rtol=1e-10)
    np.testing.assert_array_equal(fit.history.rows, expected.history.rows)
    fit = gd.minimize(mse, START, data=batches, optimizer=ADAM, steps=8).resume(epochs=1)
    np.testing.assert_allclose(fit.theta, expected.theta, rtol=1e-10)


def test_an_endless_stream_takes_constant_memory(monkeypatch):
    monkeypatch.setattr(history, "MAX_ENTRIES", 16)
    monkeypatch.setattr(streams, "RECENT", 100)
    used = []

    def watch(now):
        gc.collect()
        used.append(tracemalloc.get_traced_memory()[0])
        return now.step == 900

    endless, options = (
        itertools.cycle(batches(50)),
        {"callback": watch, "callback_every": 300, "compile": False},
    )
    tracemalloc.start()
    try:
        fit = gd.minimize(mse, START, data=endless, optimizer=ADAM, **options)
    finally:
        tracemalloc.stop()
    assert used[2] - used[0] < 10_000
    np.testing.assert_array_equal(fit.history.rows, 50 * fit.history.step)
    np.testing.assert_allclose(fit.cost, mse(fit.theta, X[400:], Y[400:]))


def test_an_iterator_has_one_epoch():
    stream = batches()
    with pytest.raises(gd.Error, match="only once"):
        gd.minimize(mse, START, data=stream, epochs=2)
    with pytest.raises(gd.Error, match="no batches in epoch 2") as caught:
        gd.minimize(mse, START, data=lambda: stream, optimizer=ADAM, epochs=2)
    assert caught.value.fit.steps == 8
    with pytest.raises(gd.Error, match="no batches"):
        gd.minimize(mse, START, data=stream)
    with pytest.warns(gd.optim.ConvergenceWarning, match="2 steps before"):
        gd.minimize(mse, START, data=batches(), optimizer=ADAM, steps=10)
    with pytest.raises(gd.Error, match="LBFGS compares costs"):
        gd.minimize(mse, START, data=batches, optimizer=gd.optim.LBFGS())


def broken():
    raise OSError("the disk is gone")


@pytest.mark.parametrize("optimizer", [ADAM, None])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (broken, "the disk is gone"),
        (lambda: (X[:9, :2], Y[:9]), "shapes"),
        (lambda: (X[:9], Y[:9, None]), "shapes"),
        (lambda: (X[:9], Y[:8]), "unequal lengths"),
        (lambda: X[:9], "shapes"),
        (lambda: None, "None"),
        (lambda: (X[:9], Y[:9] * np.nan), "NaN or infinity in row 0 of data array 1"),
    ],
)
def test_a_bad_batch_is_named_and_the_fit_is_kept(bad, cause, optimizer):
    stream = (bad() if k == 3 else batch for k, batch in enumerate(batches()))
    with pytest.raises(gd.optim.StreamError, match=f"Batch 4 .*{cause}") as caught:
        gd.minimize(mse, START, data=stream, optimizer=optimizer)
    fit = caught.value.fit
    assert fit.steps == 3 and fit.cost == pytest.approx(mse(fit.theta, X[:192], Y[:192]))
    if optimizer:
        np.testing.assert_allclose(fit.theta, in_memory(steps=3).theta, rtol=1e-10)
    assert fit.resume().steps == (3 if bad is broken else 7)


def test_nan_that_the_cost_leaves_out_is_no_error():
    stream = ([np.array([3, np.nan])] for _ in range(4))
    rule = gd.optim.GradientDescent(lr=0.5)
    assert gd.minimize(lambda m, y: np.nanmean((y - m) ** 2), 0, data=stream, optimizer=rule).theta == 3


def test_validation_stops_a_stream():
    fit = gd.minimize(mse, START, data=batches, optimizer=ADAM, validation=(X, -Y), patience=2, epochs=9)
    assert (fit.status, list(fit.history.validation)) == ("validation", [0, 8, 16])


def test_batches_of_varying_size_do_not_compile_again():
    def varying(sizes):
        return ((X[:size], Y[:size]) for size in sizes)

    fit = gd.minimize(mse, START, data=varying([200, 210, 220, 230]), optimizer=ADAM, compile=True)
    compiled = machine._compiled.cache_info().misses
    assert fit.resume(data=varying(range(100, 500, 7))).compiled
    assert machine._compiled.cache_info().misses == compiled
