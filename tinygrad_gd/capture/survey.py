"""Find all that a function can reach and may read: globals, cells, attributes, items and other functions.

Of the user's objects, only the attributes that the code mentions are followed. A library's methods are not
read, so all the state of its arrays, models and containers is.
"""

from __future__ import annotations

import collections
import contextvars
import functools
import gc
import operator
import os
import random
import re
import sys
import types
import weakref
from collections.abc import Collection, Iterable, Mapping, MappingView
from typing import Any, NamedTuple

import numpy as np

from ..core.tensor import Tensor
from ..ops.exits import in_trace
from .fingerprints import arrays_of, is_buffer
from .mentions import Mentions, mentions
from .ownership import cells_of, is_library, is_table, is_users, package_of
from .writes import EDITORS, Writes, writes

SCALARS = {int, float, complex, bool, str, bytes, type(None), np.float64, np.float32, np.int64, np.bool_}
MISSING = object()

# An instance that exists already doesn't run these for the cost, so what they mention is no reason to watch.
_SETUP = {"__init__", "__new__", "__post_init__", "__repr__", "__str__", "__getstate__", "__setstate__"}
_READ_ANY_ATTRIBUTE = {"vars", "__dict__", "asdict", "astuple", "getattr", "__getattribute__", "attrgetter"}
_READ_ANY_GLOBAL = {"globals", "eval", "exec"}
_NAMED = (types.FunctionType, types.MethodType, types.ModuleType, type)
_METHODS = (types.FunctionType, staticmethod, classmethod)
_CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque, types.MappingProxyType)
_HOLD_DATA = ("scipy", "sklearn", "numpy", "pandas", "torch", "multiprocessing.sharedctypes")
_HIDE_DATA = ("torch", "h5py", "zarr")  # their arrays change where we can't look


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
        self.codes: list[types.CodeType] = []
        self.attributes: set[str] = set()  # that the code mentions, on whatever object
        self.builtins: set[str] = set()
        self.libraries: set[str] = set()  # the libraries' own names for what is reached, whatever its alias
        self.hidden_state = False  # something may change unseen, as an iterator does
        self.hidden_code = False  # something may run that we can't look into
        self.has_caches = False  # a call may fill one, and so add to what can be reached

        self._seen: dict[Any, Any] = {}
        self._waiting = [(x.__name__ if type(x) in _NAMED else type(x).__name__, x) for x in roots]
        self._holders: list[tuple[str, Any, set[str]]] = []  # each with the attributes followed so far
        while self._waiting:
            while self._waiting:
                self._visit(*self._waiting.pop())
            for holder in self._holders:  # the code found since may mention more of their attributes
                self._mentioned_attributes(*holder)

    @property
    def mentions(self) -> list[Mentions]:
        return [mentions(code) for code in self.codes]

    @property
    def names(self) -> set[str]:
        return {name for seen in self.mentions for name in seen.names}

    @functools.cached_property
    def writes(self) -> Writes:
        hidden = Writes.EDITS if self.hidden_code else Writes.NOTHING
        return functools.reduce(operator.or_, map(writes, self.codes), hidden)

    @property
    def reads_any_attribute(self) -> bool:
        return bool(_READ_ANY_ATTRIBUTE & (self.attributes | self.builtins))

    def _follow(self, label: str, objects: Iterable[Any]) -> None:
        self._waiting += [(label, x) for x in objects]

    def _link(self, label: str, read: str, holder: Any, key: Any, value: Any) -> None:
        if (id(holder), read, key) not in self._seen:
            self._seen[id(holder), read, key] = holder
            self.links.append(Link(label, read, holder, key, value))
            self._waiting.append((label, value))

    def _entry(self, label: str, mapping: Any, key: str) -> None:
        self._link(label, "{holder}.get({key}, MISSING)", mapping, key, mapping.get(key, MISSING))

    def _slot(self, label: str, x: Any, name: str) -> None:
        self._link(label, "getattr({holder}, {key}, MISSING)", x, name, getattr(x, name, MISSING))

    def _visit(self, label: str, x: Any) -> None:
        kind = type(x)
        if kind in SCALARS or kind is np.ufunc or x is MISSING or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if kind is types.FunctionType:
            (self._users_function if is_users(x) else self._library_function)(label, x)
        elif issubclass(kind, Tensor):
            if not in_trace(x):
                self.links.append(Link(label, "{holder}.node", x, None, x.node))
        elif issubclass(kind, types.ModuleType) and is_library(x.__name__.partition(".")[0]):
            self.libraries.update(x.__name__.split("."))
        elif issubclass(kind, types.ModuleType | type):
            if issubclass(kind, types.ModuleType) or is_users(x):
                self._holders.append((label, x, set()))
        elif kind is functools.partial:
            self._waiting += [(label, x.func), (f"{label}.args", x.args), (f"{label}.keywords", x.keywords)]
        elif kind in (types.MethodType, types.BuiltinFunctionType, types.MethodWrapperType):
            self._waiting += [("self", x.__self__), (label, getattr(x, "__func__", None))]
            self.hidden_code |= x.__name__ in EDITORS and x.__name__ != label.rpartition(".")[2]
        elif kind in (property, functools.cached_property, staticmethod, classmethod, np.vectorize):
            self.has_caches |= kind is functools.cached_property
            parts = ("fget", "fset", "func", "__func__", "pyfunc")
            self._follow(label, [getattr(x, part, None) for part in parts])
        else:
            self.hidden_state |= hasattr(kind, "__next__")
            has_contents = self._contents(label, x)
            if is_users(kind):
                self._holders.append((label, x, set()))
                self._follow(label, [getattr(x, "__dict__", {}).get("__wrapped__")])
                self.hidden_code |= callable(x) and type(kind.__call__) is not types.FunctionType
            elif not has_contents:
                self._library_object(label, x)

    def _users_function(self, label: str, function: Any) -> None:
        code, scope = function.__code__, function.__globals__
        seen = mentions(code)
        self.codes.append(code)
        self.attributes |= seen.attributes
        self.builtins |= seen.globals - scope.keys()
        for name in sorted(_globals_read(seen, scope)):
            self._entry(name, scope, name)
        for name, cell in cells_of(function).items():
            self._link(name, "{holder}.cell_contents", cell, None, cell.cell_contents)
        self.links.append(Link(label, "{holder}.__code__", function, None, code))  # autoreload replaces it
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                self._slot(f"{label}.{part}", function, part)
        self._waiting += [(name, sys.modules.get(name)) for name in seen.imports]
        self.has_caches |= not seen.imports <= sys.modules.keys()
        self.libraries.update(part for name in seen.imports for part in name.split("."))
        if seen.names & {"environ", "getenv"}:
            self._waiting.append(("os.environ", os.environ))
        if function.__dict__:
            self._holders.append((label, function, set()))
            self._follow(label, [function.__dict__.get("__wrapped__")])

    def _library_function(self, label: str, function: Any) -> None:
        """It matters only for the functions that it wraps, or that singledispatch chooses among."""
        self.libraries.update(str(function.__module__).split("."))
        self._follow(label, map(function.__dict__.get, ("__wrapped__", "registry")))
        cells = [(name, cell.cell_contents) for name, cell in cells_of(function).items()]
        self._waiting += [(name, x) for name, x in cells if callable(x)]

    def _contents(self, label: str, x: Any) -> bool:
        """Note an array, a table or a container, and follow the objects in it. False for anything else."""
        if isinstance(x, _CONTAINERS):
            if isinstance(x, Mapping):
                self._items(label, x)
            elif _holds_objects(x):
                self._items(label, dict(enumerate(x)))
        elif isinstance(x, np.ndarray) or is_table(x):
            for array in arrays_of(x):
                if array.dtype == object and _holds_objects(array.flat[:100]):  # not a long column of text
                    self._items(label, dict(enumerate(array.flat)))
            if is_table(x):
                self._slot(f"{label}.attrs", x, "attrs")
        elif not is_buffer(x):
            return False
        if not isinstance(x, tuple | frozenset):
            self.contents.append((label, x))
        return True

    def _items(self, label: str, items: Mapping[Any, Any]) -> None:
        if _holds_objects(items.values()):
            self._waiting += [(f"{label}[{key!r}]", x) for key, x in items.items() if type(x) not in SCALARS]
        if _holds_objects(items):
            self._follow(label, items)

    def _library_object(self, label: str, x: Any) -> None:
        kind, package = type(x), package_of(type(x))
        self.libraries.add(package)
        if isinstance(x, random.Random) or kind.__module__.startswith("numpy.random"):
            self.generators.append((label, x))
        elif package == "tinygrad_gd":  # a derivative or a custom op
            self._follow(label, [getattr(x, "__wrapped__", None), getattr(x, "rules", None)])
        elif kind is types.GeneratorType:
            self.hidden_code = True
        elif kind is contextvars.ContextVar or (package in _HIDE_DATA and hasattr(kind, "__array__")):
            self.hidden_state = True
        elif kind is weakref.ref:
            self._link(label, "{holder}()", x, None, x())
        elif kind is operator.attrgetter:
            self.builtins.add("attrgetter")
        elif isinstance(x, MappingView):
            self._follow(label, gc.get_referents(x))
        elif hasattr(kind, "cache_info"):  # what it has cached may be edited, but one more entry is no change
            self.has_caches, held = True, gc.get_referents(x)
            self._follow(
                label, [y for part in held for y in (part.values() if type(part) is dict else [part])]
            )
        else:
            self._holders.append((label, x, set()))
            self._follow(label, [getattr(x, "__dict__", {}).get("__wrapped__")])
            if kind.__module__.startswith(_HOLD_DATA) or isinstance(x, Collection):
                self._all_state(label, x)

    def _all_state(self, label: str, x: Any) -> None:
        slots = [name for base in type(x).__mro__ for name, member in vars(base).items() if _is_slot(member)]
        for name in [*getattr(x, "__dict__", ()), *slots]:
            value = getattr(x, name, None)
            is_cache = name.startswith(("_has_", "_cache")) or (name[:1] == "_" and value is None)
            is_global = value is np.random.random.__self__  # type: ignore[attr-defined]
            if _is_state(value) and not (is_cache or is_global or name.startswith("__")):
                self._slot(f"{label}.{name}", x, name)

    def _mentioned_attributes(self, label: str, x: Any, done: set[str]) -> None:
        is_class = isinstance(x, type)
        classes = [vars(base) for base in (x if is_class else type(x)).__mro__ if is_users(base)]
        state = {} if is_class else getattr(x, "__dict__", {})
        wanted = set(self.attributes)
        if self.reads_any_attribute and (classes or type(x) in (types.SimpleNamespace, types.ModuleType)):
            wanted |= {name for names in (state, *classes) for name in names if not name.startswith("__")}
            if state and {"vars", "__dict__"} & (self.attributes | self.builtins):
                self._link(label, "len({holder})", state, None, len(state))
        for members in classes:
            special = {name for name in members if name[:2] == "__" and isinstance(members[name], _METHODS)}
            wanted |= special if is_class else special - _SETUP
        for name in sorted(wanted - done - {"__dict__", "__class__"}):
            owners = [members for members in classes if name in members]
            for members in owners:
                self._entry(f"{label}.{name}", members, name)
            if owners and _is_slot(owners[0][name]) and not is_class:
                self._slot(f"{label}.{name}", x, name)
            elif name in state or (owners and not is_class and _may_be_hidden(name, owners[0][name])):
                self._entry(f"{label}.{name}", state, name)
        done |= wanted


def _globals_read(seen: Mentions, scope: dict[str, Any]) -> set[str]:
    names = set(seen.globals)
    if names & _READ_ANY_GLOBAL:  # but leave out the functions: one of them would reach everything
        names |= {name for name, x in scope.items() if name[:1] != "_" and not isinstance(x, _NAMED)}
    if seen.attributes & {"query", "eval"}:  # pandas finds `@name` in its caller's frame
        names |= set(re.findall(r"@(\w+)", " ".join(seen.strings)))
    return names & scope.keys()


def _holds_objects(items: Iterable[Any]) -> bool:
    return not SCALARS.issuperset(map(type, items))


def _is_slot(member: Any) -> bool:
    return type(member) is types.MemberDescriptorType


def _is_state(x: Any) -> bool:
    """In a library's object: numbers, arrays, containers, functions, and more objects of its kind."""
    plain = isinstance(x, (*SCALARS, *_CONTAINERS, types.FunctionType)) or is_buffer(x)
    return plain or type(x).__module__.startswith(_HOLD_DATA) or is_users(type(x))


def _may_be_hidden(name: str, member: Any) -> bool:
    """Would it be a change if an instance got an attribute of its own in place of this one of its class?"""
    return not name.startswith("__") and type(member) is not functools.cached_property
