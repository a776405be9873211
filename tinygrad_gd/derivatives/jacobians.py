"""Jacobians, Hessians and their products with vectors. Forward mode comes from two reverse passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..capture.calls import Argnums, Call, call, place_of, variable
from ..capture.nests import Structure, flatten, is_array, parameters, unflatten
from ..core.backprop import add
from ..core.errors import CostError, InputError, LimitError
from ..core.graph import Node, Value
from ..core.op import Flow, as_node
from ..core.tensor import wrap
from ..core.trace import Trace
from .gradients import grad
from .tape import P, Tape, Transformed, owned

MAX_ENTRIES = 10**8


def _record(
    function: Any, args: Sequence[Any], kwargs: Any, argnums: Argnums
) -> tuple[Call, Tape, Structure]:
    made = call(function, args, kwargs, argnums)
    if made.result is None:
        raise CostError("The function returned None. Add a `return`.", place_of(function))
    leaves, structure = flatten(made.result, is_array)
    nodes = [as_node(leaf) for leaf in leaves]
    nodes = [node if node.dtype.kind in "fc" else wrap(node).astype(float).node for node in nodes]
    return made, Tape(made, nodes), structure


def _seeds(nodes: Sequence[Node], flows: Sequence[Flow]) -> dict[Node, Flow]:
    seeds: dict[Node, Flow] = {}
    for node, flow in zip(nodes, flows):
        seeds[node] = add(seeds.get(node), flow)
    return seeds


def _matching(vector: Any, nodes: Sequence[Node], structure: Structure) -> list[Flow]:
    """The leaves of `vector`, which must be shaped like `nodes`."""
    leaves, _ = parameters(_in_order(vector, structure))
    if len(leaves) == 1 and len(nodes) > 1 and not any(node.shape for node in nodes):
        leaves = list(leaves[0])
    if [leaf.shape for leaf in leaves] != [node.shape for node in nodes]:
        raise InputError(
            f"The vector has shapes {[leaf.shape for leaf in leaves]}, but it must match "
            f"{[node.shape for node in nodes]}. Give it the same structure."
        )
    return [(leaf.astype(node.dtype), None) for leaf, node in zip(leaves, nodes)]


def _in_order(vector: Any, structure: Structure) -> Any:
    """`vector` with the keys of its dicts in the order of `structure`."""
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


def _unit_pulls(tape: Tape, record: bool) -> list[list[Value]]:
    """blocks[o][v] holds d outputs[o] / d variables[v], from one pull for each entry of the output."""
    blocks = []
    for output in tape.outputs:
        pulls = []
        for k in range(math.prod(output.shape)):
            unit = np.zeros(output.shape, bool)
            unit.flat[k] = True
            pulls.append(tape.pull({output: (unit.astype(output.dtype)[()], unit[()])}, record))
        blocks.append(
            [
                np.stack([pull[v] for pull in pulls]).reshape(output.shape + node.shape)
                if pulls
                else np.zeros(output.shape + node.shape, node.dtype)
                for v, node in enumerate(tape.variables)
            ]
        )
    return blocks


class Jacobian(Transformed[P]):
    def apply(self, args: Sequence[Any], kwargs: dict[str, Any], nested: bool) -> Any:
        made, tape, structure = _record(self.function, args, kwargs, self.options[0])
        rows, columns = (sum(math.prod(n.shape) for n in nodes) for nodes in (tape.outputs, tape.variables))
        if rows * columns > MAX_ENTRIES:
            raise LimitError(
                f"A dense {rows:,} × {columns:,} matrix is past the limit of {MAX_ENTRIES:,} entries. "
                "Use gd.hvp, gd.jvp or gd.vjp, which multiply by it without building it."
            )
        if rows <= columns and all(node.dtype.kind == "f" for node in tape.outputs):
            blocks = _unit_pulls(tape, nested)
        else:
            turned = _unit_pulls(_transposed(tape), nested)
            blocks = [
                [_turn(turned[v][o], len(node.shape)) for v, node in enumerate(tape.variables)]
                for o in range(len(tape.outputs))
            ]
        tape.check([block for row in blocks for block in row])
        return unflatten(
            structure, [unflatten(made.structure, row if nested else map(owned, row)) for row in blocks]
        )


def _turn(block: Value, leading: int) -> Value:
    return np.transpose(block, (*range(leading, block.ndim), *range(leading)))


class Jvp(Transformed[P]):
    """With `options[1]` false, this is the product from the other side."""

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any], nested: bool) -> Any:
        argnums, forward = self.options
        if len(args) < 2:
            raise InputError("The vector is missing. Call this as f(theta, v, *other_arguments).")
        made, tape, structure = _record(self.function, (args[0], *args[2:]), kwargs, argnums)
        if forward:
            flows = _matching(args[1], tape.variables, made.structure)
            turned = _transposed(tape)
            product = turned.pull(_seeds(turned.outputs, flows), nested)
        else:
            product = tape.pull(_seeds(tape.outputs, _matching(args[1], tape.outputs, structure)), nested)
        tape.check(product)
        return unflatten(structure if forward else made.structure, product if nested else map(owned, product))


def jacobian(function: Callable[P, Any], argnums: Argnums = 0) -> Callable[P, Any]:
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


def hessian(function: Callable[P, Any], argnums: Argnums = 0) -> Callable[P, Any]:
    """The function that gives the second derivatives of a cost. Nested parameters give a nest of nests.

    Examples
    --------
    >>> gd.hessian(lambda t: t[0] ** 2 * t[1])([1, 3])
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(grad(function, argnums), argnums)


def hvp(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function `(theta, v, *args)` that gives the Hessian times v, without building the Hessian.

    Examples
    --------
    >>> gd.hvp(lambda t: t[0] ** 2 * t[1])([1, 3], [1, 0])
    array([6., 2.])
    """
    return vjp(grad(function, argnums), argnums)


def jvp(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function `(theta, v, *args)` that gives the Jacobian times v: the derivative along v.

    Examples
    --------
    >>> gd.jvp(lambda t: t**2)([1, 2], [1, 0])
    array([2., 0.])
    """
    return Jvp(function, argnums, True)


def vjp(function: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function `(theta, v, *args)` that gives v times the Jacobian, where v is shaped like the result.

    Examples
    --------
    >>> gd.vjp(lambda t: t**2)([1, 2], [1, 1])
    array([2., 4.])
    """
    return Jvp(function, argnums, False)
