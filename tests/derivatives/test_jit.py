"""`jit` runs the Python once for each shape and branch, and is never stale."""

import numpy as np
import pytest

import tinygrad_gd as gd


def test_the_python_runs_once_for_each_shape_and_branch():
    runs = []

    def J(t):
        runs.append(t.shape)
        return np.sum(t**2) if t[0] > 0 else np.sum(t**3)

    fast = gd.jit(gd.grad(J))
    for t in [1.0, 2.0], [3.0, 4.0], [1.0, 2.0, 3.0], [5.0, 1.0]:
        np.testing.assert_array_equal(fast(np.array(t)), 2 * np.array(t))
    assert runs == [(2,), (3,)]
    np.testing.assert_array_equal(fast(np.array([-1.0, 2.0])), [3, 12])


def test_branches_that_keep_changing_stay_right():
    fast = gd.jit(gd.grad(lambda t: t ** int(t)))
    for t in np.arange(1.25, 30):
        assert fast(t) == pytest.approx(int(t) * t ** (int(t) - 1), rel=1e-12)
    assert not fast.compiled


@pytest.mark.parametrize("n", [5, 300_001])
@pytest.mark.parametrize("edit", [np.ndarray.sort, lambda x: x.put(-1, 7), lambda x: np.negative(x, out=x)])
def test_an_edit_of_a_closure_array_is_noticed(n, edit):
    x, weights = np.random.default_rng(0).normal(size=(2, n)).copy()
    fast = gd.jit(gd.grad(lambda t: t * np.sum(np.exp(x) * weights)))
    fast(1.0)
    edit(x)
    assert fast(1.0) == pytest.approx(np.exp(x) @ weights, rel=1e-10)


def test_random_numbers_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(gd.Error, match="random numbers"):
        gd.jit(gd.grad(lambda t: t * rng.normal()))(1.0)


def test_nests_keywords_and_other_results():
    def J(t, *, power):
        return t["a"] * np.sum(t["b"] ** power), {"power": power, "b": t["b"]}

    fast = gd.jit(gd.grad(J, has_aux=True))
    for a, power in (1, 2), (2.0, 2), (3.0, 3):
        gradient, extra = fast({"a": a, "b": [1, 2.0]}, power=power)
        assert fast.compiled and gradient["a"] == 1 + 2**power and extra["power"] == power
        np.testing.assert_array_equal(gradient["b"], [a * power, a * power * 2 ** (power - 1)])


def test_results_are_the_callers_own():
    fast, x = gd.jit(lambda x: (x, x * 2)), np.ones(3)
    same, first = fast(x)
    fast(np.zeros(3))
    assert first.tolist() == [2, 2, 2] and not np.shares_memory(same, x)


def test_a_python_float_does_not_widen_float32():
    results = gd.jit(gd.value_and_grad(lambda t, lam: lam / 2 * np.sum(t * t)))(np.ones(5, np.float32), 0.3)
    assert [x.dtype for x in results] == [np.float32] * 2


def test_integers_too_large_for_a_float_in_a_long_loop():
    def J(t, times):
        return sum((times[k + 1] - times[k]) * t for k in range(len(times) - 1))

    assert gd.jit(gd.grad(J))(0.5, 1_700_000_000_000_000_000 + 3 * np.arange(301)) == 900


def test_a_rule_that_reads_a_variable_is_never_stale():
    @gd.custom_op(derivative=lambda out, x: k * np.cos(k * x))
    def wave(x):
        return np.sin(k * x)

    gradient, k = gd.grad(wave), 2.0
    fast = gd.jit(gradient)
    for _ in range(400):
        gradient(1.0), fast(1.0)
    k = 3.0
    assert gradient(1.0) == fast(1.0) == pytest.approx(3 * np.cos(3))


def test_integers_that_outgrow_a_float_in_a_long_loop_stay_exact():
    def congruential(seed):
        for _ in range(200):
            seed = (seed * 1103515245 + 12345) % 2**31
        return seed

    assert gd.jit(congruential)(np.array([42]))[0] == congruential(42)


def test_a_function_that_reads_an_iterator_is_not_frozen():
    weights = iter([1.0, 2.0, 3.0])
    fast = gd.jit(gd.grad(lambda t: t * next(weights)))
    assert [fast(0.5) for _ in range(3)] == [1, 2, 3]
