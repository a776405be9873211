"""Limits, memory, threads, processes and pickles."""

import concurrent.futures
import gc
import multiprocessing
import pickle
import sys

import joblib
import numpy as np
import pytest

import tinygrad_gd as gd
from tinygrad_gd.core.trace import Trace

X = np.linspace(0, 1, 3000)


def cost(t):
    return np.sum((t[0] * X - t[1]) ** 2)


def by_hand(t):
    return [2 * np.sum((t[0] * X - t[1]) * X), -2 * np.sum(t[0] * X - t[1])]


POINTS = [np.array([k, 1.0]) for k in range(8)]


@pytest.fixture(params=["grad", "jit"])
def tier(request):
    return gd.jit if request.param == "jit" else lambda function: function


def test_an_endless_loop_is_refused(monkeypatch, tier):
    def endless(t):
        while True:
            t = t * 0.5

    monkeypatch.setattr(Trace, "room", 1000)
    with pytest.raises(gd.Error, match="loop that never ends.*array operations"):
        tier(gd.grad(endless))(1.0)
    assert gc.isenabled()


@pytest.mark.parametrize("derivative", [gd.hessian(np.sum), gd.jacobian(np.sin)])
def test_a_huge_dense_matrix_is_refused(derivative, tier):
    with pytest.raises(gd.Error, match="100,000 × 100,000.*gd.hvp"):
        tier(derivative)(np.ones(10**5))


def chain(t):
    total = 0
    for x in t:
        total = total + x * x
    return total


def filled(t):
    out = np.zeros_like(t)
    for i in range(1, len(t)):
        out[i] = out[i - 1] / 2 + t[i]
    return np.sum(out)


def kinked(t):
    state, total = 1.0, 0
    for x in t:
        state = np.maximum(np.where(state > x, state, x * x) / 2, 0.1) + np.exp(x)
        total += np.log(state)
    return total


@pytest.mark.parametrize("loop", [chain, filled, kinked])
def test_work_is_linear_in_the_graph(loop):
    def calls(n):
        count = []
        sys.setprofile(lambda *event: count.append(None))
        try:
            gd.grad(loop)(np.linspace(0, 1, n))
        finally:
            sys.setprofile(None)
        return len(count)

    assert calls(160) < 4.5 * calls(40)


def test_memory_stays_flat(tier):
    gradient = tier(gd.grad(cost))

    def blocks_after(calls):
        for k in range(calls):
            gradient(np.array([k, 1.0]))
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(300)
    assert blocks_after(1000) - before < 300


def test_threads(tier):
    gradient, interval = tier(gd.grad(cost)), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            results = list(pool.map(gradient, POINTS * 25))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_allclose(results, [*map(by_hand, POINTS)] * 25, atol=1e-9)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_fork(tier):
    gradient = tier(gd.grad(cost))
    gradient(POINTS[0])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map_async(gradient, POINTS).get(60)
    np.testing.assert_allclose(results, [*map(by_hand, POINTS)], atol=1e-9)


def test_joblib(tier):
    gradient = tier(gd.grad(lambda t: np.sum(t**2)))
    results = joblib.Parallel(2)(joblib.delayed(gradient)(t) for t in POINTS)
    np.testing.assert_array_equal(results, 2 * np.array(POINTS))


@pytest.mark.parametrize("derivative", [gd.grad, gd.hessian, gd.jacobian])
def test_functions_pickle(derivative, tier):
    function = tier(derivative(cost))
    before = function(POINTS[3])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(function))(POINTS[3]), before)


def test_errors_pickle():
    with pytest.raises(gd.Error) as caught:
        gd.grad(np.sin)(X)
    again = pickle.loads(pickle.dumps(caught.value))
    assert (type(again), str(again)) == (type(caught.value), str(caught.value))
