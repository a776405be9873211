"""The names that a piece of code mentions, and how. They are read from its bytecode, so need no source."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dis import Instruction
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from .source import inner_codes, instructions


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


GENERATORS = words("default_rng RandomState SeedSequence PCG64 PCG64DXSM MT19937 Philox SFC64 Random")
_BOOKKEEPING = words("PUSH_NULL PRECALL KW_NAMES EXTENDED_ARG")
_LOADS = words("LOAD_GLOBAL LOAD_NAME LOAD_DEREF LOAD_ATTR LOAD_METHOD IMPORT_FROM")
_OPERANDS = words("LOAD_CONST LOAD_SMALL_INT LOAD_FAST LOAD_FAST_BORROW LOAD_GLOBAL LOAD_DEREF")


class Mentions(NamedTuple):
    globals: frozenset[str]  # built-ins too
    attributes: frozenset[str]
    imports: frozenset[str]
    strings: frozenset[str]  # with the keywords of its calls
    assigned: frozenset[str]  # the globals, attributes and variables of outer functions that it rebinds
    logs: frozenset[str]  # it adds to these without looking: `calls += 1`, `history.append(x)`
    used: frozenset[str]  # it loads these for any other purpose
    catches: bool  # it has an `except` or a `with`
    formats: bool  # it has a `format`, or an f-string with a format
    unseeded: str | None  # the random generator that it makes with no seed

    @property
    def names(self) -> frozenset[str]:
        return self.globals | self.attributes


def steps_of(code: CodeType) -> list[Instruction]:
    """The instructions of `code` and of the functions that it defines."""
    own = [step for step in instructions(code) if step.opname not in _BOOKKEEPING]
    return own + [step for inner in inner_codes(code) for step in steps_of(inner)]


def is_redirected(code: CodeType) -> bool:
    return any(type(constant) is ModuleType for constant in code.co_consts)


@functools.lru_cache(4096)
def mentions(code: CodeType) -> Mentions:
    steps, strings = steps_of(code), frozenset(_strings(code.co_consts))

    def named(*kinds: str) -> frozenset[str]:
        return frozenset(step.argval for step in steps if step.opname.endswith(kinds))

    names, attributes = named("_GLOBAL", "LOAD_NAME"), named("_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    logs, used, unseeded = set[str](), set[str](), None
    for k, step in enumerate(steps):
        if step.opname in _LOADS:
            (logs if _only_adds(steps[k + 1 : k + 3]) else used).add(step.argval)
            if step.argval in GENERATORS and _calls_with_nothing(steps[k + 1 : k + 3]):
                unseeded = f"{step.argval}()"
    if is_redirected(code) or names & {"getattr", "hasattr", "setattr"}:  # these spell attributes as text
        attributes, used = attributes | strings, used | strings
    return Mentions(
        globals=names,
        attributes=attributes,
        imports=named("IMPORT_NAME"),
        strings=strings,
        assigned=named("STORE_GLOBAL", "STORE_ATTR") | (named("STORE_DEREF") & set(code.co_freevars)),
        logs=frozenset(logs),
        used=frozenset(used),
        catches=any(step.opname == "PUSH_EXC_INFO" for step in steps),
        formats="format" in names | attributes or any(map(_has_format, steps)),
        unseeded=unseeded,
    )


def _strings(constants: tuple[Any, ...]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, CodeType | tuple):
            yield from _strings(constant.co_consts if isinstance(constant, CodeType) else constant)
        elif type(constant) is str:
            yield constant


def _only_adds(following: Sequence[Instruction]) -> bool:
    """Do these steps make `x.append(...)`, `x += a`, `x[a] = ...` or `x[a] += ...` of the x before them?"""
    first, last = following[0], following[-1]
    if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return first.argval in ("append", "extend")
    stores = last.opname == "STORE_SUBSCR" or (last.opname, last.arg) == ("COPY", 2)
    return first.opname in _OPERANDS and (stores or last.argrepr == "+=")


def _calls_with_nothing(following: Sequence[Instruction]) -> bool:
    """Do these steps make `f()` or `f(None)` of the f before them?"""
    first, last = following[0], following[-1]
    none = first.opname == "LOAD_CONST" and first.argval is None
    return (first.opname, first.arg) == ("CALL", 0) or (none and last.opname.startswith("CALL"))


def _has_format(step: Instruction) -> bool:
    return step.opname == "FORMAT_WITH_SPEC" or (step.opname == "FORMAT_VALUE" and step.argval[1])
