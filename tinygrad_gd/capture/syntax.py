"""Rewrite a function so that its calls, operators and subscripts go through `hooks`.

    f(x)        hooks.redirect(f)(x)            a[i]        hooks.getitem(a, i)
    a + b       hooks.binary("add", a, b)       a[i] = v    hooks.target(a)[i] = v
    a.b         hooks.attribute(a, "b")         a += b      a = hooks.inplace("add", a, b)

Each new node takes the position of the one that it replaces, so tracebacks show the user's own text. `hooks`
is a constant of the new code: the user's globals and locals gain no name.
"""

from __future__ import annotations

import ast
from types import CodeType, ModuleType
from typing import Any

from .source import compiled, definition
from .text import EVALUATORS

_HOOKS = "<the hooks of tinygrad_gd>"
_OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
}


def rewritten(code: CodeType, home: Any, hooks: ModuleType) -> CodeType | None:
    """The redirected form of `code`, or None if its source can't be had."""
    found = definition(code, home)
    if found is None:
        return None
    node, owner = found
    _Redirect(owner).visit(node)
    return _bound(compiled(node, owner, code), hooks)


def _bound(code: CodeType, hooks: ModuleType) -> CodeType:
    def bind(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _bound(constant, hooks)
        return hooks if type(constant) is str and constant == _HOOKS else constant

    return code.replace(co_consts=tuple(map(bind, code.co_consts)))


def _at(node: Any) -> dict[str, Any]:
    return {name: getattr(node, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}


def _hook(name: str, node: Any) -> ast.expr:
    # Python moves a method call to the line on which its name ends, so the name ends where `node` starts.
    start = _at(node) | {"end_lineno": node.lineno, "end_col_offset": node.col_offset}
    return ast.Attribute(ast.Constant(_HOOKS, **start), name, ast.Load(), **start)


def _call(name: str, node: Any, *args: Any) -> ast.expr:
    at = _at(node)
    operands = [ast.Constant(arg, **at) if isinstance(arg, str | int) else arg for arg in args]
    return ast.Call(_hook(name, node), operands, [], **at)


def _depth(target: ast.expr) -> int:
    """How many levels of a value an assignment to `target` takes apart."""
    return 1 + max(map(_depth, target.elts), default=0) if isinstance(target, ast.Tuple | ast.List) else 0


class _Redirect(ast.NodeTransformer):
    def __init__(self, owner: str | None) -> None:
        self.owner = owner

    def private(self, name: str) -> str:
        owner = (self.owner or "").lstrip("_")
        return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name

    def visit_Name(self, node: ast.Name) -> ast.expr:
        """`x` becomes `hooks.now(x) if hooks.SHADOWS else x`."""
        if not isinstance(node.ctx, ast.Load):
            return node
        return ast.IfExp(_hook("SHADOWS", node), _call("now", node, node), node, **_at(node))

    def operand(self, node: ast.expr) -> Any:
        """For a hook that looks for shadows by itself."""
        return node if isinstance(node, ast.Name) else self.visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        node.func = _call("redirect", node.func, self.operand(node.func))
        node.args = [self.visit(arg) for arg in node.args]
        if name in EVALUATORS and node.args and not isinstance(node.args[0], ast.Starred | ast.Constant):
            node.args[0] = _call("parsing", node.args[0], node.args[0], name)
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return _call("now", node, node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        name = _OPERATORS[type(node.op)]
        return _call("binary", node, name, self.operand(node.left), self.operand(node.right))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if all(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in node.ops):
            sides = [node.left, *node.comparators]
            node.left, *node.comparators = [
                side if isinstance(side, ast.Constant) else _call("settled", side, side) for side in sides
            ]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            return _call("attribute", node, self.operand(node.value), self.private(node.attr))
        if isinstance(node.ctx, ast.Store):
            node.value = _call("holder", node.value, self.visit(node.value), self.private(node.attr))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        value, node.slice = self.operand(node.value), self.visit(node.slice)
        if isinstance(node.ctx, ast.Load):
            return _call("getitem", node, value, node.slice)
        node.value = _call("target", node.value, value) if isinstance(node.ctx, ast.Store) else value
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        name, target, value = _OPERATORS[type(node.op)], node.target, self.visit(node.value)
        if isinstance(target, ast.Name):
            old = ast.Name(target.id, ast.Load(), **_at(target))
            return ast.Assign([target], _call("inplace", node, name, old, value), **_at(node))
        if isinstance(target, ast.Attribute):
            slot = _call("attribute_slot", target, self.visit(target.value), self.private(target.attr))
        else:
            slot = _call("item_slot", target, self.visit(target.value), self.visit(target.slice))
        return ast.Expr(_call("update", node, name, slot, value), **_at(node))

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        if not getattr(node, "is_async", False):
            node.iter = _call("rows", node.iter, node.iter, _depth(node.target))
        return node

    visit_comprehension = visit_For

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if len(node.targets) == 1 and (depth := _depth(node.targets[0])) > 1:
            node.value = _call("unpacked", node.value, node.value, depth)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(_call("caught", node.body[0]), **_at(node.body[0])))
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        outer, self.owner = self.owner, node.name
        node.body = [self.visit(statement) for statement in node.body]
        self.owner = outer
        return node

    # Annotations and patterns are not ordinary expressions, and stay as they are.

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        returns, node.returns = node.returns, None
        self.generic_visit(node)
        node.returns = returns
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is not None:
            node.target, node.value = self.visit(node.target), self.visit(node.value)
        return node

    def visit_arg(self, node: ast.AST) -> ast.AST:
        return node

    visit_MatchValue = visit_MatchClass = visit_MatchMapping = visit_Constant = visit_arg
