"""Formulas are short, and their source gives gd.grad's numbers away from where they were derived."""

import functools
import math
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, sparse, special
from support import shared_module

import tinygrad_gd as gd
from tinygrad_gd.capture.nests import flatten
from tinygrad_gd.explain.source import as_source


def compiled(source):
    assert "tinygrad" not in source
    namespace = {}
    exec(source, namespace)
    return namespace["gradient"]


def assert_same(found, expected, rtol=1e-9):
    (found, structure), (expected, wanted) = flatten(found), flatten(expected)
    assert structure == wanted
    for a, b in zip(found, expected):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=rtol, atol=1e-11 * np.abs(b).max())


def line(theta, x, y):
    residual = theta[0] + theta[1] * x - y
    return np.mean(residual**2) / 2


def line_by_count(theta, x, y):
    m = len(y)
    residual = theta[0] + theta[1] * x - y
    return 1 / (2 * m) * np.sum(residual**2)


def line_by_loop(theta, x, y):
    J = 0
    for i in range(len(x)):
        residual = theta[0] + theta[1] * x[i] - y[i]
        J += residual**2
    return J / (2 * len(x))


def ridge(w, X, y, lam):
    residual = X @ w - y
    return 0.5 * np.sum(residual**2) + 0.5 * lam * np.sum(w**2)


def quadratic(x, A, b):
    return 0.5 * x @ A @ x - b @ x


def logistic(w, X, labels):
    p = 1 / (1 + np.exp(-X @ w))
    return -np.mean(labels * np.log(p) + (1 - labels) * np.log(1 - p))


def poisson(w, X, labels):
    mu = np.exp(X @ w)
    return np.sum(mu - labels * np.log(mu))


def softmax(W, X, labels):
    scores = X @ W
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    return -np.mean(np.log(p[np.arange(len(labels)), labels]))


def network(layers, X, y):
    W, b, v = layers
    hidden = np.tanh(X @ W + b)
    error = hidden @ v - y
    return np.sum(error**2) / 2


def rectified(p, X, y):
    z = X @ p["W"]
    h = np.maximum(0, z)
    error = h @ p["v"] - y
    return np.sum(error**2) / 2


def huber(w, X, y, delta=1):
    r = X @ w - y
    return np.sum(np.where(np.abs(r) <= delta, 0.5 * r**2, delta * (np.abs(r) - 0.5 * delta)))


def lasso(w, X, y, lam):
    r = X @ w - y
    return r @ r / 2 + lam * np.abs(w).sum()


def decay(theta, x, y):
    a, k = theta
    curve = np.exp(-k * x)
    r = a * curve - y
    return np.sum(r**2) / 2


def rayleigh(x, A):
    R = (x @ A @ x) / (x @ x)
    return R


def distance(w, X, y):
    r = X @ w - y
    d = np.linalg.norm(r)
    return d


def rows(w, X, y):
    return sum((X[i] @ w - y[i]) ** 2 for i in range(len(y))) / len(y)


def rosenbrock(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def gamma_shape(a, x):
    return np.sum(special.gammaln(a) - a * x)


def unpenalised_bias(w, X, y, lam):
    r = X @ w - y
    return r @ r / 2 + lam / 2 * np.sum(w[1:] ** 2)


def masked(w, X, y):
    r = X @ w - y
    return np.mean(r[y > -0.5] ** 2) / 2


def hinge(w, X, y):
    margin = 0.1 - y * (X @ w)
    return np.sum(margin[margin > 0])


def trimmed(w, X, y):
    r = X @ w - y
    return np.sum(np.sort(r**2)[:3]) / 2


def arguments(cost, m, n, seed):
    draw = np.random.default_rng(seed).normal
    known = {
        "theta": draw(size=2),
        "w": draw(size=n),
        "W": draw(size=(n, 4)),
        "X": draw(size=(m, n)),
        "x": draw(size=n if "A" in cost.__code__.co_varnames else m),
        "y": draw(size=m),
        "A": draw(size=(n, n)),
        "b": draw(size=n),
        "labels": (draw(size=m) > 0) * 1,
        "lam": abs(draw()),
        "a": 1 + abs(draw()),
        "delta": 1 if seed == 0 else 0.7,
        "layers": [draw(size=(n, 5)), draw(size=5), draw(size=5)],
        "p": {"W": draw(size=(n, 5)), "v": draw(size=5)},
    }
    return [known[name] for name in cost.__code__.co_varnames[: cost.__code__.co_argcount]]


BY_HAND = {
    line: ["mean(residual)", "mean(residual * x)"],
    line_by_count: ["mean(residual)", "mean(residual * x)"],
    line_by_loop: ["mean(residual)", "mean(residual * x)"],
    ridge: ["X.T @ residual + lam * w"],
    quadratic: ["(A @ x + A.T @ x) / 2 - b"],
    logistic: ["X.T @ (p - labels) / m"],
    poisson: ["X.T @ (mu - labels)"],
    softmax: ["X.T @ (p - scatter(1, (arange(m), labels), (m, d))) / m"],
    network: ["X.T @ u1", "sum(u1, axis=0)", "hidden.T @ error"],
    rectified: ["X.T @ (error[:, None] * heaviside(z, 0.5) * p['v'])", "h.T @ error"],
    huber: ["X.T @ where(abs(r) <= delta, r, delta * sign(r))"],
    lasso: ["X.T @ r + lam * sign(w)"],
    decay: ["sum(r * curve)", "-a * sum(r * curve * x)"],
    rayleigh: ["(A @ x + A.T @ x - 2*R * x) / (x @ x)"],
    distance: ["X.T @ r / d"],
    rows: ["2*(X.T @ (X @ w - y)) / m"],
    unpenalised_bias: ["lam * concatenate([[0], w[1:]]) + X.T @ r"],
    masked: ["X.T @ where(y > -0.5, r, 0) / m_1"],
    hinge: ["-X.T @ where(margin > 0, y, 0)"],
    trimmed: ["X.T @ where(argsort(argsort(r ** 2)) < 3, r, 0)"],
    gamma_shape: ["m * psi(a) - sum(x)"],
}


def results(lesson):
    return [re.sub("^∂.*? = ", "", text) for text in lesson.formula.split("\nwhere")[0].splitlines()]


def test_the_parabola():
    lesson = gd.explain(lambda x: x**2 - 4 * x, 3)
    assert lesson.formula == "2*x - 4"
    assert r"&= 2 \, x - 4" in lesson.latex
    assert compiled(lesson.source)(10) == 16


@pytest.mark.parametrize("cost", BY_HAND)
def test_formula_is_the_one_derived_by_hand(cost):
    assert results(gd.explain(cost, *arguments(cost, 9, 3, 0))) == BY_HAND[cost]


@pytest.mark.parametrize("cost", [*BY_HAND, rosenbrock])
def test_source_holds_for_other_points_data_and_lengths(cost):
    lesson = gd.explain(cost, *arguments(cost, 9, 3, 0))
    for source in {lesson.source, as_source(lesson._derivation)}:  # the second is .formula, as code
        for m, n, seed in [(9, 3, 1), (14, 6, 2), (4, 4, 3)]:
            args = arguments(cost, m, n, seed)
            assert_same(compiled(source)(*args), gd.grad(cost)(*args))


@pytest.mark.parametrize("k", range(18))
def test_everyday_costs(k):
    name, cost, theta, _ = shared_module("cases/everyday_costs.py").COSTS[k]
    lesson = gd.explain(cost, theta)
    assert_same(lesson.gradient, gd.grad(cost)(theta))
    assert len(str(lesson).splitlines()) < 2000
    for equation in lesson._repr_markdown_().split("\n\n"):
        assert equation.count(r"\left") == equation.count(r"\right")
        assert len(equation) < 5 * 1024  # MathJax's maxBuffer
    other = theta + 0.01 * np.random.default_rng(k).uniform(size=theta.shape)
    assert_same(compiled(lesson.source)(other), gd.grad(cost)(other), 1e-6 if name == "sir_odeint" else 1e-9)


TIMES = np.array([0.0, 0.5, 2.0])


@pytest.mark.parametrize(
    ("cost", "by_hand"),
    [
        (
            lambda p: integrate.odeint(lambda y, t: -p[0] * y, p[1:], TIMES)[-1, 0],
            lambda k, y0: [-2 * y0 * np.exp(-2 * k), np.exp(-2 * k)],
        ),
        (
            lambda p: integrate.solve_ivp(lambda t, y: p * t, (0, 2), [1, 1], t_eval=TIMES).y.sum(),
            lambda a, b: [2.125, 2.125],
        ),
        (
            lambda p: integrate.quad(lambda x: np.exp(p[0] * x), 0, p[1])[0],
            lambda k, b: [(np.exp(k * b) * (k * b - 1) + 1) / k**2, np.exp(k * b)],
        ),
        (
            lambda p: (
                optimize.brentq(lambda x: x**2 - p[0], 0, 5) + optimize.brentq(lambda x: x - p[1], 0, 5)
            ),
            lambda a, b: [0.5 / np.sqrt(a), 1],
        ),
        (lambda p: optimize.fsolve(lambda x: np.exp(x) - p, [0, 0]).sum(), lambda a, b: [1 / a, 1 / b]),
    ],
)
def test_source_through_a_solver(cost, by_hand):
    lesson = gd.explain(cost, [1.0, 2.0])
    assert "branch" not in lesson.formula
    assert_same(compiled(lesson.source)([0.7, 1.5]), np.array(by_hand(0.7, 1.5)), 1e-6)


def test_a_callback_that_branches_has_no_source():
    lesson = gd.explain(lambda k: integrate.quad(lambda x: k * x if x > 0 else 0, -1, 1)[0], 1.0)
    with pytest.raises(gd.Error, match="callback that branches has no .source"):
        _ = lesson.source


def smoothing(alpha, y):
    level, J = y[0], 0
    for t in range(1, len(y)):
        error = y[t] - level
        J += error**2
        level = level + alpha * error
    return J


def test_a_recurrence_stays_a_loop():
    y, other = np.random.default_rng(0).normal(size=(2, 300))
    lesson = gd.explain(smoothing, 0.3, y)
    assert "for t in range(297, 0, -1):" in lesson.formula
    assert len(lesson.formula.splitlines()) < 15
    assert_same(compiled(lesson.source)(0.6, other), gd.grad(smoothing)(0.6, other))
    with pytest.raises(ValueError, match=r"y \(300,\)"):
        compiled(lesson.source)(0.6, y[:50])


def test_captured_values_keep_their_names():
    w, X, y, lam = arguments(ridge, 9, 3, 0)

    def cost(w):
        residual = X.dot(w) - y
        return residual @ residual / 2 + lam / 2 * (w @ w)

    lesson = gd.explain(cost, w)
    assert results(lesson) == ["X.T @ residual + lam * w"]
    assert_same(compiled(lesson.source)(w + 1), X.T @ (X @ (w + 1) - y) + lam * (w + 1))


def test_a_branch_is_stated_and_enforced():
    def cost(x, limit):
        return x**3 if x > limit else -x

    above, below = gd.explain(cost, 2.0, 1.0), gd.explain(cost, 0.0, 1.0)
    assert above.formula == "3*x ** 2\nfor the branch where x > limit"
    assert below.formula == "-1\nfor the branch where x <= limit"
    assert "branch" in above.latex
    assert compiled(above.source)(5.0, 4.0) == 75
    with pytest.raises(ValueError, match="another branch"):
        compiled(above.source)(0.0, 1.0)


def test_source_refuses_what_it_took_for_granted():
    def polynomial(x, degree, kind):
        return sum(x**k for k in range(degree + 1)) * (kind == "plain")

    gradient = compiled(gd.explain(polynomial, 2.0, 3, "plain").source)
    assert gradient(1.0, 3, "plain") == 6
    for args in [(4, "plain"), (3, "other")]:
        with pytest.raises(ValueError, match="holds only for"):
            gradient(1.0, *args)

    def positives(a, x):
        return np.mean((a * x)[x > 0])

    gradient = compiled(gd.explain(positives, 1.0, np.array([1.0, -1, 2, 3])).source)
    assert gradient(1.0, np.array([-1.0, 3, 4, 5])) == 4
    assert gradient(1.0, np.array([-1.0, -3, 4, 5, 0])) == 4.5
    with pytest.raises(ValueError):
        gradient(1.0, np.array([-1.0, -3, -4, -5]))


@pytest.mark.parametrize("divisor", [lambda m: m - 1, lambda m: 2 * m, np.sqrt, lambda m: m * m])
def test_lengths_in_the_cost_follow_the_data(divisor):
    def cost(mu, x):
        return np.sum((x - mu) ** 2) / divisor(len(x))

    gradient, x = compiled(gd.explain(cost, 0.5, np.arange(6.0)).source), np.arange(11.0)
    assert_same(gradient(1.0, x), -2 * np.sum(x - 1) / divisor(11))


def test_a_length_that_has_no_formula_is_fixed():
    gradient = compiled(gd.explain(lambda a, x: a * x.sum() * np.log(len(x)), 1.0, np.arange(6.0)).source)
    with pytest.raises(ValueError, match="shapes"):
        gradient(1.0, np.arange(7.0))


def test_lists_whole_numbers_and_frames_can_vary():
    gradient = compiled(gd.explain(line_by_loop, [0, 1], [1, 2, 3, 4], [2, 4, 5, 9]).source)
    assert_same(gradient([1, 1], [0, 1, 2], [0, 0, 0]), np.array([2, 8 / 3]))

    def cost(a, frame, *, scale=1):
        return scale * ((a * frame["x"] - frame["y"]) ** 2).sum()

    gradient = compiled(gd.explain(cost, 1.0, pd.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 1, 0]})).source)
    assert gradient(1.0, pd.DataFrame({"x": [3.0, 1], "y": [1.0, 1]}), scale=2) == 24


def test_data_that_could_not_vary_is_checked():
    matrix, frame = sparse.csr_matrix(np.eye(2)), pd.DataFrame({"x": [1.0, 2], "kind": ["a", "b"]})

    def cost(w, S, frame, X=None):
        return np.sum(S @ w * frame.x[frame.kind == "a"].sum() * X)

    gradient = compiled(
        gd.explain(functools.partial(cost, X=np.array([2.0, 3])), [1, 1], matrix, frame).source
    )
    assert_same(gradient([5, 5], matrix.copy(), frame.copy()), np.array([2.0, 3]))
    for other in [(2 * matrix, frame), (matrix, frame.assign(kind="a"))]:
        with pytest.raises(ValueError, match="holds only for"):
            gradient([5, 5], *other)


def test_a_custom_op_is_written_into_the_source():
    @gd.custom_op(derivative=lambda out, x: 2 / math.sqrt(math.pi) * np.exp(-x * x))
    def my_erf(x):
        return np.vectorize(math.erf)(x)

    lesson = gd.explain(lambda x: my_erf(x) ** 2, 1.0)
    assert "my_erf(x)" in lesson.formula
    assert_same(compiled(lesson.source)(0.5), np.float64(4 * math.erf(0.5) * math.exp(-0.25) / math.pi**0.5))


def test_argnums():
    x, y = np.arange(4.0), np.ones(4)

    def cost(x, w, y, b):
        return np.sum((w * x + b - y) ** 2)

    gradient = compiled(gd.explain(cost, x, 1.0, y, 2.0, argnums=(1, 3)).source)
    assert_same(gradient(x, 3.0, y, 0.0), (np.float64(72), np.float64(28)))


def test_a_tensor():
    a, b = gd.Tensor(3.0, name="a"), gd.Tensor([1.0, 2.0], name="b")
    lesson = gd.explain(np.sum(a**2 * b))
    assert results(lesson) == ["2*a * sum(b)", "full(2, a ** 2)"]
    assert_same(compiled(lesson.source)(2.0, [3, 4]), (np.float64(28), np.array([4.0, 4.0])))
    assert a.grad is None


def test_dropped_nans_stay_dropped():
    def cost(a, y):
        return np.sum(np.where(np.isnan(y), 0, (a - y) ** 2)) + np.sum(np.where(y > 0, np.sqrt(a * y), 0))

    holes = np.array([1.0, np.nan, -4.0])
    for y in (holes, np.array([1.0, 2.0, 3.0])):
        assert_same(compiled(gd.explain(cost, 1.0, y).source)(2.0, holes), gd.grad(cost)(2.0, holes))


def test_names_that_clash_with_the_source():
    def cost(sum, m, t):
        np_, special, range = sum * m, np.exp(sum), np.sin(t * sum)
        return np.mean(np_**2 * special * range)

    args = 0.5, np.arange(3.0), np.arange(3.0) + 1
    assert_same(compiled(gd.explain(cost, *args).source)(*args), gd.grad(cost)(*args))


def test_the_formula_is_of_the_arguments_as_they_were():
    x = np.arange(3)
    lesson = gd.explain(lambda a, x: np.sum(a * x), 1.0, x)
    x[:] = 7
    assert lesson.formula == "sum(x)"
    assert lesson.gradient == 3


@pytest.mark.parametrize("first", ["import tinygrad_gd.explain.terms", "gd.check_gradient", "pass"])
def test_the_package_does_not_hide_the_function(first):
    code = f"import tinygrad_gd as gd; {first}; from tinygrad_gd import explain; explain(abs, 1)"
    code += "; assert gd.explain is explain"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "cost",
    [
        lambda w: np.sum(w[np.zeros(4, int)] ** 3),
        lambda w: np.sum(w[np.concatenate([np.zeros(2, int), np.argsort(w)])] ** 3),
        lambda w: np.sum(np.pad(w, (0, 2)) ** 3),
        lambda w: np.sum(np.pad(w, (0, 2), "edge") ** 3),
        lambda w: np.sum(np.pad(w, (0, 2), "linear_ramp") ** 3),
        lambda w: np.sum(np.pad(w, 0, "mean") ** 3),
        lambda w: np.sum(w[:0][::-1] ** 2) + np.sum(w[:0][1:]) + w @ w,
    ],
)
def test_source_with_zeros_as_indices_and_with_empty_parts(cost):
    lesson, w = gd.explain(cost, [1.0, 3.0, 2.0]), np.array([0.5, 4.0, 1.5])
    assert "zeros(0)" not in lesson.formula
    assert_same(compiled(lesson.source)(w), gd.grad(cost)(w))


def test_the_slope_of_tanh_stays_a_factor():
    formula = gd.explain(lambda a, b: np.tanh(a * b + a), 2.0, -3.0).formula
    assert formula == "(1 - tanh(a * (b + 1)) ** 2) * (b + 1)"


def test_columns_read_as_attributes_stay_arguments():
    def cost(w, df):
        return ((w * df.x - df["y"]) ** 2).mean()

    lesson = gd.explain(cost, 1.0, pd.DataFrame({"x": [1.0, 2, 4], "y": [2.0, 1, 5]}))
    other = pd.DataFrame({"x": [3.0, 1, 4, 2], "y": [1.0, 1, 0, 7]})
    assert lesson.formula.startswith("2*mean(")
    assert_same(compiled(lesson.source)(2.0, other), gd.grad(cost)(2.0, other))


def test_a_count_that_has_no_formula_is_a_condition():
    def cost(w, x):
        return np.sum(w * x[x > 0]) * (len(x[x > 0]) // 2)

    lesson = gd.explain(cost, 1.0, np.array([-1.0, 2, -2, 3, 4, 5]))
    assert lesson.formula.endswith("for the branch where count_nonzero(x > 0) == 4")
    with pytest.raises(ValueError, match="another branch"):
        compiled(lesson.source)(1.0, np.arange(6.0))


@pytest.mark.parametrize("k", [-1, 0, 1])
def test_a_triangle_follows_the_length(k):
    gradient = compiled(gd.explain(lambda A: np.sum(np.triu(A, k) ** 2) / 2, np.ones((2, 2))).source)
    A = np.arange(4.0).reshape(2, 2)
    assert_same(gradient(A), np.triu(A, k))
    if k >= 0:
        assert_same(gradient(np.ones((4, 4))), np.triu(np.ones((4, 4)), k))


def test_a_slice_needs_its_entries():
    gradient = compiled(gd.explain(lambda w, x: np.mean(w * x[:5]), 1.0, np.arange(8.0)).source)
    assert gradient(1.0, np.arange(5.0)) == 2
    with pytest.raises(ValueError):
        gradient(1.0, np.arange(3.0))


def test_the_formula_of_a_cholesky_factor_has_no_tables_of_numbers():
    def cost(S, x):
        L = np.linalg.cholesky(S)
        z = np.linalg.solve(L, x)
        return np.sum(np.log(np.diag(L))) + z @ z / 2

    S, x = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]]), np.array([1.0, 2, 3])
    lesson, alpha = gd.explain(cost, S + np.eye(3), x), np.linalg.solve(S, x)
    assert "[[" not in lesson.formula and "scatter" not in lesson.formula
    whole = (np.linalg.inv(S) - np.outer(alpha, alpha)) / 2  # each entry below the diagonal counts twice
    assert_same(compiled(lesson.source)(S, x), np.tril(whole) + np.tril(whole, -1))
