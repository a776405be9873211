"""The two tutorials' worked examples, in NumPy and in native code."""

import json

import numpy as np
import pytest
from support import shared

import tinygrad_gd as gd
from tinygrad_gd.optim import GradientDescent

REFERENCE = json.loads(shared("data/tutorials/reference.json").read_text())
POINTS = np.loadtxt(shared("data/tutorials/data.csv"), delimiter=",")
X, Y = POINTS.T
PROFIT = np.loadtxt(shared("data/tutorials/ex1data1.txt"), delimiter=",")
PROFIT = (PROFIT - PROFIT.mean(0)) / PROFIT.std(0)
START = [-0.1941133, -2.07505268]

both_tiers = pytest.mark.parametrize("compile", [False, True])


def line(theta, x, y):
    return np.mean((theta[0] + theta[1] * x - y) ** 2) / 2


def by_columns(w, X, y):
    predictions = (w[1:].dot(X.T) + w[0]).reshape(-1, 1)
    return np.mean((y - predictions) ** 2)


@both_tiers
def test_parabola(compile):
    fit = gd.minimize(
        lambda x: x**2 - 4 * x, 10, optimizer=GradientDescent(0.02), steps=1000, compile=compile
    )
    assert (fit.theta, fit.cost) == pytest.approx((2, -4), abs=1e-9)
    assert fit.converged and fit.steps == 1000 and fit.compiled == compile


@both_tiers
def test_line_by_batch(compile):
    right = REFERENCE["line_batch"]
    fit = gd.minimize(
        line, [0, -1], data=(X, Y), optimizer=GradientDescent(1e-4), steps=3000, compile=compile
    )
    np.testing.assert_allclose([*fit.theta, fit.cost], [*right["theta"], right["cost"]], rtol=1e-9)
    for step, then in right["after_step"].items():
        np.testing.assert_allclose(fit.history.theta[int(step)], then["theta"], rtol=1e-9)
        assert fit.history.cost[int(step)] == pytest.approx(then["cost"], rel=1e-9)
    assert not fit.converged
    assert "0.0008026" in fit.reason and "66,031" in fit.reason and "tandardis" in fit.reason


def test_line_by_batches_of_twenty():
    right = REFERENCE["line_minibatch"]
    batches = {"batch_size": 20, "sampling": "replace", "seed": 0, "steps": 3000}
    fit = gd.minimize(line, [0, -1], data=(X, Y), optimizer=GradientDescent(1e-4), **batches)
    assert np.all(np.abs(fit.theta - right["theta_mean"]) < 4 * np.array(right["theta_sd"]))
    assert fit.compiled and fit.label == "GradientDescent, batches of 20"


def test_line_as_a_loop_over_rows_with_theta_last():
    def cost(x, y, theta):
        J = 0
        for i in range(len(x)):
            J += (theta[0] + theta[1] * x[i] - y[i]) ** 2
        return J / (2 * len(x))

    fit = gd.minimize(cost, [0, -1], data=(X, Y), argnums=2, optimizer=GradientDescent(1e-4), steps=3000)
    np.testing.assert_allclose(fit.theta, REFERENCE["line_batch"]["theta"], rtol=1e-9)


def test_default_finds_the_best_line():
    fit = gd.minimize(line, [0, -1], data=(X, Y))
    np.testing.assert_allclose(fit.theta, REFERENCE["line_batch"]["optimum"]["theta"], rtol=1e-9)
    assert fit.converged


@both_tiers
def test_profit_by_batch(compile):
    data, right = (PROFIT[:, :1], PROFIT[:, 1:]), REFERENCE["profit"]["batch"]
    fit = gd.minimize(by_columns, START, data=data, optimizer=GradientDescent(0.1), steps=9, compile=compile)
    np.testing.assert_allclose(fit.history.theta[1:], right["theta"], rtol=1e-9)
    np.testing.assert_allclose(fit.history.cost[1:], right["true_mse"], rtol=1e-9)


@both_tiers
def test_profit_by_sample(compile):
    data, right = (
        (PROFIT[:, :1], PROFIT[:, 1:]),
        REFERENCE["profit"]["per_sample_in_file_order_rate_0.1_over_N"],
    )
    batches = {"batch_size": 1, "sampling": "ordered", "epochs": 9, "history": "full"}
    fit = gd.minimize(
        by_columns, START, data=data, optimizer=GradientDescent(0.1 / 97), compile=compile, **batches
    )
    np.testing.assert_allclose(fit.history.theta[97::97], right["theta"], rtol=1e-9)
    np.testing.assert_allclose(fit.history.cost[97::97], right["true_mse"], rtol=1e-9)


@both_tiers
def test_overflow_gives_the_step_the_stable_rate_and_the_fit(compile):
    with pytest.raises(gd.optim.DivergenceError, match=r"(?s)step \d+.*Lower the rate.*0\.0008026") as caught:
        gd.minimize(line, [0, -1], data=(X, Y), optimizer=GradientDescent(0.01), steps=3000, compile=compile)
    assert caught.value.fit.steps == 110 and np.isfinite(caught.value.fit.history.theta).all()


def test_growth_only_warns_when_steps_are_given():
    with pytest.warns(gd.optim.ConvergenceWarning, match="grew"):
        fit = gd.minimize(line, [0, -1], data=(X, Y), optimizer=GradientDescent(8.1e-4), steps=50)
    assert fit.steps == 50 and fit.cost > fit.history.cost[0]
    with pytest.raises(gd.optim.DivergenceError):
        gd.minimize(line, [0, -1], data=(X, Y), optimizer=GradientDescent(8.1e-4))


def test_crawling_warns_at_max_steps():
    with pytest.warns(gd.optim.ConvergenceWarning, match="max_steps, at step 100,000.*66,031"):
        assert not gd.minimize(line, [0, -1], data=(X, Y), optimizer=GradientDescent(1e-4)).converged
