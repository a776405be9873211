"""Find all that a function can reach and may read: globals, cells, attributes, items and other functions."""

from __future__ import annotations

import collections
import functools
import random
import sys
import types
from typing import Any, NamedTuple

import numpy as np

from ..core.tensor import Tensor
from ..ops.exits import in_trace
from .habits import EDITORS, reads, writes
from .ownership import is_library, is_users, package_of

SCALARS = {int, float, complex, bool, str, bytes, type(None), np.float64, np.float32, np.int64, np.bool_}
MISSING = object()

# An instance that exists already doesn't run these for the cost, so what they mention is no reason to watch.
_SETUP = {"__init__", "__new__", "__post_init__", "__repr__", "__str__", "__getstate__", "__setstate__"}
_READ_ALL = {"vars", "__dict__", "asdict", "astuple", "getattr", "__getattribute__"}
_NAMED = (types.FunctionType, types.MethodType, types.ModuleType, type)
_METHODS = (types.FunctionType, staticmethod, classmethod)


class Link(NamedTuple):
    """`read`, an expression in `holder` and `key`, gave `value`."""

    label: str
    read: str
    holder: Any
    key: Any
    value: Any


class Survey:
    def __init__(self, *roots: Any) -> None:
        self.links: list[Link] = []
        self.contents: list[tuple[str, Any]] = []  # arrays, tables and containers
        self.generators: list[tuple[str, Any]] = []
        self.iterators = False  # we can't tell whether one has moved on
        self.codes: list[types.CodeType] = []
        self.names: set[str] = set()  # the attributes that the code mentions, on whatever object
        self.builtins: set[str] = set()
        self.libraries: set[str] = set()  # the libraries' own names for what is reached, whatever its alias
        self.unseen = False  # something that we can't look into may run

        self._seen: dict[Any, Any] = {}
        self._waiting = [
            (root.__name__ if type(root) in _NAMED else type(root).__name__, root) for root in roots
        ]
        self._holders: list[tuple[str, Any, set[str]]] = []
        while self._waiting:
            while self._waiting:
                self._visit(*self._waiting.pop())
            for holder in self._holders:  # the code found since may mention more of their attributes
                self._attributes(*holder)

    @functools.cached_property
    def writes(self) -> set[str]:
        return {"edits"} if self.unseen else {habit for code in self.codes for habit in writes(code)}

    def _link(self, label: str, read: str, holder: Any, key: Any, value: Any) -> None:
        if (id(holder), read, key) not in self._seen:
            self._seen[id(holder), read, key] = holder
            self.links.append(Link(label, read, holder, key, value))
            self._waiting.append((label, value))

    def _entry(self, label: str, mapping: Any, key: str) -> None:
        self._link(label, "{holder}.get({key}, MISSING)", mapping, key, mapping.get(key, MISSING))

    def _visit(self, label: str, x: Any) -> None:
        kind = type(x)
        if kind in SCALARS or kind is np.ufunc or x is MISSING or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if kind is types.FunctionType:
            self._function(label, x)
        elif issubclass(kind, Tensor):
            if not in_trace(x):
                self.links.append(Link(label, "{holder}.node", x, None, x.node))
        elif issubclass(kind, np.ndarray):
            self.contents.append((label, x))
            if x.dtype == object:
                self._items(label, dict(enumerate(x.flat)))
        elif issubclass(kind, types.ModuleType):
            if not is_library(x.__name__.partition(".")[0]):
                self._holders.append((label, x, set()))
            else:
                self.libraries.update(x.__name__.split("."))
        elif issubclass(kind, type):
            if is_users(x):
                self._holders.append((label, x, set()))
        elif kind is functools.partial:
            self._waiting += [(label, x.func), (f"{label}.args", x.args), (f"{label}.keywords", x.keywords)]
        elif kind in (types.MethodType, types.BuiltinFunctionType):
            self._waiting += [("self", x.__self__), (label, getattr(x, "__func__", None))]
            self.unseen |= x.__name__ in EDITORS and x.__name__ != label.rpartition(".")[2]
        elif kind in (property, functools.cached_property, staticmethod, classmethod):
            self._waiting += [
                (label, getattr(x, part, None)) for part in ("fget", "fset", "func", "__func__")
            ]
        else:
            self._object(label, x)

    def _function(self, label: str, function: Any) -> None:
        code, cells = function.__code__, []
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            if _is_filled(cell):
                cells.append((name, cell))
        self._waiting.append((label, function.__dict__.get("__wrapped__")))
        if not is_users(function):  # it matters only for the functions that it wraps
            self.libraries.update(str(function.__module__).split("."))
            self._waiting += [
                (name, cell.cell_contents) for name, cell in cells if callable(cell.cell_contents)
            ]
            return
        seen = reads(code)
        self.codes.append(code)
        self.names |= seen.attributes
        self.builtins |= seen.globals - function.__globals__.keys()
        for name in sorted(seen.globals & function.__globals__.keys()):
            self._entry(name, function.__globals__, name)
        for name, cell in cells:
            self._link(name, "{holder}.cell_contents", cell, None, cell.cell_contents)
        self.links.append(Link(label, "{holder}.__code__", function, None, code))  # autoreload replaces it
        for part in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, part):
                self._link(f"{label}.{part}", "{holder}." + part, function, None, defaults)
        self._waiting += [(name, sys.modules.get(name)) for name in seen.imports]
        self.libraries.update(part for name in seen.imports for part in name.split("."))
        if function.__dict__:
            self._holders.append((label, function, set()))

    def _items(self, label: str, items: Any) -> None:
        if not SCALARS.issuperset(map(type, items.values())):
            self._waiting += [(f"{label}[{key!r}]", x) for key, x in items.items() if type(x) not in SCALARS]

    def _object(self, label: str, x: Any) -> None:
        kind, package = type(x), package_of(type(x))
        self.iterators |= hasattr(kind, "__next__")
        if isinstance(x, dict | list | tuple | set | collections.deque | types.MappingProxyType):
            if not isinstance(x, tuple):
                self.contents.append((label, x))
            if hasattr(x, "items") or not SCALARS.issuperset(map(type, x)):
                self._items(label, x if hasattr(x, "items") else dict(enumerate(x)))
            if not is_users(kind):
                return
        if isinstance(x, random.Random) or kind.__module__.startswith("numpy.random"):
            self.generators.append((label, x))
        elif (
            package == "pandas"
            and hasattr(kind, "iloc")
            or package in ("array", "builtins")
            and _is_buffer(x)
        ):
            self.contents.append((label, x))
        elif package == "tinygrad_gd":
            self._waiting.append((label, getattr(x, "__wrapped__", None)))
        elif kind is types.GeneratorType:
            self.unseen = True
        else:
            self._holders.append((label, x, set()))
            state = getattr(x, "__dict__", {})
            self._waiting.append((label, state.get("__wrapped__")))
            if is_users(kind):
                self.unseen |= callable(x) and type(kind.__call__) is not types.FunctionType
            elif package in ("scipy", "sklearn", "numpy", "pandas"):
                # A sparse matrix, a spline or a fitted model: its methods read what it holds.
                for name, value in state.items():
                    if _is_data(value) and not name.startswith(("_has_", "_cache")):
                        self._entry(f"{label}.{name}", state, name)

    def _attributes(self, label: str, x: Any, done: set[str]) -> None:
        is_class = isinstance(x, type)
        classes = [vars(base) for base in (x if is_class else type(x)).__mro__ if is_users(base)]
        state = {} if is_class else getattr(x, "__dict__", {})
        wanted = set(self.names)
        if _READ_ALL & (self.names | self.builtins) and (classes or type(x) is types.SimpleNamespace):
            wanted |= {name for names in (state, *classes) for name in names if not name.startswith("__")}
        for members in classes:
            special = {name for name in members if name[:2] == "__" and isinstance(members[name], _METHODS)}
            wanted |= special if is_class else special - _SETUP
        for name in sorted(wanted - done - {"__dict__", "__class__"}):
            owners = [members for members in classes if name in members]
            for members in owners:
                self._entry(f"{label}.{name}", members, name)
            if owners and type(owners[0][name]) is types.MemberDescriptorType and not is_class:
                self._link(
                    f"{label}.{name}", "getattr({holder}, {key}, MISSING)", x, name, getattr(x, name, MISSING)
                )
            elif name in state or (owners and not is_class and _may_be_hidden(name, owners[0][name])):
                self._entry(f"{label}.{name}", state, name)
        done |= wanted


def _may_be_hidden(name: str, member: Any) -> bool:
    """Would it be a change if an instance got an attribute of its own in place of this one of its class?"""
    return not name.startswith("__") and type(member) is not functools.cached_property


def _is_filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not MISSING
    except ValueError:
        return False


def _is_buffer(x: Any) -> bool:
    return type(x).__name__ in ("array", "bytearray")


def _is_data(x: Any) -> bool:
    kinds = (int, float, np.ndarray, np.number, tuple, list, dict, types.FunctionType)
    return (
        isinstance(x, kinds)
        or package_of(type(x)) == "pandas"
        or type(x).__module__.startswith("numpy.random")
    )
