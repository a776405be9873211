"""Checkpoints, pickles, and going on with other options or other data."""

import pickle
import sys

import numpy as np
import pytest

import tinygrad_gd as gd
from tinygrad_gd.optim import Adam, GradientDescent

RANDOM = np.random.default_rng(4)
X = RANDOM.normal(size=(50, 3))
Y = X @ [1, 2, -1] + RANDOM.normal(size=50)
START, BEST = np.zeros(3), np.linalg.lstsq(X, Y)[0]
BATCHES = {"optimizer": Adam(0.1), "batch_size": 8, "seed": 1}


def mse(w, X, y):
    return np.mean((X @ w - y) ** 2)


def reloaded(item):
    return pickle.loads(pickle.dumps(item))


@pytest.mark.parametrize("options", [BATCHES, {"batch_size": 8, "seed": 1}, {"optimizer": gd.optim.LBFGS()}])
def test_a_run_goes_on_from_a_checkpoint(options):
    saved = []

    def save(now):
        saved.append(pickle.dumps(now.checkpoint()))

    whole = gd.minimize(mse, START, data=(X, Y), steps=6, callback=save, callback_every=3, **options)
    half = pickle.loads(saved[0])
    assert (half.status, half.steps) == ("checkpoint", 3) and half.cost == pytest.approx(
        mse(half.theta, X, Y)
    )
    with pytest.raises(gd.Error, match=r"resume\(callback="):
        half.resume(steps=3)
    np.testing.assert_allclose(half.resume(steps=3, callback=None).history.theta, whole.history.theta)


def test_a_checkpoint_cannot_be_made_afterwards():
    seen = []
    gd.minimize(mse, START, data=(X, Y), steps=2, callback=seen.append, **BATCHES)
    assert reloaded(seen[0]).cost == pytest.approx(mse(seen[0].theta, X, Y))
    with pytest.raises(gd.Error, match="moved on"):
        seen[0].checkpoint()


def test_a_pickle_leaves_large_data_out_and_keeps_the_options():
    data = np.tile(X, (6000, 1)), np.tile(Y, 6000)
    fit = gd.minimize(mse, START, data=data, bounds=(0, None), steps=5, **BATCHES)
    assert len(pickle.dumps(fit)) < 20_000
    with pytest.raises(gd.Error, match=r"resume\(data="):
        reloaded(fit).resume(steps=5)
    assert np.array_equal(reloaded(fit).resume(steps=5, data=data).theta, fit.resume(steps=5).theta)


def test_a_pickle_loads_where_its_cost_is_not_defined(monkeypatch):
    fit = gd.minimize(mse, START, data=(X, Y))
    np.testing.assert_allclose(reloaded(reloaded(fit)).standard_errors(), fit.standard_errors())
    saved, cost = pickle.dumps(fit), mse
    monkeypatch.delattr(sys.modules[__name__], "mse")
    copy = pickle.loads(saved)
    assert str(copy) == str(fit)
    with pytest.raises(gd.Error, match="without its cost"):
        copy.resume()
    assert gd.minimize(cost, copy, data=(X, Y)).converged


def test_going_on_may_change_between_batches_and_all_the_data():
    rough = gd.minimize(mse, START, data=(X, Y), epochs=1, **BATCHES)
    polished = rough.resume(optimizer=None, batch_size=None)
    assert polished.label == "the default method" and polished.steps < 12
    np.testing.assert_allclose(polished.theta, BEST)
    assert polished.resume(batch_size=8, steps=2).label == "the default method, batches of 8"


def test_going_on_with_batches_checks_the_cost():
    fit = gd.minimize(lambda w, X, y: np.sum((X @ w - y) ** 2) + w @ w, START, data=(X, Y))
    with pytest.raises(gd.Error, match="balance"):
        fit.resume(**BATCHES)


@pytest.mark.filterwarnings("error")
def test_costs_on_earlier_data_are_not_compared_with_new_ones():
    fit = gd.minimize(mse, START, data=(X, Y), validation=(X, Y), optimizer=GradientDescent(0.2), steps=30)
    for options in {"validation": (X, 50 * Y)}, {"validation": None}:
        moved = fit.resume(data=(X, 50 * Y), steps=100, **options)
        np.testing.assert_allclose(moved.theta, 50 * BEST, rtol=1e-5)
