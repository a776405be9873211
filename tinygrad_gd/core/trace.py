"""A trace is one call of a user's function on tensors. It notices whatever leaves the graph."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..errors import Error, EscapeError, LimitError, Place
from .graph import Node, Value, evaluate, next_serial

MAX_NODES = 4_000_000
STRETCH = 2_000  # a graph is looked over each time it has grown by this many nodes
GUARD, ALARM = 1, 2  # the bits of the status of a graph that has run again: which kind of check failed

current: ContextVar[Trace | None] = ContextVar("trace", default=None)


class Trace:
    """A `with` block in which a graph is recorded.

    The outermost trace, the `root`, differentiates nothing: data and comparisons belong to it, and it holds
    what the whole call shares. Each trace inside it takes one derivative, with respect to its own variables.
    """

    guards: list[tuple[Node, Value]] | None = None  # in a graph that will run again: the values it assumes
    alarms: list[Node] | None = None  # likewise: flags that are true while every derivative is finite
    hasty = False  # a tripped alarm will be met with a new trace, so this one may cut corners that trip it
    escape: Error | None = None  # kept, because the user's `except` or NumPy may swallow the error
    eager = False  # no result waits, since the user's code expects NumPy to raise its floating-point errors
    borrow: Callable[[Any], bool] | None = None  # says that a large array won't change, so needs no copy
    place: Place = None  # while set, new nodes are charged to this place
    unread: Any = None  # if the data is not in memory: what finds values and shapes by passes over it
    answers: dict[Any, Iterator[Node]] | None = None  # in a second run: the decisions that must not change
    room = MAX_NODES
    paused = False

    def __init__(self) -> None:
        self.parent = current.get()
        self.root: Trace = self if self.parent is None else self.parent.root
        self.serial = next_serial()
        self.open = True
        self.decisions: list[Node] = []  # conditions and positions, which leave only one side in the graph
        self.numbers_read: list[Node] = []  # the whole numbers that the user's Python has taken
        self.samples: dict[Node, Any] = {}  # for `ops/memory`

    def __enter__(self) -> Trace:
        self._token = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.open = False
        # These point back here, which would keep their arrays until the garbage collector ran.
        self.decisions, self.numbers_read, self.samples = [], [], {}
        current.reset(self._token)
        del self._token
        if self.paused:
            gc.enable()

    def grown(self) -> None:
        if self.open and (self.room <= 0 or len(self.decisions) > MAX_NODES // 5):
            raise self.refuse(
                LimitError(
                    f"The graph has passed {MAX_NODES:,} nodes, or a fifth as many branches. Is there a loop "
                    "that never ends? If not, write it as array operations, which take one node each."
                )
            )
        if self.open and gc.isenabled():  # a graph has no cycles, and looking for them triples the time
            self.paused = True
            gc.disable()

    @property
    def differentiating(self) -> bool:
        """Is a derivative still being taken through the nodes of this trace?"""
        return self.parent is not None and (self.open or self.parent.differentiating)

    def refuse(self, error: Error) -> Error:
        self.root.escape = self.root.escape or error
        return error


def is_differentiated(node: Node) -> bool:
    return node.trace is not None and node.trace.differentiating


def inner(a: Trace | None, b: Trace | None) -> Trace | None:
    """The trace of a node that has inputs from both `a` and `b`."""
    if a is None or b is None:
        return a or b
    young = a if a.serial > b.serial else b
    if a.root is not b.root and young.root.open and not (a.root.open and b.root.open):
        raise young.refuse(
            EscapeError(
                "This uses a tensor that was kept from an earlier call, so its gradient would be lost. "
                "Compute it afresh in each call, or keep its `.value` if it is meant as a constant."
            )
        )
    return young


def assume(node: Node) -> Value:
    """The value of a node, for Python to act on. A graph that runs again will check that it still holds."""
    value = evaluate(node)
    trace = node.trace or current.get()
    if trace is not None and trace.root.open:
        if trace.root.guards is not None:
            trace.root.guards.append((node, value))
        if node.dtype.kind in "iu":
            trace.root.numbers_read.append(node)
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False  # the graph still needs it
    return value
