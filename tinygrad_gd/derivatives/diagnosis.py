"""Say why a derivative is not finite: the first op that went wrong, its inputs and the user's line.

This runs only after the fact. It follows the bad entries alone, so a NaN that the cost drops is never blamed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.backprop import backprop, between, fit
from ..core.graph import Node, Value, evaluate, walk
from ..core.op import LEAF, VARIABLE, Flow
from ..errors import NonFiniteWarning, Place, UnsupportedError, warn
from ..ops.linear import Linear

Finding = tuple[str, Place]

_DOMAIN = "Keep its argument inside the function's domain, or drop those entries with np.where or a mask."
_OVERFLOW = "Scale the data or the parameters down, or work with logs."
_POLE = (
    "Start away from that point, add a small number to the argument, or drop those entries with np.where "
    "or a mask."
)


def is_sound(outputs: Sequence[Node], derivatives: Sequence[Value]) -> bool:
    """Is every derivative finite, and no value NaN?"""
    finite = all(np.isfinite(d).all() for d in derivatives)
    return finite and not any(np.isnan(evaluate(node)).any() for node in outputs)


def report_non_finite(outputs: Sequence[Node], variables: Sequence[Node]) -> None:
    with np.errstate(all="ignore"):
        spoiled = next((node for node in outputs if not np.isfinite(evaluate(node)).all()), None)
        finding = _first_bad_value(spoiled, np.True_) if spoiled else _first_bad_slope(outputs, variables)
    cause, place = finding or ("Its terms overflow, or the vector that it multiplies is not finite.", None)
    also = " The value is NaN too." if spoiled and np.isnan(evaluate(spoiled)).any() else ""
    warn(f"The derivative is not finite or not defined.{also} {cause}", NonFiniteWarning, place)


def _first_bad_value(node: Node, among: Value, place: Place = None) -> Finding:
    """Follow a NaN or infinity among these entries of `node` back to where it arose."""
    parameter = False
    while True:
        value = evaluate(node)
        bad = among & np.isnan(value)
        bad = bad if bad.any() else among & np.isinf(value)
        place, parameter = node.place or place, node.op in (VARIABLE, LEAF) or parameter
        if not node.inputs:
            return _bad_input(value, bad, parameter), place
        if (step := _bad_source(node, bad)) is None:
            if np.isnan(value[bad] if node.shape else value).any() or _has_zero(node, bad):
                return f"It starts where {_describe(node, bad)}. {_DOMAIN}", place
            return f"It starts with an overflow, where {_describe(node, bad)}. {_OVERFLOW}", place
        parameter = node.op is VARIABLE
        node, among = step


def _bad_source(node: Node, bad: Value) -> tuple[Node, Value] | None:
    """An input that is not finite where it feeds the bad entries, and those places. NaN goes first."""
    for test in np.isnan, np.isinf:
        for i, source in enumerate(node.inputs):
            spoiled = test(evaluate(source))
            if spoiled.any() and (among := spoiled & _feeding(node, i, bad)).any():
                return source, among
    return None


def _feeding(node: Node, i: int, entries: Value) -> Value:
    """The entries of input i that these entries of the node are made from. Backprop's masks know that."""
    source, upstream = node.inputs[i], np.asarray(entries, node.dtype)[()]
    flow = None
    if not node.op.flat and node.dtype.kind in "fc":
        with contextlib.suppress(UnsupportedError):  # an input with no rule may feed any entry
            flow = node.op.pull(i, node, upstream, entries, evaluate(node), [*map(evaluate, node.inputs)])
    if flow is None:
        return np.True_
    gradient, mask = _as_flow(flow, source)
    return gradient != 0 if isinstance(node.op, Linear) else np.True_ if mask is None else mask


def _as_flow(flow: Any, source: Node) -> Flow:
    return fit(flow if type(flow) is tuple else flow.join([flow], source, ()), source)


def _first_bad_slope(outputs: Sequence[Node], variables: Sequence[Node]) -> Finding | None:
    """The values are finite, so walk back to the first step whose gradient is not."""
    found: list[Finding] = []

    def watch(node: Node, i: int, upstream: Value, flow: Any) -> None:
        if found or type(flow) is not tuple or (bad := ~np.isfinite(flow[0])).any() is np.False_:
            return
        bad = bad if node.op.pointwise else np.ones(node.shape, bool)[()]
        if step := _bad_source(node, bad):
            found.append(_first_bad_value(*step, node.place))
        else:
            found.append((f"It starts with the slope where {_describe(node, bad)}. {_POLE}", node.place))

    seeds: dict[Node, Flow] = {node: (np.ones(node.shape, node.dtype)[()], None) for node in outputs}
    backprop(between(variables, walk(outputs)), seeds, keep=(), watch=watch)
    return found[0] if found else None


def _first(bad: Value) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(bad), np.shape(bad))))


def _entry(source: Node, node: Node, index: tuple[int, ...]) -> Value:
    return np.broadcast_to(evaluate(source), node.shape)[index]


def _has_zero(node: Node, bad: Value) -> bool:
    """Is this infinity a pole, such as log(0) or 1 / 0, rather than an overflow?"""
    return node.op.pointwise and any(abs(_entry(n, node, _first(bad))) in (0, 1) for n in node.inputs[-1:])


def _describe(node: Node, bad: Value) -> str:
    """The step with its numbers filled in, such as "sqrt(-1) gives nan, at entry [3] of shape (5,)"."""
    index = _first(bad)
    if node.op.pointwise:
        inputs = [f"{_entry(n, node, index):.6g}" for n in node.inputs]
    else:
        inputs = [np.array2string(np.asarray(evaluate(n)), threshold=6, edgeitems=2) for n in node.inputs[:3]]
    text = f"{node.op.name}({', '.join(inputs)}) gives {_entry(node, node, index):.6g}"
    return " ".join(f"{text}, at entry {list(index)} of shape {node.shape}".split()) if index else text


def _bad_input(value: Value, bad: Value, parameter: bool) -> str:
    index = _first(bad)
    number = np.asarray(value)[index]
    what = "NaN" if np.isnan(number) else f"{number}"
    if parameter:
        entry = f", at entry {list(index)}" if index else ""
        return f"A parameter is already {what}{entry}. Start from finite values, or lower the rate."
    if not index:
        return f"A number that the cost uses is {what}. If it is a missing value in the data, skip its row."
    column = f", column {index[1]}" if len(index) == 2 else ""
    rows = int(np.sum(np.any(bad, tuple(range(1, len(index))))))
    others = f", and in {rows - 1:,} more" if rows > 1 else ""
    return (
        f"The data holds {what} in row {index[0]}{column} of an array of shape {value.shape}{others}. "
        "Drop or fill such rows first, or leave them out with a mask or np.nansum."
    )
