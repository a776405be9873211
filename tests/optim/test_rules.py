"""Each rule against its published equations, worked one number at a time."""

import math

import numpy as np
import pytest

import tinygrad_gd as gd
from tinygrad_gd import optim

STEPS = 40


def cost(t):
    return t**4 / 4 + np.sin(3 * t)


def slope(t):
    return t**3 + 3 * math.cos(3 * t)


def momentum(t, mu=0.0, rate=lambda k: 0.02, gradient=slope):
    v = 0
    for k in range(STEPS):
        v = mu * v + gradient(t)
        yield (t := t - rate(k) * v)


def nesterov(t):
    """Sutskever's form takes the gradient at the point looked ahead to. Those points are what we report."""
    v = 0
    for _ in range(STEPS):
        v = 0.9 * v - 0.02 * slope(t + 0.9 * v)
        t += v
        yield t + 0.9 * v


def adagrad(t):
    seen = []
    for _ in range(STEPS):
        seen.append(slope(t))
        yield (t := t - 0.1 * seen[-1] / (math.hypot(*seen) + 1e-10))


def rmsprop(t):
    seen = []
    for _ in range(STEPS):
        seen.insert(0, slope(t))
        yield (
            t := t
            - 0.01 * seen[0] / (math.sqrt(sum(0.1 * 0.9**k * g * g for k, g in enumerate(seen))) + 1e-8)
        )


def adam(t, decay=0.0):
    m = v = 0
    for k in range(1, STEPS + 1):
        m, v = 0.9 * m + 0.1 * slope(t), 0.999 * v + 0.001 * slope(t) ** 2
        yield (t := t - 0.05 * (m / (1 - 0.9**k) / (math.sqrt(v / (1 - 0.999**k)) + 1e-8) + decay * t))


class HeavyBall(optim.Rule):
    def init(self, theta):
        return {"previous": theta}

    def update(self, theta, gradient, state, step):
        return theta - 0.02 * gradient + 0.5 * (theta - state["previous"]), {"previous": theta}


def scheduled(schedule, rate):
    return optim.GradientDescent(schedule), momentum(2, rate=rate)


CASES = {
    "plain": (optim.GradientDescent(0.02), momentum(2)),
    "momentum": (optim.GradientDescent(0.02, momentum=0.9), momentum(2, 0.9)),
    "nesterov": (optim.GradientDescent(0.02, momentum=0.9, nesterov=True), nesterov(2)),
    "adagrad": (optim.AdaGrad(0.1), adagrad(2)),
    "rmsprop": (optim.RMSProp(0.01), rmsprop(2)),
    "adam": (optim.Adam(0.05), adam(2)),
    "adamw": (optim.Adam(0.05, weight_decay=0.1), adam(2, 0.1)),
    "own rule": (HeavyBall(), momentum(2, 0.5)),
    "clipped": (
        optim.Clipped(optim.GradientDescent(0.02), value=3),
        momentum(2, gradient=lambda t: max(-3, min(3, slope(t)))),
    ),
    "step": scheduled(optim.StepDecay(0.02, 7, 0.5), lambda k: 0.02 / 2 ** (k // 7)),
    "exponential": scheduled(optim.ExponentialDecay(0.02, 0.9), lambda k: 0.02 * 0.9**k),
    "1/t": scheduled(optim.InverseTimeDecay(0.02), lambda k: 0.02 / (k + 1)),
    "cosine": scheduled(
        optim.CosineDecay(0.02, 30), lambda k: 0.02 * math.cos(math.pi * min(k, 30) / 60) ** 2
    ),
    "warm-up": scheduled(optim.WarmUp(0.02, 10), lambda k: min(0.002 * (k + 1), 0.02)),
    "branching": scheduled(lambda k: 0.02 if k < 9 else 0.01, lambda k: 0.02 if k < 9 else 0.01),
}
CASES = {name: (rule, list(path)) for name, (rule, path) in CASES.items()}


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_trajectory(name, compile):
    rule, path = CASES[name]
    fit = gd.minimize(cost, 2, optimizer=rule, steps=STEPS, compile=compile)
    np.testing.assert_allclose(fit.history.theta[1:, 0], path, rtol=1e-10)
    assert fit.compiled == compile


@pytest.mark.parametrize("name", CASES)
def test_stepping_by_hand(name):
    (rule, path), theta = CASES[name], {"t": 2}
    state = rule.start(theta)
    for _ in range(STEPS):
        theta, state = rule.step(theta, gd.grad(lambda p: cost(p["t"]))(theta), state)
    assert theta["t"] == pytest.approx(path[-1], rel=1e-10)


@pytest.mark.parametrize("compile", [False, True])
def test_averaging(compile):
    rule = optim.Averaged(optim.GradientDescent(0.02), after=10)
    fit = gd.minimize(cost, 2, optimizer=rule, steps=STEPS, compile=compile)
    assert fit.theta == pytest.approx(np.mean(CASES["plain"][1][10:]), rel=1e-12)


def test_clipping_keeps_the_direction():
    rule = optim.Clipped(optim.GradientDescent(1), norm=1)
    np.testing.assert_allclose(
        gd.minimize(lambda t: t @ t, [3, 4], optimizer=rule, steps=1).theta, [2.4, 3.2]
    )


def test_newton_follows_newtons_iteration():
    path = [1.0]
    for _ in range(3):
        path.append(path[-1] - (math.exp(path[-1]) - 2) / math.exp(path[-1]))
    fit = gd.minimize(lambda t: np.exp(t) - 2 * t, 1, optimizer=optim.Newton(), steps=3)
    np.testing.assert_allclose(fit.history.theta[:, 0], path, rtol=1e-12)


def test_lbfgs_steps_along_the_bfgs_direction():
    A = np.diag([1.0, 4, 9, 30]) + 0.5
    path = gd.minimize(lambda t: t @ A @ t / 2, [1, 2, 3, 4], optimizer=optim.LBFGS(), steps=5).history.theta
    moves = np.diff(path, axis=0)
    for k in range(1, 5):
        inverse = np.eye(4) * (moves[k - 1] @ A @ moves[k - 1]) / np.sum((A @ moves[k - 1]) ** 2)
        for s in moves[:k]:
            turn = np.eye(4) - np.outer(s, A @ s) / (s @ A @ s)
            inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ A @ s)
        direction = -inverse @ A @ path[k]
        np.testing.assert_allclose(moves[k] / np.linalg.norm(moves[k]), direction / np.linalg.norm(direction))


def test_a_search_takes_exactly_the_steps_asked_for():
    fit = gd.minimize(lambda t: (t - 3) ** 2, 0, steps=7)
    assert fit.steps == 7 and fit.converged and list(fit.history.step) == list(range(8))
