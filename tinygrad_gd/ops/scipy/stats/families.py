"""How a distribution of one variable is declared: a few formulas, from which the others follow."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import special as sp

from ....core.graph import Value
from ....core.table import Function

POSITIVE, UNIT = (0, None), (0, 1)


class Family(NamedTuple):
    logpdf: Function  # or the log of the mass function
    support: Function  # (low, high), with None for no bound
    valid: Function
    open: bool  # the lower bound is outside the support
    symmetric: bool
    formulas: dict[str, Function]


FAMILIES: dict[type, Family] = {}


def whole_line(*shapes: Value) -> tuple[None, None]:
    return None, None


def _positive(*shapes: Value) -> Value:
    return functools.reduce(operator.and_, [shape > 0 for shape in shapes]) if shapes else True


def family(
    distribution: Any,
    support: Any,
    logpdf: Function,
    valid: Function = _positive,
    open: bool = False,
    symmetric: bool = False,
    **given: Any,
) -> None:
    """Declare a distribution. Give cdf and sf, or logcdf or logsf, whichever are exact in the tails."""
    f = dict(given)
    if symmetric:
        mirrored = {"cdf": "sf", "logcdf": "logsf"}
        f |= {mirrored[name]: _mirror(given[name]) for name in given if name in mirrored}
        f |= {"isf": lambda q, *shapes: -given["ppf"](q, *shapes)} if "ppf" in given else {}
    for own, other in (("cdf", "sf"), ("sf", "cdf")):
        if f"log{own}" in f:
            f.setdefault(own, _then(f[f"log{own}"], np.exp))
        elif f"log{other}" in f and own not in f:
            f[own] = _then(f[f"log{other}"], lambda log: -np.expm1(log))
    for own, other in (("cdf", "sf"), ("sf", "cdf")):
        if own in f:
            f.setdefault(f"log{own}", functools.partial(_log_of_tail, f[own], f[other]))
    bounds = support if callable(support) else lambda *shapes: support
    FAMILIES[type(distribution)] = Family(
        logpdf, bounds, valid, open, symmetric, {k: v for k, v in f.items() if v}
    )


def _mirror(formula: Function) -> Function:
    return lambda z, *shapes: formula(-z, *shapes)


def _then(formula: Function, last: Function) -> Function:
    return lambda *args: last(formula(*args))


def _log_of_tail(own: Function, other: Function, *args: Value) -> Value:
    p = own(*args)
    return np.where(p < 0.5, np.log(p), np.log1p(-other(*args)))


def by_logsf(logsf: Function, inverse: Function) -> dict[str, Any]:
    """The formulas of a distribution whose log survival function is easy to invert."""
    return {
        "logsf": logsf,
        "ppf": lambda q, *shapes: inverse(np.log1p(-q), *shapes),
        "isf": lambda q, *shapes: inverse(np.log(q), *shapes),
    }


def by_logcdf(logcdf: Function, inverse: Function) -> dict[str, Any]:
    return dict(zip(("logcdf", "isf", "ppf"), by_logsf(logcdf, inverse).values()))


def by_gamma(
    to: Function, back: Function, shape: Function = lambda a: a, rising: bool = True
) -> dict[str, Any]:
    """The formulas of a z for which `to(z, *shapes)` has a gamma distribution."""
    order = 1 if rising else -1
    cdf, sf = (sp.gammainc, sp.gammaincc)[::order]
    ppf, isf = (sp.gammaincinv, sp.gammainccinv)[::order]
    return {
        "cdf": lambda z, *s: cdf(shape(*s), to(z, *s)),
        "sf": lambda z, *s: sf(shape(*s), to(z, *s)),
        "ppf": lambda q, *s: back(ppf(shape(*s), q), *s),
        "isf": lambda q, *s: back(isf(shape(*s), q), *s),
    }
