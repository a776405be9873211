"""Pull late factors out of sums: Σ c·aᵢ = c·Σ aᵢ.

The gradient of a function of sums, such as RMSE, is scaled by a number that is known only after a pass over
the data. Moved to the outside, it lets the cost and the gradient share that pass.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.graph import Node, walk
from ..core.op import MASKED, as_node
from ..ops.arithmetic import ADD, DIVIDE, MULTIPLY, NEGATIVE, SUBTRACT
from ..ops.indexing import INDEX, SCATTER
from ..ops.landmarks import known
from ..ops.products import MATMUL
from ..ops.reductions import SUM, Reduction
from ..ops.selection import WHERE
from ..ops.shapes import BROADCAST, RESHAPE, TRANSPOSE

if TYPE_CHECKING:
    from .simplify import Simplifier

MANY = 64  # a sum of fewer entries is no pass worth saving
MOST_TERMS = 3
Terms = list[tuple[Node | None, Node]]  # Σ factor · array; a factor of None is 1


def hoist_factors(outputs: Sequence[Node], builder: Simplifier) -> list[Node]:
    order = walk(outputs)
    if not any(map(_is_pass, order)):
        return list(outputs)
    new: dict[Node, Node] = {}
    passes: dict[Node, int] = {}  # how many passes must be over before the node is known
    terms: dict[Node, Terms] = {}
    for old in order:
        builder.place = old.place
        inputs = [new[n] for n in old.inputs]
        node = (
            old
            if inputs == list(old.inputs)
            else builder.make(old.op, inputs, old.settings, old.shape, old.dtype)
        )
        passes[old] = max([passes[n] for n in old.inputs], default=0) + _is_pass(old)
        found = _split(old, inputs, terms, passes, builder) if old.dtype.kind == "f" else None
        if found and (_is_pass(old) or old.op is SCATTER):
            scaled = [part if c is None else builder.apply(MULTIPLY, c, part) for c, part in found]
            total = functools.reduce(lambda a, b: builder.apply(ADD, a, b), scaled)
            node = builder.fitted(total, old.shape, old.dtype)
        if found and len(found) <= MOST_TERMS and math.prod(old.shape) >= MANY:
            terms[old] = found
        new[old] = node
    return [new[node] for node in outputs]


def _is_pass(node: Node) -> bool:
    if isinstance(node.op, Reduction):
        return math.prod(node.inputs[0].shape) >= MANY * math.prod(node.shape)
    return node.op is MATMUL and node.inputs[0].shape[-1] >= MANY


def _split(
    old: Node, inputs: list[Node], terms: dict[Node, Terms], passes: dict[Node, int], builder: Simplifier
) -> Terms | None:
    """`old` as a sum of arrays with late factors, if it is linear in something that has one."""
    op, sources = old.op, old.inputs
    if op in (MULTIPLY, DIVIDE) and math.prod(old.shape) >= MANY:
        for i in (0, 1) if op is MULTIPLY else (1,):
            if (
                not sources[i].shape
                and passes[sources[i]] > passes[sources[1 - i]]
                and sources[1 - i] not in terms
            ):
                factor = (
                    inputs[i]
                    if op is MULTIPLY
                    else builder.apply(op, builder.constant(as_node(1)), inputs[i])
                )
                return [(factor, builder.fitted(inputs[1 - i], old.shape, old.dtype))]
    late = [i for i, source in enumerate(sources) if source in terms]
    if not late:
        return None
    if op in (ADD, SUBTRACT):
        merged: dict[Node | None, Node] = {}
        for i, source in enumerate(sources):
            for c, part in terms.get(source) or [(None, inputs[i])]:
                part = builder.apply(NEGATIVE, part) if op is SUBTRACT and i else part
                part = builder.apply(ADD, merged[c], part) if c in merged else part
                merged[c] = builder.fitted(part, old.shape, old.dtype)
        return list(merged.items())
    i = late[0]
    linear = (
        op in (MULTIPLY, MATMUL, NEGATIVE, SUM, RESHAPE, TRANSPOSE, BROADCAST, INDEX)
        or (op in (DIVIDE, MASKED) and i == 0)
        or (op is WHERE and i == 1 and known(sources[2]) == 0)
        or (op is SCATTER and len(old.settings["keys"]) == 1)
    )
    if not linear or len(late) > 1:
        return None
    return [
        (factor, builder.make(op, [*inputs[:i], part, *inputs[i + 1 :]], old.settings, old.shape, old.dtype))
        for factor, part in terms[sources[i]]
    ]
