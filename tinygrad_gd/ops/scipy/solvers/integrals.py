"""`quad`, by differentiating under the integral sign. A limit adds the integrand there, by Leibniz's rule."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
from scipy import integrate

from ....core.graph import Value
from ....core.op import holds_tensor
from ....core.table import Function
from ..calls import double, on_tensors, stands_for, unsupported
from .programs import Callback
from .solutions import Outcome, Problem, Wanted, frozen, solved


class Integral(Problem):
    name, state, estimates = "quad", False, True

    def solve(self, function: Function, *arrays: Value) -> Outcome:
        report = integrate.quad(function, *map(float, arrays), **dict(self.options))
        return Outcome(report[0], len(report), report)  # a complaint makes it longer

    def jumps(self, nudged: list[Any], changes: Any) -> bool:
        """Close in on each switch between two points that quad visits, and compare its two sides."""
        (before, *_), (callback, *limits), (after, *_) = nudged
        seen: dict[float, Any] = {}
        self.solve(lambda x: seen.setdefault(x, callback(x)), *limits)
        sides = [(x, callback.side(x)) for x in sorted(seen)]
        for (low, side), (high, other) in itertools.pairwise(sides):
            if side != other:
                while low < (middle := (low + high) / 2) < high and high - low > 1e-30:
                    low, high = (middle, high) if callback.side(middle) == side else (low, middle)
                gap, *moved = (abs(f(high) - f(low)) for f in (callback, before, after))
                if gap > 1e-6 * max(map(abs, seen.values())) and min(moved) < gap / 2:
                    return True
        return False

    def slopes(self, callback: Callback, wanted: Wanted, result: Any, *arrays: Value) -> list[Any]:
        if any(wanted.arrays) and "weight" in dict(self.options):
            raise unsupported("quad with weight=, by its limits,", "Put the weight into the integrand.")
        directions = np.eye(wanted.size)

        @functools.cache  # the integrals of all the slopes ask for much the same points
        def slopes(x: float) -> Any:
            return callback.along([x], wanted.parameters, directions)[1][0]

        def entry(k: int, x: float) -> Any:
            return slopes(x)[k]

        ends = [
            sign * callback(x) if asked and np.isfinite(x) else 0.0
            for sign, x, asked in zip((-1, 1), arrays, wanted.arrays)
        ]
        return [*ends, [self.solve(functools.partial(entry, k), *arrays).result for k in range(wanted.size)]]


@stands_for(integrate.quad, always=True)
def quad(
    func: Function, a: Any, b: Any, args: Any = (), full_output: int = 0, *tolerances: Any, **options: Any
) -> Any:
    """The estimate of the error has no gradient."""
    args = args if isinstance(args, tuple) else (args,)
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
    func = on_tensors(func)
    problem = Integral(frozen(options | {"full_output": full_output}))
    value, _, report = solved(problem, lambda x: func(x, *args), double(a), double(b))
    return value, *report[1:]


@stands_for(integrate.dblquad, always=True)
def dblquad(
    func: Function,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> Any:
    def inner(x: Value) -> Value:
        low, high = (limit(x) if callable(limit) else limit for limit in (gfun, hfun))
        return quad(func, low, high, (x, *args), epsabs=epsabs, epsrel=epsrel)[0]

    return quad(inner, a, b, epsabs=epsabs, epsrel=epsrel)


@stands_for(integrate.nquad, always=True)
def nquad(func: Function, ranges: Any, args: Any = None, opts: Any = None) -> Any:
    """The last range is the outermost. A range or its options may be a function of the outer variables."""
    opts = opts if isinstance(opts, list | tuple) else [opts or {}] * len(ranges)

    def over(k: int, *outer: Value) -> Any:
        limits, options = (x(*outer) if callable(x) else x for x in (ranges[k], opts[k]))
        inner = (lambda *point: over(k - 1, *point)[0]) if k else func
        return quad(inner, limits[0], limits[1], outer, **options)

    return over(len(ranges) - 1, *(args or ()))
