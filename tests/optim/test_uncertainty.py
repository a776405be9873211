"""Standard errors, against the formulas for a regression and for a normal sample."""

import numpy as np
import pytest

import tinygrad_gd as gd

RANDOM = np.random.default_rng(3)
X = np.c_[np.ones(30), RANDOM.normal(size=30)]
Y = X @ [1, 2] + RANDOM.normal(size=30)
COVARIANCE = np.linalg.lstsq(X, Y)[1] / 28 * np.linalg.inv(X.T @ X)


def squares(w):
    return np.sum((X @ w - Y) ** 2)


@pytest.mark.parametrize(
    "cost",
    [
        squares,
        lambda w: np.mean(np.square(X @ w - Y)) / 2 + 7,
        lambda w: (X @ w - Y) @ (X @ w - Y),
        lambda w: (lambda r: (r.T @ r)[0, 0])((X @ w - Y)[:, None]),
        lambda w: np.linalg.norm(X @ w - Y) ** 2,
        lambda w: np.linalg.norm(X @ w - Y),
        lambda w: np.sqrt(squares(w) / 30),
        lambda w: sum((row @ w - y) ** 2 for row, y in zip(X, Y)),
        lambda w: np.sum([(row @ w - y) ** 2 for row, y in zip(X, Y)]),
    ],
)
def test_sums_of_squares_are_recognised(cost):
    np.testing.assert_allclose(gd.minimize(cost, [0, 0]).covariance(), COVARIANCE, rtol=1e-7)


def test_weighted_squares():
    weights = np.linspace(0, 2, 30)
    fit = gd.minimize(lambda w: np.sum(weights * (X @ w - Y) ** 2), [0, 0])
    np.testing.assert_allclose(fit.covariance(), fit.cost / 27 * np.linalg.inv(X.T * weights @ X))


def nll(p, y):
    return np.sum(np.log(p["sd"]) + (y - p["mean"]) ** 2 / (2 * p["sd"] ** 2))


@pytest.mark.parametrize("kind, factor", [("nll", 1), ("mean_nll", 1 / 30), ("deviance", 2)])
def test_likelihoods(kind, factor):
    fit = gd.minimize(lambda p, y: factor * nll(p, y), {"mean": 0, "sd": 1}, data=Y)
    assert fit.standard_errors(kind) == pytest.approx({"mean": Y.std() / 30**0.5, "sd": Y.std() / 60**0.5})
    assert fit.standard_errors(kind, of=lambda p: p["sd"] ** 2) == pytest.approx(Y.var() * (2 / 30) ** 0.5)


@pytest.mark.parametrize(
    "cost",
    [
        lambda w: squares(w) + w @ w,
        lambda w: squares(w) + 30 * w[0],
        lambda w: sum(np.log(1 + (row @ w - y) ** 2) for row, y in zip(X, Y)),
    ],
)
def test_the_kind_is_never_guessed(cost):
    with pytest.raises(gd.Error, match="kind='nll'"):
        gd.minimize(cost, [0, 0]).standard_errors()


def test_parameters_that_cannot_be_identified():
    fit = gd.minimize(lambda t: squares(np.stack([t[0], t[1] + t[2]])), [0, 0, 0])
    with pytest.warns(UserWarning, match=r"t\[1\], t\[2\] can't be identified"):
        np.testing.assert_allclose(fit.standard_errors(), [COVARIANCE[0, 0] ** 0.5, np.inf, np.inf])
    assert fit.standard_errors(of=lambda t: t[1] + t[2]) == pytest.approx(COVARIANCE[1, 1] ** 0.5)


def test_a_parameter_on_a_bound():
    fit = gd.minimize(squares, [0, 0], bounds=[None, (None, 1)])
    with pytest.warns(UserWarning, match=r"w\[1\] sits on a bound"):
        np.testing.assert_allclose(fit.standard_errors(), [np.std(Y - X[:, 1], ddof=1) / 30**0.5, np.nan])


def test_errors_are_refused_once_the_cost_has_changed():
    y = np.array([1.0, 2.0, 3.0, 6.0])
    fit = gd.minimize(lambda mu: np.sum((y - mu) ** 2), 0)
    y *= 2
    with pytest.raises(gd.Error, match="changed since the fit"):
        fit.standard_errors()
