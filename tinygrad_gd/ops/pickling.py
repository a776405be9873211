"""A tensor pickles as a list of its graph's steps, so no chain is too long for it. An op pickles by name."""

from __future__ import annotations

import importlib
from typing import Any

from ..core.graph import Node, evaluate, walk
from ..core.op import OPS, Op
from ..core.tensor import Tensor, wrap
from ..core.trace import is_differentiated
from ..errors import line_of
from .exits import release
from .routing import ON_DEMAND


def _to_rows(tensor: Tensor) -> tuple[Any, ...]:
    if is_differentiated(tensor.node):
        release(tensor.node, "pickling")
    index = {node: k for k, node in enumerate(walk([tensor.node]))}
    rows = [
        (n.op, [index[m] for m in n.inputs], n.settings, n.shape, n.dtype, evaluate(n), line_of(n.place))
        + ({note: getattr(n, note) for note in ("name", "grad") if hasattr(n, note)},)
        for n in index
    ]
    return _from_rows, (rows,)


def _from_rows(rows: list[Any]) -> Tensor:
    nodes: list[Node] = []
    for op, sources, settings, shape, dtype, value, line, notes in rows:
        nodes.append(Node(op, tuple(nodes[k] for k in sources), settings, shape, dtype, value, None, line))
        for note, content in notes.items():
            setattr(nodes[-1], note, content)
    return wrap(nodes[-1])


def _op_named(name: str) -> Op:
    for module in ON_DEMAND.values():
        if name not in OPS:  # another process may not have needed SciPy's ops yet
            importlib.import_module(module)
    return OPS[name]


def _to_name(op: Op) -> tuple[Any, ...]:
    return _op_named, (op.name,)


Tensor.__reduce__ = _to_rows  # type: ignore[method-assign, assignment]
Op.__reduce__ = _to_name  # type: ignore[method-assign, assignment]
