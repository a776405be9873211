"""All that a run has done, as plain data. With it, another run goes on as if there had been no stop."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .batches import Sampler
from .history import Recorder
from .layout import Vector


class Position(NamedTuple):
    """It is replaced in one piece, so an interruption never leaves half a step."""

    step: int
    theta: Vector
    state: Any


@dataclass
class Course:
    optimizer: Any  # None until the default has been chosen
    sampler: Sampler
    at: Position
    start: Vector
    peak: Vector  # the largest that each parameter has been seen to be
    recorder: Recorder
    earlier: Vector  # θ at the last check
    checked: list[float] = field(default_factory=list)  # the full cost at each check
    validation: dict[int, float] = field(default_factory=dict)
    best: Vector | None = None  # on the validation data
    best_step: int = 0
    rescues: int = 0  # times that a search was stuck, and the verdict found a way down
    fallback: Any = None  # for the default on batches: the best θ so far, and its cost
    note: str = ""

    @classmethod
    def begin(cls, optimizer: Any, sampler: Sampler, start: Vector) -> Course:
        at = Position(0, start, None)
        return cls(optimizer, sampler, at, start, np.abs(start), Recorder(len(start)), start)

    def copy(self) -> Course:
        shared = {id(x): x for x in (self.optimizer, *self.recorder.thetas)}
        return copy.deepcopy(self, shared)


def is_check(step: int) -> bool:
    return next_check(step - 1) == step


def next_check(step: int) -> int:
    """Checks grow rarer, so they cost a vanishing share of a run. They don't depend on where it began."""
    check = 20
    while check <= step:
        check += check // 2
    return check
