"""Functions that find positions by comparing values, such as `argmax` and `searchsorted`.

A position has no gradient, but it picks one piece of the cost, as an `if` does. So each function here says
which comparisons it turns on, in case one of them ties.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import as_node, as_tensor, holds_tensor
from ..core.table import TABLE, implements
from ..core.tensor import Tensor, wrap
from ..core.trace import is_differentiated
from .exits import decide
from .memory import in_rule
from .opaque import OPAQUE, record_call, with_arrays

Rivals = list[tuple[Value, Value]]


def _like(found: Value, argument: Any) -> Value:
    return as_tensor(argument) if isinstance(found, Tensor) else np.asarray(argument)


def _winner(found: Value, a: Value, axis: int | None = None, *_: Any, **__: Any) -> Rivals:
    a = _like(found, a)
    rows = np.ravel(a) if axis is None or not a.ndim else np.moveaxis(a, axis, -1)
    starts = np.arange(found.size) * rows.shape[-1]
    return [(rows, np.ravel(rows)[starts + np.ravel(found)].reshape(*rows.shape[:-1], 1))]


def _neighbours(found: Value, a: Value, axis: Any = -1, *_: Any, **__: Any) -> Rivals:
    a = _like(found, a)
    rows = np.ravel(a)[found] if found.ndim <= 1 else np.take_along_axis(a, found, axis).swapaxes(axis, -1)
    return [(rows[..., :-1], rows[..., 1:])] if found.ndim else []


def _partitioned(found: Value, a: Value, kth: Any, axis: int | None = -1, *_: Any, **__: Any) -> Rivals:
    return _neighbours(record_call(np.argsort, (a, axis), {}), a, axis)


def _keys(found: Value, keys: Value, axis: int = -1) -> Rivals:
    keys = [_like(found, key) for key in keys if holds_tensor(key) or np.asarray(key).dtype.kind == "f"]
    return [pair for key in keys for pair in _neighbours(found, key, axis)]


def _edges(found: Value, a: Value, v: Value, side: str = "left", sorter: Value = None) -> Rivals:
    edges = _like(found, a) if sorter is None else _like(found, a)[_like(found, sorter)]
    return [(_like(found, v), edges[np.clip(k, 0, len(edges) - 1)]) for k in (found - 1, found) if len(edges)]


# The values that were compared, from the result and the arguments. Arrays and tensors serve alike.
_RIVALS: dict[Any, Callable[..., Rivals]] = {
    **dict.fromkeys((np.argmax, np.argmin, np.nanargmax, np.nanargmin), _winner),
    np.argsort: _neighbours,
    np.argpartition: _partitioned,
    np.unique: lambda found, ar, *_, **__: _partitioned(found, ar, 0, None),
    np.lexsort: _keys,
    np.searchsorted: _edges,
    np.digitize: lambda found, x, bins, right=False: _edges(found, bins, x),
}


def is_position(node: Node) -> bool:
    return node.op is OPAQUE and node.settings["function"] in _RIVALS


def _rivals(position: Node, read: Callable[[Node], Value]) -> Rivals:
    args, kwargs = with_arrays(position.settings["form"], map(read, position.inputs))
    return _RIVALS[position.settings["function"]](read(position), *args, **dict(kwargs))


def has_tie(position: Node, read: Callable[[Node], Value]) -> bool:
    with_itself = math.prod(position.shape) if _RIVALS[position.settings["function"]] is _winner else 0
    count = np.sum if read is wrap else np.count_nonzero
    return bool(sum(count(a == b) for a, b in _rivals(position, read)) != with_itself)


def comparisons_behind(position: Node) -> list[Node]:
    return [as_node(a < b) for a, b in _rivals(position, wrap)]


def _noted(found: Value) -> Value:
    sources = found.node.inputs if isinstance(found, Tensor) else ()
    moves = any(n.dtype.kind == "f" and is_differentiated(n) for n in sources)
    return wrap(decide(found.node)) if moves and not in_rule() else found


for _function in _RIVALS.keys() - {np.unique}:
    TABLE[_function] = lambda *args, _function=_function, **how: _noted(record_call(_function, args, how))


@implements(np.unique)
def unique(
    ar: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: Any,
) -> Any:
    _, first, *rest = record_call(np.unique, (ar, True, return_inverse, return_counts, axis), options)
    values = np.take(as_tensor(ar), _noted(first), axis)
    return (values, *[first] * return_index, *rest) if return_index or rest else values
