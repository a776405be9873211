"""Derived gradients equal hand-derived ones, to 1e-12, uncompiled and compiled."""

import numpy as np
import pytest

import tinygrad_gd as gd


def problems(m):
    """name -> (cost, gradient by hand, theta), on m rows."""
    rng = np.random.default_rng(0)
    X, y, w, b = rng.normal(size=(m, 4)), rng.normal(size=m), rng.normal(size=4), rng.normal(size=4)
    x, A, labels = X[:, 0], rng.normal(size=(4, 4)), rng.integers(3, size=m)
    S, yes, one_hot = A + A.T, y > 0, np.eye(3)[labels]

    def sigmoid(z):
        return 1 / (1 + np.exp(-z))

    def softmax(z):
        return np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)

    def network(p):
        return np.mean((np.tanh(X @ p[0] + p[1]) @ p[2] + p[3] - y) ** 2) / 2

    def network_by_hand(p):
        hidden = np.tanh(X @ p[0] + p[1])
        error = (hidden @ p[2] + p[3] - y) / m
        back = np.outer(error, p[2]) * (1 - hidden**2)
        return [X.T @ back, back.sum(0), hidden.T @ error, error.sum()]

    return {
        "parabola": (lambda x: x**2 - 4 * x, lambda x: 2 * x - 4, 10.0),
        "line": (
            lambda t: np.sum((t[0] + t[1] * x - y) ** 2) / (2 * m),
            lambda t: np.array([np.sum(t[0] + t[1] * x - y), np.sum((t[0] + t[1] * x - y) * x)]) / m,
            [0, -1],
        ),
        "mean squared error": (
            lambda p: np.mean((y - (X @ p["w"] + p["b"])) ** 2),
            lambda p: {
                "w": -2 / m * X.T @ (y - X @ p["w"] - p["b"]),
                "b": -2 / m * np.sum(y - X @ p["w"] - p["b"]),
            },
            {"w": w, "b": 0.5},
        ),
        "one sample": (
            lambda p: (y[3] - (np.dot(p[0], X[3]) + p[1])) ** 2,
            lambda p: (-2 * X[3] * (y[3] - p[0] @ X[3] - p[1]), -2 * (y[3] - p[0] @ X[3] - p[1])),
            (w, 0.5),
        ),
        "symmetric quadratic": (lambda t: t @ S @ t / 2 - b @ t, lambda t: S @ t - b, w),
        "unsymmetric quadratic": (lambda t: t.T @ A @ t / 2 - b.T @ t, lambda t: (A + A.T) @ t / 2 - b, w),
        "ridge": (
            lambda t: np.mean((X @ t - y) ** 2) + 0.3 * np.sum(t[1:] ** 2),
            lambda t: 2 / m * X.T @ (X @ t - y) + 0.6 * np.r_[0, t[1:]],
            w,
        ),
        "logistic": (
            lambda t: -np.mean(yes * np.log(h := sigmoid(X @ t)) + (1 - yes) * np.log(1 - h)),
            lambda t: X.T @ (sigmoid(X @ t) - yes) / m,
            w,
        ),
        "softmax": (
            lambda W: -np.mean(np.log(softmax(X @ W)[np.arange(m), labels])),
            lambda W: X.T @ (softmax(X @ W) - one_hot) / m,
            rng.normal(size=(4, 3)),
        ),
        "network": (network, network_by_hand, [rng.normal(size=s) for s in [(4, 5), 5, 5, ()]]),
    }


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("m", [7, 1031])
@pytest.mark.parametrize("name", problems(7))
def test_gradient(name, m, compiled):
    cost, by_hand, theta = problems(m)[name]
    function = gd.jit(gd.value_and_grad(cost)) if compiled else gd.value_and_grad(cost)
    expected = by_hand(theta)
    for _ in range(2):
        value, got = function(theta)
        assert value == pytest.approx(cost(theta), rel=1e-12)
        nested = isinstance(expected, dict | list | tuple)
        assert not nested or type(got) is type(expected)
        keys = list(expected) if isinstance(expected, dict) else range(len(expected)) if nested else [...]
        for key in keys:
            np.testing.assert_allclose(
                got[key], np.asarray(expected[key] if nested else expected), 1e-12, 1e-12
            )
            assert got[key].shape == np.shape(expected[key] if nested else expected)
