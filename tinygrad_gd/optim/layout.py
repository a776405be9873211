"""Optimizers see θ as one vector. A `Layout` turns the user's nest of parameters into it, and back."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..capture.nests import Structure, leaf_names, parameters, unflatten
from ..capture.ownership import is_table
from ..core.graph import Value
from ..core.tensor import Tensor
from ..errors import InputError

Vector = NDArray[Any]


class Layout:
    """Where each leaf of θ lies in the flat vector. `name` is what the user calls θ."""

    def __init__(self, theta: Any, name: str | Sequence[str] = "theta") -> None:
        leaves, self.structure = parameters(theta)
        self.shapes, self.dtypes = [leaf.shape for leaf in leaves], [leaf.dtype for leaf in leaves]
        self.edges = list(itertools.accumulate((leaf.size for leaf in leaves), initial=0))
        self.size, self.name = self.edges[-1], name
        if not self.size:
            raise InputError("There are no parameters. Give a starting point with at least one number.")
        self.dtype = np.result_type(*self.dtypes)

    def flat(self, theta: Any, what: str = "theta") -> Vector:
        """A new vector with the numbers of a nest that is shaped like θ."""
        return self.spread(theta, what, exact=True).astype(self.dtype, copy=False)

    def nest(self, flat: Value) -> Any:
        """θ as the user's function takes it, sharing no memory with `flat`, which may be a tensor."""
        flat = flat.copy()
        pieces = zip(self.edges, self.edges[1:], self.shapes, self.dtypes)
        leaves = []
        for start, stop, shape, dtype in pieces:
            leaf = flat if shape == flat.shape else flat[start:stop].reshape(shape) if shape else flat[start]
            leaves.append(leaf if leaf.dtype == dtype else leaf.astype(dtype))
        return unflatten(self.structure, leaves)

    def parts(self, nest: Any, what: str, is_whole: Any) -> Iterator[tuple[Any, tuple[int, ...]]]:
        """For each leaf of θ, the part of `nest` that applies to it (None if left out), and its shape."""
        return zip(_parts(nest, self.structure, what, is_whole), self.shapes)

    def spread(self, nest: Any, what: str, missing: float = 0.0, exact: bool = False) -> Vector:
        """A number for each parameter. Unless `exact`, one number may stand for a leaf or a whole branch."""
        parts = self.parts(nest, what, lambda part: not exact and (part is None or np.isscalar(part)))
        return np.concatenate([fill(part, shape, what, missing, exact) for part, shape in parts])

    def names(self) -> list[str]:
        """A name for each entry of the flat vector, such as "theta['W'][0, 1]"."""
        roots = [(self.structure, self.name)] if isinstance(self.name, str) else None
        leaves = [leaf for root in roots or zip(self.structure[2], self.name) for leaf in leaf_names(*root)]
        return [
            leaf + (str(list(index)) if index else "")
            for leaf, entries in zip(leaves, _entries(self.structure, iter(self.shapes)))
            for index in entries
        ]


def fill(part: Any, shape: tuple[int, ...], what: str, missing: float, exact: bool = False) -> Vector:
    try:
        array = np.asarray(part.value if isinstance(part, Tensor) else part)
        if array.dtype == object and not exact:
            array = np.where(np.equal(array, np.array(None)), missing, array)
        if part is None and exact:
            raise ValueError
        array = array.astype(float)
        if exact and array.squeeze().shape != tuple(n for n in shape if n != 1):
            raise ValueError
        return (array if exact else np.broadcast_to(array, shape)).ravel()
    except (ValueError, TypeError):
        got = f"shape {part.shape}" if hasattr(part, "shape") else f"{part!r:.60}"
        raise InputError(
            f"{what} has {got} where the parameters have shape {shape}. Give it numbers of that shape."
        ) from None


def _parts(nest: Any, structure: Structure, what: str, is_whole: Any) -> Iterator[Any]:
    if structure is None:
        yield nest
        return
    kind, keys, children = structure
    if is_whole(nest):
        items = [nest] * len(children)
    elif not isinstance(kind, type):  # pandas' labels
        items = [_by_label(kind, nest, what)]
    elif keys is not None and isinstance(nest, dict) and set(nest) <= set(keys):
        items = [nest.get(key) for key in keys]
    elif keys is None and isinstance(nest, list | tuple | np.ndarray) and len(nest) == len(children):
        items = list(nest)
    else:
        wanted = f"a dict with the keys {list(keys)}" if keys else f"a list of {len(children)} items"
        raise InputError(f"{what} is not structured like the parameters. Give {wanted}.")
    for item, child in zip(items, children):
        yield from _parts(item, child, what, is_whole)


def _by_label(labels: Any, nest: Any, what: str) -> Any:
    """The values for a Series or a DataFrame, in its order. A dict may leave labels out."""
    if not isinstance(nest, dict):
        return labels.arranged(nest) if is_table(nest) else nest
    if len(labels.axes) > 1 or not set(nest) <= set(labels.axes[0]):
        raise InputError(f"{what} is not labelled like the parameters. Give a table with their labels.")
    return [nest.get(label) for label in labels.axes[0]]


def _entries(structure: Structure, shapes: Iterator[tuple[int, ...]]) -> Iterator[Iterable[Any]]:
    """For each leaf, the index of each entry: positions, or pandas' labels."""
    if structure is None:
        yield itertools.product(*map(range, next(shapes)))
    elif not isinstance(structure[0], type):
        next(shapes)
        yield itertools.product(*structure[0].axes)
    else:
        for child in structure[2]:
            yield from _entries(child, shapes)
