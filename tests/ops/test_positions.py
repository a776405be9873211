"""Ties in `argmax`, `argsort`, `searchsorted` and their kin."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import interp1d

import tinygrad_gd as gd

SLOPES = np.array([0.0, 1.0])


@pytest.fixture(params=["grad", "jit"])
def tier(request):
    return gd.jit if request.param == "jit" else lambda function: function


def by_labels(t):
    series = pd.Series(t)
    return series[series.idxmax()] + series.sort_values().iloc[0]


# Each of these is t[0] + t[1], by way of two kinks that cancel.
SUMS = [
    lambda t: t[np.argmax(t)] + t[np.argmin(t)],
    lambda t: t[np.nanargmax(t)] + t[np.nanargmin(t)],
    lambda t: t[int(t.argmax())] + np.min(t),
    lambda t: [t[0], t[1]][np.argmax(t)] + min(t),
    lambda t: (t[0] if np.argmax(t) == 0 else t[1]) + np.min(t),
    lambda t: 2 * t[np.argmax(t)] - abs(t[0] - t[1]),
    lambda t: t[np.argsort(t)[0]] + t[np.argsort(-t)[0]],
    lambda t: t[np.argsort(t).tolist()[0]] + np.max(t),
    lambda t: np.argsort(np.argsort(t)) @ t + np.min(t),
    lambda t: t[np.argpartition(t, 0)[0]] + np.max(t),
    lambda t: t[np.lexsort((t, np.ones(2)))[0]] + np.max(t),
    lambda t: SLOPES[np.searchsorted([0.0], t)] @ t + np.sum(np.minimum(t, 0)),
    lambda t: SLOPES[np.searchsorted(t[:1], t[1], "right")] * (t[1] - t[0]) + t[0] + np.min(t),
    lambda t: SLOPES[np.digitize(t, [0.0])] @ t + np.sum(np.minimum(t, 0)),
    by_labels,
    lambda t: (found := np.unique(t, return_inverse=True))[0][found[1]].sum(),
    lambda t: np.dot(*np.unique(t, return_counts=True)),
    lambda t: t[np.argmax(t)] + np.min(t) + np.interp(t[0], [-9, 0, 9], [0, 0, 9]) - np.maximum(t[0], 0),
]


@pytest.mark.parametrize("total", SUMS)
def test_a_smooth_cost_is_right_at_a_tie_and_beside_it(total, tier):
    def cost(t):
        return np.exp(total(t))

    gradient = tier(gd.grad(cost))
    for t in np.array([[1.0, -2.0], [0.0, 0.0], [0.5, 0.5], [-1.0, 3.0], [0.0, 0.0]]):
        np.testing.assert_allclose(gradient(t), np.full(2, np.exp(t.sum())), 1e-12)
    np.testing.assert_allclose(tier(gd.hessian(cost))(np.zeros(2)), np.ones((2, 2)), 1e-12)


@pytest.mark.parametrize("axis", [0, 1, -1, None])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_two_tied_entries_share_along_any_axis(axis, dtype, tier):
    table = np.array([[3, 3, 1], [0, 2, 1], [-1, 2, 0]], dtype)
    shares = (table == table.max(axis, keepdims=True)) / 1
    shares /= shares.sum(axis, keepdims=True)

    def by_argmax(t):
        found = np.argmax(t, axis, keepdims=True)
        return np.sum(t.ravel()[found] if axis is None else np.take_along_axis(t, found, axis))

    def by_argsort(t):
        return np.sum(np.take(np.take_along_axis(t, np.argsort(t, axis=axis), axis), -1, axis))

    for cost in by_argmax, by_argsort:
        found = tier(gd.grad(cost))(table)
        assert found.dtype == dtype and found.tolist() == shares.tolist()


def test_a_jump_keeps_the_position_found(tier):
    prices = np.array([1.0, 5.0])
    value, gradient = tier(gd.value_and_grad(lambda t: (t + prices)[np.argmax(t)]))(np.zeros(2))
    assert (value, gradient.tolist()) == (1, [1, 0])


def test_a_count_of_distinct_values_is_a_jump(tier):
    assert tier(gd.grad(lambda t: np.sum(np.unique(t))))(np.ones(2)).tolist() == [1, 0]


@pytest.mark.parametrize("total", [SUMS[0], lambda t: (t[0] if t[0] > t[1] else t[1]) + np.min(t)])
def test_another_parameter_at_the_edge_of_its_domain_leaves_a_tie_shared(total, tier):
    gradient = tier(gd.grad(lambda t: total(t[:2]) + np.sum(t[2:] ** 2.5)))(np.zeros(6))
    assert gradient.tolist() == [1, 1, 0, 0, 0, 0]


def test_the_labels_of_a_frame_s_winners_are_refused_by_name():
    with pytest.raises(gd.Error, match="idxmax.* of a frame"):
        gd.grad(lambda t: t[pd.DataFrame({"a": t}).idxmax()["a"]])(np.arange(2.0))


@pytest.mark.parametrize("length", [0, 1])
def test_too_few_entries_to_tie(length, tier):
    def cost(t):
        return np.sum(t[np.argsort(t)] * (1 + np.searchsorted(np.zeros(0), t)))

    assert tier(gd.grad(cost))(np.zeros(length)).tolist() == [1] * length


def test_reporting_a_winner_changes_no_gradient_and_costs_no_run():
    winners = []

    def cost(t):
        winners.append(np.argmax(t))
        return np.max(t), np.argmax(t) == 0

    gradient, is_first = gd.grad(cost, has_aux=True)(np.zeros(3))
    np.testing.assert_allclose(gradient, [1 / 3] * 3)
    assert is_first and len(winners) == 1


def test_an_accuracy_leaves_the_ties_of_the_cost_alone(tier):
    def cost(t):
        return np.sum(np.max(t, 1)), np.mean(np.argmax(t, 1) == [0, 2])

    gradient, accuracy = tier(gd.grad(cost, has_aux=True))(np.zeros((2, 3)))
    np.testing.assert_allclose([*gradient.ravel(), accuracy], [1 / 3] * 6 + [0.5])


def test_rows_that_repeat_cost_no_run():
    x, runs = np.array([1.0, 1.0, 2.0, 9.0]), []

    def trimmed(t):
        runs.append(1)
        squares = (x - t) ** 2
        return np.sum(squares[np.argsort(squares)[:3]])

    assert gd.grad(trimmed)(0.0) == -8 and len(runs) == 1


def test_k_means_leaves_a_start_where_the_centres_agree():
    x = np.repeat([1.0, 5.0], 20)
    fit = gd.minimize(lambda c: np.sum((x - c[np.argmin((x[:, None] - c) ** 2, 1)]) ** 2), [0, 0])
    assert fit.converged
    np.testing.assert_allclose(np.sort(fit.theta), [1, 5], 1e-7)


@pytest.mark.parametrize(
    "find",
    [
        lambda t: np.argmax([t[0], t[1], 0.0]),
        lambda t: np.argmax(t[0]),
        lambda t: np.argsort([[t[0], t[1]], [0.0, 1]], axis=0),
        lambda t: np.argpartition(t.reshape(2, 2), kth=1, axis=None),
        lambda t: np.lexsort((t, np.array(list("abab")))),
        lambda t: np.searchsorted(range(3), t),
        lambda t: np.searchsorted([1, 0, -1], t, sorter=(2, 1, 0)),
        lambda t: np.digitize(t.reshape(2, 2), bins=[1, 0, -1], right=True),
    ],
)
def test_arguments_take_any_form_that_numpy_allows(find, tier):
    for t in np.array([0.5, -1.3, 0.2, 2.0]), np.zeros(4):
        gradient = tier(gd.grad(lambda t: np.sum(find(t)) * (t[2] + 1)))(t)
        assert gradient.tolist() == [0, 0, np.sum(find(t)), 0]


def test_a_broken_line_from_scipy_shares_its_knot(tier):
    line = interp1d([-3, 0, 3], [3, 0, 6])
    assert tier(gd.grad(lambda t: np.sum(line(t))))(np.array([0.0, 1.0])).tolist() == [0.5, 2]
