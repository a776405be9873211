"""One call of a user's function on tensors, from its arguments to the graph of its result."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Node, Value
from ..core.op import NO_SETTINGS, VARIABLE, as_node
from ..core.tensor import Tensor, wrap
from ..core.trace import Trace
from ..errors import CostError, InputError, KindError, Line, Place
from .attempts import run as run
from .nests import Structure, parameters, unflatten

Argnums = int | Sequence[int]


def variable(value: Value, trace: Trace) -> Node:
    """A node that `trace` differentiates with respect to."""
    source = as_node(value)
    return Node(VARIABLE, (source,), NO_SETTINGS, source.shape, source.dtype, source.value, trace, None)


class Call(NamedTuple):
    """What a function made of its parameters."""

    variables: list[Node]  # one for each leaf of θ
    structure: Structure  # of θ; of the tuple of chosen arguments, if `argnums` is a sequence
    result: Any
    trace: Trace


def positions(argnums: Argnums, count: int) -> list[int]:
    chosen = list(argnums) if isinstance(argnums, Iterable) else [argnums]
    if not all(isinstance(k, int | np.integer) for k in chosen):
        raise KindError(f"argnums={argnums!r} is not a position. Give a whole number, or a tuple of them.")
    if not all(-count <= k < count for k in chosen) or len({k % count for k in chosen}) != len(chosen):
        raise InputError(
            f"argnums={argnums} doesn't fit the {count} positional arguments given. "
            "Pass the parameters by position, and name each position once."
        )
    return [k % count for k in chosen]


def joint_structure(argnums: Argnums, parts: Sequence[tuple[Any, Structure]]) -> Structure:
    """The structure of a gradient, from what `parameters` gave for each chosen argument."""
    return (tuple, None, tuple(s for _, s in parts)) if isinstance(argnums, Iterable) else parts[0][1]


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Any, argnums: Argnums) -> Call:
    """Run `function` with the chosen arguments as variables. It must be called inside a root trace."""
    if argnums == 0 and args and type(args[0]) is np.ndarray and args[0].dtype == np.float64:
        with Trace() as trace:  # the usual case, in a fraction of the time
            node = variable(args[0], trace)
            return Call([node], None, run(function, lambda: (wrap(node), *args[1:]), kwargs, trace), trace)
    chosen = positions(argnums, len(args))
    parts = [parameters(args[k]) for k in chosen]
    with Trace() as trace:
        groups = [[variable(leaf, trace) for leaf in leaves] for leaves, _ in parts]

        def make_args() -> list[Any]:
            fresh = list(args)
            for k, nodes, (_, structure) in zip(chosen, groups, parts):
                fresh[k] = unflatten(structure, map(wrap, nodes))
            return fresh

        result = run(function, make_args, kwargs, trace)
    structure = joint_structure(argnums, parts)
    return Call([node for nodes in groups for node in nodes], structure, result, trace)


def argument_names(function: Any, count: int) -> list[str]:
    """What `function` calls its first `count` positional arguments."""
    try:
        declared = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        declared = []
    names = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in declared if p.kind is p.VAR_POSITIONAL), "args")
    return [*names, *(f"{rest}[{k}]" for k in range(count))][:count]


def place_of(function: Any) -> Place:
    """The first line of a function, a partial or a callable object."""
    function = inspect.unwrap(function)
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return code and Line(code.co_filename, code.co_firstlineno)


def as_cost(result: Any, function: Any) -> Node:
    """The node of a cost, which must be one real number."""
    if type(result) is Tensor and not result.shape and result.dtype.kind == "f":
        return result.node
    if result is None:
        raise CostError("The cost function returned None, not a number. Add a `return`.", place_of(function))
    if isinstance(result, tuple | list | dict | str):
        raise CostError(
            f"The cost function returned {type(result).__name__}, not a number. Give the cost alone, as in "
            "`lambda *args: J(*args)[0]`. For (cost, extra), gd.grad also takes has_aux=True.",
            place_of(function),
        )
    node = result.node if isinstance(result, Tensor) else as_node(result)
    if node.shape:
        if np.prod(node.shape) != 1:
            raise CostError(
                f"The cost must be a scalar, but has shape {node.shape}. Reduce it with np.sum or np.mean. "
                "For an element-wise derivative, take the gradient of the sum: "
                "gd.grad(lambda x: np.sum(f(x))). For every partial derivative, use gd.jacobian.",
                node.place or place_of(function),
            )
        node = wrap(node).reshape(()).node
    if node.dtype.kind == "c":
        message = "The cost must be real, but it is complex. Return its np.real or np.abs."
        raise CostError(message, node.place or place_of(function))
    return node if node.dtype.kind == "f" else wrap(node).astype(float).node
