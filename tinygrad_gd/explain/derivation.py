"""The derived gradient as simplified terms."""

from __future__ import annotations

from collections.abc import Iterator

from ..viz.story import Story
from .generality import free_lengths, loosen
from .lengths import generalise
from .polish import definition, polish
from .problem import Axis, Problem
from .recording import record
from .terms import Term
from .translation import Translation


class Graph:
    """The recorded gradient, made as general as J allows. `letters` gives the axes of each free length."""

    def __init__(self, story: Story, problem: Problem | None) -> None:
        self.problem: Problem | None
        self.problem, self.story = (None, story) if problem is None else loosen(problem, story)
        self.recording = record(self.story, problem and problem.function)
        self.letters: dict[Term, list[Axis]] = {}
        if self.problem is None:
            self.general = generalise([({}, self.recording)])
        else:
            self.general, self.letters = free_lengths(self.problem, self.recording)


class Derivation:
    """`gradients` has a term for each parameter. They hold where all of `conditions` do."""

    def __init__(self, graph: Graph, tidy: bool) -> None:
        self.problem, self.story, self.letters = graph.problem, graph.story, graph.letters
        self.recording = recording = graph.recording
        translation = Translation(recording, graph.general, tidy)
        self.omitted = translation.omitted
        self.inputs = {translation.terms[node]: path for node, path in recording.inputs.items()}
        self.conditions = translation.conditions()
        self.constants, self.named = translation.constants.values, translation.named
        self.rounds = translation.rounds | translation.constants.rounds
        looped = [term for term in self.rounds if term.data is not None]
        roots = [translation.terms[node] for node in recording.gradients]
        polished = polish([*roots, *(term.data for term in looped)], self.named, looped)
        self.gradients, self._bodies = polished[: len(roots)], dict(zip(looped, polished[len(roots) :]))
        self.counts = translation.counts()
        self._bodies |= self.counts
        self.order = self._needed()

    def parts(self, term: Term) -> tuple[Term, ...]:
        """What must be written before `term`: its args, or what its name stands for."""
        if term.name and term.head != "symbol" and term not in self._bodies:
            self._bodies[term] = definition(term, self.named)
        return (self._bodies[term],) if term in self._bodies else term.args

    def _needed(self) -> list[Term]:
        """Parts first, and variables in the order in which they were computed. Any shape may need a count."""
        roots = [*self.conditions, *self.gradients]
        variables = sorted((term for term in self._parts_first(roots) if term.name), key=lambda t: t.serial)
        return list(self._parts_first([*self.counts, *variables, *roots]))

    def _parts_first(self, roots: list[Term]) -> Iterator[Term]:
        seen, waiting = set(), [(root, False) for root in reversed(roots)]
        while waiting:
            term, ready = waiting.pop()
            if ready:
                yield term
            elif term not in seen:
                seen.add(term)
                waiting += [(term, True), *((part, False) for part in reversed(self.parts(term)))]
