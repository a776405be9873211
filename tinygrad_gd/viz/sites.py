"""What the user typed at a node's place: the expression, its operands, and the variable it was stored in.

An instruction knows the span of source that it came from, and the syntax tree says what stands there.
Where there is no source, as at a bare prompt, the instructions that follow still tell the variable.
"""

from __future__ import annotations

import ast
import bisect
import dis
import functools
import itertools
import linecache
import warnings
from types import CodeType
from typing import Any, NamedTuple

from ..capture.source import instructions
from ..errors import Line, Place, line_of

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.USub: "negative",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_SYNONYMS = {"dot": "matmul", "abs": "absolute", "pow": "power", "T": "transpose"}
_MODULES = {"np", "numpy", "math", "special", "linalg", "scipy", "stats", "gd"}


class Site(NamedTuple):
    """One expression of the user's. All the nodes that it ever made share it."""

    line: Line | None = None
    span: tuple[Any, ...] = ()  # its lines and columns, which tell it from a twin on the same line
    function: str = ""  # the one that it stands in
    text: str | None = None
    op: str | None = None  # the name of the op that it would record, if it records just one
    callee: str | None = None  # as typed: "np.var"
    operands: tuple[str | None, ...] = ()  # as typed; None for a literal
    targets: tuple[str | None, ...] = ()  # where the result is stored; several if it is unpacked
    mentions: tuple[str, ...] = ()  # the variables that it may read
    by_label: bool = False  # it reads p["a"] or p.a, which an op knows only as a position


def site_of(place: Place) -> Site:
    if place is None or isinstance(place, Line):
        return Site(place)
    code, offset = place
    span = next(itertools.islice(code.co_positions(), offset // 2, None))
    site = Site(line_of(place), span, code.co_name)
    spans, parents = _index("".join(linecache.getlines(code.co_filename)))
    # The span of a method call that goes over several lines starts at the method's name.
    typed = spans.get(span) or (spans.get((span[1], span[3])) if _is_call(code, offset) else None)
    if typed is None:
        return site._replace(targets=_stored(code, offset), mentions=code.co_names + code.co_freevars)
    if isinstance(typed, ast.Tuple | ast.List) and isinstance(typed.ctx, ast.Store):  # a, b = theta
        return site._replace(op="index", targets=_names(typed))
    if isinstance(typed, ast.Subscript) and isinstance(typed.ctx, ast.Store):  # a[i] = b
        return site._replace(op="put", targets=(ast.unparse(typed.value),))
    op, operands = _parts(typed)
    return site._replace(
        text=ast.unparse(
            ast.BinOp(typed.target, typed.op, typed.value) if isinstance(typed, ast.AugAssign) else typed
        ),
        op=_SYNONYMS.get(op or "", op),
        callee=ast.unparse(typed.func) if isinstance(typed, ast.Call) else None,
        operands=tuple(ast.unparse(x) if _variables(x) else None for x in operands),
        targets=_targets(typed, parents),
        mentions=_variables(typed),
        by_label=_reads_a_label(typed),
    )


@functools.lru_cache(8)
def _index(source: str) -> tuple[dict[Any, ast.AST], dict[ast.AST, ast.AST]]:
    """The expressions of a file by their span (calls also by their end), and the parent of each."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has warned of this file already
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}, {}
    spans: dict[Any, ast.AST] = {}
    for item in ast.walk(tree):
        if isinstance(item, ast.expr | ast.AugAssign):
            spans[item.lineno, item.end_lineno, item.col_offset, item.end_col_offset] = item
        if isinstance(item, ast.Call):
            spans[item.end_lineno, item.end_col_offset] = item
    return spans, {child: item for item in ast.walk(tree) for child in ast.iter_child_nodes(item)}


def _parts(typed: ast.AST) -> tuple[str | None, list[ast.expr]]:
    match typed:
        case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right) | ast.Compare(left, [op], [right]):
            return _OPERATORS.get(type(op)), [left, right]
        case ast.UnaryOp(sign, operand):
            return _OPERATORS.get(type(sign)), [operand]
        case ast.Subscript(value, index):
            return "index", [value, *([index] if isinstance(index, ast.Name) else [])]
        case ast.Attribute(value, name):
            return name, [value]
        case ast.Call(ast.Attribute(owner, name), args):
            return name, args if ast.unparse(owner).partition(".")[0] in _MODULES else [owner, *args]
        case ast.Call(ast.Name(name), args):
            return name, args
    return None, []


def _reads_a_label(typed: ast.AST) -> bool:
    match typed:
        case ast.Attribute() | ast.Subscript(_, ast.Constant(str())):
            return True
    return False


def _variables(typed: ast.AST) -> tuple[str, ...]:
    return tuple(item.id for item in ast.walk(typed) if isinstance(item, ast.Name))


def _names(target: ast.expr) -> tuple[str | None, ...]:
    if not isinstance(target, ast.Tuple | ast.List):
        return (ast.unparse(target),)
    plain = itertools.takewhile(lambda item: not isinstance(item, ast.Starred), target.elts)
    return (*(None if isinstance(x, ast.Tuple | ast.List) else ast.unparse(x) for x in plain), None)


def _targets(typed: ast.AST, parents: dict[ast.AST, ast.AST]) -> tuple[str | None, ...]:
    if isinstance(typed, ast.AugAssign):
        return _names(typed.target)
    match parent := parents.get(typed):
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value):
            return _names(target) if value is typed else ()
        case ast.IfExp(test) if test is not typed:
            return _targets(parent, parents)
        case ast.Call(ast.Name("float")):
            return _targets(parent, parents)
        case ast.Tuple(items):  # a, b = 2 * x, 3 * y
            names = _targets(parent, parents)
            return (names[items.index(typed)],) if len(names) == len(items) + 1 else ()  # type: ignore[arg-type]
    return ()


def _running(code: CodeType, offset: int) -> list[dis.Instruction]:
    """The instruction at `offset`, and a few that follow it."""
    listing = instructions(code)
    k = bisect.bisect_right(listing, offset, key=lambda x: x.offset) - 1
    k += listing[k].opname == "PRECALL"  # Python 3.11 makes some calls one instruction early
    return [x for x in listing[k : k + 64] if x.opname != "EXTENDED_ARG"]


def _is_call(code: CodeType, offset: int) -> bool:
    return _running(code, offset)[0].opname.startswith("CALL")


def _stored(code: CodeType, offset: int) -> tuple[str | None, ...]:
    own, *rest = _running(code, offset)
    if rest and rest[0].opname == "UNPACK_SEQUENCE":
        if own.opname == "FOR_ITER":  # for a, b in zip(x, y): the index is the round, not the target
            return ()
        own, *rest = rest
    names: list[str] = []
    for store in itertools.takewhile(lambda x: x.opname.startswith("STORE_") and x.argval, rest):
        both = store.argval if isinstance(store.argval, tuple) else (store.argval,)  # Python 3.13 pairs them
        names.extend(both[:1] if "LOAD" in store.opname else both)
    if own.opname == "UNPACK_SEQUENCE":
        return (*names[: own.argval], None)
    return tuple(names[:1]) if len(names) == 1 else ()
