"""What a library hands back as a plain number must neither hide a gradient nor go stale under jit."""

import math
import subprocess
import sys

import numpy as np
import pytest
import scipy.integrate as si
from scipy import optimize, special, stats
from scipy.integrate import quad as area
from support import central_difference

import tinygrad_gd as gd

SAMPLE = np.array([0.3, 1.1, 2.5])


def by_alias(t):
    return area(lambda x: 1.0 if x < t else 0.0, 0, 2)[0]


def by_local_alias(t):
    from scipy.integrate import quad as q

    return q(lambda x: 1.0 if x < t else 0.0, 0, 2)[0]


def by_a_solver_with_no_rule(t):
    return optimize.brute(lambda x: 1.0 * (x[0] < t), [(0, 2)], finish=None)


def by_an_inner_minimum(t):
    return optimize.minimize_scalar(lambda x: (x - t) ** 2).x


@pytest.mark.parametrize("cost", [by_alias, by_local_alias, by_a_solver_with_no_rule, by_an_inner_minimum])
def test_a_callback_that_uses_the_parameters_is_never_a_silent_zero(cost):
    with pytest.raises(gd.Error, match="no derivative"):
        gd.grad(cost)(0.7)


def test_an_inner_solver_may_run_on_constants():
    def envelope(t):
        held = gd.stop_gradient(t)
        x = optimize.minimize_scalar(lambda x: float((x - held) ** 2 + x**2)).x
        return (x - t) ** 2 + x**2  # t² / 2

    assert gd.grad(envelope)(0.7) == pytest.approx(0.7)


def error_estimate(t):
    return si.quad(lambda x: np.exp(10 * t * x), 0, 2)[1]


def evaluations(t):
    return t * si.quad(lambda x: np.cos(20 * t * x), 0, 2, full_output=True)[2]["neval"]


def iterations(t):
    return t * optimize.brentq(lambda x: x**9 - t**30, 0, 50, full_output=True)[1].iterations


def steps(t):
    return t * si.solve_ivp(lambda _, y: -20 * t * y, (0, 2), [1.0], t_eval=[2]).nfev


def raises_on_some_data(t):
    try:
        return t * np.ravel_multi_index((np.floor(t).astype(int) - 1,), (5,))
    except ValueError:
        return -t


@pytest.mark.parametrize("cost", [error_estimate, evaluations, iterations, steps, raises_on_some_data])
@pytest.mark.parametrize("points", [(0.7, 2.1), (2.1, 0.7)])
def test_nothing_is_stale_under_jit(cost, points):
    fast = gd.jit(gd.value_and_grad(cost))
    for t in points:
        assert fast(t)[0] == pytest.approx(cost(t), rel=1e-3)


def test_extras_that_are_not_read_leave_the_cost_compiled():
    calls = []

    def cost(t):
        x, _, status, _ = optimize.fsolve(lambda x: x**2 - t, 1.0, full_output=True)
        return status * x[0]

    fast = gd.jit(gd.grad(cost))
    for t in np.linspace(1, 4, 12):
        assert fast(t) == pytest.approx(0.5 / np.sqrt(t))
        calls.append(fast.compiled)
    assert all(calls)


@pytest.mark.parametrize(
    "cost",
    [
        lambda p: stats.genextreme.nnlf(p - [0.8, 0, 0], SAMPLE),
        lambda p: stats.gamma(p[0], scale=p[1]).median() + stats.norm.interval(p[0], p[1], p[2])[1],
        lambda p: si.nquad(lambda x, y, a: np.exp(-a * x * y), [lambda y, a: (0, y), (0, p[1])], (p[0],))[0],
        lambda p: si.fixed_quad(lambda x: x ** p[0], 0, p[1])[0],
        lambda p: stats.boxcox_llf(p[0], SAMPLE + p[1]) + stats.boxcox(SAMPLE, p[2]).sum(),
        lambda p: stats.wasserstein_distance(p[2] * SAMPLE[:2], p) + stats.wasserstein_distance(p, SAMPLE),
        lambda p: math.frexp(p[1])[0] * math.ldexp(*math.frexp(p[2])),
    ],
)
def test_conveniences(cost):
    theta = np.array([0.7, 1.3, 2.1])
    value, gradient = gd.jit(gd.value_and_grad(cost))(theta)
    assert value == pytest.approx(cost(theta))
    assert gradient == pytest.approx(central_difference(cost, theta), abs=1e-7)


def test_a_scipy_method_with_no_rule_says_so():
    with pytest.raises(gd.Error, match="no derivative"):
        gd.grad(lambda p: stats.norm.expect(lambda x: x**2, loc=p) + special.erf(p))(0.5)


def test_only_the_family_that_is_called_loads():
    script = """if True:
        import sys, tinygrad_gd as gd
        from scipy import special, stats
        gd.grad(lambda t: special.erf(t))(0.5)
        print(*[f"tinygrad_gd.ops.scipy.{name}" in sys.modules for name in ("special", "stats")])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


def test_a_scipy_class_that_rejects_a_tensor_is_named():

    with pytest.raises(gd.Error, match="gaussian_kde has no derivative"):
        gd.grad(lambda t: stats.gaussian_kde(np.arange(5.0), t)(0.0)[0])(0.5)
