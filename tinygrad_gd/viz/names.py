"""Give each entry the name that the user knows it by.

An inner node is named after the variable that it was stored in, else the variable that it was read from.
A constant is named as it was typed, or after a variable in the function's reach that holds its value.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ..capture.ownership import cells_of
from ..derivatives.gradients import Grad
from ..ops.landmarks import is_landmark
from .entries import Entry

Scope = dict[str, list[Any]]  # several functions may each have a variable of one name


def function_name(function: Any) -> str:
    if isinstance(function, Grad):
        return "gradient"
    name = getattr(function.func if isinstance(function, functools.partial) else function, "__name__", "")
    return name if name.isidentifier() else "cost"


def scope_of(function: Any) -> Scope:
    """The globals and closure variables of `function`, and of its helpers in the same module."""
    while isinstance(function, functools.partial):
        function = function.func
    first = inspect.unwrap(getattr(function, "__func__", function))
    scope: Scope = defaultdict(list)
    found = [first] if isinstance(first, FunctionType) else []
    for item in found:  # the list grows as we go
        reached = {
            name: item.__globals__[name] for name in item.__code__.co_names if name in item.__globals__
        }
        reached |= {name: cell.cell_contents for name, cell in cells_of(item).items()}
        for name, value in reached.items():
            scope[name].append(value)
            if isinstance(value, FunctionType) and value.__globals__ is item.__globals__:
                found.extend([] if value in found else [value])
    return scope


def name_entries(entries: Sequence[Entry], scope: Scope, function: str) -> None:
    """Set `name` and `whole`. `function` is the name of J, whose own names for its parameters count."""
    made = [entry for entry in entries if entry.inputs]
    read_elsewhere = {source for entry in made for source in entry.inputs if source.site is not entry.site}
    for entry in made:
        # A derivative inside J charges its nodes to the lines it differentiates, which never typed them.
        trace = entry.node.trace
        if trace and trace.parent and trace.parent.parent and entry.site.function != function:
            entry.whole = False
    made = [entry for entry in made if entry.whole]
    read_elsewhere.add(entries[-1])
    for _, run in itertools.groupby(made, key=lambda entry: id(entry.site)):
        _name_results(list(run), read_elsewhere)
    for entry in made:
        site = entry.site
        typed = site.operands if entry.whole and entry.node.op.name == site.op else ()
        for source, text in itertools.zip_longest(entry.inputs, typed[: len(entry.inputs)]):
            if source.name is None:
                if source.kind == "constant":
                    source.name = text or (None if typed else _holder(source, site.mentions, scope))
                elif text and text.isidentifier():
                    source.name = text
            elif source.name == source.path and text and text.isidentifier() and site.function == function:
                source.name = source.name if source.name.isidentifier() else text  # W, b = theta


def _name_results(run: list[Entry], read_elsewhere: set[Entry]) -> None:
    """Name the nodes that one expression made in a row: one, the steps of a composition, or a tight loop."""
    site = run[0].site
    results = run
    if len(run) > 1 and any(entry.node.op.name != (site.op or run[0].node.op.name) for entry in run):
        results = [entry for entry in run if entry in read_elsewhere]
        for k, entry in enumerate(run, 1):
            entry.whole = entry in read_elsewhere
            entry.part = k if len(run) <= 100 and not entry.whole else 0  # more than that is a loop
    for k, entry in enumerate(results):
        if entry.node.op.name == "index" and site.callee and "." not in site.callee and not site.targets[1:]:
            entry.whole = False  # f(*theta) and zip(names, theta) take θ apart; no part is the call's result
            continue
        if len(site.targets) > 1:  # unpacked; the last target is None, and stands for any others
            key = entry.node.settings.get("key", (None,))
            if type(key[0]) is int and site.text is None:
                k = key[0]
            elif len(results) != len(site.targets) - 1:
                continue  # some parts were never used, so we can't tell which these are
            entry.name = entry.name or site.targets[min(k, len(site.targets) - 1)]
        elif site.targets and (site.op, entry.node.op.name) != ("put", "index"):  # a[i] += b reads too
            entry.name = entry.name or site.targets[0]


def _holder(constant: Entry, mentions: Iterable[str], scope: Scope) -> str | None:
    """The variable among `mentions` that holds this constant. A 2 or a 0.5 could be anyone's."""
    if not is_landmark(constant.value):
        for name in mentions:
            for value in scope.get(name, ()):
                shape = () if isinstance(value, int | float) else getattr(value, "shape", None)
                if shape == constant.shape and same(value, constant.value):
                    return name
    return None


def same(a: Any, b: Any) -> bool:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a == b
    a, b = np.asarray(a), np.asarray(b)
    return a.dtype.kind in "biufc" and np.array_equal(a, b, equal_nan=True)


def number_repeats(entries: Iterable[Entry]) -> None:
    """Tell apart the entries that share a name."""
    sharing = defaultdict(list)
    for entry in entries:
        if entry.name is not None:
            sharing[entry.name].append(entry)
    for group in sharing.values():
        if len(group) > 1 and all(entry.path for entry in group):  # for W, b in layers
            for entry in group:
                entry.name = entry.path
        elif len(group) > 1:
            for turn, entry in enumerate(group, group[0].path is None):  # an argument keeps its bare name
                entry.turn = turn
