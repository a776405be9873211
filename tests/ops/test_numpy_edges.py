"""Where textbook rules fail: zeros, singular matrices, ties, and NaN that the cost drops."""

import itertools
import pickle

import numpy as np
import pytest
from numpy import linalg as la
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.core.graph import walk
from tinygrad_gd.derivatives.recording import record
from tinygrad_gd.ops.opaque import OPAQUE

W = np.array([1.0, 2.0, 4.0, 8.0])
A = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.2], [0.5, 0.2, 2.0]])
ROTATION = la.qr(A)[0]


@pytest.fixture(params=["plain", "jit"])
def grad(request):
    return gd.grad if request.param == "plain" else lambda f: gd.jit(gd.grad(f))


def leibniz(a):
    """The determinant as a polynomial, which needs no rule but that of a product."""
    n, total = len(a), 0
    for order in itertools.permutations(range(n)):
        term = round(la.det(np.eye(n)[list(order)]))
        for i, j in enumerate(order):
            term = term * a[i, j]
        total = total + term
    return total


def running(x):
    return sum(w * p for w, p in zip(W, itertools.accumulate(x, lambda a, b: a * b)))


@pytest.mark.parametrize(
    ("ours", "by_hand", "at"),
    [
        *[
            (np.prod, lambda x: x[0] * x[1] * x[2] * x[3], x)
            for x in ([2, 0, 5, 3], [0, 3, 0, 2], [0, 0, 0, 0])
        ],
        *[(lambda x: W @ np.cumprod(x), running, x) for x in ([2, 0, 5, 3], [0, 3, 0, 2], [0, 0, 0, 0])],
        *[(la.det, leibniz, x) for x in (np.arange(9).reshape(3, 3), np.ones((3, 3)), np.zeros((3, 3)))],
        (la.det, leibniz, [[0]]),
        (
            lambda x: np.abs(la.det(x * (1 + 2j)) + 1j),
            lambda x: np.abs(leibniz(x * (1 + 2j)) + 1j),
            [[1, 2], [2, 4]],
        ),
        (lambda x: np.sum(np.sort(x) ** 3), lambda x: np.sum(x**3), [1, 1, 2, 1]),
        (lambda x: (np.sum(np.sort(x)[:-1]) + np.max(x)) ** 3, lambda x: np.sum(x) ** 3, [1, 1, 1]),
        (lambda x: np.maximum(np.sort(x)[0], x[0]) ** 3, lambda x: x[0] ** 3, [1, 1]),
        (lambda x: np.maximum(np.minimum.accumulate(x)[-1], x[0]) ** 3, lambda x: x[0] ** 3, [1, 1, 1]),
        (lambda x: np.median(np.stack([x[0], x.max(), x.min()])) ** 3, lambda x: x[0] ** 3, [1, 1]),
        (lambda x: np.sum(np.vander(x, 3)), lambda x: np.sum(1 + x + x * x), [0, 1]),
    ],
)
def test_three_derivatives_at_zeros_and_ties(ours, by_hand, at):
    for _ in range(3):
        ours, by_hand = gd.jacobian(ours), gd.jacobian(by_hand)
        np.testing.assert_allclose(ours(at), by_hand(at), atol=1e-11)


@pytest.mark.parametrize(
    ("cost", "at", "expected"),
    [
        (lambda x: W @ np.sort(x), [3, 1, 3, 3], [14 / 3, 1, 14 / 3, 14 / 3]),
        (np.median, [0, 0, 0, 0], [0.25] * 4),
        (lambda x: np.partition(x, 1)[1], [2, 2, 5], [0.5, 0.5, 0]),
        (lambda x: np.maximum.accumulate(x)[-1], [2, 2, 2], [1 / 3] * 3),
        (lambda q: np.quantile([0, 1, 4], q), 0.5, 4),
        (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]), 1, 2),
        (lambda x: np.interp(x, [0, 1], [0, 1], left=0), 0, 0.5),
        (lambda q: np.quantile([0, 1, 4], q), 1, 6),
        (lambda x: np.mean(x, where=x > 0), [0, 1, 2], [0, 0.5, 0.5]),
        (lambda x: la.norm(x[1:], x[0]), [1, 1, 1], [-2 * np.log(2), 1, 1]),
        (lambda x: np.sum(la.pinv(x, 1e-6)), np.eye(2), -np.ones((2, 2))),
        (lambda x: np.sum(np.sqrt(la.cholesky(x))), [[1, 1], [1, 2]], [[0.25, 0], [0, 0.25]]),
        (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
        (la.norm, [0, 0], [0, 0]),
        (lambda x: la.norm(x, 3), [0, 0], [0, 0]),
        (lambda x: la.norm(x, "nuc"), np.zeros((2, 3)), np.zeros((2, 3))),
        (lambda x: la.norm(x, "nuc"), np.eye(2, 3), np.eye(2, 3)),
        (lambda x: la.eigvalsh(x + x.T)[-1], np.eye(2), np.eye(2)),
        (lambda x: np.sum(la.eigvals(x) ** 2).real, np.eye(2), 2 * np.eye(2)),
        (lambda x: np.sum(la.svd(x)[1] ** 2), np.eye(3, 2), 2 * np.eye(3, 2)),
    ],
)
def test_kinks_and_repeated_values(grad, cost, at, expected):
    np.testing.assert_allclose(grad(cost)(at), expected, atol=1e-14)


REPEATED = ROTATION @ np.diag([1.0, 1.0, 3.0]) @ ROTATION.T  # equal up to rounding


@pytest.mark.parametrize("lowest", [lambda x: la.eigvalsh((x + x.T) / 2)[0], lambda x: la.norm(x, -2)])
def test_values_that_are_equal_up_to_rounding_share_their_gradient(grad, lowest):
    pair = ROTATION[:, :2]
    np.testing.assert_allclose(grad(lowest)(REPEATED), pair @ pair.T / 2, atol=1e-14)


def test_small_values_that_differ_are_no_tie(grad):
    values = np.array([1e-15, 1e-14, 1])
    np.testing.assert_allclose(grad(lambda x: np.log(la.eigvalsh(np.diag(x))).sum())(values), 1 / values)


def test_pinv_allows_for_the_singular_values_that_it_cuts_off(grad):
    def cost(x):
        return la.pinv(ROTATION @ (np.diag([1, 4e-9, 2e-9]) + 1e-9 * x * A[::-1] / 9), 3e-9)[1, 2]

    assert grad(cost)(0.5) == pytest.approx(central_difference(cost, 0.5, 1e-3), rel=1e-3)


@pytest.mark.filterwarnings("ignore:Polyfit")
@pytest.mark.parametrize(
    "fit", [lambda x, y: la.lstsq(np.vander(x, 2).astype("f4"), y)[0], lambda x, y: np.polyfit(x, y, 1)]
)
def test_a_fit_in_float32_cuts_off_what_numpy_does(grad, fit):
    x = np.linspace(1999, 2001, 10_000, dtype=np.float32)
    slope = grad(lambda t: fit(x, t * (x - 2000))[0])(np.float32(1))
    assert slope == pytest.approx(fit(x, x - 2000)[0], rel=1e-2)


def test_narrow_data_costs_the_gradient_no_digits(grad):
    data = np.array([200, 7, 3])
    for dtype in ("u1", "i2", "f4"):
        x = data.astype(dtype)
        np.testing.assert_allclose(grad(lambda t, x=x: np.sum(t / x))(W[:3]), 1 / data, rtol=1e-14)
        expected = data ** W[:3] * np.log(data)
        np.testing.assert_allclose(grad(lambda t, x=x: np.sum(x**t))(W[:3]), expected, rtol=1e-14)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.quantile(np.repeat(x, 2), np.linspace(0, 1, 41)),
        lambda x: np.geomspace(x[0], x, 4)[-1],
        lambda x: np.interp(x, [3, 2, 1], x[:3]),
        lambda x: np.median(x + [0, 0, np.inf, np.inf]),
        lambda x: la.cond(np.outer(x, [1, 1, 0, 0]), 1),
        lambda x: np.angle(x * GAP),
    ],
)
def test_values_that_a_cost_may_compare_are_numpys_to_the_last_bit(function):
    x = np.array([0.3, 7.7, 0.1, 1.9])
    np.testing.assert_array_equal(function(gd.Tensor(x)).value, function(x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("p", [-3, -2.5, -1.5, -1, -0.5, 1.5, 2, 3, 7.5])
def test_compiled_powers_at_the_ends_of_the_range(p):
    x = np.array([-np.inf, -2, -0.0, 0, 1e-310, 0.3, 1e300, np.inf, np.nan])
    np.testing.assert_allclose(gd.jit(lambda x: x**p)(x), x**p, rtol=1e-14)


@pytest.mark.parametrize("top", [lambda x: la.eigh(x)[1][:, -1], lambda x: la.svd(x)[0][:, 0]])
def test_a_lone_vector_has_its_gradient_beside_repeated_ones(grad, top):
    def cost(x):
        return (top(x) @ W[:3]) ** 2

    np.testing.assert_allclose(grad(cost)(REPEATED), central_difference(cost, REPEATED), atol=1e-7)


@pytest.mark.parametrize(
    ("cost", "at"),
    [
        (lambda x: np.sum(A * (la.eigh(x)[1] * la.eigh(x)[0] @ la.eigh(x)[1].T)), REPEATED),
        (lambda x: np.sum(A * (la.svd(x)[0] * la.svd(x)[1] @ la.svd(x)[2])), REPEATED),
        (lambda x: np.sum(la.eig(x)[1] ** 4).real, np.eye(2)),
        (lambda x: np.sum(la.eigvals(x) ** 2).real, [[1, 1], [0, 1]]),
        (lambda x: la.svd(x)[0][0, -1], A[:, :1]),
        (lambda x: la.svd(x + 1j * A)[0][1, 0].real, REPEATED),
        (lambda x: la.qr(x)[0][0, 1], np.ones((3, 2))),
        (lambda x: la.slogdet(x)[1], np.ones((2, 2))),
    ],
)
def test_what_has_no_derivative_is_loud(cost, at):
    with pytest.warns(gd.NonFiniteWarning):
        assert not np.isfinite(gd.grad(cost)(at)).all()


@pytest.mark.parametrize(
    "function",
    [
        *(la.inv, la.det, la.cholesky, lambda x: la.slogdet(x)[1], lambda x: la.solve(x, W[:3])),
        *(
            lambda x: la.solve(A, x),
            lambda x: la.matrix_power(x, 3),
            lambda x: np.einsum("bij,bkj->bik", x, x),
        ),
        *(
            lambda x: np.cumsum(x, 1),
            lambda x: np.cumprod(x, 2),
            lambda x: np.prod(x, (1, 2)),
            np.sort,
            np.sinc,
        ),
        *(
            lambda x: np.std(x, 1),
            lambda x: np.var(x, 1),
            lambda x: la.norm(x, axis=2),
            lambda x: np.median(x, 1),
        ),
        *(
            lambda x: np.abs(np.fft.fft2(x)),
            lambda x: np.maximum.accumulate(x, 1),
            lambda x: np.gradient(x, axis=1),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_dropped_matrix_of_nan_stays_dropped(grad, function):
    def cost(stack):
        return lambda theta: np.sum(function(np.exp(theta[0] / 9) * stack + theta[1] * stack**2)[0] ** 2)

    dirty, clean, at = cost(np.stack([A, A * np.nan])), cost(A[None]), np.array([0.3, 0.1])
    np.testing.assert_allclose(grad(dirty)(at), central_difference(clean, at), rtol=1e-6)
    np.testing.assert_allclose(gd.hessian(dirty)(at), gd.hessian(clean)(at), rtol=1e-9)


GAP = np.array([1.0, 2.0, 4.0, np.nan])
HOLES = np.array([GAP, GAP[::-1], GAP * np.nan])


@pytest.mark.parametrize(
    "cost",
    [
        *[lambda t, f=f: f(GAP * t[0] + GAP**2 * t[1])[2] ** 2 for f in (np.cumsum, np.cumprod, np.sort)],
        lambda t: np.sum(np.convolve(GAP * t[0], t)[:3] ** 2),
        lambda t: np.sum(np.convolve(t, GAP, "same")[:3] ** 2),
        lambda t: np.sum(np.correlate(GAP, t**2)[:2] ** 2),
        lambda t: np.sum(np.interp(np.abs(t) + 1, [0, 1, 2, 3], GAP * t[0]) ** 2),
        lambda t: np.sum(la.solve(A + t[0], np.outer(W[:3] * t[1], GAP))[:, :3] ** 2),
        lambda t: np.sum(la.cholesky(np.where(np.tri(3), A, np.nan) * t[0] + t[1])),
        lambda t: np.sum(np.fmax(GAP * t[0], t[1]) ** 2 + np.nan_to_num(GAP * t[1]) ** 2),
        lambda t: np.bincount([0, 0, 1, 2], GAP * t[0] * t[1])[0] ** 2,
        lambda t: np.sum(np.diff(GAP ** t[0] * t[1])[:2] ** 2),
        *[
            lambda t, f=f: np.nansum(f(HOLES * t[0] + HOLES**2 * t[1], axis=1) ** 2)
            for f in (
                np.nansum,
                np.nanprod,
                np.nanmean,
                np.nanvar,
                np.nanstd,
                np.nanmax,
                np.nanmin,
                np.nanmedian,
            )
        ],
    ],
)
@pytest.mark.filterwarnings("ignore:.*(slice|freedom|invalid value)")
def test_a_dropped_entry_of_nan_stays_dropped(grad, cost):
    at = np.array([0.7, 0.2])
    np.testing.assert_allclose(grad(cost)(at), central_difference(cost, at), rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(
        gd.hessian(cost)(at), central_difference(gd.grad(cost), at), rtol=1e-6, atol=1e-9
    )


@pytest.mark.parametrize("function", [np.median, np.cumsum, np.sort, lambda x: np.interp(x, [0, 1], [0, 1])])
def test_a_nan_that_is_kept_reaches_the_result(function):
    np.testing.assert_array_equal(function(gd.Tensor(GAP)).value, function(GAP))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: np.quantile(x, 0.5, weights=W, method="inverted_cdf"), "weights"),
        (lambda x: np.quantile(x, 0.5, method="closest_observation"), "closest_observation"),
        (lambda x: np.polyfit(W, x, 1, cov=True), "cov"),
        (lambda x: np.exp(x, order="F"), "order"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "odd"),
        (lambda x: la.qr(x[:, None], "complete"), "complete"),
        (lambda x: np.max(x, where=x > 9), "initial"),
        (lambda x: np.sum(x, out=np.zeros_like(x)), "shape"),
        (lambda x: np.einsum("ij->i", x), "subscripts"),
        (lambda x: np.einsum("i,i", x, x[:2]), "length"),
        (lambda x: np.split(x, 3), "array_split"),
        (lambda x: np.quantile(x, 50), "between 0 and 1"),
        (lambda x: la.inv(x), "square"),
        (lambda x: np.sum(x, where=np.ones((4, 4), bool)), "where"),
        (lambda x: np.polyder(x, -1), "-1 times"),
        (lambda x: np.geomspace(x, 0), "linspace"),
        (lambda x: np.histogram(x, [3, 2, 1]), "rises"),
        (lambda x: np.stack([x], dtype=int), "lose digits"),
        (lambda x: np.percentile(x, 5, weights=W, method="inverted_cdf"), "weights"),
        (lambda x: np.convolve(x, x, "middle"), "middle"),
    ],
)
def test_bad_calls_are_explained(call, words):
    with pytest.raises(gd.Error, match=words) as caught:
        gd.grad(lambda x: np.sum(call(x)[0]))(W)
    assert __file__ in str(caught.value)


def test_a_keyword_that_we_lack_still_works_on_data():
    def cost(t, y):
        low = np.quantile(y, 0.3, method="closest_observation")
        return t * (low + np.polyfit(W, y, 1, cov=True)[1][0, 0])

    compiled = gd.jit(gd.grad(cost))
    for y in (W**2, np.sqrt(W)):
        assert compiled(1.0, y) == pytest.approx(cost(1.0, y))


def test_a_recorded_call_survives_pickling():
    order = pickle.loads(pickle.dumps(record(lambda x: np.argsort(-x), (W,)).outputs[0].settings))
    np.testing.assert_array_equal(OPAQUE.compute(-W, **order), [3, 2, 1, 0])


@pytest.mark.filterwarnings("error")
def test_a_table_that_a_function_makes_inside_is_no_mistake():
    np.testing.assert_allclose(gd.grad(lambda x: np.sum(np.linspace(0, x, 4)))(W), 2)


def test_a_singular_matrix_raises_where_the_user_can_catch_it():
    def cost(x):
        try:
            return np.sum(la.cholesky(x * np.ones((30, 30))))
        except la.LinAlgError:
            return 5 * x

    assert gd.grad(cost)(-1.0) == 5


@pytest.mark.parametrize(
    ("function", "most"), [(la.norm, 1), (np.prod, 1), (np.std, 1), (lambda x: np.outer(x, x), 2)]
)
def test_small_uses_record_few_nodes(function, most):
    assert len(walk([function(gd.Tensor(W)).node])) - 1 <= most


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_filters_gradient_never_convolves_two_long_signals_in_full(mode, monkeypatch):
    rng, convolve = np.random.default_rng(0), np.convolve
    x, taps = rng.normal(size=700), rng.normal(size=6)
    weights = rng.normal(size=len(convolve(x, taps, mode)))
    expected = [convolve(x, unit, mode) @ weights for unit in np.eye(6)]

    def watched(a, v, mode="full"):
        assert mode == "valid" or min(len(a), len(v)) <= 6
        return convolve(a, v, mode)

    monkeypatch.setattr(np, "convolve", watched)
    np.testing.assert_allclose(gd.grad(lambda t: convolve(x, t, mode) @ weights)(taps), expected)


def test_a_large_cholesky_factor():
    rng = np.random.default_rng(0)
    root, weights, direction = rng.normal(size=(3, 261, 261))
    matrix, direction = root @ root.T + 261 * np.eye(261), direction + direction.T

    def cost(t):
        return np.sum(weights * np.linalg.cholesky(matrix + t * direction) ** 2)

    below, at, above = (cost(t) for t in (-0.01, 0, 0.01))
    for tier in gd.jit, lambda function: function:
        assert tier(gd.grad(cost))(0.0) == pytest.approx((above - below) / 0.02, rel=1e-6)
        assert tier(gd.hessian(cost))(0.0) == pytest.approx((above - 2 * at + below) / 1e-4, rel=1e-4)
