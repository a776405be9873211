"""A shortcut makes the node that the ordinary way would."""

import itertools
import operator

import numpy as np
import pytest

from tinygrad_gd.core.graph import evaluate
from tinygrad_gd.core.op import placeholder
from tinygrad_gd.core.table import TABLE
from tinygrad_gd.core.tensor import wrap
from tinygrad_gd.core.trace import Trace
from tinygrad_gd.errors import line_of
from tinygrad_gd.ops.indexing import getitem

VALUES = [1.5, 2, np.float64(0.7), np.float32(3), *[np.linspace(0.5, 2, n) for n in (1, 4, 600)]]
VALUES += [np.ones((4, 1)), np.ones(4, np.float32), np.arange(1, 5)]


@pytest.mark.parametrize(
    ("quick", "ufunc"),
    [(operator.sub, np.subtract), (operator.truediv, np.divide), (operator.pow, np.power), (np.maximum,) * 2],
)
def test_pairs(quick, ufunc):
    for a, b, sides in itertools.product(VALUES, VALUES, [(0,), (1,), (0, 1)]):
        if {np.shape(a), np.shape(b)} == {(4,), (600,)}:
            continue
        if quick is operator.pow and type(b) is int and sides == (1,) and np.__version__ < "2.3":
            continue  # an older array reads a whole exponent by __index__, which leaves a guard
        with Trace() as root:
            pair = [wrap(placeholder(x, root)) if k in sides else x for k, x in enumerate((a, b))]
            ours, theirs = quick(*pair).node, TABLE[ufunc](*pair).node
        for field in "op", "shape", "dtype", "trace":
            assert getattr(ours, field) == getattr(theirs, field)
        assert (ours.value is None) == (theirs.value is None) and line_of(ours.place) == line_of(theirs.place)
        np.testing.assert_allclose(evaluate(ours), ufunc(a, b), rtol=1e-6)


@pytest.mark.parametrize("index", [np.s_[1:], np.s_[::-1, None], np.s_[:0, 1:], np.s_[None, :, -2:], ()])
def test_slices(index):
    a = np.arange(12.0).reshape(3, 4)
    with Trace() as root:
        x = wrap(placeholder(a, root))
        ours, theirs = x[index], getitem(x, index)
        for field in "op", "settings", "shape", "dtype", "trace":
            assert getattr(ours.node, field) == getattr(theirs.node, field)
        x *= 2
        np.testing.assert_array_equal(evaluate(ours.node), 2 * a[index])
