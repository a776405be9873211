"""The user's J as a function of one flat vector, and its derivatives. All here can be traced and compiled.

Nothing here warns of NaN: a search tries bad points on purpose, and a run explains its own failure.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..capture.calls import Argnums, argument_names, as_cost, positions, run
from ..core.graph import Node, Value, evaluate
from ..core.op import as_node
from ..core.tensor import Tensor, wrap
from ..core.trace import Trace, current
from ..derivatives import grad
from ..derivatives.decisions import traced
from ..derivatives.jacobians import Jacobian, Jvp
from ..derivatives.kernels import derive
from ..derivatives.pairing import warn_of_table
from ..derivatives.tape import Tape
from ..errors import KindError
from .batches import Batch
from .layout import Layout
from .terms import Squares, squares

KINKS = {"absolute", "maximum", "minimum", "max", "min", "where", "branch", "sort"}
LARGE = 20_000_000  # entries, for which one gradient in NumPy takes longer than compiling
SATURATING = "exp", "tanh", "erf", "ndtr", "soft"


class FlatCost:
    """`J(theta, *data, *args)`, with θ wherever `argnums` puts it."""

    warned = False  # of a column paired with a row

    def __init__(
        self, function: Any, theta: Any, columns: int, args: Sequence[Any], argnums: Argnums
    ) -> None:
        if not callable(function):
            raise KindError(f"The cost must be a function, not {function!r:.40}. Pass J, not J(theta).")
        self.function, self.args, self.several = function, tuple(args), not isinstance(argnums, int)
        wanted = 1 if isinstance(argnums, int) else len(argnums)
        self.positions = positions(argnums, wanted + columns + len(args))
        if self.several:
            if not isinstance(theta, tuple | list) or len(theta) != wanted:
                raise KindError(f"With argnums={argnums}, give a tuple of {wanted} starting values.")
            theta = _Arguments(theta)
        names = [argument_names(function, k + 1)[k] for k in self.positions]
        names = [name if name.isidentifier() else "theta" for name in names]
        self.layout = Layout(theta, names if self.several else names[0])
        if self.several:
            self.layout.structure = tuple, *self.layout.structure[1:]
        self.__wrapped__ = functools.partial(function, *args)  # for a Snapshot to find; it is never called
        self.start = self.layout.flat(theta)

    def arguments(self, flat: Value, batch: Batch) -> list[Any]:
        arguments, theta = [*batch, *self.args], self.layout.nest(flat)
        for k, part in sorted(zip(self.positions, theta if self.several else [theta]), key=lambda p: p[0]):
            arguments.insert(k, part)
        return arguments

    def __call__(self, flat: Value, batch: Batch) -> Value:
        trace = current.get()
        if trace is None:
            result = self.function(*self.arguments(flat, batch))
            return result if isinstance(result, float) else evaluate(as_cost(result, self.function))
        return wrap(
            as_cost(run(self.function, lambda: self.arguments(flat, batch), {}, trace), self.function)
        )


class _Arguments(tuple[Any, ...]):
    """A tuple that is never taken for one array, even if it holds only numbers."""


@contextlib.contextmanager
def quietly() -> Iterator[bool]:
    """A trace whose alarms nobody reads. Gives true, instead, inside a graph that is being recorded."""
    if current.get() is not None:
        yield True
        return
    with Trace() as root, np.errstate(all="ignore"):
        root.alarms = []
        yield False


class Survey(NamedTuple):
    """What one look at the graph shows."""

    nodes: int
    entries: int  # that its nodes read and write
    kinked: bool
    saturates: bool  # it holds a function that levels off, so a slope of exactly zero may be underflow
    rewritten: bool  # it was made stable, so J on plain arrays may give another value
    eps: float

    @property
    def long(self) -> bool:
        """Is it many steps on small values, as a loop makes? Then each derivative is slow to trace."""
        return self.nodes >= max(300, self.entries / 100)

    @property
    def effort(self) -> float:
        """The work of a gradient in NumPy, in units of about a microsecond."""
        return 40 + 12 * self.nodes + self.entries / 400

    @property
    def replay(self) -> float:
        """The same, once its graph has been recorded."""
        return 15 + 4 * self.nodes + self.entries / 400


def value_and_gradient(
    cost: FlatCost, flat: Value, batch: Batch, notes: list[Survey] | None = None, may_compile: bool = False
) -> Any:
    """With `notes`, a survey of the graph is added to them."""
    with quietly() as recording:
        made, (typed,) = traced(cost, (flat, batch), {}, 0, lambda result: [as_node(result)])
        tape = Tape(made, [typed])
        (value,), survey = tape.outputs, None
        if notes is not None:
            cost.warned = cost.warned or warn_of_table(tape.order)
            notes.append(survey := _survey(tape.order, value is not typed, value.dtype))

        def work(record: bool) -> list[Value]:
            gradients = tape.gradient(record)
            if record:
                tape.check(gradients)
            return [wrap(value) if record else evaluate(value), *gradients]

        # This trace holds for this call whatever J does, so a large one is compiled without further ado.
        if not recording and survey and may_compile and survey.entries > LARGE:
            return tuple(derive("gradient", made, [typed], work, at_once=True))
        return tuple(work(recording))


def _survey(order: Sequence[Node], rewritten: bool, dtype: Any) -> Survey:
    entries = sum(math.prod(n.shape) for node in order for n in (node, *node.inputs) if n.shape)
    kinked = any(node.op.name in KINKS for node in order)
    eps = max(float(np.finfo(kind).eps) for kind in {dtype, *[n.dtype for n in order]})
    saturates = any(part in name for name in {node.op.name for node in order} for part in SATURATING)
    return Survey(len(order), entries, kinked, saturates, rewritten, eps)


def _gradient_of(cost: FlatCost) -> Any:
    gradient: Any = grad(cost)
    gradient.warned = cost.warned
    return gradient


def hessian(cost: FlatCost, flat: Value, batch: Batch) -> Value:
    with quietly() as recording:
        return Jacobian(_gradient_of(cost), 0).apply((flat, batch), {}, recording)


def hessian_times(cost: FlatCost, flat: Value, vector: Value, batch: Batch) -> Value:
    with quietly() as recording:
        return Jvp(_gradient_of(cost), 0, False).apply((flat, vector, batch), {}, recording)


class NotSquares(Exception):
    """The graph doesn't show a sum of squares."""


def _squares_of(cost: FlatCost, found: list[Squares]) -> Callable[[Tensor, Batch], Squares]:
    def function(theta: Tensor, batch: Batch) -> Squares:
        if (seen := squares(as_node(cost(theta, batch)), theta.node)) is None:
            raise NotSquares
        found.append(seen)
        return seen

    return function


def _result(value: Value, recording: bool) -> Value:
    return value if recording else evaluate(as_node(value))


def residuals(cost: FlatCost, flat: Value, batch: Batch) -> Any:
    """For a sum of squares: its residuals, their Jacobian, how many count, and if they are of one kind."""
    found: list[Squares] = []
    at = _squares_of(cost, found)
    with quietly() as recording, contextlib.suppress(NotSquares):
        jacobian = Jacobian(lambda theta: np.concatenate(at(theta, batch).pieces), 0).apply(
            (flat,), {}, recording
        )
        pieces, rows, single = found[-1]
        return _result(np.concatenate(pieces), recording), jacobian, _result(rows, recording), single


def normal_equations(cost: FlatCost, flat: Value, batch: Batch) -> Any:
    """Like `residuals`, with totals over the rows in place of the first two: rᵀr and JᵀJ."""
    found: list[Squares] = []
    at = _squares_of(cost, found)

    def product(a: Tensor, b: Tensor) -> Value:  # r(a) · r(b), whose mixed second derivative is JᵀJ
        return sum(np.sum(r * s) for r, s in zip(at(a, batch).pieces, at(b, batch).pieces))

    with quietly() as recording, contextlib.suppress(NotSquares):
        matrix = Jacobian(grad(product), 1).apply((flat, flat), {}, recording)
        pieces, rows, single = found[-1]
        total = sum(np.sum(r * r) for r in pieces)
        return _result(total, recording), matrix, _result(rows, recording), single
