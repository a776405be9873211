"""`quad`, by differentiating under the integral sign. A limit adds the integrand there, by Leibniz's rule."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import integrate

from ....core.graph import Value
from ....core.op import holds_tensor
from ....core.table import Function
from ..calls import as_arguments, constant, double, on_tensors, stands_for, unsupported
from .callbacks import Callback
from .jumps import cliffs, switches
from .problems import Outcome, Problem, Wanted, frozen
from .recording import solved
from .solutions import solution


def _integrand_slopes(integrand: Callback, point: Sequence[Value], parameters: tuple[int, ...]) -> Value:
    """Far out, the likes of x / (exp(x) - 1) overflow to 0. They are flat there, but rules give NaN."""
    slopes = integrand.jacobian(point, parameters)
    return np.where(np.isnan(slopes) & (integrand(*point).reshape(-1, 1) == 0), 0, slopes)


class Integral(Problem):
    """Its arrays are the limits."""

    state, estimates = False, True

    def solve(self, function: Function, *arrays: Value) -> Outcome:
        report = getattr(integrate, self.name)(function, *map(float, arrays), **dict(self.options))
        return Outcome(report[0], len(report), report)  # a complaint makes it longer

    def jumps(self, nudged: list[Any], changes: Any, suspected: bool) -> bool:
        """Look for jumps between the points that the solver visits, and see if a nudge moves one away."""
        (before, *_), (callback, *limits), (after, *_) = nudged
        seen: dict[float, Any] = {}
        quietly = dataclasses.replace(self, options=frozen(dict(self.options, full_output=True)))
        quietly.solve(lambda x: seen.setdefault(x, callback(x)), *limits)
        if not seen:
            return False
        points = sorted(seen)
        values = np.reshape([seen[x] for x in points], (len(points), -1))
        least = 1e-6 * np.max(np.abs(values), axis=0)
        found = [*cliffs(callback, points, values, least), *(switches(callback, points) if suspected else ())]
        for low, high in found:
            gap, *moved = (np.abs(f(high) - f(low)).ravel() for f in (callback, before, after))
            if np.any((gap > least) & (np.minimum(*moved) < gap / 2)):
                return True
        return False

    def slopes(self, callback: Callback, wanted: Wanted, result: Value, *arrays: Value) -> list[Value]:
        if any(wanted.arrays) and "weight" in dict(self.options):
            raise unsupported("quad with weight=, by its limits,", "Put the weight into the integrand.")
        blocks = [
            sign * callback(limit) if np.isfinite(limit) else np.zeros(result.shape)
            for sign, limit, asked in zip((-1, 1), arrays, wanted.arrays)
            if asked
        ]
        if wanted.size:
            options = frozen(dict(self.options, full_output=None))  # which would silence SciPy's warnings
            entries = Entries(self.name, options, result.size * wanted.size)
            problem = entries if self.name == "quad" else Integral(self.name, options)
            blocks.append(solution(problem, callback.derived(_integrand_slopes, wanted.parameters), *arrays))
        return blocks


@dataclasses.dataclass(frozen=True)
class Entries(Integral):
    """A `quad` for each entry of an array, so that each meets the tolerances."""

    size: int

    def solve(self, function: Function, *arrays: Value) -> Outcome:
        entries = functools.cache(lambda x: function(x).ravel())  # all of them ask for much the same points

        def total(k: int) -> Any:
            return Integral.solve(self, lambda x: entries(x)[k], *arrays).result

        return Outcome(np.array([total(k) for k in range(self.size)]), 0, None)


@stands_for(integrate.quad, always=True)
def quad(
    func: Function, a: Any, b: Any, args: Any = (), full_output: int = 0, *tolerances: Any, **options: Any
) -> Any:
    """The estimate of the error has no gradient."""
    args = as_arguments(args)
    options |= dict(zip(("epsabs", "epsrel", "limit", "points", "weight", "wvar"), tolerances))
    if options.pop("complex_func", False):
        real, imag = (
            quad(lambda x, part=part: part(func(x, *args)), a, b, (), full_output, **options)
            for part in (np.real, np.imag)
        )
        reports = [{"real": real[2:], "imag": imag[2:]}] if full_output else []
        return real[0] + 1j * imag[0], real[1] + 1j * imag[1], *reports
    if not callable(func) and not holds_tensor([a, b, *args]):
        return integrate.quad(func, a, b, args, full_output, **options)
    if holds_tensor(options.get("wvar")):
        options["wvar"] = constant(options["wvar"], "quad, by wvar,", "Put the weight into the integrand.")
    func = on_tensors(func)
    problem = Integral("quad", frozen(options | {"full_output": full_output}))
    value, _, report = solved(problem, lambda x: func(x, *args), double(a), double(b))
    return value, *report[1:]


@stands_for(integrate.quad_vec, always=True)
def quad_vec(*args: Any, **kwargs: Any) -> Any:
    options = inspect.signature(integrate.quad_vec).bind(*args, **kwargs).arguments
    f, a, b, extra = on_tensors(options.pop("f")), options.pop("a"), options.pop("b"), options.pop("args", ())
    problem = Integral("quad_vec", frozen(options | {"workers": None}))
    value, _, report = solved(problem, lambda x: f(x, *as_arguments(extra)), double(a), double(b))
    if options.get("full_output") and holds_tensor(value):
        raise unsupported("quad_vec with full_output", "Leave that out.")
    return value, *report[1:]


def _between(low: Any, high: Any, depth: int) -> Function:
    """A range for `nquad`, from limits that may be functions of `depth` outer variables, outermost first."""
    return lambda *outer: [x(*outer[:depth][::-1]) if callable(x) else x for x in (low, high)]


@stands_for(integrate.dblquad, always=True)
def dblquad(
    func: Function, a: Any, b: Any, gfun: Any, hfun: Any, args: Any = (), *tolerances: Any, **opts: Any
) -> Any:
    opts |= dict(zip(("epsabs", "epsrel"), tolerances))
    return nquad(func, [_between(gfun, hfun, 1), (a, b)], args, opts)


@stands_for(integrate.tplquad, always=True)
def tplquad(
    func: Function,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    *tolerances: Any,
    **opts: Any,
) -> Any:
    opts |= dict(zip(("epsabs", "epsrel"), tolerances))
    return nquad(func, [_between(qfun, rfun, 2), _between(gfun, hfun, 1), (a, b)], args, opts)


@stands_for(integrate.nquad, always=True)
def nquad(func: Function, ranges: Any, args: Any = None, opts: Any = None) -> Any:
    """The last range is the outermost. A range or its options may be a function of the outer variables."""
    opts = opts if isinstance(opts, list | tuple) else [opts or {}] * len(ranges)

    def over(k: int, *outer: Value) -> Any:
        limits, options = (x(*outer) if callable(x) else x for x in (ranges[k], opts[k]))
        inner = (lambda *point: over(k - 1, *point)[0]) if k else func
        return quad(inner, limits[0], limits[1], outer, **options)

    return over(len(ranges) - 1, *(() if args is None else args))
