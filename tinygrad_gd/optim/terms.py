"""Read a cost's graph as a sum of weighted terms. That shows a sum of squares, and data beside a penalty."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.backprop import between, fit
from ..core.graph import Node, Value, walk
from ..core.tensor import wrap
from ..derivatives import stop_gradient
from ..ops.arithmetic import ADD, DIVIDE, MULTIPLY, NEGATIVE, POSITIVE, POWER, SQRT, SQUARE, SUBTRACT
from ..ops.joining import STACK
from ..ops.landmarks import known
from ..ops.memory import COPY
from ..ops.products import MATMUL
from ..ops.reductions import MEAN, SUM, count, kept
from ..ops.shapes import RESHAPE, TRANSPOSE
from ..rewrite.stabilise import is_same


class Term(NamedTuple):
    """Σ weight · node. The weight doesn't depend on θ, and broadcasts to the node's shape."""

    weight: Value
    node: Node


def terms(cost: Node, theta: Node, gaps: bool = False) -> list[Term]:
    """The terms that add up to `cost`, constants apart.

    A root, a power or a logarithm of the whole counts as a factor: its slope here. With `gaps`, an entry
    that is skipped for being NaN, as in pandas' sums, gets the weight zero.
    """
    order = between([theta], walk([cost], theta.serial))
    live, weights, found = set(order), {cost: 1.0}, list[Term]()
    for node in reversed(order):
        if node not in weights:
            continue
        weight = weights.pop(node)
        alone = not weights and not found and not node.shape
        parts = (_outer(node, weight, live) if alone else None) or list(_parts(node, weight, live))
        if gaps and _skips_nan(node, live):
            parts = [Term(np.where(wrap(node.inputs[0]), 0.0, weight), node.inputs[2])]
        if not parts:
            found.append(Term(weight, node))
        for share, source in parts:
            if source in live:
                if source.shape != node.shape and node.op in (ADD, SUBTRACT, MULTIPLY, DIVIDE):
                    share = fit((share * np.ones(node.shape), None), source)[0]
                weights[source] = weights[source] + share if source in weights else share
    return found


def _outer(node: Node, weight: Value, live: set[Node]) -> list[Term] | None:
    if node.op is POWER and node.inputs[1] not in live:
        wraps = known(node.inputs[1]) != 2 or node.inputs[0].op is SQRT
    else:
        wraps = node.op is SQRT or node.op.name == "log" or (node.op is SQUARE and node.inputs[0].op is SQRT)
    if not wraps:
        return None
    op: Any = node.op
    slope = op.local(0, node, wrap(node), list(map(wrap, node.inputs)))
    return None if slope is None else [Term(weight * stop_gradient(slope), node.inputs[0])]


def _parts(node: Node, weight: Value, live: set[Node]) -> Iterator[Term]:
    """If `node` is linear in its inputs, the weight that each of them gets."""
    op, inputs = node.op, node.inputs
    if op in (ADD, SUBTRACT):
        yield from (Term(weight, inputs[0]), Term(weight if op is ADD else -weight, inputs[1]))
    elif op in (NEGATIVE, POSITIVE, COPY):
        yield Term(-weight if op is NEGATIVE else weight, inputs[0])
    elif op in (MULTIPLY, DIVIDE) and inputs[1] not in live:
        yield Term(op(weight, wrap(inputs[1])), inputs[0])
    elif op is MULTIPLY and inputs[0] not in live:
        yield Term(weight * wrap(inputs[0]), inputs[1])
    elif op is MATMUL and len(inputs[0].shape) == len(inputs[1].shape) == 1 and not live.issuperset(inputs):
        constant, varying = inputs if inputs[1] in live else inputs[::-1]
        yield Term(weight * wrap(constant), varying)
    elif op in (SUM, MEAN):
        shape, axis = inputs[0].shape, node.settings["axis"]
        if np.shape(weight):
            weight = np.broadcast_to(weight, node.shape).reshape(kept(shape, axis))
        yield Term(weight if op is SUM else weight / max(count(shape, axis), 1), inputs[0])
    elif not np.shape(weight) and (op in (RESHAPE, TRANSPOSE, STACK) or _is_only_entry(node)):
        yield from (Term(weight, source) for source in inputs)


def _skips_nan(node: Node, live: set[Node]) -> bool:
    """Is it np.where(np.isnan(x), 0, x)?"""
    if node.op.name != "where" or node.inputs[0].op.name != "isnan" or node.inputs[1] in live:
        return False
    return node.inputs[0].inputs[0] is node.inputs[2] and node.inputs[2].shape == node.shape


def _is_only_entry(node: Node) -> bool:
    return node.op.name == "index" and math.prod(node.inputs[0].shape) == math.prod(node.shape) == 1


def _unmoved(node: Node) -> Node:
    while node.op in (RESHAPE, TRANSPOSE, COPY) and max(node.shape, default=1) == math.prod(node.shape):
        node = node.inputs[0]
    return node


def _root(node: Node) -> Node | None:
    """r, if the node is r², r * r or r @ r."""
    if node.op is SQUARE or (node.op is POWER and known(node.inputs[1]) == 2):
        root = node.inputs[0]
        real = root.op.name == "absolute" and root.inputs[0].dtype.kind == "f"
        return root.inputs[0] if real or (root.op.name == "norm" and not root.shape) else root
    if node.op is MULTIPLY and is_same(node.inputs[0], node.inputs[1]):
        return node.inputs[0]
    if (
        node.op is MATMUL
        and math.prod(node.shape) == 1
        and is_same(_unmoved(node.inputs[0]), _unmoved(node.inputs[1]))
    ):
        return node.inputs[1]
    return None


class Squares(NamedTuple):
    """A cost that is Σ residuals², or rises with it."""

    pieces: list[Value]  # the residuals, as a vector for each term
    rows: Value  # how many residuals have a weight
    single: bool  # they all come from one expression, so none is a penalty


def squares(cost: Node, theta: Node) -> Squares | None:
    found, pieces, rows = terms(cost, theta, gaps=True), [], 0
    skips = any(node.op.name == "isnan" for node in walk([cost], theta.serial))
    for weight, node in found:
        root = _root(node)
        if node.op.name == "norm" and len(found) == 1 and not node.shape:  # the root of a sum of squares
            root, weight = node.inputs[0], weight / stop_gradient(2 * wrap(node))
        if root is None or root.dtype.kind != "f" or not np.all(weight >= 0):
            return None
        piece = np.sqrt(weight) * wrap(root)
        pieces.append(np.ravel(np.where(weight > 0, piece, 0) if skips else piece))
        rows = rows + np.sum(weight > 0) * (pieces[-1].size // max(np.size(weight), 1))
    if not pieces:
        return None
    return Squares(pieces, rows, len({(node.place, node.shape) for _, node in found}) == 1)
