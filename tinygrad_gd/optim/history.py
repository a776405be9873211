"""The path of a run. It keeps every `stride`-th step, and doubles the stride rather than grow for ever."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from .layout import Vector

MAX_ENTRIES = 10_000
MAX_NUMBERS = 2_000_000  # in all the θs together, though 8 of them are always allowed


@dataclass(repr=False, eq=False)
class History:
    """The path of a fit, from its starting point to its last step. Long runs are thinned evenly.

    Attributes
    ----------
    step, rows : ndarray
        The steps taken, and the rows of data that they used, before each entry.
    theta : ndarray
        One line for each entry, with θ as a flat vector. `fit.names` names its columns.
    cost : ndarray
        The cost at that θ: of the next batch if `batch` is true, else of all the data.
    batch : bool
    validation : dict
        The cost on the validation data, by step.

    Examples
    --------
    >>> fit = gd.minimize(lambda x: x**2, 8, optimizer=gd.optim.GradientDescent(lr=0.25), steps=3)
    >>> print(fit.history.step, fit.history.cost, fit.history.theta[:, 0])
    [0 1 2 3] [64. 16.  4.  1.] [8. 4. 2. 1.]
    """

    step: Vector
    cost: Vector
    theta: Vector
    rows: Vector
    batch: bool
    validation: dict[int, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return (
            f"<History of {len(self)} entries, with costs of {'a batch' if self.batch else 'all the data'}>"
        )


class Recorder:
    """Entry k is for step k · stride."""

    def __init__(self, size: int) -> None:
        self.room = min(MAX_ENTRIES, max(8, MAX_NUMBERS // size)) - 1  # one is kept for the last step
        self.stride = 1
        self.costs: list[float] = []
        self.thetas: list[Vector] = []

    def reserve(self, step: int) -> None:
        """Thin the entries until there is room for all up to `step`."""
        while step // self.stride >= self.room:
            self.stride, self.costs, self.thetas = 2 * self.stride, self.costs[::2], self.thetas[::2]

    def add(self, step: int, cost: float, theta: Vector) -> None:
        self.reserve(step)
        if step == len(self.costs) * self.stride:
            self.extend([cost], [theta])

    def extend(self, costs: Iterable[float], thetas: Iterable[Vector]) -> None:
        self.costs.extend(costs)
        self.thetas.extend(thetas)

    def history(
        self, step: int, cost: float, theta: Vector, seen: Callable[[Vector], Vector], batch: bool
    ) -> History:
        """The entries before `step`, and one for `step` itself."""
        kept = min(-(-step // self.stride), len(self.costs), len(self.thetas))
        steps = np.append(np.arange(kept) * self.stride, step)
        costs, thetas = np.array([*self.costs[:kept], cost], float), np.array([*self.thetas[:kept], theta])
        return History(steps, costs, thetas, seen(steps), batch)
