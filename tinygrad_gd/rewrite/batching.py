"""Run a graph for many values of some of its nodes at once, stacked along a new last axis.

A Jacobian sends one unit vector after another through the same backward pass. Batched, its many products of a
matrix with a vector become one product of two matrices.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.graph import Node, Value
from ..core.op import as_node
from ..core.tensor import wrap
from ..ops.indexing import INDEX, SCATTER, pieces_of
from ..ops.joining import CONCATENATE, STACK
from ..ops.products import MATMUL
from ..ops.reductions import Reduction
from ..ops.shapes import BROADCAST, RESHAPE, TRANSPOSE


def batched(
    order: Sequence[Node], outputs: Sequence[Node], given: dict[Node, Value], size: int
) -> list[Value]:
    """Each of `outputs`, which `order` leads to, when the `given` nodes take `size` values each."""
    many = {node: wrap(as_node(values)) for node, values in given.items()}

    def widened(node: Node) -> Value:
        return many[node] if node in many else np.broadcast_to(wrap(node)[..., None], (*node.shape, size))

    for node in order:
        if node in many or many.keys().isdisjoint(node.inputs):
            continue
        op, settings, x = node.op, node.settings, many.get(node.inputs[0])
        if op.pointwise:
            operands = [
                many[n] if n in many else wrap(n)[..., None] if n.shape else wrap(n) for n in node.inputs
            ]
            result = op(*operands, **settings)
        elif isinstance(op, Reduction) or op is STACK or op is CONCATENATE:
            result = op(*map(widened, node.inputs), **settings)
        elif op is RESHAPE or op is BROADCAST:
            result = op(x, shape=(*node.shape, size))
        elif op is TRANSPOSE:
            result = op(x, axes=(*settings["axes"], len(node.shape)))
        elif op is INDEX and many.keys().isdisjoint(node.inputs[1:]):
            result = op(x, *map(wrap, node.inputs[1:]), key=(*settings["key"], range(size)))
        elif op is SCATTER:
            pieces = pieces_of(node.inputs, settings["keys"])
            operands = [x for _, values, arrays in pieces for x in (widened(values), *map(wrap, arrays))]
            keys = tuple((*key, range(size)) for key in settings["keys"])
            result = op(*operands, keys=keys, shape=(*node.shape, size))
        elif op is MATMUL and (product := _product(node, many, size)) is not None:
            result = product
        else:
            each = [[many[n][..., k] if n in many else wrap(n) for n in node.inputs] for k in range(size)]
            result = np.stack([op(*operands, **settings) for operands in each], -1)
        many[node] = result
    return [widened(node) for node in outputs]


def _product(node: Node, many: dict[Node, Value], size: int) -> Value:
    a, b = node.inputs
    if (a in many and b in many) or max(len(a.shape), len(b.shape)) > 2:
        return None
    if b in many:
        return (wrap(a) @ many[b].reshape(b.shape[0], -1)).reshape(*node.shape, size)
    return wrap(b).T @ many[a]
