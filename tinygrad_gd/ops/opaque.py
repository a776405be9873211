"""Calls that need no derivative, on data or with whole numbers as results. Each is recorded as it stands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.backprop import between
from ..core.graph import Node, Value, evaluate, walk
from ..core.op import LEAF, Op, as_node
from ..core.table import TABLE
from ..core.tensor import Tensor, wrap
from ..core.trace import assume, current, inner
from ..errors import UnsupportedError, here, name_of
from .exits import decide


class _Hole:
    """Stands for an array. A class is still the same object after pickling, which a string is not."""


def _take_arrays(item: Any, nodes: list[Node]) -> Any:
    """A hashable copy of `item` with a hole for each array, whose node goes to `nodes`."""
    if isinstance(item, Tensor) or (type(item) is np.ndarray and item.dtype.kind in "biufc"):
        nodes.append(as_node(item))
        return _Hole
    if type(item) in (list, tuple):
        return type(item), *[_take_arrays(part, nodes) for part in item]
    return item


def with_arrays(item: Any, values: Iterator[Value]) -> Any:
    """The item that `_take_arrays` copied, with `values` in its holes."""
    if type(item) is tuple:
        return item[0](with_arrays(part, values) for part in item[1:])
    return next(values) if item is _Hole else item


def _call(*values: Value, function: Any, form: Any, part: int | None) -> Any:
    args, kwargs = with_arrays(form, iter(values))
    result = function(*args, **dict(kwargs))
    return np.asarray(result if part is None else result[part])[()]


OPAQUE = Op("call", _call, None)


def _is_numeric(result: Any) -> bool:
    return (type(result) is np.ndarray or isinstance(result, np.generic)) and result.dtype.kind in "biufc"


def record_call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)` as a node with no gradient, or as a plain result that guards its inputs."""
    nodes: list[Node] = []
    form = _take_arrays((tuple(args), tuple(kwargs.items())), nodes)
    if function in (np.nonzero, np.flatnonzero, np.argwhere):
        nodes[0] = decide(nodes[0] if nodes[0].dtype == bool else as_node(wrap(nodes[0]) != 0))
    if (active := current.get()) and (unread := active.root.unread):
        waiting = unread.defer(OPAQUE, tuple(nodes), {"function": function, "form": form, "part": None})
        if waiting is not None:
            return waiting
    frozen = [np.broadcast_to(evaluate(n), n.shape) if n.shape else evaluate(n) for n in nodes]  # read-only
    plain_args, plain_kwargs = with_arrays(form, iter(frozen))
    try:
        result = function(*plain_args, **dict(plain_kwargs))
    except Exception:
        for node in nodes:  # if J catches this, what it does next holds for these values
            assume(node)
        raise
    trace = None
    for node in nodes:
        trace = inner(trace, node.trace)
    if trace is None or not trace.root.open:
        return result

    def recorded(value: Value, part: int | None) -> Tensor:
        settings = {"function": function, "form": form, "part": part}
        value = np.asarray(value)[()]
        place = root.place or here()
        tensor = wrap(Node(OPAQUE, tuple(nodes), settings, value.shape, value.dtype, value, root, place))
        if value.shape and root.guards is not None and not part:
            # Its shape may depend on values, and Python may use that alone, as in len(x[x > 0]).
            size = record_call(np.size, (tensor,), {}).node
            root.guards.append((size, evaluate(size)))
        return tensor

    root = trace.root
    if _is_numeric(result) or type(result) in (bool, int, float):
        return recorded(result, None)
    if type(result) is tuple and all(map(_is_numeric, result)):
        return tuple(recorded(value, part) for part, value in enumerate(result))
    for node in nodes:
        assume(node)
    return result


def no_derivative(function: Any) -> UnsupportedError:
    return UnsupportedError(
        f"{name_of(function)} has no derivative here. Write it with other NumPy functions, give it a rule "
        "with gd.custom_op, or wrap its arguments in gd.stop_gradient if they are meant as constants."
    )


def unknown(function: Any, args: Sequence[Any], kwargs: dict[str, Any], why: Any = None) -> Any:
    nodes: list[Node] = []
    _take_arrays((tuple(args), tuple(kwargs.values())), nodes)
    for node in nodes:
        if node.trace is not None and node.trace.differentiating:
            raise node.trace.refuse(why or no_derivative(function))
    if current.get() is None and any(node.trace is None and is_from_leaf(node) for node in nodes):
        raise why or no_derivative(function)
    return record_call(function, args, kwargs)


def is_from_leaf(node: Node) -> bool:
    order = walk([node])
    return node in between([n for n in order if n.op is LEAF], order)


def has_no_gradient(*functions: Any) -> None:
    """Declare functions whose results are indices, counts or truth values."""
    for function in functions:
        TABLE[function] = lambda *args, _function=function, **kwargs: record_call(_function, args, kwargs)


has_no_gradient(np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero)
has_no_gradient(np.isclose, np.allclose, np.array_equal, np.isin, np.round, np.around, np.fix)
