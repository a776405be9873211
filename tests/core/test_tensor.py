"""`Tensor` and `backward`, with no `grad` around them."""

import copy
import pickle

import numpy as np
import pytest
from scipy import special
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.core.graph import walk


def test_backward_sets_every_grad_afresh():
    a = gd.Tensor(3, name="a")
    inner = a * a
    b = inner * inner - 4 * a
    assert a.grad is None
    for _ in range(2):
        b.backward()
        assert (b.value, b.grad, inner.grad, a.grad) == (69, 1, 18, 104)
    inner.backward()
    assert (inner.grad, a.grad) == (1, 6)


def test_broadcasting_is_undone():
    a, b = gd.Tensor(np.ones((2, 1, 3))), gd.Tensor([[1], [2]])
    np.sum(a * b).backward()
    np.testing.assert_array_equal(a.grad, np.full((2, 1, 3), 3.0), strict=True)
    np.testing.assert_array_equal(b.grad, np.full((2, 1), 6.0), strict=True)


def test_python_control_flow():
    t = gd.Tensor([1.0, -2.0, 3.0])
    sum(x**2 if x > 0 else -x for x in t).backward()
    np.testing.assert_array_equal(t.grad, [2, -1, 6])
    assert (len(t), int(t[2]), float(t[1]), f"{t[0]:.2f}", max(t).value) == (3, 3, -2, "1.00", 3)


@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_training_loop_runs_in_constant_memory(shape):
    p = gd.Tensor(np.full(shape, 10), name="p")
    for _ in range(200):
        cost = np.sum(p**2 - 4 * p)
        cost.backward()
        p -= 0.1 * p.grad
    np.testing.assert_allclose(p.value, 2)
    assert p.name == "p" and len(walk([cost.node])) < 10


def test_a_training_loop_over_a_list_of_parameters():
    x, parameters = np.linspace(-1, 1, 9), [gd.Tensor([0.0]), gd.Tensor(0.0)]
    for _ in range(300):
        np.mean((parameters[0][0] * x + parameters[1] - (3 * x + 1)) ** 2).backward()
        for p in parameters:
            p -= 0.3 * p.grad
    np.testing.assert_allclose([parameters[0].value[0], parameters[1].value], [3, 1])


def test_a_long_chain_is_walked_pickled_and_freed_without_recursion():
    a = total = gd.Tensor(0.5, name="a")
    for _ in range(10_000):
        total = total + a
    total.backward()
    assert a.grad == 10_001
    again = pickle.loads(pickle.dumps(total))
    again.backward()
    assert again.value == total.value and walk([again.node])[0].grad == 10_001


def test_a_tensor_shares_nothing_with_the_caller():
    source, weights = np.ones(1000), np.ones(1000)
    t = gd.Tensor(source)
    cost = np.sum(t * t * weights)
    source[:] = weights[:] = 5
    cost.backward()
    np.testing.assert_array_equal(t.grad, 2)
    with pytest.raises(ValueError, match="read-only"):
        t.value[0] = 1


def test_views_share_writes_and_copies_do_not():
    t = gd.Tensor([[1.0, 2.0], [3.0, 4.0]])
    u = t * 1
    column, other = u.T[0], copy.deepcopy(u)
    column *= 10
    u[1] += 1
    np.testing.assert_array_equal([column.value, other.value[0]], [[10, 31], [1, 2]])
    np.sum(u).backward()
    np.testing.assert_array_equal(t.grad, [[10, 1], [10, 1]])


def test_the_last_of_repeated_writes_gets_the_gradient():
    for n in 4, 400:
        t = gd.Tensor([1.0, 2.0, 3.0] * 10)
        u = gd.Tensor(np.zeros(n)) * 1
        u[[0, 1, 0] * 10] = t
        np.sum(u).backward()
        np.testing.assert_array_equal(t.grad, [0] * 28 + [1, 1])


def test_a_scalar_takes_axis_0_and_a_mask():
    t = gd.Tensor(2.0)
    (np.sum(t, axis=0) + np.sum(t[t > 0]) + np.sum(t[t < 0])).backward()
    assert t.grad == 2


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda t: t.backward(), "one real number.*np.sum"),
        (lambda t: len(t[0]), "scalar has no length"),
        (lambda t: range(t[0]), "whole number"),
        (lambda t: gd.Tensor("text"), "Expected numbers"),
        (lambda t: setattr(t * 2, "value", 1), "Make a new one"),
        (lambda t: np.unique_counts(t), "no derivative"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises(gd.Error, match=words):
        mistake(gd.Tensor([1.0, 2.0]))


def test_a_squeezed_entry_is_still_a_view():
    def J(t):
        u = t * 1
        entry = np.squeeze(u)
        u *= 3
        entry += 1
        return entry * u[0]

    assert gd.value_and_grad(J)([2.0]) == (49, [42])


def test_a_result_made_from_views_is_an_array_of_its_own():
    def J(t):
        ordered = np.sort(np.asarray(t), 0)
        same = ordered.reshape(3, 2)
        ordered *= 2
        return same.sum()

    assert gd.grad(J)(np.arange(6.0).reshape(2, 3)).tolist() == [[2] * 3] * 2


@pytest.mark.parametrize(
    ("name", "mend"), [("data", ".value"), ("zero_grad", "afresh"), ("tobytes", ".value")]
)
def test_a_habit_from_elsewhere_is_given_the_mend(name, mend):
    w = gd.Tensor([1.0, 2.0])
    assert not hasattr(w, name)
    with pytest.raises(gd.Error, match=mend):
        getattr(w, name)


@pytest.mark.parametrize("data", [np.uint8([200, 3]), np.float32([3, 7]), np.array([True, True])])
def test_a_rule_sees_narrow_data_widened(data):
    def cost(t, x):
        return np.sum(special.beta(x, t) + special.xlogy(t, x) + np.logaddexp(x, t) + t / x)

    wide = central_difference(lambda t: cost(t, data.astype(float)), np.array([1.5, 0.5]))
    np.testing.assert_allclose(gd.grad(cost)([1.5, 0.5], data), wide, 1e-7)


def test_a_huge_integer_compiles():
    assert gd.jit(gd.grad(lambda t: t * 2**70))(1.0) == 2.0**70


def test_numpys_own_test_of_a_parameter_loses_nothing():
    slope = central_difference(lambda t: np.linalg.norm([1.0, 2.0], t[0]), np.array([2.0]))
    np.testing.assert_allclose(gd.grad(lambda t: np.linalg.norm([1.0, 2.0], t[0]))([2.0]), slope, 1e-6)
