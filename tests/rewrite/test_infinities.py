"""Infinite constants, as in censored data and ordinal models."""

import math

import numpy as np
import pytest
from scipy import spatial, special
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.core.graph import walk
from tinygrad_gd.derivatives.recording import record

LOWER, UPPER = np.array([-np.inf, 0.0, 1.0]), np.array([0.5, 2.0, np.inf])
LEVELS = np.array([0, 2, 1, 2])


def censored(t, lower, upper):
    return -np.sum(np.log(special.ndtr((upper - t[0]) / t[1]) - special.ndtr((lower - t[0]) / t[1])))


def weibull(t, lower, upper):
    return -np.sum(np.log(1 - np.exp(-((upper / t[0]) ** t[1])) / 2))


def ordinal(t, lower, upper):
    cuts = np.concatenate([[-np.inf], t, [np.inf]])
    return np.sum(np.log(special.expit(t[0] * cuts[LEVELS + 1]) - special.expit(t[0] * cuts[LEVELS])))


def lomax(t, lower, upper):
    return np.sum((1 + upper / t[0]) ** -t[1])


def interval(t, lower, upper):
    return np.sum(
        np.log(np.exp(-((np.maximum(lower, 0) / t[1]) ** t[0])) - np.exp(-((upper / t[1]) ** t[0])))
    )


def hill(t, lower, upper):
    dose = np.maximum(lower, 0)
    return np.sum(1 / (1 + (t[1] / dose) ** t[0]) + special.expit(t[0] * np.log(dose * t[1] ** 2)))


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("cost", [censored, weibull, ordinal, lomax, interval, hill])
def test_an_open_end_or_a_zero_in_the_data_has_no_slope(cost):
    t, compiled = np.array([0.7, 1.3]), gd.jit(gd.grad(cost))
    compiled(t, np.maximum(LOWER, -9), np.minimum(UPPER, 9))
    slope = central_difference(lambda t: cost(t, LOWER, UPPER), t)
    for gradient in gd.grad(cost), compiled:
        np.testing.assert_allclose(gradient(t, LOWER, UPPER), slope, 1e-6)
    assert compiled.compiled
    rows = [central_difference(lambda t, k=k: compiled(t, LOWER, UPPER)[k], t) for k in range(2)]
    np.testing.assert_allclose(gd.hessian(cost)(t, LOWER, UPPER), rows, 1e-6)


@pytest.mark.parametrize(
    "cost", [lambda t: np.sum((t + 1) * UPPER), lambda t: 1 / (1 / t) + np.exp(-np.inf * (t + 1))]
)
def test_an_infinite_cost_or_a_pole_is_still_loud(cost):
    with pytest.warns(gd.NonFiniteWarning):
        gd.grad(cost)(0.0)


@pytest.mark.parametrize("rows", [5, 2000])
@pytest.mark.parametrize(
    "curve",
    [
        lambda t, x: (1 - np.exp(-t[0] * x)) ** t[1],
        lambda t, x: np.sqrt(np.column_stack([x, x**2]) @ t),
        lambda t, x: np.abs(t[0] * x) ** 0.6 * t[1],
        lambda t, x: np.exp(-t[1] * (-np.log(x)) ** t[0]),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_zero_that_theta_cannot_move_has_no_slope(curve, rows):
    t, x = np.array([0.7, 0.6]), np.linspace(0, 1, rows)

    def cost(t, x):
        return np.mean(curve(t, x))

    compiled = gd.jit(gd.grad(cost))
    for gradient in gd.grad(cost), compiled:
        np.testing.assert_allclose(gradient(t, x), central_difference(lambda t: cost(t, x), t), 1e-6)
    curvature = [central_difference(lambda t, k=k: compiled(t, x)[k], t) for k in range(2)]
    np.testing.assert_allclose(gd.hessian(cost)(t, x), curvature, 1e-5, 1e-9)


@pytest.mark.parametrize("distance", [spatial.distance.euclidean, lambda a, b: math.dist(a, b)])
def test_a_squared_distance_is_curved_where_the_points_meet(distance):
    at = np.ones(3)
    np.testing.assert_allclose(
        gd.hessian(lambda t: np.exp(-((distance(t, at) / 2) ** 2)))(at), -np.eye(3) / 2
    )


def test_a_zero_that_does_no_harm_adds_no_work():
    x = np.arange(3.0)
    for cost in (lambda t: np.sum((x / t) ** 2)), (lambda t: np.sum(np.sqrt(np.sin(t * x))[1:])):
        assert "stop_gradient" not in {n.op.name for n in walk(record(gd.grad(cost), [1.0]).outputs)}
