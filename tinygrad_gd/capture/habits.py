"""What a piece of the user's code may read and write, judged cautiously and once, without running it."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .source import definition, inner_codes, instructions


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


GENERATORS = _words("default_rng RandomState SeedSequence PCG64 PCG64DXSM MT19937 Philox SFC64 Random")
EDITORS = _words("""
    fill put putmask place copyto fill_diagonal put_along_axis shuffle at sort partition resize byteswap
    setfield readinto read_direct setitem __setitem__ iadd isub imul itruediv ipow __iadd__ __isub__ __imul__
    __itruediv__ exec eval ctypes setdiag
""")
_KEEPERS = _words("append appendleft extend insert update setdefault add pop popleft setattr next")
_UFUNCS = {name: f.nin for name, f in vars(np).items() if isinstance(f, np.ufunc)}
_POSITIONAL_OUT = _UFUNCS | {"dot": 2, "clip": 3, "cumsum": 3, "cumprod": 3, "take": 3, "outer": 2}
_NEW_ARRAYS = _UFUNCS.keys() | _words("""
    zeros ones empty full eye identity zeros_like ones_like empty_like full_like array arange linspace
    sum mean var std prod dot outer where clip cumsum concatenate stack hstack vstack norm float int len
    logsumexp
""")


class Reads(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]  # also the strings that may be given to getattr
    imports: frozenset[str]
    catches: bool  # it has an `except`
    unseeded: str | None  # it makes a random generator with no seed


def _all_steps(code: CodeType) -> list[Any]:
    return [*instructions(code), *(step for inner in inner_codes(code) for step in _all_steps(inner))]


def _is_redirected(code: CodeType) -> bool:
    return any(type(constant) is ModuleType for constant in code.co_consts)


@functools.lru_cache(4096)
def reads(code: CodeType) -> Reads:
    steps = [step for step in _all_steps(code) if step.opname not in ("PUSH_NULL", "PRECALL", "KW_NAMES")]

    def named(*kinds: str) -> frozenset[str]:
        return frozenset(s.argval for s in steps if s.opname.endswith(kinds) and type(s.argval) is str)

    names, attributes = named("_GLOBAL", "LOAD_NAME"), named("_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    if _is_redirected(code) or not {"getattr", "hasattr", "setattr"}.isdisjoint(names):
        attributes |= named("LOAD_CONST")
    unseeded = None
    for step, second, third in zip(steps, steps[1:], steps[2:]):
        if step.opname != "LOAD_CONST" and type(step.argval) is str and step.argval in GENERATORS:
            none = second.opname == "LOAD_CONST" and second.argval is None
            if (second.opname, second.arg) == ("CALL", 0) or (none and third.opname.startswith("CALL")):
                unseeded = f"{step.argval}()"
    catches = any(step.opname == "PUSH_EXC_INFO" for step in steps)
    return Reads(names, attributes, named("IMPORT_NAME"), catches, unseeded)


@functools.lru_cache(4096)
def writes(code: CodeType) -> frozenset[str]:
    """Some of "edits" (an array that it didn't make), "fills" (one that it made) and "keeps" (any state)."""
    steps, seen = _all_steps(code), reads(code)
    names = seen.globals | seen.attributes
    found = set()
    if any(s.opname in ("STORE_GLOBAL", "STORE_ATTR") for s in steps) or any(
        s.opname == "STORE_DEREF" and s.argval in code.co_freevars for s in steps
    ):
        found.add("keeps")
    most = max((s.arg for s in steps if s.opname in ("CALL", "CALL_KW")), default=0)
    if (
        any(s.opname in ("STORE_SUBSCR", "STORE_SLICE") for s in steps)
        or any(s.opname == "BINARY_OP" and s.argrepr.endswith("=") for s in steps)
        or any(most > _POSITIONAL_OUT.get(name, most) for name in names)
        or names & (EDITORS | _KEEPERS)
        or any(map(_is_output, _strings(code.co_consts)))
        or _is_redirected(code)
    ):
        source = None if _is_redirected(code) else definition(code)
        found |= _Scan(source[0], seen.globals | set(code.co_freevars)).found() if source else {"edits"}
    return frozenset(found)


def _strings(constants: tuple[Any, ...]) -> Iterator[str]:
    """Among these are the keywords of the calls."""
    for constant in constants:
        if isinstance(constant, CodeType | tuple):
            yield from _strings(constant.co_consts if isinstance(constant, CodeType) else constant)
        elif type(constant) is str:
            yield constant


def _is_output(keyword: str) -> bool:
    return keyword in ("out", "output", "inplace", "copy") or keyword.startswith("overwrite_")


class _Scan:
    """A local is fresh if all that is ever assigned to it is new. Order and scope are ignored."""

    def __init__(self, tree: ast.AST, outside: frozenset[str]) -> None:
        self.nodes = list(ast.walk(tree))
        values: dict[ast.AST, Any] = {}
        for node in self.nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                    values[target] = node.value
                    if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                        values.update(zip(target.elts, node.value.elts))
        updated = {node.target for node in self.nodes if isinstance(node, ast.AugAssign)}
        self.levels = dict.fromkeys(outside, 0)
        for node in self.nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node not in updated:
                self.levels[node.id] = min(self.levels.get(node.id, 2), _newness(values.get(node)))
            elif isinstance(node, ast.arg | ast.MatchAs | ast.alias):
                self.levels[getattr(node, "arg", None) or getattr(node, "name", "")] = 0

    def is_fresh(self, node: ast.AST, needed: int = 1) -> bool:
        if isinstance(node, ast.Subscript):
            return self.is_fresh(node.value, 2)
        return isinstance(node, ast.Name) and self.levels.get(node.id, 0) >= needed

    def found(self) -> set[str]:
        found = {"fills" if self.is_fresh(written) else "edits" for written in self.written()}
        for node in self.nodes:
            if isinstance(node, ast.Call) and _name(node.func) in _KEEPERS:
                receiver = getattr(node.func, "value", node)
                if not self.is_fresh(receiver) and _name(receiver) not in ("np", "numpy"):
                    found.add("keeps")
        return found

    def written(self) -> Iterator[ast.AST]:
        called = {node.func for node in self.nodes if isinstance(node, ast.Call)}
        for node in self.nodes:
            if isinstance(node, ast.AugAssign):
                yield node.target
            elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                yield node.value
            elif isinstance(node, ast.Attribute) and node.attr in EDITORS and node not in called:
                yield node
            elif isinstance(node, ast.Call):
                name, receiver = _name(node.func), getattr(node.func, "value", node)
                if name in ("sort", "partition", "fill", "put", "resize") and _name(receiver) not in (
                    "np",
                    "numpy",
                ):
                    yield receiver
                elif name in EDITORS - {"sort", "partition", "resize"}:
                    yield node.args[0] if node.args and not name.startswith("__") else node
                yield from node.args[_POSITIONAL_OUT.get(name, len(node.args)) :]
                for keyword in node.keywords:
                    if keyword.arg == "copy" and name != "nan_to_num":
                        continue
                    if _is_output(keyword.arg or ""):
                        yield keyword.value


def _name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _newness(node: Any) -> int:
    """2 for a new number or array, 1 for what may be a new container of old arrays, else 0."""
    if isinstance(node, ast.Constant | ast.UnaryOp | ast.Compare):
        return 2
    if isinstance(node, ast.BinOp):
        sides = [side for side in (node.left, node.right) if type(getattr(side, "value", None)) is not int]
        return 2 if not isinstance(node.op, ast.Add | ast.Mult) or 2 in map(_newness, sides) else 1
    if isinstance(node, ast.Call) and not any(_is_output(keyword.arg or "out") for keyword in node.keywords):
        name = _name(node.func)
        return 2 if name in _NEW_ARRAYS else int(name in ("copy", "list", "dict", "set"))
    return int(isinstance(node, ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp))
