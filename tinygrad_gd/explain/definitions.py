"""Python source for what a formula uses besides NumPy: its data, our helpers and the user's own ops."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..capture.source import definition
from ..core.op import Op
from ..errors import UnsupportedError, name_of
from .problem import is_literal

_HELPERS = {
    "scatter": '''
        def scatter(values, index, shape):
            """Zeros, with the values added at the index."""
            total = np.zeros(shape, np.result_type(values, float))
            np.add.at(total, index, values)
            return total
    ''',
    "replaced": '''
        def replaced(array, index, values):
            """A copy, with the values written at the index."""
            array = np.array(array, np.result_type(array, values))
            array[index] = values
            return array
    ''',
}


def literal(value: Any) -> str:
    """Python for exactly this number or array."""
    array = np.asarray(value)
    text = re.sub(r"\b(nan|inf)\b", r"np.\1", repr(array.tolist()))
    if not array.shape:
        return text
    text = textwrap.fill(text, 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    usual = array.size and array.dtype in (float, int, bool)
    return f"np.array({text})" if usual else f"np.array({text}, '{array.dtype}').reshape({array.shape})"


def definitions(name: str, own: Any, done: dict[str, Any]) -> Iterator[str]:
    """The definition of a function that NumPy doesn't have, with all that it uses."""
    function = own.compute if isinstance(own, Op) else own
    if name in done:
        if inspect.unwrap(done[name]) is not inspect.unwrap(function):
            raise UnsupportedError(
                f"The gradient uses two different things called {name}, so it has no .source. Rename one."
            )
        return
    done[name] = function
    if function is None and name in _HELPERS:
        yield textwrap.dedent(_HELPERS[name]).strip()
    elif isinstance(function, ModuleType) and _is_allowed(function.__name__):
        yield f"import {function.__name__}" + (f" as {name}" if name != function.__name__ else "")
    elif is_literal(function) or type(function) is np.ndarray:
        yield f"{name} = {repr(function) if is_literal(function) else literal(function)}"
    elif found := _public_name(function) or _public_name(inspect.unwrap(function)):
        yield "from {} import {} as {}".format(*found, name)
    else:
        yield from _copy_of(name, inspect.unwrap(function), done)


def _is_allowed(module: str) -> bool:
    return module.partition(".")[0] in ("numpy", "scipy", *sys.stdlib_module_names)


def _public_name(function: Any) -> tuple[str, str] | None:
    module, _, name = name_of(function).replace("np.", "numpy.").rpartition(".")
    for home in (module, "scipy.special"):
        if _is_allowed(home) and getattr(sys.modules.get(home), name, None) is function:
            return home, name
    return None


def _copy_of(name: str, function: Any, done: dict[str, Any]) -> Iterator[str]:
    found = definition(function.__code__) if isinstance(function, FunctionType) else None
    if found is None:
        raise UnsupportedError(
            f"The gradient uses {name}, which can't be written with NumPy alone, so it has no .source. "
            "Read .formula, and compute the gradient with gd.grad."
        )
    tree, _ = found
    reach = function.__globals__ | inspect.getclosurevars(function).nonlocals
    for item in ast.walk(tree):
        if isinstance(item, ast.arg):
            item.annotation = None
        elif isinstance(item, ast.FunctionDef):
            item.returns, item.decorator_list = None, []
    local = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    for used in dict.fromkeys(item.id for item in ast.walk(tree) if isinstance(item, ast.Name)):
        if used in reach and used not in local:
            yield from definitions(used, reach[used], done)
    if isinstance(tree, ast.FunctionDef):
        tree.name = name
    yield ast.unparse(tree) if isinstance(tree, ast.FunctionDef) else f"{name} = {ast.unparse(tree)}"
