"""`animate`: the panels of a plot, played over time."""

from __future__ import annotations

import base64
import numbers
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.animation import FuncAnimation, writers
from matplotlib.figure import Figure

from ..errors import InputError
from .plots import Panel, Predict, check_predict, heading, moments, panels
from .runs import Clock, Fits, runs_of


class Animation(FuncAnimation):
    """A Matplotlib animation that plays in a notebook, and saves a GIF without ffmpeg."""

    figure: Figure

    def save(self, filename: Any, writer: Any = None, *args: Any, **kwargs: Any) -> None:
        suffix = Path(filename).suffix.lower()
        if writer is None and suffix in (".gif", ".png", ".apng", ".webp"):
            writer = "pillow"
        elif writer is None and not writers.is_available(plt.rcParams["animation.writer"]):
            raise InputError(f"Saving an animation as {suffix!r} needs ffmpeg. Install it, or save a .gif.")
        super().save(filename, writer, *args, **kwargs)

    def _repr_html_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "descent.gif"), dpi=80)
            encoded = base64.b64encode(path.read_bytes()).decode()
        plt.close(self.figure)  # or a still of it would follow
        return f'<img alt="The descent, step by step" src="data:image/gif;base64,{encoded}">'


def animate(
    *fits: Fits,
    kind: Panel | None = None,
    predict: Predict | None = None,
    data: Sequence[Any] | None = None,
    by: Clock | None = None,
    labels: Sequence[str] | None = None,
    ax: Any = None,
    frames: int = 40,
    fps: float = 8,
) -> Animation:
    """Play one or more fits, step by step. It takes what `plot` takes; `predict` adds the moving line.

    Parameters
    ----------
    frames : int
        The most frames to use. A longer fit skips steps, more of them as it settles.
    fps : float
        Frames a second.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        It plays in a notebook, `.save("descent.gif")` writes it, and `.figure` is its figure.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> fit = gd.minimize(lambda x: x**2 - 4 * x, 8, optimizer=gd.optim.GradientDescent(lr=0.3), steps=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gd.animate(fit).save(path := pathlib.Path(folder, "descent.gif"))
    ...     path.read_bytes()[:3]
    b'GIF'
    """
    if not (
        isinstance(frames, numbers.Integral) and frames > 0 and isinstance(fps, numbers.Real) and fps > 0
    ):
        raise InputError(f"Got frames={frames!r} and fps={fps!r}. Give a whole number and a number above 0.")
    runs = runs_of(fits, labels, by)
    check_predict(predict, data)
    figure, shows, axes = panels(runs, kind, predict, data, ax)
    end = heading(runs, max(run.time[-1] for run in runs))
    title = figure.suptitle(end) if ax is None else axes[0].set_title(end)
    if ax is None:  # lay it out once, so that the frames are quick and don't wobble
        figure.draw_without_rendering()
        figure.set_layout_engine(None)

    def frame(time: float) -> Any:
        title.set_text(heading(runs, time))
        for show in shows:
            show(time)

    animation = Animation(figure, frame, list(moments(runs, frames, power=3)), interval=1000 / fps)
    animation.figure = figure
    return animation
