"""The panels of a plot. Each draws what stays, and returns a function that shows the fits at a given time.

A plot calls that function once, for the end. An animation calls it for each frame.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..errors import InputError
from .runs import CLOCKS, Array, Run
from .summaries import shorten

Show = Callable[[float], None]
GREY = "#6c757d"


def cost_panel(ax: Axes, runs: Sequence[Run]) -> Show:
    """The cost on all the data, over steps or rows."""
    tracks = [(run, run.time[run.costs[0]], run.time[run.costs[0]], run.costs[1]) for run in runs]
    show = _tracks(ax, tracks, dots=30)
    costs = np.concatenate([run.costs[1] for run in runs])
    low, high = np.nanmin(costs), np.nanmax(costs)
    settled = [np.nanmax(run.costs[1]) for run in runs if not run.diverged]
    top = min(high, max(*settled, *(run.ceiling for run in runs))) if settled else high
    if low > 0 and top > 50 * low:
        ax.set_yscale("log")
    if top < high:  # one that diverges must not flatten the others
        logarithmic = ax.get_yscale() == "log"
        ax.set_ylim(low / (top / low) ** 0.05 if logarithmic else low - (top - low) / 20, top)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if max(run.time[-1] for run in runs) >= 1e5:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set(xlabel=CLOCKS[runs[0].clock], ylabel="cost")
    ax.grid(alpha=0.25)
    return show


def why_no_path(runs: Sequence[Run]) -> str | None:
    first = runs[0]
    if (size := max(run.theta.shape[1] for run in runs)) > 2:
        return f"A path needs one or two parameters, but there are {size}. Use kind='cost'."
    for run in runs[1:]:
        if run.theta.shape[1] != first.theta.shape[1] or not all(
            np.isclose(first.cost_at(flat), run.cost_at(flat), rtol=1e-4, equal_nan=True)
            for flat in (*run.theta[:2], run.theta[-1])
        ):
            return "These fits are of different costs, so they can't share a path. Plot each on its own."
    return None


def path_panel(ax: Axes, runs: Sequence[Run]) -> Show:
    """The path over the curve of the cost, or over its contours."""
    if reason := why_no_path(runs):
        raise InputError(reason)
    first, window = runs[0], _window(runs)
    if len(window) == 1:
        grid = np.linspace(*window[0], first.evaluations(50, 400))
        curve = np.array([first.cost_at([x]) for x in grid])
        ax.plot(grid, curve, color=GREY, linewidth=1.2)
        low = np.nanmin(curve)
        high = max(min(np.nanmax(run.costs[1]), run.ceiling) for run in runs)
        span = high - low if high > low else np.nanmax(curve) - low or 1.0
        ax.set_ylim(low - span / 12, low + 1.3 * span)  # steep walls must not flatten the valleys
        ax.set_ylabel("cost")
        tracks = [(run, run.time[run.costs[0]], run.theta[run.costs[0], 0], run.costs[1]) for run in runs]
    else:
        xs, ys = (np.linspace(*span, math.isqrt(first.evaluations(225, 3600))) for span in window)
        heights = np.array([[first.cost_at([x, y]) for x in xs] for y in ys])
        # Levels by quantile show the valley floor as well as the walls, whatever the scale of the cost.
        levels = np.unique(np.nanquantile(heights, np.linspace(0.08, 0.97, 12) ** 2))
        ax.contour(xs, ys, heights, levels, colors=GREY, linewidths=0.6, linestyles="solid", alpha=0.7)
        ax.set_ylim(*window[1])
        ax.set_ylabel(shorten(first.fit.names[1], 40), parse_math=False)
        tracks = [(run, run.time, run.theta[:, 0], run.theta[:, 1]) for run in runs]
    ax.set_xlim(*window[0])
    ax.set_xlabel(shorten(first.fit.names[0], 40), parse_math=False)
    ax.locator_params(axis="x", nbins=5)
    for run, _, x, y in tracks:
        ax.plot(x[0], y[0], "o", color=run.colour, markerfacecolor="white", zorder=3)
    _, _, x, y = tracks[0]
    away = 0, -14 if y[:2][-1] > y[0] else 8  # from the first step
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    ax.annotate("start", (x[0], y[0]), away, textcoords="offset points", ha="center", fontsize=9, bbox=box)
    return _tracks(ax, tracks, dots=100, end="*", crowded="-" if len(window) == 2 else ".")


def _window(runs: Sequence[Run]) -> list[tuple[float, float]]:
    """For each parameter, a range that holds the paths, or the first swings of those that diverge."""
    points = []
    for run in runs:
        entries, costs = run.costs
        count = entries[np.argmin(costs <= run.ceiling)] if run.diverged else len(run.theta)
        points.append(run.theta[: max(count, 2)])
    seen = np.concatenate(points)
    seen = seen[np.isfinite(seen).all(axis=1)]
    low, high = seen.min(axis=0), seen.max(axis=0)
    span = np.where(high > low, high - low, np.maximum(abs(high), 1))
    best = min(runs, key=lambda run: np.nanmin(run.costs[1]))
    centre = best.theta[best.costs[0][np.nanargmin(best.costs[1])]]  # show the far side of the valley too
    low, high = np.minimum(low - span / 6, centre - span / 2), np.maximum(high + span / 6, centre + span / 2)
    widths = high - low
    if widths.max() < 4 * widths.min():  # on equal scales, a round bowl looks round
        low, high = low - (widths.max() - widths) / 2, high + (widths.max() - widths) / 2
    return list(zip(low, high))


def _tracks(
    ax: Axes, tracks: Sequence[tuple[Run, Array, Array, Array]], dots: int, end: str = "", crowded: str = "-"
) -> Show:
    """A line through (x, y) for each run, with the marker `end` at its head. Past `dots` it is `crowded`."""
    drawn = []
    for run, time, x, y in tracks:
        style, layer = (".-", 2.5) if len(x) <= dots else (crowded, 2)
        (line,) = ax.plot(x, y, style, color=run.colour, linewidth=1.3, zorder=layer, label=run.label)
        (head,) = ax.plot([], [], marker=end, color=run.colour, markersize=11, mec="black", mew=0.5, zorder=4)
        drawn.append((line, head, time, x, y))

    def show(now: float) -> None:
        for line, head, time, x, y in drawn:
            count = int(np.searchsorted(time, now, "right"))
            line.set_data(x[:count], y[:count])
            head.set_data(x[count - 1 : count], y[count - 1 : count])

    return show


def fit_panel(ax: Axes, runs: Sequence[Run], predict: Callable[..., Any], data: Any) -> Show:
    """`predict(theta, x)` over the data. With several features, predictions against the observed values."""
    x, y = _two_arrays(runs[0].fit.data if data is None else data)
    columns = np.asarray(x, float).reshape(len(y), -1).T
    varying = [column for column in columns if np.ptp(column) > 0]  # a column of ones is no feature
    is_curve = len(varying) <= 1
    across = (varying or [columns[0]])[0] if is_curve else y
    order = np.argsort(across)[:: -(-len(y) // 2000)]
    if is_curve:
        ax.plot(across[order], y[order], ".", color=GREY, markersize=4, alpha=0.6)
    else:
        ax.plot([y.min(), y.max()], [y.min(), y.max()], color=GREY, linewidth=1)
    names = [
        shorten(str(getattr(item, "name", None) or name), 30)
        for item, name in zip(data or runs[0].fit.data, "xy")
    ]
    ax.set_xlabel(names[0] if is_curve else "observed", parse_math=False)
    ax.set_ylabel(names[1] if is_curve else "predicted", parse_math=False)

    def predictions(run: Run, entry: int) -> Array:
        with np.errstate(all="ignore"):
            found = np.asarray(predict(run.nest(run.theta[entry]), x), float).ravel()
        if found.size not in (1, len(y)):
            raise InputError(f"predict gave {found.size} values for {len(y)} rows. Return one for each row.")
        return np.broadcast_to(found, y.shape)[order]

    # Leave room for the starting line, unless that would squash the data flat.
    shown, span = np.concatenate([y, *(predictions(run, 0) for run in runs)]), np.ptp(y) or 1.0
    low, high = np.clip([np.nanmin(shown), np.nanmax(shown)], y.min() - span, y.max() + span)
    ax.set_ylim(low - span / 12, high + span / 12)
    style = "-" if is_curve else "."
    lines = [ax.plot(across[order], y[order], style, color=run.colour, label=run.label)[0] for run in runs]

    def show(now: float) -> None:
        for run, line in zip(runs, lines):
            line.set_ydata(predictions(run, run.reached(now) - 1))

    return show


def _two_arrays(data: Any) -> tuple[Any, Array]:
    if not isinstance(data, tuple | list) or len(data) < 2 or np.size(data[1]) != np.shape(data[0])[0]:
        raise InputError(
            "To draw predict(theta, x), the plot needs x and one y for each of its rows. Pass data=(x, y)."
        )
    return data[0], np.asarray(data[1], float).ravel()
