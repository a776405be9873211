"""What can be wrong with a call of `minimize` or with its run, and checks of the numbers that it takes."""

from __future__ import annotations

import math
import numbers
from typing import Any

from ..errors import Error, InputError


class DivergenceError(Error, FloatingPointError, OverflowError):
    """A run reached a cost or a gradient that is not finite. Its `fit` holds the run up to there.

    Examples
    --------
    >>> try:
    ...     gd.minimize(lambda x: x**2, 1, optimizer=gd.optim.GradientDescent(lr=1e9), steps=100)
    ... except gd.optim.DivergenceError as error:
    ...     print(error.fit.steps)
    17
    """

    fit: Any


class ConvergenceWarning(RuntimeWarning):
    """A run ended away from a minimum. The text is the fit's `reason`.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", gd.optim.ConvergenceWarning)  # make it an error
    """


def count(name: str, value: Any, least: int = 1) -> int:
    whole = isinstance(value, numbers.Real) and math.isfinite(value) and value % 1 == 0
    if not whole or isinstance(value, bool) or value < least:
        raise InputError(f"{name}={value!r} can't be used. Give a whole number, {least} or more.")
    return int(value)


def positive(name: str, value: Any, or_zero: bool = False) -> None:
    if not (
        isinstance(value, numbers.Real) and math.isfinite(value) and float(value) >= 0 and (or_zero or value)
    ):
        wanted = "zero or a positive number" if or_zero else "a positive number"
        raise InputError(f"{name}={value!r} can't be used: it must be {wanted}. Give one such as 0.01.")


def fraction(name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < 1):
        raise InputError(f"{name}={value!r} can't be used. Give a number from 0 up to, but not including, 1.")
