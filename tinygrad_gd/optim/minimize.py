"""`minimize`: check the call, set up a run, hand it to the loop that fits its optimizer, and report."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..capture.calls import Argnums
from ..capture.nests import flatten
from ..derivatives.reading import is_dask
from ..errors import InputError, KindError, warn
from .balance import check_balance
from .batches import Rows, Sampler
from .checks import ConvergenceWarning, DivergenceError, count, positive
from .constraints import Region
from .default import Default
from .descent import descend
from .following import follow, open_stream
from .history import Recorder
from .layout import Vector
from .native import Native
from .objective import Objective
from .result import Fit
from .rules import Rule
from .run import Course, Position, Progress, Run
from .searches import Search
from .seek import seek
from .stochastic import Automatic, choose, finish
from .stored import StoredObjective, rows_of
from .streams import StreamSampler, is_stream
from .tracing import FlatCost


def minimize(
    cost: Callable[..., Any],
    theta: Any,
    *,
    data: Any = None,
    args: Any = (),
    argnums: Argnums = 0,
    optimizer: Rule | Search | None = None,
    grad: Callable[..., Any] | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
    batch_size: int | None = None,
    sampling: str = "shuffle",
    seed: Any = None,
    check_batches: bool = True,
    bounds: Any = None,
    l1: Any = None,
    starts: Any = None,
    callback: Callable[[Progress], Any] | Sequence[Callable[[Progress], Any]] | None = None,
    callback_every: int = 1,
    validation: Any = None,
    patience: int = 10,
    history: str = "batch",
    progress: bool | None = None,
    compile: bool | None = None,
) -> Fit:
    """Find the θ that minimises `cost(theta, *data, *args)`.

    Parameters
    ----------
    cost : callable
        Written in plain NumPy. It returns one real number.
    theta : number, array or nest of those, or Fit
        Where to start. From a `Fit`, it goes on with that run's optimizer, state and batches.
    data : tuple of arrays, or a stream of such tuples, optional
        They share their first axis, and batches come from them. A lone array or DataFrame is one argument.
        They may be memory maps, or HDF5, Zarr or Dask arrays. A stream is an iterable of batches, or a
        function that makes one for each epoch; `fit.cost` is then the cost of its most recent rows.
    args : tuple, optional
        More arguments, passed as they are.
    argnums : int or sequence of int
        Where θ stands among the arguments. With a sequence, `theta` is a tuple.
    optimizer : optional
        A rule or a search from `gd.optim`. The default needs no rate and no scaling.
    grad : callable, optional
        A hand-written gradient, with the arguments of `cost`, to use in place of the derived one.
    steps, epochs : int, optional
        Run exactly this many. Otherwise it runs until it converges, and warns if it can't.
    max_steps : int, optional
        The limit on such a run: 10,000 for a search, and 100,000 or 100 epochs for a rule.
    tol : float, optional
        How near a minimum counts as converged, relative to θ: 1e-6, or 1e-3 on batches.
    batch_size : int, optional
        Rows for each step. An epoch keeps its short last batch.
    sampling : {"shuffle", "replace", "ordered"}
    seed : int or numpy.random.Generator, optional
        Fixes the batches and the random starts.
    check_batches : bool
        Refuse a cost whose minimum on batches is not its minimum on all the data.
    bounds : optional
        (low, high), or a pair for each parameter, or a nest of those like θ. None is no bound, and equal
        bounds hold a parameter fixed. `cost` is never called outside them; a start outside is moved in.
    l1 : number, or nest like θ, optional
        Add Σ l1·|θ| to the cost. Parameters that it removes are exactly zero.
    starts : int or list, optional
        How many starting points to try in all, or a list of others besides `theta`. The best fit is returned.
    callback : callable or list of them, optional
        Called with a `Progress` after every `callback_every` steps. It returns True to stop the run.
    validation : tuple of arrays, optional
        Held-out data. The run stops after `patience` epochs that don't lower its cost, and gives the best θ.
    history : {"batch", "full"}
        With batches, whether the history's costs are of a batch or of all the data.
    progress : bool, optional
        Show a progress bar. By default long runs do, in terminals and notebooks.
    compile : bool, optional
        Use native code. By default it does when that pays.

    Returns
    -------
    Fit
        If the run ends in an error or in Ctrl-C, the exception's `fit` holds the run so far.

    Examples
    --------
    >>> def J(theta, x, y):
    ...     return np.mean((theta[0] + theta[1] * x - y) ** 2) / 2
    >>> x, y = np.array([0.0, 1.0, 2.0]), np.array([1.0, 3.0, 5.0])
    >>> gd.minimize(J, [0, 0], data=(x, y)).theta.round(9)
    array([1., 2.])
    >>> rule = gd.optim.GradientDescent(lr=0.1)
    >>> gd.minimize(J, [0, 0], data=(x, y), optimizer=rule, batch_size=1, epochs=200, seed=0).theta.round(4)
    array([1., 2.])
    """
    options = {name: value for name, value in locals().items() if name not in ("theta", *ONE_RUN)}
    before = theta if isinstance(theta, Fit) else None
    if is_stream(data):
        rows: Rows = open_stream(data, steps, epochs, optimizer, starts)
        options["data"] = rows.feed  # type: ignore[attr-defined]
    else:
        rows = rows_of(data)
    args = args if isinstance(args, tuple) else (args,)
    if any(map(is_dask, args)):
        raise KindError("args= can't take Dask arrays. Pass them through data=, which reads them in chunks.")
    function = FlatCost(cost, before.theta if before else theta, len(rows.whole), args, argnums)
    if not np.isfinite(function.start).all():
        raise InputError("The starting point holds NaN or infinity. Start from finite numbers.")
    if grad is not None and not callable(grad):
        raise KindError(
            "grad= must be a function that takes the arguments of the cost. Leave it out to derive one."
        )
    if history not in ("batch", "full"):
        raise InputError(f"history={history!r} is unknown. Use 'batch' or 'full'.")
    callbacks: Any = (
        [] if callback is None else list(callback) if isinstance(callback, list | tuple) else [callback]
    )
    if not all(map(callable, callbacks)):
        raise KindError("callback= takes a function, or a list of them. Pass the function, not its result.")
    if tol is not None:
        positive("tol", tol)
    held_out = None if validation is None else rows_of(validation, "validation")
    if held_out and len(held_out.whole) != len(rows.whole):
        raise InputError(f"validation= must hold {len(rows.whole)} arrays, as data= does. Pass them alike.")
    kind = StoredObjective if rows.stored or (held_out and held_out.stored) else Objective
    objective = kind(function, rows, Region(function.layout, bounds, l1), grad, compile)
    sampler = _sampler(before, rows, batch_size, sampling, seed)

    def fit_from(start: Vector) -> Fit:
        course = _course(before, objective.region.clip(start), optimizer, sampler)
        if isinstance(objective, StoredObjective) and rows.stored and not sampler.full:
            objective.try_start(course.start)
        if check_batches and not (sampler.full or grad or before):
            check_balance(objective, course.start)
        end = course.at.step + _length(course, steps, epochs, max_steps)
        exact = steps is not None or epochs is not None
        watching = callbacks, count("callback_every", callback_every), held_out, count("patience", patience)
        near = tol or (1e-6 if sampler.full else 1e-3)
        run = Run(objective, course, end, exact, near, *watching, progress, history == "full")
        return _complete(run, functools.partial(_resume, options))

    with np.errstate(all="ignore"):
        fit = fit_from(function.start) if starts is None else _best(fit_from, objective, starts, sampler.seed)
    if fit._live().status == "growing" or (steps is None and epochs is None and fit.status not in QUIET):
        warn(fit.reason, ConvergenceWarning)
    return fit


ONE_RUN = "steps", "epochs", "max_steps", "starts"  # a run that is resumed doesn't inherit these
QUIET = "minimum", "callback", "validation", "exhausted", "settled"


def _resume(options: dict[str, Any], fit: Fit, **changes: Any) -> Fit:
    return minimize(theta=fit, **{**options, "optimizer": None, "batch_size": None, "seed": None, **changes})


def _sampler(before: Fit | None, rows: Rows, size: int | None, sampling: str, seed: Any) -> Sampler:
    if before is not None and not (old := before._course.sampler).full:
        sampling = old.sampling if size is None else sampling
        size, seed = size or getattr(old, "split", old.size), old.seed if seed is None else seed
    sampler = rows.sampler(size, sampling, seed)
    if before is not None and isinstance(sampler, StreamSampler):
        sampler.carry_on(before.history)
    return sampler


def _course(before: Fit | None, start: Vector, optimizer: Any, sampler: Sampler) -> Course:
    if not isinstance(optimizer, Rule | Search | None):
        raise KindError(
            f"optimizer={optimizer!r} is not an optimizer. "
            "Give one such as gd.optim.Adam(lr=0.01), or leave it out."
        )
    if before is None:
        course = Course(
            None, sampler, Position(0, start, None), start, np.abs(start), Recorder(len(start)), start
        )
    else:
        course = before._course.copy()
        theta = course.at.theta if np.array_equal(start, before._flat) else start
        kept = optimizer is None or _same_kind(optimizer, course.optimizer)
        course.sampler, course.at = (
            sampler,
            Position(course.at.step, theta, course.at.state if kept else None),
        )
    course.optimizer = optimizer or course.optimizer or (Default() if sampler.full else None)
    if isinstance(course.optimizer, Search) and not sampler.full:
        raise InputError(
            f"{type(course.optimizer).__name__} compares costs, so it needs all the data at each step. "
            "Leave out batch_size=, or use a rule such as gd.optim.Adam."
        )
    return course


def _same_kind(new: Any, old: Any) -> bool:
    """Can `new` take over the state of `old`?"""
    if type(new) is not type(old) or not isinstance(new, Rule):
        return type(new) is type(old)
    return bool(flatten(new.init(np.zeros(1)))[1] == flatten(old.init(np.zeros(1)))[1])


def _length(course: Course, steps: Any, epochs: Any, max_steps: Any) -> int:
    if sum(limit is not None for limit in (steps, epochs, max_steps)) > 1:
        raise InputError("steps=, epochs= and max_steps= each set the length of the run. Give only one.")
    if epochs is not None:
        return count("epochs", epochs, 0) * course.sampler.per_epoch
    if steps is not None or max_steps is not None:
        return count("steps", steps, 0) if max_steps is None else count("max_steps", max_steps, 0)
    return 10_000 if isinstance(course.optimizer, Search) else max(100_000, 100 * course.sampler.per_epoch)


def _complete(run: Run, again: Callable[..., Fit]) -> Fit:
    try:
        _drive(run)
        run.keep_best()
    except BaseException as error:
        if run.course.at.step or isinstance(error, KeyboardInterrupt):
            run.status = "interrupted"
            error.fit = Fit(run, again)  # type: ignore[attr-defined]
            error.add_note("The run so far is this exception's `fit`; at a prompt, `sys.last_value.fit`.")
        raise
    finally:
        if run.bar is not None:
            run.bar.close()
    fit = Fit(run, again)
    if run.status is None and isinstance(run.course.optimizer, Rule):
        run.status = "diverged" if not math.isfinite(fit.cost) else "growing" if _grew(run, fit) else None
    if run.status == "diverged" or (run.status == "growing" and not run.exact):
        failure = DivergenceError(f"{fit.reason} The run so far is this error's `fit`.")
        failure.fit = fit
        raise failure
    _ = fit.cost, fit.grad, fit.history
    sampler, objective = run.course.sampler, run.objective
    if sampler.full or objective.layout.size * sampler.rows <= 100_000:
        _ = fit.reason  # on large data the Hessian could cost more than the run, so it waits to be asked for
    return fit


def _drive(run: Run) -> None:
    course = run.course
    if run.validation and not course.validation:
        run.validate()
    if isinstance(course.sampler, StreamSampler):
        return follow(run)
    if course.optimizer is None:
        choose(run)
    if isinstance(course.optimizer, Search):
        return seek(run)
    native = Native(run)
    descend(run, native)
    native.confirm()
    if isinstance(course.optimizer, Automatic) and not run.exact and run.status in ("slowed", "jitter"):
        finish(run)


def _grew(run: Run, fit: Fit) -> bool:
    """Is the cost well above where it began, or has it turned to rise ever faster?"""
    if not run.course.sampler.full:
        first = run.objective.cost(run.course.start)
        return fit.cost > first + abs(first)
    costs = fit.history.cost[:-1] if run.course.recorder.stride > 1 else fit.history.cost
    rises, noise = np.diff(costs[-8:]), 1e6 * run.objective.noise(fit.cost)
    faster = len(rises) > 6 and rises[0] > noise and bool(np.all(np.diff(rises) > 0))
    return fit.cost > costs[0] + noise or (faster and not getattr(run.course.optimizer, "momentum", 1))


def _best(fit_from: Callable[[Vector], Fit], objective: Objective, starts: Any, seed: int | None) -> Fit:
    first, region = objective.function.start, objective.region
    if np.iterable(starts):
        others = [objective.layout.flat(start, "A point in starts=") for start in starts]
    else:  # anywhere between bounds; otherwise around the first, by about its own size
        random, shape = np.random.default_rng(seed or 0), (count("starts", starts) - 1, len(first))
        around = first + random.normal(size=shape) * np.maximum(np.abs(first), first == 0)
        around = 2 * region.clip(around) - around  # what falls outside a bound is mirrored in it
        between = region.low + random.random(shape) * (region.high - region.low)
        others = list(np.where(np.isfinite(between), between, around).astype(first.dtype))
    fits = [fit_from(first)]
    for start in others:
        if objective.trial(region.clip(start)).finite:
            try:
                fits.append(fit_from(start))
            except DivergenceError as error:
                fits.append(error.fit)
    close = 1e-6 * abs(lowest := min(fit.cost for fit in fits if fit.cost == fit.cost))
    close += 1e-14 * abs(fits[0].history.cost[0] - lowest)
    agreeing = [fit for fit in fits if fit.cost <= lowest + close]
    best = copy.copy(min(agreeing, key=lambda fit: (not fit.converged, fit.cost)))
    best.starts, best.agree = fits, len(agreeing)
    return best
