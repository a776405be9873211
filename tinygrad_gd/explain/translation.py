"""From a recorded graph to terms, in the user's names and without the safeguards that did not act."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, evaluate
from ..core.op import MASKED, OPS
from ..ops.arithmetic import ADD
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
    power,
    scale,
    truth,
)
from .lengths import Outline
from .operations import as_number, operation
from .recording import Recording
from .terms import Length, Term, make, number, op_of, symbol

_OPPOSITES = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}
_NEVER_NEGATIVE = {"norm", "std", "hypot", "sqrt"}
_SHAPED_BY_SHAPES = {"argmax", "argmin", "argsort", "searchsorted", "digitize", "isclose", "isin", "round"}


class Translation:
    """The terms of a recording, and what its symbols stand for.

    Library functions check their domains, and rules dodge 0 / 0. A `tidy` translation leaves out those of
    these safeguards that did not act, as a person would, and lists them in `omitted`.
    """

    def __init__(self, recording: Recording, outlines: dict[Node, Outline], tidy: bool) -> None:
        self.recording, self.outlines, self.tidy = recording, outlines, tidy
        self.omitted: set[Node] = set()
        self.terms: dict[Node, Term] = {}
        self.named: list[Term] = []  # the user's variables
        self.rounds: dict[Term, int] = {}  # a symbol for one round's value in a loop -> which round
        self.constants: dict[Term, Any] = {}
        self._symbols: dict[Any, Term] = {}
        self._counts = Counter[str]()
        uses = Counter(source for node in recording.order for source in node.inputs)
        uses.update(
            [
                *recording.gradients,
                *recording.names,
                *recording.adjoints,
                *(node for node, _ in recording.guards),
            ]
        )
        sums = [node for node in recording.order if node.op is ADD and node.dtype.kind == "f"]
        sums = [node for node in sums if node not in recording.forward]
        self._partial = {s for node in sums for s in node.inputs if uses[s] == 1}.intersection(sums)
        self._turns = self._number_rounds()
        for node in recording.order:
            if node not in self._partial:
                self.terms[node] = self._with_name(node, self._translate(node))

    def conditions(self) -> list[Term]:
        """What must be true of the arguments for the graph to be the one that was recorded."""
        guards = [(node, value) for node, value in self.recording.guards if not _is_size_of_result(node)]
        found = [self._condition(self.terms[node], np.asarray(value)) for node, value in guards]
        for node in self.recording.order:  # how many entries np.nonzero finds may have gone into a mean
            name = getattr(node.settings.get("function"), "__name__", "")
            if node.op is OPAQUE and node.shape and name not in _SHAPED_BY_SHAPES:
                found.append(make("shaped", [self.terms[node]], self.outlines[node].shape, ()))
        return [term for term in dict.fromkeys(found) if not term.constant]

    def _condition(self, term: Term, value: Any) -> Term:
        if value.shape:
            same = apply("equal", term, self._symbol("c", value))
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
            return self._constant(node, shape, content)
        if self.tidy and (idle := self._idle_safeguard(node)) is not None:
            self.omitted.add(node)
            return broadcast(idle, shape)
        if node not in self.recording.forward:
            if node.op is ADD and node.dtype.kind == "f":
                return add(*self._contributions(node))
            if (simpler := self._without_mask(node)) is not None:
                return broadcast(simpler, shape)
        return operation(node, [self.terms[source] for source in node.inputs], shape, settings)

    def _contributions(self, node: Node) -> Iterator[Term]:
        """All that a chain of additions adds. Backprop meets them last first, so this order is the user's."""
        waiting = list(node.inputs)
        while waiting:
            if (source := waiting.pop()) in self._partial:
                waiting.extend(source.inputs)
            else:
                yield as_number(self.terms[source], source)

    def _idle_safeguard(self, node: Node) -> Term | None:
        from_rule = node not in self.recording.forward
        if node in self.recording.checks or (from_rule and _is_coincidence(node)):
            value = evaluate(node)
            settled = not np.any(value) or (node in self.recording.checks and np.all(value))
            return truth(bool(np.any(value))) if settled else None
        if from_rule and node.op is SIDE and known(node.inputs[1]) == 0:
            source = node.inputs[0]
            source = source.inputs[0] if source.op.name == "reshape" else source
            return number(1) if source.op.name in _NEVER_NEGATIVE and np.all(evaluate(node) == 1) else None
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
        if variable is None or not node.inputs or term.constant or core(term).head == "symbol":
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

    def _constant(self, node: Node, shape: Shape, content: tuple[Any, ...]) -> Term:
        name, value = self.recording.names.get(node, ""), evaluate(node)
        if content[0] == "full" and not (name.isidentifier() and shape and not any(map(_is_length, shape))):
            return broadcast(self._scalar(content[1], name if not shape else ""), shape)
        if (content[0] in ("arange", "eye") and node.dtype != bool) and (
            not name.isidentifier() or any(map(_is_length, shape))
        ):
            return make(content[0], (), None, shape)
        if name.endswith(".T") and len(shape) == 2:
            return arrays.transpose(self._symbol(name.removesuffix(".T"), value.T))
        return self._symbol(name or "c", value)

    def _scalar(self, value: Any, name: str) -> Term:
        if isinstance(value, Term):
            return value
        if isinstance(value, bool):
            return truth(value)
        if "[" in name and isinstance(value, float):  # an entry of captured data, read in a loop perhaps
            return self._symbol(name, value, indexed=True)
        if isinstance(value, complex) or not value or not (found := _monomial(name)):
            return number(value)
        coefficient, letter, p = found
        own = float(f"{(value / coefficient) ** p:.15g}")
        own = own if name != letter else value
        return scale(coefficient, power(self._symbol(letter, int(own) if own % 1 == 0 else own), p))

    def _symbol(self, name: str, value: Any, indexed: bool = False) -> Term:
        array = np.asarray(value)
        key = name, array.shape, array.dtype, array.tobytes(), indexed and self._counts[name]
        if key not in self._symbols:
            found = self._symbols[key] = symbol(name, array.shape)
            self.constants[found] = value
            if indexed:
                self.rounds[found] = self._counts[name]
                self._counts[name] += 1
        return self._symbols[key]


def _is_length(n: int) -> bool:
    return isinstance(n, Length)


def _is_size_of_result(node: Node) -> bool:
    """The size of what np.nonzero or np.argsort gave, which the conditions on shapes cover."""
    return node.settings.get("function") is np.size and node.inputs[0].op is OPAQUE


def _is_coincidence(condition: Node) -> bool:
    """Does it hold only where two numbers are exactly equal?"""
    parts = condition.inputs if condition.op.name == "bitwise_and" else [condition]
    return any(part.op.name == "equal" and part.inputs[0].dtype.kind == "f" for part in parts)


def _monomial(text: str) -> tuple[float, str, int] | None:
    """Python has worked out `lam / 2` before we see it. This reads its text as (1/2, "lam", 1)."""

    def read(item: ast.expr) -> tuple[float, list[tuple[str, int]]]:
        match item:
            case ast.Name(name):
                return 1, [(name, 1)]
            case ast.Attribute():
                return 1, [(ast.unparse(item), 1)]
            case ast.Constant(int() | float() as value) if value:
                return value, []
            case ast.UnaryOp(ast.USub(), operand):
                coefficient, letters = read(operand)
                return -coefficient, letters
            case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
                (a, first), (b, second) = read(left), read(right)
                p = 1 if isinstance(op, ast.Mult) else -1
                return a * b**p, first + [(name, own * p) for name, own in second]
        raise SyntaxError

    try:
        coefficient, letters = read(ast.parse(text, mode="eval").body)
    except SyntaxError:
        return None
    return (coefficient, *letters[0]) if len(letters) == 1 and "np." not in text else None
