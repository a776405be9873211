"""Find the step of the backward pass at which a hand-written gradient went wrong.

Backprop is linear in what it hands on. So a slip in one step changes the gradient by that step's error,
pulled back to the parameters. Each usual slip is tried in turn, until one explains the difference.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.backprop import backprop, between
from ..core.graph import Value, walk
from ..core.op import Elementwise
from ..viz.entries import Entry, Step
from ..viz.story import Story
from ..viz.summaries import shorten
from .comparison import Comparison, usual_factor
from .probing import flat

MOST_STEPS, MOST_WORK = 150, 2e8  # each trial is a backward pass; work is steps × the numbers in the graph


def slip(stories: Sequence[Story], found: Comparison, counts: dict[int, str]) -> str | None:
    """What went wrong, if one slip explains `found`. There is a story for each of its points."""
    steps = stories[0].steps
    work = len(steps) * sum(math.prod(step.entry.shape) for step in steps)
    if len(steps) > MOST_STEPS or work > MOST_WORK or any(len(s.steps) != len(steps) for s in stories):
        return None
    for k, step in enumerate(steps):
        part = np.array([_pulled(s, s.steps[k].source, s.steps[k].contribution) for s in stories])
        through = found._replace(right=part, other=found.other - found.right + part)
        if (np.abs(through.other) <= found.slack).all():
            return f"a missing term. The part of the gradient that comes {_route(step)} is left out."
        if factor := usual_factor(through, counts):
            return f"one wrong term. The part of the gradient that comes {_route(step)} has {factor}."
    for first, last in sorted(_chains(steps), key=lambda ends: ends[1] - ends[0]):
        error = [
            _pulled(s, s.steps[last].source, s.steps[first].upstream - s.steps[last].contribution)
            for s in stories
        ]
        if not found._replace(right=found.right + error).wrong.any():
            entry, source = steps[first].entry, steps[last].source
            return (
                f"a missing link in the chain rule. The gradient of {_named(entry)}{_line(entry)} is passed "
                f"to {_named(source)} as it is. Multiply it by the derivative of the one by the other."
            )
    return None


def _pulled(story: Story, entry: Entry, gradient: Value) -> Any:
    """What the parameters receive if `entry` hands on `gradient`."""
    variables = [parameter.node for parameter in story.parameters]
    found = backprop(between(variables, walk([entry.node])), {entry.node: (gradient, None)}, keep=variables)
    return flat([found.get(node, np.zeros(node.shape)) for node in variables])


def _chains(steps: Sequence[Step]) -> Iterator[tuple[int, int]]:
    """The first and last of each run of element-wise steps, such as the four of 1 / (1 + exp(-z))."""
    links = [s for s in steps if isinstance(s.entry.node.op, Elementwise) and s.entry.shape == s.source.shape]
    onward = {step.entry: step for step in links}
    for first in links:
        last: Step | None = first
        while last is not None:
            yield first.index, last.index
            last = onward.get(last.source) if len(last.source.arrivals) == 1 else None


def _route(step: Step) -> str:
    if len(step.source.arrivals) == 1 and step.source.inputs:
        return f"through {_named(step.source)}{_line(step.source)}"
    return f"from {_named(step.entry)}{_line(step.entry)} to {_named(step.source)}"


def _named(entry: Entry) -> str:
    typed = entry.site.text if entry.whole and not entry.name else None
    return f"`{shorten(typed or entry.label, 60)}`"


def _line(entry: Entry) -> str:
    return f" (line {entry.line.number})" if entry.line else ""
