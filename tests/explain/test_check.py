"""Right gradients pass, wrong ones get their cause, and kinks and noise are told apart from both."""

import numpy as np
import pytest
from support import shared, shared_module

import tinygrad_gd as gd

rng = np.random.default_rng(0)
X, y, w = rng.normal(size=(25, 3)), rng.normal(size=25), rng.normal(size=3)


def cost(w, X, y):
    return np.mean((X @ w - y) ** 2) / 2


def right(w, X, y):
    return X.T @ (X @ w - y) / len(y)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_tolerance_follows_the_scale(scale):
    def scaled(*args):
        return scale * cost(*args)

    assert gd.check_gradient(scaled, w, X, y, against=lambda *args: scale * right(*args))
    assert not gd.check_gradient(scaled, w, X, y, against=lambda *args: 1.001 * scale * right(*args))
    assert {row.verdict for row in gd.check_gradient(scaled, w, X, y).rows} == {"ok"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda g: -g, "a flipped sign"),
        (lambda g: 2 * g, "a constant factor of 2."),
        (lambda g: g / 2, "a constant factor of 1/2."),
        (lambda g: 25 * g, "a constant factor of m, where m = 25 is len(X)"),
        (lambda g: g / 25, "a constant factor of 1/m"),
        (lambda g: -50 * g, "a flipped sign and a constant factor of 2m"),
        (lambda g: 1.7 * g, "a constant factor of 1.7"),
        (lambda g: g[:, None], "a wrong shape"),
        (lambda g: g.sum(), "a wrong shape"),
        (lambda g: g * [1, -1, 1], "one wrong component, w[1]: a flipped sign"),
        (lambda g: g + [0, 0, g[0] ** 2], "one wrong component, w[2]."),
        (lambda g: g[[1, 0, 2]], "the components w[0] and w[1] are swapped"),
        (lambda g: g + 0.1, "the formula itself is wrong, by the same amount"),
        (lambda g: g**3, "the formula itself is wrong"),
        (lambda g: g * np.nan, "it holds NaN"),
        (lambda g: 0 * g, "it is zero everywhere"),
        (lambda g: (g + 0).astype(int), "truncation by an integer array"),
    ],
)
def test_names_the_cause(fault, cause):
    report = gd.check_gradient(cost, 5 * w, X, y, against=lambda *args: fault(right(*args)))
    assert not report
    assert report.cause.startswith(cause)
    assert "Likely cause" in str(report)


@pytest.mark.parametrize("rows", [2, 3])
def test_transposed(rows):
    B = rng.normal(size=(rows, 3))
    report = gd.check_gradient(
        lambda W: np.sum(W**2 * B), np.ones((rows, 3)), against=lambda W: (2 * W * B).T
    )
    assert "transposed" in report.cause


@pytest.mark.parametrize("zeros", [lambda theta: np.array([0, 0]), np.zeros_like])
@pytest.mark.parametrize("start", [[0, -1], np.array([0, -1])])
def test_the_first_tutorials_fault(zeros, start):
    x, y = np.loadtxt(shared("data/tutorials/data.csv"), delimiter=",").T

    def by_hand(theta, x, y):
        gradient = zeros(theta)
        for xi, yi in zip(x, y):
            error = theta[0] + theta[1] * xi - yi
            gradient[0] += error / len(x)
            gradient[1] += error * xi / len(x)
        return gradient

    report = gd.check_gradient(
        lambda t, x, y: np.mean((t[0] + t[1] * x - y) ** 2) / 2, start, x, y, against=by_hand
    )
    assert report.cause.startswith("truncation by an integer array")


def test_a_fault_that_hides_at_the_given_point():
    assert not gd.check_gradient(lambda w: np.sum(w**2), np.zeros(2), against=lambda w: w)
    assert gd.check_gradient(lambda w: np.sum(w**2), np.zeros(2), against=lambda w: w, points=1)


def test_a_small_component_counts():
    report = gd.check_gradient(lambda t: 1e6 * t[0] ** 2 + t[1] ** 2, [1, 1], against=lambda t: t * [2e6, 1])
    assert report.cause.startswith("one wrong component, t[1]")


def test_numbers_from_paper():
    assert gd.check_gradient(lambda x: x**2 - 4 * x, 3, against=2)
    assert gd.check_gradient(lambda x: x**2 - 4 * x, 2, against=0)
    assert gd.check_gradient(lambda t: np.exp(t[0]) * t[1], [1, 2], against=[5.44, 2.718])
    assert not gd.check_gradient(lambda t: np.exp(t[0]) * t[1], [1, 2], against=[5.46, 2.718])
    assert not gd.check_gradient(lambda x: 1.2 * x**2, 1, against=2)
    assert gd.check_gradient(lambda x: x**2 - 4 * x, 3, against=-2).cause.startswith("a flipped sign")


def test_at_a_minimum():
    best = np.linalg.lstsq(X, y)[0]
    assert gd.check_gradient(cost, best, X, y)
    assert gd.check_gradient(cost, best, X, y, against=right)
    assert gd.check_gradient(cost, best, X, y, against=right, points=1)
    assert gd.check_gradient(cost, best, X, y, against=[0, 0, 0])


def test_nests_and_argnums():
    def nested(X, p, c):
        return np.sum((X @ p["w"] + p["b"]) ** 2) * c

    def by_hand(X, p, c, factor=1):
        r = X @ p["w"] + p["b"]
        return {"b": 2 * c * r.sum(), "w": factor * 2 * c * X.T @ r}, r @ r

    args = nested, X, {"w": w, "b": 1.0}, 2.0
    assert gd.check_gradient(*args, argnums=(1, 2))
    assert gd.check_gradient(*args, argnums=(1, 2), against=by_hand)
    report = gd.check_gradient(*args, argnums=(1, 2), against=lambda *args: by_hand(*args, factor=-1))
    assert report.cause.startswith("only the gradient of p['w'] is wrong: a flipped sign")
    assert "keys" in gd.check_gradient(*args, argnums=1, against={"w": w}).cause


def test_a_kink_is_not_a_fault():
    def relu(x):
        return np.sum(np.maximum(x, 0))

    for against in (None, lambda x: 1.0 * (x > 0)):
        report = gd.check_gradient(relu, [0, 1], against=against)
        assert report
        assert "kink in x[0]: its slope is 0 on one side and 1" in " ".join(str(report).split())
    assert not gd.check_gradient(relu, [0, 1], against=[5, 1])
    assert gd.check_gradient(relu, np.zeros(200), against=lambda x: 1.0 * (x > 0))
    assert gd.check_gradient(relu, np.zeros(200))
    assert gd.check_gradient(relu, [1e-7, -1e-5])


def test_noise_is_not_a_fault():
    report = gd.check_gradient(lambda x: 1e15 + np.sin(x), 1.0)
    assert report
    assert "noise" in str(report)
    assert "nothing could be confirmed" in str(report)
    assert gd.check_gradient(lambda w: np.sum(np.sin(w.astype(np.float32))), w)
    assert gd.check_gradient(cost, *(a.astype(np.float32) for a in (w, X, y)), against=right)


@pytest.mark.parametrize("size", [1, 300])
def test_finite_differences_catch_a_cut_gradient(size):
    report = gd.check_gradient(lambda x: np.sum(x**2) + x[-1] * gd.stop_gradient(x[-1]), np.ones(size))
    assert "stop_gradient" in report.cause


def test_near_the_edge_of_the_domain():
    for x in (1e-9, 1 - 1e-6):
        assert gd.check_gradient(lambda p: np.log(p) + np.log(1 - p), x)


@pytest.mark.parametrize("k", range(18))
def test_everyday_costs(k):
    _, function, theta, _ = shared_module("cases/everyday_costs.py").COSTS[k]
    report = gd.check_gradient(function, theta, points=1)
    assert report
    assert all(abs(row.other - row.derived) <= 1e-5 * (1 + abs(row.derived)) for row in report.rows)


def test_the_callers_arrays_are_left_alone():
    def careless(w, X, y):
        gradient = right(w, X, y)
        w[:], X[:] = 0, 0
        return gradient

    mine = w.copy(), X.copy()
    assert gd.check_gradient(cost, *mine, y, against=careless)
    assert (mine[0] == w).all() and (mine[1] == X).all()


@pytest.mark.parametrize(
    "options", [{"points": 0}, {"rtol": -1}, {"against": lambda x: None}, {"against": "2x"}]
)
def test_bad_input(options):
    with pytest.raises(gd.Error):
        gd.check_gradient(np.sin, 1.0, **options)


def test_numbers_with_too_few_digits_are_called_rounded():
    assert gd.check_gradient(np.exp, 1.0, against=2.7).cause.startswith("rounding")
    assert not gd.check_gradient(np.exp, 1.0, against=2.8).cause.startswith("rounding")


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def regularised(theta, X, y):
    h = sigmoid(X @ theta)
    error = np.mean((h - y) ** 2) / 2
    penalty = np.sum(theta[1:] ** 2) / (2 * len(y))
    return error + penalty


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"penalty": [0, 0, 0]}, ["a missing term", "through `penalty`"]),
        ({"penalty": [0, 25, 25]}, ["one wrong term", "through `penalty`", "factor of m,"]),
        ({"penalty": [1, 1, 1]}, ["one wrong component, theta[0], by 0.04 times the parameter", "bias"]),
        ({"error": -1}, ["one wrong term", "through `error`", "a flipped sign"]),
        ({"link": False}, ["a missing link", "gradient of `h`", "passed to `z`"]),
    ],
)
def test_a_slip_in_one_step_is_found(mistake, words):
    def by_hand(theta, X, y, penalty=(0, 1, 1), error=1, link=True):
        h = sigmoid(X @ theta)
        return (error * X.T @ ((h - y) * (h * (1 - h) if link else 1)) + penalty * theta) / len(y)

    assert gd.check_gradient(regularised, w, X, y, against=by_hand)
    cause = gd.check_gradient(regularised, w, X, y, against=lambda *args: by_hand(*args, **mistake)).cause
    assert [word for word in words if word not in cause] == []


def test_half_of_the_product_rule():
    report = gd.check_gradient(lambda x: x * np.sin(x), 1.0, against=np.sin)
    assert "a missing term" in report.cause and "sin(x)" in report.cause


def test_a_function_that_gives_the_cost_too():
    assert gd.check_gradient(cost, w, X, y, against=lambda *args: (cost(*args), right(*args)))
    assert not gd.check_gradient(cost, w, X, y, against=lambda *args: (cost(*args), -right(*args)))


def test_a_forgotten_keyword_is_named():
    assert "argnums=(0, 1)" in gd.check_gradient(lambda a, b: a * b, 2, 3, against=lambda a, b: (b, a)).cause
    with pytest.raises(gd.Error, match="against="):
        gd.check_gradient(cost, w, X, y, right)


def test_no_gradient_agrees_where_the_cost_is_undefined():
    assert "the cost is nan" in gd.check_gradient(np.log, -1.0, against=lambda x: 1 / x).cause
