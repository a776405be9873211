"""A derivation as lines in one notation: a name for each variable and each part that is used twice."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from typing import Any

import numpy as np

from .derivation import Derivation
from .notation import Notation
from .problem import signature
from .repeats import pattern
from .spelling import ATOM, Text
from .terms import Term

RESERVED = {"np", "scipy", "special", "linalg", "math", "gradient", "scatter", "replaced"}
RESERVED |= {"sum", "range", "len", "float"}
SHARED, LONG = 5, 45  # a term of so many words gets a name if it is used twice; and even if it is not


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
        self._taken = (
            RESERVED | {*arguments} | {letter.name for letter in (*derivation.letters, *derivation.counts)}
        )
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
        for letter in (*self.derivation.letters, *self.derivation.counts):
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
        looped, abbreviations = set[Term](), 0
        for term in derivation.order:
            parts, sizes[term] = derivation.parts(term), 1
            if term in derivation.rounds or (not term.name and looped.intersection(parts)):
                looped.add(term)
            if term in derivation.constants:
                self._name_constant(term, rounds[term.name] > 1 and term in derivation.rounds)
            elif term in derivation.counts:
                self.lines.append((notation.of(term), notation.of(parts[0])))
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
                    family = pattern(text.text) if term in looped else None  # one name for all rounds
                    abbreviations += family not in self._families
                    self._define(term, text.text, f"u{abbreviations}", family, None)
                else:
                    sizes[term] = size

    def _define(self, term: Term, body: str, stem: str, family: Any, turn: int | None) -> None:
        """Add the line `stem = body`. The terms of a `family` share a table, with an entry a turn."""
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
