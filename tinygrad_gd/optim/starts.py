"""Several starting points, and the best of their fits."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from .checks import DivergenceError, count
from .layout import Vector
from .objective import Objective
from .result import Fit


def best_fit(fit_from: Callable[[Vector], Fit], objective: Objective, starts: Any, seed: int | None) -> Fit:
    fits = [fit_from(objective.function.start)]
    for start in _others(objective, starts, seed):
        if objective.trial(objective.region.clip(start)).finite:
            try:
                fits.append(fit_from(start))
            except DivergenceError as error:
                fits.append(error.fit)
    lowest = np.nanmin([fit.cost for fit in fits])
    close = 1e-6 * abs(lowest) + 1e-14 * abs(fits[0].history.cost[0] - lowest)
    agreeing = [fit for fit in fits if fit.cost <= lowest + close]
    best = copy.copy(min(agreeing, key=lambda fit: (not fit.converged, fit.cost)))
    best.starts, best.agree = fits, len(agreeing)
    return best


def _others(objective: Objective, starts: Any, seed: int | None) -> list[Vector]:
    """Those that are listed, or random ones: between bounds, or else around the first by about its size."""
    if np.iterable(starts):
        return [objective.layout.flat(start, "A point in starts=") for start in starts]
    first, region = objective.function.start, objective.region
    random, shape = np.random.default_rng(seed or 0), (count("starts", starts) - 1, len(first))
    around = first + random.normal(size=shape) * np.maximum(np.abs(first), first == 0)
    around = 2 * region.clip(around) - around  # what falls outside a bound is mirrored in it
    between = region.low + random.random(shape) * (region.high - region.low)
    return list(np.where(np.isfinite(between), between, around).astype(first.dtype))
