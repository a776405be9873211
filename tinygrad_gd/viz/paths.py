"""The panel that shows where θ went: over the cost's curve for one parameter, over its contours for two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..errors import InputError
from .panels import GREY, Show, Track, draw_tracks
from .runs import Array, Run
from .summaries import shorten


def why_no_path(runs: Sequence[Run]) -> str | None:
    if (size := max(run.theta.shape[1] for run in runs)) > 2:
        return f"A path needs one or two parameters, but there are {size}. Use kind='cost'."
    if not all(_share_a_cost(runs[0], run) for run in runs[1:]):
        return "These fits are of different costs, so they can't share a path. Plot each on its own."
    return None


def _share_a_cost(a: Run, b: Run) -> bool:
    if a.theta.shape[1] != b.theta.shape[1]:
        return False
    points = np.array([*b.theta[:2], b.theta[-1]]).clip(a.low, a.high).clip(b.low, b.high)
    return all(np.isclose(a.cost_at(flat), b.cost_at(flat), rtol=1e-4, equal_nan=True) for flat in points)


def path_panel(ax: Axes, runs: Sequence[Run]) -> Show:
    if reason := why_no_path(runs):
        raise InputError(reason)
    window = _window(runs)
    low, high = np.min([run.low for run in runs], axis=0), np.max([run.high for run in runs], axis=0)
    allowed = window.clip(low[:, None], high[:, None])
    tracks = _over_curve(ax, runs, allowed) if len(window) == 1 else _over_contours(ax, runs, allowed, window)
    ax.set_xlim(*window[0])
    ax.set_xlabel(shorten(runs[0].fit.names[0], 40), parse_math=False)
    ax.locator_params(axis="x", nbins=5)
    _draw_bounds(ax, runs, window, allowed)
    _mark_starts(ax, tracks)
    return draw_tracks(ax, tracks, dots=100, end="*", crowded="-" if len(window) == 2 else ".")


def _height(runs: Sequence[Run], *flat: Any) -> float:
    """The cost, by a fit whose bounds allow it to be asked."""
    return next((run.cost_at(flat) for run in runs if run.allows(flat)), np.nan)


def _over_curve(ax: Axes, runs: Sequence[Run], allowed: Array) -> list[Track]:
    grid = np.linspace(allowed[0, 0], allowed[0, 1], runs[0].evaluations(50, 400))
    curve = np.array([_height(runs, x) for x in grid])
    ax.plot(grid, curve, color=GREY, linewidth=1.2)
    low = np.nanmin([*curve, runs[0].costs[0]])
    high = max(min(np.nanmax(run.costs), run.ceiling) for run in runs)
    span = high - low if high > low else np.nanmax([*curve, low]) - low or 1.0
    ax.set_ylim(low - span / 12, low + 1.3 * span)  # steep walls must not flatten the valleys
    ax.set_ylabel("cost")
    return [Track(run, run.sampled(run.time), run.sampled(run.theta)[:, 0], run.costs) for run in runs]


def _over_contours(ax: Axes, runs: Sequence[Run], allowed: Array, window: Array) -> list[Track]:
    if np.ptp(allowed, axis=1).all():  # equal bounds leave no area
        xs, ys = (np.linspace(a, b, math.isqrt(runs[0].evaluations(225, 3600))) for a, b in allowed)
        heights = np.array([[_height(runs, x, y) for x in xs] for y in ys])
        # Levels by quantile show the valley floor as well as the walls, whatever the scale of the cost.
        levels = np.unique(np.nanquantile(heights, np.linspace(0.08, 0.97, 12) ** 2))
        look: Any = {"colors": GREY, "linewidths": 0.6, "linestyles": "solid", "alpha": 0.7, "zorder": 1.5}
        ax.contour(xs, ys, heights, levels, **look)
    ax.set_ylim(*window[1])
    ax.set_ylabel(shorten(runs[0].fit.names[1], 40), parse_math=False)
    tracks = []
    for run in runs:
        crossings = np.sum(abs(np.diff(run.theta, axis=0)) / np.ptp(window, axis=1))  # of the whole panel
        faint = len(runs) > 1 and not crossings < 10
        tracks.append(Track(run, run.time, run.theta[:, 0], run.theta[:, 1], faint))
    return tracks


def _draw_bounds(ax: Axes, runs: Sequence[Run], window: Array, allowed: Array) -> None:
    """A dashed line at each fit's bounds, and shade where no fit may go."""
    pens: Any = (ax.axvline, ax.axvspan), (ax.axhline, ax.axhspan)
    for k, (line, shade) in enumerate(pens[: len(window)]):
        for edge, limit in zip(window[k], allowed[k]):
            if edge != limit:
                shade(edge, limit, color="#e9ecef", linewidth=0, zorder=1)
        for run in runs:
            for bound in run.low[k], run.high[k]:
                if window[k, 0] < bound < window[k, 1]:
                    line(bound, color=run.colour, linestyle="--", linewidth=1, zorder=1.8)


def _mark_starts(ax: Axes, tracks: Sequence[Track]) -> None:
    for track in tracks:
        ax.plot(track.x[0], track.y[0], "o", color=track.run.colour, markerfacecolor="white", zorder=3)
    x, y = tracks[0].x, tracks[0].y
    away = 0, -14 if np.mean(y[:10]) > y[0] else 8  # from the first steps
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    ax.annotate("start", (x[0], y[0]), away, textcoords="offset points", ha="center", fontsize=9, bbox=box)


def _window(runs: Sequence[Run]) -> Array:
    """For each parameter, a range that holds the paths, or the first swings of those that diverge."""
    points = []
    for run in runs:
        first_swings = run.sampled(run.theta)[: max(int(np.argmin(run.costs <= run.ceiling)), 2)]
        points.append(first_swings if run.diverged else run.theta)
    seen = np.concatenate(points).astype(float)
    seen = seen[np.isfinite(seen).all(axis=1)]
    low, high = seen.min(axis=0), seen.max(axis=0)
    span = np.where(high > low, high - low, np.maximum(abs(high), 1))
    best = min(runs, key=lambda run: np.nanmin(run.costs))
    centre = best.sampled(best.theta)[np.nanargmin(best.costs)]  # show the far side of the valley too
    low, high = np.minimum(low - span / 6, centre - span / 2), np.maximum(high + span / 6, centre + span / 2)
    widths = high - low
    if widths.max() < 4 * widths.min():  # on equal scales, a round bowl looks round
        low, high = low - (widths.max() - widths) / 2, high + (widths.max() - widths) / 2
    return np.column_stack([low, high])
