"""From a recorded graph to terms, in the user's names and without the safeguards that did not act."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.graph import Node, evaluate
from ..core.op import MASKED, OPS
from ..ops.arithmetic import ADD
from ..ops.indexing import INDEX
from ..ops.landmarks import known
from ..ops.opaque import OPAQUE
from ..ops.selection import SIDE, WHERE
from . import arrays
from .algebra import (
    add,
    apply,
    broadcast,
    call,
    core,
    gate,
    is_number,
    multiply,
    truth,
)
from .constants import Constants
from .lengths import General
from .operations import as_number, operation, typed_key
from .recording import Recording, is_selection
from .terms import Length, Term, as_term, make, number, op_of, symbol

_OPPOSITES = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}
_NEVER_NEGATIVE = {"norm", "std", "hypot", "sqrt"}
_SHAPED_BY_SHAPES = {"argmax", "argmin", "argsort", "searchsorted", "digitize", "isclose", "isin", "round"}


class Translation:
    """The terms of a recording, and what its symbols stand for.

    Library functions check their domains, and rules dodge 0 / 0. A `tidy` translation leaves out those of
    these safeguards that did not act, as a person would, and lists them in `omitted`.
    """

    def __init__(self, recording: Recording, general: General, tidy: bool) -> None:
        self.recording, self.tidy = recording, tidy
        self.outlines, self._counts = general
        self.omitted: set[Node] = set()
        self.terms: dict[Node, Term] = {}
        self.named: list[Term] = []  # the user's variables
        self.rounds: dict[Term, int] = {}  # a symbol for one round's value in a loop -> which round
        self.constants = Constants()
        uses = Counter(source for node in recording.order for source in node.inputs)
        uses.update([*recording.gradients, *recording.names, *recording.adjoints])
        uses.update(node for node, _ in recording.guards)
        sums = [node for node in recording.order if self._adds_contributions(node)]
        self._partial = {s for node in sums for s in node.inputs if uses[s] == 1}.intersection(sums)
        self._turns = self._number_rounds()
        for node in recording.order:
            if node not in self._partial:
                self.terms[node] = self._with_name(node, self._translate(node))

    def counts(self) -> dict[Term, Term]:
        """What the letter for each mask's count stands for."""
        return {letter: _count(self.terms[node]) for letter, node in self._counts.items()}

    def conditions(self) -> list[Term]:
        """What must be true of the arguments for the graph to be the one that was recorded."""
        found = [
            self._condition(self.terms[node], np.asarray(value)) for node, value in self.recording.guards
        ]
        counts = self.counts()
        for node in self.recording.order:  # how many entries np.unique finds may have gone into a mean
            shape, name = self.outlines[node].shape, getattr(node.settings.get("function"), "__name__", "")
            if node.op is not OPAQUE or not shape or name in _SHAPED_BY_SHAPES:
                continue
            if not is_selection(node):
                found.append(make("shaped", [self.terms[node]], shape, ()))
            elif counts.get(length := as_term(shape[0])) is not (count := _count(self.terms[node])):
                found.append(apply("equal", count, length))
        for node, length, least in self._least_lengths():
            if self.tidy:
                self.omitted.add(node)
            else:
                found.append(apply("greater_equal", length, number(least)))
        return [term for term in dict.fromkeys(found) if not term.constant]

    def _least_lengths(self) -> Iterator[tuple[Node, Term, int]]:
        """J was tried at greater lengths only. It may treat a few entries apart, and x[:5] may be fewer."""
        for letter, node in self._counts.items():
            yield node, letter, 2
        for node in self.recording.order:
            if node.op is INDEX and node in self.recording.forward:
                shape = self.outlines[node.inputs[0]].shape
                key = [k for k in typed_key(self.outlines[node].settings["key"], shape) if k is not None]
                for k, length in zip(key, shape):
                    ends = (
                        [abs(end) for end in (k.start, k.stop) if type(end) is int]
                        if type(k) is slice
                        else []
                    )
                    if isinstance(length, Length) and max(ends, default=0) > 1:
                        yield node, length.term, max(ends)

    def _condition(self, term: Term, value: Any) -> Term:
        if value.shape:
            same = apply("equal", term, self.constants.symbol("c", value))
            return call(OPS["all"], [same], (), axis=tuple(range(value.ndim)), keepdims=False)
        if value.dtype != bool:
            return apply("equal", term, number(value.item()))
        if value:
            return term
        opposite = _OPPOSITES.get(op_of(term))
        return apply(opposite, *term.args) if opposite else apply("logical_not", term)

    def _number_rounds(self) -> dict[Node, int]:
        counts, turns = Counter[str](), {}
        for node, name in self.recording.names.items():
            if node.inputs and name in self.recording.looped:
                turns[node] = counts[name]
                counts[name] += 1
        return turns

    def _translate(self, node: Node) -> Term:
        shape, settings, content = self.outlines[node]
        if node in self.recording.inputs:
            return symbol(self.recording.names.get(node) or self.recording.inputs[node], shape)
        if content is not None:
            return self.constants.term(node, self.recording.names.get(node, ""), self.outlines[node])
        if self.tidy and (idle := self._idle_safeguard(node)) is not None:
            self.omitted.add(node)
            return broadcast(idle, shape)
        if self._adds_contributions(node):
            return add(*self._contributions(node))
        if node not in self.recording.forward and (simpler := self._without_mask(node)) is not None:
            return broadcast(simpler, shape)
        return operation(node, [self.terms[source] for source in node.inputs], shape, settings)

    def _adds_contributions(self, node: Node) -> bool:
        return node.op is ADD and node.dtype.kind == "f" and node not in self.recording.forward

    def _contributions(self, node: Node) -> Iterator[Term]:
        """All that a chain of additions adds. Backprop meets them last first, so this order is the user's."""
        waiting = list(node.inputs)
        while waiting:
            if (source := waiting.pop()) in self._partial:
                waiting.extend(source.inputs)
            else:
                yield as_number(self.terms[source], source)

    def _idle_safeguard(self, node: Node) -> Term | None:
        """What a person would write in place of a step that only matters at a tie, a zero or a NaN."""
        recording, name = self.recording, node.op.name
        if node in recording.checks or (name == "isfinite" and node not in recording.typed):
            return truth(bool(np.any(value))) if np.any(value := evaluate(node)) == np.all(value) else None
        if node in recording.forward:
            return None
        if _is_coincidence(node) and not np.any(evaluate(node)):
            return truth(False)
        first = node.inputs[0]
        if node.op is SIDE and known(node.inputs[1]) == 0:
            source = first.inputs[0] if first.op.name == "reshape" else first
            return number(1) if source.op.name in _NEVER_NEGATIVE and np.all(evaluate(node) == 1) else None
        if name == "share_ties" and np.all(np.diff(evaluate(node.inputs[1]))):
            return self.terms[first]
        if name == "cofactors" and len(node.shape) == 2 and np.linalg.det(evaluate(first)):
            matrix = self.terms[first]
            inverse = call(OPS["inv"], [matrix], matrix.shape)
            return multiply(call(OPS["det"], [matrix], ()), arrays.transpose(inverse))
        return None

    def _without_mask(self, node: Node) -> Term | None:
        """Backprop's masks keep out NaN. Over finite numbers, one is a factor of 0 or 1, or does nothing."""
        if node.op is MASKED and np.isfinite(evaluate(kept := node.inputs[0])).all():
            return as_number(self.terms[kept], kept)
        if node.op is WHERE:
            condition, a, b = node.inputs
            if is_number(self.terms[b], 0) and a.dtype.kind == "f" and np.isfinite(evaluate(a)).all():
                return multiply(self.terms[a], gate(self.terms[condition]))
        return None

    def _with_name(self, node: Node, term: Term) -> Term:
        recording = self.recording
        variable = node if node in recording.names else recording.adjoints.get(node)
        if variable is None or not node.inputs or term.constant or core(term).head in ("symbol", "selection"):
            return term
        if variable in self._turns:  # a symbol, so that no rule mixes one round with the next
            stem = recording.names[variable]
            abbreviation = symbol(stem if variable is node else f"d_{stem}", term.shape, term)
            self.rounds[abbreviation] = self._turns[variable]
            return abbreviation
        if variable is node and not term.name and term.head != "broadcast":
            term.name = recording.names[node]
            self.named.append(term)
        return term


def _count(selection: Term) -> Term:
    return make("count", selection.args, None, ())


def _is_coincidence(condition: Node) -> bool:
    """Does it hold only where two numbers are exactly equal, or where one is NaN?"""
    if condition.op.name == "not_equal":
        return condition.inputs[0] is condition.inputs[1]
    parts = condition.inputs if condition.op.name == "bitwise_and" else [condition]
    return any(part.op.name == "equal" and part.inputs[0].dtype.kind == "f" for part in parts)
