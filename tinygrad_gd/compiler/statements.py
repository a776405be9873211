"""The compiler's middle form: statements, `target[index] = expression`, over named axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape
from ..core.op import Op

# An axis is (extent, k) for the k-th axis of that extent, so statements over equal shapes share their axes.
Axis = tuple[int, int]
# One coordinate, offset + step × atom. The atom is an axis, an integer expression or None.
Term = tuple[int, int, Any]
Index = tuple[Term, ...]
Bounds = tuple[tuple[Term, int], ...]  # each term must lie in range(length)
ORIGIN: Term = (0, 0, None)


class Runtime(int):
    """A number that the kernel reads when it runs, such as a row count. Other ints are part of the code."""


def times(a: int, b: int) -> int:
    return Runtime(a * b) if type(a) is Runtime or type(b) is Runtime else a * b


def axes_for(shape: Sequence[int]) -> Index:
    """An index that runs over all of `shape`. An extent of 1 needs no axis."""
    return tuple(ORIGIN if n == 1 else (0, 1, (n, shape[:k].count(n))) for k, n in enumerate(shape))


def axes_in(terms: Iterable[Term]) -> frozenset[Axis]:
    atoms = [atom for _, _, atom in terms if atom is not None]
    return frozenset().union(*[(atom,) if type(atom) is tuple else atom.axes for atom in atoms])


class Buffer:
    """The memory of one node. Later passes decide its strides, in bytes, and where it lives."""

    def __init__(self, node: Node, name: str, kind: str) -> None:
        self.node, self.name, self.shape, self.dtype = node, name, node.shape, node.dtype
        self.kind = kind  # "input", "constant", "host" (NumPy computes it), "output", "own" or "tile"
        self.writers: list[Statement] = []
        self.readers: list[Statement] = []
        self.is_flag = False  # the kernel's status tells whether it is true
        self.in_c_order = kind != "own"
        self.row_dim: int | None = None  # the dimension that its writers walk in tiles
        self.strides: Shape | None = None
        self.bytes = math.prod(node.shape) * node.dtype.itemsize


class Expression:
    """One number at each point of its axes.

    `kind` is an Op applied to `operands`, or one of "load" (of `buffer`, seen as `shape`, at `index`, where
    `bounds` hold), "inside" (do `bounds` hold?), "checked" (an index into `value` entries) and "literal".
    """

    __slots__ = ("kind", "dtype", "operands", "buffer", "shape", "index", "bounds", "value", "axes")

    def __init__(
        self,
        kind: Op | str,
        dtype: np.dtype[Any],
        operands: Sequence[Expression] = (),
        *,
        buffer: Any = None,
        shape: Shape = (),
        index: Index = (),
        bounds: Bounds = (),
        value: Any = None,
    ) -> None:
        self.kind, self.dtype, self.operands, self.value = kind, dtype, operands, value
        self.buffer, self.shape, self.index, self.bounds = buffer, shape, index, bounds
        self.axes: frozenset[Axis] = frozenset().union(*[operand.axes for operand in operands])
        if index or bounds:
            self.axes = axes_in([*index, *[term for term, _ in bounds]])

    def parts(self) -> list[Expression]:
        terms = [*self.index, *[term for term, _ in self.bounds]]
        return [*self.operands, *[atom for _, _, atom in terms if type(atom) is Expression]]

    def __str__(self) -> str:
        if self.kind == "load":
            return f"{self.buffer.name}[{', '.join(map(_term_text, self.index))}]"
        if self.kind == "literal":
            return str(self.value)
        inner = [*map(str, self.operands), *[f"0 <= {_term_text(term)} < {n}" for term, n in self.bounds]]
        return f"{getattr(self.kind, 'name', self.kind)}({', '.join(inner)})"


def _term_text(term: Term) -> str:
    offset, step, atom = term
    if atom is None:
        return str(offset)
    name = f"{'ijklmnpq'[atom[1] % 8]}{atom[0]}" if type(atom) is tuple else str(atom)
    return (name if step == 1 else f"{step}*{name}") + (f"{offset:+}" if offset else "")


def expressions_in(roots: Iterable[Expression]) -> list[Expression]:
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for expression in found:
        for part in expression.parts():
            if part not in seen:
                seen.add(part)
                found.append(part)
    return found


class Statement:
    """`target = value` at each point of `axes`, or with `combine`, a reduction or a scatter.

    A statement with no `value` stands for a node that NumPy computes from the buffers in `needs`.
    """

    def __init__(
        self,
        target: Expression,
        value: Expression | None,
        domain: Index = (),
        combine: str | None = None,  # "add", "max", "min" or "scatter"
        needs: Sequence[Buffer] = (),
    ) -> None:
        self.target, self.value, self.combine = target, value, combine
        self.buffer: Buffer = target.buffer
        self.axes: list[Axis] = [atom for _, _, atom in domain if atom is not None]
        self.reduced = frozenset(self.axes) - target.axes if combine != "scatter" else frozenset()
        self.expressions = expressions_in([] if value is None else [value, *target.parts()])
        self.loads = [e for e in self.expressions if e.kind == "load"]
        self.needs = list(dict.fromkeys([*needs, *[load.buffer for load in self.loads]]))
        self.row: Axis | None = None  # the axis that is walked in tiles and shared between threads
        self.level = 0
        self.buffer.writers.append(self)
        for buffer in self.needs:
            buffer.readers.append(self)

    @property
    def is_total(self) -> bool:
        """Does every tile of rows add to the same entries?"""
        return self.row is not None and (self.combine == "scatter" or self.row in self.reduced)

    def __str__(self) -> str:
        if self.value is None:
            operands = ", ".join(buffer.name for buffer in self.needs)
            return f"{self.buffer.name} = numpy {self.buffer.node.op.name}({operands})"
        return f"{self.target} {self.combine or ''}= {self.value}"
