"""Pass 4: choose each pass's tile, each nest's vector axis and unrolling, and each buffer's strides."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..core.graph import Shape
from ..core.op import Op
from .schedule import Nest, Pass, Sizes
from .statements import Axis, Buffer, Expression, Runtime, axes_in, expressions_in, times
from .storage import CALL, native_cost

TILE_BYTES = 24_000  # a tile's data should stay in the first-level cache
TYPICAL = 256  # stands for extents that are not fixed, so that they don't sway the code
ACCUMULATORS = 12  # vector registers that sums may take
LONGEST_BODY = 64


def vectorise(passes: Sequence[Pass], sizes: Sizes, vector_bytes: int) -> None:
    for run in passes:
        if run.rows:
            run.tile = _tile(run, sizes)
        for nest in run.nests:
            _choose(nest, sizes, vector_bytes)
            for statement in nest.statements:
                buffer = statement.buffer
                if buffer.strides is None:
                    along = [
                        k
                        for k, term in enumerate(statement.target.index)
                        if nest.vector == term[2] is not None
                    ]
                    _lay_out(buffer, None if buffer.in_c_order or not along else along[0], run.tile, sizes)


def c_strides(shape: Sequence[int], itemsize: int) -> Shape:
    strides = []
    for n in reversed(shape):
        strides.append(itemsize)
        itemsize = times(itemsize, n)
    return tuple(reversed(strides))


def strides_of(access: Expression, sizes: Sizes) -> Shape:
    buffer = access.buffer
    if access.shape == buffer.shape and buffer.strides is not None:
        strides: Shape = buffer.strides
        return strides
    return c_strides([sizes(n) for n in access.shape], buffer.dtype.itemsize)


def is_contiguous(access: Expression, axis: Axis, sizes: Sizes) -> bool:
    """Are neighbours along `axis` neighbours in memory?"""
    moving = [
        (term, stride)
        for term, stride in zip(access.index, strides_of(access, sizes))
        if axis in axes_in([term])
    ]
    if len(moving) != 1:
        return False
    (_, step, atom), stride = moving[0]
    return bool(atom == axis and step == 1 and stride == access.dtype.itemsize)


def cost_of(expression: Expression) -> int:
    if isinstance(expression.kind, Op):
        return native_cost(expression.kind, *[operand.dtype for operand in expression.operands]) or 1
    return 1


def _tile(run: Pass, sizes: Sizes) -> int:
    """Rows to a tile: as many as fit in cache, but enough to pay for adding each tile to the totals."""
    per_row, varies = dict[Buffer, int](), False
    for s in run.statements:
        for access in (s.target, *s.loads):
            if s.row in access.axes:
                others = [n for n, _ in access.axes - {s.row}]
                per_row[access.buffer] = access.dtype.itemsize * math.prod(others)
                varies |= any(type(sizes(n)) is Runtime for n in others)
    matrices = any(len(s.target.axes) > 1 for s in run.totals)
    least = 64 if matrices else 16 if sum(per_row.values()) < 16_000 else 4
    tile = max(least, min(1024, TILE_BYTES // max(1, sum(per_row.values())) // 16 * 16))
    return Runtime(tile) if varies else tile


def _lay_out(buffer: Buffer, innermost: int | None, tile: int, sizes: Sizes) -> None:
    shape = [sizes(n) for n in buffer.shape]
    if buffer.kind == "tile":
        shape[buffer.row_dim or 0] = tile
    order = sorted(range(len(shape)), key=lambda k: k == innermost)
    strides = dict(zip(order, c_strides([shape[k] for k in order], buffer.dtype.itemsize)))
    buffer.strides = tuple(strides[k] for k in range(len(shape)))
    buffer.bytes = times(buffer.strides[order[0]], shape[order[0]]) if shape else buffer.dtype.itemsize


def _choose(nest: Nest, sizes: Sizes, vector_bytes: int) -> None:
    row = nest.statements[0].row
    body = expressions_in(e for s in nest.statements for e in s.expressions)
    body = [e for e in body if e.axes and not (e.kind == "load" and nest.writes(e.buffer))]
    extent = {a: TYPICAL if a == row or type(sizes(a[0])) is Runtime else a[0] for a in nest.axes}
    floats = [e.dtype.itemsize for e in (*body, *[s.target for s in nest.statements]) if e.dtype.kind == "f"]
    lanes = vector_bytes // max(floats, default=8)

    def is_scattered(e: Expression, vector: Axis | None) -> bool:
        return (
            vector is not None
            and e.kind == "load"
            and vector in e.axes
            and not is_contiguous(e, vector, sizes)
        )

    def cost(vector: Axis | None) -> float:
        def steps(axes: frozenset[Axis]) -> int:
            return math.prod(-(-extent[a] // lanes) if a == vector else extent[a] for a in axes)

        total, everything = 0.0, frozenset(nest.axes)
        for e in body:
            shared = 3 if everything - nest.reduced - e.axes else 1  # unrolled copies or loops share it
            total += steps(everything) * (2.5 * lanes if is_scattered(e, vector) else cost_of(e)) / shared
        for s in nest.statements:
            total += steps(everything)
            if vector in s.reduced:
                total += 6 * steps(s.target.axes)
            elif vector and not is_contiguous(s.target, vector, sizes):
                if s.combine == "scatter":
                    return math.inf  # two lanes might add to one entry
                if s.buffer.in_c_order or s.buffer.strides is not None:
                    total += 2.5 * lanes * steps(s.target.axes)
        return total

    vector = nest.vector = min([*reversed(nest.axes), None], key=cost)
    nest.lanes = lanes if vector else 1
    if vector is None or nest.statements[0].combine == "scatter":
        return
    weight = sum(lanes if is_scattered(e, vector) else cost_of(e) for e in body) + len(nest.statements)
    sums = sum(bool(s.reduced) for s in nest.statements)
    room = 1 if weight > CALL else min(LONGEST_BODY // weight, ACCUMULATORS // max(sums, 1) or 1)
    vectors = -(-extent[vector] // lanes)
    if CALL in map(cost_of, body):  # library calls in a row overlap, where one would keep us waiting
        nest.copies[vector] = min(vectors, 4 if len(body) <= 32 else 2 if len(body) <= LONGEST_BODY else 1)
        return
    beside = [a for a in nest.axes if a != vector and a not in nest.reduced]
    if sums and beside and room >= 4:  # several rows at once share their loads, as in a matrix product
        other = max(beside, key=extent.__getitem__)
        nest.copies[other] = min(4, extent[other])
        if nest.reduced == {vector} and vectors <= 6:  # a short dot product is written out
            nest.copies[vector] = vectors
            return
        room = 1 if vector in nest.reduced else min(3, room // nest.copies[other])
    elif vectors > 8 or vectors > room:
        room = min(room, 4) if sums else 1
    if extent[vector] == TYPICAL:
        room = 1 << room.bit_length() - 1
    nest.copies[vector] = min(range(room, 0, -1), key=lambda n: -(-vectors // n) * (n + 0.5))
