"""The public functions together: what `gd.` offers, labelled parameters, and bad arguments."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tinygrad_gd as gd

THETA = pd.Series({"a": 1.0, "b": 2.0})


def cost(p):
    return p["a"] ** 2 * p["b"]


def test_dir_offers_the_public_names_alone():
    assert [name for name in dir(gd) if not name.startswith("__")] == sorted(gd.__all__)


def test_a_series_has_its_methods_in_a_fresh_process():
    script = (
        "import pandas as pd, tinygrad_gd as gd; print(gd.grad(lambda p: p.to_numpy()[0])(pd.Series([5]))[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1.0"


@pytest.mark.parametrize("vector", [THETA, THETA[::-1], {"b": 2, "a": 1}, [1, 2]])
def test_a_vector_is_matched_by_label(vector):
    for product in gd.hvp(cost), gd.jit(gd.hvp(cost)):
        assert product(THETA, vector).to_dict() == {"a": 8, "b": 2}
    assert gd.jvp(cost)(THETA, vector) == 6


def test_a_series_is_matched_to_a_dict_by_key():
    assert gd.hvp(cost)(THETA.to_dict(), THETA[::-1]) == {"a": 8, "b": 2}


def test_a_vector_of_0d_arrays():
    theta = {"w": np.ones(2), "b": [np.array(3.0)]}
    assert gd.hvp(lambda p: p["b"][0] ** 2)(theta, theta)["b"] == [6]


def test_a_hand_written_gradient_is_matched_by_label():
    assert gd.check_gradient(cost, THETA, against=lambda p: pd.Series({"b": p.a**2, "a": 2 * p.a * p.b}))
    assert gd.check_gradient(cost, THETA, against=[4, 1])
    assert not gd.check_gradient(cost, THETA, against=pd.Series({"b": 4, "a": 1}))


def test_the_hessian_by_a_series_in_a_nest():
    found = gd.hessian(lambda p: cost(p["s"]) * p["c"])({"s": THETA, "c": 1.0})
    np.testing.assert_array_equal(found["s"]["s"], [[4, 2], [2, 0]])
    np.testing.assert_array_equal(found["s"]["c"], [4, 1])


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (lambda: gd.hvp(cost)(THETA, pd.Series({"x": 1, "y": 2})), "Expected the labels"),
        (lambda: gd.Tensor({"a": 1}), "got a dict"),
        (lambda: gd.grad(np.sum)({1, 2}), "can't be a set"),
        (lambda: gd.explain(np.sin, 1.0, argnums=1.5), "not a position"),
        (lambda: gd.check_gradient(np.sin, 1.0, argnums="a"), "not a position"),
        (lambda: gd.check_gradient(np.sin, 1.0, rtol="a"), "not a fraction"),
        (lambda: gd.draw(np.sin, 1.0, max_nodes="a"), "not a number of boxes"),
        (lambda: gd.draw(np.sin, 1.0).save("graph.jpg"), "Use .svg"),
        (lambda: gd.custom_op(derivative=np.cos)(3), "needs a function"),
        (lambda: gd.grad(gd.custom_op(derivative=lambda x: x)(np.sin))(1.0), r"derivative\(out, \*args\)"),
    ],
)
def test_a_bad_argument_is_named_with_the_users_line(mistake, text):
    with pytest.raises(gd.Error, match=f"(?s){text}.*test_surface.py"):
        mistake()
