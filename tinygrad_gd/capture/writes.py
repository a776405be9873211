"""What a piece of the user's code may write to, judged cautiously and once, without running it.

Most costs write to nothing, which their bytecode shows. Only for the rest is the source read, to tell an
array that they made from one that they were given.
"""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from .mentions import is_redirected, mentions, steps_of, words
from .source import definition


class Writes(enum.Flag):
    NOTHING = 0
    FILLS = enum.auto()  # an array that it made itself
    EDITS = enum.auto()  # any other array
    KEEPS = enum.auto()  # any other state that outlives the call


_EDIT_RECEIVER = words("sort partition resize fill put")
_EDIT_FIRST = words("""
    put putmask place copyto fill_diagonal put_along_axis shuffle at byteswap setfield readinto read_direct
    setitem iadd isub imul itruediv ipow exec eval ctypes setdiag
""")
_EDIT_SPECIAL = words("__setitem__ __iadd__ __isub__ __imul__ __itruediv__")
EDITORS = _EDIT_RECEIVER | _EDIT_FIRST | _EDIT_SPECIAL
_KEEPERS = words("append appendleft extend insert update setdefault add pop popleft rotate setattr next")

_UFUNCS = {name: f.nin for name, f in vars(np).items() if isinstance(f, np.ufunc)}
_POSITION_OF_OUT = _UFUNCS | {"dot": 2, "clip": 3, "cumsum": 3, "cumprod": 3, "take": 3, "outer": 2}
_MAKERS = _UFUNCS.keys() | words("""
    zeros ones empty full eye identity zeros_like ones_like empty_like full_like array arange linspace
    sum mean var std prod dot outer where clip cumsum concatenate stack hstack vstack norm float int len
    logsumexp
""")

# How much of a value is new: nothing, the list or dict but perhaps not its items, or all of it.
OLD, SHALLOW, NEW = range(3)


@functools.lru_cache(4096)
def writes(code: CodeType) -> Writes:
    found = Writes.KEEPS if mentions(code).assigned else Writes.NOTHING
    if is_redirected(code):
        return found | Writes.EDITS
    if not _may_write(code):
        return found
    source = definition(code)
    if source is None:
        return found | Writes.EDITS
    return found | _writes_in(list(ast.walk(source[0])), mentions(code).globals | set(code.co_freevars))


def _may_write(code: CodeType) -> bool:
    steps, seen = steps_of(code), mentions(code)
    most = max((step.arg or 0 for step in steps if step.opname in ("CALL", "CALL_KW")), default=0)
    return (
        any(step.opname in ("STORE_SUBSCR", "STORE_SLICE") for step in steps)
        or any(step.opname == "BINARY_OP" and step.argrepr.endswith("=") for step in steps)
        or any(most > _POSITION_OF_OUT.get(name, most) for name in seen.names)
        or not seen.names.isdisjoint(EDITORS | _KEEPERS)
        or any(map(_is_output, seen.strings))
    )


def _is_output(keyword: str) -> bool:
    return keyword in ("out", "output", "inplace", "copy") or keyword.startswith("overwrite_")


def _writes_in(nodes: list[ast.AST], outside: frozenset[str]) -> Writes:
    ages = _ages(nodes) | dict.fromkeys(outside, OLD)

    def is_own(node: ast.AST, needed: int = SHALLOW) -> bool:
        if isinstance(node, ast.Subscript):
            return is_own(node.value, NEW)
        return isinstance(node, ast.Name) and ages.get(node.id, OLD) >= needed

    found = Writes.NOTHING
    for target in _targets(nodes):
        found |= Writes.FILLS if is_own(target) else Writes.EDITS
    for node in nodes:
        keeps = isinstance(node, ast.Call) and _name(node.func) in _KEEPERS and _receiver(node)
        if keeps and not is_own(keeps):
            found |= Writes.KEEPS
    return found


def _ages(nodes: list[ast.AST]) -> dict[str, int]:
    """For each local, the oldest of all that is ever assigned to it. Order and scope are ignored."""
    values: dict[ast.AST, Any] = {}
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                values[target] = node.value
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    values.update(zip(target.elts, node.value.elts))
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    ages: dict[str, int] = {}
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node not in updated:
            ages[node.id] = min(ages.get(node.id, NEW), _age(values.get(node)))
        elif isinstance(node, ast.arg):
            ages[node.arg] = OLD
        elif isinstance(node, ast.MatchAs | ast.alias):
            ages[node.name or ""] = OLD
    return ages


def _age(value: ast.AST | None) -> int:
    if isinstance(value, ast.Constant | ast.UnaryOp | ast.Compare):
        return NEW
    if isinstance(value, ast.BinOp):  # `[a] * 2` and `first + second` may be lists of old arrays
        sides = [side for side in (value.left, value.right) if type(getattr(side, "value", None)) is not int]
        return NEW if not isinstance(value.op, ast.Add | ast.Mult) or NEW in map(_age, sides) else SHALLOW
    if isinstance(value, ast.Call) and not any(_is_output(word.arg or "out") for word in value.keywords):
        name = _name(value.func)
        return NEW if name in _MAKERS else SHALLOW if name in ("copy", "list", "dict", "set") else OLD
    return SHALLOW if isinstance(value, ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp) else OLD


def _targets(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """The expressions whose values may be written to."""
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.AugAssign):
            yield node.target
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield node.value
        elif isinstance(node, ast.Attribute) and node.attr in EDITORS and node not in called:
            yield node  # it may be called under another name
        elif isinstance(node, ast.Call):
            yield from _targets_of_call(node)


def _targets_of_call(call: ast.Call) -> Iterator[ast.AST]:
    name = _name(call.func)
    if name in _EDIT_RECEIVER and (receiver := _receiver(call)):
        yield receiver
    elif name in _EDIT_FIRST:
        yield call.args[0] if call.args else call
    elif name in _EDIT_SPECIAL:
        yield call
    yield from call.args[_POSITION_OF_OUT.get(name, len(call.args)) :]
    for keyword in call.keywords:
        if _is_output(keyword.arg or "") and (keyword.arg != "copy" or name == "nan_to_num"):
            yield keyword.value


def _receiver(call: ast.Call) -> ast.AST | None:
    """The x of `x.f()`, or None for `np.f()`. For `f()` it is the call, of which nothing is known."""
    receiver = getattr(call.func, "value", call)
    return None if _name(receiver) in ("np", "numpy") else receiver


def _name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")
