"""The derived gradient as simplified terms, and those terms laid out as lines in one notation."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..viz.story import Story
from .lengths import generalise
from .notation import ATOM, Notation, Text
from .polish import definition, polish
from .problem import Axis, Problem, free_lengths, loosen, signature
from .recording import record
from .repeats import pattern
from .terms import Term
from .translation import Translation

RESERVED = {
    "np",
    "scipy",
    "special",
    "linalg",
    "math",
    "sum",
    "range",
    "len",
    "float",
    "gradient",
    "scatter",
    "replaced",
}
SHARED, LONG = 5, 45  # a term of so many words gets a name if it is used twice; and even if it is not


class Graph:
    """The recorded gradient, made as general as J allows. `letters` gives the axes of each free length."""

    def __init__(self, story: Story, problem: Problem | None) -> None:
        self.problem: Problem | None
        self.problem, self.story = (None, story) if problem is None else loosen(problem, story)
        self.recording = record(self.story, problem and problem.function)
        self.letters: dict[Term, list[Axis]] = {}
        if self.problem is None:
            self.outlines = generalise([({}, self.recording)])
        else:
            self.outlines, self.letters = free_lengths(self.problem, self.recording)


class Derivation:
    """`gradients` has a term for each parameter. They hold where all of `conditions` do."""

    def __init__(self, graph: Graph, tidy: bool) -> None:
        self.problem, self.story, self.letters = graph.problem, graph.story, graph.letters
        self.recording = recording = graph.recording
        translation = Translation(recording, graph.outlines, tidy)
        self.omitted = translation.omitted
        self.inputs = {translation.terms[node]: path for node, path in recording.inputs.items()}
        self.conditions = translation.conditions()
        self.constants, self.rounds, self.named = translation.constants, translation.rounds, translation.named
        looped = [term for term in self.rounds if term.data is not None]
        roots = [translation.terms[node] for node in recording.gradients]
        polished = polish([*roots, *(term.data for term in looped)], self.named, looped)
        self.gradients, self._bodies = polished[: len(roots)], dict(zip(looped, polished[len(roots) :]))
        self.order = self._needed()

    def parts(self, term: Term) -> tuple[Term, ...]:
        """What must be written before `term`: its args, or what its name stands for."""
        if term.name and term.head != "symbol" and term not in self._bodies:
            self._bodies[term] = definition(term, self.named)
        return (self._bodies[term],) if term in self._bodies else term.args

    def _needed(self) -> list[Term]:
        """Parts first, and variables in the order in which they were computed."""
        roots = [*self.conditions, *self.gradients]
        variables = sorted((term for term in self._parts_first(roots) if term.name), key=lambda t: t.serial)
        return list(self._parts_first([*variables, *roots]))

    def _parts_first(self, roots: list[Term]) -> Iterator[Term]:
        seen, waiting = set(), [(root, False) for root in reversed(roots)]
        while waiting:
            term, ready = waiting.pop()
            if ready:
                yield term
            elif term not in seen:
                seen.add(term)
                waiting += [(term, True), *((part, False) for part in reversed(self.parts(term)))]


class Layout:
    """Names everything in a derivation, and writes its `lines`: (name, what it stands for)."""

    def __init__(self, derivation: Derivation, notation: Notation) -> None:
        self.derivation, self.notation = derivation, notation
        self.lines: list[tuple[str, str]] = []
        self.inputs: dict[Term, str] = {}
        self.constants: dict[str, Any] = {}
        self.tables: list[str] = []  # the names that a loop fills in, one round at a time
        problem = derivation.problem
        arguments = [*problem.arguments, *signature(problem.function).parameters] if problem else []
        self._taken = RESERVED | {*arguments} | {letter.name for letter in derivation.letters}
        self._shown: set[str] = set()
        self._families: dict[Any, str] = {}
        self._turns = Counter[str]()
        self._name_inputs()
        names = {term.name for term in derivation.order}
        notation.counter = self._unique(next(t for t in ("t", "i", "j", "round") if t not in names))
        self._write()

    def _unique(self, name: str) -> str:
        stem = re.sub(r"\W+", "_", name).strip("_") if not name.isidentifier() else name
        stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) and len(stem) <= 30 else "c"
        name, k = stem, 1
        while name in self._taken:
            name = f"{stem}_{(k := k + 1)}"
        self._taken.add(name)
        return name

    def _call(self, term: Term, name: str, turn: int | None = None) -> None:
        text = self.notation.name(name, turn)
        bare = " " not in re.sub(r"\[[^][]*\]|\([^()]*\)", "", name) and not name.startswith(("-", "~"))
        self._shown.add(name)
        self.notation.written[term] = Text(text if bare else self.notation.bracket(text), ATOM)

    def _name_inputs(self) -> None:
        for letter in self.derivation.letters:
            self._call(letter, letter.name)
        for term, path in self.derivation.inputs.items():
            own = (
                term.name == path and path.isidentifier() and path not in RESERVED and self.derivation.problem
            )
            self.inputs[term] = name = path if own else self._unique(term.name)
            self._call(term, name if self.notation.code or term.name.isidentifier() else path)

    def _write(self) -> None:
        derivation, notation = self.derivation, self.notation
        uses = Counter(part for term in derivation.order for part in derivation.parts(term))
        whole = {*derivation.gradients, *derivation.conditions}
        whole |= {part for root in derivation.gradients for _, part in components(root)}
        whole |= {
            derivation.parts(term)[0] for term in derivation.order if term.name and derivation.parts(term)
        }
        uses.update(derivation.gradients)
        rounds = Counter(term.name for term in derivation.rounds if term in derivation.constants)
        sizes: dict[Term, int] = {}
        looped = set[Term]()
        for term in derivation.order:
            parts, sizes[term] = derivation.parts(term), 1
            if term in derivation.rounds or (not term.name and looped.intersection(parts)):
                looped.add(term)
            if term in derivation.constants:
                self._name_constant(term, rounds[term.name] > 1 and term in derivation.rounds)
            elif term.name and parts:
                turn = derivation.rounds.get(term)
                self._define(
                    term, notation.of(parts[0]), term.name, None if turn is None else term.name, turn
                )
            elif term not in notation.written:
                notation.written[term] = text = notation.write(term)
                size = 1 + sum(sizes[part] for part in parts)
                repeated = uses[term] > 1 and size * min(uses[term], 3) >= 2 * SHARED
                if (repeated or (size > LONG and term not in whole)) and term.head != "broadcast":
                    notation.abbreviated.add(term)
                    stem = f"u{len(notation.abbreviated) - sum(self._turns.values()) + len(self._turns)}"
                    self._define(term, text.text, stem, pattern(text.text) if term in looped else None, None)
                else:
                    sizes[term] = size

    def _define(self, term: Term, body: str, stem: str, family: Any, turn: int | None) -> None:
        if family is None:
            name = self._unique(stem)
        elif (name := self._families.get(family, "")) == "":
            name = self._families[family] = self._unique(stem)
            self.tables.append(name)
        if family is not None and turn is None:
            turn = self._turns[name]
            self._turns[name] += 1
        self._call(term, name, turn)
        self.lines.append((self.notation.written[term].text, body))

    def _name_constant(self, term: Term, looped: bool) -> None:
        derivation = self.derivation
        if looped:
            if (family := ("constant", term.name)) not in self._families:
                name = self._families[family] = self._unique(term.name)
                alike = [other for other in derivation.rounds if other.name == term.name]
                self.constants[name] = np.array([derivation.constants[other] for other in alike])
            return self._call(term, self._families[family], derivation.rounds[term])
        typed = not self.notation.code and len(term.name) <= 24 and term.name not in self._shown
        name = self._unique(term.name)
        self._shown.add(term.name)
        self.constants[name] = derivation.constants[term]
        self._call(term, term.name if typed else name)


def components(root: Term) -> list[tuple[str, Term]]:
    """The gradient of one array, split where each of its entries or slices has a formula of its own."""
    if root.name or root.head not in ("stack", "concatenate") or root.data != 0 or len(root.args) > 12:
        return [("", root)]
    if root.head == "stack":
        return [(str(k), part) for k, part in enumerate(root.args)]
    found, start = [], 0
    for part in root.args:
        stop = start + part.shape[0]
        if part.head == "stack" and part.data == 0 and not part.name and part.shape[0] == 1:
            found.append((str(start if stop < root.shape[0] else -1), part.args[0]))
        else:
            found.append((f"{start or ''}:{stop if stop < root.shape[0] else ''}", part))
        start = stop
    return found
