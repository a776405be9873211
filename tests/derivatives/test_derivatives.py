"""`grad` and its relatives: structures, higher orders, nesting and bad input."""

import collections
import math

import numpy as np
import pytest
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.derivatives import jacobians

THETA = np.array([0.3, -0.7, 1.1])


@pytest.fixture(params=["grad", "jit"])
def tier(request):
    return gd.jit if request.param == "jit" else lambda function: function


def cost(t):
    return np.sin(t[0] * t[1]) + np.sum(t**3) * np.exp(t[2])


@pytest.mark.parametrize("rows", [1, 2, 3, 8])
def test_jacobian_and_its_products(rows, tier):
    A, v, u = np.cos(np.arange(3.0 * rows)).reshape(rows, 3), np.array([1.0, 2, 3]), np.arange(1.0, rows + 1)
    expected = np.cos(A @ THETA)[:, None] * A

    def f(t, A):
        return np.sin(A @ t)

    np.testing.assert_allclose(tier(gd.jacobian(f))(THETA, A), expected, 1e-12)
    np.testing.assert_allclose(tier(gd.jvp(f))(THETA, v, A), expected @ v, 1e-12)
    np.testing.assert_allclose(tier(gd.vjp(f))(THETA, u, A), u @ expected, 1e-12)


def test_jacobian_takes_the_cheaper_mode(monkeypatch):
    passes, pulls, x = [], jacobians._unit_pulls, np.linspace(0, 1, 10**5)
    monkeypatch.setattr(jacobians, "_unit_pulls", lambda *args: passes.append(args[1].shape) or pulls(*args))
    tall = gd.jacobian(lambda t: t[0] + t[1] * x + t[2] * x**2)(THETA)
    np.testing.assert_allclose(tall, np.vander(x, 3, increasing=True))
    assert gd.jacobian(lambda t: t[:2] * np.sum(t))(x).shape == (2, 10**5)
    assert set(passes) == {(3,), (2,)}


def test_a_count_that_depends_on_the_data_is_not_stale(tier):
    gradient = tier(gd.grad(lambda t, y: t * len(y[y > 0])))
    assert [gradient(1.0, np.array(y)) for y in ([1, 1, 1], [1, 0, 0], [0, 0, 0])] == [3, 1, 0]


def test_hessian_and_hvp(tier):
    hessian = tier(gd.hessian(cost))(THETA)
    np.testing.assert_allclose(hessian, central_difference(gd.grad(cost), THETA), 1e-7)
    np.testing.assert_allclose(tier(gd.hvp(cost))(THETA, [1, 2, 3]), hessian @ [1, 2, 3], 1e-12)


def test_nested_parameters_at_second_order(tier):
    def f(p):
        return p["a"] ** 2 * np.sum(p["b"] ** 2)

    theta = {"a": 3, "b": [1, 2]}
    hessian = tier(gd.hessian(f))(theta)
    assert hessian["a"]["a"] == 10
    np.testing.assert_array_equal([hessian["a"]["b"], hessian["b"]["a"]], [[12, 24]] * 2)
    np.testing.assert_array_equal(hessian["b"]["b"], 18 * np.eye(2))
    product = tier(gd.hvp(f))(theta, {"b": [1, 0], "a": 1})
    assert product["a"] == 22 and list(product["b"]) == [30, 24]


def test_any_order(tier):
    function = lambda x: np.exp(-(x**2))  # noqa: E731
    for expected in 0, -2, 0, 12, 0, -120:
        function = gd.grad(function)
        assert tier(function)(0) == expected


def test_nested_derivatives_keep_their_variables_apart(tier):
    assert tier(gd.grad(lambda x: x * gd.grad(lambda y: x * y)(2.0)))(4.0) == 8
    assert tier(gd.grad(lambda x: x * gd.grad(lambda y: x + y)(x)))(1.0) == 1
    assert tier(gd.grad(lambda x: gd.grad(lambda y: x * y * y)(x)))(3.0) == 12
    assert tier(gd.grad(lambda x: gd.value_and_grad(lambda y: np.log(np.exp(x * y)))(x)[0]))(3.0) == 6


def test_stop_gradient_holds_at_every_order(tier):
    def f(x):
        return x**2 * gd.stop_gradient({"x": x})["x"]

    assert (tier(gd.grad(f))(3.0), tier(gd.hessian(f))(3.0)) == (18, 6)


def test_argnums_and_aux(tier):
    def f(a, b, c, *, scale):
        return scale * a * b**2 * c, {"product": a * b, "label": "text"}

    (value, aux), gradients = tier(gd.value_and_grad(f, (2, 1), has_aux=True))(2, 3, 5, scale=2)
    assert (value, aux, gradients) == (180, {"product": 6, "label": "text"}, (36, 120))
    assert tier(gd.grad(f, -1, has_aux=True))(2, 3, 5, scale=1)[0] == 18


def test_the_gradient_has_the_structure_and_dtype_of_theta(tier):
    Layer = collections.namedtuple("Layer", "weights bias")
    theta = [Layer(np.ones((2, 2), np.float32), 1), {"pair": (1, 2), "unused": np.ones(3, int)}]
    layer, rest = tier(gd.grad(lambda p: np.sum(p[0].weights) * p[0].bias * p[1]["pair"][1]))(theta)
    assert type(layer) is Layer and layer.weights.dtype == np.float32 and layer.bias == 8
    np.testing.assert_array_equal(rest["pair"], np.array([0.0, 4.0]), strict=True)
    np.testing.assert_array_equal(rest["unused"], np.zeros(3), strict=True)


@pytest.mark.parametrize("constant", [3, 2.5, np.float32(1), np.ones(1)])
def test_a_cost_that_ignores_theta_has_a_gradient_of_zeros(constant, tier):
    np.testing.assert_array_equal(tier(gd.grad(lambda t: constant))(THETA), np.zeros(3))
    np.testing.assert_array_equal(tier(gd.hessian(lambda t: constant))(THETA), np.zeros((3, 3)))


def test_results_belong_to_the_caller_and_arguments_are_untouched(tier):
    def f(t):
        t *= 2
        t[0] = 0
        return np.sum(t)

    theta, gradient = THETA.copy(), tier(gd.grad(f))
    gradient(theta)[:] = 99
    np.testing.assert_array_equal(gradient(theta), [0, 2, 2])
    np.testing.assert_array_equal(theta, THETA)
    assert theta.flags.writeable


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (lambda t: t**2, ValueError, r"shape \(3,\).*np.sum.*element-wise.*gd.jacobian"),
        (lambda t: None, TypeError, "returned None.*`return`"),
        (lambda t: (t[0], t[1]), TypeError, "has_aux"),
        (lambda t: t[0] * 1j, ValueError, "must be real"),
        (lambda t: np.unique_counts(t)[0][0], TypeError, "unique_counts has no derivative.*custom_op"),
        (eval("lambda t: math.exp(t[0])", {"math": math}), TypeError, "left the graph.*np.exp"),
        (lambda t: t[3], IndexError, "out of bounds"),
        (lambda t: t[np.array([0.5])], IndexError, "integer or boolean"),
        (lambda t: np.sum(t.reshape(2, 2)), ValueError, "reshape"),
    ],
)
def test_bad_costs_are_explained(function, kind, words, tier):
    with pytest.raises(kind, match=words) as caught:
        tier(gd.grad(function))(THETA)
    assert isinstance(caught.value, gd.Error)
    assert f'"{function.__code__.co_filename}", line {function.__code__.co_firstlineno}' in str(caught.value)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gd.grad(cost)("abc"), "must be numbers"),
        (lambda: gd.grad(cost)(None), "must be numbers"),
        (lambda: gd.grad(cost)([1j, 2, 3]), "must be real"),
        (lambda: gd.grad(cost)(t=THETA), "by position"),
        (lambda: gd.grad(cost, 1)(THETA), "argnums=1"),
        (lambda: gd.grad(cost, has_aux=True)(THETA), "a pair"),
        (lambda: gd.grad(cost(THETA)), "needs a function"),
        (lambda: gd.grad(cost, THETA), "argnums"),
        (lambda: gd.hvp(cost)(THETA), "vector is missing"),
        (lambda: gd.hvp(cost)(THETA, [1, 2]), "must match"),
        (lambda: gd.jacobian(lambda t: None)(THETA), "returned None"),
    ],
)
def test_bad_calls_are_explained(call, words):
    with pytest.raises(gd.Error, match=words) as caught:
        call()
    assert __file__ in str(caught.value)
