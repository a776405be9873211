"""Pass 3: gather statements into passes over the rows, and those of a pass into loop nests.

A pass walks its rows in tiles. What is written and read within one pass, row by row, needs only a tile of
memory, so forward and backward happen together while the data is in cache.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .statements import Axis, Buffer, Expression, Runtime, Statement

FEW = 64  # extents up to this, and those of the parameters, are part of the code
MUCH = 4096  # a statement with this many points is worth tiling


class Sizes:
    """Which extents are fixed in the code, and which the kernel reads when it runs."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        given = [b.shape for b in buffers if b.kind in ("input", "constant", "host") and b.shape]
        largest = max(given, key=math.prod, default=(1,))
        self.rows = largest[0] if largest[0] >= 32 else max(largest)
        self.fixed = {n for shape in given for n in shape[1:]}
        self.fixed |= {n for b in buffers if b.kind == "output" for n in b.shape}
        self.fixed -= {self.rows} if self.rows > FEW else set()
        self.lengths = {shape[0] for shape in given if shape[0] > 4}
        results = [math.prod(b.shape) for b in buffers if b.kind == "output"]
        self.few = max([FEW, *[n for n in results if n < self.rows // 2]])  # slices of θ are fixed too

    def __call__(self, n: int) -> int:
        return n if n in self.fixed or (n <= self.few and n not in self.lengths) else Runtime(n)


class Nest:
    """Statements that share one set of loops. `vectorise` fills in how those loops run."""

    def __init__(self, first: Statement) -> None:
        self.statements, self.axes = [first], first.axes
        self.reduced = first.reduced
        self.vector: Axis | None = None
        self.lanes = 1
        self.copies: dict[Axis, int] = {}  # how many steps along an axis each iteration takes

    def accepts(self, statement: Statement) -> bool:
        scatters = "scatter" in (statement.combine, self.statements[0].combine)
        if scatters or set(statement.axes) != set(self.axes):
            return False
        if statement.reduced and self.reduced and statement.reduced != self.reduced:
            return False
        return all(self.forwards(load) for load in statement.loads if self.writes(load.buffer))

    def writes(self, buffer: Buffer) -> bool:
        return any(writer in self.statements for writer in buffer.writers)

    def forwards(self, load: Expression) -> bool:
        """Is this the very entry that the nest has just computed?"""
        writer, *others = load.buffer.writers
        same = (load.shape, load.index) == (writer.target.shape, writer.target.index)
        return same and not (others or writer.combine or load.bounds)


class Pass:
    """Nests that run tile by tile over `rows`; or just once, if that is None; or one step of NumPy's."""

    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self.host = statements[0].buffer if statements[0].value is None else None
        self.rows = statements[0].row[0] if statements[0].row else None
        self.totals = [s for s in statements if s.is_total]
        self.tile = 0
        self.nests: list[Nest] = []
        home: dict[Statement, int] = {}
        for statement in statements if self.host is None else ():
            after = max([home.get(w, 0) for buffer in statement.needs for w in buffer.writers], default=0)
            for k in range(after, len(self.nests)):
                nest = self.nests[k]
                if nest.statements[0].row == statement.row and nest.accepts(statement):
                    nest.statements.append(statement)
                    nest.reduced |= statement.reduced
                    break
            else:
                k = len(self.nests)
                self.nests.append(Nest(statement))
            home[statement] = k

    def __str__(self) -> str:
        lines = [f"pass over {self.rows} rows, {self.tile} to a tile" if self.rows else "once"]
        for nest in self.nests:
            lines.append(f"  loop {nest.axes}, {nest.lanes} lanes along {nest.vector}, copies {nest.copies}")
            lines.extend(f"    {statement}" for statement in nest.statements)
        return str(self.statements[0]) if self.host else "\n".join(lines)


def schedule(statements: Sequence[Statement], sizes: Sizes) -> list[Pass]:
    """Small statements take the even levels and passes the odd ones, each as early as it can."""
    for s in statements:
        s.row = _row_axis(s, sizes)
        if s is s.buffer.writers[-1]:
            s.buffer.row_dim = _row_dim(s.buffer)
        odd = s.row is not None or s.value is None
        after = [w.level + (w.level % 2 and not _by_row(s, b)) for b in s.needs for w in b.writers]
        s.level = max(after, default=0)
        s.level += s.level % 2 != odd
    existing = {(s.level, s.row[0]) for s in statements if s.row}
    for s in reversed(statements):  # what only one later pass reads is computed there, and needs only a tile
        readers = s.buffer.readers
        frees = all(b.bytes <= s.buffer.bytes for b in s.needs if b.row_dim is not None)
        if readers and frees and all(_by_row(reader, s.buffer) for reader in readers):
            s.level = min(reader.level for reader in readers)
        elif s.row and s.is_total and _stands_alone(s):  # it joins the last pass that is in time
            deadline = min([reader.level for reader in readers], default=math.inf)
            s.level = max(level for level, rows in existing if rows == s.row[0] and level < deadline)
    passes = defaultdict[Any, list[Statement]](list)
    for s in statements:
        passes[s.level, s if s.value is None else s.row and s.row[0]].append(s)
        buffer = s.buffer
        together = len({other.level for other in buffer.readers + buffer.writers}) == 1
        if buffer.kind == "own" and together and all(_by_row(reader, buffer) for reader in buffer.readers):
            buffer.kind = "tile" if buffer.row_dim is not None else "own"
    return [Pass(passes[key]) for key in sorted(passes, key=lambda key: key[0])]


def _stands_alone(statement: Statement) -> bool:
    """Can it move to a later pass, and take along all the rows that it needs?"""
    rows = [buffer for buffer in statement.needs if buffer.row_dim is not None]
    return all(len(b.readers) == 1 and all(n.row_dim is None for n in b.writers[0].needs) for b in rows)


def _row_axis(statement: Statement, sizes: Sizes) -> Axis | None:
    def merit(axis: Axis) -> tuple[Any, ...]:
        along = (0, 1, axis)
        local = sum(e.index[e.buffer.row_dim] == along for e in statement.loads if _has_rows(e))
        leading = max([math.prod(e.shape) for e in statement.loads if e.index[:1] == (along,)], default=0)
        varies = type(sizes(axis[0])) is Runtime
        return abs(axis[0] - sizes.rows) <= sizes.rows // 8, local, varies, leading, axis[0], -axis[1]

    best = max(statement.axes, key=merit, default=None)
    if best is None:
        return None
    large = best[0] >= 32 and math.prod(n for n, _ in statement.axes) >= MUCH
    follows = any(_has_rows(e) and e.index[e.buffer.row_dim] == (0, 1, best) for e in statement.loads)
    return best if large or follows or type(sizes(best[0])) is Runtime else None


def _row_dim(buffer: Buffer) -> int | None:
    found = set()
    for writer in buffer.writers:
        along = (0, 1, writer.row)
        if writer.row is None or writer.is_total or along not in writer.target.index:
            return None
        dim = writer.target.index.index(along)
        found.add(dim if buffer.shape[dim] == writer.row[0] else None)
    return found.pop() if len(found) == 1 else None


def _has_rows(load: Expression) -> bool:
    buffer = load.buffer
    if buffer.row_dim is None:
        return False
    return bool(load.shape == buffer.shape or (buffer.row_dim == 0 and load.shape[0] == buffer.shape[0]))


def _by_row(statement: Statement, buffer: Buffer) -> bool:
    """Does each row of the statement read only the same row of the buffer?"""
    if statement.row is None or buffer.row_dim is None or statement.row[0] != buffer.shape[buffer.row_dim]:
        return False
    loads = [load for load in statement.loads if load.buffer is buffer]
    return all(_has_rows(load) and load.index[buffer.row_dim] == (0, 1, statement.row) for load in loads)
