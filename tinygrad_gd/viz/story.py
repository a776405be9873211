"""The story of one call: its nodes in the user's names, and each step of its backward pass.

Pictures and derivations are both told from it. It is built only when one of them is asked for.
"""

from __future__ import annotations

import contextlib
import gc
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..capture.calls import Argnums, Call, argument_names, as_cost, call, positions
from ..capture.nests import flatten, leaf_names, parameters, unflatten
from ..core.backprop import backprop, between
from ..core.graph import Node, Value, evaluate, walk
from ..core.op import CONSTANT, LEAF, as_array, placeholder
from ..core.tensor import Tensor, wrap
from ..core.trace import Trace
from ..derivatives.tape import Tape
from ..errors import InputError, KindError, Place
from .entries import Entry, Kind, Step
from .names import Scope, function_name, name_entries, number_repeats, same, scope_of
from .sites import Site, site_of


@dataclass
class Story:
    """The graph as it was typed. Only `value` and the parameters' `grad` come from the stabilised graph."""

    entries: list[Entry]  # inputs first
    cost: Entry
    parameters: list[Entry]  # one for each leaf of θ, used or not
    entry_of: dict[Node, Entry]
    steps: list[Step] = field(default_factory=list)  # none if the result is not one real number
    value: Value = None
    stabilised: bool = False  # true if they differ from what the steps give: after an overflow, or at a kink
    call: Call | None = None  # None for the story of a tensor
    arguments: list[str] = field(default_factory=list)  # J's names for its positional arguments
    guards: list[tuple[Node, Value]] = field(default_factory=list)  # the values that J branched on
    data: dict[Node, str] = field(default_factory=dict)  # the path of each array or float that was followed

    @property
    def gradient(self) -> Any:
        """What `gd.grad` gives; for a tensor, a list with the gradient of each leaf."""
        gradients = [entry.grad for entry in self.parameters]
        return gradients if self.call is None else unflatten(self.call.structure, gradients)


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """A long loop makes a million objects, all alive. Searching them for garbage doubles the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@without_collections()
def tell(subject: Any, args: Sequence[Any] = (), kwargs: Any = None, argnums: Argnums = 0) -> Story:
    """The story of `subject(*args, **kwargs)`, or of a tensor. No tensor's `.grad` is touched.

    >>> def J(theta, x):
    ...     a, b = theta
    ...     height = a + b * x
    ...     return height**2
    >>> story = tell(J, ([1, 2], 3.0))
    >>> [entry.label for entry in story.entries]
    ['theta', 'x', 'a', 'b', 'b * x', 'height', '2', 'J']
    >>> story.gradient
    array([14., 42.])
    """
    if isinstance(subject, Tensor):
        if args or kwargs:
            raise InputError("A tensor already has its values. Pass it alone, or pass the cost function.")
        leaves = [node for node in walk([subject.node]) if node.op is LEAF]
        return _backward(_forward(subject.node, dict.fromkeys(leaves), {}, {}, "cost"))
    if not callable(subject):
        kind = type(subject).__name__
        raise KindError(f"Expected a cost function and its arguments, or a gd.Tensor, but got {kind}.")
    try:
        return _tell_call(subject, args, kwargs or {}, argnums, follow_data=True)
    except Exception:
        pass  # J does something with its data that only real arrays can do, or will now fail as in gd.grad
    return _tell_call(subject, args, kwargs or {}, argnums, follow_data=False)


def _tell_call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Any, argnums: Argnums, follow_data: bool
) -> Story:
    chosen, names = positions(argnums, len(args)), argument_names(function, len(args))
    paths = [path for k in chosen for path in leaf_names(parameters(args[k])[1], names[k])]
    scope, data = scope_of(function), dict[Node, str]()
    with Trace() as root, np.errstate(all="ignore"):
        root.guards = guards = list[tuple[Node, Value]]()

        def as_data(argument: Any, name: str) -> Any:
            """Arrays and floats become nodes, so that `x**2` shows as a step and not as a bare result."""
            scope[name].append(argument)
            leaves, structure = flatten(argument)
            if not follow_data or not any(map(_is_data, leaves)) or len(leaves) > 100:
                return argument
            for k, path in enumerate(leaf_names(structure, name)):
                if _is_data(leaf := leaves[k]):
                    node = placeholder(leaf if type(leaf) is float else as_array(leaf).copy()[()], root)
                    data[node], leaves[k] = path, wrap(node)
            return unflatten(structure, leaves)

        given = [arg if k in chosen else as_data(arg, names[k]) for k, arg in enumerate(args)]
        made = call(function, given, {key: as_data(arg, key) for key, arg in kwargs.items()}, argnums)
        cost, root.guards = as_cost(made.result, function), None
        story = _forward(cost, dict(zip(made.variables, paths)), data, scope, function_name(function))
        story.call, story.arguments, story.guards, story.data = made, names, guards, data
        for entry in story.entries:  # data that were not followed: a DataFrame's column, a whole number
            root_name = entry.kind == "constant" and re.match(r"\w+", entry.name or "")
            if root_name and root_name[0] in (*names, *kwargs):
                entry.kind = "data"
        return _backward(story)


def _is_data(leaf: Any) -> bool:
    return isinstance(leaf, float) or (type(leaf) is np.ndarray and leaf.dtype.kind in "biufc")


def _forward(
    cost: Node, variables: dict[Node, Any], data: dict[Node, str], scope: Scope, function: str
) -> Story:
    entry_of: dict[Node, Entry] = {}
    sites: dict[Any, Site] = {}
    shared: dict[Site, Site] = {}  # one expression may be several instructions

    def site(place: Place) -> Site:
        key = (id(place[0]), place[1]) if type(place) is tuple else place  # hashing code is slow
        if key not in sites:
            sites[key] = shared.setdefault(found := site_of(place), found)
        return sites[key]

    def add(node: Node, kind: Kind, inputs: list[Entry]) -> Entry:
        entry = entry_of[node] = Entry(len(entry_of), node, kind, inputs, site(node.place))
        if name := getattr(node, "name", None):
            entry.name = str(name)
        return entry

    order = walk([cost])
    used = set(order)
    for node, path in [*variables.items(), *data.items()]:
        if node in variables or node in used:
            entry = add(node, "parameter" if node in variables else "data", [])
            if path is not None:
                entry.name = entry.path = path
            elif entry.name is None and len(entry.site.targets) == 1:
                entry.name = entry.site.targets[0]
    arguments = {source for node in variables for source in node.inputs if source.op is CONSTANT}
    for node in order:
        if node not in entry_of and node not in arguments:
            add(node, "inner" if node.inputs else "constant", [entry_of[source] for source in node.inputs])
    last = entry_of[cost]
    name_entries(list(entry_of.values()), scope, function)
    if last.kind != "parameter":
        last.kind, last.name = "cost", last.name or function
    entries = _merge_constants(entry_of)
    number_repeats(entries)
    return Story(entries, last, [entry_of[node] for node in variables], entry_of)


def _merge_constants(entry_of: dict[Node, Entry]) -> list[Entry]:
    """Each use of a captured array made its own node. Keep one entry for them, and number what is left."""
    latest: dict[str, Entry] = {}
    entries: list[Entry] = []
    roles: dict[Any, int] = {}
    for node, entry in entry_of.items():
        if entry.inputs:
            entry.inputs = [entry_of[source] for source in node.inputs]
        elif entry.kind == "constant" and entry.name is not None:
            if (twin := latest.get(entry.name)) and same(twin.node.value, node.value):
                entry_of[node] = twin
                continue
            latest[entry.name] = entry
        entry.index = len(entries)
        where = id(entry.site) if entry.whole or entry.name is None else None  # f(*theta), wherever it stands
        entry.role = roles.setdefault((where, entry.part, node.op, entry.name), len(roles))
        entries.append(entry)
    return entries


def _backward(story: Story) -> Story:
    cost, steps, entry_of = story.cost.node, story.steps, story.entry_of
    story.value = evaluate(cost)
    if np.prod(cost.shape) != 1 or cost.dtype.kind != "f":
        return story

    def watch(node: Node, position: int, upstream: Value, flow: Any) -> None:
        if node not in variables:
            steps.append(Step(len(steps), entry_of[node], position, upstream, flow))

    variables = {entry.node for entry in story.parameters}
    seeds = {cost: (np.ones(cost.shape, cost.dtype)[()], None)}
    order = between(variables, walk([cost]))
    with np.errstate(all="ignore"):
        gradients = backprop(order, seeds, watch=watch)
        tape = Tape(story.call or _call_of([entry.node for entry in story.parameters]), [cost])
        if [route.order for route in tape.routes] != [order]:  # gd.grad takes another way, so ask it too
            (safe,) = tape.outputs
            final = dict(zip(tape.variables, tape.pull({safe: seeds[cost]}, record=False)))
            pairs = [
                (evaluate(safe), story.value),
                *((g, gradients.get(node, 0)) for node, g in final.items()),
            ]
            story.stabilised = not all(
                np.allclose(*pair, rtol=1e-6, atol=0, equal_nan=True) for pair in pairs
            )
            story.value, gradients = evaluate(safe), gradients | final
    for node, gradient in gradients.items():
        entry_of[node].grad = gradient
    for entry in story.parameters:
        entry.grad = np.array(gradients.get(entry.node, np.zeros(entry.shape, entry.node.dtype)))[()]
    return story


def _call_of(leaves: list[Node]) -> Call:
    """A tensor's graph, as if one call had made all of it."""
    trace = Trace()
    trace.serial = 0
    return Call(leaves, None, None, trace)
