"""Setting entries to zero, for triangles, diagonals and the `where=` of reductions."""

from __future__ import annotations

import numpy as np

from ..core.op import Elementwise

# Keeps the entries that the mask chooses. It is neither `where`, whose ties share a gradient, nor MASKED,
# whose other entries must be zero already unless they are NaN, and which the compiler may leave out.
ONLY = Elementwise(
    "only",
    lambda x, mask: np.where(mask, x, False)[()],
    lambda out, x, mask: 1,
    None,
    selects=(lambda out, x, mask: mask, None),
    formula="np.where({1}, {0}, 0)",
    expand=lambda x, mask: np.where(mask, x, False),
)
