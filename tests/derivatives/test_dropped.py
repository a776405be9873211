"""What the cost throws away stays away, at every order. A zero that meets a pole is another matter."""

import numpy as np
import pytest
from support import central_difference

import tinygrad_gd as gd

THETA = np.array([0.7, 1.3])


@pytest.fixture(params=["grad", "jit"])
def tier(request):
    return gd.jit if request.param == "jit" else lambda function: function


def overwritten(r, good):
    r[~good] = 0
    return r


def overwritten_one_by_one(r, good):
    r[1] = r[-1] = 0
    return r


DROPS = {
    "where": lambda r, good: np.where(good, r, 0),
    "where isfinite": lambda r, good: np.where(np.isfinite(r), r, 0),
    "mask": lambda r, good: r[good],
    "own mask": lambda r, good: r[~np.isnan(r)],
    "indices": lambda r, good: r[np.flatnonzero(good)],
    "slices": lambda r, good: np.concatenate([r[:1], r[2:-1]]),
    "slice of a join": lambda r, good: np.stack([r, r], axis=1).T.reshape(2, -1)[1][good],
    "overwritten": overwritten,
    "overwritten one by one": overwritten_one_by_one,
    "nansum": lambda r, good: np.nansum(r),
    "nan_to_num": lambda r, good: np.nan_to_num(r),
    "fmax": lambda r, good: np.fmax(r, 0),
    "sum where": lambda r, good: np.sum(r, where=good),
}
MODELS = {
    "elementwise": lambda t, X: (t[0] * X[:, 0] + np.sin(t[1] * X[:, 1])) ** 2,
    "matmul": lambda t, X: (X @ t) ** 2,
    "matmul from the left": lambda t, X: np.exp(t @ X.T),
    "two layers": lambda t, X: (np.tanh(X @ np.outer(t, t)) @ t) ** 2,
    "einsum": lambda t, X: np.einsum("ij,j->i", X, t) ** 2,
    "row sums": lambda t, X: np.sum(X * t, axis=1) ** 2,
    "row norms": lambda t, X: np.linalg.norm(X * t, axis=1),
    "row maxima": lambda t, X: np.max(X * t, axis=1) ** 2,
    "running sums": lambda t, X: np.cumsum(X * t, axis=1)[:, 1] ** 2,
    "cross-entropy": lambda t, X: -np.log(1 / (1 + np.exp(-(X @ t)))),
    "log-sum-exp": lambda t, X: np.log(np.sum(np.exp(X * t) + 1, axis=1)),
}


def check(model, drop, m, tier):
    X, good = np.cos(np.arange(2.0 * m)).reshape(m, 2), np.ones(m, bool)
    X[[1, -1], 0], good[[1, -1]] = np.nan, False

    def cost(t, X):
        return np.sum(DROPS[drop](MODELS[model](t, X), good))

    def clean(t):
        return np.sum(MODELS[model](t, X[good]))

    np.testing.assert_allclose(tier(gd.grad(cost))(THETA, X), central_difference(clean, THETA), 1e-6, 1e-6)
    np.testing.assert_allclose(tier(gd.hessian(cost))(THETA, X), gd.hessian(clean)(THETA), 1e-9, 1e-9)


@pytest.mark.parametrize("m", [5, 601])
@pytest.mark.parametrize("drop", DROPS)
def test_every_way_to_drop(drop, m, tier):
    check("matmul", drop, m, tier)


@pytest.mark.parametrize("model", MODELS)
def test_through_every_kind_of_step(model, tier):
    check(model, "where", 5, tier)


def test_jacobians_in_both_modes(tier):
    for n in 1, 4:
        jacobian = tier(gd.jacobian(lambda t, n=n: np.tile(np.where(t > 0, np.sqrt(t), 0), n)))
        np.testing.assert_array_equal(jacobian([4, -1]), [[0.25, 0], [0, 0]] * n)


@pytest.mark.parametrize(
    "energy",
    [
        lambda d2: np.where(np.eye(3, dtype=bool), 0, d2**-6 - d2**-3),
        lambda d2: (np.sqrt(d2) ** -12 - np.sqrt(d2) ** -6)[np.triu_indices(3, 1)] * 2,
        lambda d2: np.where(d2 > 0, 1 / d2**6 - 1 / d2**3, 0),
    ],
)
def test_the_hessian_of_a_pair_potential_with_a_masked_diagonal(energy, tier):
    def by_pairs(t):
        d2 = np.stack([np.sum((t[i] - t[j]) ** 2) for i in range(3) for j in range(i)])
        return 2 * np.sum(d2**-6 - d2**-3)

    points = np.array([[0, 0], [1.1, 0], [0.4, 1]])
    hessian = tier(gd.hessian(lambda t: np.sum(energy(np.sum((t[:, None] - t) ** 2, axis=-1)))))
    np.testing.assert_allclose(hessian(points), gd.hessian(by_pairs)(points), 1e-10, 1e-10)


@pytest.mark.parametrize("derivative", [gd.grad, gd.jacobian])
@pytest.mark.parametrize(
    "cost", [lambda t: np.sqrt(t) ** 2, lambda t: np.cbrt(t**3), lambda t: np.cos(t**0.5)]
)
def test_a_zero_that_meets_a_pole_is_loud(cost, derivative, tier):
    with pytest.warns(gd.NonFiniteWarning):
        assert np.isnan(tier(derivative(cost))(0.0))
