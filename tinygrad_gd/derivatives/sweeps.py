"""The gradient of a long scalar loop, for `jit`: one node that has the interpreter run backwards.

That spares recording a gradient graph several times as long as the loop. It carries no masks, so a result
that is not finite is worked out again in the ordinary way.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ..core.graph import Node, Value
from ..core.tensor import wrap
from ..core.trace import Trace


def swept(
    cost: Node,
    variables: Sequence[Node],
    live: Sequence[Node],
    root: Trace,
    traced: Callable[[], list[Value]],
) -> list[Value] | None:
    """Each variable's gradient as a tensor, or None if the `live` nodes are not such a loop."""
    from ..compiler.interpreter import SWEEP, can_sweep

    if not can_sweep(live):
        return None
    edges = list(itertools.accumulate((math.prod(v.shape) for v in variables), initial=0))
    settings = {"live": live, "traced": lambda: np.concatenate(traced(), axis=None, dtype=float)}
    flat = wrap(
        Node(SWEEP, (cost, *variables), settings, (edges[-1],), np.dtype(float), None, root, cost.place)
    )
    return [flat[a:b].reshape(v.shape).astype(v.dtype) for v, a, b in zip(variables, edges, edges[1:])]
