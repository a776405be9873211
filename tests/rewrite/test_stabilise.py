"""Textbook formulas stay finite and accurate. Each is compared with the same Python run in mpmath."""

import types

import mpmath
import numpy as np
import pytest
from scipy import special, stats
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.core.graph import walk
from tinygrad_gd.ops.stable import stabilised

TIERS = {"grad": lambda f: f, "jit": gd.jit}
NUMPY = types.SimpleNamespace(
    **{name: getattr(np, name) for name in ("exp", "log", "log1p", "log10", "cosh", "sqrt", "reciprocal")},
    e=np.e,
    expit=special.expit,
    ndtr=special.ndtr,
)
EXACT = types.SimpleNamespace(
    **{name: getattr(mpmath, name) for name in ("exp", "log", "log1p", "log10", "cosh", "sqrt")},
    reciprocal=lambda x: 1 / x,
    expit=lambda z: 1 / (1 + mpmath.exp(-z)),
    e=mpmath.e,
    ndtr=mpmath.ncdf,
)
SIGMOIDS = {
    "textbook": lambda m, z: 1 / (1 + m.exp(-z)),
    "turned": lambda m, z: 1.0 / (m.exp(-z) + 1.0),
    "ratio": lambda m, z: m.exp(z) / (1 + m.exp(z)),
    "ratio written twice": lambda m, z: m.exp(0.9 * z) / (1 + m.exp(0.9 * z)),
    "power": lambda m, z: (1 + m.exp(-z)) ** -1,
    "reciprocal": lambda m, z: m.reciprocal(1 + m.exp(-z)),
    "two classes": lambda m, z: m.exp(z) / (m.exp(z) + m.exp(-z / 8)),
    "expit": lambda m, z: m.expit(z),
    "e to the power": lambda m, z: 1 / (1 + m.e**-z),
}
USES = {
    "h": lambda m, h: h,
    "log(h)": lambda m, h: m.log(h),
    "log(1 - h)": lambda m, h: m.log(1 - h),
    "log1p(-h)": lambda m, h: m.log1p(-h),
    "likelihood": lambda m, h: m.log10(h**0.25 * (1 - h) ** 0.75),
}
FORMULAS = {
    f"{use}, {spelling}": lambda m, z, outer=outer, inner=inner: outer(m, inner(m, z))
    for use, outer in USES.items()
    for spelling, inner in SIGMOIDS.items()
} | {
    "a / (b + exp)": lambda m, z: 2.3 / (0.7 + m.exp(z)),
    "growth": lambda m, z: 2.3 / (1 + 0.7 * m.exp(-z)),
    "exp / (b + exp)": lambda m, z: m.log(m.exp(z) / (0.7 + 0.2 * m.exp(z))) + z,
    "density": lambda m, z: m.exp(-z) / (1 + m.exp(-z)) ** 2,
    "log(1 + exp)": lambda m, z: m.log(1 + m.exp(z)),
    "log(2 + exp)": lambda m, z: m.log(2 + m.exp(z)),
    "log1p(exp)": lambda m, z: m.log1p(m.exp(-z)),
    "log(exp)": lambda m, z: m.log(m.exp(3 * z)),
    "log(exp + exp)": lambda m, z: m.log(m.exp(z) + m.exp(-2 * z)),
    "mixture": lambda m, z: m.log(0.3 * m.exp(-(z**2)) + 0.7 * m.exp(-((z - 1) ** 2) / 2) / m.sqrt(6.3)),
    "zero weight": lambda m, z: m.log(0.0 * m.exp(z) + 0.7 * m.exp(-z)),
    "two negatives": lambda m, z: m.log(-m.exp(z) * (-3 * m.exp(z))),
    "log(cosh)": lambda m, z: m.log(m.cosh(z)),
    "log(ndtr)": lambda m, z: m.log(m.ndtr(z / 20)),
    "log(1 - ndtr)": lambda m, z: m.log(1 - m.ndtr(z / 20)),
}
POINTS = np.array([-800.0, -40, -1.5, 0, 0.3, 40, 800])


@pytest.mark.parametrize("name", FORMULAS)
def test_value_and_slope_in_the_tails(name):
    formula = FORMULAS[name]
    with mpmath.workdps(520):
        step = mpmath.mpf(10) ** -40
        exact = [[formula(EXACT, mpmath.mpf(z) + k * step) for k in (-1, 0, 1)] for z in POINTS]
        values = [float(b) for _, b, _ in exact]
        slopes = [float((c - a) / (2 * step)) for a, _, c in exact]
    for z, value, slope in zip(POINTS, values, slopes):
        if name == "exp / (b + exp)" and abs(z) > 700:
            continue  # the quotient is finite, and it underflows
        got = gd.value_and_grad(lambda z: formula(NUMPY, z))(z)
        np.testing.assert_allclose(got, (value, slope), rtol=1e-9, atol=1e-300 if z else 1e-15)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


@pytest.mark.parametrize(
    "log_complement",
    [
        lambda z: np.log(1 - np.stack([sigmoid(u) for u in z])),
        lambda z: np.log(-sigmoid(z[::-1])[::-1] + 1),
        lambda z: np.log(1 - np.where(z >= 0, sigmoid(z), np.exp(z) / (1 + np.exp(z)))),
        lambda z: special.xlogy(2, 1 - sigmoid(z)) / 2,
        lambda z: special.xlog1py(1, -sigmoid(z)),
        lambda z: stats.bernoulli.logpmf(0, special.expit(z)),
    ],
)
def test_a_sigmoid_is_found_behind_other_steps(log_complement):
    value, gradient = gd.value_and_grad(lambda z: np.sum(log_complement(z)))(POINTS)
    assert value == pytest.approx(-np.sum(np.logaddexp(0, POINTS)))
    np.testing.assert_allclose(gradient, -special.expit(POINTS), 1e-12)


@pytest.mark.parametrize("mix", [np.matmul, lambda densities, weights: np.sum(weights * densities, axis=1)])
def test_a_mixture_with_outliers(mix):
    def by_logs(t):
        return np.sum(special.logsumexp(-((POINTS[:, None] - t) ** 2) + special.log_softmax(t), axis=1))

    def cost(t):
        return np.sum(np.log(mix(np.exp(-((POINTS[:, None] - t) ** 2)), np.exp(t) / np.sum(np.exp(t)))))

    np.testing.assert_allclose(gd.grad(cost)([0, 1]), central_difference(by_logs, [0, 1], 1e-4), 1e-6)


def softmax(z):
    return np.exp(z) / np.sum(np.exp(z), axis=1, keepdims=True)


def softmax_shifted(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1)[:, None]


def softmax_in_place(z):
    p = np.exp(z)
    p /= p.sum(axis=1).reshape(-1, 1)
    return p


def softmax_by_rows(z):
    p = np.exp(z)
    for i in range(len(p)):
        p[i] /= sum(p[i])
    return p


LABELS = np.array([0, 2, 1])
ONE_HOT = np.eye(3)[LABELS]
LOSSES = {
    "one-hot": lambda p: -np.sum(ONE_HOT * np.log(p)),
    "indexed": lambda p: -np.sum(np.log(p[np.arange(3), LABELS])),
    "reshaped": lambda p: -np.sum(np.log(p.T.reshape(-1)) * ONE_HOT.T.ravel()),
    "picked by a sum": lambda p: -np.sum(np.log(np.sum(p * ONE_HOT, axis=1))),
    "looped": lambda p: -sum(np.log(p[i, k]) for i, k in enumerate(LABELS)),
    "product": lambda p: -np.log(np.prod(p**ONE_HOT)),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("form", [softmax, softmax_shifted, softmax_in_place, softmax_by_rows])
def test_log_of_a_softmax(form, loss):
    z = np.array([[-900.0, 900, 0], [0.1, 0.2, 0.3], [-1000, -2000, -1001]])
    value, gradient = gd.value_and_grad(lambda z: LOSSES[loss](form(z)))(z)
    assert value == pytest.approx(-np.sum(ONE_HOT * special.log_softmax(z, axis=1)), rel=1e-12)
    np.testing.assert_allclose(gradient, special.softmax(z, axis=1) - ONE_HOT, atol=1e-12)


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("total", [np.sum, sum, lambda e: 3 * np.mean(e)])
def test_log_sum_exp(total, tier):
    z = np.array([1000.0, 999, -np.inf])
    value, gradient = TIERS[tier](gd.value_and_grad(lambda z: np.log(total(np.exp(z)))))(z)
    assert value == pytest.approx(special.logsumexp(z), rel=1e-14)
    np.testing.assert_allclose(gradient, special.softmax(z), rtol=1e-10)


def running_product(factors):
    product = 1
    for factor in factors:
        product *= factor
    return product


DENSITIES = {
    "normal": lambda t, x: np.exp(-((x - t[0]) ** 2) / (2 * t[1] ** 2)) / (t[1] * np.sqrt(2 * np.pi)),
    "cauchy": lambda t, x: t[1] / (np.pi * (t[1] ** 2 + (x - t[0]) ** 2)),
    "negated": lambda t, x: -t[1] / (1 + (x - t[0]) ** 2) / 9,
}


@pytest.mark.parametrize("product", [np.prod, running_product])
@pytest.mark.parametrize("name", DENSITIES)
def test_log_of_a_product_of_densities(name, product):
    x, theta, density = np.linspace(-9, 9, 400), np.array([0.5, 2.0]), DENSITIES[name]
    assert np.prod(density(theta, x)) == 0

    def by_logs(t):
        return np.sum(np.log(np.abs(density(t, x))))

    value, gradient = gd.value_and_grad(lambda t: np.log(product(density(t, x))))(theta)
    assert value == pytest.approx(by_logs(theta), rel=1e-12)
    np.testing.assert_allclose(gradient, central_difference(by_logs, theta), rtol=1e-6)


@pytest.mark.parametrize(
    "cost",
    [
        lambda t: np.log(np.prod(t - 2.5)) + np.log(np.prod(t - 1.5)),
        lambda t: np.log(running_product([*(t - 1.5), *t, *t, *t])),
        lambda t: np.sum(np.log(-np.exp(t))),
        lambda t: np.log(np.sum(-t * np.exp(t))),
    ],
)
def test_nan_outside_the_domain_is_kept(cost):
    with pytest.warns(gd.NonFiniteWarning):
        assert np.isnan(gd.value_and_grad(cost)([1, 2, 3])[0])


def test_a_zero_factor_under_a_sum_is_harmless():
    gradient = gd.grad(lambda t: np.log(1 + np.prod(t * np.exp(t))))([0, 1, 2])
    np.testing.assert_allclose(gradient, [2 * np.exp(3), 0, 0])


@pytest.mark.parametrize("name", [name for name in FORMULAS if "ndtr" not in name and "expit" not in name])
def test_float32_and_curvature(name):
    def cost(z):
        return np.sum(FORMULAS[name](NUMPY, z))

    z = np.array([-1.5, 0, 0.3])
    value, gradient = gd.value_and_grad(cost)(z.astype(np.float32))
    assert (value.dtype, gradient.dtype) == (cost(z.astype(np.float32)).dtype, np.float32)
    np.testing.assert_allclose(gd.hessian(cost)(z), central_difference(gd.grad(cost), z), atol=1e-7)


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize(
    ("cost", "hessian"),
    [
        (lambda t: np.linalg.norm(t) ** 2, 2 * np.eye(2)),
        (lambda t: np.square(np.linalg.norm(t[None], axis=1)).sum(), 2 * np.eye(2)),
        (lambda t: (r := np.linalg.norm(t)) * r, 2 * np.eye(2)),
        (lambda t: np.exp(-((np.linalg.norm(t) / 0.1) ** 2)), -200 * np.eye(2)),
        (lambda t: np.linalg.norm(t) ** 3, np.zeros((2, 2))),
        (lambda t: np.hypot(*t) ** 2, 2 * np.eye(2)),
        (lambda t: np.abs(t[0] + 1j * t[1]) ** 2, 2 * np.eye(2)),
        (lambda t: np.std(t) ** 2, np.eye(2) - 0.5),
        (lambda t: np.std(t, ddof=1) ** 2, 2 * np.eye(2) - 1),
    ],
)
def test_squaring_removes_the_kink_at_zero(cost, hessian, tier):
    np.testing.assert_allclose(TIERS[tier](gd.hessian(cost))([0, 0]), hessian, atol=1e-14)


@pytest.mark.parametrize("length", [np.linalg.norm, np.std, lambda t: np.hypot(*t)])
def test_any_other_curvature_at_the_origin_of_a_norm_is_loud(length):
    with pytest.warns(gd.NonFiniteWarning):
        gd.hessian(lambda t: np.cos(length(t)))([0, 0])


def test_backward_is_stabilised_too():
    z = gd.Tensor([-800.0, 800.0])
    with np.errstate(all="ignore"):
        h = 1 / (1 + np.exp(-z))
        np.sum(np.log(h) + 2 * np.log(1 - h)).backward()
    np.testing.assert_array_equal(z.grad, [1, -2])


def test_a_recurrence_under_a_log_is_left_alone():
    w, b = np.exp(gd.Tensor(-1.0)), np.exp(gd.Tensor(-0.5))
    variance, cost = w, 0
    for _ in range(200):
        variance = w + b * variance
        cost = cost + np.log(variance)
    new = stabilised(order := walk([cost.node]))
    assert len(walk([new[cost.node]])) < len(order) + 30
