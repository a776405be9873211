"""What the compiler promises besides right answers: few compiles, little memory, the same bits."""

import tracemalloc

import numpy as np
import pytest
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.compiler import Loop, Program
from tinygrad_gd.compiler.interpreter import Interpreter
from tinygrad_gd.compiler.machine import Module
from tinygrad_gd.compiler.replay import Replay
from tinygrad_gd.compiler.threads import crew
from tinygrad_gd.derivatives.recording import record

rng = np.random.default_rng(0)


def logistic(w, X, y, lam=0.0):
    return np.mean(np.logaddexp(0, X @ w) - y * (X @ w)) + lam * w @ w


def by_hand(w, X, y, lam=0.0):
    return X.T @ (1 / (1 + np.exp(-X @ w)) - y) / len(y) + 2 * lam * w


def problem(n, d=6):
    return rng.normal(size=d), rng.normal(size=(n, d)), 1.0 * (rng.random(n) < 0.5)


def runner(function, *args):
    recording = record(function, args)
    return Program(recording.inputs, recording.outputs, recording.guards).runner(args)


def test_a_new_length_or_weight_does_not_compile_again():
    fast = gd.jit(gd.grad(logistic))
    fast(*problem(100), 0.3)
    crew()  # the code that shares work between threads is compiled once too
    before = Module.compiled
    for n, lam in (37, 1.0), (101, 2.0), (5000, 0.0), (300_001, 0.25):
        args = *problem(n), lam
        np.testing.assert_allclose(fast(*args), by_hand(*args), rtol=1e-10)
    assert Module.compiled == before


def test_the_thread_count_does_not_change_a_bit(monkeypatch):
    args, fast, results = problem(200_003), gd.jit(gd.grad(logistic)), []
    for count in "125":
        monkeypatch.setenv("TINYGRAD_GD_THREADS", count)
        results.append(fast(*args).tobytes())
    assert len(set(results)) == 1
    assert max(runner(gd.grad(logistic), *args).chunks) > 1


def test_a_bad_thread_count_is_named(monkeypatch):
    monkeypatch.setenv("TINYGRAD_GD_THREADS", "many")
    with pytest.raises(gd.Error, match="TINYGRAD_GD_THREADS"):
        gd.jit(gd.grad(logistic))(*problem(200_003))


def rmse(w, X, y):
    return np.sqrt(np.mean((X @ w - y) ** 2))


def softmax(w, X, y):
    z = X @ np.stack([w, -w, w * w], 1)
    return np.mean(np.log(np.exp(z).sum(1)) - z[np.arange(len(y)), y.astype(int)])


@pytest.mark.parametrize("cost", [logistic, rmse, softmax])
def test_a_sum_over_rows_is_one_pass(cost):
    kernel = runner(gd.value_and_grad(cost), *problem(10_000))
    assert [run.rows for run in kernel.passes if run.rows] == [10_000]


@pytest.mark.parametrize("wrap", [gd.jit, lambda f: f])
def test_memory_is_a_small_part_of_the_data(wrap):
    gd.jit(np.sin)(1.0)  # loads LLVM
    w, X, y = problem(400_000, 20)
    tracemalloc.start()
    gradient = wrap(gd.grad(logistic))(w, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.04 * X.nbytes
    np.testing.assert_allclose(gradient, by_hand(w, X, y), rtol=1e-9)


def test_all_pairs_builds_no_table():
    def energy(points):
        return np.sum(np.exp(-np.sum((points[:, None] - points[None]) ** 2, axis=-1)))

    kernel = runner(gd.value_and_grad(energy), rng.normal(size=(2000, 5)))
    assert max(buffer.bytes for buffer in kernel.buffers.values()) < 2000 * 2000


@pytest.mark.parametrize("n", [7, 300_000])
@pytest.mark.parametrize("bad", [3, -4, 2**62])
def test_an_index_out_of_range_raises(n, bad):
    fast = gd.jit(gd.grad(lambda t, group: np.sum(np.exp(t[group]))))
    group = rng.integers(-3, 3, n)
    np.testing.assert_allclose(fast(np.zeros(3), group), np.bincount(group % 3, minlength=3))
    group[-2] = bad
    with pytest.raises(IndexError):
        fast(np.zeros(3), group)


def test_an_op_that_numpy_runs_leaves_the_rest_fused():
    def cost(w, X, y):
        return logistic(np.linalg.solve(np.eye(6) + np.outer(w, w), w), X, y)

    w, X, y = problem(5000)
    kernel = runner(gd.grad(cost), w, X, y)
    assert any(run.host for run in kernel.passes)
    assert [run.rows for run in kernel.passes if run.rows].count(5000) == 1
    np.testing.assert_allclose(
        kernel(w, X, y)[1][0], central_difference(lambda t: cost(t, X, y), w), atol=1e-8
    )


def kalman(t, observations):
    mean, spread, total = np.zeros(2) * t[0], np.eye(2) * t[1], 0.0
    move = np.array([[0.9, 0.1], [0.0, 0.8]]) * t[2]
    for seen in observations:
        mean, spread = move @ mean, move @ spread @ move.T + t[0] * np.eye(2)
        gain = np.linalg.solve(spread + np.eye(2), spread).T
        total += np.sum((seen - mean) ** 2) + np.log(np.max(spread))
        mean, spread = mean + gain @ (seen - mean), spread - gain @ spread
    return total


def diffusion(t, field):
    for _ in range(400):
        field = np.concatenate([field[1:], field[:1]]) * t[0] + np.sin(field) * t[1] * t[2]
    return np.mean(field**2)


@pytest.mark.parametrize(
    ("cost", "shape", "kind"), [(kalman, (30, 2), Interpreter), (diffusion, 600, Replay)]
)
def test_long_graphs(cost, shape, kind):
    run = runner(gd.grad(cost), np.array([0.9, 0.2, 0.5]), rng.normal(size=shape))
    assert isinstance(run, kind)
    t, data = np.array([0.8, 0.3, 0.7]), rng.normal(size=shape)
    np.testing.assert_allclose(run(t, data)[1][0], central_difference(lambda t: cost(t, data), t), rtol=1e-5)


def test_a_loop_stops_before_the_step_whose_guard_fails():
    def step(x, factor):
        return [x * factor] if x[0] < 100 else [x]

    recording = record(step, (np.ones(3), 2.0))
    loop = Loop(recording.inputs, recording.outputs, recording.guards, logged=1)
    done, (x,), (log,) = loop.run([np.ones(3)], [3.0], steps=50, every=2)
    assert (done, x[0], log[:, 0].tolist()) == (5, 243, [9, 81])


def test_plain_grad_compiles_a_graph_that_it_keeps_meeting_and_is_never_stale():
    w, X, y = problem(23, 11)
    before, gradient = Module.compiled, gd.grad(lambda w: logistic(w, X, y, lam))
    for k in range(300):
        lam, X[k % 23] = k / 7, rng.normal(size=11)
        np.testing.assert_allclose(gradient(w), by_hand(w, X, y, lam), rtol=1e-10)
    assert Module.compiled > before


def recurrence(t, series):
    """Kinks, a branch, small arrays, and a pole that `where` drops at zero."""
    state, total = np.array([0.5, 1.0]) * t[0], 0.0
    for x in series:
        state = np.tanh(np.array([[0.5, 0.1], [-0.2, 0.7]]) @ state * t[1] + x)
        total += np.maximum(state[0], 0.1) ** 1.5 + np.linalg.norm(state) + abs(state[1]) * np.mean(state)
        total += np.where(x != 0, np.sqrt(t[2] * x**2), 0.0) + (t[2] if t[0] > 0 else 0)
    return total


def test_a_long_loop_is_swept_backwards_until_it_needs_masks():
    fast, series = gd.jit(gd.grad(recurrence)), rng.normal(size=60)
    for t, x, swept in ([0.9, 0.2, 0.5], 1, True), ([-0.3, 0.7, 1.5], 2, True), ([0.9, 0.2, 0.5], 0, False):
        series[7] = x
        expected = central_difference(lambda t: recurrence(t, series), t)
        np.testing.assert_allclose(fast(np.array(t), series), expected, rtol=1e-6)
        (signature,) = fast.signatures.values()
        assert fast.compiled and bool(signature.branches[0].run.backward) == swept


@pytest.mark.parametrize("n", [7, 1000])
def test_more_sums_than_registers(n):
    fast, x = (
        gd.jit(lambda x, t: np.stack([np.sum(np.broadcast_to(t[k], x.shape)) for k in range(14)])),
        np.ones(n),
    )
    np.testing.assert_allclose(fast(x, np.arange(14.0)), n * np.arange(14))
    assert fast.compiled
