"""Find which numbers in a graph are lengths of the arguments, so that a formula can say m and not 100.

J may call len(y), and the rule of a mean divides by a count: the graph holds only the numbers. So J is
recorded again on data of other lengths, and each number that moved is matched with an expression.
How many entries a mask selects is a length too, and gets a letter of its own: m_1, m_2, ….
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node, evaluate
from ..core.op import CONSTANT, LEAF
from ..ops.indexing import SCATTER
from .algebra import add, multiply, power, scale
from .notation import Notation
from .recording import Recording, is_selection
from .terms import Length, Term, exact, number, symbol

Sizes = dict[Term, int]  # the length that each letter has in one recording


class Mismatch(Exception):
    """The graphs differ in more than lengths."""


class Span(NamedTuple):
    """A range whose ends may be Lengths."""

    start: int
    stop: int
    step: int


class Outline(NamedTuple):
    """All that a node is, apart from its inputs."""

    shape: Any
    settings: Any
    content: Any  # of a constant: its kind, which is full, arange, edge, bands or array, and its numbers


def outline(node: Node) -> Outline:
    content = _content(np.asarray(evaluate(node))) if node.op in (CONSTANT, LEAF) else None
    return Outline(node.shape, _spans(node.settings), content)


def _spans(item: Any) -> Any:
    if type(item) is dict:
        return {key: _spans(part) for key, part in item.items()}
    if type(item) is range:
        return Span(item.start, item.stop, item.step)
    return tuple(map(_spans, item)) if type(item) is tuple else item


def _content(array: Any) -> tuple[Any, ...]:
    if not array.shape or (array.size and (array == array.flat[0]).all()):
        return "full", array.flat[0].item()
    if array.ndim == 1 and array.size > 1 and np.array_equal(array, np.arange(array.size)):
        return ("arange",)
    if array.ndim == 1 and array.dtype == bool and np.count_nonzero(np.diff(array)) == 1:  # a slice's mask
        return "edge", bool(array[0]), int(np.flatnonzero(np.diff(array))[0]) + 1
    if array.ndim == 2 and array.shape[0] == array.shape[1] > 1:  # eye and tri, which matrix rules use
        bands = below, on, above = array[1, 0].item(), array[0, 0].item(), array[0, 1].item()
        if set(bands) <= {0, 0.5, 1}:
            side = np.sign(np.subtract(*np.indices(array.shape)))
            if np.array_equal(array, np.array([on, below, above])[side]):
                return "bands", *bands
    return "array", hash(array.tobytes())


class General(NamedTuple):
    outlines: dict[Node, Outline]  # with a Length or a term for each number that follows a length
    counts: dict[Term, Node]  # the letter for how many entries a mask selects -> that selection


def generalise(samples: Sequence[tuple[Sizes, Recording]]) -> General:
    """The first recording, in the letters of its lengths."""
    wirings = [list(_wiring(recording)) for _, recording in samples] if samples[1:] else []
    if any(wiring != wirings[0] for wiring in wirings):
        raise Mismatch
    first = samples[0][1]
    fitter, outlines, counts = _Fitter([sizes for sizes, _ in samples]), {}, {}
    names = (name for k in itertools.count(1) if (name := f"m_{k}") not in first.names.values())
    for nodes in zip(*(recording.order for _, recording in samples)):
        if is_selection(nodes[0]) and not fitter.follows(found := [node.shape[0] for node in nodes]):
            counts[letter := symbol(next(names))] = nodes[0]
            fitter.counts.append([{letter: n} for n in found])
        outlines[nodes[0]] = fitter.fit([*map(outline, nodes)])
    for node, (shape, settings, _) in outlines.items():
        if any(isinstance(n, Length) and n <= 1 for n in shape):  # it would be taken for broadcasting
            raise Mismatch
        if node.op is SCATTER and shape and isinstance(shape[0], Length):
            keys = settings["keys"]
            alone = node in first.gradients and all(type(key[0]) is int for key in keys)
            if alone or _lists_all(keys, shape[0]):
                raise Mismatch  # J reads θ[0] and θ[1]: a longer θ works, but is not what is meant
    return General(outlines, counts)


def _lists_all(keys: Sequence[Any], length: int) -> bool:
    spans = [(k, k + 1, 1) if type(k) is int else k for k, *_ in keys if type(k) in (int, Span)]
    return len({i for span in spans if Length not in map(type, span) for i in range(*span)}) == length


def _wiring(recording: Recording) -> Iterator[Any]:
    position = {node: k for k, node in enumerate(recording.order)}
    for node in recording.order:
        yield node.op, [position[source] for source in node.inputs], recording.inputs.get(node)
    yield [position[node] for node in recording.gradients]
    yield [(position[node], np.asarray(value).tobytes()) for node, value in recording.guards]


class _Fitter:
    """Given what one thing is in each recording, says what it is in general."""

    def __init__(self, sizes: list[Sizes]) -> None:
        self.sizes = sizes
        self.counts: list[list[Sizes]] = []  # for each mask, its letter's length in each recording

    def fit(self, items: list[Any]) -> Any:
        first = items[0]
        if all(item == first or repr(item) == repr(first) for item in items[1:]):  # NaN != NaN
            return first
        if any(type(item) is not type(first) for item in items):
            raise Mismatch
        if type(first) is dict:
            return dict(zip(first, self.fit([tuple(item.values()) for item in items])))
        if isinstance(first, tuple) and len(set(map(len, items))) == 1:
            if first[0] == "full" and all(type(item[-1]) in (int, float) for item in items):
                return "full", self._expression([item[-1] for item in items])
            parts = [self.fit(list(column)) for column in zip(*items)]
            return tuple(parts) if type(first) is tuple else type(first)(*parts)
        if type(first) is not int:
            raise Mismatch
        length = Length(first)
        length.term = self._expression(items)
        length.text = Notation().inline(length.term)
        if set(length.text) & set("/.") or "sqrt" in length.text:
            raise Mismatch
        return length

    def follows(self, lengths: list[int]) -> bool:
        try:
            self.fit(lengths)
        except Mismatch:
            return False
        return True

    def _expression(self, values: list[float]) -> Term:
        """c m^a n^b, or c + a m + b n, or the reciprocal of that: whichever gives all the values."""
        if not all(map(math.isfinite, values)):
            raise Mismatch
        if all(values) and (found := _monomial(values, self.sizes)):
            return found
        for sizes in [self.sizes, *self.counts]:  # we don't choose the counts, so they can confirm less
            if found := _linear(values, sizes):
                return found
            if all(values) and (found := _linear([1 / value for value in values], sizes)):
                return power(found, -1)
        raise Mismatch


def _moves(values: list[float], sizes: list[Sizes]) -> Iterator[tuple[Term, int, int, float]]:
    """Each letter, its length in the first sample and in one where it alone differs, and the value there."""
    for letter, n in sizes[0].items():
        k = next(k for k, other in enumerate(sizes) if other[letter] != n)
        yield letter, n, sizes[k][letter], values[k]


def _monomial(values: list[float], sizes: list[Sizes]) -> Term | None:
    exponents = {
        letter: round(2 * math.log(abs(value / values[0])) / math.log(other / n)) / 2
        for letter, n, other, value in _moves(values, sizes)
    }
    if max(map(abs, exponents.values())) > 4:
        return None
    rest = [value / math.prod(own[k] ** p for k, p in exponents.items()) for value, own in zip(values, sizes)]
    powers = (power(letter, exact(p)) for letter, p in exponents.items())
    return multiply(number(_rounded(rest[0])), *powers) if _agree(rest) else None


def _linear(values: list[float], sizes: list[Sizes]) -> Term | None:
    slopes = {k: round((value - values[0]) / (other - n)) for k, n, other, value in _moves(values, sizes)}
    rest = [value - sum(a * own[k] for k, a in slopes.items()) for value, own in zip(values, sizes)]
    if max(abs(value - round(rest[0])) for value in rest) > 1e-13 * max(map(abs, values)):
        return None
    return add(*(scale(a, letter) for letter, a in slopes.items()), number(round(rest[0])))


def _agree(values: list[float]) -> bool:
    return all(math.isclose(value, values[0], rel_tol=1e-14) for value in values)


def _rounded(value: float) -> float:
    """Without the rounding error of dividing by a length."""
    short = float(f"{value:.12g}")
    return short if math.isclose(short, value, rel_tol=1e-15) else value
