"""Pass 1: decide which nodes NumPy computes, and which are stored. All others are fused into their users."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..core.graph import Node
from ..core.op import CONSTANT, PYTHON_DTYPES, Op
from ..ops.arithmetic import ASTYPE, DIVIDE, SQRT
from ..ops.indexing import ARRAY, INDEX, SCATTER
from ..ops.joining import CONCATENATE, STACK
from ..ops.memory import long_axes
from ..ops.products import MATMUL
from ..ops.reductions import MAX, MIN, SUM, count
from ..ops.selection import WHERE
from ..ops.shapes import BROADCAST, RESHAPE, TRANSPOSE
from .builder import Builder, Unsupported

VIEWS = (RESHAPE, TRANSPOSE, BROADCAST, INDEX)
COMBINE: dict[Op, str] = {SUM: "add", MAX: "max", MIN: "min"}
NATIVE_DTYPES = frozenset(map(np.dtype, ["f8", "f4", "?", "i8", "i4", "i2", "i1", "u4", "u2", "u1"]))
UNROLLED = 4  # a reduction over this few entries is written out
CALL = 20  # the cost of a library call, where an addition costs 1
CHEAP = 6  # up to this cost, computing a value again beats storing it
DEEPEST = 40


def operand_dtypes(node: Node) -> list[np.dtype[Any]]:
    """The dtypes that the inputs of an element-wise node are converted to."""
    if node.op is WHERE:
        return [np.dtype(bool), node.dtype, node.dtype]
    if node.dtype != np.bool_ or node.op is ASTYPE:
        return [node.dtype] * len(node.inputs)
    common = np.result_type(*[n.value if type(n.value) in PYTHON_DTYPES else n.dtype for n in node.inputs])
    return [np.dtype(np.int64) if common.kind in "iu" else common] * len(node.inputs)


@functools.cache
def native_cost(op: Op, *dtypes: np.dtype[Any]) -> int | None:
    """Found by trying the op's native form. None if it has none for these dtypes."""
    if op.native is None:
        return None
    code = Builder()
    try:
        op.native(code, *[code.literal(0, dtype) for dtype in dtypes])
    except Unsupported:
        return None
    return CALL if code.symbols else CHEAP + 1 if op in (DIVIDE, SQRT) else 1


def regroups(node: Node) -> bool:
    """Is this a reshape that does more than add or drop axes of length 1?"""
    return node.op is RESHAPE and long_axes(node.shape) != long_axes(node.inputs[0].shape)


def is_padding(node: Node) -> bool:
    """Is this a scatter of one plain block, which can be read in place?"""
    key = node.settings["keys"][0]
    return ARRAY not in key and all(k.step == 1 for k in key if type(k) is range)


def summed(node: Node) -> int:
    """How many terms go into each entry."""
    if node.op is MATMUL:
        return node.inputs[0].shape[-1]
    return count(node.inputs[0].shape, node.settings["axis"]) if node.op in COMBINE else 1


def _is_native(node: Node, strided: Collection[Node]) -> bool:
    if any(n.dtype not in NATIVE_DTYPES or 0 in n.shape for n in (node, *node.inputs)):
        return False
    if node.op is MATMUL:  # large products go to BLAS
        a, b = (n.shape for n in node.inputs)
        sizes = sorted([a[-2] if len(a) > 1 else 1, a[-1], b[-1] if len(b) > 1 else 1])
        return node.dtype.kind == "f" and (sizes[0] < 32 or sizes[0] * sizes[1] <= 8192)
    if node.op is SCATTER:
        return len(node.settings["keys"]) == 1
    if node.op in VIEWS:
        return not (regroups(node) and node.inputs[0] in strided)
    return (
        node.op in (*COMBINE, STACK, CONCATENATE) or native_cost(node.op, *operand_dtypes(node)) is not None
    )


def _own_cost(node: Node) -> int:
    if node.op in VIEWS:
        return 0
    return 1 if node.op.native is None else native_cost(node.op, *operand_dtypes(node)) or 0


def plan(
    order: Sequence[Node], outputs: Sequence[Node], strided: Collection[Node]
) -> tuple[set[Node], set[Node]]:
    """The nodes that NumPy computes, and those that native code stores. `strided` are not in C order."""
    host = {node for node in order if node.inputs and not _is_native(node, strided)}
    stored = set(outputs)
    uses, spread = Counter[Node](), set[Node]()
    for node in reversed(order):
        size = math.prod(node.shape) * summed(node)
        for source in node.inputs:
            if node in host:  # NumPy takes its own views
                while source.op in VIEWS and len(source.inputs) == 1 and source not in host:
                    source = source.inputs[0]
            if node in host or regroups(node):
                stored.add(source)
            uses[source] += uses[node] if node.op in VIEWS and node not in stored else 1
            joins = node.op in (STACK, CONCATENATE, SCATTER)
            if (size > math.prod(source.shape) and not joins) or (node.op in VIEWS and node in spread):
                spread.add(source)  # each of its entries is read several times
    cost, depth = Counter[Node](), Counter[Node]()
    for node in order:
        if node in host or not node.inputs:
            continue
        total = summed(node) * (_own_cost(node) + sum(cost[n] for n in node.inputs))
        deep = 1 + max(depth[n] for n in node.inputs)
        worth_it = (
            (node in spread and (total > 1 or node.op is not ASTYPE))
            or (uses[node] > 1 and total > CHEAP)
            or (not node.shape and uses[node] > 1)
        )
        loops = (
            summed(node) > UNROLLED
            or node.op in (STACK, CONCATENATE)
            or (node.op is SCATTER and not is_padding(node))
        )
        if node in stored or loops or deep > DEEPEST or (worth_it and node.op not in VIEWS):
            stored.add(node)
        else:
            cost[node], depth[node] = total, deep
    return host, {node for node in stored - host if node.op is not CONSTANT and node.inputs}
