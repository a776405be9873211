"""Plain arrays that a tensor has been written into.

An ndarray can't hold a tensor, so its memory gets a shadow: a tensor that redirected code is handed whenever
it loads that array, an alias or a view. Meanwhile the memory holds NaN, so that code which we don't see
can't read stale numbers unnoticed. It gets its old contents back when the call ends.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..core.op import as_tensor
from ..core.tensor import Tensor, wrap
from ..errors import InputError, UnsupportedError
from ..ops.cells import Cell, View, cell_of
from .ownership import is_table

SHADOWS: dict[int, Any] = {}  # by the id of the array that owns the memory, or of the pandas object
ORIGINALS: dict[int, Any] = {}  # by the id of the tensor, the plain object that it stands for
made: ContextVar[list[Any] | None] = ContextVar("shadows", default=None)


def owner_of(array: Any) -> Any:
    """The array whose memory `array` shows."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        owner = array if isinstance(array, np.ndarray) else owner
    return owner


class _Window(View):
    """A view that was taken of the plain array, and so is known only by the positions that it shows."""

    def __init__(self, cell: Cell, positions: Any) -> None:
        self.cell, self._positions, self.version = cell, positions, -1
        self.shape, self.dtype = positions.shape, cell.dtype
        self.parent = self.op = None  # type: ignore[assignment]

    def read(self) -> Any:
        if self.version != self.cell.version:
            self.node, self.version = self.cell.gather(self._positions), self.cell.version
        return self.node


class Shadow:
    def __init__(self, owner: Any) -> None:
        self.owner, self.before = owner, np.array(owner)
        self.tensor = as_tensor(self.before)
        self.views = {id(owner): (owner, self.tensor)}
        self.memory: Any = None  # for each entry in memory, its position in the tensor
        owner[...] = np.nan

    def restore(self) -> None:
        self.owner[...] = self.before

    def of(self, array: Any) -> Tensor:
        if id(array) not in self.views:
            tensor = wrap(None)  # type: ignore[arg-type]
            tensor._cell = _Window(cell_of(self.tensor).cell, self._positions(array))
            self.views[id(array)] = array, tensor
        return self.views[id(array)][1]

    def _positions(self, array: Any) -> Any:
        if array.dtype != self.owner.dtype:
            raise UnsupportedError("This view has another dtype than its array. Take it after the writes.")
        if self.memory is None:
            laid_out = np.empty_like(self.owner, np.intp, subok=False)
            laid_out[...] = cell_of(self.tensor).positions
            self.memory = laid_out.ravel("K")
        offset, *strides = (
            step // array.itemsize * self.memory.itemsize
            for step in (array.ctypes.data - self.owner.ctypes.data, *array.strides)
        )
        positions = np.ndarray(array.shape, np.intp, self.memory, offset, strides)
        positions.flags.writeable = array.flags.writeable
        return positions


class TableShadow:
    """The same for a Series or a DataFrame, which is itself left alone."""

    def __init__(self, owner: Any) -> None:
        from ..ops.pandas.functions import Table, lift  # type: ignore[attr-defined]

        self.owner, self.tensor = owner, Table(owner) if owner.ndim == 2 else lift(owner)

    def restore(self) -> None:
        pass

    def of(self, table: Any) -> Any:
        return self.tensor


def now(value: Any) -> Any:
    """`value`, or the tensor that stands for it."""
    if SHADOWS:
        is_view = issubclass(type(value), np.ndarray) and value.base is not None
        shadow = SHADOWS.get(id(owner_of(value) if is_view else value))
        if shadow is not None:
            return shadow.of(value)
    return value


def all_now(nest: Any) -> Any:
    """`now` through lists, tuples and dicts. One that holds no shadowed array stays the same object."""
    kind = type(nest)
    if not SHADOWS or not issubclass(kind, list | tuple | dict | collections.deque):
        return now(nest)
    old = list(nest.values() if isinstance(nest, dict) else nest)
    new = [all_now(item) for item in old]
    if all(a is b for a, b in zip(old, new)):
        return nest
    if isinstance(nest, dict):
        return dict(zip(nest, new))
    return kind(*new) if hasattr(kind, "_fields") else kind(new)


def writable(array: Any) -> Any:
    """The tensor to write to in place of a plain array of floats, or of a table. Anything else stays."""
    array, shadows = now(array), made.get()
    if shadows is not None and is_table(array):
        return _add(TableShadow(array), shadows).tensor
    if type(array) is not np.ndarray or array.dtype.kind not in "fc" or shadows is None:
        return array
    owner = owner_of(array)
    if not (array.flags.writeable and owner.flags.writeable):
        raise InputError("This array is read-only. Write to a copy of it.")
    if owner.dtype != array.dtype:
        raise UnsupportedError("This is a view of an array of another dtype. Write to that array itself.")
    return _add(Shadow(owner), shadows).of(array)


def _add(shadow: Any, shadows: list[Any]) -> Any:
    shadows.append(shadow)
    SHADOWS[id(shadow.owner)], ORIGINALS[id(shadow.tensor)] = shadow, shadow.owner
    return shadow


def is_shadowing() -> bool:
    return made.get() is not None


@contextlib.contextmanager
def shadowing() -> Iterator[None]:
    """Shadows last until the outermost of these blocks ends."""
    if is_shadowing():
        yield
        return
    shadows: list[Any] = []
    token = made.set(shadows)
    try:
        yield
    finally:
        made.reset(token)
        for shadow in shadows:
            SHADOWS.pop(id(shadow.owner), None)
            ORIGINALS.pop(id(shadow.tensor), None)
            shadow.restore()
