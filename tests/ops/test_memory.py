"""A write shows through exactly the arrays that share memory in NumPy, whatever their order and size."""

import itertools

import numpy as np
import pytest

import tinygrad_gd as gd

SOURCES = """
    a * 2; a.T * 2; a.T * f.T; f * a; f * a.T.T; np.sin(f); (f * 2).copy(); np.copy(f * 2); (a * 2).T
    (a * 2).T.copy(); (a * 2).copy('F'); np.zeros_like(f); np.zeros_like(a) + f; np.ones_like(f) * f
    (a * 2)[::2]; (a * 2)[:, ::2]; (a * 2)[:, [1, 0, 2]]; (a * 2)[:, [1, 0, 2]] + 1; a.T @ a; np.sort(f, 0)
    np.cumsum(f, 1); np.diff(f); (f * 2)[0]; np.concatenate([f, f]); np.stack([f, f])
    np.sum(np.stack([f, f], 1) * 2, 1); np.where(f > 0, f, 0); (a * 2)[:, 0]; a[:, :1] * f[0]
    np.broadcast_to(a[0], a.shape) * 2; np.broadcast_to(a[0], a.shape).copy(); np.roll(f, 1, 0)
    (f * 2).reshape(2, -1, 4) + 1; np.maximum(f, 0); f - f.mean(0); np.tile(f, 2); f.astype(float)
    (a * 2)[::-1]; added(f * 2, a); added(a * 2, f); added(f * 2, a) * 2; poked(f * 2) * 2
    poked(a * 2).T * 2; np.outer(a[0], a[1]).T; np.delete(a, 0, 1); np.delete(f, slice(1), 1)
    np.delete(a, [0, 1], 1); np.pad(f, 1)
"""
VIEWS = ["u.ravel()", "u.reshape(-1)", "u.reshape(2, -1)", "u.T.ravel()", "u.ravel('F')", "u.flatten()"]
SCALARS = """
    s * 2; np.where(s > 0, s, 0); np.roll(s, 2); np.zeros_like(s) + s; np.ones_like(s); np.copy(s)
    (a * 2)[0, 0]; (a * 2)[0, 0, ...]; np.squeeze((a * 2)[:1, :1]); np.copy(s).copy(); (s * 2).copy()
    np.copy(s)[()]; np.copy(s)[...]; np.median(a); np.copy(s) * 2; (a * 2)[:1, :1].reshape(())
    np.tensordot(a, a); np.clip(s, -9, 9); np.copy(s).T; np.pad(s, 0)
"""


def added(u, v):
    u += v
    return u


def poked(u):
    u[0, 0] = 3.0
    return u


def listed(text):
    return [item.strip() for line in text.strip().splitlines() for item in line.split(";")]


def agree(source, view, rows):
    def cost(a):
        space = {**globals(), "a": a, "f": a.T.copy().T, "s": a[0, 1]}
        space["u"] = u = eval(source, space)
        v = eval(view, space)
        v += a[1, 1] ** 2
        u *= 3
        return np.sum(u**2) + np.sum(np.sin(v)) + np.sum(space["u"])

    a = np.random.default_rng(0).normal(size=(rows, 4))
    value, gradient = gd.value_and_grad(cost)(a)
    slope = (cost(a + 1e-6 * a**2) - cost(a - 1e-6 * a**2)) / 2e-6
    assert value == pytest.approx(cost(a), rel=1e-12), view
    assert np.sum(gradient * a**2) == pytest.approx(slope, rel=1e-5), view


@pytest.mark.parametrize("source", listed(SOURCES))
def test_a_reshape_is_a_view_where_numpys_is(source):
    for view, rows in itertools.product(VIEWS, (4, 400)):
        agree(source, view, rows)


@pytest.mark.parametrize("source", listed(SCALARS))
def test_an_array_with_no_axes_changes_in_place_and_a_scalar_does_not(source):
    for view in "u", "u[None]", "u[..., None]", "u.reshape(-1)", "u.ravel()", "u.copy()":
        agree(source, view, 4)
