"""A quick test for arguments that are just like some earlier ones. It is one flat expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.graph import Value
from .recording import is_input

Matcher = Callable[[Any, Any], Any]  # (args, kwargs) -> the inputs among them, or None
MOST_TESTS = 200


def never(args: Any, kwargs: Any) -> None:
    return None


def matcher(arguments: tuple[Any, Any], inputs: Sequence[Value]) -> Matcher:
    """It passes only what native code can take unconverted, as it can `arguments` if they hold `inputs`."""
    names, tests, found = dict[str, Any](), list[str](), list[tuple[str, Value]]()

    def name(thing: Any) -> str:  # objects go by name, so none of the user's text gets into the expression
        names[f"c{len(names)}"] = thing
        return f"c{len(names) - 1}"

    def visit(path: str, x: Any) -> None:
        kind, here = type(x), f"x{len(tests)}"
        if kind is dict:
            tests.append(f"type({here} := {path}) is dict and [*{here}] == {name([*x])}")
            for key, item in x.items():
                visit(f"{here}[{name(key)}]", item)
        elif kind in (list, tuple) and len(x) <= MOST_TESTS:
            tests.append(f"type({here} := {path}) is {name(kind)} and len({here}) == {len(x)}")
            for k, item in enumerate(x):
                visit(f"{here}[{k}]", item)
        elif is_input(x):
            tests.append(f"type({here} := {path}) is {name(kind)}")
            if kind is np.ndarray:
                layout = f"{here}.shape == {x.shape} and {here}.strides == {x.strides}"
                tests.append(f"{layout} and {here}.dtype is {name(x.dtype)}" if x.shape else "False")
            found.append((here, x))
        else:
            tests.append("False" if isinstance(x, dict | list | tuple) else f"{path} is {name(x)}")

    visit("args", arguments[0])
    if arguments[1]:
        visit("kwargs", arguments[1])
    else:
        tests.append("not kwargs")
    if len(tests) > MOST_TESTS or len(found) != len(inputs) or not all(map(_is_same, found, inputs)):
        return never
    picked = "".join(f"{here}, " for here, _ in found)
    test: Matcher = eval(f"lambda args, kwargs: ({picked}) if {' and '.join(tests)} else None", names)
    return test


def _is_same(found: tuple[str, Value], value: Value) -> bool:
    given = found[1]
    return type(given) is type(value) and getattr(given, "dtype", None) == getattr(value, "dtype", None)
