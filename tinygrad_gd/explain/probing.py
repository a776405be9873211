"""A cost as a function of one flat vector, to be tried at any point."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..capture.calls import Argnums, argument_names, positions
from ..capture.nests import flatten, leaf_names, parameters, unflatten
from ..derivatives import value_and_grad
from ..errors import InputError
from ..viz.names import scope_of
from ..viz.story import Story, tell
from .differences import Slope, slope
from .problem import copied


class Block(NamedTuple):
    """One array of the parameters."""

    path: str
    leaf: Any
    columns: Any  # where its entries lie in the flat vector


class Point(NamedTuple):
    theta: Any
    value: float
    gradient: Any


class Probe:
    """`cost` with its arguments. `start` holds all the parameters, end to end."""

    def __init__(self, cost: Callable[..., Any], args: Any, kwargs: Any, argnums: Argnums) -> None:
        self.cost, self.args, self.kwargs, self.argnums = cost, args, kwargs, argnums
        self.chosen = positions(argnums, len(args))
        self.parts = [parameters(args[k]) for k in self.chosen]
        self.arguments = argument_names(cost, len(args))
        self.blocks: list[Block] = []
        size = 0
        for k, (leaves, structure) in zip(self.chosen, self.parts):
            for path, leaf in zip(leaf_names(structure, self.arguments[k]), map(np.asarray, leaves)):
                self.blocks.append(Block(path, leaf, np.arange(size, size + leaf.size)))
                size += leaf.size
        if not size:
            raise InputError("The parameters are empty, so there is no gradient to check. Check `argnums`.")
        self.start = flat([block.leaf for block in self.blocks])
        self.epsilon = max(float(np.finfo(block.leaf.dtype).eps) for block in self.blocks)
        self.names = [
            path + (str(list(index)) if index else "")
            for path, leaf, _ in self.blocks
            for index in np.ndindex(leaf.shape)
        ]

    def at(self, theta: Any, dtype: Any = None) -> list[Any]:
        """Fresh arguments, with the flat `theta` for the parameters."""
        leaves = (
            theta[own].reshape(leaf.shape).astype(dtype or leaf.dtype)[()] for _, leaf, own in self.blocks
        )
        args = list(map(copied, self.args))
        for k, (own, structure) in zip(self.chosen, self.parts):
            args[k] = unflatten(structure, [next(leaves) for _ in own])
        return args

    def point(self, theta: Any) -> Point:
        value, gradient = value_and_grad(self.cost, self.argnums)(*self.at(theta), **self.kwargs)
        return Point(theta, value, flat(flatten(gradient)[0]))

    def story(self, theta: Any) -> Story:
        return tell(self.cost, self.at(theta), self.kwargs, self.argnums)

    def points(self, count: int) -> list[Point]:
        """The given point, and others near it at which the cost is defined. A miss halves the distance."""
        found, rng, reach = [self.point(self.start)], np.random.default_rng(0), 0.3
        sizes = np.where(self.start == 0, 1, np.abs(self.start))
        for _ in range(4 * count):
            if len(found) == count:
                break
            with contextlib.suppress(Exception):  # it may lie outside the cost's domain
                point = self.point(self.start + reach * sizes * rng.uniform(-1, 1, sizes.size))
                if np.isfinite(point.value) and np.isfinite(point.gradient).all():
                    found.append(point)
                    continue
            reach /= 2
        return found

    def slope(self, point: Any, direction: Any) -> Slope:
        """In float64, whatever the parameters are."""

        def cost(t: float) -> Any:
            return np.asarray(self.cost(*self.at(point + t * direction, float), **self.kwargs))

        def along(t: float) -> float:
            try:
                return float(cost(t).item())
            except Exception:  # the step left the cost's domain; a shorter one will do
                return np.nan

        dtype = cost(0).dtype
        epsilon = float(np.finfo(dtype if dtype.kind == "f" else float).eps)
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
        captured = [(name, x) for name, values in scope_of(self.cost).items() for x in values]
        found: dict[int, str] = {}
        own = [(block.path, block.leaf) for block in self.blocks]
        for name, x in [*given, *self.kwargs.items(), *captured, *own]:
            shape = (len(x),) if isinstance(x, list) else getattr(x, "shape", ())
            if type(shape) is tuple and shape and shape[0] > 2:
                found.setdefault(shape[0], f"len({name})")
                found.setdefault(int(np.prod(shape)), f"the size of {name}")
        return {m: what for m, what in found.items() if m}


def flat(leaves: list[Any]) -> Any:
    return np.concatenate([np.ravel(leaf) for leaf in leaves]).astype(float)
