"""Bounds, the l1 penalty and several starts."""

import numpy as np
import pytest
from scipy import optimize

import tinygrad_gd as gd
from tinygrad_gd.optim import LBFGS, Adam, GradientDescent, LineSearch, Newton

RANDOM = np.random.default_rng(2)
X = RANDOM.normal(size=(40, 6))
Y = X @ [3, -2, 0, 0, 1, 0] + RANDOM.normal(size=40)
OPTIMIZERS = [
    None,
    Newton(),
    LBFGS(),
    LineSearch(),
    GradientDescent(0.2),
    GradientDescent(0.1, 0.8),
    Adam(0.02),
]


def half_mse(w, X, y):
    return np.mean((X @ w - y) ** 2) / 2


def lasso_by_coordinates(X, y, alpha):
    """Cyclic coordinate descent on scikit-learn's objective."""
    w, residual = np.zeros(X.shape[1]), y.copy()
    for _ in range(5000):
        before = w.copy()
        for j, column in enumerate(X.T):
            pull = column @ (residual + column * w[j])
            w[j] = np.sign(pull) * max(abs(pull) - alpha * len(y), 0) / (column @ column)
            residual -= column * (w[j] - before[j])
        if np.max(np.abs(w - before)) < 1e-13:
            return w


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_bounds_are_never_left(optimizer):
    low, high = np.array([0, -1, 0, 0.25, -np.inf, 0]), np.array([2, 9, np.inf, 0.25, np.inf, 1])

    def cost(w):
        assert np.all(w >= low) and np.all(w <= high)
        return half_mse(w, X, Y)

    fit = gd.minimize(cost, np.full(6, 5), bounds=list(zip(low, high)), optimizer=optimizer)
    right = optimize.lsq_linear(X, Y, (low, high + 1e-13), method="bvls").x
    assert fit.converged and (fit.theta[0], fit.theta[3]) == (2, 0.25)
    np.testing.assert_allclose(fit.theta, right, atol=1e-5)


@pytest.mark.parametrize(
    "bounds, right",
    [
        ((0, None), [0, 5]),
        ([(None, -6), None], [-6, 5]),
        ([(0, 1), (2, 3)], [0, 3]),
        ((np.array([0, 1]), np.array([2, 3])), [0, 3]),
        (optimize.Bounds([0, 1], [2, 3]), [0, 3]),
    ],
)
def test_ways_to_write_bounds(bounds, right):
    np.testing.assert_allclose(
        gd.minimize(lambda t: np.sum((t - [-5, 5]) ** 2), [1, 2], bounds=bounds).theta, right
    )


def test_bounds_and_l1_follow_the_nest():
    def cost(p):
        return np.sum((p["w"] - [3, 0.2]) ** 2) + (p["b"] + 1) ** 2 + (p["c"] - 0.2) ** 2

    fit = gd.minimize(cost, {"w": [0, 0], "b": 1, "c": 0}, bounds={"b": (0, None)}, l1={"w": 1})
    np.testing.assert_allclose([*fit.theta["w"], fit.theta["b"], fit.theta["c"]], [2.5, 0, 0, 0.2])
    assert fit.cost == pytest.approx(0.25 + 0.04 + 1 + 2.5)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_lasso(optimizer):
    fit = gd.minimize(half_mse, np.ones(6), data=(X, Y), l1=0.3, optimizer=optimizer)
    right = lasso_by_coordinates(X, Y, 0.3)
    assert fit.converged and list(fit.theta == 0) == list(right == 0) and (right == 0).any()
    np.testing.assert_allclose(fit.theta, right, atol=1e-5)


@pytest.mark.parametrize("rows, columns", [(15, 30), (40, 120), (60, 300)])
def test_lasso_with_more_columns_than_rows(rows, columns):
    A = np.random.default_rng(columns).normal(size=(rows, columns))
    y = A[:, :4] @ [3, -2, 1, 2] + 0.1 * np.sin(np.arange(rows))
    fit, right = (
        gd.minimize(half_mse, np.zeros(columns), data=(A, y), l1=0.05),
        lasso_by_coordinates(A, y, 0.05),
    )
    assert fit.converged and list(fit.theta == 0) == list(right == 0)
    np.testing.assert_allclose(fit.theta, right, atol=1e-6)


def wells(t):
    return (t**2 - 1) ** 2 + 0.3 * t


def test_starts_say_how_many_agree():
    fit = gd.minimize(wells, 1, starts=[-2, 2, -0.5])
    assert fit.theta < 0 and fit.agree == 2 and "2 of 4 starts" in str(fit)
    assert gd.minimize(wells, 1, starts=12, bounds=(-2, 2), seed=0).cost == pytest.approx(fit.cost)
