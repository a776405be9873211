import functools
import gc

import numpy as np
import pytest

import tinygrad_gd as gd
from tinygrad_gd.viz.folding import Fold, boxes, fold
from tinygrad_gd.viz.story import tell
from tinygrad_gd.viz.summaries import shorten, summary

X, Y = np.array([1.0, 2.0, 3.0]), np.array([2.0, 3.0, 7.0])


def line(theta, x, y):
    a, b = theta
    residual = a + b * x - y
    return np.mean(residual**2) / 2


def named(story):
    return {entry.label: entry for entry in story.entries if entry.name}


def test_names_kinds_and_lines():
    found = named(tell(line, ([1, 1], X, Y)))
    kinds = {"theta": "parameter", "x": "data", "y": "data", "line": "cost"}
    assert {k: e.kind for k, e in found.items()} == kinds | dict.fromkeys(["a", "b", "residual"], "inner")
    assert found["residual"].line.text == "residual = a + b * x - y"
    assert found["residual"].formula == "a + b * x - y"
    np.testing.assert_allclose(found["residual"].value, [0, 0, -3])
    np.testing.assert_allclose(found["residual"].grad, [0, 0, -1])


def test_steps_show_the_chain_rule_and_what_is_summed():
    (step,) = named(tell(line, ([1, 1], X, Y)))["b"].arrivals
    np.testing.assert_allclose([step.upstream, step.local, step.product], [[0, 0, -1], X, [0, 0, -3]])
    assert (step.summed, step.contribution) == ((0,), -3)


def test_contributions_add_up():
    (x,) = tell(lambda x: x**2 - 4 * x, (3.0,)).parameters
    assert [(step.contribution, step.total) for step in x.arrivals] == [(-4, -4), (6, 2)]
    (theta,) = tell(line, ([1, 1], X, Y)).parameters
    np.testing.assert_allclose([step.contribution for step in theta.arrivals], [[0, -3], [-1, 0]])


def test_captured_constants_are_named_once():
    lam = 0.3

    def ridge(w):
        return lam * np.sum(w * X) + X @ w

    constants = [entry.label for entry in tell(ridge, (Y,)).entries if entry.kind == "constant"]
    assert constants == ["X", "lam"]


def test_names_in_nests_helpers_and_tuples():
    def squash(z):
        return np.tanh(z)

    def J(layers, extra, *, scale):
        W, b = layers
        hidden = squash(W * X + b)
        low, high = hidden * 2, hidden * extra["k"]
        spread = (
            (low + high)
            .mean()
        )  # fmt: skip
        return spread * scale

    story = tell(J, ([X, np.array(1.0)], {"k": 2.0, "unused": 1.0}), {"scale": 2.0}, argnums=(0, 1))
    assert set(named(story)) == {
        *(
            "W",
            "b",
            "extra['k']",
            "extra['unused']",
            "scale",
            "X",
            "z",
            "hidden",
            "low",
            "high",
            "spread",
            "J",
        )
    }
    assert [entry.path for entry in story.parameters[:2]] == ["layers[0]", "layers[1]"]
    assert story.gradient[1]["unused"] == 0


def test_layers_that_share_a_name_go_by_their_paths():
    def J(layers):
        total = 1.0
        for W in layers:
            total = total * W
        return total

    assert [e.label for e in tell(J, ([np.ones(1), np.ones(1)],)).parameters] == ["layers[0]", "layers[1]"]


def test_an_inner_derivative_borrows_no_names():
    def height(t):
        product = np.sin(t) * t
        return product

    def J(t):
        steepness = gd.grad(height)(t) ** 2
        return steepness / 2

    story = tell(J, (1.0,))
    assert set(named(story)) == {"t", "steepness", "J"}
    assert story.gradient == pytest.approx((np.sin(1) + np.cos(1)) * (2 * np.cos(1) - np.sin(1)))


def test_names_without_source():
    space = {"np": np, "weights": X}
    exec("def J(t):\n a, b = t\n r = a * weights + b\n total = np.sum(r * r)\n return total / 2", space)
    assert set(named(tell(space["J"], ([1, 2],)))) == {"t", "a", "b", "weights", "r", "total", "J"}


def test_a_tensor_is_told_without_setting_grad():
    a = gd.Tensor(3.0)
    square = a**2
    b = square - 4 * a
    story = tell(b)
    assert set(named(story)) == {"a", "square", "b"}
    assert story.gradient == [2]
    assert a.grad is None


def test_the_final_gradient_is_the_stabilised_one():
    def J(z):
        return np.log(1 / (1 + np.exp(-z)))

    story = tell(J, (-800.0,))
    assert story.stabilised
    assert (story.value, story.gradient) == (-800, 1)
    assert "exp" in [entry.op for entry in story.entries]


def test_the_final_gradient_at_a_kink_is_that_of_grad():
    def J(x):
        return np.where(x > 0, x, 0)

    assert tell(J, (0.0,)).gradient == gd.grad(J)(0.0) == 0.5
    assert tell(J(gd.Tensor(0.0))).gradient == [0.5]
    assert not tell(J, (1.0,)).stabilised


def test_data_that_must_be_real_arrays():
    def J(w, x):
        return np.sum(w * np.frombuffer(memoryview(x)))

    np.testing.assert_allclose(tell(J, (Y, X)).gradient, X)


def test_the_callers_data_and_collector_are_left_alone():
    def J(w, x):
        x -= 1
        return w @ x

    x = X.copy()
    np.testing.assert_allclose(tell(functools.partial(J), (Y, x)).gradient, X - 1)
    np.testing.assert_array_equal(x, X)
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda a: a - (a - 1), "a - (a - 1)"),
        (lambda a: (a + 1) * a**2, "(a + 1) * a ** 2"),
        (lambda a: (-a) ** 2, "(-a) ** 2"),
        (lambda a: -(a + 1), "-(a + 1)"),
        (lambda a: 1 / (2 * a), "1 / (2 * a)"),
    ],
)
def test_brackets(function, formula):
    assert tell(function, (2.0,)).cost.formula == formula


def test_loops_fold():
    def J(rate):
        level = rate
        for _ in range(100):
            level = level * rate + 1
        return level / 2

    story = tell(J, (0.5,))
    for items in (story.entries, story.steps):
        told = fold(items)
        assert len(told) < 15
        assert [x for item in told for x in (item.items if isinstance(item, Fold) else [item])] == items
        assert [item.rounds for item in told if isinstance(item, Fold)] == [98]
    assert sorted(box.rounds for box in set(boxes(story).values())) == [1, 1, 100, 100]


def test_summaries():
    assert summary(-0.0) == "0"
    assert summary(np.zeros((0, 3))) == "[]"
    assert summary(np.array([True, False])) == "[True, False]"
    assert summary(np.arange(12).reshape(6, 2)) == "[[0, 1, …]]"


def test_a_loop_over_several_arrays_names_each_entry_after_its_own_variable():
    def zipped(w, x, y):
        return sum((w * a - b) ** 2 for a, b in zip(x, y))

    def counted(w, x, y):
        total = 0
        for i, a in enumerate(x):
            total += (w * a - y[i]) ** 2
        return total

    for cost, expected in [(zipped, {"a": X, "b": Y}), (counted, {"a": X, "i": []})]:
        entries = tell(cost, (1.0, X, Y)).entries
        for name, values in expected.items():
            assert [entry.value for entry in entries if entry.name == name] == list(values)


def test_long_text_is_cut_between_words():
    assert shorten("intercept + slope * temperature", 26) == "intercept + slope * …"
    assert shorten("x" * 30, 10) == "x" * 9 + "…"
