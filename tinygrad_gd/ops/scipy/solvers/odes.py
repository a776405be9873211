"""`odeint` and `solve_ivp`, by the sensitivity equations.

If y' = f(t, y, p), then S = dy/dp follows S' = (df/dy) S + df/dp. We solve for y and S together.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import integrate

from ....core.graph import Value
from ....core.op import as_node, holds_tensor
from ....core.table import Function
from ....core.trace import assume
from ...arithmetic import STOP_GRADIENT
from ..calls import double, stands_for, unsupported
from .callbacks import Callback, plain
from .problems import Outcome, Problem, Wanted, frozen
from .recording import NeedsGraph, on_plain_values, solved
from .solutions import solution

TOLERANCE = 1e-9  # of the sensitivities, unless the user asks for less


def _with_sensitivities(f: Callback, point: Sequence[Value], n: int, parameters: tuple[int, ...]) -> Value:
    """The rate of y and S together. S is held transposed, and its last rows are for the parameters."""
    t, state = point
    y, S, by = state[:n], state[n:].reshape(-1, n), (1, *parameters)
    m, size = len(S), sum(f.values[k - 2].size for k in parameters)
    if m < n:  # a pass for each row of S is then less work than one for each entry of f
        directions = np.concatenate([S, np.eye(m, size, size - m)], axis=1)
        change = np.stack([f.along([t, y], by, direction) for direction in directions])
    else:
        slopes = f.jacobian([t, y], by).T
        change = S @ slopes[:n] + np.concatenate([np.zeros((m - size, n)), slopes[n:]])
    return np.concatenate([np.ravel(f(t, y)), change.reshape(-1)])


class Flow(Problem):
    """Its arrays are the parts of y0, the span and the times, and its result has a row for each time."""

    count = 2

    def precisely(self, function: Function, *arrays: Value, **how: Any) -> Any:
        """The states at any times on one side of the start, or NaN if the solver fails."""
        *starts, (start, _), times = arrays
        options, order = dict(self.options), np.argsort(np.abs(times - start), kind="stable")
        longest = options.get("hmax", options.get("max_step", 0))
        how |= {"hmax": longest if np.isfinite(longest) else 0, "mxstep": 10**5, "full_output": True}
        # solve_ivp never steps past its end, where the callback may not be defined.
        how["tcrit"] = times[order[-1:]] if self.name == "solve_ivp" else options.get("tcrit")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", integrate.ODEintWarning)
            y0, grid = np.concatenate(starts), [start, *times[order]]
            path, report = integrate.odeint(function, y0, grid, tfirst=True, **how)
        failed = "successful" not in report["message"] and np.any(times != start)
        return path[1:][np.argsort(order)] * (np.nan if failed else 1)

    def sizes(self, result: Any) -> Any:
        """The size of each component, for absolute tolerances that don't depend on its unit."""
        sizes = np.max(np.abs(np.nan_to_num(result)), axis=0)
        return np.where(sizes > 0, sizes, np.max(sizes) or 1)

    def jumps(self, nudged: list[Any], changes: Any, suspected: bool) -> bool:
        """A finite difference of two very precise solves shows any term that is missing."""
        if not suspected:
            return False
        sizes = self.sizes(self.precisely(*nudged[1]))
        before, after = (self.precisely(*given, atol=1e-13 * sizes, rtol=1e-12) for given in nudged[::2])
        error = np.abs((after - before) / 2 - changes.sum(1).reshape(after.shape))
        allowed = 1e-3 * np.abs(changes).sum(1).reshape(after.shape).max(0) + 1e-9 * sizes
        return bool(np.any(error > allowed))

    def slopes(self, callback: Callback, wanted: Wanted, result: Value, *arrays: Value) -> list[Value]:
        (*starts, span, times), (*by_starts, by_span, by_times) = arrays, wanted.arrays
        n = result.shape[1]
        # At first S has rows for y0, for the span (whose end moves nothing) and for the parameters.
        first = [np.eye(n)[np.repeat(by_starts, [len(part) for part in starts])]]
        if by_span:
            first.append(np.outer([-1.0, 0.0], callback(span[0], np.concatenate(starts))))
        own = sum(map(len, first))
        slopes = np.zeros((len(times), n, 0))
        if own + wanted.size:
            units = np.concatenate(
                [np.ones(own), *(callback.values[k - 2].ravel() for k in wanted.parameters)]
            )
            sizes = np.outer([1, *(1 / np.maximum(np.abs(units), 1))], self.sizes(plain(result)))
            states = self.states if isinstance(self, Sensitivities) else n
            problem = Sensitivities(self.name, self.options, tuple(sizes.ravel()), states)
            starts += [*(block.reshape(-1) for block in first), np.zeros(wanted.size * n)]
            both = callback.derived(_with_sensitivities, n, wanted.parameters)
            slopes = (
                solution(problem, both, *starts, span, times)[:, n:].reshape(len(times), -1, n).swapaxes(1, 2)
            )
        if not by_times:
            return [slopes]
        rates = np.stack([np.ravel(callback(t, y)) for t, y in zip(times, result)])
        return [slopes[..., :own], rates[:, :, None] * np.eye(len(times))[:, None, :], slopes[..., own:]]


@dataclasses.dataclass(frozen=True)
class Sensitivities(Flow):
    """The solve for y and S together."""

    expected: tuple[float, ...]  # the size of each component
    states: int  # in the user's own y

    def sizes(self, result: Any) -> Any:
        return np.array(self.expected)

    def solve(self, function: Any, *arrays: Value) -> Outcome:
        n, original = self.states, Callback(function.programs, function.values)

        def banded(t: float, state: Any) -> Any:
            """For stiff steps: y and each row of S have df/dy as their block on the diagonal."""
            bands, (i, j) = np.zeros((2 * n - 1, n)), np.indices((n, n))
            bands[i - j + n - 1, j] = original.jacobian([t, state[:n]], (1,))
            return np.tile(bands, len(state) // n)

        if len(function.transforms) > 1:  # for curvatures, one program for all rows of S is too long to pay
            function = function.unrecorded(function.values)
        rtol = max(min(np.min(dict(self.options).get("rtol", 1)), TOLERANCE), 1e-12)
        atol = 1e-3 * rtol * np.array(self.expected)
        path = self.precisely(function, *arrays, atol=atol, rtol=rtol, Dfun=banded, ml=n - 1, mu=n - 1)
        return Outcome(path, 0, None)


class Odeint(Flow):
    def solve(self, function: Function, *arrays: Value) -> Outcome:
        y0, _, times = arrays
        path, report = integrate.odeint(
            function, y0, times, tfirst=True, full_output=True, **dict(self.options)
        )
        return Outcome(path, int("successful" in report["message"]), report)


class InitialValue(Flow):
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
    path, _, report = solved(Odeint("odeint", frozen(options)), rate, y0, span, t)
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

    problem = InitialValue("solve_ivp", frozen(options | {"method": method, "jac": None}))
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
