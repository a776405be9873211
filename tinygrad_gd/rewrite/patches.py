"""Warn of a patch over 0/0 that has the right value and the wrong slope: `where(t == 0, 1, t / expm1(t))`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..core.graph import Node, Value
from ..core.tensor import wrap
from ..core.trace import current
from ..errors import warn
from ..ops.arithmetic import DIVIDE
from ..ops.selection import WHERE


def warn_of_patches(order: Sequence[Node], nudged: Callable[[Node, int], Value]) -> None:
    """`order` leads from θ to the cost, and `nudged(node, ±1)` is a node's value just to one side of θ."""
    patched = [n for n in order if n.op is WHERE and n.inputs[0].op.name in ("equal", "not_equal")]
    if not patched or ((trace := current.get()) and trace.root.unread):
        return
    live = set(order)
    for node in patched:
        test, patch, formula = node.inputs
        at: Value = wrap(test)
        if test.op.name == "not_equal":
            at, patch, formula = ~at, formula, patch
        divides = any(n.op is DIVIDE and n.inputs[1] in live for n in (formula, *formula.inputs))
        if not divides or live.isdisjoint(test.inputs) or not np.any(at):
            continue
        here, ahead, behind = wrap(node), nudged(node, 1), nudged(node, -1)
        rise = np.abs(ahead - behind)
        smooth = (np.abs(ahead + behind - 2 * here) < rise / 2) & (rise < 0.01 * (1 + np.abs(here)))
        missed = np.abs(ahead - behind - nudged(patch, 1) + nudged(patch, -1)) > rise / 2
        if np.any(at & smooth & missed & (rise > 16 * np.finfo(node.dtype).eps * np.abs(here))):
            warn(
                "The gradient is wrong here: np.where patches one point, and the patch lacks the slope of "
                "the formula around it. Give it one, as in np.where(t == 0, 1 - t / 2, t / np.expm1(t)), "
                "or start away from the point.",
                place=node.place,
            )
