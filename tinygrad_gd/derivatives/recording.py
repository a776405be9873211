"""Trace a function once, with its numeric arguments as inputs, into a graph that can run again."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..capture.calls import run
from ..capture.nests import Structure, flatten, unflatten
from ..core.graph import Node, Value, walk
from ..core.op import CONSTANT, as_array, as_node, placeholder
from ..core.tensor import Tensor, wrap
from ..core.trace import Trace


def is_input(leaf: Any) -> bool:
    """Arrays, NumPy's scalars and floats may change from run to run. All else is part of the graph."""
    if type(leaf) is np.ndarray or isinstance(leaf, np.generic):
        return bool(leaf.dtype.kind in "biufc")
    return type(leaf) is float


def as_input(leaf: Any) -> Value:
    return leaf if type(leaf) is float else as_array(leaf)[()]


class Recording(NamedTuple):
    inputs: list[Node]
    outputs: list[Node]
    guards: list[tuple[Node, Value]]
    alarms: list[Node]
    structure: Structure  # of the result
    leaves: list[Any]  # of the result, with the class Tensor in place of each output

    def matches(self, other: Recording) -> bool:
        """Is it the same graph, constants included?"""
        (ours, our_values), (theirs, their_values) = self._outline(), other._outline()
        return ours == theirs and all(
            a is b or np.array_equal(a, b, equal_nan=True) for a, b in zip(our_values, their_values)
        )

    def _outline(self) -> tuple[list[Any], list[Value]]:
        roots = [*self.inputs, *self.outputs, *[node for node, _ in self.guards]]
        index = {node: k for k, node in enumerate(walk(roots))}
        steps = [(n.op, n.settings, n.shape, n.dtype, [index[m] for m in n.inputs]) for n in index]
        values = [n.value for n in index if n.op is CONSTANT] + [value for _, value in self.guards]
        return [steps, [index[n] for n in roots], self.structure], values


def record(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Any = None,
    alarms: bool = False,
    hasty: bool = False,
) -> Recording:
    """With `alarms`, each derivative leaves a flag that says whether it is finite. See `Trace.hasty` too."""
    return contextvars.Context().run(_record, function, args, kwargs or {}, alarms, hasty)


def _record(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Any, alarms: bool, hasty: bool
) -> Recording:
    leaves, structure = flatten((tuple(args), kwargs))
    with Trace() as root, np.errstate(all="ignore"):
        root.guards, root.alarms, root.hasty = [], [] if alarms else None, hasty
        inputs = {k: placeholder(as_input(leaf), root) for k, leaf in enumerate(leaves) if is_input(leaf)}

        def handles() -> Any:
            return unflatten(structure, [wrap(inputs[k]) if k in inputs else x for k, x in enumerate(leaves)])

        result = run(function, lambda: handles()[0], handles()[1], root)
        results, form = flatten(result)
        varies = [isinstance(x, Tensor) or (type(x) is np.ndarray and is_input(x)) for x in results]
        outputs = [as_node(x) for x, flag in zip(results, varies) if flag]
    template = [Tensor if flag else x for x, flag in zip(results, varies)]
    return Recording(list(inputs.values()), outputs, root.guards, root.alarms or [], form, template)
