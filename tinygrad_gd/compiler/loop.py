"""A recorded step, repeated in native code with its results fed back as its state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..errors import InputError
from .frame import BAD_INDEX, LAST
from .kernel import Kernel
from .program import Guards, Program


class Loop:
    """Repeats `step(*state, *fixed) -> state`, and logs the first `logged` arrays of the state."""

    def __init__(
        self, inputs: Sequence[Node], outputs: Sequence[Node], guards: Guards = (), logged: int = 0
    ) -> None:
        if any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in zip(inputs, outputs)):
            raise InputError(
                f"A step must keep the shapes and dtypes of its state, but {inputs} became {outputs}."
            )
        self.program, self.logged = Program(inputs, outputs, guards), logged

    def run(
        self, state: Sequence[Value], fixed: Sequence[Value], steps: int, every: int = 1
    ) -> tuple[int, list[Value], list[Any]]:
        """(steps done, state, logs). It stops before a step whose guard fails, and logs every `every`-th."""
        conformed = self.program.conform([*state, *fixed])
        state, fixed = [np.array(x, order="C") for x in conformed[: len(state)]], conformed[len(state) :]
        logs = [np.empty((steps // every, *x.shape), x.dtype) for x in state[: self.logged]]
        runner, done = self.program.runner([*state, *fixed], self.logged), 0
        if isinstance(runner, Kernel) and runner.is_whole and steps > 0:
            bound = (*state, *fixed, *map(np.empty_like, state))
            ends = np.array([log.ctypes.data for log in logs], np.int64)
            space = runner.take()
            space.words[LAST] = 0  # only bind the arguments
            runner.run(space.address, id(bound))
            space.words[LAST] = len(runner.passes)
            done = runner.module.function("repeat", 4)(space.address, steps, every, ends.ctypes.data)
            space.words[BAD_INDEX] = 0
            runner.idle.append(space)
        else:
            call = runner.shortcut if isinstance(runner, Kernel) else runner
            while done < steps:
                status, results = call(*state, *fixed)
                if status:
                    break
                state, done = list(map(np.asarray, results)), done + 1
                for log, x in zip(logs if done % every == 0 else (), state):
                    log[done // every - 1] = x
        return done, [x[()] for x in state], [log[: done // every] for log in logs]
