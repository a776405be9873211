"""Show how a gradient is derived, and check one that was derived by hand.

A formula is made in stages: `recording` (with `loops`, `generality` and `lengths`), `translation` to `terms`,
`polish` and `layout`, and then `formula` or `source`, through a `notation`. `steps` tells the chain rule step
by step, also for a `notebook` and a `page`. `check` compares gradients, and `causes` says why they differ.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..capture.calls import Argnums
from ..core.tensor import Tensor
from ..errors import CostError
from ..viz.story import tell
from .check import check_gradient
from .lesson import Lesson
from .problem import Problem

__all__ = ["check_gradient", "explain"]


def explain(subject: Any, /, *args: Any, argnums: Argnums = 0, **kwargs: Any) -> Lesson:
    """How backprop derives the gradient of a cost: each step with its numbers, and the formula.

    Parameters
    ----------
    subject : callable or Tensor
        A cost function, followed by its arguments, or a tensor that is one number. To find the formula, the
        function is called several more times, with longer copies of its arrays.
    argnums : int or sequence of int
        The positions of the parameters, as in `grad`.

    Returns
    -------
    Lesson
        Print it for the steps. It has `.formula`, `.latex`, `.source` and `.save("lesson.html")`.

    Examples
    --------
    >>> print(gd.explain(lambda x: x**2 - 4 * x, 3.0).formula)
    2*x - 4
    """
    problem = None
    if callable(subject) and not isinstance(subject, Tensor):
        problem = Problem.of(subject, args, kwargs, argnums)  # before J can change its arguments
    story = tell(subject, args, kwargs, argnums)
    if np.prod(story.cost.shape) != 1 or story.cost.node.dtype.kind != "f":
        raise CostError(
            f"Only one real number has a gradient, but this tensor is {story.cost.node.dtype} of shape "
            f"{story.cost.shape}. Reduce it with np.sum or np.mean first."
        )
    return Lesson(story, problem)
