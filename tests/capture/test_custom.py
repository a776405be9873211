import math
import pickle

import numpy as np
import pytest
from support import central_difference

import tinygrad_gd as gd

X = np.array([0.3, -1.2, 2.0])
M = np.array([[2.0, 1.0, 0.0], [0.5, 3.0, 1.0], [0.0, 1.0, 4.0]])


@gd.custom_op(derivative=lambda out, x: 2 / math.sqrt(math.pi) * np.exp(-x * x))
def erf(x):
    return np.vectorize(math.erf)(x)


@gd.custom_op(derivative=[lambda out, x, y, *, p: p * out / x, lambda out, x, y, *, p: out / y])
def scaled_power(x, y=1.0, *, p=2):
    return np.asarray(x) ** p * y


@gd.custom_op(
    vjp=[
        lambda upstream, out, a, b: -np.outer(solve(a.T, upstream), out),
        lambda upstream, out, a, b: solve(a.T, upstream),
    ]
)
def solve(a, b):
    return np.linalg.solve(np.asarray(a), np.asarray(b))


@gd.custom_op(derivative=lambda out, x: math.cos(x))
def sin(x):
    return math.sin(x)


COSTS = [
    lambda t: np.sum(erf(t) ** 2),
    lambda t: np.sum(erf(t[0] * np.linspace(-1, 1, 2000) + t[1]) ** 2) / 100,
    lambda t: np.sum(scaled_power(t[:, None], y=t, p=3) + scaled_power([t[0], 2.0, 1.0])),
    lambda t: np.sum(solve(M + np.diag(t), t) ** 2),
    lambda t: sin(t[0] * t[1]),
]


@pytest.mark.parametrize("cost", COSTS)
def test_grad_hessian_and_jit(cost):
    compiled = gd.jit(gd.grad(cost))
    for at in (X, X + 0.1):
        np.testing.assert_allclose(gd.grad(cost)(at), central_difference(cost, at), atol=1e-6)
        np.testing.assert_allclose(compiled(at), central_difference(cost, at), atol=1e-6)
        np.testing.assert_allclose(gd.hessian(cost)(at), central_difference(gd.grad(cost), at), atol=1e-6)


@pytest.mark.parametrize(("cost", "name"), list(zip(COSTS, ["erf", "erf", "scaled_power", "solve", "sin"])))
def test_pictures_and_derivations_show_its_name(cost, name):
    for text in (gd.draw(cost, X).source, str(gd.explain(cost, X))):
        assert name in text


@pytest.mark.parametrize("cost", COSTS)
def test_the_source_of_a_derivation_runs(cost):
    scope = {}
    exec(gd.explain(cost, X).source, scope)
    np.testing.assert_allclose(scope["gradient"](X), central_difference(cost, X), atol=1e-6)


def test_ops_of_one_name_do_not_clash_with_each_other_or_with_ours():
    def times(k):
        @gd.custom_op(derivative=lambda out, x: k)
        def exp(x):
            return k * x

        return exp

    double, triple = times(2), times(3)

    def cost(x):
        return np.log(double(x)) + triple(x) + np.exp(x)

    assert gd.grad(cost)(1.0) == gd.jit(gd.grad(cost))(1.0) == pytest.approx(4 + math.e)


def test_a_dropped_nan_stays_dropped():
    gradient = gd.grad(lambda t: np.nansum(erf(t * np.array([1.0, np.nan]))))(0.0)
    assert gradient == pytest.approx(2 / math.sqrt(math.pi))


def test_it_pickles_and_is_the_plain_function_on_arrays():
    assert pickle.loads(pickle.dumps(gd.grad(erf)))(0.0) == pytest.approx(2 / math.sqrt(math.pi))
    assert pickle.loads(pickle.dumps(erf(gd.Tensor(1.0)))).node.op is erf.op
    assert erf(1.0) == math.erf(1.0)


def test_the_function_cannot_spoil_the_graph():
    buffer = np.zeros(3)
    reuses = gd.custom_op(derivative=lambda out, x: out)(lambda x: np.exp(x, out=buffer))
    np.testing.assert_allclose(gd.grad(lambda t: np.sum(reuses(t) + reuses(-t)))(X), 2 * np.sinh(X))
    overwrites = gd.custom_op(derivative=lambda out, x: out)(lambda x: np.exp(x, out=x))
    with pytest.raises(ValueError, match="read-only"):
        gd.grad(lambda t: np.sum(overwrites(t)))(X)


@pytest.mark.parametrize(
    ("cost", "words"),
    [
        (lambda t: gd.custom_op()(np.sum)(t), "one rule"),
        (lambda t: gd.custom_op(np.sum)(t), "one rule"),
        (lambda t: scaled_power(t[0], [1, [2, 3]]), "rows differ"),
        (lambda t: scaled_power(t, 1, 2, 3), "doesn't fit"),
        (lambda t: gd.custom_op(derivative=lambda out, x: 1)(np.sum)(t), "not element-wise"),
        (lambda t: gd.custom_op(vjp=lambda upstream, out, x: upstream)(np.sum)(t), "same shape"),
        (lambda t: gd.custom_op(vjp=lambda upstream, out, x: None)(np.sum)(t), "return"),
        (lambda t: gd.custom_op(vjp=[None, None])(np.dot)(t, t), "no rule"),
        (lambda t: gd.custom_op(derivative=lambda out, x: 1)(lambda x: x + t[1])(t[0]), "closure"),
        (lambda t: scaled_power(t[0], p=t[1]), "by position"),
        (lambda t: scaled_power(t[0], "fast"), "by position"),
    ],
)
def test_mistakes_are_explained(cost, words):
    with pytest.raises(gd.Error, match=words):
        gd.grad(cost)(X)
