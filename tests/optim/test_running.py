"""Callbacks, validation, going on, impure costs, Ctrl-C, pickling and bad input."""

import _thread
import pickle
import signal
import threading

import numpy as np
import pytest

import tinygrad_gd as gd
from tinygrad_gd.optim import LBFGS, Adam, Averaged, GradientDescent, InverseTimeDecay

RANDOM = np.random.default_rng(4)
X = RANDOM.normal(size=(50, 3))
Y = X @ [1, 2, -1] + RANDOM.normal(size=50)
SLOW = GradientDescent(1e-3)


def cost(w, X, y):
    return np.mean(np.log(np.cosh(X @ w - y)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimizer": LBFGS()},
        {"optimizer": Averaged(Adam(InverseTimeDecay(0.1))), "batch_size": 8, "seed": 1},
        {"batch_size": 8, "seed": 1},
    ],
)
def test_going_on_is_as_if_it_never_stopped(options):
    first = 23 if "seed" in options else 3
    whole = gd.minimize(cost, np.zeros(3), data=(X, Y), steps=2 * first, compile=False, **options)
    half = gd.minimize(cost, np.zeros(3), data=(X, Y), steps=first, compile=False, **options)
    for fit in (
        half.resume(steps=first),
        pickle.loads(pickle.dumps(half)).resume(steps=first),
        gd.minimize(cost, half, data=(X, Y), steps=first, compile=False),
    ):
        assert np.array_equal(fit.theta, whole.theta) and np.array_equal(fit.history.cost, whole.history.cost)


def test_a_fit_of_a_lambda_pickles():
    fit = gd.minimize(lambda t: (t - 3) ** 2, 0, optimizer=GradientDescent(lambda step: 0.25), steps=50)
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy) == str(fit) and copy.converged and len(copy.history) == 51
    with pytest.raises(gd.Error, match="pickled"):
        copy.cost_at(1)


def test_history_is_thinned_evenly():
    fit = gd.minimize(lambda t: t**2, 1, optimizer=GradientDescent(1e-5), steps=100_001)
    steps = fit.history.step
    assert fit.compiled and 5000 <= len(steps) <= 10_000 and (steps[0], steps[-1]) == (0, 100_001)
    np.testing.assert_allclose(fit.history.theta[:, 0], (1 - 2e-5) ** steps, rtol=1e-9)
    np.testing.assert_allclose(fit.history.cost, fit.history.theta[:, 0] ** 2)


def test_nests_names_and_the_callers_arrays():
    def J(x, weights, bias, y):
        weights *= 2
        return np.mean((x @ weights + bias - y) ** 2)

    start = np.ones(3)
    fit = gd.minimize(J, (start, 0), data=(X, Y), argnums=(1, 2))
    assert fit.names == ["weights[0]", "weights[1]", "weights[2]", "bias"] and list(start) == [1, 1, 1]
    np.testing.assert_allclose(np.r_[fit.theta], np.linalg.lstsq(np.c_[2 * X, np.ones(50)], Y)[0])
    assert fit.cost_at(fit.theta) == pytest.approx(fit.cost)


def test_a_hand_written_gradient():
    def by_hand(w, X, y):
        return X.T @ np.tanh(X @ w - y) / len(y)

    fit = gd.minimize(cost, np.zeros(3), data=(X, Y), grad=by_hand)
    assert fit.converged
    np.testing.assert_allclose(fit.theta, gd.minimize(cost, np.zeros(3), data=(X, Y)).theta, rtol=1e-7)
    with pytest.warns(gd.optim.ConvergenceWarning, match="check_gradient"):
        gd.minimize(cost, np.zeros(3), data=(X, Y), grad=lambda *args: by_hand(*args) + 0.2)


def test_a_callback_can_stop_the_run():
    seen = []
    fit = gd.minimize(
        cost,
        np.zeros(3),
        data=(X, Y),
        optimizer=SLOW,
        callback=lambda now: seen.append(now.step) or now.step == 4,
    )
    assert seen == [1, 2, 3, 4] and fit.status == "callback"


@pytest.mark.parametrize("every", [1, 100])
def test_a_callback_that_changes_a_weight(every):
    settings = {"target": 1.0}

    def move(now):
        settings["target"] = 1.0 if now.step < 200 else 5.0

    options = {"optimizer": SLOW, "steps": 400, "callback": move, "callback_every": every, "compile": True}
    fit = gd.minimize(lambda t: (t - settings["target"]) ** 2, 0, **options)
    assert fit.compiled and fit.theta == pytest.approx(5 - (4 + 0.998**200) * 0.998**200, rel=1e-12)


@pytest.mark.parametrize("compile", [None, True])
def test_a_cost_that_draws_random_numbers(compile):
    random, right = np.random.default_rng(0), 0.0
    fit = gd.minimize(
        lambda t: (t - 9 - random.normal()) ** 2, 0, optimizer=SLOW, steps=1500, compile=compile
    )
    for draw in np.random.default_rng(0).normal(size=1500):
        right -= 2e-3 * (right - 9 - draw)
    assert not fit.compiled and fit.theta == pytest.approx(right, rel=1e-12)


def test_a_branch_that_flips():
    def J(t):
        return (t - 3) ** 2 if t < 1 else 4 + 2 * (t - 1) * (t - 3)

    slow, fast = (gd.minimize(J, 0, optimizer=SLOW, steps=600, compile=c) for c in (False, True))
    assert fast.compiled and fast.theta > 1.5
    np.testing.assert_allclose(fast.history.theta, slow.history.theta, rtol=1e-12)


def test_early_stopping_gives_the_best_theta():
    wide = np.c_[X, RANDOM.normal(size=(50, 20))]
    data, held = (wide[:25], Y[:25]), (wide[25:], Y[25:])
    fit = gd.minimize(
        cost, np.zeros(23), data=data, validation=held, patience=5, optimizer=GradientDescent(0.3)
    )
    costs = [cost(theta, *held) for theta in fit.history.theta]
    assert fit.status == "validation" and fit.steps == np.argmin(costs) + 5
    assert cost(fit.theta, *held) == min(costs)


def test_ctrl_c_keeps_the_fit(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    timer = threading.Timer(0.5, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt) as caught:
        timer.start()
        gd.minimize(lambda t: t**2, 1, optimizer=GradientDescent(1e-9), steps=10**13)
    fit = caught.value.fit
    assert fit.status == "interrupted" and fit.resume(steps=5).steps == fit.steps + 5
    assert fit.theta == pytest.approx(np.exp(-2e-9 * fit.steps))


def test_the_progress_bar_shows_only_when_it_can_be_seen(capsys):
    options = {"optimizer": SLOW, "steps": 2_000_000}
    gd.minimize(lambda t: t**2, 1, **options)
    assert not capsys.readouterr().err
    gd.minimize(lambda t: t**2, 1, progress=True, **options)
    assert "2000000" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options, words",
    [
        ({"data": (X, Y[:-1])}, "unequal lengths"),
        ({"data": (X[:0], Y[:0])}, "no rows"),
        ({"data": (X, 2.0)}, "args="),
        ({"data": (X, np.where(np.arange(50) == 7, np.nan, Y))}, "row 7"),
        ({"data": (X, np.where(np.arange(50) == 7, np.nan, Y)), "batch_size": 2, "optimizer": SLOW}, "row 7"),
        ({"data": None, "args": (X, Y), "batch_size": 5}, "data="),
        ({"batch_size": 0}, "whole number"),
        ({"steps": 2.5}, "whole number"),
        ({"steps": 2, "epochs": 2}, "only one"),
        ({"sampling": "random"}, "shuffle"),
        ({"optimizer": "adam"}, "gd.optim.Adam"),
        ({"optimizer": Adam}, "gd.optim.Adam"),
        ({"optimizer": LBFGS(), "batch_size": 5}, "all the data"),
        ({"optimizer": GradientDescent(lambda step: -1)}, "positive"),
        ({"bounds": (1, 0)}, "no room"),
        ({"bounds": [(0, 1)] * 4}, "pair for each"),
        ({"l1": -1}, "negative"),
        ({"grad": lambda w, X, y: w[:2]}, "shape"),
        ({"validation": X}, "2 arrays"),
        ({"theta": [0, np.nan, 0]}, "finite"),
        ({"cost": lambda w, X, y: X @ w - y}, "scalar"),
        ({"cost": lambda w, X, y: None}, "return"),
        ({"cost": 3.0}, "function"),
        ({"method": "BFGS"}, "optimizer="),
        ({"stpes": 3}, "steps"),
        ({"compile": "no"}, "True or False"),
        ({"validation": 0.1}, "Hold some rows out"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(gd.Error, match=words) as caught:
        gd.minimize(**{"cost": cost, "theta": np.zeros(3), "data": (X, Y), **options})
    assert "test_running.py" in str(caught.value)


@pytest.mark.parametrize("rate", [0, -0.1, np.nan, np.inf, "0.1", None])
def test_a_rate_must_be_positive(rate):
    with pytest.raises(ValueError, match="positive"):
        GradientDescent(rate)


@pytest.mark.parametrize("compile", [None, True])
@pytest.mark.parametrize("size", [None, 5])
def test_a_cost_that_turns_impure_on_a_later_branch_is_called_at_every_step(compile, size):
    def fit(compile):
        calls = [0]

        def J(w, X, y):
            if w[1] > 0.1:
                calls[0] += 1
                return cost(w, X, y) + (calls[0] > 20) / calls[0] * w @ w
            return cost(w, X, y)

        options = {"batch_size": size, "seed": 0, "steps": 120, "compile": compile}
        return gd.minimize(J, np.zeros(3), data=(X, Y), optimizer=GradientDescent(0.01), **options).theta

    np.testing.assert_allclose(fit(compile), fit(False), rtol=1e-11)


@pytest.mark.parametrize("compile", [None, True])
def test_a_cost_that_advances_an_iterator_is_called_at_every_step(compile):
    def fit(compile):
        weights = (float(k > 10) for k in range(1000))
        J = lambda w: cost(w, X, Y) + next(weights) * w @ w  # noqa: E731
        return gd.minimize(J, np.zeros(3), optimizer=GradientDescent(0.1), steps=30, compile=compile).theta

    np.testing.assert_allclose(fit(compile), fit(False), rtol=1e-11)


@pytest.mark.parametrize("compile", [None, True])
@pytest.mark.parametrize("every", [1, 60])
def test_a_callback_may_change_a_file_that_the_cost_reads(compile, every, tmp_path):
    path = tmp_path / "weight"

    def J(w):
        return cost(w, X, Y) + float(path.read_text()) * w @ w

    def fit(compile):
        path.write_text("1")
        options = {"callback": lambda now: path.write_text(str(1 / now.step)), "callback_every": every}
        return gd.minimize(J, np.zeros(3), optimizer=SLOW, steps=70, compile=compile, **options).theta

    np.testing.assert_allclose(fit(compile), fit(False), rtol=1e-11)


def test_scipys_names_point_to_ours():
    with pytest.raises(AttributeError, match="fit.theta"):
        _ = gd.minimize(lambda t: t**2, 1).x


def test_only_public_names_are_listed():
    assert dir(gd.optim) == sorted(gd.optim.__all__) and {"Adam", "WarmUp"} <= set(dir(gd.optim))
