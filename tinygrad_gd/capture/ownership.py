"""Whose code a function is: the user's, which we may recompile and watch, or a library's."""

from __future__ import annotations

import functools
import os
import sys
from types import CellType, FunctionType
from typing import Any

_LIBRARIES = """
    tinygrad_gd numpy scipy pandas sklearn matplotlib dask distributed h5py zarr llvmlite graphviz tqdm joblib
    mpmath sympy numba jax torch pytest _pytest IPython ipykernel rich
"""
_PACKAGES = frozenset(_LIBRARIES.split())
_STANDARD = os.path.dirname(os.__file__)
_IMMUTABLE = 1 << 8  # the flag of a type that is written in C


def package_of(thing: Any) -> str:
    """The top-level package of a function or a class."""
    name = thing.__globals__.get("__name__") if type(thing) is FunctionType else thing.__module__
    return name.partition(".")[0] if isinstance(name, str) else ""


@functools.cache
def is_library(package: str) -> bool:
    if package in sys.stdlib_module_names:  # a user's own file may be called `code.py` or `signal.py`
        return (getattr(sys.modules.get(package), "__file__", None) or _STANDARD).startswith(_STANDARD)
    return package in _PACKAGES


def is_table(x: Any) -> bool:
    """Is this a Series or a DataFrame? pandas need not be loaded."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(type(x), (pandas.Series, pandas.DataFrame))


def is_labelled(x: Any) -> bool:
    """Is this what stands for a Series or a DataFrame that depends on the parameters?"""
    return type(x).__dict__.get("_adapter") == "pandas"


def is_users(thing: Any) -> bool:
    """Is this function or class the user's? A doctest has a library's globals, but is not its code."""
    if type(thing) is FunctionType and thing.__code__.co_filename.startswith("<doctest"):
        return True
    if isinstance(thing, type) and thing.__module__ == "builtins":  # `exec` gives its classes this module
        return not thing.__flags__ & _IMMUTABLE
    return not is_library(package_of(thing))


def cells_of(function: Any) -> dict[str, CellType]:
    """The variables that a function closes over, but for those that are not assigned yet."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return {name: cell for name, cell in cells if _is_filled(cell)}


def _is_filled(cell: CellType) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False
