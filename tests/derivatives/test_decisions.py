"""Ties in Python's `if` and in masks, of which only one side is computed."""

import math

import numpy as np
import pytest

import tinygrad_gd as gd

X = np.array([[1.0, 2.0], [1.0, -1.0], [0.0, 0.0], [1.0, 0.5]])
Y = np.array([1.0, 0.0, 1.0, 1.0])
ZERO = np.zeros(2)


@pytest.fixture(params=["grad", "jit"])
def tier(request):
    return gd.jit if request.param == "jit" else lambda function: function


def logistic_by_if(t):
    return sum((z if z > 0 else 0) + np.log1p(np.exp(-abs(z))) - y * z for z, y in zip(X @ t, Y))


def logistic_by_math(t):
    return sum(max(z, 0) + math.log1p(math.exp(z if z < 0 else -z)) - y * z for z, y in zip(X.dot(t), Y))


def logistic_by_mask(t):
    z = X @ t
    return np.sum(z[z > 0]) + np.sum(np.log1p(np.exp(-np.abs(z))) - Y * z)


def logistic_by_rows(t):
    z = X @ t
    return np.sum(X[z > 0] @ t) + np.sum(np.log1p(np.exp(-np.abs(z))) - Y * z)


@pytest.mark.parametrize("cost", [logistic_by_if, logistic_by_math, logistic_by_mask, logistic_by_rows])
def test_a_smooth_cost_is_right_from_an_all_zero_start(cost, tier):
    gradient = tier(gd.grad(cost))
    for t in np.array([-1.0, 0.1]), ZERO, np.array([1.0, 1.0]), ZERO:
        np.testing.assert_allclose(gradient(t), X.T @ (1 / (1 + np.exp(-X @ t)) - Y), 1e-12)
    np.testing.assert_allclose(tier(gd.hessian(cost))(ZERO), X.T @ X / 4, 1e-12)
    np.testing.assert_allclose(tier(gd.jvp(cost))(ZERO, np.ones(2)), np.sum(X.T @ (0.5 - Y)), 1e-12)


def refusing(t):
    if t < 0:
        raise ValueError("negative")
    return 3 * t


def counting_down(t):
    t, steps = t + 3, 0
    while t != 0:
        t, steps = t - 1, steps + 1
    return steps * t


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda t: t if t > 0 else 0, 0.5),
        (lambda t: t if t >= 0 else -t, 0),
        (lambda t: 3 * t if t else 0.0, 3),
        (lambda t: np.sum(t[None][t[None] != 0]), 1),
        (lambda t: t + 1 if t > 0 else 2 * t, 2),  # a jump
        (lambda t: np.sqrt(t) if t > 0 else 2 * t, 2),  # a pole
        (lambda t: 1 / t if t != 0 else 2 * t, 2),
        (lambda t: t * np.log(t) if t != 0 else 0 * t, 0),
        (lambda t: np.inf if t < 0 else 3 * t, 3),
        (refusing, 3),
        (counting_down, 3),
    ],
)
def test_pieces_that_meet_share_and_others_keep_the_branch_taken(function, slope, tier):
    assert tier(gd.value_and_grad(function))(0.0) == (function(np.float64(0)), slope)


def test_box_cox_leaves_lambda_zero(tier):
    y = np.array([0.5, 2.0, 30.0])

    def cost(p, scale):
        z = np.log(y) if p["lam"] == 0 else (y ** p["lam"] - 1) / p["lam"]
        return scale * np.sum(z - p["mean"]), z

    (found, by_scale), z = tier(gd.grad(cost, (0, 1), has_aux=True))({"lam": 0.0, "mean": 1.0}, 2.0)
    np.testing.assert_allclose([found["lam"], found["mean"]], [np.sum(np.log(y) ** 2), -6], 1e-9)
    np.testing.assert_allclose([by_scale, *z], [np.sum(np.log(y) - 1), *np.log(y)], 1e-9)


def test_a_tie_that_theta_cannot_break_runs_the_cost_once():
    calls = []

    def cost(t):
        calls.append(1)
        d = np.abs(t[:, None] - t)
        return np.sum(1 / d[d > 0])

    np.testing.assert_allclose(gd.grad(cost)([0.0, 1.0]), [2, -2])
    assert len(calls) == 1


def guarded(t):
    if t[1] < 0:
        return np.inf
    z = t[:1]
    return z[z > 0].sum() + z[z < 0].sum() + t[1]


def leaving(t):
    if t[0] < 0:
        raise SystemExit
    return t[0] + max(t[1], 0)


def patched_by_mask(t):
    out, rest = np.ones_like(t), t != 0
    out[rest] = np.expm1(t[rest]) / t[rest]
    return out.sum()


def ces(t):
    return (3 ** t[0] / 4 + 3 * 2 ** t[0] / 4) ** (1 / t[0]) if t[0] != 0 else 3**0.25 * 2**0.75


@pytest.mark.parametrize(
    ("function", "slopes"),
    [
        (guarded, [1, 1]),
        (leaving, [1, 0.5]),
        (lambda t: np.where(t[0] == 0, 1, np.expm1(t[0]) / t[0]) + (t[1] if t[1] > 0 else 0), [0.5, 0.5]),
        (lambda t: np.where(t[0] > 0, np.sqrt(t[0]), 0) + (t[1] if t[1] > 0 else 0), [0, 0.5]),
        (lambda t: refusing(t[1]) + (t[0] if t[0] > 0 else 0), [0.5, 3]),
        (lambda t: np.sum((z := t + [0, 1])[z > 0] * np.log(z[z > 0])), [0, 1]),
        (patched_by_mask, [0.5, 0.5]),
        (ces, [3**0.25 * 2**0.75 * 3 / 32 * np.log(1.5) ** 2, 0]),  # half the variance of the logs
        (lambda t: (1 if t[0] == 0 else np.expm1(t[0]) / t[0]) + max(t[1], 0), [0.5, 0.5]),
        (lambda t: (t[0] if t[0] > 0 else 0) + (np.sqrt(t[1]) if t[1] > 0 else 0), [0.5, 0]),
        (lambda t: (t[0] if t[0] > 0 else 0) + (t[1] + 1 if t[1] > 0 else 3 * t[1]), [0.5, 3]),
        (lambda t: 1e12 + (t[0] + 1 if t[0] > 0 else 3 * t[0]), [3, 0]),
        (lambda t: t @ (t > 0), [0.5, 0.5]),
        (lambda t: np.einsum("i,i", t, (t > 0).astype(float)), [0.5, 0.5]),
        (lambda t: t[0] * float(t[0] > 0) + t[1] * int(t[1] > 0), [0.5, 0.5]),
        (lambda t: 2 * t.sum() if t.any() else 0 * t[0], [2, 2]),
        (lambda t: 2 * t[np.nonzero(t)].sum(), [2, 2]),
    ],
)
def test_every_spelling_of_a_tie_shares_even_beside_a_guard(function, slopes, tier):
    np.testing.assert_allclose(tier(gd.grad(function))(ZERO), slopes, 1e-9, 1e-11)


@pytest.mark.parametrize(
    "positive", [lambda z: z[z > 0], lambda z: z.where(z > 0, 0), lambda z: z.mask(z < 0, 0)]
)
def test_a_selection_in_pandas_shares(positive, tier):
    x = pytest.importorskip("pandas").Series([1.0, 2.0])
    assert tier(gd.grad(lambda t: positive(x * t).sum()))(0.0) == 1.5


def test_an_entry_that_nearly_ties_keeps_its_side():
    np.testing.assert_array_equal(gd.grad(lambda t: t[t > 0].sum())([0, -1e-12, 1e-12]), [0.5, 0, 1])


def test_a_cost_that_consumes_an_iterator_runs_once():
    batches = iter([1.0, 10.0, 100.0])
    assert gd.grad(lambda t: next(batches) * (t if t >= 0 else 0))(0.0) == 1
    assert next(batches) == 10
