"""Kinks and ties: the convention, and costs that are smooth overall."""

import numpy as np
import pytest
from support import central_difference

import tinygrad_gd as gd

X = np.array([[1.0, 2.0, -1.0], [1.0, -1.0, 0.5], [0.0, 0.0, 0.0], [1.0, 0.5, 3.0]])
Y = np.array([1.0, 0.0, 1.0, 1.0])
W = np.array([1.0, 2.0, 3.0])
ZERO = np.zeros(3)


@pytest.fixture(params=["grad", "jit"])
def tier(request):
    return gd.jit if request.param == "jit" else lambda function: function


def relu(t):
    return np.maximum(t, 0)


def relu_in_place(t):
    u = t * 1
    u[u < 0] = 0
    return u


def huber(r):
    return np.where(np.abs(r) <= 1, r**2 / 2, np.abs(r) - 0.5)


def distances(t):
    d2 = (t[:, None] + W[:, None] - t - W) ** 2
    return np.where(d2 > 0, np.sqrt(d2), 0)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (np.abs, 0),
        (relu, 0.5),
        (relu_in_place, 0.5),
        (lambda t: np.where(t > 0, t, 0), 0.5),
        (lambda t: np.where(t >= 0, t, 0.2 * t), 0.6),
        (lambda t: np.where(~(t > 0), 0, t), 0.5),
        (lambda t: np.where((t > 0) & (t < 6), t, 0), 0.5),
        (lambda t: t * (t > 0), 0.5),
        (lambda t: np.piecewise(t, [t < 0, t >= 0], [0, np.sin]), 0.5),
        (lambda t: np.piecewise(t, [t < 0, t >= 0], [np.cos, np.sin]), 1),
        (lambda t: np.piecewise(t, [t > 0], [np.sqrt]), 0),
        (lambda t: np.piecewise(t, [t > 0], [np.log]), 0),
        (lambda t: np.clip(t, 0, 1), 0.5),
        (lambda t: relu(relu(t)), 0.25),
        (lambda t: np.abs(np.abs(t)), 0),
        (lambda t: np.where(t > 0, t + 1, 3 * t), 3),  # a jump: the branch that was taken
        (lambda t: np.where(t == 0, 3 * t, t), 1),
        (lambda t: np.where(t > 0, np.sqrt(t), 0), 0),
        (lambda t: np.where(t > 0, t**0.7, 0), 0),
        (lambda t: np.where(t > 0, np.exp(-1 / t), 0), 0),
        (lambda t: np.where(t > 0, np.sqrt(t)[::-1][::-1], 0), 0),
        (lambda t: np.where((r := np.sqrt(t**2)) > 0, r, 0), 0),
    ],
)
def test_the_convention(function, slope, tier):
    np.testing.assert_allclose(tier(gd.grad(lambda t: W @ function(t)))(ZERO), slope * W)
    with np.errstate(all="ignore"):
        t = gd.Tensor(ZERO)
        (W @ function(t)).backward()
    np.testing.assert_allclose(t.grad, slope * W)


def test_a_many_way_tie_is_shared_equally_even_after_another_kink(tier):
    np.testing.assert_allclose(tier(gd.grad(lambda t: np.max(relu(t))))(ZERO), [1 / 6] * 3)


def test_a_tie_in_the_data_is_not_shared(tier):
    gradient = tier(gd.grad(lambda t, y: np.sum(np.where(y > 0, t[0], t[1]))))
    np.testing.assert_array_equal(gradient(ZERO, Y), [3, 1, 0])


def logistic(softplus):
    return lambda t: np.sum(softplus(X @ t) - Y * (X @ t))


def tail(z):
    return np.log1p(np.exp(-np.abs(z)))


def logistic_plain(t):
    return np.sum(np.logaddexp(0, X @ t) - Y * (X @ t))


def shifted_log_sum_exp(z):
    return np.max(z) + np.log(np.sum(np.exp(z - np.max(z))))


def curved(u):
    return np.exp(W @ u) + np.sum(np.sin(u + 1))


def identity(spelling):
    return lambda t: curved(spelling(t)), curved


def pair_table(t):
    d2 = (t[:, None] + W[:, None] - t - W) ** 2
    return np.sum(np.where(d2 > 0, t[0] * np.exp(-d2), 0))


def pair_table_plain(t):
    return np.sum(t[0] * np.exp(-((t[:, None] + W[:, None] - t - W) ** 2)) * (1 - np.eye(3)))


# Each cost sits on kinks at 0, and equals the second, which has none.
SMOOTH = {
    "logistic by maximum": (logistic(lambda z: relu(z) + tail(z)), logistic_plain),
    "logistic by where": (logistic(lambda z: np.where(z > 0, z, 0) + tail(z)), logistic_plain),
    "logistic by a mask": (logistic(lambda z: z * (z >= 0) + tail(z)), logistic_plain),
    "logistic by clip": (logistic(lambda z: np.clip(z, 0, None) + tail(z)), logistic_plain),
    "logistic by branches": (
        logistic(lambda z: np.where(z > 0, z + np.log1p(np.exp(-z)), np.log1p(np.exp(z)))),
        logistic_plain,
    ),
    "logistic by a shift": (
        logistic(lambda z: relu(z) + np.log(np.exp(-relu(z)) + np.exp(z - relu(z)))),
        logistic_plain,
    ),
    "log-sum-exp": (lambda t: shifted_log_sum_exp(X @ t), lambda t: np.log(np.sum(np.exp(X @ t)))),
    "max plus min": (lambda t: np.exp(np.max(t[:2]) + np.min(t[:2])), lambda t: np.exp(t[0] + t[1])),
    "max times min": (lambda t: np.maximum(t[0], t[1]) * np.minimum(t[0], t[1]), lambda t: t[0] * t[1]),
    "cos of abs": (lambda t: np.sum(np.cos(np.abs(X @ t))), lambda t: np.sum(np.cos(X @ t))),
    "huber": (lambda t: np.sum(huber(X @ t)), lambda t: np.sum((X @ t) ** 2) / 2),
    "parts": identity(lambda t: relu(t) - relu(-t)),
    "parts by where": identity(lambda t: np.where(t > 0, t, 0) + np.where(t < 0, t, 0)),
    "parts by masks": identity(lambda t: t * (t > 0) + (t < 0).astype(float) * t),
    "parts by steps": identity(lambda t: 1.0 * (t > 0) * t + (1 - (t >= 0)) * t),
    "pinball": identity(lambda t: t * (0.3 - (t < 0)) + t * np.where(t > 0, 0.7, 1.7)),
    "heaviside": identity(lambda t: t * np.heaviside(t, 0) + np.minimum(t, 0)),
    "scaled sign": identity(lambda t: 2 * np.sign(t) * np.abs(t) / 2),
    "relu of relu": identity(lambda t: relu(relu(t)) - relu(relu(-t) * 1)),
    "abs of relu": identity(lambda t: np.abs(relu(t)) - np.abs(np.minimum(t, 0))),
    "abs of abs": identity(lambda t: 2 * relu(t) - np.abs(np.abs(t))),
    "relu of abs": identity(lambda t: 2 * relu(t) - relu(np.abs(t))),
    "copysign": identity(lambda t: np.copysign(t, t)),
    "copysign of abs": (lambda t: curved(np.copysign(np.sinh(np.abs(t)), t)), lambda t: curved(np.sinh(t))),
    "a knot": (
        lambda t: np.sum(np.interp(t, [-1, 0, 1], [1, 0, 1]) ** 2),
        lambda t: np.sum(t**2),
    ),
    "piecewise": identity(
        lambda t: np.piecewise(t, [t > 0], [lambda u: u]) + np.piecewise(t, [t < 0, t >= 0], [lambda u: u, 0])
    ),
    "sign times abs": identity(lambda t: np.sign(t) * np.abs(t)),
    "where of abs": identity(lambda t: np.where(np.abs(t) > 0, t, 0)),
    "where of a square": identity(lambda t: np.where(t**2 > 0, t, 0)),
    "clip at both ends": identity(lambda t: t + np.clip(t, ZERO, ZERO)),
    "max of relus": identity(lambda t: np.max(np.stack([relu(t), t / 2]), axis=0) + np.minimum(t, 0)),
    "a tie that cannot break": (pair_table, pair_table_plain),
    "masked diagonal": (
        lambda t: np.sum(distances(t) ** 3),
        lambda t: np.sum(np.abs((t + W)[:, None] - t - W) ** 3),
    ),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_costs_are_right_from_zero(name, tier):
    cost, plain = SMOOTH[name]
    for derivative in gd.grad, gd.hessian:
        function = tier(derivative(cost))
        for theta in np.array([0.01, -0.02, 0.04]), ZERO:
            np.testing.assert_allclose(function(theta), derivative(plain)(theta), atol=1e-12)
    np.testing.assert_allclose(gd.grad(cost)(ZERO), central_difference(plain, ZERO), atol=1e-6)


@pytest.mark.parametrize("name", SMOOTH)
def test_third_derivatives_and_products(name):
    cost, plain = SMOOTH[name]
    np.testing.assert_allclose(gd.jvp(cost)(ZERO, W), gd.grad(plain)(ZERO) @ W, atol=1e-12)
    np.testing.assert_allclose(gd.hvp(cost)(ZERO, W), gd.hessian(plain)(ZERO) @ W, atol=1e-12)
    third = [gd.jacobian(lambda t, f=f: gd.hvp(f)(t, W))(ZERO) for f in (cost, plain)]
    np.testing.assert_allclose(*third, atol=1e-11)


def test_the_stable_logistic_loss_has_its_textbook_hessian(tier):
    np.testing.assert_allclose(tier(gd.hessian(SMOOTH["logistic by maximum"][0]))(ZERO), X.T @ X / 4)


def test_settling_leaves_values_and_dtypes_alone():
    value, _ = gd.value_and_grad(gd.grad(lambda x: np.abs(x) + x**2))(0.0)
    assert value == 0
    for cost, _ in SMOOTH.values():
        assert gd.hessian(cost)(ZERO.astype(np.float32)).dtype == np.float32


def test_a_tie_in_an_outer_variable_does_not_change_the_inner_gradient():
    def inner(x):
        return gd.grad(lambda y: np.where(x > 0, y, 3 * y))(0.0)

    assert gd.value_and_grad(lambda x: inner(x) + x)(0.0) == (3, 1)


def test_copysign_keeps_its_values_and_its_true_kink(tier):
    function = tier(gd.value_and_grad(lambda t: W @ np.copysign(t, np.array([-0.0, 0.0, -1.0]))))
    value, gradient = function(np.array([2.0, -1.0, 0.0]))
    assert value == 0
    np.testing.assert_array_equal(gradient, [-1, -2, 0])


def test_pythons_max_and_min_share_a_tie(tier):
    assert tier(gd.grad(lambda t: max(t, 0) + min(t, 0)))(0.0) == 1


def test_the_square_of_a_3_norm_has_no_hessian_at_the_origin():
    np.testing.assert_array_equal(gd.grad(lambda t: np.linalg.norm(t, 3) ** 2)(ZERO), ZERO)
    with pytest.warns(gd.NonFiniteWarning):
        assert np.isnan(gd.hessian(lambda t: np.linalg.norm(t, 3) ** 2)(ZERO)).any()


@pytest.mark.parametrize(
    ("patched", "slope", "curvature"),
    [  # from their series
        (lambda t: np.where(t == 0, 1, t / np.expm1(t)), -1 / 2, 1 / 6),
        (lambda t: np.where(t == 0, 1 - t / 2, t / np.expm1(t)), -1 / 2, 1 / 6),
        (lambda t: np.where(t != 0, (W**t - 1) / t, np.log(W)), np.log(W) ** 2 / 2, np.log(W) ** 3 / 3),
        (lambda t: np.where(t == 0, 1, np.expm1(300 * t) / (300 * t)), 150, 30_000),
        (lambda t: np.where(t == 0, 1, np.sin(t) / np.where(t == 0, 1, t)), 0, -1 / 3),
        (lambda t: np.where(t == 0, 0, 2 * t + t**2), 2, 2),
        (lambda t: np.where(t == 0, 1, (1 + 1 / t) * np.log1p(t)), 1 / 2, -1 / 3),
        (lambda t: np.where(t == 0, 1, np.expm1(t) * t**-1), 1 / 2, 1 / 3),
        (lambda t: np.where(t == 0, 0, 1 / np.tanh(t) - 1 / t), 1 / 3, 0),
        (lambda t: np.where(t == 0, 1 / 360, t / (1 - (1 + t) ** -360)), 361 / 720, (360**2 - 1) / 2160),
        (lambda t: np.where(np.abs(t) > 0, np.expm1(t) / t, 1), 1 / 2, 1 / 3),
        (lambda t: np.nan_to_num(np.expm1(t) / t, nan=1), 1 / 2, 1 / 3),
    ],
)
def test_a_patch_gets_the_derivatives_of_the_formula_around_it(patched, slope, curvature, tier):
    gradient = tier(gd.grad(lambda t: np.sum(patched(t))))
    gradient(W / 999)
    np.testing.assert_allclose(gradient(ZERO), slope, 1e-9, 1e-11)
    np.testing.assert_allclose(np.diag(tier(gd.jacobian(gradient))(ZERO)), curvature, 1e-6, 1e-8)


def test_a_patch_holds_at_every_scale_of_the_data(tier):
    s = 10.0 ** np.arange(-6, 12)
    decay = tier(gd.grad(lambda r, s: np.sum(np.where(r == 0, s, (1 - np.exp(-r * s)) / r))))
    for scales in s, s[::-1].copy():
        np.testing.assert_allclose(decay(0 * s, scales), -(scales**2) / 2, 1e-9)
    sinc = tier(gd.hessian(lambda t: np.sum(np.where(t == 0, s, np.sin(s * t) / t))))
    np.testing.assert_allclose(np.diag(sinc(0 * s)), -(s**3) / 3, 1e-6)


def test_a_patch_holds_in_float32_and_away_from_zero(tier):
    utility = tier(gd.grad(lambda c: np.where(c == 1, np.log(5e4), (5e4 ** (1 - c) - 1) / (1 - c))))
    np.testing.assert_allclose(utility(np.float32(1)), -(np.log(5e4) ** 2) / 2, 1e-6)
    mean = tier(gd.grad(lambda t: np.where(t[0] == t[1], t[0], (t[0] - t[1]) / np.log(t[0] / t[1]))))
    np.testing.assert_allclose(mean(np.full(2, 1e-5)), 0.5, 1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("patched", "slope"),
    [
        (lambda t: np.where(t == 0, 1 - t / 2, t / np.expm1(t)), -0.5),
        (lambda t: np.where(t == 0, 1, np.sin(t) / t), 0),
        (lambda t: np.where(t == 0, 0, 1 / t), 0),
        (lambda t: np.where(t == 0, 0, t / np.abs(t)), 0),
        (lambda t: np.where(t == 0, 0.1, (t**3 + t**2) / t), 0),  # a jump
        (lambda t: np.where(t == 0, 0, t**2 * np.log(np.abs(t)) / t), 0),
    ],
)
def test_a_right_patch_or_a_guard_is_quiet(patched, slope, tier):
    np.testing.assert_array_equal(tier(gd.grad(lambda t: np.sum(patched(t))))(ZERO), [slope] * 3)
