"""The loop for a stream: a step for each batch as it arrives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..errors import InputError, warn
from .batches import Rows, Sampler
from .checks import ConvergenceWarning, count
from .descent import take_step
from .run import Run, is_check
from .stochastic import choose, sample_of
from .streams import Feed, StreamError, StreamRows, StreamSampler

MOST_EPOCHS = 100  # if no length is given
VALIDATE_EVERY = 100  # steps, on a stream that has no epochs


def open_stream(data: Any, steps: Any, epochs: Any, optimizer: Any, starts: Any) -> StreamRows:
    """Check what is asked of a stream before any of it is used up."""
    feed = data if isinstance(data, Feed) else Feed(data)
    if feed.once and epochs is not None and count("epochs", epochs, 0) > 1:
        raise InputError(
            f"epochs={epochs} needs the batches again, but an iterator gives them only once. Pass a function "
            "that makes a new one, as in data=lambda: batches()."
        )
    if starts is not None or hasattr(optimizer, "advance"):
        what = "starts=" if starts is not None else type(optimizer).__name__
        raise InputError(
            f"{what} compares costs on all the data, and a stream gives one batch at a time. Leave it out, "
            "or store the data as arrays on disk."
        )
    # Only the default method reads ahead, and never further than the run will go.
    ahead = 1 if optimizer is not None else math.inf if steps is None else max(count("steps", steps, 0), 1)
    return StreamRows(feed, ahead, epochs)


def follow(run: Run) -> None:
    objective, course, stream = run.objective, run.course, run.objective.rows
    assert isinstance(stream, StreamRows) and isinstance(course.sampler, StreamSampler)
    try:
        if course.optimizer is None:
            choose(run)
        elif course.fallback is not None:  # the best θ for earlier data says nothing about this
            course.fallback = course.at.theta, math.inf
        if course.at.state is None:
            course.at = course.at._replace(state=course.optimizer.init(course.at.theta.copy()))
        _epochs(run, stream, course.sampler)
    finally:  # from here on, the recent rows are the fit's data
        objective.rows = stream.sample
        course.sampler.last = min(course.sampler.last, objective.rows.count)


def _epochs(run: Run, stream: StreamRows, sampler: StreamSampler) -> None:
    course, feed, epochs, exact = run.course, stream.feed, 0, run.exact
    run.exact = exact and stream.epochs is None  # a progress bar can't know how long an epoch is
    sampler.per_epoch = VALIDATE_EVERY if feed.once and run.validation else feed.per_epoch
    earlier = course.at.theta
    while run.going:
        if batch := _next(feed, sampler, course.at.step):
            _step(run, stream, sampler, *batch)
            continue
        epochs, theta = epochs + 1, run.answer()
        if feed.once:
            run.status = "exhausted"
            if run.exact:
                message = f"The stream ended {run.end - course.at.step:,} steps before steps= was reached."
                warn(message, ConvergenceWarning)
            break
        sampler.per_epoch = feed.per_epoch
        if run.validation and course.at.step not in course.validation:
            run.validate()
        if epochs == (stream.epochs if exact else MOST_EPOCHS):
            break
        if not exact and np.max(np.abs(theta - earlier)) <= run.tol * np.max(np.abs(theta)):
            run.status = run.status or "settled"
        earlier = theta
    run.exact = exact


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
    if hasattr(course.optimizer, "review") and (run.status == "diverged" or is_check(course.at.step)):
        best = course.fallback[0]  # it is judged afresh on the recent rows, since a stream may drift
        course.fallback = best, run.objective.cost(best, sample_of(run.objective, sampler.size))
        course.optimizer.review(run)
    if run.status is None:
        run.watch()


def _blame_gap(name: str, batch: Rows) -> None:
    """NaN is no fault in itself, since J may leave it out. It is one if the step failed."""
    if gap := batch.first_gap():
        raise StreamError(f"{name} has NaN or infinity in {gap}. Drop or fill such rows.") from None
