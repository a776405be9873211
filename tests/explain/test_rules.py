"""Each rule of simplification fires, and keeps the value. NumPy on the unsimplified text is the oracle."""

import numpy as np
import pytest

import tinygrad_gd as gd
from tinygrad_gd.core.graph import walk
from tinygrad_gd.core.op import OPS
from tinygrad_gd.explain.algebra import broadcast
from tinygrad_gd.explain.latex import Latex
from tinygrad_gd.explain.lengths import outline
from tinygrad_gd.explain.notation import Notation
from tinygrad_gd.explain.operations import operation
from tinygrad_gd.explain.polish import polish
from tinygrad_gd.explain.repeats import mark, runs, unmarked
from tinygrad_gd.explain.terms import number, symbol

SHAPES = {"a": (), "b": (), "u": (3,), "v": (3,), "A": (3, 3), "B": (2, 3)}
FUNCTIONS = {**vars(np), "np": np, "sigmoid": OPS["sigmoid"], "sech_squared": OPS["sech_squared"]}

RULES = {
    "a * 1 + 0 * b": "a",
    "2 * a * 0.5": "a",
    "u * ones(3)": "u",
    "a + a - 3 * a": "-a",
    "a - (a - b)": "b",
    "a * b / a": "b",
    "a * a * a": "a ** 3",
    "(a * b) ** 2 / b": "a ** 2 * b",
    "sqrt(a**2)": "sqrt(a ** 2)",
    "sqrt(abs(a)) ** 2": "abs(a)",
    "a / 3 + b / 3 + 1": "(a + b) / 3 + 1",
    "a * u + a * v": "a * (u + v)",
    "u * (1 - v) + u * v": "u",
    "-(2 * a) - 2 * b": "-2*(a + b)",
    "-sum(u - v)": "sum(v - u)",
    "exp(-(a - b))": "exp(b - a)",
    "(1 + sign(u)) / 2": "heaviside(u, 0.5)",
    "(1 - sign(u)) / 2": "heaviside(-u, 0.5)",
    "~(u < v) * (1 + sign(u - v))": "2*heaviside(u - v, 0.5)",
    "(u > 0) * v * (u > 0)": "where(u > 0, v, 0)",
    "(u > 0) * v + ~(u > 0) * a": "where(u > 0, v, a)",
    "where((u > 0) | ~(u > 0), v, u)": "v",
    "sigmoid(u) + sigmoid(-u)": "full(3, 1)",
    "sech_squared(u)": "1 - tanh(u) ** 2",
    "sum(a * u)": "a * sum(u)",
    "sum(u) / 3": "mean(u)",
    "sum(broadcast_to(a, (2, 3)))": "6*a",
    "sum(broadcast_to(u, (2, 3)), axis=0)": "2*u",
    "sum(broadcast_to(u, (2, 3)))": "2*sum(u)",
    "sum(sum(B, axis=0))": "sum(B)",
    "sum(B, axis=1)[:, None]": "sum(B, axis=1, keepdims=True)",
    "sum(B / sum(B, axis=1, keepdims=True) - 2, axis=1, keepdims=True)": "full((2, 1), -5)",
    "A @ (2 * a * u)": "2*a * (A @ u)",
    "A @ u + A @ v": "A @ (u + v)",
    "u @ A": "A.T @ u",
    "u @ A @ v": "u @ A @ v",
    "B @ ones(3)": "sum(B, axis=1)",
    "B.T @ ones(2)": "sum(B, axis=0)",
    "ones(2) @ B": "sum(B, axis=0)",
    "(A @ u[:, None])[:, 0]": "A @ u",
    "(u[None] @ A)[0]": "A.T @ u",
    "u[:, None] @ v[None]": "u[:, None] * v",
    "B.T.T": "B",
    "(B @ A).T": "A.T @ B.T",
    "B.reshape(6).reshape(2, 3)": "B",
    "(2 * u)[1:]": "2*u[1:]",
    "u[::-1]": "u[::-1]",
    "stack([a, b])[1]": "b",
    "stack([a, b]) + stack([b, b])": "array([a + b, 2*b])",
}


def simplified(text, values):
    leaves = {name: gd.Tensor(value) for name, value in values.items()}
    terms = {leaf.node: symbol(name, leaf.shape) for name, leaf in leaves.items()}
    root = eval(text, FUNCTIONS | leaves).node
    for node in walk([root]):
        shape, settings, content = outline(node)
        if node not in terms:
            args = [terms[source] for source in node.inputs]
            terms[node] = (
                operation(node, args, shape, settings) if args else broadcast(number(content[1]), shape)
            )
    return polish([terms[root]], [])[0]


def drawn(seed):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(size=shape) for name, shape in SHAPES.items()}


def assert_keeps_value(text, term):
    code = Notation(code=True).inline(term)
    for values in map(drawn, range(4)):
        found, expected = eval(code, {"np": np} | values), eval(text, FUNCTIONS | values)
        assert np.shape(found) == np.shape(expected), (text, code)
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9, err_msg=f"{text}\n{code}")


@pytest.mark.parametrize("text", RULES)
def test_rule(text):
    term = simplified(text, drawn(0))
    assert_keeps_value(text, term)
    assert Notation().inline(term) == RULES[text]


# For each shape, ways to make it: S is a scalar, V a vector, M a matrix.
GRAMMAR = {
    "S": [
        "sum(V)",
        "mean(M)",
        "(V @ V)",
        "V[1]",
        "(S * S)",
        "(S - S)",
        "(S + 2)",
        "(S / (1 + S**2))",
        "(-S)",
    ],
    "V": [
        *[
            "(V + V)",
            "(V - S)",
            "(V * V)",
            "(S * V)",
            "(V / 3)",
            "(V / exp(V / 9))",
            "(M @ V)",
            "(V @ M)",
            "(-V)",
        ],
        *["sum(M, axis=0)", "mean(M, axis=1)", "V[::-1]", "M[:, 0]", "stack([S, S, S])", "sqrt(V**2 + 1)"],
        *[
            "((V > 0) * V)",
            "where(V > 0, V, S)",
            "sigmoid(V)",
            "tanh(V)",
            "maximum(V, 0)",
            "broadcast_to(S, 3)",
        ],
    ],
    "M": ["(M + V)", "(M * V[:, None])", "M.T", "(M @ M)", "(S * M)", "(M - M)", "broadcast_to(V, (3, 3))"],
}
LEAVES = {"S": ["a", "b"], "V": ["u", "v"], "M": ["A"]}


def expression(kind, depth, rng):
    if not depth or rng.random() < 0.15:
        return str(rng.choice(LEAVES[kind]))
    return "".join(expression(c, depth - 1, rng) if c in GRAMMAR else c for c in rng.choice(GRAMMAR[kind]))


@pytest.mark.parametrize("seed", range(6))
def test_random_expressions_keep_their_values(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        text = expression(rng.choice(list(GRAMMAR)), 4, rng)
        term = simplified(text, drawn(0))
        assert_keeps_value(text, term)
        latex = Latex().inline(term)
        assert latex.count("{") == latex.count("}")


def compiled(source):
    namespace = {}
    exec(source, namespace)
    return namespace["gradient"]


@pytest.mark.parametrize("seed", range(6))
def test_random_costs_have_the_right_source(seed):
    rng = np.random.default_rng(seed)
    for k in range(8):
        w, s = expression("V", 2, rng), expression("S", 2, rng)
        rest = expression("S", 3, rng).replace("(v", "(w").replace("b ", "s ")
        loop = f"for i in range({3 * (k % 3)}):\n        s = s + w[i % 3] * u[i % 3] ** 2" + " * tanh(s)" * (
            k % 2
        )
        text = (
            f"def J(a, b, u, v, A):\n    w = {w}\n    s = {s}\n    {loop}\n    return {rest} + s * sum(w**2)"
        )
        namespace = dict(FUNCTIONS, range=range)
        exec(text, namespace)
        here, there = (list(drawn(k).values())[:5] for k in (0, 1))
        source = gd.explain(namespace["J"], *here, argnums=(0, 2, 4)).source
        for found, expected in zip(compiled(source)(*there), gd.grad(namespace["J"], (0, 2, 4))(*there)):
            assert np.shape(found) == np.shape(expected), text
            np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-8, err_msg=f"{text}\n{source}")


def on_floats(op):
    ufunc = op.compute
    return (
        isinstance(ufunc, np.ufunc)
        and not op.flat
        and not ufunc.signature
        and "d" * ufunc.nin + "->d" in ufunc.types
    )


@pytest.mark.parametrize(
    "name", [name for name, op in OPS.items() if getattr(np, name, 0) is op.compute and on_floats(op)]
)
def test_every_ufunc_can_be_written(name):
    op = OPS[name]

    def cost(x):
        shift = 1.0 * (name == "arccosh")
        return np.sum(op(*[x / (k + 1.3) + shift for k in range(op.compute.nin)]) ** 2)

    lesson, other = gd.explain(cost, [0.3, 0.5]), np.array([0.6, 0.2])
    np.testing.assert_allclose(compiled(lesson.source)(other), gd.grad(cost)(other), rtol=1e-9, atol=1e-14)


def test_loops_spell_out_to_the_same_lines():
    lines = [
        "start",
        *(f"h[{mark(k)}] = g[{mark(20 - 2 * k)}] + z[{mark(4)}]" for k in range(9, 2, -1)),
        "end",
    ]
    found = list(runs(lines, "t"))
    assert found[1] == (["h[t] = g[20 - 2*t] + z[4]"], range(9, 2, -1))
    assert [unmarked(run.lines[0]) for run in found[::2]] == ["start", "end"]


@pytest.mark.parametrize(
    "term",
    [
        "np.sum(np.tanh(A @ X[i]))",
        "np.sum(np.tanh(X[i] @ A))",
        "np.sin(X[i] @ (A @ X[i]))",
        "np.sum(np.sin((A * X[i]) @ X[i]))",
        "np.sum(np.sin(X[i] @ (A * X[i, 0])))",
        "np.sum(np.sin((A * X[i]) @ A[0]))",
        "np.sum(np.sin(A[0] @ (A * X[i])))",
        "A[i % 3, (2 * i) % 3] ** 2 * X[i][1]",
        "np.max(A[1] * X[4 - i]) * i",
        "-np.mean(np.exp(A * X[i]), axis=0)[2]",
    ],
)
def test_rolling_up_a_loop_keeps_the_gradient(term):
    cost = eval(f"lambda A, X: sum({term} for i in range(5)) ** 2")
    rng = np.random.default_rng(0)
    here, there = ([rng.normal(size=(3, 3)), rng.normal(size=(5, 3))] for _ in range(2))
    lesson = gd.explain(cost, *here)
    assert "X[2]" not in lesson.formula
    np.testing.assert_allclose(compiled(lesson.source)(*there), gd.grad(cost)(*there), rtol=1e-9, atol=1e-12)
