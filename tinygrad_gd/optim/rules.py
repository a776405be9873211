"""Update rules. Each is plain NumPy, so the same lines run in Python and, once traced, in native code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.graph import Value
from ..errors import InputError, KindError
from .checks import count, fraction, positive
from .layout import Layout
from .schedules import Rate, check_rate, rate_at

__all__ = ["AdaGrad", "Adam", "Averaged", "Clipped", "GradientDescent", "RMSProp", "Rule"]


class Rule:
    """The base of update rules. A rule of your own defines `update`, and `init` if it keeps a state.

    Both see θ and the gradient as flat vectors, and must not change their arguments. A state is an array or
    a number, or a tuple or dict of those. `start` and `step` drive any rule from your own loop.

    Examples
    --------
    >>> class SignDescent(gd.optim.Rule):
    ...     def update(self, theta, gradient, state, step):
    ...         return theta - 0.5 * np.sign(gradient), state
    >>> print(gd.minimize(lambda x: (x - 3) ** 2, 0, optimizer=SignDescent(), steps=6).theta)
    3.0
    >>> rule, theta = gd.optim.GradientDescent(lr=0.25), {"x": 8.0}
    >>> state = rule.start(theta)
    >>> theta, state = rule.step(theta, {"x": 16.0}, state)
    >>> print(theta["x"])
    4.0
    """

    lr: Rate

    def init(self, theta: Value) -> Any:
        """The state before the first step."""
        return ()

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        """The next θ and the next state. `step` counts from 0."""
        raise KindError(f"{type(self).__name__} needs a method update(self, theta, gradient, state, step).")

    def rate(self, step: Value) -> Value:
        """`self.lr` at this step, whether it is a number or a schedule."""
        return rate_at(self.lr, step)

    def gain(self, state: Any, step: Value) -> Value:
        """How far a steady gradient of 1 moves each parameter in one step. `l1=` shrinks by this much."""
        if not hasattr(self, "lr"):
            raise InputError(f"l1= needs the size of a step. Give {type(self).__name__} an `lr` or a `gain`.")
        return self.rate(step)

    def answer(self, theta: Value, state: Any) -> Value:
        """The θ to report."""
        return theta

    def start(self, theta: Any) -> Any:
        """The first state for `step`."""
        return 0, self.init(Layout(theta).flat(theta))

    def step(self, theta: Any, gradient: Any, state: Any) -> tuple[Any, Any]:
        """One update of θ, which may be any nest. Gives the new θ and the new state."""
        layout, (step, inner) = Layout(theta), state
        flat, inner = self.update(layout.flat(theta), layout.flat(gradient, "The gradient"), inner, step)
        return layout.nest(flat), (step + 1, inner)


@dataclass
class GradientDescent(Rule):
    """Steepest descent, with momentum μ if asked. With a `batch_size` it is stochastic descent.

    ::

        v ← μ v + g
        θ ← θ − lr · v            or, with `nesterov`,   θ ← θ − lr · (g + μ v)

    Examples
    --------
    >>> rule = gd.optim.GradientDescent(lr=0.02)
    >>> print(gd.minimize(lambda x: x**2 - 4 * x, 10, optimizer=rule, steps=1000).theta.round(9))
    2.0
    """

    lr: Rate
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        check_rate(self.lr)
        fraction("momentum", self.momentum)
        if self.nesterov and not self.momentum:
            raise InputError("nesterov=True does nothing without momentum. Add momentum=0.9.")

    def init(self, theta: Value) -> Any:
        return np.zeros_like(theta) if self.momentum else ()

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        if self.momentum:
            state = self.momentum * state + gradient
            gradient = gradient + self.momentum * state if self.nesterov else state
        return theta - self.rate(step) * gradient, state

    def gain(self, state: Any, step: Value) -> Value:
        return self.rate(step) / (1 - self.momentum)


@dataclass
class AdaGrad(Rule):
    """Each parameter's rate falls with the gradients that it has seen (Duchi, Hazan and Singer, 2011).

    ::

        s ← s + g²
        θ ← θ − lr · g / (√s + eps)

    Examples
    --------
    >>> print(gd.minimize(lambda x: (x - 3) ** 2, 0, optimizer=gd.optim.AdaGrad(lr=1)).theta.round(4))
    3.0
    """

    lr: Rate = 0.01
    eps: float = 1e-10

    def __post_init__(self) -> None:
        check_rate(self.lr)
        positive("eps", self.eps)

    def init(self, theta: Value) -> Any:
        return np.zeros_like(theta)

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        state = state + gradient**2
        return theta - self.gain(state, step) * gradient, state

    def gain(self, state: Any, step: Value) -> Value:
        return self.rate(step) / (np.sqrt(state) + self.eps)


@dataclass
class RMSProp(Rule):
    """Like AdaGrad, but old gradients are forgotten (Tieleman and Hinton, 2012).

    ::

        s ← decay · s + (1 − decay) · g²
        θ ← θ − lr · g / (√s + eps)

    Examples
    --------
    >>> rule = gd.optim.RMSProp(lr=0.01)
    >>> print(gd.minimize(lambda x: (x - 3) ** 2, 0, optimizer=rule, steps=400).theta.round(1))
    3.0
    """

    lr: Rate = 0.001
    decay: float = 0.9
    eps: float = 1e-8

    def __post_init__(self) -> None:
        check_rate(self.lr)
        fraction("decay", self.decay)
        positive("eps", self.eps)

    def init(self, theta: Value) -> Any:
        return np.zeros_like(theta)

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        state = self.decay * state + (1 - self.decay) * gradient**2
        return theta - self.gain(state, step) * gradient, state

    def gain(self, state: Any, step: Value) -> Value:
        return self.rate(step) / (np.sqrt(state) + self.eps)


@dataclass
class Adam(Rule):
    """Adam (Kingma and Ba, 2015), with decoupled weight decay (Loshchilov and Hutter, 2019).

    ::

        m ← β₁ m + (1 − β₁) g         m̂ = m / (1 − β₁ᵗ)
        v ← β₂ v + (1 − β₂) g²        v̂ = v / (1 − β₂ᵗ)
        θ ← θ − lr · (m̂ / (√v̂ + eps) + weight_decay · θ)

    Examples
    --------
    >>> print(gd.minimize(lambda x: (x - 3) ** 2, 0, optimizer=gd.optim.Adam(lr=0.1)).theta.round(4))
    3.0
    """

    lr: Rate = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        check_rate(self.lr)
        fraction("beta1", self.beta1)
        fraction("beta2", self.beta2)
        positive("eps", self.eps)
        positive("weight_decay", self.weight_decay, or_zero=True)

    def init(self, theta: Value) -> Any:
        return np.zeros_like(theta), np.zeros_like(theta), 0.0, 0.0

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        m, v, m_weight, v_weight = state  # the weights are 1 − βᵗ, kept up without taking a power
        a, b = self.beta1, self.beta2
        m, m_weight = a * m + (1 - a) * gradient, a * m_weight + (1 - a)
        v, v_weight = b * v + (1 - b) * gradient**2, b * v_weight + (1 - b)
        state = m, v, m_weight, v_weight
        if self.weight_decay:
            theta = theta * (1 - self.rate(step) * self.weight_decay)
        return theta - self.gain(state, step) * m / m_weight, state

    def gain(self, state: Any, step: Value) -> Value:
        _, v, _, v_weight = state
        return self.rate(step) / (np.sqrt(v / v_weight) + self.eps)


@dataclass
class Clipped(Rule):
    """Another rule, given gradients with no entry beyond ±`value` and no longer than `norm`.

    ::

        g ← clip(g, −value, value)
        g ← g · min(1, norm / ‖g‖)

    Examples
    --------
    >>> rule = gd.optim.Clipped(gd.optim.GradientDescent(lr=1), norm=2)
    >>> print(gd.minimize(lambda x: x**4, 10, optimizer=rule, steps=1).theta)
    8.0
    """

    rule: Rule
    norm: float | None = None
    value: float | None = None

    def __post_init__(self) -> None:
        check_rule(self.rule)
        if self.norm is None and self.value is None:
            raise InputError("Clipped needs a limit. Give norm= or value=.")
        for name, limit in ("norm", self.norm), ("value", self.value):
            if limit is not None:
                positive(name, limit)

    def init(self, theta: Value) -> Any:
        return self.rule.init(theta)

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        if self.value is not None:
            gradient = np.clip(gradient, -self.value, self.value)
        if self.norm is not None:
            gradient = gradient * (self.norm / np.maximum(np.sqrt(np.sum(gradient**2)), self.norm))
        return self.rule.update(theta, gradient, state, step)

    def gain(self, state: Any, step: Value) -> Value:
        return self.rule.gain(state, step)

    def answer(self, theta: Value, state: Any) -> Value:
        return self.rule.answer(theta, state)


@dataclass
class Averaged(Rule):
    """Another rule, whose answer is the mean of its iterates after step `after` (Polyak and Juditsky, 1992).

    ::

        answer = mean(θₜ for t > after)

    The history holds the iterates themselves. In your own loop, the mean is `rule.answer(theta, state[1])`.

    Examples
    --------
    >>> rule = gd.optim.Averaged(gd.optim.GradientDescent(lr=1))  # it jumps between 6 and 0
    >>> print(gd.minimize(lambda x: (x - 3) ** 2, 0, optimizer=rule, steps=10).theta)
    3.0
    """

    rule: Rule
    after: int = 0

    def __post_init__(self) -> None:
        check_rule(self.rule)
        count("after", self.after, 0)

    def init(self, theta: Value) -> Any:
        return self.rule.init(theta), np.zeros(theta.shape), 0.0

    def update(self, theta: Value, gradient: Value, state: Any, step: Value) -> tuple[Value, Any]:
        # A θ is added when it comes back, by which time bounds and l1 have had their say.
        inner, total, terms = state
        counts = 1.0 * (step > self.after)
        new, inner = self.rule.update(theta, gradient, inner, step)
        return new, (inner, total + counts * theta, terms + counts)

    def gain(self, state: Any, step: Value) -> Value:
        return self.rule.gain(state[0], step)

    def answer(self, theta: Value, state: Any) -> Value:
        _, total, terms = state
        return (total + theta) / (terms + 1)


def check_rule(rule: Any) -> None:
    if not isinstance(rule, Rule):
        raise KindError(f"Expected an update rule, not {rule!r}. Give one such as gd.optim.Adam(lr=0.01).")
