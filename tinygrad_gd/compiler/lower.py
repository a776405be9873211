"""Pass 2: graph to statements. Moves become index arithmetic, and what is not stored is written in place."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, walk
from ..core.op import CONSTANT, INPUT
from ..ops.arithmetic import ADD, ASTYPE, MULTIPLY
from ..ops.indexing import ARRAY, INDEX, SCATTER, Key, layout
from ..ops.joining import CONCATENATE, STACK
from ..ops.logic import GREATER, LESS, NOT_EQUAL, OR
from ..ops.products import MATMUL
from ..ops.reductions import MAX, SUM
from ..ops.selection import WHERE
from ..ops.shapes import BROADCAST, RESHAPE, TRANSPOSE
from .statements import ORIGIN, Bounds, Buffer, Expression, Index, Statement, Term, axes_for
from .storage import COMBINE, UNROLLED, is_padding, operand_dtypes, plan, regroups, summed

BOOL, INT = np.dtype(bool), np.dtype(np.int64)


class Lowering:
    """The statements that compute `outputs`, in an order that works, and their buffers."""

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        flags: Sequence[Node],
        strided: Collection[Node],
    ) -> None:
        outputs = [_own_node(node, outputs[:k]) for k, node in enumerate(outputs)]
        flags = [_own_node(node, [node]) for node in flags]
        order = walk(outputs + flags)
        scattered = [n for n in order if n.op is CONSTANT and n.shape and not n.value.flags.c_contiguous]
        host, stored = plan(order, outputs + flags, {*strided, *scattered})
        self.buffers = {node: Buffer(node, f"in{k}", "input") for k, node in enumerate(inputs)}
        self.statements: list[Statement] = []
        self.memo: dict[Any, Expression] = {}
        for node in order:
            name = f"t{len(self.buffers)}"
            if node.op is CONSTANT:
                self.buffers[node] = Buffer(node, name, "constant")
            elif node in host:
                buffer = self.buffers[node] = Buffer(node, name, "host")
                needs = [self.buffers[self.viewed(source)] for source in node.inputs]
                self.statements.append(Statement(_at(buffer, ()), None, needs=needs))
            elif node in stored:
                buffer = Buffer(node, name, "output" if node in outputs else "own")
                buffer.is_flag = node in flags
                self.statements.extend(self.define(node, buffer))
                self.buffers[node] = buffer
        self.outputs, self.flags = ([self.buffers[node] for node in nodes] for nodes in (outputs, flags))

    def viewed(self, node: Node) -> Node:
        while node not in self.buffers:
            node = node.inputs[0]
        return node

    def define(self, node: Node, buffer: Buffer) -> list[Statement]:
        if node.op in (STACK, CONCATENATE):
            return [self.join(node, buffer, k) for k in range(len(node.inputs))]
        if node.op is SCATTER and not is_padding(node):
            domain = axes_for(node.inputs[0].shape)
            index = self.source_index(node.settings["keys"][0], node.inputs[1:], node.shape, domain, ())
            return [
                Statement(
                    _at(buffer, index), self.at(node.inputs[0], domain, (), node.dtype), domain, "scatter"
                )
            ]
        if summed(node) > UNROLLED:
            inner = _summed_shape(node)
            domain = axes_for(node.shape + inner)
            index, over = domain[: len(node.shape)], domain[len(node.shape) :]
            if node.op is not MATMUL:  # keep the axes of the operand, which its other users have too
                domain, axis = axes_for(node.inputs[0].shape), node.settings["axis"]
                over = tuple(domain[k] for k in axis)
                kept = [ORIGIN if k in axis else term for k, term in enumerate(domain)]
                index = tuple(t for k, t in enumerate(kept) if node.settings["keepdims"] or k not in axis)
            term = self.summand(node, index, over, ())
            return [Statement(_at(buffer, index), term, domain, COMBINE.get(node.op, "add"))]
        domain = axes_for(node.shape)
        return [Statement(_at(buffer, domain), self.computed(node, domain, ()), domain)]

    def join(self, node: Node, buffer: Buffer, k: int) -> Statement:
        part, axis = node.inputs[k], node.settings["axis"]
        domain = axes_for(part.shape)
        if node.op is STACK:
            index = (*domain[:axis], (k, 0, None), *domain[axis:])
        else:
            index = (*domain[:axis], _moved(domain[axis], node.settings["edges"][k]), *domain[axis + 1 :])
        return Statement(_at(buffer, index), self.at(part, domain, (), node.dtype), domain)

    def at(self, node: Node, index: Index, bounds: Bounds, dtype: Any = None) -> Expression:
        """The entry of `node` at `index`, with broadcasting. Memory is read only where `bounds` hold."""
        index = tuple(
            ORIGIN if n == 1 else t for n, t in zip(node.shape, index[len(index) - len(node.shape) :])
        )
        key = node, index, bounds if index else ()
        if key not in self.memo:
            if node.op is CONSTANT and type(node.value) in (int, bool) and abs(node.value) <= 2:
                self.memo[key] = Expression("literal", node.dtype, value=node.value)
            elif node in self.buffers:
                self.memo[key] = _at(self.buffers[node], index, key[2])
            else:
                self.memo[key] = self.computed(node, index, key[2])
        return _cast(self.memo[key], dtype)

    def computed(self, node: Node, index: Index, bounds: Bounds) -> Expression:
        op, x, settings = node.op, node.inputs[0], node.settings
        if op is BROADCAST:
            return self.at(x, index, bounds)
        if op is TRANSPOSE:
            return self.at(x, tuple(term for _, term in sorted(zip(settings["axes"], index))), bounds)
        if regroups(node):
            self.buffers[x].in_c_order = True
            return Expression(
                "load", x.dtype, buffer=self.buffers[x], shape=node.shape, index=index, bounds=bounds
            )
        if op is RESHAPE:
            terms = (term for n, term in zip(node.shape, index) if n != 1)
            return self.at(x, tuple(ORIGIN if n == 1 else next(terms) for n in x.shape), bounds)
        if op is INDEX:
            return self.at(
                x, self.source_index(settings["key"], node.inputs[1:], x.shape, index, bounds), bounds
            )
        if op is SCATTER:
            return self.padded(node, index, bounds)
        if op is MATMUL or op in COMBINE:
            points = itertools.product(*[[(k, 0, None) for k in range(n)] for n in _summed_shape(node)])
            terms_ = [self.summand(node, index, point, bounds) for point in points]
            return functools.reduce(functools.partial(_combined, SUM if op is MATMUL else op), terms_)
        operands = [self.at(n, index, bounds, dtype) for n, dtype in zip(node.inputs, operand_dtypes(node))]
        return operands[0] if op is ASTYPE else Expression(op, node.dtype, operands)

    def summand(self, node: Node, index: Index, over: Index, bounds: Bounds) -> Expression:
        """The term at position `over` of the reduction or matrix product at `index`."""
        if node.op is MATMUL:
            a, b = node.inputs
            rest = list(index)
            column = [rest.pop()] if len(b.shape) > 1 else []
            row = [rest.pop()] if len(a.shape) > 1 else []
            factors = (a, (*rest, *row, *over)), (b, (*rest, *over, *column))
            return Expression(MULTIPLY, node.dtype, [self.at(n, i, bounds, node.dtype) for n, i in factors])
        axis, full = node.settings["axis"], list(index)
        for k, term in zip(axis, over):
            full[k : k + node.settings["keepdims"]] = [term]
        return self.at(node.inputs[0], tuple(full), bounds, node.dtype)

    def source_index(
        self, key: Key, arrays: Sequence[Node], shape: Shape, index: Index, bounds: Bounds
    ) -> Index:
        """Where, in an array of `shape`, the entry `index` of `array[key]` is."""
        _, first, count = layout(key, tuple(array.shape for array in arrays))
        joint, plain = index[first : first + count], iter(index[:first] + index[first + count :])
        rest, terms = iter(arrays), list[Term]()
        for item in key:
            if item is None:
                next(plain)
            elif item == ARRAY:
                position = self.at(next(rest), joint, bounds, INT)
                terms.append((0, 1, Expression("checked", INT, [position], value=shape[len(terms)])))
            elif type(item) is range:
                offset, step, atom = next(plain)
                terms.append((item.start + item.step * offset, item.step * step, atom))
            else:
                terms.append((item, 0, None))
        return tuple(terms)

    def padded(self, node: Node, index: Index, bounds: Bounds) -> Expression:
        """A block inside zeros."""
        zero = Expression("literal", node.dtype, value=0)
        outer, inner, limits = zip(index, node.shape), list[Term](), list[tuple[Term, int]]()
        for item in node.settings["keys"][0]:
            if item is None:
                inner.append(ORIGIN)
                continue
            (term, whole), span = next(outer), item if type(item) is range else range(item, item + 1)
            term = _moved(term, -span.start)
            if term[2] is None and not 0 <= term[0] < len(span):
                return zero
            if term[2] is not None and len(span) < whole:
                limits.append((term, len(span)))
            if type(item) is range:
                inner.append(term)
        value = self.at(node.inputs[0], tuple(inner), bounds + tuple(limits), node.dtype)
        inside = Expression("inside", BOOL, bounds=tuple(limits))
        return Expression(WHERE, node.dtype, [inside, value, zero]) if limits else value


def _own_node(node: Node, earlier: Sequence[Node]) -> Node:
    """Each output is written to an array of its own, so leaves and repeats are copied."""
    if node.op in (INPUT, CONSTANT) or node in earlier:
        settings = {"dtype": node.dtype}
        return Node(ASTYPE, (node,), settings, node.shape, node.dtype, None, None, None)
    return node


def _summed_shape(node: Node) -> Shape:
    shape = node.inputs[0].shape
    return shape[-1:] if node.op is MATMUL else tuple(shape[k] for k in node.settings["axis"])


def _at(buffer: Buffer, index: Index, bounds: Bounds = ()) -> Expression:
    return Expression("load", buffer.dtype, buffer=buffer, shape=buffer.shape, index=index, bounds=bounds)


def _moved(term: Term, by: int) -> Term:
    return term[0] + by, term[1], term[2]


def _cast(value: Expression, dtype: Any) -> Expression:
    if dtype is None or value.dtype == dtype:
        return value
    if value.kind == "literal":
        return Expression("literal", dtype, value=value.value)
    return Expression(ASTYPE, dtype, [value])


def _combined(op: Any, a: Expression, b: Expression) -> Expression:
    if op is SUM:
        return Expression(ADD, a.dtype, [a, b])
    wins = Expression(GREATER if op is MAX else LESS, BOOL, [a, b])
    return Expression(
        WHERE, a.dtype, [Expression(OR, BOOL, [wins, Expression(NOT_EQUAL, BOOL, [a, a])]), a, b]
    )
