"""Tensors written into plain arrays, with NumPy's meaning."""

import types

import numpy as np
import pytest
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.capture.shadows import SHADOWS
from tinygrad_gd.core.graph import walk

DATA = np.arange(1.0, 7.0).reshape(2, 3)
THETA = np.array([0.7, 1.3, 0.4])


def filled_in_a_loop(t):
    out = np.empty(5)
    out[0] = 1
    for i in range(1, 5):
        out[i] = t[i % 3] * out[i - 1]
    return out


def copy_and_alias(t):
    y = DATA.copy()
    alias = y
    y[0] = t
    alias[1, 1] *= t[0]
    return alias * y


def views_taken_before(t):
    a = np.ones((3, 4), order="F")
    column, flipped, flat = a[:, 1], a.T[::-1], a.T.reshape(-1)
    column += t
    flipped[0, 1:] = t[:2] ** 2
    a[2][2] = t[2]
    return flat * np.sum(flipped * column)


def rows_of_a_loop(t):
    a = DATA.copy()
    for row in a:
        row *= t
    for row in a:
        row[0], row[1] = row[1], row[0] * t[0]
    return a


def loop_reads_ahead(t):
    a, total = np.ones(4), 0
    for i, x in enumerate(a):
        a[(i + 1) % 4] = x * t[0] + t[1]
        total += x
    return total


def held_by_objects(t):
    state = types.SimpleNamespace(a=np.zeros(3))
    items, named = [state.a, np.eye(3)[1]], {"a": state.a}
    state.a += t
    items[1] -= t**2
    named["a"][0] = t[1]
    return np.array(items) + np.concatenate(items).sum() + sum(named.values())


def filled_by_a_helper(t):
    def fill(target):
        target[1:] = t[:2]

    out = np.zeros(3)
    return out + (fill(out) or out.sum())


def masks_and_repeats(t):
    a = np.zeros(4)
    a[[0, 0, 2]] = t
    a[[1, 1]] += t[0]
    b = DATA[0].copy()
    b[t > 0.5] = 0
    return np.r_[a, b * t]


def numpy_writers(t):
    a, b, c, d, e = np.zeros(2), np.ones((3, 3)), np.empty(3), np.zeros(3), np.zeros(3)
    np.add.at(a, [0, 1, 0], t)
    np.fill_diagonal(b, t**2)
    np.exp(t, out=c)
    np.multiply(t, c, d)
    e.fill(t[0])
    return np.r_[a, b.ravel(), c, d, e]


def unpacked_from_a_list(t):
    points = [np.zeros(2), np.ones(2)]
    points[0][0] = t[0]
    points[1] += t[1:]
    (a, b), (c, d) = points
    return a * c + b * d + sum(x * y for x, y in points)


def shuffled(t):
    a, rng = np.zeros((3, 3)), np.random.default_rng(1)
    np.copyto(dst=a, src=np.outer(t, t))
    rng.shuffle(a)
    return rng.permutation(a) + rng.choice(t, 3)


def zero_dimensional_and_complex(t):
    a, z = np.zeros(()), np.zeros(2, complex)
    alias = a
    a += t[0]
    z[0] = t[1] + 1j * t[2]
    return alias * np.abs(z[0])


CASES = [
    *(filled_in_a_loop, copy_and_alias, views_taken_before, rows_of_a_loop, loop_reads_ahead),
    *(held_by_objects, filled_by_a_helper, masks_and_repeats, numpy_writers, unpacked_from_a_list),
    zero_dimensional_and_complex,
    shuffled,
]


@pytest.mark.parametrize("f", CASES)
@pytest.mark.parametrize("tier", [lambda f: f, gd.jit], ids=["plain", "jit"])
def test_writes(f, tier):
    jacobian = tier(gd.jacobian(f))
    for theta in (THETA, THETA + 0.2):
        np.testing.assert_allclose(jacobian(theta), central_difference(f, theta), rtol=1e-6, atol=1e-7)
    assert not SHADOWS


@pytest.mark.parametrize("fails", [False, True])
def test_the_callers_buffer_is_left_as_it_was(fails):
    def cost(t, buffer):
        buffer[:2] = t[:2]
        return None if fails else buffer @ buffer

    buffer = np.full(3, 9.0)
    if fails:
        with pytest.raises(gd.Error):
            gd.grad(cost)(THETA, buffer)
    else:
        np.testing.assert_allclose(gd.grad(cost)(THETA, buffer), [1.4, 2.6, 0])
    assert buffer.tolist() == [9, 9, 9] and buffer.flags.writeable


@pytest.mark.parametrize(
    ("array", "words"), [(np.arange(3), "float array"), (np.broadcast_to(0.0, 3), "read-only")]
)
def test_an_array_that_cannot_take_the_value(array, words):
    def cost(t):
        array[0] = t[0]
        return array.sum()

    with pytest.raises(gd.Error, match=words):
        gd.grad(cost)(THETA)


def test_code_without_source_reads_no_stale_numbers():
    def cost(t):
        state.a[0] = t[0]
        return unseen(state) * t[1]

    state, unseen = types.SimpleNamespace(a=np.zeros(2)), eval("lambda state: state.a.sum()")
    with pytest.warns(gd.NonFiniteWarning):
        gd.grad(cost)(THETA)


def test_filling_takes_memory_in_proportion():
    def cost(x):
        out = np.zeros(2000)
        for i in range(1, 2000):
            out[i] = out[i - 1] + x
        entries.append(sum(np.prod(node.shape) for node in walk([out.sum().node])))
        return out[-1]

    entries = []
    assert gd.grad(cost)(1.0) == 1999
    assert entries[0] < 20 * 2000
