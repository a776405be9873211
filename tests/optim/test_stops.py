"""`converged` is true at minima and nowhere else, whatever the units."""

import math
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import optimize, stats

import tinygrad_gd as gd
from tinygrad_gd.optim import LBFGS, ConvergenceWarning, GradientDescent, LineSearch, Newton
from tinygrad_gd.optim.hull import Hull

RANDOM = np.random.default_rng(0)
X = np.c_[np.ones(60), RANDOM.normal(size=(60, 3))]
Y = X @ [1, 2, -1, 0.5] + RANDOM.standard_t(3, 60)
SEPARABLE = np.where(X[:, 1] + 0.3 > 0, 1.0, -1.0)
OVERLAPPING = np.sign(Y - 1)


def valley(t):
    return (1 - t[0]) ** 2 + 100 * (t[1] - t[0] ** 2) ** 2


def logistic(w, X, y):
    return np.mean(np.logaddexp(0, -y * (X @ w)))


MINIMA = {
    "tiny": (lambda t: 1e-12 * (t - 3) ** 2, 0, 3),
    "huge": (lambda t: 1e30 * (t - 3) ** 2, 0, 3),
    "offset": (lambda t: 1e10 + (t - 3) ** 2, 0, 3),
    "far": (lambda t: (t - 1e12) ** 2, 0, 1e12),
    "near": (lambda t: np.cosh(1e9 * t - 2), 0, 2e-9),
    "cancelling": (lambda t: t * t - 4 * t + 4, 10, 2),
    "at zero": (lambda t: np.sum(t**2), [1, -2], [0, 0]),
    "already there": (lambda t: np.sum(t**2), [0, 0], [0, 0]),
    "steep": (lambda t: np.exp(t) - 2 * t, 100, math.log(2)),
    "straight tails": (lambda t: np.sqrt(1 + (t - 5) ** 2), -1e4, 5),
    "nan beyond": (lambda t: t - 1e-3 * np.log(t), 50, 1e-3),
    "math domain": (lambda t: t - 1e-3 * math.log(t), 50, 1e-3),
    "wall": (lambda t: 1e10 if t <= 0 else t - 0.01 * np.log(t), 9, 0.01),
    "kink": (lambda t: abs(t - 3), 0, 3),
    "kink by if": (lambda t: t - 3 if t > 3 else 2 * (3 - t), 0, 3),
    "ridge": (lambda t: abs(t[0] - 1) + 10 * abs(t[1] - t[0] ** 2), [-1.2, 1], [1, 1]),
    "cone": (lambda t: np.linalg.norm(t - [1, 2]), [0, 0], [1, 2]),
    "valley": (valley, [-1.2, 1], [1, 1]),
    "badly scaled": (
        lambda t: (t[0] - 1e6) ** 2 + (t[1] - 2e-6) ** 2 + (t[0] * t[1] - 2) ** 2,
        [1, 1],
        [1e6, 2e-6],
    ),
    "from a maximum": (lambda t: (t**2 - 4) ** 2, 0, 2),
    "from a saddle": (lambda t: (t[0] * t[1] - 1) ** 2 + (t[0] - t[1]) ** 2, [0, 0], [1, 1]),
    "unused parameter": (lambda t: (t[0] - 3) ** 2, [0, 7], [3, 7]),
}


@pytest.mark.parametrize("name", MINIMA)
def test_minima(name):
    cost, start, right = MINIMA[name]
    fit = gd.minimize(cost, start)
    assert fit.converged
    np.testing.assert_allclose(np.abs(fit.theta), right, rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize("cost", [lambda t: t**4, lambda t: (t - 2) ** 4 + 1, lambda t: np.abs(t) ** 1.5])
def test_minima_with_no_parabola(cost):
    fit = gd.minimize(cost, 1.3)
    assert fit.converged and fit.cost % 1 < 1e-12 and fit.steps < 200


@pytest.mark.parametrize("optimizer", [None, LBFGS(), Newton()])
@pytest.mark.parametrize("units, factor", [([1, 1], 1e-20), ([1e-6, 1e5], 1), ([1e8, 1e-8], 1e15)])
def test_units_do_not_matter(optimizer, units, factor):
    fit = gd.minimize(
        lambda t: factor * valley(t / units), np.multiply([-1.2, 1], units), optimizer=optimizer
    )
    assert fit.converged
    np.testing.assert_allclose(fit.theta, units, rtol=1e-6)


def test_line_search_descends_at_every_step():
    fit = gd.minimize(logistic, np.zeros(4), data=(X, OVERLAPPING), optimizer=LineSearch())
    assert fit.converged and np.all(np.diff(fit.history.cost) < 1e-14)
    np.testing.assert_allclose(fit.grad, 0, atol=1e-8)


@pytest.mark.parametrize("tau", [0.5, 0.9])
@pytest.mark.parametrize("units", [1, [1, 1e4, 1e-3, 50]])
def test_quantile_loss_matches_the_linear_program(tau, units):
    def pinball(w):
        r = Y - X * units @ w
        return np.sum(np.maximum(tau * r, (tau - 1) * r))

    right = optimize.linprog(-Y, A_eq=X.T, b_eq=np.zeros(4), bounds=(tau - 1, tau))  # the dual
    fit = gd.minimize(pinball, np.zeros(4))
    assert fit.converged and fit.cost == pytest.approx(-right.fun, rel=1e-8)


def test_a_hinge_loss_of_zero_is_a_minimum():
    fit = gd.minimize(lambda w: np.mean(np.maximum(0, 1 - SEPARABLE * (X @ w))), np.zeros(4))
    assert fit.converged and fit.cost == 0


QUASI = np.c_[X, (OVERLAPPING > 0) & (np.arange(60) < 20)]
FAILURES = {
    "constant": (lambda t: 1.0, [1, 2], "plateau"),
    "staircase": (lambda t: np.floor(t / 1e9) ** 2 + 1, 0.5, "plateau"),
    "inside a wall": (lambda t: 1e10 if t < 1e9 else t, 0, "plateau"),
    "line": (lambda t: -t, 0, "unbounded"),
    "dome": (lambda t: -(t**2), 1, "unbounded"),
    "inflection": (lambda t: (t - 1) ** 3, 2, "unbounded"),
    "trough": (lambda t: (t[0] - 1) ** 2 + t[1], [0, 0], "unbounded"),
    "asymptote": (lambda t: 1 + np.exp(-t), 0, "unbounded"),
    "hyperbola": (lambda t: 1 / t, 1, "unbounded"),
    "logarithm": (lambda t: np.log(t), 1, "unbounded"),
    "separable": (lambda w: logistic(w, X, SEPARABLE), np.zeros(4), "unbounded"),
    "partly separable": (lambda w: logistic(w, QUASI, OVERLAPPING), np.zeros(5), "unbounded"),
    "against a wall": (lambda t: 1e10 if t > 1 else (t - 3) ** 2, 0, "stalled"),
    "noise": (lambda t: np.sum((t - 3) ** 2) + RANDOM.normal() * t[0], [0, 0], "stalled"),
}


@pytest.mark.parametrize("name", FAILURES)
def test_failures_say_why(name):
    cost, start, status = FAILURES[name]
    with pytest.warns(ConvergenceWarning):
        fit = gd.minimize(cost, start)
    assert fit.status == status and not fit.converged and fit.steps < 1000


@pytest.mark.parametrize(
    "cost, start, status",
    [
        (lambda t: t[0] ** 2 - t[1] ** 2, [1, 0], "saddle"),
        (lambda t: np.cos(t), 0, "maximum"),
        (lambda t: -np.exp(-((t - 20) ** 2)), 1, "plateau"),
        (lambda t: t**3, 0, "saddle"),
        (lambda w: logistic(w, X, SEPARABLE), np.zeros(4), "unbounded"),
        (lambda t: abs(t - 0.33), 0, "jitter"),
    ],
)
def test_plain_descent_says_where_it_is_stuck(cost, start, status):
    with pytest.warns(ConvergenceWarning):
        assert gd.minimize(cost, start, optimizer=GradientDescent(0.1)).status == status


def test_a_tiny_gradient_is_not_convergence():
    with warnings.catch_warnings(action="ignore"):
        fit = gd.minimize(lambda t: 1e-12 * (t - 3) ** 2, 0, optimizer=GradientDescent(0.1), max_steps=500)
    assert not fit.converged


def test_float32_stays_float32():
    data = X.astype("f"), OVERLAPPING.astype("f")
    fit, right = (gd.minimize(logistic, np.zeros(4, kind), data=data) for kind in "fd")
    assert fit.converged and fit.theta.dtype == fit.grad.dtype == np.float32
    np.testing.assert_allclose(fit.theta, right.theta, atol=1e-3)


@pytest.mark.parametrize("size", [60, 300, 1500])
def test_many_parameters_in_wild_units(size):
    units, right = 10 ** RANDOM.uniform(-4, 4, size), RANDOM.uniform(1, 2, size)

    def cost(t):
        error = t / units - right
        return np.sum(np.sqrt(1 + error**2)) + np.sum((error[1:] - error[:-1]) ** 2)

    fit = gd.minimize(cost, np.zeros(size))
    assert fit.converged
    np.testing.assert_allclose(fit.theta / units, right, rtol=1e-5)


def test_memory_is_linear_in_the_parameters():
    target = np.sin(np.arange(100_000) / 50)
    tracemalloc.start()
    fit = gd.minimize(lambda t: np.sum((t - target) ** 2) + np.sum((t[1:] - t[:-1]) ** 2), 0 * target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.converged and peak < 250 * target.nbytes
    np.testing.assert_allclose(fit.grad, 0, atol=1e-6)


def test_large_residuals_do_not_slow_it():
    """Brown and Dennis's function, whose published minimum is 85822.2."""
    t = np.arange(1, 21) / 5

    def cost(x):
        return np.sum(((x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2) ** 2)

    fit = gd.minimize(cost, [25, 5, -5, -1])
    assert fit.converged and fit.steps < 200 and fit.cost == pytest.approx(85822.2, abs=0.01)


def mixture(p):
    points = np.r_[Y[:20], 25.3]
    parts = [np.exp(-((points - p[k]) ** 2) / (2 * np.exp(p[k + 2])) - p[k + 2] / 2) for k in (0, 1)]
    return -np.sum(np.log(0.9 * parts[0] + 0.1 * parts[1]))


@pytest.mark.parametrize("optimizer", [None, LBFGS(), Newton()])
@pytest.mark.parametrize(
    ("J", "start"),
    [
        (lambda t: np.log(np.abs(t - 1)), 3),
        (lambda t: -1 / (t - 1) ** 2, 3),
        (lambda t: np.log(t[1] ** 2) + (1 - t[0]) ** 2 / t[1] ** 2, [0, 1]),
    ],
)
def test_a_pole_is_not_a_minimum(J, start, optimizer):
    with pytest.warns(ConvergenceWarning, match="variance shrinks"):
        assert gd.minimize(J, start, optimizer=optimizer).status == "unbounded"


@pytest.mark.parametrize("optimizer", [None, LBFGS()])
def test_a_mixture_that_collapses_onto_one_point_has_not_converged(optimizer):
    with pytest.warns(ConvergenceWarning):
        assert gd.minimize(mixture, [1, 24, 1, 0], optimizer=optimizer).status in ("unbounded", "stalled")


@pytest.mark.parametrize(
    ("J", "start"),
    [
        (lambda t: np.sqrt(np.abs(t - 1.3) + 1e-300), 3),
        (lambda t: (1e9 * (t[0] - 1)) ** 2 + 1e-12 * (t[1] - 3) ** 2, [1, 0]),
        (lambda t: (t - np.pi) ** 2, np.pi * (1 + 1e-14)),
        (lambda t: -np.exp(-((t - 1.7e9) ** 2)), 1.7e9 + 0.5),
    ],
)
def test_a_sharp_minimum_is_not_a_pole(J, start):
    assert gd.minimize(J, start).converged


def test_creeping_along_the_edge_of_the_domain_ends_early_and_suggests_bounds():
    returns = np.random.default_rng(0).standard_t(6, 120) * 0.8

    def garch(p):
        variance = np.full(len(returns), np.var(returns))
        for k, last in enumerate(returns[:-1]):
            variance[k + 1] = p[0] + (p[1] + p[3] * (last < 0)) * last**2 + p[2] * variance[k]
        return np.sum(np.log(variance) / 2 - stats.t.logpdf(returns / np.sqrt(variance), df=p[4]))

    with pytest.warns(ConvergenceWarning, match="edge.*bounds="):
        fit = gd.minimize(garch, [0.05, 0.1, 0.8, 0.05, 7])
    assert fit.steps < 2000
    assert "kinks" not in fit.reason


def test_a_saddle_that_rises_along_every_straight_line():
    def peano(t):
        return (t[1] - t[0] ** 2) * (t[1] - 2 * t[0] ** 2) + t[0] ** 6

    fit = gd.minimize(peano, [0, 0])  # on the valley floor it is x⁶ − x⁴/4, least at x² = 1/6
    assert fit.converged
    assert fit.cost == pytest.approx(-1 / 432)


def test_a_minimum_on_many_kinks_at_once():
    target = np.random.default_rng(0).normal(size=210)
    fit = gd.minimize(lambda w: np.sum((w - target) ** 2) / 2 + 0.5 * np.sum(np.abs(w)), np.zeros(210))
    assert fit.converged
    np.testing.assert_allclose(fit.theta, np.sign(target) * np.maximum(np.abs(target) - 0.5, 0), atol=1e-5)


@pytest.mark.parametrize("shift", [0, 0.3, 3])
def test_the_shortest_mean_matches_scipys_nnls(shift):
    vectors = np.random.default_rng(0).normal(size=(40, 12)) + shift
    hull = Hull(vectors[0], 80)
    for vector in [*vectors[1:], *vectors]:
        hull.add(vector)
    weights = optimize.nnls(np.vstack([vectors.T, np.ones(40)]), np.eye(13)[-1])[0]
    np.testing.assert_allclose(hull.shortest, weights @ vectors / weights.sum(), atol=1e-12)


@pytest.mark.parametrize("start", [0.0, 0.7])
def test_differences_across_a_kink_are_not_taken_for_curvature(start):
    def J(t):  # long enough for its Hessian to come from differences; the slope at the kink is 2 ± 0.1
        return sum((t - 1) ** 2 / 30 for _ in range(30)) + 0.1 * abs(t)

    fit = gd.minimize(J, start)
    assert fit.converged and fit.theta == pytest.approx(0.95, rel=1e-9)


@pytest.mark.parametrize("steps, status", [(3, "steps"), (60, "minimum")])
def test_a_rule_on_many_parameters_is_judged(steps, status):
    target = np.linspace(1, 2, 300)
    fit = gd.minimize(
        lambda w: np.sum((w - target) ** 2), 0 * target, optimizer=GradientDescent(0.25), steps=steps
    )
    assert fit.status == status


def test_a_narrow_valley_that_slopes_is_no_minimum():
    x = np.linspace(0, 4, 30)  # with both parameters negative, the best curve is the limit of a straight line
    y = 2 * (1 - np.exp(-x))
    with pytest.warns(ConvergenceWarning):
        fit = gd.minimize(lambda t: np.sum((t[0] * (1 - np.exp(-t[1] * x)) - y) ** 2), [-1, -1])
    assert not fit.converged and fit.theta[0] < -1e4
