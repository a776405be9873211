"""The panels of a plot. Each draws what stays, and returns a function that shows the fits at a given time.

A plot calls that function once, for the end. An animation calls it for each frame.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..errors import InputError, KindError
from .names import same
from .runs import CLOCKS, HUGE, Array, Run
from .summaries import shorten

Show = Callable[[float], None]
GREY = "#6c757d"


class Track(NamedTuple):
    """A line through (x, y), with the time of each point."""

    run: Run
    time: Array
    x: Array
    y: Array
    faint: bool = False  # it would paint over the others


def draw_tracks(ax: Axes, tracks: Sequence[Track], dots: int, end: str = "", crowded: str = "-") -> Show:
    """Each track, with the marker `end` at its head. Past `dots` points its style is `crowded`."""
    drawn = []
    for run, _, x, y, faint in tracks:
        style, layer = (".-", 2.5) if len(x) <= dots else (crowded, 2.2)
        look: Any = (
            {"linewidth": 0.5, "alpha": 0.45, "zorder": 2} if faint else {"linewidth": 1.3, "zorder": layer}
        )
        (line,) = ax.plot(x, y, style, color=run.colour, label=run.label, **look)
        (head,) = ax.plot([], [], marker=end, color=run.colour, markersize=11, mec="black", mew=0.5, zorder=4)
        drawn.append((line, head))

    def show(now: float) -> None:
        for (_, time, x, y, _), (line, head) in zip(tracks, drawn):
            count = int(np.searchsorted(time, now, "right"))
            line.set_data(x[:count], y[:count])
            head.set_data(x[count - 1 : count], y[count - 1 : count])

    return show


def cost_panel(ax: Axes, runs: Sequence[Run]) -> Show:
    """The cost on all the data, over steps or rows."""
    tracks = [Track(run, run.sampled(run.time), run.sampled(run.time), run.costs) for run in runs]
    show = draw_tracks(ax, tracks, dots=30)
    costs = np.concatenate([run.costs for run in runs])
    low, high = np.nanmin(costs), np.nanmax(costs)
    settled = [np.nanmax(run.costs) for run in runs if not run.diverged]
    # One that diverges must not flatten the others.
    top = min(high, max(*settled, *(run.ceiling for run in runs))) if settled else high
    # An exact fit drops off the foot of a log scale, and so does one that is exact but for rounding.
    foot = np.min(costs[costs > costs[0] / HUGE], initial=top)
    if low >= 0 and top > 50 * foot:
        ax.set_yscale("log")
        margin = (top / foot) ** 0.05
        ax.set_ylim(foot / margin, top if top < high else top * margin)
    elif top < high:
        ax.set_ylim(low - (top - low) / 20, top)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if max(run.time[-1] for run in runs) >= 1e5:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set(xlabel=CLOCKS[runs[0].clock], ylabel="cost")
    ax.grid(alpha=0.25)
    return show


def fit_panel(ax: Axes, runs: Sequence[Run], predict: Callable[..., Any], data: Any) -> Show:
    """`predict(theta, x)` over the data. With several features, predictions against the observed values."""
    x, observed = _points(runs, data)
    y = _numbers(observed, "y").ravel()
    columns = _numbers(x, "x").reshape(len(y), -1).T
    varying = [
        column for column in columns if np.nanmax(column) > np.nanmin(column)
    ]  # a column of ones is no feature
    is_curve = len(varying) <= 1
    across = (varying or [columns[0]])[0] if is_curve else y
    order = np.argsort(across)[:: -(-len(y) // 2000)]
    least, most = np.nanmin(y), np.nanmax(y)
    if is_curve:
        ax.plot(across[order], y[order], ".", color=GREY, markersize=4, alpha=0.6)
    else:
        ax.plot([least, most], [least, most], color=GREY, linewidth=1)
    ax.set_xlabel(_name(x, "x") if is_curve else "observed", parse_math=False)
    ax.set_ylabel(_name(observed, "y") if is_curve else "predicted", parse_math=False)

    def predictions(run: Run, entry: int) -> Array:
        with np.errstate(all="ignore"):
            found = np.asarray(predict(run.nest(run.theta[entry]), x), float).ravel()
        if found.size not in (1, len(y)):
            raise InputError(f"predict gave {found.size} values for {len(y)} rows. Return one for each row.")
        return np.broadcast_to(found, y.shape)[order]

    # Leave room for the starting line, unless that would squash the data flat.
    shown, span = np.concatenate([y, *(predictions(run, 0) for run in runs)]), most - least or 1.0
    low, high = np.clip([np.nanmin(shown), np.nanmax(shown)], least - span, most + span)
    ax.set_ylim(low - span / 12, high + span / 12)
    style = "-" if is_curve else "."
    lines = [ax.plot(across[order], y[order], style, color=run.colour, label=run.label)[0] for run in runs]

    def show(now: float) -> None:
        for run, line in zip(runs, lines):
            line.set_ydata(predictions(run, run.reached(now) - 1))

    return show


def _points(runs: Sequence[Run], data: Any) -> tuple[Any, Any]:
    first, *others = [run.fit.data for run in runs] if data is None else [data]
    if (
        not isinstance(first, tuple | list)
        or len(first) < 2
        or (np.size(first[1]),) != np.shape(first[0])[:1]
    ):
        raise InputError(
            "To draw predict(theta, x), the plot needs x and one y for each of its rows. Pass data=(x, y)."
        )
    if not all(
        len(other) > 1 and all(a is b or same(a, b) for a, b in zip(first[:2], other)) for other in others
    ):
        raise InputError("These fits have different data. Pass the points to draw them over, as data=(x, y).")
    return first[0], first[1]


def _numbers(values: Any, name: str) -> Array:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        raise KindError(f"To be drawn, {name} must hold only numbers. Pass those as data=(x, y).") from None


def _name(values: Any, default: str) -> str:
    """What pandas calls a Series, or a frame's only column."""
    names = list(getattr(values, "columns", [getattr(values, "name", None)]))
    return shorten(str(names[0]), 30) if len(names) == 1 and names[0] else default
