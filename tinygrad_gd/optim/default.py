"""What `minimize` does when it is given no optimizer and no batches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .newton import Newton
from .objective import Objective, Point
from .searches import BFGS, LBFGS, Search

FEW, MANY = 40, 1000  # parameters


@dataclass
class Relay:
    methods: list[Search]  # the one at work, then those that wait
    inner: Any
    steps: int = 0


@dataclass
class Default(Search):
    """Newton's method for few parameters and L-BFGS for many. One that struggles hands over to the next."""

    label = "the default method"

    def init(self, objective: Objective, point: Point) -> Relay:
        size = len(point.theta)
        methods: list[Search] = [] if size <= FEW else [LBFGS()]
        methods += [Newton(thrifty=not objective.rows.remote), BFGS()] if size <= MANY else []
        return Relay(methods, methods[0].init(objective, point))

    def advance(self, objective: Objective, point: Point, state: Relay) -> Point | None:
        if isinstance(state.methods[0], Newton):
            struggling = objective.survey.kinked and state.inner.failures > 8 + state.steps / 4
        else:
            struggling = state.steps > 200 + len(point.theta)
        if struggling:
            self.hand_over(objective, point, state)
        state.steps += 1
        return state.methods[0].advance(objective, point, state.inner)

    def hand_over(self, objective: Objective, point: Point, state: Relay) -> bool:
        if len(state.methods) == 1:
            return False
        inner = state.methods[1].init(objective, point)
        state.methods, state.inner, state.steps = state.methods[1:], inner, 0
        return True
