"""A cost with its arguments by name, to be called again on copies of them."""

from __future__ import annotations

import contextlib
import inspect
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..capture.calls import Argnums, argument_names, positions
from ..capture.nests import flatten, leaf_names, parameters, unflatten
from ..viz.story import Story, tell

Axis = tuple[str, int]  # the path of an array among the arguments, and one of its axes


@dataclass
class Problem:
    function: Any
    arguments: dict[str, Any]  # by name; the first `count` are positional
    count: int
    argnums: Argnums

    @classmethod
    def of(cls, function: Any, args: Any, kwargs: dict[str, Any], argnums: Argnums) -> Problem:
        arguments = dict(zip(argument_names(function, len(args)), args)) | kwargs
        for name in [list(arguments)[k] for k in positions(argnums, len(args))]:
            leaves, structure = parameters(arguments[name])
            arguments[name] = unflatten(structure, leaves)
        for declared in signature(function).parameters.values():
            if declared.kind is not declared.POSITIONAL_ONLY and is_literal(declared.default):
                arguments.setdefault(declared.name, declared.default)
        return cls(function, {name: copied(x) for name, x in arguments.items()}, len(args), argnums)

    @property
    def chosen(self) -> list[str]:
        return [list(self.arguments)[k] for k in positions(self.argnums, self.count)]

    def leaves(self) -> Iterator[tuple[str, Any]]:
        for name, argument in self.arguments.items():
            leaves, structure = flatten(argument)
            yield from zip(leaf_names(structure, name), leaves)

    def attempt(self) -> Story | None:
        """The story, if J takes these arguments. They are ours, so what J says about them is not shown."""
        items = [(name, copied(x)) for name, x in self.arguments.items()]
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            try:
                args = [x for _, x in items[: self.count]]
                return tell(self.function, args, dict(items[self.count :]), self.argnums)
            except Exception:
                return None

    def resized(self, lengths: dict[Axis, int]) -> Problem:
        def resize(path: str, leaf: Any) -> Any:
            for axis in range(leaf.ndim if type(leaf) is np.ndarray else 0):
                if (path, axis) in lengths:
                    leaf = leaf.take(np.arange(lengths[path, axis]), axis, mode="wrap")
            return leaf

        leaves = (resize(path, leaf) for path, leaf in self.leaves())
        return replace(self, arguments=unflatten(flatten(self.arguments)[1], leaves))


def signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.Signature([inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)])


def is_literal(value: Any) -> bool:
    return value is None or type(value) in (bool, int, str) or (type(value) is float and np.isfinite(value))


def copied(argument: Any) -> Any:
    leaves, structure = flatten(argument)
    if not any(type(leaf) is np.ndarray for leaf in leaves):
        return argument
    return unflatten(structure, [leaf.copy() if type(leaf) is np.ndarray else leaf for leaf in leaves])
