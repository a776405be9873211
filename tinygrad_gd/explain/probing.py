"""A cost as a function of one flat vector, to be tried at any point."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..capture.calls import Argnums, positions
from ..capture.nests import flatten, leaf_names, parameters, unflatten
from ..derivatives import value_and_grad
from ..errors import InputError
from ..viz.names import argument_names, scope_of
from .differences import Slope, slope
from .problem import copied


class Cost:
    """`function` with its arguments. `start` holds all the parameters, end to end."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any, argnums: Argnums) -> None:
        self.function, self.args, self.kwargs, self.argnums = function, args, kwargs, argnums
        self.chosen = positions(argnums, len(args))
        self.parts = [parameters(args[k]) for k in self.chosen]
        self.leaves = [np.asarray(leaf) for leaves, _ in self.parts for leaf in leaves]
        self.arguments = argument_names(function, len(args))
        self.paths = [
            p for k, part in zip(self.chosen, self.parts) for p in leaf_names(part[1], self.arguments[k])
        ]
        if not sum(leaf.size for leaf in self.leaves):
            raise InputError("The parameters are empty, so there is no gradient to check. Check `argnums`.")
        self.start = flat(self.leaves)
        self.edges = np.cumsum([0, *(leaf.size for leaf in self.leaves)])
        self.epsilon = max(float(np.finfo(leaf.dtype).eps) for leaf in self.leaves)

    def at(self, vector: Any, dtype: Any = None) -> list[Any]:
        """Fresh arguments, with `vector` for the parameters."""
        pieces = zip(np.split(vector, self.edges[1:-1]), self.leaves)
        leaves = (piece.reshape(leaf.shape).astype(dtype or leaf.dtype)[()] for piece, leaf in pieces)
        args = list(map(copied, self.args))
        for k, (own, structure) in zip(self.chosen, self.parts):
            args[k] = unflatten(structure, [next(leaves) for _ in own])
        return args

    def name(self, k: int) -> str:
        i = int(np.searchsorted(self.edges, k, "right")) - 1
        index = np.unravel_index(k - self.edges[i], self.leaves[i].shape)
        return self.paths[i] + (f"[{', '.join(map(str, index))}]" if index else "")

    def points(self, count: int) -> list[tuple[Any, Any]]:
        """The given point and others near it at which the cost is defined, each with its gradient."""
        derive = value_and_grad(self.function, self.argnums)
        found = [(self.start, flat(flatten(derive(*self.at(self.start), **self.kwargs)[1])[0]))]
        rng = np.random.default_rng(0)
        for attempt in range(4 * count):
            if len(found) < count:
                moves = np.where(self.start == 0, 1, np.abs(self.start)) * rng.uniform(-1, 1, self.start.size)
                point = self.start + 0.3 * moves / 2 ** (attempt + 1 - len(found))
                with contextlib.suppress(Exception):  # it may lie outside the cost's domain
                    value, gradient = derive(*self.at(point), **self.kwargs)
                    if np.isfinite(value) and np.isfinite(gradient := flat(flatten(gradient)[0])).all():
                        found.append((point, gradient))
        return found

    def slope(self, point: Any, direction: Any) -> Slope:
        """In float64, whatever the parameters are."""
        result = np.asarray(self.function(*self.at(point, float), **self.kwargs))
        epsilon = float(np.finfo(result.dtype if result.dtype.kind == "f" else float).eps)

        def along(t: float) -> float:
            try:
                return float(
                    np.asarray(self.function(*self.at(point + t * direction, float), **self.kwargs)).item()
                )
            except Exception:  # the step left the cost's domain; a shorter one will do
                return np.nan

        size = float(np.abs(point[direction != 0]).max())
        found = slope(along, size or 1.0, epsilon)
        if 0 < size < 0.1 and not found.error < 1e-8 * abs(found.value):  # small by chance, not by nature
            return min(found, slope(along, 1.0, epsilon), key=lambda own: own.error)
        return found

    def axis(self, k: int) -> Any:
        return (np.arange(self.start.size) == k).astype(float)

    def counts(self) -> dict[int, str]:
        """Lengths that a mistaken factor may be: of the data, whether passed or captured, then of θ."""
        given = [
            (name, x) for k, (name, x) in enumerate(zip(self.arguments, self.args)) if k not in self.chosen
        ]
        captured = [(name, x) for name, values in scope_of(self.function).items() for x in values]
        found: dict[int, str] = {}
        for name, x in [*given, *self.kwargs.items(), *captured, *zip(self.paths, self.leaves)]:
            shape = (len(x),) if isinstance(x, list) else getattr(x, "shape", ())
            if type(shape) is tuple and shape and shape[0] > 2:
                found.setdefault(shape[0], f"len({name})")
                found.setdefault(int(np.prod(shape)), f"the size of {name}")
        return {m: what for m, what in found.items() if m}


def flat(leaves: list[Any]) -> Any:
    return np.concatenate([np.ravel(leaf) for leaf in leaves]).astype(float)
