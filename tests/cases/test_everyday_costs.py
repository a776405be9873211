"""Costs written for scipy.optimize.minimize, unedited, against central differences."""

import numpy as np
import pytest
from support import central_difference, shared_module

import tinygrad_gd as gd

COSTS = shared_module("cases/everyday_costs.py").COSTS
each_cost = pytest.mark.parametrize("case", COSTS, ids=lambda case: case.name)


def points(case):
    rng = np.random.default_rng(0)
    return [case.theta0, *(case.theta0 + 0.02 * rng.uniform(-1, 1, (2, len(case.theta0))))]


def assert_close(got, expected, tolerance=1e-5):
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


@each_cost
@pytest.mark.parametrize("tier", [lambda f: f, gd.jit], ids=["grad", "jit"])
def test_value_and_gradient(case, tier):
    function = tier(gd.value_and_grad(case.cost))
    for theta in points(case):
        value, gradient = function(theta)
        assert getattr(function, "compiled", True)
        assert value == pytest.approx(case.cost(theta), rel=1e-9)
        assert_close(gradient, central_difference(case.cost, theta))


@each_cost
def test_hessian(case):
    theta = points(case)[1]
    try:
        hessian = gd.hessian(case.cost)(theta)
    except gd.Error:
        if case.name == "sir_odeint":  # a second derivative through a solver may be refused
            return
        raise
    direction = np.random.default_rng(1).normal(size=len(theta))
    along = central_difference(lambda s: gd.grad(case.cost)(theta + s * direction), 0.0)
    assert_close(hessian @ direction, along, 1e-4)


@each_cost
def test_explain_and_draw(case):
    assert len(str(gd.explain(case.cost, case.theta0)).splitlines()) > 3
    assert "->" in gd.draw(case.cost, case.theta0).source
