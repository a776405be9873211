"""Random draws in redirected code: shifted and scaled by tensors, and seeded or not."""

from __future__ import annotations

import collections
import itertools
import random
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.table import Function
from .arrays import asarray
from .fingerprints import state_of
from .mentions import GENERATORS

# (serial, generator, state): a global generator was seeded from that state, or, with None, one was made
# with no seed. A scan of the code can foresee neither.
EVENTS: collections.deque[tuple[int, Any, Any]] = collections.deque(maxlen=1000)
next_serial = itertools.count().__next__


def note_seeding(function: Any, name: str, arguments: tuple[Any, ...]) -> None:
    seeded = any(argument is not None for argument in arguments)
    if name in GENERATORS and not seeded:
        EVENTS.append((next_serial(), None, None))
    elif name == "seed" and seeded:
        for module in (np.random, random):
            if function == module.seed:
                EVENTS.append((next_serial(), module, state_of(module)))


def _size(size: Any, *parameters: Value) -> Any:
    return size if size is not None else np.broadcast_shapes(*[asarray(x).shape for x in parameters]) or None


def _shifted(draw: Function, loc: Value = 0.0, scale: Value = 1.0, size: Any = None) -> Value:
    return asarray(loc) + asarray(scale) * draw(size=_size(size, loc, scale))


def _lognormal(draw: Function, mean: Value = 0.0, sigma: Value = 1.0, size: Any = None) -> Value:
    return np.exp(_shifted(lambda size: np.log(draw(size=size)), mean, sigma, size))


def _shuffle(draw: Function, x: Any) -> None:
    order = np.arange(len(x))
    draw(order)
    x[:] = [x[k] for k in order] if type(x) is list else x[order]


# Each takes the generator's method. The same underlying draw gives a value that is smooth in the parameters.
DRAWS: dict[str, Function] = {
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), _shifted),
    "lognormal": _lognormal,
    "shuffle": _shuffle,
    "permutation": lambda draw, x: asarray(x)[draw(len(x))],
    "choice": lambda draw, a, *args, **kwargs: asarray(a)[draw(len(a), *args, **kwargs)],
    "uniform": lambda draw, low=0.0, high=1.0, size=None: _shifted(draw, low, asarray(high) - low, size),
    "exponential": lambda draw, scale=1.0, size=None: _shifted(draw, 0.0, scale, size),
}
