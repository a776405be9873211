"""Every SciPy function that we register, against the function itself and against finite differences."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from scipy import fft, integrate, interpolate, linalg, optimize, signal, sparse, spatial, special, stats
from scipy.spatial import distance
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.core.table import TABLE
from tinygrad_gd.ops.routing import ON_DEMAND

random = np.random.default_rng(0)
V, W = random.uniform(0.5, 1.5, (2, 4))
A, B = random.normal(size=(2, 3, 3)) + 3 * np.eye(3)
SPD = A @ A.T + np.triu(B, 1) * 0.01  # not quite symmetric, to show which triangle is read
TALL, WIDE = random.normal(size=(5, 3)), random.normal(size=(3, 4))
KNOTS = np.array([0.0, 0.4, 1.1, 1.3, 2.0])
HOLEY = TALL * (random.random(TALL.shape) < 0.6)
CASES = []


def case(function, *arrays, call=None, **options):
    """`call(function, *arrays)`, which is differentiated by all of the arrays."""
    call = call or (lambda f, *args: f(*args, **options))
    name = f"{getattr(function, '__qualname__', function.__name__)}-{len(CASES)}"
    CASES.append(pytest.param(function, call, [np.asarray(x, float) for x in arrays], id=name))


for options in ({}, {"axis": 0}, {"axis": (0, 1), "keepdims": True}, {"axis": -1, "b": [1, 0, 2, 3]}):
    case(special.logsumexp, WIDE, **options)
case(special.logsumexp, V, -W, call=lambda f, a, b: f(a, b=b, return_sign=True))
case(special.logsumexp, V, W, call=lambda f, a, b: f([a, b + 1, np.ones(4)], axis=0))
for function in (special.softmax, special.log_softmax):
    case(function, WIDE)
    case(function, WIDE, axis=1)
for order in (0, 1, 2, [0, 1, 2, 3]):
    case(special.polygamma, V, call=lambda f, x, n=order: f(n, x))
case(special.zeta, V, call=lambda f, q: f(2.5, q))
case(special.multigammaln, V + 2, d=3)
case(special.factorial, V)
case(special.comb, V + 3, W)
case(special.lambertw, V)
if hasattr(special, "softplus"):
    case(special.softplus, V)
case(special.wofz, V, W, call=lambda f, x, y: f(x + 1j * y))
for function in (special.hankel1, special.hankel2):
    case(function, V, call=lambda f, x: f(1.5, x))

for lower in (False, True):
    for trans in (0, "T", 2):
        case(linalg.solve_triangular, A, WIDE, lower=lower, trans=trans)
    case(linalg.solve_triangular, A, V[:3], lower=lower, unit_diagonal=True)
    case(linalg.cholesky, SPD, lower=lower)
    case(linalg.cho_solve, A, WIDE, call=lambda f, c, b, lower=lower: f((c, lower), b))
    case(linalg.cho_factor, SPD, V[:3], call=lambda f, a, b, lower=lower: linalg.cho_solve(f(a, lower), b))
    case(linalg.eigvalsh, SPD, lower=lower)
    for kind in ("pos", "sym", "gen"):
        case(linalg.solve, SPD, V[:3], lower=lower, assume_a=kind)
case(linalg.solve, A, WIDE, transposed=True)
case(linalg.solve_triangular, A, B, call=lambda f, a, b: f(a + 1j * b, b - 1j * a, trans="C"))
case(
    linalg.solve_banded,
    random.normal(size=(4, 5)) + [[0], [5], [0], [0]],
    TALL,
    call=lambda f, *x: f((2, 1), *x),
)
case(linalg.solve_banded, WIDE + [[0], [5], [0]], V, call=lambda f, *x: f((1, 1), *x))
case(linalg.solve_sylvester, A, B[:2, :2], WIDE[:, :2])
case(linalg.solve_continuous_lyapunov, A, B)
case(linalg.solve_discrete_lyapunov, A / 6, B)
case(linalg.lu_factor, A[[1, 2, 0]])
for trans in (0, 1):
    case(linalg.lu_solve, A[[1, 2, 0]], WIDE, call=lambda f, a, b, t=trans: f(linalg.lu_factor(a), b, t))
case(linalg.eigh, SPD, B @ B.T, call=lambda f, a, b: (f(a, b)[0], f(a, b)[1] ** 2, f(a)[1] ** 2))
case(linalg.svd, TALL, call=lambda f, a: [x**2 for x in f(a, full_matrices=False)])
case(linalg.lstsq, TALL, KNOTS, call=lambda f, a, b: f(a, b)[:2])
case(linalg.eigvals, SPD)
case(linalg.eig, SPD, call=lambda f, a: (f(a)[0], f(a)[1] ** 2))
case(linalg.qr, A)
case(linalg.qr, TALL, mode="economic")
for function in (linalg.inv, linalg.det, linalg.pinv, linalg.svdvals, linalg.norm, linalg.sqrtm, linalg.logm):
    case(function, A)
case(linalg.expm, A / 3)
case(linalg.expm, np.stack([np.eye(2), np.zeros((2, 2))]))
case(linalg.expm, A / 3, call=lambda f, a: f(1j * a))
for function in (linalg.toeplitz, linalg.hankel, linalg.circulant):
    case(function, V)
for function in (linalg.toeplitz, linalg.hankel):
    case(function, V, W[:3])
case(linalg.block_diag, A, V, 2.0)

EXTRAS = {"seuclidean": {"V": V[:3]}, "mahalanobis": {"VI": A @ A.T}, "minkowski": {"p": 3, "w": W[:3]}}
PLAIN = "sqeuclidean euclidean cityblock chebyshev cosine correlation braycurtis"
for metric in [*PLAIN.split(), *EXTRAS]:
    case(distance.cdist, TALL[:2], A, metric=metric, **EXTRAS.get(metric, {}))
    case(distance.pdist, A, metric=metric, **EXTRAS.get(metric, {}))
    case(getattr(distance, metric), A[0], B[1], **EXTRAS.get(metric, {}))
case(distance.cdist, A, call=lambda f, x: f(x, x))
case(distance.cdist, A, B, metric=lambda u, v: u @ v)
case(spatial.distance_matrix, A, B)
case(distance.squareform, TALL.ravel()[:6])
case(distance.squareform, A, checks=False)

case(signal.lfilter, V[:3], [2, 0.5], TALL, axis=0)
case(signal.lfilter, 1.5, [1, 0.5, 0.2, 0.1], V[:2])
case(signal.lfilter, V[:2], [2, 0.5, 0.3], KNOTS, W[:2], call=lambda f, b, a, x, zi: f(b, a, x, zi=zi))
case(signal.lfilter, V, [2, 0.5], W[:2], KNOTS[:3], call=lambda f, b, a, x, zi: f(b, a, x, zi=zi))
for mode in ("full", "same", "valid"):
    for function in (signal.convolve, signal.fftconvolve, signal.oaconvolve, signal.correlate):
        case(function, KNOTS, V[:2], mode=mode)
        case(function, A[:2, :2], WIDE, mode=mode)
    case(signal.convolve2d, WIDE, A[:2, :2], mode=mode)
case(signal.fftconvolve, WIDE, A[:1], axes=1)

for function in (integrate.trapezoid, integrate.cumulative_trapezoid, integrate.simpson):
    case(function, TALL, KNOTS, call=lambda f, y, x: f(y, x=x, axis=0))
    case(function, V, KNOTS[:4], call=lambda f, y, x: f(y, x=x))
    case(function, V[:2], KNOTS[:2], call=lambda f, y, x: f(y, x=x))
    case(function, WIDE, 0.3, call=lambda f, y, dx: f(y, dx=dx))
case(integrate.cumulative_trapezoid, WIDE, initial=0)

for bc in ("not-a-knot", "natural", "clamped"):
    case(interpolate.CubicSpline, TALL, V, call=lambda f, y, t, bc=bc: f(KNOTS, y, bc_type=bc)(2 * t))
case(interpolate.CubicSpline, TALL.T, V, call=lambda f, y, t: f(KNOTS, y, axis=1)(t, 1))
for spline in (
    interpolate.PchipInterpolator(KNOTS, TALL),
    interpolate.CubicSpline(KNOTS, [1, 2, 0, 3, 1], bc_type="periodic"),
):
    case(interpolate.PPoly.__call__, 3 * V, call=lambda f, t, spline=spline: spline(t))

B_KNOTS, FITTED = [-1, 0, 0, 0.8, 0.8, 2, 2, 3], interpolate.splrep(KNOTS, np.sin(KNOTS))
case(interpolate.BSpline, TALL.T, 2 * V, call=lambda f, c, t: f(B_KNOTS, c, 2, axis=1)(t))
case(interpolate.make_interp_spline, TALL, 2 * V, call=lambda f, y, t: f(KNOTS, y, 2)(t, 1))
case(interpolate.splev, FITTED[1], 2 * V, call=lambda f, c, t: (f(t, (FITTED[0], c, 3)), f(t, FITTED, 1)))
case(interpolate.splev, V, call=lambda f, t: f(t, (B_KNOTS, list(TALL.T), 2)))
for kind, spline in [
    (interpolate.BSpline, interpolate.BSpline(B_KNOTS, TALL.T, 2, "periodic", axis=1)),
    (interpolate.UnivariateSpline, interpolate.UnivariateSpline(KNOTS, TALL[:, 0], s=0.1)),
]:
    case(kind.__call__, 2 * V, call=lambda f, t, spline=spline: spline(t))
case(optimize.nnls, TALL, TALL @ [1, -1, 2] + KNOTS / 5)
case(interpolate.interp1d, KNOTS[::-1], TALL.T, V, call=lambda f, x, y, t: f(x, y)(t))
for kind in ("linear", "cubic"):
    for fill in ("extrapolate", (1.0, 2.0)):
        how = {"kind": kind, "fill_value": fill, "bounds_error": False}
        case(interpolate.interp1d, TALL[:, 0], 2 * V, call=lambda f, y, t, how=how: f(KNOTS, y, **how)(t))
        curve = interpolate.interp1d(KNOTS, TALL.T, **how)
        case(interpolate.interp1d.__call__, 2 * V, call=lambda f, t, curve=curve: curve(t))

for name in "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn fftshift ifftshift".split():  # noqa: SIM905
    case(getattr(fft, name), WIDE)

case(stats.entropy, V)
case(stats.entropy, V, W, base=2)
for function in (stats.skew, stats.kurtosis, stats.zscore):
    case(function, TALL)
SIMPLEX = np.abs(WIDE) / np.abs(WIDE).sum(0)
for generator, names, point, parameters in [
    (stats.multivariate_normal, ("logpdf", "pdf"), TALL, (V[:3], SPD)),
    (stats.multivariate_normal, ("logpdf",), TALL[0], (V[:3], W[:3])),
    (stats.multivariate_normal, ("logpdf",), KNOTS, (0.3, 2.0)),
    (stats.multivariate_t, ("logpdf", "pdf"), TALL, (V[:3], SPD, 3.5)),
    (stats.dirichlet, ("logpdf", "pdf"), SIMPLEX[:2], (V[:3],)),
]:
    frozen = generator(*parameters)
    for name in names:
        method = getattr(type(generator), name)
        case(method, point, *parameters, call=lambda f, *args, g=generator: f(g, *args))
        case(getattr(type(frozen), name), point, call=lambda f, x, frozen=frozen: f(frozen, x))
    call = lambda f, *args, g=generator, x=point: g(*args).logpdf(x)  # noqa: E731
    case(type(generator).__call__, *parameters, call=call)
case(type(stats.multivariate_normal).entropy, SPD, call=lambda f, c: stats.multivariate_normal.entropy(cov=c))
for name in ("logpmf", "pmf"):
    call = lambda f, z: f(stats.multinomial, [[1, 0, 4], [2, 2, 1]], 5, special.softmax(z))  # noqa: E731
    case(getattr(type(stats.multinomial), name), V[:3], call=call)
case(
    type(stats.multinomial).__call__,
    V[:3],
    call=lambda f, z: stats.multinomial(3, z / z.sum()).pmf([1, 2, 0]),
)

for kind in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix):
    case(kind, V[:3], WIDE, call=lambda f, v, m: (f(HOLEY) @ v, f(HOLEY).dot(m), (f(HOLEY) @ m)[1:, 0] ** 2))
    case(kind, KNOTS, TALL.T, call=lambda f, v, m: (v @ f(HOLEY), m @ f(HOLEY), f(HOLEY).T @ v))
case(sparse.csr_matrix, V[:3], call=lambda f, v: f(HOLEY) * v)


def parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


@pytest.mark.parametrize(("function", "call", "arrays"), CASES)
def test_value_and_two_derivatives(function, call, arrays):
    edges = np.cumsum([0, *(x.size for x in arrays)])
    theta = np.concatenate([x.ravel() for x in arrays])

    def cost_and_results(theta):
        args = [theta[edges[k] : edges[k + 1]].reshape(x.shape) for k, x in enumerate(arrays)]
        results = parts(call(function, *args))
        total = 0.0
        for result in results:
            weights = np.cos(1.0 + np.arange(np.size(result))).reshape(np.shape(result))
            total = total + np.sum(np.sin(0.3 * (np.real(result) + 0.5 * np.imag(result))) * weights)
        return total, results

    def cost(theta):
        return cost_and_results(theta)[0]

    gradient, results = gd.grad(cost_and_results, has_aux=True)(theta)
    for ours, theirs in zip(results, cost_and_results(theta)[1], strict=True):
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=1e-10, atol=1e-12, strict=True)
    np.testing.assert_allclose(gradient, central_difference(cost, theta), rtol=1e-5, atol=1e-7)
    v = np.sin(np.arange(len(theta)) + 1.0)
    curvature = central_difference(lambda s: gd.grad(cost)(theta + s * v), 0.0)
    np.testing.assert_allclose(gd.hvp(cost)(theta, v), curvature, rtol=1e-4, atol=1e-6)


def test_every_function_has_a_case():
    """Ufuncs, distributions of one variable and solvers have files of their own, with the same check."""
    for module in ON_DEMAND.values():
        importlib.import_module(module)
    ours = {
        f for f, meaning in TABLE.items() if "scipy" in getattr(getattr(meaning, "func", 0), "__module__", "")
    }
    elsewhere = (
        "scipy.stats._distn_infrastructure",
        "scipy.optimize",
        "scipy.integrate._quadpack",
        "scipy.integrate._quad_vec",
        "scipy.integrate._ode",
        "scipy.integrate._ivp",
    )
    missing = {f for f in ours - {p.values[0] for p in CASES} if not f.__module__.startswith(elsewhere)}
    apart = ("ndimage", "smoothers", "rotations", "summaries")  # in test_filters_and_metrics.py
    missing = {f for f in missing if not getattr(TABLE[f].args[1], "__module__", "").endswith(apart)}
    missing -= {integrate.fixed_quad}  # it takes a callback, so it is in capture/test_callbacks.py
    assert len(ours) > 100
    assert {f.__qualname__ for f in missing if "_frozen" not in f.__qualname__} == set()


def test_scipy_is_not_imported_for_those_who_do_not_use_it():
    code = (
        "import sys, numpy as np, tinygrad_gd as gd; gd.grad(np.sum)([1, 2]); print('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_an_unknown_keyword_is_refused():
    with pytest.raises(gd.Error, match="subset_by_index"):
        gd.grad(lambda a: linalg.eigh(a, subset_by_index=[0, 1])[0].sum())(SPD)


@pytest.mark.parametrize("wrap", [lambda f: f, gd.jit])
def test_a_sparse_matrix_edited_between_calls_is_not_stale(wrap):
    matrix = sparse.csr_array(HOLEY)
    gradient = wrap(gd.grad(lambda t: np.sum(matrix @ t)))
    np.testing.assert_allclose(gradient(np.ones(3)), HOLEY.sum(0))
    matrix.data *= 2
    np.testing.assert_allclose(gradient(np.ones(3)), 2 * HOLEY.sum(0))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
def test_nan_in_a_dropped_sparse_row_stays_away(kind):
    matrix = kind(np.array([[1.0, 2.0], [np.nan, 1.0], [3.0, 1.0]]))
    cost = lambda t: np.sum((matrix @ t)[[0, 2]] ** 2)  # noqa: E731
    np.testing.assert_allclose(gd.grad(cost)([1, 1]), [30, 20])
    np.testing.assert_allclose(gd.hessian(cost)([1, 1]), [[20, 10], [10, 10]])


def test_logsumexp_of_impossible_paths_and_huge_ties():
    cost = lambda t: special.logsumexp([special.logsumexp(t[:2] - np.inf), t[2]])  # noqa: E731
    np.testing.assert_array_equal(gd.grad(cost)([1, 2, 3]), [0, 0, 1])
    np.testing.assert_array_equal(gd.grad(lambda t: special.logsumexp(t))([1e20, 1e20]), [0.5, 0.5])
    np.testing.assert_array_equal(gd.grad(lambda t: np.log(special.softmax(t))[0])([0, 900]), [1, -1])


def test_a_caught_failure_is_not_replayed_for_other_values():
    def cost(p):
        try:
            return linalg.cholesky(p * np.eye(2)).sum()
        except linalg.LinAlgError:
            return 10 * p

    gradient = gd.jit(gd.grad(cost))
    assert [gradient(-1.0), gradient(1.0), gradient(-2.0)] == pytest.approx([10, 1, 10])
