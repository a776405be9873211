"""Jacobians, Hessians and their products with vectors. Forward mode comes from two reverse passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, overload

import numpy as np

from ..capture.calls import Argnums, Call, place_of, variable
from ..capture.nests import Structure, flatten, is_array, parameters, unflatten
from ..core.backprop import add, between
from ..core.graph import Node, Value, evaluate, walk
from ..core.op import Flow, as_node
from ..core.tensor import wrap
from ..core.trace import MAX_NODES, Trace
from ..errors import CostError, InputError, LimitError
from ..ops.shapes import spread
from ..rewrite.batching import batched
from .decisions import traced
from .gradients import grad
from .kernels import derive
from .tape import P, R, T, Tape, Transformed

Array = np.ndarray[Any, np.dtype[np.float64]]

MAX_ENTRIES = 10**8
BATCH_ENTRIES = 2 * 10**7  # what the nodes of one batch of unit vectors may hold together


def _record(
    function: Any, args: Sequence[Any], kwargs: Any, argnums: Argnums
) -> tuple[Call, list[Node], Structure]:
    def read(result: Any) -> list[Node]:
        if result is None:
            raise CostError("The function returned None. Add a `return`.", place_of(function))
        nodes = map(as_node, flatten(result, is_array)[0])
        return [n if n.dtype.kind in "fc" else wrap(n).astype(float).node for n in nodes]

    made, outputs = traced(function, args, kwargs, argnums, read)
    return made, outputs, flatten(made.result, is_array)[1]


def _seeds(nodes: Sequence[Node], flows: Sequence[Flow]) -> dict[Node, Flow]:
    seeds: dict[Node, Flow] = {}
    for node, flow in zip(nodes, flows):
        seeds[node] = add(seeds.get(node), flow)
    return seeds


def _matching(vector: Any, nodes: Sequence[Node], structure: Structure) -> list[Node]:
    """The leaves of `vector`, which must be shaped like `nodes`."""
    leaves, _ = parameters(_in_order(vector, structure))
    if len(leaves) == 1 and len(nodes) > 1 and not any(node.shape for node in nodes):
        leaves = list(leaves[0])
    if [leaf.shape for leaf in leaves] != [node.shape for node in nodes]:
        raise InputError(
            f"The vector has shapes {[leaf.shape for leaf in leaves]}, but it must match "
            f"{[node.shape for node in nodes]}. Give it the same structure."
        )
    return [as_node(leaf.astype(node.dtype)) for leaf, node in zip(leaves, nodes)]


def _in_order(vector: Any, structure: Structure) -> Any:
    """`vector` with the keys of its dicts in the order of `structure`."""
    if structure is not None and not isinstance(structure[0], type):
        return structure[0].arranged(vector)  # by pandas' labels
    if structure is None and type(vector) in (list, tuple):
        return [x[()] if type(x) is np.ndarray else x for x in vector]  # 0-d arrays count as numbers
    if structure is not None and structure[1] is not None and hasattr(vector, "keys"):
        vector = dict(vector.items())  # a Series, for a dict of parameters
    if structure is None or not isinstance(vector, dict | list | tuple):
        return vector
    _, keys, children = structure
    if len(vector) != len(children) or (keys is not None and set(vector) != set(keys)):
        raise InputError(
            "The vector has other keys or another length than it should. Give it the same structure."
        )
    items = vector if keys is None else [vector[key] for key in keys]
    return dict(enumerate(map(_in_order, items, children)))


def _transposed(tape: Tape) -> Tape:
    """The tape of u -> uᵀJ. That map is linear, so pulling v back through it gives J v."""
    with Trace() as trace:
        dummies = [variable(np.broadcast_to(np.ones((), n.dtype), n.shape), trace) for n in tape.outputs]
        pulled = tape.pull(_seeds(tape.outputs, [(wrap(u), None) for u in dummies]), record=True)
    return Tape(Call(dummies, None, None, trace), [as_node(gradient) for gradient in pulled])


def _unit_pulls(tape: Tape, output: Node, record: bool, masked: bool = False) -> list[Value]:
    """d output / d variable for each variable, with the entries of the output along the last axis.

    The backward pass is recorded once, and then run for a batch of unit vectors at a time. If that is not
    finite, it is run again with masks, so that one entry's pole does not spill into the others.
    """
    count = math.prod(output.shape)
    with Trace() as trace:
        seed, mask = (variable(spread(x, output.shape), trace) for x in (output.dtype.type(1), np.True_))
        pulled = [
            as_node(x) for x in tape.pull({output: (wrap(seed), wrap(mask) if masked else None)}, record=True)
        ]
    order = walk(pulled, trace.serial)
    entries = 1 + sum(math.prod(n.shape) for n in between([seed], order))
    size = max(BATCH_ENTRIES // entries, 64 if record else 1)  # compiled code holds only a tile of each node
    parts = [[np.zeros((*n.shape, 0), n.dtype)] if not count else [] for n in tape.variables]
    for start in range(0, count, size):
        units = np.eye(count, min(size, count - start), -start, bool).reshape(*output.shape, -1)
        room, tape.root.room = tape.root.room, 10 * MAX_NODES
        results = batched(order, pulled, {seed: units.astype(output.dtype), mask: units}, units.shape[-1])
        tape.root.room = room
        for part, result in zip(parts, results):
            part.append(result if record else evaluate(result.node))
    joined = [part[0] if len(part) == 1 else np.concatenate(part, -1) for part in parts]
    if not (record or masked or all(np.isfinite(x).all() for x in joined)):
        return _unit_pulls(tape, output, record, masked=True)
    return [x.reshape(node.shape + output.shape) for x, node in zip(joined, tape.variables)]


class Jacobian(Transformed[P]):
    def apply(self, args: Sequence[Any], kwargs: dict[str, Any], nested: bool) -> Any:
        made, outputs, structure = _record(self.function, args, kwargs, self.options[0])
        rows, columns = (sum(math.prod(n.shape) for n in nodes) for nodes in (outputs, made.variables))
        if rows * columns > MAX_ENTRIES:
            raise LimitError(
                f"A dense {rows:,} × {columns:,} matrix is past the limit of {MAX_ENTRIES:,} entries. "
                "Use gd.hvp, gd.jvp or gd.vjp, which multiply by it without building it."
            )

        def work(record: bool) -> list[Value]:
            tape = Tape(made, outputs)
            if rows <= columns and all(node.dtype.kind == "f" for node in outputs):
                pulls = [_unit_pulls(tape, output, record) for output in tape.outputs]
                blocks = [_turn(x, len(v.shape)) for row in pulls for x, v in zip(row, made.variables)]
            else:
                turned = _transposed(tape)
                pulls = [_unit_pulls(turned, output, record) for output in turned.outputs]
                blocks = [x for row in zip(*pulls) for x in row]
            tape.check(blocks)
            return blocks

        rest = iter(work(True) if nested else derive("jacobian", made, outputs, work, 2))
        return unflatten(structure, [unflatten(made.structure, rest) for _ in outputs])


def _turn(block: Value, leading: int) -> Value:
    return np.transpose(block, (*range(leading, block.ndim), *range(leading)))


class Jvp(Transformed[P]):
    """With `options[1]` false, this is the product from the other side."""

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any], nested: bool) -> Any:
        argnums, forward = self.options
        if len(args) < 2:
            raise InputError("The vector is missing. Call this as f(theta, v, *other_arguments).")
        made, outputs, structure = _record(self.function, (args[0], *args[2:]), kwargs, argnums)
        sides = [(made.variables, made.structure), (outputs, structure)]
        vector = _matching(args[1], *sides[not forward])

        def work(record: bool) -> list[Value]:
            tape = Tape(made, outputs)
            route = _transposed(tape) if forward else tape
            flows = [((wrap if record else evaluate)(node), None) for node in vector]
            product = route.pull(_seeds(route.outputs, flows), record)
            tape.check(product)
            return product

        product = work(True) if nested else derive("jvp" if forward else "vjp", made, outputs + vector, work)
        return unflatten(sides[forward][1], product)


@overload
def jacobian(function: Callable[Concatenate[Array, P], Array]) -> Callable[Concatenate[Any, P], Array]: ...
@overload
def jacobian(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]: ...
def jacobian(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that gives every partial derivative, shaped as the result followed by the parameters.

    It takes one pass for each output or for each parameter, whichever are fewer.

    Examples
    --------
    >>> gd.jacobian(lambda t: t[0] * np.array([1.0, 2.0, 3.0]) + t[1])([5, 7])
    array([[1., 1.],
           [2., 1.],
           [3., 1.]])
    """
    return Jacobian(function, argnums)


@overload
def hessian(cost: Callable[Concatenate[Array, P], Any]) -> Callable[Concatenate[Any, P], Array]: ...
@overload
def hessian(cost: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]: ...
def hessian(cost: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that gives the second derivatives of a cost. Nested parameters give a nest of nests.

    Examples
    --------
    >>> gd.hessian(lambda t: t[0] ** 2 * t[1])([1, 3])
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(grad(cost, argnums), argnums)


@overload
def hvp(cost: Callable[Concatenate[T, P], Any]) -> Callable[Concatenate[Any, Any, P], T]: ...
@overload
def hvp(cost: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]: ...
def hvp(cost: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function `(theta, v, *args)` that gives the Hessian times v, without building the Hessian.

    Examples
    --------
    >>> gd.hvp(lambda t: t[0] ** 2 * t[1])([1, 3], [1, 0])
    array([6., 2.])
    """
    return vjp(grad(cost, argnums), argnums)


def jvp(function: Callable[..., R], argnums: Argnums = 0) -> Callable[..., R]:
    """The function `(theta, v, *args)` that gives the Jacobian times v: the derivative along v.

    Examples
    --------
    >>> gd.jvp(lambda t: t**2)([1, 2], [1, 0])
    array([2., 0.])
    """
    return Jvp(function, argnums, True)


@overload
def vjp(function: Callable[Concatenate[T, P], Any]) -> Callable[Concatenate[Any, Any, P], T]: ...
@overload
def vjp(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]: ...
def vjp(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function `(theta, v, *args)` that gives v times the Jacobian, where v is shaped like the result.

    Examples
    --------
    >>> gd.vjp(lambda t: t**2)([1, 2], [1, 1])
    array([2., 4.])
    """
    return Jvp(function, argnums, False)
