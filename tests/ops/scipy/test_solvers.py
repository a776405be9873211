"""Derivatives through solvers, against closed forms and finite differences."""

import math

import numpy as np
import pytest
from scipy import integrate, interpolate, optimize, stats
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.ops.scipy.solvers import callbacks
from tinygrad_gd.ops.scipy.solvers.odes import Flow

TIMES = np.linspace(0, 2, 5)
TIGHT = {"rtol": 1e-12, "atol": 1e-12}
FORCING = interpolate.interp1d([0, 1, 9], [0, 2, 1])


def predator_prey(y, t, a, b):
    return [a * y[0] - y[0] * y[1], b * y[0] * y[1] - y[1] + 0.1 * math.sin(t)]


def by_args(p):
    return np.sum(integrate.odeint(predator_prey, [p[2], 1], TIMES, args=(p[0], p[1]), **TIGHT) ** 2)


def by_closure_into_a_buffer(p):
    def rate(t, y):
        dy = np.zeros(2)
        dy[0] = -p[0] * y[0]
        dy[1] = p[0] * y[0] - np.exp(p[1]) * y[1]
        return dy

    return integrate.odeint(rate, [1, 0], TIMES, tfirst=True, **TIGHT)[:, 1] @ TIMES


def by_the_times(p):
    return np.sum(integrate.odeint(lambda y, t: -t * y, 1.0, p[0] + p[1] * TIMES, **TIGHT))


def branching_on_time(p):
    def rate(y, t):
        return -p[0] * y if t < 0.7 else p[1] - y

    return np.sum(integrate.odeint(rate, 1.0, TIMES, **TIGHT))


def with_a_kink_and_forcing(p):
    rate = lambda y, t: FORCING(t) - p[0] * max(y[0] - p[1], 0)  # noqa: E731
    return np.sum(integrate.odeint(rate, [0.0], TIMES, **TIGHT))


def many_states(p):
    matrix = np.eye(8, k=1) - 2 * np.eye(8) + np.eye(8, k=-1)
    return np.sum(integrate.odeint(lambda y, t: p[0] * (matrix @ y), np.arange(8.0), TIMES, **TIGHT) ** 2)


def ivp(p):
    sol = integrate.solve_ivp(
        lambda t, y, q: predator_prey(y, t, *q), (0, 2), [1, p[2]], "DOP853", TIMES, args=(p[:2],), **TIGHT
    )
    return np.sum(sol.y[0] * sol.t) if sol.success else 1e10


def ivp_end_and_dense_output(p):
    sol = integrate.solve_ivp(
        lambda t, y: -p[0] * y**2, (0, p[1]), [1.0], "LSODA", dense_output=True, **TIGHT
    )
    return sol.y[0, -1] + sol.sol(p[1] / 2)[0] + np.sum(sol.sol([0.2, 0.1]))


def quad_with_limits(p):
    return integrate.quad(lambda x, a: math.exp(-a * x * x), p[1], 2 * p[2], args=(p[0],))[0]


def quad_to_infinity(p):
    return integrate.quad(lambda x: x * stats.norm.pdf(x, p[0], p[1]), 0, np.inf)[0]


def quad_of_scipys_own(p):
    return integrate.quad(stats.norm.pdf, 0, 1, args=(p[0], p[1]))[0] + integrate.quad(FORCING, 0, p[0])[0]


def double_integral(p):
    return integrate.dblquad(lambda y, x: np.exp(p[0] * x * y), 0, p[1], 0, lambda x: p[2] * x)[0]


def kepler(p):
    f = lambda x, e: x - e * np.sin(x) - p[1]  # noqa: E731
    solvers = [optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder, optimize.toms748]
    total = sum(solver(f, 0, 3 + p[2], args=(p[0],), xtol=1e-14) for solver in solvers)
    total += optimize.newton(f, p[1], lambda x, e: 1 - e * np.cos(x), args=(p[0],))
    total += optimize.brentq(f, 0, 3, (p[0],), full_output=True)[1].root
    return total + optimize.root_scalar(f, (p[0],), bracket=[0, 3]).root


def systems(p):
    f = lambda x: [x[0] ** 3 + p[0] * x[1] - 1, x[1] - p[1] * np.exp(-x[0])]  # noqa: E731
    x, _, status, _ = optimize.fsolve(f, [1, 1], xtol=1e-12, full_output=True)
    cubes = optimize.newton(lambda x: x**3 - p, np.ones(3), tol=1e-13)
    return status * x[0] + optimize.root(f, p[:2], tol=1e-12).x[1] + np.sum(cubes)


def root_of_an_integral(p):
    return optimize.brentq(lambda b: integrate.quad(lambda x: np.exp(p[0] * x), 0, b)[0] - p[1], 0, 3)


def vector_integral(p):
    return integrate.quad_vec(lambda x, a: np.exp(-a * x * TIMES), p[1], 2 * p[2], args=(p[0],))[0] @ TIMES


def fixed_point(p):
    return np.prod(
        optimize.fixed_point(lambda x, a: np.cos(a * x[::-1]) * p[1:] / 2, [0.5, 0.5], (p[0],), 1e-13)
    )


def split_at_a_kink(p):
    return integrate.quad(lambda x: abs(x - p[0]) * np.exp(p[1] * x), 0, 1, points=[p[0]])[0]


COSTS = [by_args, by_closure_into_a_buffer, by_the_times, branching_on_time, with_a_kink_and_forcing]
COSTS += [many_states, ivp, ivp_end_and_dense_output, quad_with_limits, quad_to_infinity, double_integral]
COSTS += [
    quad_of_scipys_own,
    kepler,
    systems,
    root_of_an_integral,
    vector_integral,
    fixed_point,
    split_at_a_kink,
]


@pytest.mark.parametrize("cost", COSTS)
def test_value_and_gradient_at_two_points(cost):
    compiled = gd.jit(gd.value_and_grad(cost))
    for function, p in [
        (gd.value_and_grad(cost), [0.7, 0.4, 1.3]),
        (compiled, [0.7, 0.4, 1.3]),
        (compiled, [0.5, 0.9, 1.1]),
    ]:
        value, gradient = function(np.array(p))
        assert value == pytest.approx(cost(np.array(p)), rel=1e-9)
        np.testing.assert_allclose(gradient, central_difference(cost, p, 1e-4), rtol=1e-5, atol=1e-6)


def test_default_tolerances_give_scipys_value_and_the_exact_slopes():
    path = lambda k: integrate.solve_ivp(lambda t, y: -k * y, (0, 2), [1.0], t_eval=TIMES).y[0]  # noqa: E731
    assert gd.value_and_grad(lambda k: path(k).sum())(0.8)[0] == pytest.approx(path(0.8).sum(), rel=1e-13)
    np.testing.assert_allclose(gd.jacobian(path)(0.8), -TIMES * np.exp(-0.8 * TIMES), rtol=1e-7)


def test_a_rerun_that_meets_a_new_branch():
    def cost(p):
        return integrate.quad(lambda x: p[0] * x if x < 1 else p[0] + p[1] * (x - 1), 0, p[2])[0]

    gradient = gd.jit(gd.grad(cost))
    np.testing.assert_allclose(gradient(np.array([2, 3, 0.5])), [0.125, 0, 1])
    np.testing.assert_allclose(gradient(np.array([2, 3, 2.0])), [1.5, 0.5, 5])


def test_a_solve_on_constants_is_scipys_own():
    def cost(p):
        return (
            p
            * integrate.quad(lambda x: stats.burr.pdf(x, 2.0, 1.0), 0, 1)[0]
            * optimize.brentq(math.cos, 0, 2)
        )

    assert gd.grad(cost)(2.0) == cost(1.0)


@pytest.mark.parametrize(
    "cost",
    [
        lambda p: integrate.quad(lambda x: 1.0 if x < p else 0.0, 0, 1)[0],
        lambda p: integrate.odeint(lambda y, t: np.where(t < p, -y, y), 1.0, TIMES).sum(),
        lambda p: integrate.odeint(lambda y, t: t % p - y, 1.0, TIMES).sum(),
        lambda p: integrate.odeint(lambda y, t: (t - p) / abs(t - p) - y, 1.0, TIMES).sum(),
        lambda p: integrate.quad(lambda x: x % p, 0, 1)[0],
        lambda p: integrate.quad(lambda x: np.heaviside(x - p, 0.5), 0, 1)[0],
        lambda p: integrate.quad(lambda x: np.arctan(1 / (x - p)), 0, 1)[0],
        lambda p: integrate.quad(lambda x: (x - p) / np.sqrt((x - p) ** 2), 0, 1)[0],
    ],
)
def test_a_jump_that_moves_is_refused(cost):
    with pytest.raises(gd.Error, match="jump"):
        gd.grad(cost)(0.6)


def nested_with_fixed_limits(p):
    return integrate.dblquad(lambda y, x: np.exp(p[0] * x * y), 0, 1, p[1], lambda x: p[2] * x)[0]


REFUSED = {with_a_kink_and_forcing: "kink", split_at_a_kink: "kink", double_integral: "limits"}
REFUSED |= {quad_of_scipys_own: "limits", ivp_end_and_dense_output: "more than 25"}


@pytest.mark.parametrize("cost", [*(c for c in COSTS if c not in REFUSED), nested_with_fixed_limits])
def test_hessian(cost):
    p = np.array([0.7, 0.4, 1.3])
    expected = central_difference(gd.grad(cost), p, 1e-4)
    np.testing.assert_allclose(gd.hessian(cost)(p), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("cost", REFUSED)
def test_a_hessian_that_would_lack_a_term_is_refused(cost):
    with pytest.raises(gd.Error, match=REFUSED[cost]):
        gd.hessian(cost)([0.7, 0.4, 1.3])


def test_a_compiled_hessian_follows_its_argument_and_a_third_derivative_is_refused():
    def left(rate):
        return integrate.odeint(lambda y, t: -rate * y, 1.0, [0, 2])[-1, 0]

    curvature = gd.jit(gd.hessian(left))
    for rate in (0.5, 0.8):
        assert curvature(rate) == pytest.approx(4 * math.exp(-2 * rate), rel=1e-7)
    with pytest.raises(gd.Error, match="The Hessian through odeint"):
        gd.grad(gd.hessian(left))(0.5)


@pytest.mark.parametrize("cost", [by_args, with_a_kink_and_forcing, quad_to_infinity, root_of_an_integral])
def test_native_callbacks_follow_their_parameters_and_branches(cost, monkeypatch):
    built, (compiled,) = [], callbacks.COMPILERS
    monkeypatch.setattr(callbacks, "COMPILERS", [lambda *graph: built.append(1) or compiled(*graph)])
    monkeypatch.setattr(callbacks, "COMPILE_STEPS", 0)
    monkeypatch.setattr(callbacks, "COMPILE_CALLS", 2)
    callbacks._shelf.cache_clear()
    for p in np.array([[0.7, 0.4, 1.3], [0.5, 0.9, 1.1]]):
        np.testing.assert_allclose(gd.grad(cost)(p), central_difference(cost, p, 1e-4), rtol=1e-5, atol=1e-6)
    assert built


def test_an_empty_range_has_a_slope_by_its_limit():
    assert gd.grad(lambda b: integrate.quad(np.exp, 1, b)[0])(1.0) == pytest.approx(math.e)


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_integrand_that_overflows_to_zero():
    def radiance(t):  # Stefan's law: π⁴ t⁴ / 15
        return integrate.quad(lambda x: x**3 / (np.exp(x / t) - 1), 0, np.inf)[0]

    assert gd.grad(radiance)(1.0) == pytest.approx(4 * math.pi**4 / 15)
    assert gd.hessian(radiance)(1.0) == pytest.approx(12 * math.pi**4 / 15)


def test_a_triple_integral():
    def volume(b):  # under z = x y², above the triangle 0 < y < x < b: b⁵ / 15
        return integrate.tplquad(lambda z, y, x: 1, 0, b, 0, lambda x: x, 0, lambda x, y: x * y**2)[0]

    assert gd.value_and_grad(volume)(2.0) == pytest.approx((32 / 15, 16 / 3))


def test_the_frequency_of_a_weight_is_refused():
    with pytest.raises(gd.Error, match="wvar"):
        gd.grad(lambda w: integrate.quad(np.exp, 0, 1, weight="cos", wvar=w)[0])(2.0)


@pytest.mark.filterwarnings("ignore:The iteration is not making")
def test_no_root_gives_no_silent_gradient():
    with pytest.warns(gd.NonFiniteWarning):
        assert np.isnan(gd.grad(lambda p: optimize.fsolve(lambda x: x**2 + p, 1.0)[0])(1.0))


def test_a_stiff_system():
    def robertson(y, t, a, b, c):
        return [-a * y[0] + b * y[1] * y[2], a * y[0] - b * y[1] * y[2] - c * y[1] ** 2, c * y[1] ** 2]

    def cost(p):
        tight = {"rtol": 1e-11, "atol": 1e-15, "mxstep": 10**4}
        return integrate.odeint(robertson, [1, 0, 0], [0, 1, 40], tuple(np.exp(p)), **tight)[:, 0].sum()

    p = np.log([0.04, 1e4, 3e7])
    np.testing.assert_allclose(gd.grad(cost)(p), central_difference(cost, p, 1e-3), rtol=1e-5)


def test_a_large_matrix_made_of_one_parameter():
    laplacian = np.eye(80, k=1) - 2 * np.eye(80) + np.eye(80, k=-1)
    mode = np.sin(np.pi * np.arange(1, 81) / 81)
    rate = 2 * np.cos(np.pi / 81) - 2  # its eigenvalue

    def cost(diffusion):
        matrix = diffusion * laplacian
        return integrate.odeint(lambda y, t: matrix @ y, mode, [0, 1])[1].sum()

    assert gd.grad(cost)(3.0) == pytest.approx(rate * np.exp(3 * rate) * mode.sum(), rel=1e-6)


def test_a_kink_that_moves_and_a_jump_that_does_not_are_fine():
    payoff = lambda k: integrate.quad(lambda x: max(x - k, 0) * (2 if x > 0.5 else 1), 0, 1)[0]  # noqa: E731
    assert gd.grad(payoff)(0.3) == pytest.approx(-0.2 - 2 * 0.5)


def test_a_solvers_error_reaches_the_costs_own_except_on_a_rerun():
    def cost(p):
        try:
            return optimize.brentq(lambda x: x**2 - p, 0, 3)
        except ValueError:  # no root in the bracket
            return 10 * p

    gradient = gd.jit(gd.grad(cost))
    assert [gradient(4.0), gradient(16.0), gradient(1.0)] == pytest.approx([0.25, 10, 0.5])


def test_slopes_are_found_only_for_the_solves_that_the_cost_uses(monkeypatch):
    calls, slopes = [], Flow.slopes
    monkeypatch.setattr(Flow, "slopes", lambda *args: calls.append(1) or slopes(*args))

    def cost(rate):
        return integrate.solve_ivp(lambda t, y: -rate * y, (0, 2), [1], dense_output=True, **TIGHT).sol(1)[0]

    assert gd.grad(cost)(0.5) == pytest.approx(-math.exp(-0.5))
    assert len(calls) == 1
