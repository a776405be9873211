"""Bessel functions. The derivative of each is a sum of its neighbours in order."""

from __future__ import annotations

import numpy as np
from scipy import special

from ....core.graph import Value
from ....core.op import elementwise
from ...selection import SIDE
from ..calls import unsupported
from .transcendental import by_last_only


def _neighbours(function: np.ufunc, v: Value, x: Value, sign: int) -> Value:
    return (function(v - 1.0, x) + sign * function(v + 1.0, x)) / 2


def _scaling(out: Value, x: Value) -> Value:
    """What the factor exp(-|x|) adds to the slope."""
    if x.dtype.kind == "c":
        raise unsupported("special.ive of a complex number", "Write it with special.iv.")
    return -SIDE(x, 0) * out


elementwise(special.j0, lambda out, x: -special.j1(x))
elementwise(special.y0, lambda out, x: -special.y1(x))
elementwise(special.i0, lambda out, x: special.i1(x))
elementwise(special.k0, lambda out, x: -special.k1(x))
elementwise(special.i0e, lambda out, x: special.i1e(x) + _scaling(out, x))
elementwise(special.k0e, lambda out, x: out - special.k1e(x))
elementwise(special.j1, lambda out, x: _neighbours(special.jv, 1, x, -1))
elementwise(special.y1, lambda out, x: _neighbours(special.yv, 1, x, -1))
elementwise(special.i1, lambda out, x: _neighbours(special.iv, 1, x, 1))
elementwise(special.k1, lambda out, x: -special.k0(x) - out / x)
elementwise(special.i1e, lambda out, x: _neighbours(special.ive, 1, x, 1) + _scaling(out, x))
elementwise(special.k1e, lambda out, x: out - special.k0e(x) - out / x)
by_last_only(special.jv, lambda out, v, x: _neighbours(special.jv, v, x, -1))
by_last_only(special.yv, lambda out, v, x: _neighbours(special.yv, v, x, -1))
by_last_only(special.yn, lambda out, n, x: _neighbours(special.yv, np.trunc(n), x, -1))
by_last_only(special.iv, lambda out, v, x: _neighbours(special.iv, v, x, 1))
by_last_only(special.kv, lambda out, v, x: -_neighbours(special.kv, v, x, 1))
by_last_only(special.kn, lambda out, n, x: -_neighbours(special.kv, np.trunc(n), x, 1))
by_last_only(special.ive, lambda out, v, x: _neighbours(special.ive, v, x, 1) + _scaling(out, x))
by_last_only(special.kve, lambda out, v, x: out - _neighbours(special.kve, v, x, 1))
by_last_only(special.hankel1, lambda out, v, x: _neighbours(special.hankel1, v, x, -1))
by_last_only(special.hankel2, lambda out, v, x: _neighbours(special.hankel2, v, x, -1))
