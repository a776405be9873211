"""Record the graph of a story's gradient, with the parameters and the data as named inputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.backprop import backprop, between
from ..core.graph import Node, Value, evaluate, walk
from ..core.op import CONSTANT, as_node, placeholder
from ..core.tensor import wrap
from ..core.trace import MAX_NODES, Trace
from ..ops.opaque import OPAQUE
from ..ops.selection import WHERE
from ..ops.stable import stabilised
from ..viz.names import same, scope_of
from ..viz.story import Story
from .loops import FEWEST, Rolled

_PIECEWISE = re.compile("where|select|piecewise|choose|huber|heaviside|clip|mask|fmin|fmax|interp|vectorize")


@dataclass
class Recording:
    order: list[Node]  # all that a formula may need, inputs first
    gradients: list[Node]  # one for each parameter
    guards: list[tuple[Node, Value]]  # the values that J, or a rule, branched on
    inputs: dict[Node, str]  # how J's arguments reach each; the parameters come first
    names: dict[Node, str]  # the user's, for inputs, variables and constants
    adjoints: dict[Node, Node]  # the gradient of a named variable -> that variable
    looped: set[str]  # the names that a loop gives to one value after another
    checks: set[Node]  # conditions by which a library function, not the user, chooses a value
    typed: set[Node]  # what J computed, without the steps that a safer formula adds
    forward: set[Node]  # with those steps; the rest comes from the ops' rules


def record(story: Story, function: Any = None) -> Recording:
    paths = {entry.node: entry.path or entry.label for entry in story.parameters} | story.data
    with Trace() as root, np.errstate(all="ignore"):
        root.guards, root.room = [], 10 * MAX_NODES
        leaves = {node: placeholder(evaluate(node), root) for node in paths}
        rolled = Rolled(walk([story.cost.node, *(node for node, _ in story.guards)]), leaves)
        typed = walk([rolled.new[story.cost.node]])
        safer = stabilised(typed)
        cost = safer.get(typed[-1], typed[-1])
        variables = [leaves[entry.node] for entry in story.parameters]
        forward = walk([cost])
        one = wrap(as_node(np.ones(cost.shape, cost.dtype)))
        found = backprop(between(variables, forward), {cost: (one, None)}, wrap)
        gradients = [as_node(found[n] if n in found else np.zeros(n.shape)) for n in variables]
        guards = [(rolled.new[node], value) for node, value in story.guards] + root.guards
        guards = [
            (node, value) for node, value in guards if not (_is_size_of_result(node) or _is_status(node))
        ]
        sized = [rolled.new[node.inputs[0]] for node, _ in story.guards if _is_size_of_result(node)]

    names, checks, typed_conditions = dict[Node, str](), set[Node](), set[Node]()
    captured = list(_captured(function))
    for node in typed:
        entry = story.entry_of.get(rolled.origin.get(node, node))
        if entry is not None and entry.name is not None:
            names[safer.get(node, node)] = entry.name
        if node.op is CONSTANT and node.shape:
            holders = [
                name for name, array in captured if array.shape == node.shape and same(array, node.value)
            ]
            if holders and names.get(node) not in holders:
                names[node] = holders[0]
        if node.op is WHERE:
            own = entry is None or not entry.site.callee or _PIECEWISE.search(entry.site.callee)
            (typed_conditions if own else checks).add(safer.get(node.inputs[0], node.inputs[0]))
    names |= {leaves[node]: entry.name or "" for node in paths if (entry := story.entry_of.get(node))}
    made = [node for node in names if node.inputs and node is not cost]
    order = walk([*gradients, *(node for node, _ in guards), *sized, *made, *leaves.values()])
    distinct = {(names[node], node.op, node.inputs, repr(node.settings)) for node in made}
    counts = Counter(name for name, *_ in distinct)
    return Recording(
        order,
        gradients,
        guards,
        {leaves[node]: path for node, path in paths.items()},
        names,
        {as_node(found[node]): node for node in made if node in found},
        {name for name, count in counts.items() if count > FEWEST},
        checks - typed_conditions,
        {*typed, *safer.values()},
        {*forward, *walk([*typed[-1:], *(node for node, _ in guards), *sized])},
    )


def is_selection(node: Node) -> bool:
    """Does it list where a mask is true, as `x[mask]` needs to?"""
    return node.settings.get("function") in (np.nonzero, np.flatnonzero) and node.inputs[0].dtype == bool


def _is_status(node: Node) -> bool:
    """A solver's report of success, which is no branch of the cost."""
    while len(node.inputs) == 1 and node.op.name in ("trunc", "astype"):
        node = node.inputs[0]
    solve = node.inputs[0] if node.op.name == "index" else node
    return solve.op.name == "solver" and node.settings.get("key") == (solve.shape[0] - 1,)


def _is_size_of_result(node: Node) -> bool:
    """The size of what np.nonzero or np.argsort gave. A formula states that result's shape in its place."""
    return node.settings.get("function") is np.size and node.inputs[0].op is OPAQUE


def _captured(function: Any) -> Iterator[tuple[str, Any]]:
    """The arrays that `function` can reach by name: variables, items of tuples, and columns."""
    for name, values in scope_of(function).items():
        for value in values:
            if isinstance(value, np.ndarray):
                yield name, value
            elif type(value) is tuple or hasattr(type(value), "columns"):
                keys = list(range(len(value)) if type(value) is tuple else value.columns)[:50]
                parts = [(key, value[key]) for key in keys if hasattr(value[key], "shape")]
                yield from ((f"{name}[{key!r}]", np.asarray(part)) for key, part in parts)
