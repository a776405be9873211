"""`Fit`, what `minimize` returns."""

from __future__ import annotations

import dataclasses
import functools
import pickle
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Unpack

import numpy as np

from ..errors import InputError, warn
from . import uncertainty
from .batches import Sampler
from .course import Course
from .history import History
from .layout import Vector
from .objective import Objective, Point
from .options import Options, checked
from .problem import Problem, is_small, pickled, restored
from .reasons import Status, reason
from .run import Run
from .runaway import runs_away
from .uncertainty import Kind

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Theta = TypeVar("Theta", default=Any, covariant=True)
else:
    from typing import TypeVar

    Theta = TypeVar("Theta")

LISTED = 20  # parameters in a printed fit
SCIPYS_NAMES = {
    **{"x": "theta", "fun": "cost", "jac": "grad", "success": "converged"},
    **{"message": "reason", "nit": "steps", "hess_inv": "covariance(kind)"},
}


class Fit(Generic[Theta]):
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
    optimizer
        The rule or the search that was used.
    bounds : pair of ndarray
        The lowest and the highest value of each parameter, in the order of `names`.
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

    _saved: dict[str, bytes | None] | None = None  # in a fit from a pickle, this stands in for the run
    _saved_course: tuple[Course, bytes | None]  # with its optimizer and state as a pickle of their own

    def __init__(self, run: Run, solve: Callable[..., Fit]) -> None:
        objective, course = run.objective, run.course
        self._run, self._solve, self._layout = run, solve, objective.layout
        self._flat = run.answer().astype(objective.layout.dtype)
        self.theta: Theta = objective.layout.nest(self._flat)
        self.steps, self.compiled, self.data = course.at.step, objective.tiers.compiled, objective.rows.whole
        self.bounds = objective.region.low, objective.region.high
        self.label: str = getattr(course.optimizer, "label", type(course.optimizer).__name__)
        self.label += "" if course.sampler.full else f", batches of {course.sampler.size}"
        self.starts: list[Fit[Theta]] = []
        self.agree = 1

    def _settle(self, verdict: bool = True) -> None:
        """Work out now what would otherwise wait to be read, by which time J or its data may have changed."""
        for name in ["cost", "grad", "history"] + (["reason"] if verdict else []):
            getattr(self, name)

    # These are worked out when first read, so that a run which is interrupted can end at once.

    @functools.cached_property
    def _point(self) -> Point:
        run = self._run
        if run.point is not None and np.array_equal(run.point.theta, self._flat):
            return run.point
        return run.objective.point(self._flat)

    @functools.cached_property
    def cost(self) -> float:
        return self._point.cost

    @functools.cached_property
    def grad(self) -> Theta:
        gradient: Theta = self._layout.nest(self._point.gradient)
        return gradient

    @functools.cached_property
    def names(self) -> list[str]:
        return self._layout.names()

    @functools.cached_property
    def history(self) -> History:
        run, course, (step, theta, _) = self._run, self._course, self._course.at
        objective, sampler = run.objective, course.sampler
        if not sampler.full:
            cost = objective.cost(theta, objective.rows.take(sampler.batches(step)[0]))
        else:
            cost = self.cost if np.array_equal(theta, self._flat) else objective.cost(theta)
        history = course.recorder.history(step, cost, theta, sampler.seen, not sampler.full)
        history.validation = dict(course.validation)
        if run.problem.options["history"] == "full" and history.batch:
            history.cost, history.batch = np.array([objective.cost(t) for t in history.theta]), False
        return history

    @functools.cached_property
    def status(self) -> Status:
        run = self._run
        if run.status not in (None, "callback"):
            return run.status
        with np.errstate(all="ignore"):
            status = run.examine(self._point).status
            if run.status and status != "minimum":
                return run.status
            if status != "unfinished":
                return status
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
        with np.errstate(all="ignore"):
            return reason(self.status, self._objective, self._course, self._point)

    @property
    def optimizer(self) -> Any:
        return self._course.optimizer

    def cost_at(self, theta: Any) -> float:
        """The cost on all the data at any θ, given as a flat vector or structured like `fit.theta`."""
        flat = isinstance(theta, np.ndarray) and theta.shape == self._flat.shape
        return self._objective.cost(theta if flat else self._layout.flat(theta))

    def resume(self, **options: Unpack[Options]) -> Fit[Theta]:
        """Go on as if the run had never stopped, and give a new fit. `steps=` and `epochs=` count from here.

        It takes the keywords of `minimize`. Those left out stay as they were, but for the length of the run.
        """
        return self._solve(theta=self, **self._arguments(options))

    def covariance(self, kind: Kind | None = None, of: Any = None, rows: int | None = None) -> Vector:
        """The covariance matrix of θ as a flat vector, in the order of `names`, or of the result of `of`.

        The arguments are those of `standard_errors`.
        """
        return np.asarray(uncertainty.covariance(self._objective, self._minimum(), kind, of, rows)[0])

    def standard_errors(self, kind: Kind | None = None, of: Any = None, rows: int | None = None) -> Any:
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
        return uncertainty.standard_errors(self._objective, self._minimum(), kind, of, rows)

    def _minimum(self) -> Point:
        objective, point = self._objective, self._point._replace(theta=np.asarray(self._flat, float))
        if not objective.holds(point):
            raise InputError(
                f"The cost at this θ is no longer {self.cost:.10g}: J is random, or it or its data has "
                "changed since the fit. Ask for the errors before the change, or fit again."
            )
        if not self.converged:
            warn(f"Standard errors hold only at a minimum, and this fit is not one. {self.reason}")
        return point

    def _is_of(self, cost: Any, sampler: Sampler) -> bool:
        same = not self._saved and self._run.problem.cost is cost
        return same and self._course.sampler.batching == sampler.batching

    # A fit from a pickle has its results at once. What needs the user's code is loaded when it is needed.

    def _arguments(self, changes: Any) -> dict[str, Any]:
        return restored(self._saved, changes) if self._saved else self._run.problem.arguments() | changes

    @functools.cached_property
    def _objective(self) -> Objective:
        if not self._saved:
            return self._run.objective
        idle = dict.fromkeys(("optimizer", "callback", "validation"))
        arguments = self._arguments(idle | ({"data": self.data} if self.data else {}))
        objective = Problem(arguments.pop("cost"), self.theta, checked(arguments)).objective
        objective.point(self._flat)  # the first call surveys the graph
        return objective

    @functools.cached_property
    def _course(self) -> Course:
        if not self._saved:
            return self._run.course
        course, moving = self._saved_course
        try:
            optimizer, state = pickle.loads(moving or b"")
        except (EOFError, AttributeError, ImportError):
            optimizer = state = None
        return dataclasses.replace(course, optimizer=optimizer, at=course.at._replace(state=state))

    def __copy__(self) -> Fit:
        twin = object.__new__(Fit)
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        state = {name: x for name, x in vars(self).items() if name not in ("_run", "_objective", "_course")}
        if not self._saved:
            course = self._course
            bare = dataclasses.replace(course, optimizer=None, at=course.at._replace(state=None))
            state["_saved_course"] = bare, pickled((course.optimizer, course.at.state))
            state["_saved"] = self._run.problem.saved()
            state["data"] = self.data if is_small(self._objective.rows) else ()
        return state

    if not TYPE_CHECKING:  # which would take every name for an attribute

        def __getattr__(self, name):
            if name in SCIPYS_NAMES:
                raise AttributeError(f"A fit has no `{name}`. Write fit.{SCIPYS_NAMES[name]}.")
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        steps = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        lines = [textwrap.fill(self.reason, 100), f"cost {self.cost:.10g} after {steps} of {self.label}"]
        if self.starts:
            lines.append(f"{self.agree} of {len(self.starts)} starts reached this cost")
        names, values = self.names[:LISTED], [f"{value: .7g}" for value in self._flat[:LISTED]]
        lines += [f"  {name:{max(map(len, names))}}  {value}" for name, value in zip(names, values)]
        if len(self._flat) > LISTED:
            lines.append(f"  and {len(self._flat) - LISTED:,} more")
        return "\n".join(lines)
