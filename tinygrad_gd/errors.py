"""Our errors and warnings, and the place in the user's code that each of them points to."""

from __future__ import annotations

import contextlib
import functools
import itertools
import linecache
import os
import re
import sys
import warnings
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

# Frames in these folders are never "the user's line".
LIBRARIES: tuple[str, ...] = (
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(np.__file__) + os.sep,
)
LIBRARIES += (contextlib.contextmanager.__code__.co_filename,)  # it wraps some of our functions


class Line(NamedTuple):
    """A line of the user's source."""

    file: str
    number: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    def __str__(self) -> str:
        heading = f'File "{self.file}", line {self.number}'
        return f"{heading}\n    {self.text}" if self.text else heading


# A place is cheap to take, as (code, offset of the instruction). It becomes a Line only when asked for.
Place = tuple[CodeType, int] | Line | None


def here(depth: int = 1) -> Place:
    """The innermost instruction of the user's that is running, at least `depth` frames up."""
    frame: Any = sys._getframe(depth)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(LIBRARIES):
            return code, frame.f_lasti
        frame = frame.f_back
    return None


def line_of(place: Place) -> Line | None:
    if place is None or isinstance(place, Line):
        return place
    code, offset = place
    numbers = (number for start, end, number in code.co_lines() if start <= offset < end)
    return Line(code.co_filename, next(numbers, None) or code.co_firstlineno)


@functools.lru_cache(1024)
def span_of(place: Place) -> Any:
    """The file, lines and columns of an expression, which stay the same when a function is recompiled."""
    if place is None or isinstance(place, Line):
        return place
    code, offset = place
    return code.co_filename, next(itertools.islice(code.co_positions(), offset // 2, None))


def name_of(function: Any) -> str:
    """How the user would write a function, such as `np.linalg.det`."""
    module = (getattr(function, "__module__", None) or "").split("._")[0].replace("numpy", "np")
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    return re.sub(r"_(gen|frozen)(?=\.)|\w+\.<locals>\.", "", f"{module}.{name}").lstrip(".")


def located(message: str, place: Place) -> str:
    line = line_of(place or here())
    return message if line is None else f"{message}\n  {line}"


class Error(Exception):
    """The base of every error that tinygrad_gd raises.

    Each also derives from the fitting built-in, and gives the cause, the mend and the user's line.

    Examples
    --------
    >>> try:
    ...     gd.grad(np.sin)(np.zeros(3))
    ... except gd.Error as error:
    ...     print(isinstance(error, ValueError))
    True
    """

    def __init__(self, message: str, place: Place = None) -> None:
        super().__init__(located(message, place))

    def __reduce__(self) -> tuple[Any, ...]:
        return Exception.__new__, (type(self), *self.args), vars(self)  # the line is already in the text


class InputError(Error, ValueError):
    """An argument or a result has the wrong value or shape."""


class KindError(Error, TypeError):
    """An argument or a result is the wrong kind of thing."""


class CostError(InputError, TypeError):
    """The cost is not one real number."""


class BadIndexError(Error, IndexError):
    """An index is out of range or malformed."""


class EscapeError(Error, TypeError):
    """A value tried to leave the graph, which would have lost its gradient."""


class UnsupportedError(Error, TypeError, NotImplementedError):
    """A function or keyword has no derivative here."""


class MissingError(UnsupportedError, AttributeError):
    """A tensor lacks an attribute that arrays, or other libraries' tensors, have."""


class LimitError(Error, MemoryError, ValueError):
    """The work is past a stated limit."""


class NonFiniteWarning(RuntimeWarning):
    """A derivative holds NaN or infinity. The text names the first op that went wrong, and its line.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", gd.NonFiniteWarning)  # stop at the first one
    """


def warn(message: str, category: type[Warning] = UserWarning, place: Place = None) -> None:
    """Warn at the user's line. Python's default filter then shows each text once."""
    depth, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(LIBRARIES):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(located(message, place), category, stacklevel=depth)
