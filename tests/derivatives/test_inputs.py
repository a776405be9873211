"""Ordinary inputs in every form give the result of the clean form, or an error that names the cause."""

import numpy as np
import pytest

import tinygrad_gd as gd


@pytest.fixture(params=["grad", "jit"])
def tier(request):
    return gd.jit if request.param == "jit" else lambda function: function


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def unaligned(a):
    return np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape)


def field(a):
    records = np.zeros(a.shape, [("flag", "u1"), ("value", float)])
    records["value"] = a
    return records["value"]


FORMS = {
    "list": np.ndarray.tolist,
    **{kind: lambda a, kind=kind: a.astype(kind) for kind in ("int64", "uint8", "bool", ">f8", ">i4")},
    **{kind: lambda a, kind=kind: a.astype(kind) for kind in ("float32", "float16", "longdouble")},
    "read-only": read_only,
    "strided": lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "Fortran": np.asfortranarray,
    "unaligned": unaligned,
    "field of a record": field,
    "masked, with nothing hidden": np.ma.masked_invalid,
}


def cost(t, X, y):
    return np.sum((X @ t - y) ** 2) + np.sum(t * X)


def by_hand(t, X, y):
    return 2 * X.T @ (X @ t - y) + X.sum(0)


@pytest.mark.parametrize("m", [4, 700])
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_theta_and_data(form, m, tier):
    rng, change = np.random.default_rng(0), FORMS[form]
    t, X, y = np.array([1.0, 0, 1]), 1.0 * rng.integers(2, size=(m, 3)), 1.0 * rng.integers(2, size=m)
    gradient = tier(gd.grad(cost))
    for args in (t, X, y), (t, change(X), change(y)), (change(t), X, y):
        np.testing.assert_allclose(gradient(*args), by_hand(t, X, y), 1e-3 if form == "float16" else 1e-12)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (np.matrix, "np.matrix"),
        (lambda a: np.ma.masked_equal(a, 0), "masked array"),
        (lambda a: a.astype(str), "Expected numbers"),
    ],
)
@pytest.mark.parametrize(
    "cost",
    [
        lambda t, X: np.sum(t * X),
        lambda t, X: np.sum(X * t),
        lambda t, X: np.sum(X @ t),
        lambda t, X: np.sum(X - t),
    ],
)
def test_forms_with_another_meaning_are_refused(cost, change, words, tier):
    with pytest.raises(gd.Error, match=words):
        tier(gd.grad(cost))(np.ones((2, 2)), change(np.eye(2)))
    with pytest.raises(gd.Error, match=words):
        tier(gd.grad(cost))(change(np.eye(2)), np.ones((2, 2)))


def test_empty_and_zero_dimensional_arrays(tier):
    gradient = tier(gd.grad(cost))
    np.testing.assert_array_equal(gradient(np.ones(3), np.ones((0, 3)), np.ones(0)), np.zeros(3))
    assert gradient(np.ones(0), np.ones((700, 0)), np.ones(700)).shape == (0,)
    assert tier(gd.hessian(lambda t: np.sum(np.abs(t) ** 3)))(np.ones(0)).shape == (0, 0)
    assert tier(gd.grad(lambda t, x: t * x**2))(np.array(1.0), np.array(3)) == 9
    assert tier(gd.grad(lambda t: np.sum(t[t > 5]) + t[0]))([1.0]) == 1


def test_float32_stays_float32(tier):
    args = [np.ones(shape, np.float32) for shape in (3, (700, 3), 700)]
    value, gradient = tier(gd.value_and_grad(cost))(*args)
    assert value.dtype == gradient.dtype == np.float32


@pytest.mark.parametrize("m", [4, 3000])
@pytest.mark.parametrize("bad", [3, -4, 2**40])
def test_an_index_out_of_range_raises_on_any_call(bad, m, tier):
    gradient, index = tier(gd.grad(lambda t, index: np.sum(t[index] ** 2))), np.full(m, -3)
    np.testing.assert_array_equal(gradient(np.ones(3), index), [2 * m, 0, 0])
    index[-2] = bad
    with pytest.raises(IndexError):
        gradient(np.ones(3), index)
