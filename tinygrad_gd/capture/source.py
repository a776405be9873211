"""The syntax tree of a loaded function, checked against its bytecode, and the way back to bytecode."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import dis
import functools
import linecache
import threading
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda

# These depend on how a module was compiled (whole, or statement by statement), not on what it means.
_INCIDENTAL = {"PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP", "RESUME", "NOT_TAKEN"}
_LOCK = threading.RLock()
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The user saw any SyntaxWarning at import. Two threads in here at once would leave the filter on."""
    with _LOCK, warnings.catch_warnings(action="ignore"):
        yield


def definition(code: CodeType, home: Any = None) -> tuple[Definition, str | None] | None:
    """A fresh tree of `code` and the name of the class around it; None if the source is gone or edited.

    `home` is the file of its module. A function that joblib or Dask sent to a worker knows no other.
    """
    file = home if isinstance(home, str) and not linecache.getlines(code.co_filename) else code.co_filename
    for text in _texts(code, file):
        try:
            with _quietly():
                tree = ast.parse(text)
            for node, owner in _candidates(tree, code, None):
                if _same(code, compiled(node, owner, code), node):
                    return node, owner
        except (SyntaxError, ValueError):
            continue
    return None


def _texts(code: CodeType, file: str) -> Iterator[str]:
    """The top-level statement around `code`, which is quick to parse; then the file; then the file anew."""
    lines = linecache.getlines(file)
    start, stop = code.co_firstlineno - 1, max(line or 0 for _, _, line in code.co_lines())
    if start < len(lines):
        while start and lines[start][:1] in " \t\n#)]}":
            start -= 1
        while stop < len(lines) and lines[stop][:1] in " \t\n#)]}":
            stop += 1
        yield "\n" * start + "".join(lines[start:stop])
        yield "".join(lines)
    linecache.checkcache(file)
    yield "".join(linecache.getlines(file))


def _candidates(tree: ast.AST, code: CodeType, owner: str | None) -> Iterator[tuple[Definition, str | None]]:
    for node in ast.iter_child_nodes(tree):
        first = getattr(node, "decorator_list", None) or [node]
        start = getattr(first[0], "lineno", 0)
        if start and not start <= code.co_firstlineno <= node.end_lineno:  # type: ignore[attr-defined]
            continue
        named = getattr(node, "name", "<lambda>") == code.co_name
        if isinstance(node, Definition) and named and start == code.co_firstlineno:
            yield node, owner
        yield from _candidates(node, code, node.name if isinstance(node, ast.ClassDef) else owner)


def compiled(node: Definition, owner: str | None, like: CodeType) -> CodeType:
    """The code of `node`, with the free variables, private names and file of `like`."""
    # Defaults, annotations and decorators belong to the function object, which has them already.
    bare: Any = copy.copy(node)
    bare.args = copy.copy(node.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    bare.name, bare.decorator_list, bare.returns, bare.type_params = "<function>", [], None, []
    module: Any = ast.parse(f"class {owner or '_'}:\n def scope({', '.join(like.co_freevars)}): pass")
    scope = module.body[0].body[0]
    scope.body = [ast.copy_location(ast.Expr(bare), node) if isinstance(node, ast.Lambda) else bare]
    if owner is None:
        module.body = [scope]
    flags = like.co_flags & __future__.annotations.compiler_flag
    with _quietly():
        code: CodeType = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(3 if owner else 2):
        code = inner_codes(code)[-1]
    return code.replace(co_name=like.co_name, co_qualname=like.co_qualname)


def inner_codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _same(loaded: CodeType, found: CodeType, node: Definition) -> bool:
    skipped: set[int] = set()
    if _has_rewritten_asserts(loaded):
        asserts = [part for part in ast.walk(node) if isinstance(part, ast.Assert)]
        skipped = {n for part in asserts for n in range(part.lineno, (part.end_lineno or 0) + 1)}
    return _meaning(loaded, skipped) == _meaning(found, skipped)


def _has_rewritten_asserts(code: CodeType) -> bool:
    return "@pytest_ar" in code.co_names or any(map(_has_rewritten_asserts, inner_codes(code)))


def _meaning(code: CodeType, skipped: set[int]) -> list[Any]:
    """What `code` does, leaving out the lines in `skipped`."""
    steps: list[Any] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for step in instructions(code):
        if step.is_jump_target and not skipped:
            steps.append("label")
        if step.opname in _INCIDENTAL or (step.positions and step.positions.lineno in skipped):
            continue
        argument = step.argval
        if isinstance(argument, CodeType):
            argument = _meaning(argument, skipped)
        elif step.opcode in _JUMPS:
            if skipped and "IF" not in step.opname:
                continue
            argument = None
        elif step.opcode in dis.hasconst:
            constant = code.co_consts[step.arg or 0]
            argument = constant if type(constant) is frozenset else repr(constant).rpartition("<locals>.")[2]
        steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    return steps


@functools.lru_cache(64)
def instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))
