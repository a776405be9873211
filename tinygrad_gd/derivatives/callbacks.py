"""Native code for the callbacks that SciPy's solvers call most, which `ops/` can't compile by itself."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.graph import Node, Value
from ..core.table import Function
from ..ops.scipy.solvers import COMPILERS


@COMPILERS.append
def compiled(inputs: Sequence[Node], result: Node, guards: Sequence[tuple[Node, Value]]) -> Function:
    """Gives `bind(point, parameters)`, which gives a function of points like that one: None off the path."""
    from ..compiler import Program

    program = Program(inputs, [result], guards)

    def bind(point: Sequence[Value], parameters: Sequence[Value]) -> Function:
        arguments = program.conform([*point, *parameters])
        native, parameters = program.direct(arguments), arguments[len(point) :]

        def run(*point: Value) -> Value:
            status, outputs = native(*point, *parameters)
            return None if status else outputs[0]

        return run

    return bind
