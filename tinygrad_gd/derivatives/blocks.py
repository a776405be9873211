"""Call a function on data that is not in memory.

The function runs on tensors that have the data's whole shape and no value. Its graph is then solved in passes
over the rows. When it asks for a value on the way, as `if` does, the passes for that value run at once. Its
Python runs at every call, so no branch is ever stale.
"""

from __future__ import annotations

import collections
import contextvars
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..capture.nests import flatten, unflatten
from ..core.graph import Node, Settings, Value, walk
from ..core.op import INPUT, MASKED, SMALL, Op, as_array, as_node, placeholder
from ..core.tensor import Tensor, wrap
from ..core.trace import Trace
from ..errors import EscapeError, NonFiniteWarning, Place, here, warn
from ..ops.opaque import OPAQUE, with_arrays
from ..rewrite.row_axes import SELECTED, may_cut, name_of
from ..rewrite.row_labels import CoupledRowsError, Labels, coupled
from ..rewrite.rows import Run, solve
from .reading import MIN_BLOCK_BYTES, is_dask, is_unread, read, run_pass


class AllRowsError(CoupledRowsError, EscapeError):
    """The function asked for the value of something that is as long as the data."""


# Graphs that were not finite without their masks, each known by the lines of those.
_NEED_MASKS = collections.deque[frozenset[Place]](maxlen=64)


def _are_finite(values: Sequence[Value]) -> bool:
    return all(np.isfinite(value).all() for value in values)


class Unread:
    """What a trace turns to for the value, or the shape, of a node that depends on unread data."""

    def __init__(self, root: Trace, run: Run) -> None:
        self.root, self.run = root, run
        self.data: dict[Node, Any] = {}
        self.labels = Labels()
        self.selections: dict[Node, Value] = {}

    def tensor(self, array: Any) -> Tensor:
        dtype = as_array(np.empty(0, array.dtype)).dtype
        node = Node(INPUT, (), {"rows": True}, tuple(map(int, array.shape)), dtype, None, self.root, None)
        self.data[node] = array
        return wrap(node)

    def values(self, nodes: Sequence[Node], careful: bool = True) -> list[Value]:
        try:
            # In a context of its own, since the graphs that it builds are no part of this trace.
            quiet = np.errstate(all="ignore")(solve)
            return contextvars.Context().run(quiet, nodes, self.data, self.run, careful)
        except CoupledRowsError as error:
            raise self.root.refuse(error) from None

    def results(self, nodes: Sequence[Node]) -> list[Value]:
        """Masks slow a kernel down, and matter only beside NaN or infinity. So try without them first."""
        places = frozenset(node.place for node in walk(nodes) if node.op is MASKED)
        if places in _NEED_MASKS or not self.root.alarms:
            return self.values(nodes)
        values = self.values(nodes, careful=False)
        if not _are_finite(values) and _are_finite(values := self.values(nodes)):
            _NEED_MASKS.append(places)
        return values

    def row_axes(self, nodes: Sequence[Node]) -> list[int | None]:
        try:
            return [self.labels.axis(node) for node in self.labels.lower(nodes)]
        except CoupledRowsError as error:
            raise self.root.refuse(error) from None

    def fetch(self, node: Node) -> None:
        """Give `node` its value."""
        if self.row_axes([node]) != [None]:
            message = (
                f"This needs the values of all the rows at once (shape {node.shape}), and the data is read a "
                "block at a time. Stay with NumPy's functions, and reduce over the rows first."
            )
            raise self.root.refuse(AllRowsError(message))
        (node.value,) = self.values([node])

    def defer(self, op: Op, inputs: tuple[Node, ...], settings: Settings) -> Any:
        """The result of an op that normally runs at once to learn its shape; None if it still can."""
        axes = self.row_axes(inputs)
        lengths = {x.shape[axis] for x, axis in zip(inputs, axes) if axis is not None}
        if not lengths:
            return None
        name, place = name_of(op, settings), self.root.place or here()
        for theirs, ours in self._TOTALS if op is OPAQUE else ():
            if settings["function"] is theirs:
                args, kwargs = with_arrays(settings["form"], map(wrap, inputs))
                return ours(self, *args, **dict(kwargs))
        if may_cut(op, settings):
            shape, dtype = _probe(op, inputs, settings, max(lengths))
        elif op.expand and (simpler := op.expand(*map(wrap, inputs), **settings)) is not None:
            shape, dtype = simpler.shape, simpler.dtype
        else:
            raise self.root.refuse(coupled(name, place))
        traces = [x.trace for x in inputs if x.trace and not op.flat and dtype.kind in "fc"]
        trace = max(traces, key=lambda trace: trace.serial, default=self.root)
        node = Node(op, inputs, settings, shape, dtype, None, trace, place)
        self.row_axes([node])  # refuse here, and not at the end
        return wrap(node)

    # NumPy's functions that are plain calls elsewhere, but must be totals here.

    def _flatnonzero(self, a: Tensor) -> Value:
        (mask,) = self.labels.lower([as_node(a.astype(bool).ravel())])
        if mask not in self.selections:
            count = int(np.sum(wrap(mask)))
            self.selections[mask] = SELECTED(wrap(mask), count=count) if count else np.zeros(0, int)
        return self.selections[mask]

    def _nonzero(self, a: Tensor) -> tuple[Value]:
        if a.ndim != 1:
            message = (
                "A mask with several axes (`nonzero`) can't be applied a block at a time. Use np.where(mask, "
                "values, 0), or ravel both the mask and the values."
            )
            raise self.root.refuse(CoupledRowsError(message))
        return (self._flatnonzero(a),)

    def _count_nonzero(self, a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Value:
        return np.sum(a.astype(bool), axis, keepdims=keepdims)

    def _allclose(self, *args: Any, **kwargs: Any) -> Value:
        return np.all(np.isclose(*args, **kwargs))

    _TOTALS: Sequence[tuple[Any, Callable[..., Any]]] = (
        (np.flatnonzero, _flatnonzero),
        (np.nonzero, _nonzero),
        (np.count_nonzero, _count_nonzero),
        (np.allclose, _allclose),
    )


def _probe(op: Op, inputs: Sequence[Node], settings: Settings, rows: int) -> tuple[tuple[int, ...], Any]:
    """The shape and dtype of a result, from two tries on a few rows of ones."""
    one, two = (
        op.compute(
            *[np.ones([n if k == rows else k for k in x.shape], x.dtype)[()] for x in inputs], **settings
        )
        for n in (2, 3)
    )
    return tuple(a if a == b else rows for a, b in zip(one.shape, two.shape)), one.dtype


_ORDINARY = {np.ndarray, float, int, list, np.float64, str}


def holds_unread(items: Collection[Any]) -> bool:
    """Is there unread data among these arguments, or in a tuple or dict among them?"""
    for item in items:
        if type(item) not in _ORDINARY:
            inside = item.values() if isinstance(item, dict) else item if isinstance(item, tuple) else None
            if is_unread(item) if inside is None else holds_unread(inside):
                return True
    return False


def call_in_blocks(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    parameters: Collection[int] = (),
    run: Run = run_pass,
    quiet: bool = False,
) -> Any:
    """`function(*args, **kwargs)`, in arrays. The arguments at the positions `parameters` are not data."""
    given: dict[Any, Any] = {**{k: arg for k, arg in enumerate(args) if k not in parameters}, **kwargs}
    nests = {key: flatten(arg) if holds_unread([arg]) else ([arg], None) for key, arg in given.items()}
    leaves = [leaf for some, _ in nests.values() for leaf in some]
    if any(map(is_dask, leaves)):
        from .cluster import as_dask_array

        leaves = [as_dask_array(leaf) if is_dask(leaf) else leaf for leaf in leaves]
    largest = max(filter(is_unread, leaves), key=lambda array: math.prod(array.shape), default=None)
    with Trace() as root, np.errstate(all="ignore"):
        root.unread = unread = Unread(root, run)
        root.alarms, root.borrow = [], _cannot_change
        rows = None if largest is None or not largest.shape else largest.shape[0]
        fresh = iter([_argument(leaf, rows, unread) for leaf in leaves])
        given = {key: unflatten(structure, fresh) for key, (_, structure) in nests.items()}
        args = [given.pop(k, arg) for k, arg in enumerate(args)]
        leaves, structure = flatten(function(*args, **given))
        if root.escape is not None:
            raise root.escape
        nodes = [leaf.node for leaf in leaves if isinstance(leaf, Tensor)]
        values = unread.results([*nodes, *root.alarms])
    if not (quiet or all(values[len(nodes) :])):
        message = (
            "The gradient is not finite. To learn which step goes wrong, make the same call on rows that are "
            "loaded with np.array."
        )
        warn(message, NonFiniteWarning)
    found = iter(values)
    return unflatten(structure, [np.array(next(found))[()] if isinstance(x, Tensor) else x for x in leaves])


def _cannot_change(array: Any) -> bool:
    """A broadcast number or a read-only file, neither of which may be copied at its full size."""
    return not array.flags.writeable and (not any(array.strides) or is_unread(array.base))


def _argument(leaf: Any, rows: int | None, unread: Unread) -> Any:
    numbers = type(leaf) is np.ndarray and leaf.dtype.kind in "biuf"
    if numbers and leaf.shape[:1] == (rows,) and leaf.size > SMALL:
        return wrap(placeholder(as_array(leaf), unread.root))  # so that steps on it are done in blocks too
    if not is_unread(leaf):
        return leaf
    if not leaf.shape:
        return np.asarray(leaf)
    # One row can't be told from an axis that broadcasts, and a small array of another length is a table.
    small = leaf.shape[0] != rows and math.prod(leaf.shape) * leaf.dtype.itemsize <= MIN_BLOCK_BYTES
    return read(leaf, 0, leaf.shape[0]) if small or leaf.shape[0] < 2 else unread.tensor(leaf)
