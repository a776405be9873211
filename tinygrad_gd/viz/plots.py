"""`plot`: choose the panels for some fits, and lay them out."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..errors import InputError, KindError
from .panels import Show, cost_panel, fit_panel
from .paths import path_panel, why_no_path
from .runs import CLOCKS, Array, Clock, Fits, Run, runs_of, spaced

Predict = Callable[[Any, Any], Any]
Panel = Literal["cost", "path", "fit"]


def plot(
    *fits: Fits,
    kind: Panel | None = None,
    predict: Predict | None = None,
    data: Sequence[Any] | None = None,
    by: Clock | None = None,
    labels: Sequence[str] | None = None,
    ax: Any = None,
) -> Figure:
    """Plot how one or more fits went: the cost over time and, for one or two parameters, the path.

    Parameters
    ----------
    *fits
        Results of `minimize`, or one list of them, or one dict of them by label.
    kind : {"cost", "path", "fit"}, optional
        Just that panel. The cost is always that of all the data, even for a fit by batches.
    predict : callable, optional
        `predict(theta, x)`. The plot is then a grid of up to nine steps, with the fitted line over the data.
    data : (x, y), optional
        The points for `predict`, if they are not the first two of the fit's own `data`.
    by : {"step", "rows"}, optional
        What time is measured in. Fits are compared by rows seen if one of them used batches.
    labels : sequence of str, optional
        One for each fit. By default they name the optimizers, and the settings in which those differ.
    ax : Axes or sequence of Axes, optional
        Draw here: the cost (or `kind`) on one, the path on a second. With `predict`, a step on each.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> fit = gd.minimize(lambda x: x**2 - 4 * x, 8, optimizer=gd.optim.GradientDescent(lr=0.1), steps=20)
    >>> [ax.get_xlabel() for ax in gd.plot(fit).axes]
    ['step', 'x']
    """
    runs = runs_of(fits, labels, by)
    check_predict(predict, data)
    if predict is None or kind not in (None, "fit"):
        return panels(runs, kind, predict, data, ax)[0]
    figure, axes = _grid(len(moments(runs, 9, power=4))) if ax is None else _given(ax)
    times = moments(runs, len(axes), power=4)
    for k, cell in enumerate(axes):
        time = times[min(k, len(times) - 1)]  # a fit of a few steps stays where it ended
        fit_panel(cell, runs, predict, data)(time)
        cell.set_title(heading(runs, time), fontsize=10)
        if ax is None:
            cell.label_outer()
    _legend(runs, figure, None if ax is None else axes[0])
    return figure


def check_predict(predict: Any, data: Any) -> None:
    if predict is None and data is not None:
        raise InputError("data= gives the points to draw predict(theta, x) over. Pass predict= as well.")
    if predict is not None and not callable(predict):
        raise KindError(
            f"predict= must be a function of (theta, x), but is of type {type(predict).__name__}."
        )


def _grid(steps: int) -> tuple[Figure, list[Axes]]:
    """The largest full grid that has no more cells than there are steps to show."""
    rows, columns = (3, 3) if steps >= 9 else (2, steps // 2) if steps >= 4 else (1, steps)
    size = max(0.8 + 2.4 * columns, 5), 1 + 2 * rows
    figure = plt.figure(figsize=size, layout="constrained", FigureClass=_Figure)
    return figure, list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)


def panels(
    runs: list[Run], kind: str | None, predict: Predict | None, data: Any, ax: Any
) -> tuple[Figure, list[Show], list[Axes]]:
    """A row of panels that show the end of the fits, and the functions that show other times."""
    makers: dict[str, Callable[..., Show]] = {"cost": cost_panel, "path": path_panel}
    if predict is not None:
        makers["fit"] = lambda ax, runs: fit_panel(ax, runs, predict, data)
    if kind is None:
        kinds = [*(["fit"] if predict else []), "cost", *([] if why_no_path(runs) else ["path"])]
    elif kind in makers:
        kinds = [kind]
    else:
        raise InputError(f"Can't plot kind={kind!r}. Use 'cost', 'path', or 'fit' together with predict=.")
    if ax is None:
        size = (1.8 + 3.4 * len(kinds), 3.4 + 0.2 * len(runs))
        figure = plt.figure(figsize=size, layout="constrained", FigureClass=_Figure)
        axes = list(figure.subplots(1, len(kinds), squeeze=False).flat)
    else:
        figure, axes = _given(ax)
        if len(axes) > len(kinds):
            raise InputError(f"There are {len(axes)} axes for the panels {kinds}. Pass at most one for each.")
    shows = [makers[name](cell, runs) for name, cell in zip(kinds, axes)]
    for show in shows:
        show(np.inf)
    _legend(runs, figure, None if ax is None else axes[0])
    return figure, shows, axes


def moments(runs: Sequence[Run], count: int, power: float) -> Array:
    """Up to `count` times at which some fit has an entry. The last is the end."""
    times = np.unique(np.concatenate([run.time for run in runs]))
    return times[spaced(len(times), count, power)] if count > 1 else times[-1:]


def heading(runs: Sequence[Run], time: float) -> str:
    run = runs[0]
    text = f"step {time:,.0f}" if run.clock == "step" else f"{time:,.0f} {CLOCKS[run.clock]}"
    return text if len(runs) > 1 else f"{text}, cost {run.cost_at(run.theta[run.reached(time) - 1]):.4g}"


def _given(ax: Any) -> tuple[Figure, list[Axes]]:
    axes = list(np.ravel(ax))
    if not axes or not all(isinstance(cell, Axes) for cell in axes):
        raise InputError("ax= must be Matplotlib axes, as from `figure, ax = plt.subplots()`.")
    return axes[0].figure.figure, axes


def _legend(runs: Sequence[Run], figure: Figure, ax: Axes | None) -> None:
    """Below our own figure, where it can cover nothing; inside the caller's axes."""
    if len(runs) > 1:
        handles, labels = [Line2D([], [], color=run.colour) for run in runs], [run.label for run in runs]
        if ax is None:
            columns = int(np.clip(11 * figure.get_figwidth() // (max(map(len, labels)) + 8), 1, len(runs)))
            legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
        else:
            legend = ax.legend(handles, labels, fontsize="small")
        for text in legend.get_texts():
            text.set_parse_math(False)


class _Figure(Figure):
    def _ipython_display_(self) -> None:
        """A notebook would show the figure twice: as a cell's result, and as one that is still open."""
        from IPython.display import Image, display

        self.savefig(image := io.BytesIO(), format="png")
        plt.close(self)
        display(Image(image.getvalue()))  # type: ignore[no-untyped-call]
