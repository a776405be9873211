"""Ties that the graph can't show, since Python's `if`, or a mask such as `t[t > 0]`, computed only one side.

The function is run again on either side of θ. If the pieces that it takes there meet at θ, they share the
gradient, as the branches of a `where` do. At a jump or a pole, the branch that was taken keeps it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..capture.calls import Argnums, Call, call, positions
from ..capture.nests import unflatten
from ..core.backprop import between
from ..core.graph import Node, Value, evaluate, walk
from ..core.op import as_node
from ..core.tensor import wrap
from ..core.trace import current
from ..ops.logic import EQUALITY, ORDER, comparisons
from ..rewrite import nudges, ties
from ..rewrite.patches import with_limit
from .tape import Tape

Reader = Callable[[Any], list[Node]]  # a function's result -> the nodes to differentiate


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
    budget, left = 10 * (room - root.room) + 10_000, root.room
    graph, broken = _broken_ties(made, root.decisions[start:], outputs)
    if graph is None:
        return made, outputs

    def at(point: list[Value]) -> tuple[Call, list[Node]]:
        theta = unflatten(made.structure, point)
        moved = dict(zip(positions(argnums, len(args)), theta if isinstance(argnums, Iterable) else [theta]))
        root.room = budget  # `while t != 0` may never end over there
        again = call(function, [moved.get(k, arg) for k, arg in enumerate(args)], kwargs, argnums)
        root.room = left
        return again, read(again.result)

    with contextlib.suppress(Exception):  # the function may well refuse the other side
        outputs = _shared(made, outputs, graph, at, any(test.op.name in EQUALITY for test in broken))
    root.escape, root.room, root.place = None, left, None
    del root.decisions[start:]
    return made, outputs


def _broken_ties(
    made: Call, decisions: list[Node], outputs: list[Node]
) -> tuple[nudges.Neighbourhood | None, list[Node]]:
    """The comparisons that tie, and would not if θ moved. A graph that runs again keeps a guard on both."""
    since, guarded = made.trace.serial, made.trace.root.guards is not None

    def is_tied(test: Node, read: Callable[[Node], Value]) -> Value:
        return read(test.inputs[0]) == read(test.inputs[1])

    def any_of(flags: Iterable[Value]) -> bool:
        return bool(functools.reduce(np.logical_or, (x.any() if np.ndim(x) else x for x in flags), False))

    found = dict.fromkeys(test for node in decisions for test in comparisons(node, ORDER + EQUALITY))
    tests = [test for test in found if any(n.trace and n.trace.serial >= since for n in test.inputs)]
    if not any_of(is_tied(test, wrap if guarded else evaluate) for test in tests):
        return None, []
    order = walk([*tests, *outputs], since)
    graph = nudges.Neighbourhood(made.variables, order, set(between(made.variables, order)))
    tests = [test for test in tests if any_of([is_tied(test, wrap)])]
    beside = functools.partial(graph.nudged, way=1)
    broken = [test for test in tests if any_of([is_tied(test, wrap) & ~is_tied(test, beside)])]
    return graph if broken else None, broken


def _shared(
    made: Call,
    outputs: list[Node],
    graph: nudges.Neighbourhood,
    at: Callable[[list[Value]], tuple[Call, list[Node]]],
    on_equality: bool,
) -> list[Node]:
    runs = {way: at(nudges.nudged(made.variables, way)) for way in (1, -1)}
    pieces = [ties.piece(ends, run.variables, made.variables, way) for way, (run, ends) in runs.items()]
    if all(
        _meets(*nodes)
        for piece, (_, ends) in zip(pieces, runs.values())
        for nodes in zip(outputs, piece, ends, strict=True)
    ):
        means = [as_node((wrap(ahead) + wrap(behind)) / 2) for ahead, behind in zip(*pieces)]
        return means if _has_finite_slope(made, means) else outputs
    if not on_equality:
        return outputs

    # `if t == 0` may patch a 0/0.
    shifted = functools.cache(lambda h: at(nudges.shifted(made.variables, h))[1])

    def mended(k: int, node: Node) -> Node:
        rise, undefined = graph.nudged(node, 1) - graph.nudged(node, -1), np.isnan(wrap(pieces[0][k]))
        sides = (lambda way: wrap(runs[way][1][k])), (lambda h: wrap(shifted(h)[k]))
        return as_node(with_limit(wrap(node), undefined, rise, *sides))

    return [mended(k, node) for k, node in enumerate(outputs)]


def _meets(typed: Node, piece: Node, beside: Node) -> bool:
    """Has the piece, taken back to θ, the value that the function gave there?"""
    if typed.shape != piece.shape:
        return False
    value, other = wrap(typed), wrap(piece)
    rounding = np.finfo(typed.dtype).eps ** 0.75 * np.abs(value) + 1e-4 * np.abs(wrap(beside) - other)
    return bool(np.all(np.abs(other - value) <= rounding))


def _has_finite_slope(made: Call, outputs: list[Node]) -> bool:
    tape = Tape(made, outputs)
    seeds = {node: (np.ones(node.shape, node.dtype)[()], None) for node in tape.outputs}
    return all(np.all(np.isfinite(x)) for x in tape.pull(dict(seeds), made.trace.root.guards is not None))
