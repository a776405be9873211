"""Filters, rotations, assembled sparse matrices, sample statistics and metrics, against the real ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Chebyshev
from scipy import integrate, ndimage, signal, sparse, stats
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation
from sklearn import metrics
from support import central_difference

import tinygrad_gd as gd

RNG = np.random.default_rng(0)
THETA, Y, POINTS = RNG.uniform(0.2, 0.8, 12), RNG.normal(size=12), RNG.normal(size=(4, 3))
EYE = sparse.identity(3, format="csr")
SOS = signal.butter(2, 0.3, output="sos")
ROWS = pd.DataFrame({"key": list("abca"), "x": Y[:4]})


def assembled(kind, t):
    return kind((t[:5], ([0, 1, 2, 0, 0], [0, 1, 2, 1, 1])), shape=(3, 3))


def draws(t):
    rng = np.random.default_rng(0)
    parts = (
        rng.normal(t[:2], t[2]),
        rng.uniform(t[0], 2, 3),
        rng.exponential(t[1]),
        rng.lognormal(t[0], t[1], 2),
    )
    return np.r_[*parts, rng.laplace(t[0], t[1]), rng.gumbel(scale=t[1]), rng.logistic(t[3])]


CALLS = [
    *[
        lambda t, m=m: ndimage.convolve(t[:8].reshape(2, 4), t[8:].reshape(2, 2), mode=m)
        for m in ("wrap", "mirror")
    ],
    lambda t: ndimage.correlate1d(t, t[:4], mode="constant", cval=t[0]) + ndimage.convolve1d(t, Y[:4]),
    lambda t: ndimage.gaussian_filter(t.reshape(3, 4), (t[0], 0), mode="nearest"),
    lambda t: ndimage.uniform_filter(t.reshape(3, 4), 2) + ndimage.laplace(t.reshape(3, 4)),
    lambda t: signal.filtfilt([1, 1], [1, 0.5], t) + signal.sosfiltfilt(SOS, t) + signal.sosfilt(SOS, t),
    lambda t: signal.savgol_filter(t, 5, 2) + abs(signal.hilbert(t)) + signal.detrend(t),
    lambda t: signal.resample(t.reshape(4, 3), 6),
    lambda t: np.angle(signal.freqz(t[:3], t[3:5], [0.1, 0.4], fs=1)[1]),
    lambda t: Rotation.from_rotvec(t.reshape(4, 3)).apply(POINTS, inverse=True),
    lambda t: Rotation.from_rotvec(t[:3] - THETA[:3]).as_matrix(),
    lambda t: (Rotation.from_quat(t[:4]) * Rotation.from_euler("zyx", t[4:7]).inv()).apply(POINTS),
    lambda t: Rotation.from_euler("XZ", 90 * t[:2], degrees=True).as_matrix(),
    lambda t: Rotation.from_euler("z", t[0]).apply([1, 2, 3]) + Rotation.from_rotvec(Y[:3]).apply(t[:3]),
    lambda t: spsolve(assembled(sparse.coo_matrix, t).tocsr().T + t[5] * EYE, Y[:3]),
    lambda t: (EYE - assembled(sparse.csr_matrix, t) * assembled(sparse.csc_matrix, t)) * Y[:3],
    lambda t: (assembled(sparse.csr_array, t) * Y[:3]).toarray() + spsolve(EYE, t[:3]),
    lambda t: sparse.diags([t[0], t[1:3]], [0, -1], shape=(3, 3)) @ Y[:3] + sparse.diags(t[:3]).dot(t[3:6]),
    lambda t: np.array([*stats.pearsonr(t, Y), *stats.linregress(Y, t), stats.gmean(t), stats.hmean(t)]),
    lambda t: metrics.mean_squared_error(Y, t, sample_weight=THETA) + metrics.r2_score(Y, t),
    lambda t: metrics.root_mean_squared_error(POINTS, t.reshape(4, 3)) + metrics.mean_absolute_error(Y, t),
    lambda t: metrics.log_loss(Y > 0, t) + metrics.log_loss(Y[:, None] > 0, t),
    lambda t: metrics.r2_score(np.c_[Y, np.ones(12)], np.c_[t, t]),
    lambda t: (1 - Chebyshev([1, 2]) * Chebyshev(t[:3]) + 2 * Chebyshev(t[3:5]))(Y),
    lambda t: integrate.quad(lambda u: np.real(np.exp(1j * t[0] * (u - 0.5j * t[1]))), 0, 1)[0],
    lambda t: (
        ROWS.merge(pd.DataFrame({"key": list("cba"), "w": t[:3]}), on="key").query("x > -9")["w"].values
    ),
    lambda t: ROWS.assign(w=t[:4]).apply(lambda row: row.w * row["x"], axis=1).values,
    lambda t: sum(row.w * row.x for row in ROWS.assign(w=t[:4]).itertuples()),
    draws,
]


@pytest.mark.parametrize("f", CALLS, ids=lambda f: f"line {f.__code__.co_firstlineno}")
def test_value_and_gradient(f):
    weights = np.random.default_rng(1).normal(size=np.shape(f(THETA)))

    def cost(t):
        result = f(t)
        assert np.shape(result) == weights.shape
        return np.sum(weights * result)

    value, gradient = gd.value_and_grad(cost)(THETA)
    assert value == pytest.approx(cost(THETA), rel=1e-10)
    np.testing.assert_allclose(gradient, central_difference(cost, THETA), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("cost", "cause"),
    [
        (lambda t: metrics.log_loss(Y > 0, 3 * t), "probabilities"),
        (lambda t: ndimage.gaussian_filter(np.arange(9), t[0]).sum(), "integers"),
        (lambda t: ndimage.gaussian_filter(t, 1, order=1).sum(), "order"),
    ],
)
def test_a_call_that_would_not_give_the_real_value_is_refused(cost, cause):
    with pytest.raises(gd.Error, match=cause):
        gd.grad(cost)(THETA)


def test_a_huge_assembled_matrix_is_refused():
    with pytest.raises(gd.Error, match="held dense"):
        gd.grad(lambda t: (sparse.diags(t) @ t).sum())(np.ones(10_000))
