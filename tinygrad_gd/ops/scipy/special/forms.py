"""What the special functions need to be written in basic ops, which the compiler can fuse."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.graph import Value
from ....core.op import Elementwise, as_node
from ....core.table import Function


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """c[0] + c[1] x + c[2] x² + ..., by Horner's rule."""
    total: Value = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def expands(op: Elementwise) -> Function:
    """Give `op` the decorated form for the compiler. That form sees only float64."""

    def register(form: Function) -> Function:
        def expand(*inputs: Value) -> Value:
            dtype = op._broadcast(*map(as_node, inputs))[1]
            if dtype.kind != "f":
                return None
            return form(*[x.astype(float, copy=False) for x in inputs]).astype(dtype, copy=False)

        op.expand = expand
        return form

    return register
