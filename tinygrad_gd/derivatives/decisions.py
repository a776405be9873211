"""Ties that the graph can't show, since an `if`, a mask as in `t[t > 0]` or an `argmax` chose only one side.

The function is run again on either side of θ. If the pieces that it takes there meet at θ, they share the
gradient, as the branches of a `where` do. At a jump or a pole, the branch that was taken keeps it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..capture.calls import Argnums, Call, call, positions
from ..capture.nests import unflatten
from ..capture.reach import Snapshot
from ..core.backprop import between
from ..core.graph import Node, Value, evaluate, walk
from ..core.op import as_node
from ..core.tensor import wrap
from ..core.trace import current
from ..errors import span_of
from ..ops.logic import EQUALITY, ORDER, comparisons
from ..ops.positions import comparisons_behind, has_tie, is_position
from ..rewrite import nudges, ties
from ..rewrite.patches import with_limit
from .tape import Tape

MOST_TIES = 16  # that are tried one by one, at two runs each
Reader = Callable[[Any], list[Node]]  # a function's result -> the nodes to differentiate


class Tie(NamedTuple):
    spans: set[Any]  # the expressions that test it, as `z > 0` does twice in `z[z > 0] * w[z > 0]`
    on_equality: bool


def traced(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Any, argnums: Argnums, read: Reader
) -> tuple[Call, list[Node]]:
    """One call of `function`, and its outputs in a form whose gradient is right at a tie."""
    root = current.get().root  # type: ignore[union-attr]
    start, room = len(root.decisions), root.room
    made = call(function, args, kwargs, argnums)
    outputs = read(made.result)
    if len(root.decisions) == start or root.unread:
        return made, outputs
    decisions = root.decisions[start:]
    tied = _broken_ties(made, _suspects(made, outputs, decisions))
    if not tied or (state := Snapshot(function, args, kwargs)).has_iterators:
        return made, outputs
    budget, left = 10 * (room - root.room) + 10_000, root.room

    def run(way: int, kept: set[Any]) -> tuple[Call, list[Node]]:
        theta = unflatten(made.structure, nudges.nudged(made.variables, way))
        moved = dict(zip(positions(argnums, len(args)), theta if isinstance(argnums, Iterable) else [theta]))
        root.room = budget  # `while t != 0` may never end over there
        root.answers = {span: iter([n for n in decisions if span_of(n.place) == span]) for span in kept}
        again = call(function, [moved.get(k, arg) for k, arg in enumerate(args)], kwargs, argnums)
        root.room = left
        return again, read(again.result)

    def sharing(chosen: list[Tie]) -> list[Node] | None:
        """The outputs if these ties share, while the others keep the branch taken."""
        answers, kept = root.answers, {span for tie in tied if tie not in chosen for span in tie.spans}
        try:
            may_patch = any(tie.on_equality for tie in chosen)
            return _shared(made, outputs, functools.partial(run, kept=kept), may_patch)
        except (Exception, SystemExit):  # the function may well refuse the other side
            return None
        finally:
            root.escape, root.room, root.place, root.answers = None, left, None, answers

    shared = sharing(tied)
    if shared is None and 1 < len(tied) <= MOST_TIES:  # a guard or a jump must not spoil the other ties
        sound = [tie for tie in tied if sharing([tie])]
        shared = sharing(sound) if sound else None
    del root.decisions[start:]
    is_repeatable = state.only_logged() and not state.drew_random()
    return made, shared if shared and is_repeatable else outputs


def _suspects(made: Call, outputs: list[Node], decisions: list[Node]) -> list[Node]:
    """The conditions, and the positions that tie and go further than a figure to report, like an accuracy."""
    root, conditions = made.trace.root, [node for node in decisions if not is_position(node)]
    if len(conditions) == len(decisions):
        return decisions
    used = set(walk([*outputs, *conditions, *root.numbers_read], made.trace.serial))
    read = evaluate if root.guards is None else wrap
    return [node for node in decisions if not is_position(node) or (node in used and has_tie(node, read))]


def _broken_ties(made: Call, decisions: list[Node]) -> list[Tie]:
    """The comparisons that tie, and would not if θ moved. A graph that runs again keeps a guard on both."""
    since, guarded = made.trace.serial, made.trace.root.guards is not None

    def is_tied(test: Node, read: Callable[[Node], Value]) -> Value:
        return read(test.inputs[0]) == read(test.inputs[1])

    def any_of(flags: Iterable[Value]) -> bool:
        return bool(functools.reduce(np.logical_or, (x.any() if np.ndim(x) else x for x in flags), False))

    found = [(node.place, test) for node in dict.fromkeys(decisions) for test in _tests(node)]
    tests = [*{test: 0 for _, test in found if any(n.trace and n.trace.serial >= since for n in test.inputs)}]
    if not any_of(is_tied(test, wrap if guarded else evaluate) for test in tests):
        return []
    beside = functools.partial(_neighbourhood(made, tests).nudged, way=1)
    tests = [test for test in tests if any_of([is_tied(test, wrap)])]
    broken = {test for test in tests if any_of([is_tied(test, wrap) & ~is_tied(test, beside)])}
    # A nudge opens one tie by the same gap, wherever it is tested.
    gaps, is_equality = dict[Any, float](), dict[Any, bool]()
    for place, test in found:
        if test in broken:
            span, (a, b) = span_of(place), (evaluate(beside(n).node) for n in test.inputs)
            gap = np.max(np.abs(a - b), where=is_tied(test, evaluate), initial=0)
            gaps[span] = max(gaps.get(span, 0), gap)
            is_equality[span] = is_equality.get(span) or test.op.name in EQUALITY
    groups = [{span for span in gaps if gaps[span] == gap} for gap in dict.fromkeys(gaps.values())]
    return [Tie(spans, any(map(is_equality.get, spans))) for spans in groups]


def _tests(condition: Node) -> list[Node]:
    if is_position(condition):
        return comparisons_behind(condition)
    if condition.op.name in ("any", "all"):  # the parts of `if np.any(t > 0)` are its entries
        (condition,) = condition.inputs
        while condition.op.name == "astype":
            (condition,) = condition.inputs
        condition = condition if condition.dtype == bool else as_node(wrap(condition) != 0)
    return comparisons(condition, ORDER + EQUALITY)


def _neighbourhood(made: Call, nodes: list[Node]) -> nudges.Neighbourhood:
    order = walk(nodes, made.trace.serial)
    return nudges.Neighbourhood(made.variables, order, set(between(made.variables, order)))


def _shared(
    made: Call, outputs: list[Node], run: Callable[[int], tuple[Call, list[Node]]], may_patch: bool
) -> list[Node] | None:
    """The mean of the pieces on the two sides, if both meet the outputs at θ with a finite slope."""
    sides = []
    for way in 1, -1:
        again, ends = run(way)
        if not may_patch and any(not end.shape and np.isinf(wrap(end)) for end in ends):  # a guard
            return None
        side = []
        for typed, piece, end in zip(outputs, ties.piece(ends, again.variables, made.variables, way), ends):
            if typed.shape != piece.shape:
                return None
            value, meets = wrap(piece), _meets(typed, piece, end)
            if may_patch and not (np.all(meets) and _has_finite_slope(made, [piece])):  # `if t == 0` at a 0/0
                graph, everywhere = _neighbourhood(made, [typed, piece]), np.ones(typed.shape, bool)
                value, meets = with_limit(graph, wrap(typed), everywhere, typed, piece)
            if not np.all(meets):
                return None
            side.append(value)
        sides.append(side)
    means = [as_node((ahead + behind) / 2) for ahead, behind in zip(*sides, strict=True)]
    return means if len(means) == len(outputs) and _has_finite_slope(made, means) else None


def _meets(typed: Node, piece: Node, beside: Node) -> Value:
    """Has the piece, taken back to θ, the value that the function gave there?"""
    value, other = wrap(typed), wrap(piece)
    step = np.fmax(np.abs(wrap(beside) - other), 0)  # NaN if it took another parameter out of its domain
    rounding = 8 * np.finfo(typed.dtype).eps * np.abs(value) + 1e-4 * step
    return (np.abs(other - value) <= rounding) & np.isfinite(rounding)


def _has_finite_slope(made: Call, outputs: list[Node]) -> bool:
    tape = Tape(made, outputs)
    seeds = {node: (np.ones(node.shape, node.dtype)[()], None) for node in tape.outputs}
    return all(np.all(np.isfinite(x)) for x in tape.pull(dict(seeds), made.trace.root.guards is not None))
