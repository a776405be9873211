"""Call a cost on other arguments, to see how far its formula holds: which may vary, and at what lengths."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..capture.nests import is_array
from ..viz.story import Story
from .lengths import General, Mismatch, Sizes, generalise
from .problem import Axis, Problem
from .recording import Recording, record
from .terms import Term, symbol

LARGEST = 5000  # nodes in a graph whose lengths are still worth varying
LETTERS = "m", "n", "d", "k", "p", "q"


def loosen(problem: Problem, story: Story) -> tuple[Problem, Story]:
    """Make floats and float arrays of whatever other arguments J takes as such, so that they can vary."""
    for name, argument in problem.arguments.items():
        followed = name in story.data.values()
        for stand_in in () if name in problem.chosen else _stand_ins(argument, followed):
            looser = replace(problem, arguments=problem.arguments | {name: stand_in})
            told = looser.attempt()
            if told is not None and _agree(story, told) and len(told.guards) <= len(story.guards):
                problem, story = looser, told
                break
    return problem, story


def _stand_ins(argument: Any, followed: bool) -> Iterator[Any]:
    if isinstance(argument, numbers.Real):
        if not followed and not isinstance(argument, bool):
            yield float(argument)
    elif type(argument) is np.ndarray:
        if argument.dtype.kind in "biu":
            yield argument.astype(float)
    elif is_array(argument) or hasattr(argument, "to_numpy"):
        if (array := np.asarray(argument)).dtype.kind in "biuf":
            yield array.astype(float)
            yield array
        if hasattr(argument, "columns"):
            columns = {key: np.asarray(argument[key]) for key in argument.columns}
            yield _Columns({key: column for key, column in columns.items() if column.dtype.kind in "biuf"})


class _Columns(dict[Any, Any]):
    """A table whose columns are read as df["x"] or as df.x."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _agree(a: Story, b: Story) -> bool:
    pairs = [(a.value, b.value), *((p.grad, q.grad) for p, q in zip(a.parameters, b.parameters))]
    return all(np.allclose(x, y, rtol=1e-10, atol=0, equal_nan=True) for x, y in pairs)


def free_lengths(problem: Problem, first: Recording) -> tuple[General, dict[Term, list[Axis]]]:
    """The recording with as many lengths as letters as J allows, and each letter's axes."""
    fixed = len(first.order) > LARGEST or any(node.op.name == "solver" for node in first.order)
    lengths = {
        (path, axis): n
        for node, path in first.inputs.items()
        for axis, n in enumerate(node.shape)
        if n > 1 and not fixed
    }
    weights = set(list(first.inputs.values())[: len(first.gradients)])
    taken = {name for node, name in first.names.items() if node.inputs or node.shape} | {*problem.arguments}
    letters: dict[Term, list[Axis]] = {}
    samples: list[tuple[Sizes, Recording]] = [({}, first)]
    general = generalise(samples)

    def free(axes: list[Axis]) -> bool:
        nonlocal samples, general
        n = lengths[axes[0]]
        others = {name for node, name in first.names.items() if not node.shape and node.value != n}
        used = taken | others | {letter.name for letter in letters}
        letter = symbol(next(x for x in (*LETTERS, f"n{len(letters)}_") if x not in used))
        axes_of, base = letters | {letter: axes}, samples[0][0] | {letter: n}
        trials = [base | {letter: n + 1}, base | {letter: 2 * n + 3}]
        trials += [{other: size + 2 + k for k, (other, size) in enumerate(base.items())}] * bool(letters)
        more = [(sizes | {letter: n}, recording) for sizes, recording in samples]
        for sizes in trials:
            story = problem.resized({axis: sizes[k] for k in sizes for axis in axes_of[k]}).attempt()
            if story is None or not story.steps:
                return False
            more.append((sizes, record(story)))
        try:
            general = generalise(more)
        except Mismatch:
            return False
        samples, letters[letter] = more, axes
        return True

    rows = [(path, axis) for path, axis in lengths if axis == 0 and path not in weights]
    for n in list(dict.fromkeys(lengths[axis] for axis in [*rows, *lengths]))[: len(LETTERS)]:
        axes = [axis for axis in lengths if lengths[axis] == n]
        own = [axis for axis in axes if axis in rows]  # rows may be as many as the columns by chance
        if own and own != axes and free(own):
            axes = [axis for axis in axes if axis not in own]
        free(axes)
    return general, letters
