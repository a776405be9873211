"""The part that all derivatives share: record a call, pull gradients back through it, hand them over."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from ..capture.calls import Call, positions
from ..capture.nests import flatten, unflatten
from ..core.backprop import between
from ..core.graph import Node, Value, evaluate, walk
from ..core.op import Flow, as_node, as_tensor, holds_tensor
from ..core.tensor import Tensor, wrap
from ..core.trace import MAX_NODES, Trace, current
from ..errors import KindError
from ..ops.stable import stabilised
from ..rewrite import ties
from .blocks import call_in_blocks, holds_unread
from .diagnosis import is_sound, report_non_finite
from .sweeps import swept

P = ParamSpec("P")
T = TypeVar("T")  # the parameters, as the function sees them
R = TypeVar("R")


class Transformed(Generic[P]):
    """A function made from a user's function. It pickles whenever the user's function does."""

    def __init__(self, function: Callable[P, Any], *options: Any) -> None:
        if not callable(function):
            raise KindError(
                f"This needs a function, not {type(function).__name__}. Write gd.grad(J)(theta), not "
                "gd.grad(J(theta)). For a tensor, call its .backward()."
            )
        if options and np.asarray(options[0]).dtype.kind != "i":
            raise KindError(
                "argnums must be the position of an argument, or several positions. The parameters "
                "themselves go to the function that comes back: gd.grad(J)(theta)."
            )
        functools.update_wrapper(self, function, updated=())
        self.function, self.options = function, options

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.function, *self.options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {getattr(self.function, '__name__', self.function)}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current.get() is not None:
            return self.apply(args, kwargs, True)
        if holds_unread(args) or (kwargs and holds_unread(kwargs.values())):
            chosen = positions(self.options[0], len(args)) if self.options else ()
            return call_in_blocks(self, args, kwargs, chosen)
        return self._outermost(args, kwargs)

    @np.errstate(all="ignore")
    def _outermost(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        with Trace():
            return self.apply(args, kwargs, False)

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any], nested: bool) -> Any:
        """The result: tensors if `nested` in another trace, else arrays."""
        raise NotImplementedError


class Tape:
    """The graph from a call's variables to `outputs`, stabilised and ready for any number of pulls."""

    def __init__(self, call: Call, outputs: Sequence[Node]) -> None:
        self.variables, self.outputs = call.variables, list(outputs)
        self.root = call.trace.root
        self.root.room = MAX_NODES  # the limit is on what the user's code records
        order = walk(outputs, call.trace.serial)
        if new := stabilised(order):
            self.outputs = [new.get(node, node) for node in outputs]
            order = walk(self.outputs, call.trace.serial)
        live = between(self.variables, order)
        self.routes = ties.routes(self.outputs, self.variables, order, live, call.trace.serial)
        self.order = self.routes[0].order

    def pull(self, seeds: dict[Node, Flow], record: bool) -> list[Value]:
        """The gradient of each variable: tensors if `record`, else arrays."""
        room, self.root.room = self.root.room, 10 * MAX_NODES
        if record:
            seeds = {node: (wrap(as_node(seed)), mask) for node, (seed, mask) in seeds.items()}
        if self.root.unread:  # a plain mask would be spread over all the rows at once
            seeds = {
                node: (seed, mask if mask is None else as_tensor(mask))
                for node, (seed, mask) in seeds.items()
            }
        found = ties.pull(self.routes, seeds, wrap if record else evaluate, self.variables)
        self.root.room = room
        return found

    def gradient(self, record: bool) -> list[Value]:
        (cost,), active = self.outputs, current.get()
        if record and self.root.hasty and len(self.routes) == 1 and active and not active.differentiating:
            end = self.routes[0].new.get(cost, cost)
            if found := swept(end, self.variables, self.order, self.root, lambda: self.gradient(False)):
                return found
        return self.pull({cost: (cost.dtype.type(1), None)}, record)

    def check(self, derivatives: Sequence[Value]) -> None:
        """Warn if a derivative is not finite, or leave an alarm for a graph that will run again."""
        if self.root.alarms is not None:
            flags = [np.all(np.isfinite(d)) for d in derivatives]
            flags += [np.all(wrap(node) == wrap(node)) for node in self.outputs]
            self.root.alarms.extend(map(as_node, flags))
        elif not holds_tensor(derivatives) and not is_sound(self.outputs, derivatives):
            report_non_finite(self.outputs, self.variables)


def plain(nest: Any) -> Any:
    """`nest` with each tensor replaced by an array that the caller owns."""
    leaves, structure = flatten(nest)
    return unflatten(structure, [owned(x) if isinstance(x, Tensor) else x for x in leaves])


def owned(value: Value) -> Value:
    return np.array(evaluate(value.node) if isinstance(value, Tensor) else value)[()]
