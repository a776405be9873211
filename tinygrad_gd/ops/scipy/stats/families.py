"""How a distribution of one variable is declared: a few formulas, from which the others follow.

The formulas are at location 0 and scale 1. Each takes (z, *shapes), and need only be right inside the support
and for valid shapes. To add a distribution, add a `family` to the file for its support.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import special as sp

from ....core.graph import Value
from ....core.table import Function

POSITIVE, UNIT = (0, None), (0, 1)
_TAILS = ("cdf", "sf"), ("sf", "cdf")
_MIRRORED = {"cdf": "sf", "logcdf": "logsf"}


class Family(NamedTuple):
    logpdf: Function  # or the log of the mass function
    support: Function  # (low, high), with None for no bound
    valid: Function
    open: bool  # the lower bound is outside the support
    symmetric: bool
    formulas: dict[str, Function]
    moments: Function | None  # the mean and the variance, from the shapes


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
    moments: Function | None = None,
    **given: Any,
) -> None:
    """Declare a distribution. Give cdf and sf, or logcdf or logsf, whichever are exact in the tails."""
    formulas = dict(given)
    if symmetric:
        formulas |= {other: _mirror(given[own]) for own, other in _MIRRORED.items() if own in given}
        formulas["isf"] = _then(given["ppf"], np.negative)
    for own, other in _TAILS:
        if f"log{own}" in formulas:
            formulas.setdefault(own, _then(formulas[f"log{own}"], np.exp))
        elif f"log{other}" in formulas:
            formulas.setdefault(own, _then(formulas[f"log{other}"], lambda log: -np.expm1(log)))
    for own, other in _TAILS:
        if own in formulas:
            formulas.setdefault(f"log{own}", functools.partial(_log_of_tail, formulas[own], formulas[other]))
    formulas = {
        name: formula for name, formula in formulas.items() if formula
    }  # None says that there is none
    bounds = support if callable(support) else lambda *shapes: support
    FAMILIES[type(distribution)] = Family(logpdf, bounds, valid, open, symmetric, formulas, moments)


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


def by_normal(to: Function, back: Function) -> dict[str, Any]:
    """The formulas of a z for which `to(z, *shapes)` has the standard normal distribution."""
    return {
        "logcdf": lambda z, *s: sp.log_ndtr(to(z, *s)),
        "logsf": lambda z, *s: sp.log_ndtr(-to(z, *s)),
        "ppf": lambda q, *s: back(sp.ndtri(q), *s),
        "isf": lambda q, *s: back(-sp.ndtri(q), *s),
    }


def by_powers(power: Function) -> Function:
    """The mean and the variance, where `power(k, *shapes)` is the mean of z ** k."""
    return lambda *s: (power(1, *s), power(2, *s) - power(1, *s) ** 2)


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
