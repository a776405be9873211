"""Rates that change with the step. Any function of the step, which counts from 0, is a schedule too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.graph import Value
from .checks import count, positive

__all__ = ["CosineDecay", "ExponentialDecay", "InverseTimeDecay", "StepDecay", "WarmUp"]

Rate = float | Callable[[Value], Value]


def rate_at(lr: Rate, step: Value) -> Value:
    return lr(step) if callable(lr) else lr


def check_rate(lr: Rate) -> None:
    if not callable(lr):
        positive("The rate lr", lr)


@dataclass
class StepDecay:
    """lr · factor^⌊step / every⌋.

    Examples
    --------
    >>> print(gd.optim.StepDecay(1.0, every=10, factor=0.5)(25))
    0.25
    """

    lr: float
    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        positive("The rate lr", self.lr)
        positive("factor", self.factor)
        count("every", self.every)

    def __call__(self, step: Value) -> Value:
        return self.lr * float(self.factor) ** (step // self.every)


@dataclass
class ExponentialDecay:
    """lr · factor^(step / every).

    Examples
    --------
    >>> print(gd.optim.ExponentialDecay(1.0, factor=0.5)(3))
    0.125
    """

    lr: float
    factor: float
    every: float = 1

    def __post_init__(self) -> None:
        positive("The rate lr", self.lr)
        positive("factor", self.factor)
        positive("every", self.every)

    def __call__(self, step: Value) -> Value:
        return self.lr * self.factor ** (step / self.every)


@dataclass
class InverseTimeDecay:
    """lr / (1 + decay · step)^power: the 1/t schedule, under which stochastic descent converges.

    Examples
    --------
    >>> print(gd.optim.InverseTimeDecay(1.0, decay=0.1)(30))
    0.25
    """

    lr: float
    decay: float = 1.0
    power: float = 1.0

    def __post_init__(self) -> None:
        positive("The rate lr", self.lr)
        positive("decay", self.decay, or_zero=True)
        positive("power", self.power)

    def __call__(self, step: Value) -> Value:
        return self.lr / (1 + self.decay * step) ** self.power


@dataclass
class CosineDecay:
    """final + (lr − final) · (1 + cos(π · step / steps)) / 2, and `final` after `steps`.

    Examples
    --------
    >>> print(gd.optim.CosineDecay(1.0, steps=100)(50))
    0.5
    """

    lr: float
    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        positive("The rate lr", self.lr)
        positive("final", self.final, or_zero=True)
        count("steps", self.steps)

    def __call__(self, step: Value) -> Value:
        return (
            self.final + (self.lr - self.final) * (1 + np.cos(np.pi * np.minimum(step / self.steps, 1))) / 2
        )


@dataclass
class WarmUp:
    """Rise in a straight line for `steps` steps, then follow `lr`, a rate or a schedule, from its start.

    Examples
    --------
    >>> print(*map(gd.optim.WarmUp(1.0, steps=4), range(5)))
    0.25 0.5 0.75 1.0 1.0
    """

    lr: Rate
    steps: int

    def __post_init__(self) -> None:
        check_rate(self.lr)
        count("steps", self.steps)

    def __call__(self, step: Value) -> Value:
        return np.minimum((step + 1) / self.steps, 1) * rate_at(self.lr, np.maximum(step - self.steps, 0))
