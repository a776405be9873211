"""A tensor with the labels of a Series or a DataFrame, and the ways to move its entries by label."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.graph import Value
from ...core.op import as_node, as_tensor, holds_tensor
from ...core.tensor import Tensor, wrap
from ...errors import LIBRARIES, InputError, KindError
from ..exits import release
from ..routing import dispatch
from .arguments import unsupported

PANDAS = (pd.Series, pd.DataFrame)


class Labels:
    """The axes and the name of a table. Called on `[values]`, it puts them back, as a nest's type does."""

    def __init__(self, table: Any) -> None:
        self.axes, self.name = tuple(table.axes), table.name if table.ndim == 1 else None

    def __hash__(self) -> int:
        return hash(tuple(map(len, self.axes)))

    def __eq__(self, other: Any) -> bool:
        return type(other) is Labels and self.name == other.name and same_axes(self, other)

    def __call__(self, items: list[Value]) -> Any:
        (values,) = items
        if getattr(values, "shape", None) != tuple(map(len, self.axes)):
            return values  # a Jacobian or a history has more axes, or parts, than the labels cover
        return label(values, self.axes, self.name)

    def arranged(self, given: Any) -> Any:
        """The bare values of `given`. If it has labels, they must be these, and are put in this order."""
        given = from_dict(given)
        if not isinstance(given, (*PANDAS, Labelled)) or same_axes(self, given):
            return bare(given)
        if given.ndim != len(self.axes) or not all(
            theirs.is_unique and set(theirs) == set(ours) for theirs, ours in zip(given.axes, self.axes)
        ):
            raise InputError(
                f"Expected the labels {[list(axis[:8]) for axis in self.axes]}, but got "
                f"{[list(axis[:8]) for axis in given.axes]}. Use the same labels, or a plain array."
            )
        return bare(given)[np.ix_(*[theirs.get_indexer(ours) for theirs, ours in zip(given.axes, self.axes)])]


def same_axes(a: Any, b: Any) -> bool:
    return len(a.axes) == len(b.axes) and all(x is y or x.equals(y) for x, y in zip(a.axes, b.axes))


def label(values: Value, axes: Any, name: Any = None) -> Any:
    """`values` with these axes: a Labelled for a tensor, else a pandas object."""
    if values.shape != (shape := tuple(map(len, axes))):
        raise InputError(
            f"Values of shape {values.shape} don't fit labels of shape {shape}. Use `.to_numpy()`."
        )
    if not isinstance(values, Tensor):
        return pd.Series(values, *axes, name=name) if len(shape) == 1 else pd.DataFrame(values, *axes)
    result = object.__new__(Labelled)
    result._node, result._cell, result.axes, result.name = values.node, None, list(axes), name
    return result


def from_dict(x: Any) -> Any:
    """A dict of numbers as a Series. Anything else stays as it is."""
    return label(np.stack(list(x.values())), [pd.Index(list(x))]) if isinstance(x, dict) else x


def bare(x: Any) -> Any:
    """`x` without its labels, also inside lists and tuples."""
    if type(x) in (list, tuple):
        return type(x)(map(bare, x))
    x = x.numeric() if hasattr(type(x), "numeric") else x
    if type(x) is Labelled:
        return wrap(x.node)
    if not isinstance(x, (*PANDAS, pd.Index, pd.api.extensions.ExtensionArray)):
        return x
    values = x.to_numpy()
    if values.dtype != object:
        return values
    if holds_tensor(entries := values.ravel().tolist()):
        return np.stack(entries).reshape(values.shape)
    try:  # columns of mixed types, or with pd.NA
        return x.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise KindError(
            "This table holds something other than numbers. Select its numeric columns, or use `.assign`."
        ) from None


def lift(x: Any) -> Any:
    """A pandas object as a Labelled. Anything else stays as it is."""
    if hasattr(type(x), "numeric"):
        return x.numeric()
    return label(as_tensor(bare(x)), x.axes, Labels(x).name) if isinstance(x, PANDAS) else x


def plain(key: Any) -> Any:
    """An index with plain values for its tensors. A graph that runs again checks that they still hold."""
    if type(key) in (list, tuple):
        return type(key)(map(plain, key))
    if not isinstance(key, Tensor):
        return key
    values = release(key.node, "its use as a label")
    return label(values, key.axes, key.name) if type(key) is Labelled else values


def key_for(table: Any, key: Any) -> Any:
    """The plain key of `table[key]`. A function in it must see the table, and never its positions."""
    if type(key) is tuple:
        return tuple(key_for(table, item) for item in key)
    return plain(key(table) if callable(key) else key)


def gathered(values: Value, positions: Any, fill: Value = np.nan) -> Any:
    """The entries of `values` at a table of flat positions. A missing position gives `fill`."""
    at = np.asarray(positions.to_numpy() if isinstance(positions, PANDAS) else positions, float)
    missing = np.isnan(at)
    if at.shape == values.shape and np.array_equal(at.ravel(), np.arange(at.size)):
        taken = values
    elif not values.size:
        taken = as_tensor(np.ones(at.shape) * fill)
    else:
        taken = values.reshape(-1)[np.where(missing, 0, at).astype(int)]
        taken = np.where(missing, fill, taken) if missing.any() else taken
    return label(taken, positions.axes, Labels(positions).name) if isinstance(positions, PANDAS) else taken


def joined(parts: Sequence[Any], join: Callable[[list[Any]], Any]) -> Any:
    """The result of `join`, a pandas operation that only arranges the entries of several tables."""
    parts = [lift(part) for part in parts]
    if not all(type(part) is Labelled for part in parts):
        raise InputError("Only Series and DataFrames can be joined by label. Use np.concatenate for arrays.")
    starts = np.cumsum([0, *(part.size for part in parts)])
    positions = join([part.stand_in() + start for part, start in zip(parts, starts)])
    return gathered(np.concatenate([bare(part).reshape(-1) for part in parts]), positions)


class Indexer:
    """`.loc`, `.iloc`, `.at` or `.iat`."""

    def __init__(self, table: Any, name: str) -> None:
        self.table, self.name = table, name

    def __getitem__(self, key: Any) -> Any:
        key = key_for(self.table, key)
        return self.table.moved(lambda positions: getattr(positions, self.name)[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        key = key_for(self.table, key)
        self.table.write(lambda positions, new: getattr(positions, self.name).__setitem__(key, new), value)


class Labelled(Tensor):
    """What a Series or a DataFrame becomes once it depends on the parameters. `methods` adds the rest."""

    __slots__ = ("axes", "name")
    axes: list[Any]
    name: Any
    _adapter = "pandas"

    def stand_in(self) -> Any:
        """A pandas object with these labels, whose entries are their own flat positions."""
        return label(np.arange(float(self.size)).reshape(self.shape), self.axes, self.name)

    def like(self, values: Value) -> Any:
        return label(values, self.axes, self.name)

    def moved(self, move: Callable[[Any], Any]) -> Any:
        """The result of `move`, a pandas operation that only selects and arranges entries."""
        return gathered(bare(self), move(self.stand_in()))

    def write(self, assign: Callable[[Any, Any], None], value: Any) -> None:
        """Do in place what `assign(table, value)` does to a pandas object."""
        value, positions = lift(value), self.stand_in()
        new = as_tensor(bare(value))
        at = self.size + np.arange(float(new.size)).reshape(new.shape)
        assign(positions, value.like(at) if type(value) is Labelled else at[()])
        self.become(gathered(np.concatenate([bare(self).reshape(-1), new.reshape(-1)]), positions))

    def become(self, other: Any) -> Labelled:
        self._node, self._cell, self.axes = as_node(other), None, other.axes
        return self

    def __getitem__(self, key: Any) -> Any:
        return self.moved(lambda positions: positions[key_for(self, key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.write(lambda positions, new: positions.__setitem__(key_for(self, key), new), value)

    def __delitem__(self, key: Any) -> None:
        self.become(self.moved(lambda positions: positions.drop(key, axis=self.ndim - 1)))

    def __iter__(self) -> Iterator[Any]:
        if _package(sys._getframe(1)) == "pandas":  # it takes this for a list, and would lose the labels
            release(self.node, "a function of pandas")
        yield from bare(self) if self.ndim == 1 else self.axes[1]

    def __contains__(self, key: Any) -> bool:
        return key in self.axes[-1]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "reduce" and self.ndim == 1:
            return ufunc.reduce(*bare(args), **kwargs)
        if "out" in kwargs and type(kwargs["out"][0]) is not Labelled:
            return getattr(ufunc, method)(*bare(args), **kwargs)
        if method != "__call__" or kwargs:
            raise unsupported(f"np.{ufunc.__name__} with a method or a keyword")
        return dispatch(ufunc, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in Labelled.__slots__:
            raise AttributeError(name)
        if hasattr(PANDAS[self.ndim - 1], name):
            raise unsupported(f"`.{name}`")
        if name not in self:
            raise AttributeError(f"{PANDAS[self.ndim - 1].__name__} has no attribute {name!r}")
        return self[name]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        frame = sys._getframe(1)
        ours = frame.f_code.co_filename.startswith(LIBRARIES) or frame.f_code.co_name == "__instancecheck__"
        return Labelled if ours or _package(frame) in ("pandas", "scipy") else PANDAS[self.ndim - 1]


def _package(frame: Any) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def aligned(a: Any, b: Any, join: str = "outer", axis: Any = None) -> tuple[Any, Any]:
    """Two Labelled with matching labels. A Series matches the columns of a frame, unless `axis` is 0."""
    if a.ndim < b.ndim:
        return aligned(b, a, {"left": "right"}.get(join, join), axis)[::-1]
    if same_axes(a, b):
        return a, b
    if a.ndim == b.ndim:
        left, right = a.stand_in().align(b.stand_in(), join=join)
        return gathered(bare(a), left), gathered(bare(b), right)
    along = 0 if axis == 0 else 1
    left, right = a.stand_in().align(b.stand_in(), join=join, axis=along)
    spread = np.broadcast_to(np.expand_dims(bare(gathered(bare(b), right)), 1 - along), left.shape)
    return gathered(bare(a), left), label(spread, left.axes)
