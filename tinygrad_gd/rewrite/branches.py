"""A `where` that can be on neither side, and the questions that decide when it may be."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from ..core.graph import Node, Value, walk
from ..core.op import Elementwise, as_node, as_tensor
from ..core.tensor import wrap
from ..ops.landmarks import known
from ..ops.linear import Linear
from ..ops.stable import remade

REACH = 48  # how many nodes back from a branch we look, which keeps the work linear in the graph

STEPS = ("sign", "heaviside")
SHIFTS = ("add", "subtract", "negative", "positive", "copy", "variable", "astype")
WITHOUT_POLES = {
    *SHIFTS,
    *("multiply", "square", "exp", "expm1", "sin", "cos", "tanh", "sigmoid", "softplus", "logaddexp"),
    *("absolute", "maximum", "minimum", "where", "branch", "masked"),
}


def _branch(side: Value, x: Value, y: Value) -> Value:
    return np.where((side > 0) | ((side == 0) & (x == y)), x, np.where(side < 0, y, side * (x + y)))[()]


# x where side is 1 and y where it is -1. At 0 the two are equal or opposite, and share the gradient.
BRANCH = Elementwise(
    "branch",
    _branch,
    None,
    lambda out, side, x, y: (1 + side) / 2,
    lambda out, side, x, y: (1 - side) / 2,
    selects=(None, lambda out, side, x, y: side != -1, lambda out, side, x, y: side != 1),
    formula="np.where({0} < 0, {2}, {1})",
    expand=_branch,
)

# The side of a condition that ties: 0, until a higher derivative settles it.
UNDECIDED = Elementwise(
    "undecided",
    lambda condition, dtype: np.zeros(np.shape(condition), dtype)[()],
    None,
    formula="0 * {0}",
    expand=lambda condition, dtype: np.broadcast_to(as_tensor(dtype.type(0)), condition.shape),
)


def switch_of(step: Node, varies: Callable[[Node], bool]) -> Node | None:
    """The one condition or sign that a step such as `tau - (r < 0)` hangs on."""
    for _ in range(REACH):
        if step.dtype == bool or step.op.name in STEPS:
            return step
        sources = {n for n in step.inputs if varies(n)}
        if len(sources) != 1 or step.op.flat or not step.op.pointwise:
            break
        (step,) = sources
    return None


def switched(step: Node, switch: Node, level: int) -> Value:
    """The step, with its switch held at `level`."""
    new = {switch: as_node(switch.dtype.type(level))}
    for node in walk([step], switch.serial):
        if any(n in new for n in node.inputs):
            new[node] = remade(node, new)
    return wrap(new[step])


def has_no_pole(branches: Sequence[Node], live: Collection[Node]) -> Iterator[Value]:
    """Flags that are all true at the entries where every step towards the branches has a finite slope.

    `where(d2 > 0, sqrt(d2), 0)` ties at 0, but it was written to drop the pole there, so it must not share.
    """
    for node, lined_up in _steps_to(branches, live).items():
        if isinstance(node.op, Elementwise) and node.op.pointwise and not _is_regular(node):
            for i, source in enumerate(node.inputs):
                slope = (
                    node.op.local(i, node, wrap(node), [*map(wrap, node.inputs)]) if source in live else None
                )
                if slope is not None:
                    yield np.isfinite(slope) if lined_up else np.all(np.isfinite(slope))


def divisors(branch: Node, live: Collection[Node]) -> list[Node]:
    """What the last steps towards this branch divide by, if θ can make it zero."""
    found = [
        node.inputs[node.op.name == "divide"]
        for node in _steps_to([branch], live)
        if node.op.name in ("divide", "reciprocal")
        or (node.op.name == "power" and (known(node.inputs[1]) or 0) < 0)
    ]
    return [node for node in found if node in live]


def _steps_to(branches: Sequence[Node], live: Collection[Node]) -> dict[Node, bool]:
    """The last steps towards the branches, and whether the entries of each line up with theirs."""
    found = dict.fromkeys((n for n in branches if n in live), True)
    waiting = list(found)
    for node in waiting:  # the list grows as we go
        if len(waiting) < REACH and (node.op.pointwise or isinstance(node.op, Linear)):
            for source in node.inputs[:REACH]:
                if source in live and source not in found:
                    found[source] = found[node] and node.op.pointwise
                    waiting.append(source)
    return found


def _is_regular(node: Node) -> bool:
    if node.op.name == "power":
        return known(node.inputs[1]) in range(17)
    return node.op.name in WITHOUT_POLES


def moves_with(branches: Sequence[Node], comparison: Node, live: Collection[Node]) -> bool:
    """Do the branches depend on θ only through what is compared?

    Then a tie that θ can't break has no gradient to share, and there is no need to ask whether it can.
    """
    compared = set(comparison.inputs)
    for node, other in comparison.inputs, comparison.inputs[::-1]:
        for _ in range(4):
            sources = [n for n in node.inputs if n in live]
            invertible = node.op.name in SHIFTS or (node.op.name == "absolute" and known(other) != 0)
            if not invertible or len(sources) != 1:
                break
            compared.add(node := sources[0])
    waiting = [n for n in branches if n in live and n not in compared]
    for node in waiting:  # the list grows as we go
        if not node.op.pointwise or node.op.name == "variable" or len(waiting) > REACH:
            return False
        waiting.extend(n for n in node.inputs if n in live and n not in compared and n not in waiting)
    return True
