"""Nests: dicts, lists and tuples of arrays, taken apart into leaves and put together again."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import as_array, holds_tensor
from ..core.tensor import Tensor
from ..errors import KindError
from .ownership import is_labelled, is_table

# None for a leaf, else (type, keys or None, the structures of the children). It is hashable.
Structure = Any


def tensors_in(nest: Any) -> bool:
    """Is there a tensor in it, or what stands for a table of them?"""
    kind = type(nest)
    if issubclass(kind, list | tuple):
        return any(map(tensors_in, nest))
    if kind is dict:
        return any(map(tensors_in, nest.values()))
    return issubclass(kind, Tensor) or "_adapter" in kind.__dict__


def flatten(
    nest: Any, is_leaf: Callable[[Any], bool] | None = None, tables: bool = False
) -> tuple[list[Any], Structure]:
    """With `tables`, the labels of pandas objects go into the structure, and their values are leaves."""
    leaves: list[Any] = []

    def visit(item: Any) -> Structure:
        if isinstance(item, dict):
            return type(item), tuple(item), tuple(map(visit, item.values()))
        if isinstance(item, list | tuple) and not (is_leaf and is_leaf(item)):
            return type(item), None, tuple(map(visit, item))
        if (isinstance(item, Tensor) and is_labelled(item)) or (tables and is_table(item)):
            from ..ops.pandas import functions  # noqa: F401  (gives labelled tensors their methods)
            from ..ops.pandas.labelled import Labels, bare

            return Labels(item), None, (visit(bare(item)),)
        leaves.append(item)
        return None

    return leaves, visit(nest)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return next(iter(leaves)) if structure is None else _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items))
    if keys is not None:  # a subclass, whose constructor may take anything
        mapping = kind.__new__(kind)
        mapping.update(dict(zip(keys, items)))
        return mapping
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def _numbers_shape(item: Any) -> tuple[int, ...] | None:
    """The shape of a number, or of a rectangular list of numbers; None for anything else."""
    if isinstance(item, numbers.Number | np.bool_) or (isinstance(item, Tensor) and not item.shape):
        return ()
    if type(item) not in (list, tuple):
        return None
    shapes = set(map(_numbers_shape, item))
    shape = shapes.pop() if len(shapes) == 1 else None
    return None if shape is None else (len(item), *shape)


def is_array(item: Any) -> bool:
    """A list or tuple of numbers is one array, as in SciPy."""
    return _numbers_shape(item) is not None


def parameters(theta: Any) -> tuple[list[Value], Structure]:
    """The leaves of θ as float arrays (or tensors, inside another trace), and its structure."""
    if type(theta) is np.ndarray and theta.dtype == np.float64:
        return [theta], None
    leaves, structure = flatten(theta, is_array, tables=True)
    return [_as_parameter(leaf) for leaf in leaves], structure


def _as_parameter(leaf: Any) -> Value:
    if holds_tensor(leaf):
        array = leaf if isinstance(leaf, Tensor) else np.stack([_as_parameter(item) for item in leaf])
    elif leaf is None or isinstance(leaf, str) or callable(leaf):
        raise KindError(f"Parameters must be numbers or arrays, not {leaf!r}. Check `argnums` and the order.")
    elif not isinstance(leaf, np.ndarray) and np.asarray(leaf).dtype == object:
        raise KindError(
            f"Parameters can't be a {type(leaf).__name__}. Use arrays, or dicts, lists and tuples of them."
        )
    else:
        array = as_array(leaf)
    if array.dtype.kind == "c":
        raise KindError(
            "Parameters must be real. Pass the real and imaginary parts, and join them in the cost."
        )
    return array if array.dtype.kind == "f" else array.astype(float)


def leaf_names(structure: Structure, name: str) -> list[str]:
    """How each leaf is reached from a nest called `name`, such as "theta['W'][0]"."""
    if structure is None or not isinstance(structure[0], type):  # an array, or one with pandas labels
        return [name]
    _, keys, children = structure
    keys = range(len(children)) if keys is None else keys
    return [leaf for key, child in zip(keys, children) for leaf in leaf_names(child, f"{name}[{key!r}]")]
