"""`odeint` and `solve_ivp`, by the sensitivity equations.

If y' = f(t, y, p), then S = dy/dp follows S' = (df/dy) S + df/dp. We solve for y and S together.
"""

from __future__ import annotations

import contextlib
import inspect
import warnings
from typing import Any

import numpy as np
from scipy import integrate

from ....core.graph import Value
from ....core.op import as_node, holds_tensor
from ....core.table import Function
from ....core.trace import assume
from ...arithmetic import STOP_GRADIENT
from ..calls import double, stands_for, unsupported
from .programs import Callback
from .solutions import NeedsGraph, Outcome, Problem, Wanted, frozen, on_plain_values, solved

TOLERANCE = 1e-9  # of the sensitivities, unless the user asks for less


class Flow(Problem):
    """Its arrays are y0, the span and the times, and its result has a row for each time."""

    count = 2

    def _precisely(self, function: Function, y0: Any, start: float, times: Any, **how: Any) -> Any:
        """The states at any times on one side of `start`, or NaN if the solver fails."""
        options = dict(self.options)
        order = np.argsort(np.abs(times - start), kind="stable")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", integrate.ODEintWarning)
            longest = options.get("hmax", options.get("max_step", 0))
            limits = {
                "hmax": longest if np.isfinite(longest) else 0,
                "mxstep": 10**5,
                "tcrit": options.get("tcrit"),
            }
            if isinstance(self, InitialValue):  # which never steps past its end
                limits["tcrit"] = times[order[-1:]]
            path, report = integrate.odeint(
                function, y0, [start, *times[order]], tfirst=True, full_output=True, **limits, **how
            )
        failed = "successful" not in report["message"] and np.any(times != start)
        return path[1:][np.argsort(order)] * (np.nan if failed else 1)

    def _scale(self, result: Any) -> Any:
        """The size of each component, for absolute tolerances that don't depend on its unit."""
        sizes = np.max(np.abs(np.nan_to_num(result)), axis=0)
        return np.where(sizes > 0, sizes, np.max(sizes) or 1)

    def jumps(self, nudged: list[Any], changes: Any) -> bool:
        """A finite difference of two very precise solves shows any term that is missing."""
        callback, y0, span, times = nudged[1]
        scale = self._scale(self._precisely(callback, y0, span[0], times))
        before, after = (
            self._precisely(f, y0, span[0], times, atol=1e-13 * scale, rtol=1e-12)
            for f, y0, span, times in nudged[::2]
        )
        error = np.abs((after - before) / 2 - changes.sum(1).reshape(after.shape))
        allowed = 1e-3 * np.abs(changes).sum(1).reshape(after.shape).max(0) + 1e-9 * scale
        return bool(np.any(error > allowed))

    def slopes(self, callback: Callback, wanted: Wanted, result: Any, *arrays: Value) -> list[Any]:
        y0, span, times = arrays
        n = len(y0)
        # The columns of S are for y0, for the span (whose end moves nothing) and for the parameters.
        by_start = [np.eye(n), np.outer(np.ravel(callback(span[0], y0)), [-1, 0])]
        blocks = [block[:, : block.shape[1] * asked] for block, asked in zip(by_start, wanted.arrays)]
        start = np.hstack([*blocks, np.zeros((n, wanted.size))])
        m = start.shape[1]
        directions = np.vstack([start, np.eye(wanted.size, m, m - wanted.size)])

        def both(t: float, state: Any) -> Any:
            directions[:n] = state[n:].reshape(m, n).T
            rate, change = callback.along([t, state[:n]], (1, *wanted.parameters), directions)
            return np.concatenate([np.ravel(rate), change.T.ravel()])

        def banded(t: float, state: Any) -> Any:
            """For stiff steps: y and each column of S have df/dy as their block on the diagonal."""
            bands, (i, j) = np.zeros((2 * n - 1, n)), np.indices((n, n))
            bands[i - j + n - 1, j] = callback.along([t, state[:n]], (1,), np.eye(n))[1]
            return np.tile(bands, m + 1)

        slopes = np.zeros((len(times), n, m))
        if m:
            rtol = max(min(np.min(dict(self.options).get("rtol", 1)), TOLERANCE), 1e-12)
            units = [np.ravel(callback.parameters[k - 2]) for k in wanted.parameters]
            units = np.maximum(np.abs(np.concatenate([np.ones(m - wanted.size), *units])), 1)
            scale = self._scale(result)
            atol = 1e-3 * rtol * np.concatenate([scale, np.outer(1 / units, scale).ravel()])
            how = {"atol": atol, "rtol": rtol, "Dfun": banded, "ml": n - 1, "mu": n - 1}
            path = self._precisely(both, np.concatenate([y0, start.T.ravel()]), span[0], times, **how)
            slopes = path[:, n:].reshape(-1, m, n).swapaxes(1, 2)
        by_y0, by_span, by_parameters = np.split(slopes, np.cumsum([b.shape[1] for b in blocks]), axis=-1)
        by_times = None
        if wanted.arrays[2]:
            rates = np.array([np.ravel(callback(t, y)) for t, y in zip(times, result)])
            by_times = rates[:, :, None] * np.eye(len(times))[:, None, :]
        return [by_y0, by_span, by_times, by_parameters]


class Odeint(Flow):
    name = "odeint"

    def solve(self, function: Function, *arrays: Value) -> Outcome:
        y0, _, times = arrays
        path, report = integrate.odeint(
            function, y0, times, tfirst=True, full_output=True, **dict(self.options)
        )
        return Outcome(path, int("successful" in report["message"]), report)


class InitialValue(Flow):
    name = "solve_ivp"

    def solve(self, function: Function, *arrays: Value) -> Outcome:
        y0, span, times = arrays
        report = integrate.solve_ivp(function, span, y0, **dict(self.options), dense_output=True)
        if np.any((times - span[0]) * (times - span[1]) > 0):
            raise unsupported("solve_ivp at times outside t_span", "Widen t_span.")
        reached = (times - span[0]) * (times - report.t[-1]) <= 0
        path = np.full((len(times), len(y0)), np.nan)
        if reached.any() and len(report.t) > 1:
            path[reached] = report.sol(times[reached]).T
        return Outcome(path, report.status, report)


@stands_for(integrate.odeint, always=True)
def odeint(*args: Any, **kwargs: Any) -> Any:
    options = inspect.signature(integrate.odeint).bind(*args, **kwargs).arguments
    func, y0, t = options.pop("func"), np.atleast_1d(double(options.pop("y0"))), double(options.pop("t"))
    extra, full, tfirst = options.pop("args", ()), options.pop("full_output", 0), options.pop("tfirst", False)
    options.pop("Dfun", None)  # only an aid, which the solver can do without

    def rate(t: Value, y: Value) -> Value:
        return func(t, y, *extra) if tfirst else func(y, t, *extra)

    span = np.stack([t[0], STOP_GRADIENT(t[-1])])
    path, _, report = solved(Odeint(frozen(options)), rate, y0, span, t)
    return (path, report) if full else path


@stands_for(integrate.solve_ivp, always=True)
def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    span, y0, extra = double(t_span), double(y0), () if args is None else tuple(args)
    if not holds_tensor([span, y0, t_eval, extra]):
        with contextlib.suppress(NeedsGraph):
            rest = method, t_eval, dense_output, events, vectorized, args
            return integrate.solve_ivp(on_plain_values(fun), span, y0, *rest, **options)
    if events is not None:
        raise unsupported("solve_ivp with events", "Find the event's time with brentq on a dense_output.")

    def rate(t: Value, y: Value) -> Value:
        return double(fun(t, y[:, None], *extra)).reshape(-1) if vectorized else fun(t, y, *extra)

    problem = InitialValue(
        frozen({key: value for key, value in options.items() if key != "jac"} | {"method": method})
    )
    times = span[1:] if t_eval is None else double(t_eval)
    path, _, report = solved(problem, rate, y0, span, times)

    def at(t: Any) -> Value:
        t = double(t)
        return solved(problem, rate, y0, span, t.reshape(-1)).result.T.reshape(y0.shape + t.shape)

    if t_eval is None:  # the solver chose the times, so they hold for these very values only
        assume(as_node(path))
        times = np.concatenate([span[:1], report.t[1:-1], span[1:]])
        path = at(times).T
    report.t, report.y, report.sol = times, path.T, at if dense_output else None
    return report
