"""The loop for a stream: a step for each batch as it arrives."""

from __future__ import annotations

import numpy as np

from ..errors import warn
from .batches import Rows, Sampler
from .checks import ConvergenceWarning
from .run import Run
from .steps import take_step
from .stochastic import Automatic, prepare
from .streams import Feed, StreamError, StreamRows, StreamSampler

MOST_EPOCHS = 100  # if no length is given
VALIDATE_EVERY = 100  # steps, on a stream that has no epochs


def follow(run: Run) -> None:
    objective, course, stream = run.objective, run.course, run.objective.rows
    assert isinstance(stream, StreamRows) and isinstance(course.sampler, StreamSampler)
    try:
        prepare(run)
        _epochs(run, stream, course.sampler)
    finally:  # from here on, the recent rows are the fit's data
        objective.rows = stream.sample
        course.sampler.last = min(course.sampler.last, objective.rows.count)


def _epochs(run: Run, stream: StreamRows, sampler: StreamSampler) -> None:
    course, feed, epochs, asked = run.course, stream.feed, 0, run.problem.options["epochs"]
    sampler.per_epoch = VALIDATE_EVERY if feed.once and run.validation else feed.per_epoch
    earlier = course.at.theta
    while run.going:
        if batch := _next(feed, sampler, course.at.step):
            _step(run, stream, sampler, *batch)
            continue
        epochs, theta = epochs + 1, run.answer()
        if feed.once:
            run.status = "exhausted"
            if run.exact and asked is None:
                message = f"The stream ended {run.end - course.at.step:,} steps before steps= was reached."
                warn(message, ConvergenceWarning)
            break
        sampler.per_epoch = feed.per_epoch
        if run.validation and course.at.step not in course.validation:
            run.validate()
        if epochs == (asked if run.exact else MOST_EPOCHS):
            break
        if not run.exact and np.max(np.abs(theta - earlier)) <= run.tol * np.max(np.abs(theta)):
            run.status = run.status or "settled"
        earlier = theta


def _next(feed: Feed, sampler: StreamSampler, step: int) -> tuple[str, Rows] | None:
    """The batch for this step, and its name. With `batch_size=`, what arrives is first cut to that size."""
    batch = feed.peek()
    if batch and sampler.split and batch[1].count > sampler.split:
        name, rows = batch
        within = Sampler(rows.count, sampler.split, sampler.sampling, (sampler.seed or 0) + step)
        pieces = [(name, Rows(rows.take(within.batches(k)[0]))) for k in range(within.per_epoch)]
        feed.waiting.popleft()
        feed.waiting.extendleft(reversed(pieces))
    return feed.pop()


def _step(run: Run, stream: StreamRows, sampler: StreamSampler, name: str, batch: Rows) -> None:
    course, stream.batch = run.course, batch.whole
    try:
        take_step(run)
    except Exception as error:
        _blame_gap(name, batch)
        error.add_note(f"{name} was in use.")
        raise
    if run.status == "diverged":
        _blame_gap(name, batch)
    else:
        stream.feed.keep(batch)
        sampler.count(course.at.step, batch.count, course.recorder.stride)
    if isinstance(course.optimizer, Automatic):
        course.optimizer.review(run)
    if run.status is None:
        run.watch()


def _blame_gap(name: str, batch: Rows) -> None:
    """NaN is no fault in itself, since J may leave it out. It is one if the step failed."""
    if gap := batch.first_gap():
        raise StreamError(f"{name} has NaN or infinity in {gap}. Drop or fill such rows.") from None
