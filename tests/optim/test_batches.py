"""Which rows each step sees, and which costs may be run on batches."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_gd as gd
from tinygrad_gd.optim import Adam, GradientDescent
from tinygrad_gd.optim.batches import Sampler

RANDOM = np.random.default_rng(1)
X = np.c_[np.ones(203), RANDOM.normal(size=(203, 2))]
Y = X @ [1, 2, -1] + RANDOM.normal(size=203)
RAW = X * [1, 1000, 0.01] + [0, 5000, 0]


def mse(w, X, y):
    return np.mean((X @ w - y) ** 2)


def epochs_of(sampling, seed=0):
    sampler = Sampler(10, 4, sampling, seed)
    return [[sampler.batches(3 * epoch + k)[0].tolist() for k in range(3)] for epoch in (0, 1, 5000)]


def test_sampling():
    assert epochs_of("ordered") == 3 * [[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]]
    shuffled = [sum(epoch, []) for epoch in epochs_of("shuffle")]
    assert all(sorted(rows) == list(range(10)) for rows in shuffled) and len(set(map(tuple, shuffled))) == 3
    assert np.shape(epochs_of("replace")) == (3, 3, 4)
    assert epochs_of("shuffle") == epochs_of("shuffle") != epochs_of("shuffle", 1)


@pytest.mark.parametrize("sampling", ["shuffle", "replace", "ordered"])
@pytest.mark.parametrize("size", [1, 20])
def test_both_tiers_see_the_same_batches(sampling, size):
    options = {"optimizer": Adam(0.01), "batch_size": size, "sampling": sampling, "seed": 3, "epochs": 3}
    slow, fast = (gd.minimize(mse, np.zeros(3), data=(X, Y), compile=c, **options) for c in (False, True))
    assert fast.compiled and slow.history.batch
    for name in "step", "rows", "cost", "theta":
        np.testing.assert_allclose(
            getattr(fast.history, name), getattr(slow.history, name), rtol=1e-9, atol=1e-13
        )
    assert slow.history.rows[-1] == (660 if (sampling, size) == ("replace", 20) else 609)
    assert fast.cost == pytest.approx(mse(fast.theta, X, Y))


def test_a_data_frame_is_one_argument():
    frame = pd.DataFrame({"x": X[:, 1], "y": Y}, index=np.arange(203)[::-1])
    options = {"optimizer": GradientDescent(0.05), "batch_size": 50, "seed": 0, "epochs": 2}
    fit = gd.minimize(
        lambda w, rows: np.mean((w[0] + w[1] * rows["x"] - rows.y) ** 2), [0, 0], data=frame, **options
    )
    np.testing.assert_allclose(fit.theta, gd.minimize(mse, [0, 0], data=(X[:, :2], Y), **options).theta)


def in_a_loop(w, X, y):
    total = 0
    for row, target in zip(X, y):
        total += (row @ w - target) ** 2
    return total


UNBALANCED = [
    lambda w, X, y: np.sum((X @ w - y) ** 2) + 0.1 * w @ w,
    lambda w, X, y: mse(w, X, y) + 0.1 / len(y) * np.sum(w[1:] ** 2),
    lambda w, X, y: (np.sum((X @ w - y) ** 2) + np.sum(np.abs(w))) / (2 * len(y)),
    lambda w, X, y: in_a_loop(w, X, y) + w @ w,
    lambda w, X, y: 203 * w[0] + np.sum((X @ w - y) ** 2) * np.exp(-2 * w[0]),
]
BALANCED = [
    in_a_loop,
    lambda w, X, y: mse(w, X, y) + 0.1 * w @ w,
    lambda w, X, y: np.sum((X @ w - y) ** 2) + len(y) * 0.1 * w @ w,
    lambda w, X, y: np.sqrt(mse(w, X, y)) + 0.1 * w @ w,
    lambda w, X, y: np.var(X @ w - y, ddof=1) + 0.1 * w @ w,
    lambda w, X, y: mse(w, X * (RANDOM.random(X.shape) < 0.5), y) + 0.1 * w @ w,
    lambda w, X, y: len(y) * w[0] + np.sum((X @ w - y) ** 2) * np.exp(-2 * w[0]),
]
FEW_STEPS = {"data": (X, Y), "optimizer": GradientDescent(1e-3), "batch_size": 2, "steps": 2}


@pytest.mark.parametrize("cost", UNBALANCED)
def test_unbalanced_costs_are_refused(cost):
    with pytest.raises(gd.Error, match="np.mean"):
        gd.minimize(cost, np.zeros(3), **FEW_STEPS)


def test_a_sum_with_l1_is_refused():
    with pytest.raises(gd.Error, match="l1="):
        gd.minimize(in_a_loop, np.zeros(3), l1=1, **FEW_STEPS)


@pytest.mark.parametrize("cost", BALANCED)
def test_balanced_costs_run(cost):
    assert gd.minimize(cost, np.zeros(3), **FEW_STEPS).steps == 2


def logistic(w, X, y):
    return np.mean(np.logaddexp(0, -np.sign(y) * (X @ w)))


@pytest.mark.parametrize("size", [1, 16])
@pytest.mark.parametrize(
    "cost",
    [
        mse,
        logistic,
        lambda w, X, y: 1e-9 * np.sum((X @ w - 1e4 * y) ** 2),
        lambda w, X, y: np.mean(abs(X @ w - y)),
    ],
)
def test_the_default_on_batches_needs_no_rate(cost, size):
    best = gd.minimize(cost, np.zeros(3), data=(RAW, Y))
    fit = gd.minimize(cost, np.zeros(3), data=(RAW, Y), batch_size=size, epochs=50, seed=0)
    assert fit.cost < 1.01 * best.cost


@pytest.mark.parametrize("cost", [mse, lambda w, X, y: np.sqrt(mse(w, X, y))])
def test_the_default_on_batches_ends_at_the_minimum_of_the_full_cost(cost):
    fit = gd.minimize(cost, np.zeros(3), data=(RAW, Y), batch_size=2, seed=0)
    assert fit.converged
    np.testing.assert_allclose(fit.theta, np.linalg.lstsq(RAW, Y)[0], rtol=5e-3)


def test_a_constant_rate_jitters():
    with pytest.warns(gd.optim.ConvergenceWarning, match="decays"):
        gd.minimize(mse, np.zeros(3), data=(X, Y), optimizer=GradientDescent(0.05), batch_size=4, seed=0)


def test_a_penalty_that_is_idle_at_the_start_counts_too():
    def run(J):
        return gd.minimize(J, np.zeros(3), data=(X, Y), optimizer=Adam(0.01), batch_size=10, steps=1).steps

    def hinge(w):
        return np.sum(np.maximum(w - 1.5, 0) ** 2)

    with pytest.raises(gd.Error, match="balance"):
        run(lambda w, X, y: np.sum((X @ w - y) ** 2) + hinge(w))
    assert run(lambda w, X, y: mse(w, X, y) + hinge(w)) == 1
    assert run(lambda w, X, y: len(y) * (mse(w, X, y) + hinge(w))) == 1
    assert run(lambda w, X, y: np.sum((X @ w - y) ** 2) + hinge(X @ w)) == 1


@pytest.mark.parametrize("couple", [np.diff, np.cumsum, lambda r: r[1:] - 0.5 * r[:-1]])
def test_a_cost_that_reads_the_order_of_its_rows_is_not_shuffled(couple):
    def J(w, X, y):
        return np.mean(couple(X @ w - y) ** 2)

    with pytest.raises(gd.Error, match="order of the rows"):
        gd.minimize(J, np.zeros(3), **FEW_STEPS)
    assert gd.minimize(J, np.zeros(3), sampling="ordered", **FEW_STEPS).steps == 2


def test_rows_that_bypass_data_get_a_note():
    with pytest.raises(ValueError, match="must come through data="):
        gd.minimize(lambda w, X, y: mse(w, X, Y), np.zeros(3), **FEW_STEPS)
