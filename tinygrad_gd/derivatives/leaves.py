"""`Tensor.backward` knows only the ops' own rules. This gives its leaves the gradient that `grad` would.

Inner nodes keep the gradient as typed, since a rewrite may bypass them.
"""

from __future__ import annotations

import numpy as np

from ..core.backprop import AFTER_BACKWARD, between
from ..core.graph import Node, evaluate, walk
from ..ops.stable import stabilised
from ..rewrite import ties
from .diagnosis import is_sound, report_non_finite
from .pairing import warn_of_table


@AFTER_BACKWARD.append
@np.errstate(all="ignore")
def _finish(cost: Node, leaves: list[Node], order: list[Node], live: list[Node]) -> None:
    if stable := stabilised(order):
        cost = stable[cost]
        live = between(leaves, order := walk([cost]))
    sound = not stable and is_sound([cost], [leaf.grad for leaf in leaves])
    routes = ties.routes([cost], leaves, order, live, 0, sound)
    if stable or routes[-1].new:
        seed = np.ones(cost.shape, cost.dtype)[()]
        for leaf, gradient in zip(leaves, ties.pull(routes, {cost: (seed, None)}, evaluate, leaves)):
            leaf.grad = np.array(gradient)[()]
        sound = is_sound([cost], [leaf.grad for leaf in leaves])
    warn_of_table(routes[0].order)
    if not sound:
        report_non_finite([cost], leaves)
