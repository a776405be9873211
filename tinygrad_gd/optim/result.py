"""`Fit`, what `minimize` returns."""

from __future__ import annotations

import dataclasses
import functools
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import InputError, warn
from . import uncertainty
from .history import History
from .layout import Vector
from .objective import Objective, Point
from .reasons import REASONS, advice_on_rate
from .run import Run
from .verdict import at_edge, runs_away

LISTED = 20  # parameters in a printed fit


class Fit:
    """The result of `minimize`. Print it for a summary.

    Attributes
    ----------
    theta, grad
        The parameters found and the gradient of J there, structured like the starting point.
    cost : float
        The cost at `theta` on all the data, with the l1 penalty if there is one.
    converged : bool
        True only at a minimum of that cost.
    status, reason : str
        Why the run stopped, in a word and in a sentence that says what to try.
    steps : int
    compiled : bool
        Whether native code did any of the work.
    history : History
    names : list of str
        A name for each entry of θ as a flat vector.
    label : str
        The optimizer and the size of its batches.
    data : tuple
        The data, as J takes it.
    starts, agree
        With `starts=`: the fit from each start, and how many of them reached this cost.

    Examples
    --------
    >>> fit = gd.minimize(lambda p: (p["a"] - 3) ** 2 + (p["b"] + 1) ** 2 + 5, {"a": 0, "b": 0})
    >>> print(fit)
    Converged to a minimum: no step nearby lowers the cost.
    cost 5 after ... of the default method
      p['a']   3
      p['b']  -1
    """

    def __init__(self, run: Run, again: Callable[..., Fit]) -> None:
        objective, course = run.objective, run.course
        self._run: Run | None = run
        self._course, self._layout, self._again = course, objective.layout, again
        self._flat = run.answer().astype(objective.layout.dtype)
        self.theta = objective.layout.nest(self._flat)
        self.steps, self.compiled, self.data = course.at.step, objective.compiled, objective.rows.whole
        self.label = getattr(course.optimizer, "label", type(course.optimizer).__name__)
        self.label += "" if course.sampler.full else f", batches of {course.sampler.size}"
        self.starts: list[Fit] = []
        self.agree = 1

    # These are worked out when first read, so that a run which is interrupted can end at once.

    @functools.cached_property
    def _point(self) -> Point:
        run = self._live()
        if run.point is not None and np.array_equal(run.point.theta, self._flat):
            return run.point
        return run.objective.point(self._flat)

    @functools.cached_property
    def cost(self) -> float:
        return self._point.cost

    @functools.cached_property
    def grad(self) -> Any:
        return self._layout.nest(self._point.gradient)

    @functools.cached_property
    def names(self) -> list[str]:
        return self._layout.names()

    @functools.cached_property
    def history(self) -> History:
        run, course, (step, theta, _) = self._live(), self._course, self._course.at
        objective, sampler = run.objective, course.sampler
        if not sampler.full:
            cost = objective.cost(theta, objective.rows.take(sampler.batches(step)[0]))
        else:
            cost = self.cost if np.array_equal(theta, self._flat) else objective.cost(theta)
        history = course.recorder.history(step, cost, theta, sampler.seen, not sampler.full)
        history.validation = dict(course.validation)
        if run.full_history and history.batch:
            history.cost, history.batch = np.array([objective.cost(t) for t in history.theta]), False
        return history

    @functools.cached_property
    def status(self) -> str:
        run = self._live()
        if run.status not in (None, "callback"):
            return run.status
        with np.errstate(all="ignore"):
            status = run.examine(self._point).status
            if status != "unfinished" or run.status:
                return status if status == "minimum" else run.status or status
            if runs_away(run.objective, self._point, self._course.start, ended=True):
                return "unbounded"
        if self.steps and np.array_equal(self._flat, self._course.start) and self._course.sampler.full:
            return "plateau"
        return "steps" if run.exact else "max_steps"

    @property
    def converged(self) -> bool:
        return self.status == "minimum"

    @functools.cached_property
    def reason(self) -> str:
        objective, course = self._live().objective, self._course
        text = REASONS[self.status].format(steps=self.steps)
        diverging = self.status in ("diverged", "growing")
        if diverging or self.status in ("steps", "max_steps"):
            with np.errstate(all="ignore"):
                point = objective.point(course.start) if diverging else self._point
                advice = advice_on_rate(objective, point, course.optimizer, diverging)
            text += advice + (
                " A batch may need a lower rate still." if advice and not course.sampler.full else ""
            )
        if self.status == "stalled" and objective.by_hand:
            text += " Check grad= with gd.check_gradient, too."
        if self.status in ("stalled", "max_steps"):
            with np.errstate(all="ignore"):
                edge = at_edge(objective, self._point, course.start)
            if edge:
                text += " The cost is not defined just beside θ: keep it away from there with bounds=."
            elif objective.survey.kinked:
                text += " The cost has kinks, which slow every method; for a penalty on |θ|, use l1=."
        return text + course.note

    def cost_at(self, theta: Any) -> float:
        """The cost on all the data at any θ, given as a flat vector or structured like `fit.theta`."""
        flat = isinstance(theta, np.ndarray) and theta.shape == self._flat.shape
        return self._objective().cost(theta if flat else self._layout.flat(theta))

    def resume(self, **options: Any) -> Fit:
        """Go on as if the run had never stopped, and give a new fit. `steps=` and `epochs=` count from here.

        It takes the keywords of `minimize`. Those left out stay as they were, but for the length of the run.
        """
        self._live()
        return self._again(self, **options)

    def covariance(self, kind: str | None = None, of: Any = None, rows: int | None = None) -> Vector:
        """The covariance matrix of θ as a flat vector, in the order of `names`, or of the result of `of`.

        The arguments are those of `standard_errors`.
        """
        return np.asarray(uncertainty.covariance(self._objective(), self._minimum(), kind, of, rows)[0])

    def standard_errors(self, kind: str | None = None, of: Any = None, rows: int | None = None) -> Any:
        """The standard error of each parameter, structured like θ.

        One that the data can't identify is infinite, and one on a bound is NaN. Both come with a warning.

        Parameters
        ----------
        kind : {"squares", "nll", "mean_nll", "deviance"}, optional
            What the cost is: a sum or mean of squared residuals; a negative log-likelihood; that divided by
            the number of rows; or twice it, such as a χ². Needed unless the graph shows a sum of squares.
        of : callable, optional
            A function of θ. The errors are then those of its result, by the delta method.
        rows : int, optional
            For "mean_nll", how many rows the mean is over, if they were not passed as `data=`.

        Examples
        --------
        >>> y = np.array([1.0, 2.0, 3.0, 6.0])
        >>> print(gd.minimize(lambda mu: np.sum((y - mu) ** 2), 0).standard_errors().round(4))
        1.0801
        """
        return uncertainty.standard_errors(self._objective(), self._minimum(), kind, of, rows)

    def _minimum(self) -> Point:
        if not self.converged:
            warn(f"Standard errors hold only at a minimum, and this fit is not one. {self.reason}")
        return self._point._replace(theta=np.asarray(self._flat, float))

    def _live(self) -> Run:
        if self._run is None:
            raise InputError(
                "This fit was pickled without its cost function, which can't be pickled. Define J at the top "
                "level of a module, or go on with gd.minimize(J, fit, data=...)."
            )
        return self._run

    def _objective(self) -> Objective:
        return self._live().objective

    def __copy__(self) -> Fit:
        twin = object.__new__(Fit)
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        for name in "cost", "grad", "history", "status", "reason":
            getattr(self, name)
        state = dict(vars(self))
        if self._run is not None:
            state["_run"] = dataclasses.replace(self._run, callbacks=(), bar=None)
        if self._run is not None and self._run.objective.rows.stored:  # a pickle would hold all the data
            state.update(data=(), _run=None, _again=None)
        if not _pickles(self._course):
            at = self._course.at._replace(state=None)
            state["_course"] = dataclasses.replace(self._course, optimizer=None, at=at)
        if not _pickles((state["_run"], self._again)):
            state["_run"] = state["_again"] = None
        return state

    def __repr__(self) -> str:
        steps = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        lines = [self.reason, f"cost {self.cost:.10g} after {steps} of {self.label}"]
        if self.starts:
            lines.append(f"{self.agree} of {len(self.starts)} starts reached this cost")
        names, values = self.names[:LISTED], [f"{value: .7g}" for value in self._flat[:LISTED]]
        lines += [f"  {name:{max(map(len, names))}}  {value}" for name, value in zip(names, values)]
        if len(self._flat) > LISTED:
            lines.append(f"  and {len(self._flat) - LISTED:,} more")
        return "\n".join(lines)


def _pickles(item: Any) -> bool:
    try:
        pickle.dumps(item, protocol=5, buffer_callback=lambda buffer: None)  # arrays are not copied
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True
