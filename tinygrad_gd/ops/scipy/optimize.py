"""`scipy.optimize`: least squares without negative coefficients, and the root finders."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from ...core.graph import Value
from ...core.op import Op
from .calls import double, stands_for
from .solvers import roots  # noqa: F401

POSITIVE = Op("nnls_positive", lambda a, b: optimize.nnls(a, b)[0] > 0, None, None)


@stands_for(optimize.nnls)
def nnls(A: Any, b: Any) -> tuple[Value, Value]:
    """Ordinary least squares, on the columns whose coefficients SciPy finds to be positive."""
    A, b = double(A), double(b).reshape(-1)
    used = POSITIVE(A, b)
    x = np.where(used, np.linalg.lstsq(A * used, b)[0], 0)
    return x, np.linalg.norm(A @ x - b)
