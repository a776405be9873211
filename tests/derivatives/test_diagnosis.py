"""Mistakes explain themselves: a gradient that is not finite, and (m, 1) paired with (m,)."""

import warnings

import numpy as np
import pytest

import tinygrad_gd as gd

X = np.arange(8.0).reshape(4, 2)
Y = np.array([1.0, 0.0, 2.0, 5.0])
COLUMN = Y.reshape(-1, 1)


@pytest.fixture(params=["grad", "jit"])
def tier(request):
    return gd.jit if request.param == "jit" else lambda function: function


def message_of(function, *args):
    with pytest.warns(gd.NonFiniteWarning) as caught:
        function(*args)
    (warning,) = [w for w in caught if w.category is gd.NonFiniteWarning]
    return str(warning.message)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda t: np.sqrt(t - 2), "sqrt(-1) gives nan, at entry [1]"),
        (lambda t: np.log(t - 2), "log(-1) gives nan"),  # the gradient is finite, but of nothing
        (lambda t: np.sqrt(t - 1), "slope where sqrt(0) gives 0, at entry [1]"),
        (lambda t: np.log(t - 1), "log(0) gives -inf"),
        (lambda t: 1 / (t - 3), "divide(1, 0) gives inf, at entry [0]"),
        (lambda t: np.exp(400 * t), "overflow, where exp(1200) gives inf"),
        (lambda t: np.sin(np.exp(400 * t)), "overflow, where exp(1200) gives inf"),
        (lambda t: np.arctan(np.exp(400 * t)), "overflow, where exp(1200) gives inf"),
        (lambda t: np.where(t > 2, np.log(t - 2), np.arcsin(2 * t)), "arcsin(2) gives nan"),
        (lambda t: np.sqrt(t - 2)[:1] + np.arccos(t)[::-1], "arccos(3) gives nan"),
    ],
)
def test_the_first_op_that_went_wrong_is_named(step, words, tier):
    message = message_of(tier(gd.grad(lambda t: np.sum(2 * step(t)))), [3, 1])
    assert words in message and f"line {step.__code__.co_firstlineno}\n" in message


def test_a_later_call_warns_too(tier):
    gradient = tier(gd.grad(lambda t: np.sum(np.sqrt(t))))
    assert gradient([4.0]) == 0.25
    assert "sqrt(-4)" in message_of(gradient, [-4.0])


@pytest.mark.parametrize("m", [4, 3000])
def test_nan_in_the_data_is_named_with_its_row(m, tier):
    gradient = tier(gd.grad(lambda t, X, y: np.mean((X @ t - y)[1:] ** 2)))
    X, y = np.ones((m, 2)), np.ones(m)
    X[0, 0] = X[2, 1] = np.nan  # the first is dropped, so it is not to blame
    assert f"NaN in row 2, column 1 of an array of shape ({m}, 2)" in message_of(gradient, [1, 1], X, y)
    X[2, 1], y[3] = 1, np.nan
    assert f"NaN in row 3 of an array of shape ({m},)" in message_of(gradient, [1, 1], X, y)


def test_nan_in_theta_is_not_called_data(tier):
    assert "parameter is already NaN, at entry [1]" in message_of(tier(gd.grad(np.sum)), [1, np.nan])


def test_other_derivatives_and_backward_warn():
    assert "sqrt(0)" in message_of(gd.jacobian(np.sqrt), [1, 0])
    assert "t**1.5" in message_of(gd.hessian(lambda t: t**1.5), 0)
    assert "vector" in message_of(gd.jvp(np.sin), 1.0, np.nan)
    assert "sqrt(0)" in message_of(np.sqrt(gd.Tensor(0.0)).backward)


def tables_in(cost, theta, tier):
    gradient = tier(gd.grad(cost))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gradient(theta), gradient(theta)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("cost", "shape"),
    [
        (lambda t: np.mean((X @ t - Y) ** 2), (2, 1)),
        (lambda t: np.sqrt(np.sum(np.abs(COLUMN - X @ t), axis=0).mean()), (2,)),
        (lambda t: -np.sum(COLUMN * np.log(1 / (1 + np.exp(-X @ t)))), (2,)),
        (lambda t: np.sum(((X @ t).reshape(-1, 1) + Y) ** 2) + t @ t, (2,)),
    ],
)
def test_a_column_against_a_row_warns_once_with_both_mends(cost, shape, tier):
    (message,) = tables_in(cost, np.ones(shape), tier)
    assert "(4, 1)" in message and "ravel" in message and "reshape(-1, 1)" in message
    assert f"line {cost.__code__.co_firstlineno}\n" in message


@pytest.mark.parametrize(
    "cost",
    [
        lambda t: np.sum((t[:, None] - Y) ** 2),
        lambda t: np.sum(np.exp(np.expand_dims(t, 1)) * Y),
        lambda t: np.sum((Y[:, None] - t) ** 2),
        lambda t: np.sum((np.expand_dims(Y, 1) - t) ** 2),
        lambda t: np.sum((t.reshape(-1, 1) - t) ** 2),
        lambda t: np.sum(np.min((COLUMN - t) ** 2, axis=1)),
        lambda t: np.sum((COLUMN - t) @ Y),
        lambda t: np.sum(COLUMN - t[:3]),
    ],
)
def test_a_table_made_on_purpose_does_not_warn(cost, tier):
    assert not tables_in(cost, np.ones(4), tier)


def test_minimize_warns_of_a_table_once():
    with pytest.warns(UserWarning, match="4 × 4") as caught:
        gd.minimize(lambda t, X, y: np.mean((X @ t - y) ** 2), [0, 0], data=(X, COLUMN))
    assert len(caught) == 1


def test_backward_warns_of_a_table():
    with pytest.warns(UserWarning, match="4 × 4"):
        np.sum(gd.Tensor(Y) - COLUMN).backward()
