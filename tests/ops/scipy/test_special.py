"""Each ufunc of scipy.special: its rules, their derivatives and its compiled form, against mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy import special
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.core.op import OPS
from tinygrad_gd.core.table import TABLE
from tinygrad_gd.ops.routing import lookup

SMALL = [-30.0, -3.3, -1e-9, 0.0, 0.4, 2.5, 11.0, 25.0]
LINE = [-700.0, *SMALL, 700.0]
WIDE = [-1e8, -300.0, -18.0, -16.0, *SMALL]
POSITIVE = [1e-9, 0.3, 1.0, 2.5, 40.0]
HUGE = [*POSITIVE, 1e9]
POLES = [-20.3, -1.5, -1e-6, *POSITIVE]
UNIT = [1e-12, 0.02, 0.5, 0.9, 1 - 1e-9]
SHAPES = [0.01, 0.7, 3.0, 150.0]
ORDERS = {"constant": [0.0, 1.0, 2.5]}
DEGREES = {"constant": [0, 1, 4]}


def ndtri(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), special.ndtri(float(p)))


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def by_smaller_tail(lower, upper, sign=1):
    """The function less a constant, which keeps the digits of its derivative."""
    return lambda *at: (lambda *x: sign * lower(*x)) if lower(*at) < 0.5 else (lambda *x: -sign * upper(*x))


def gamma_tail(sign):
    return by_smaller_tail(lower_gamma, upper_gamma, sign)


def beta_tail(sign):
    return by_smaller_tail(lower_beta, lambda a, b, x: lower_beta(b, a, 1 - x), sign)


def student(df, t):
    return -mp.sign(t) * lower_beta(df / 2, 0.5, df / (df + t * t)) / 2


def box_cox(log, lam):
    return mp.expm1(lam * log) / lam if lam else log


# name: (the function in mpmath, up to a constant; the points for each argument)
SWEEPS = {
    "erf": (lambda x: -mp.erfc(x) if x > 1 else mp.erfc(-x), SMALL),
    "erfc": (lambda x: mp.erfc(x) if x > 1 else -mp.erfc(-x), SMALL),
    "erfi": (mp.erfi, SMALL[1:]),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [*SMALL[1:], 12.5, 1e3, 1e9]),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [*SMALL, 1e6]),
    "erfinv": (mp.erfinv, UNIT),
    "erfcinv": (lambda y: mp.erfinv(1 - y), UNIT),
    "ndtr": (lambda x: -mp.ncdf(-x) if x > 1 else mp.ncdf(x), SMALL),
    "log_ndtr": (lambda x: mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x)), WIDE),
    "ndtri": (ndtri, [1e-20, *UNIT]),
    "ndtri_exp": (lambda y: ndtri(mp.exp(y)), [-600.0, -2.0, -1e-3]),
    "expit": (lambda x: -1 / (1 + mp.exp(x)) if x > 1 else 1 / (1 + mp.exp(-x)), LINE),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), LINE),
    "logit": (lambda p: mp.log(p / (1 - p)), UNIT),
    "gammaln": (lambda x: mp.log(abs(mp.gamma(x))), [*POLES, 1e9]),
    "loggamma": (mp.loggamma, HUGE),
    "gamma": (mp.gamma, POLES),
    "rgamma": (mp.rgamma, [*POLES, 0.0, -3.0]),
    "psi": (mp.digamma, [*POLES, 1e9]),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), HUGE, HUGE),
    "beta": (mp.beta, POSITIVE, POSITIVE),
    "poch": (mp.rf, POSITIVE, [0.3, 4.0]),
    "binom": (mp.binomial, [4.0, 70.5], [0.0, 2.5]),
    "xlogy": (lambda x, y: x * mp.log(y), [0.0, -2.0], HUGE),
    "xlog1py": (lambda x, y: x * mp.log1p(y), [0.0, -2.0], [-0.9, *HUGE]),
    "entr": (lambda x: -x * mp.log(x), HUGE),
    "rel_entr": (lambda x, y: x * mp.log(x / y), HUGE, HUGE),
    "kl_div": (lambda x, y: x * mp.log(x / y) - x + y, HUGE, [1 + 1e-9, 7.0]),
    "huber": (lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2), [0.5, 3.0], SMALL),
    "pseudo_huber": (lambda d, r: d * d * (mp.hypot(1, r / d) - 1), [0.5, 3.0], WIDE),
    "boxcox": (lambda x, lam: box_cox(mp.log(x), lam), HUGE, [-1.0, 0.0, 1e-9, 2.0]),
    "boxcox1p": (lambda x, lam: box_cox(mp.log1p(x), lam), HUGE, [-1.0, 0.0, 1e-9, 2.0]),
    "exprel": (lambda x: mp.expm1(x) / x if x else 1, LINE),
    "expm1": (mp.exp, LINE),
    "log1p": (mp.log1p, HUGE),
    "cbrt": (mp.cbrt, HUGE),
    "exp2": (lambda x: 2**x, SMALL),
    "exp10": (lambda x: 10**x, SMALL),
    "cosm1": (mp.cos, SMALL),
    "expi": (mp.ei, POLES),
    "exp1": (mp.e1, POSITIVE),
    "expn": (mp.expint, DEGREES, POSITIVE),
    "ellipk": (mp.ellipk, [-5.0, 0.0, *UNIT[:-1]]),
    "ellipe": (mp.ellipe, [-5.0, 0.0, *UNIT[:-1]]),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), SMALL),
    "hyp0f1": (mp.hyp0f1, {"constant": [1.5]}, SMALL),
    "hyp1f1": (mp.hyp1f1, ORDERS, {"constant": [1.5]}, SMALL),
    "hyp2f1": (mp.hyp2f1, ORDERS, {"constant": [0.3]}, {"constant": [1.5]}, [-4.0, 0.0, 0.6]),
    "eval_legendre": (mp.legendre, DEGREES, SMALL),
    "eval_chebyt": (mp.chebyt, DEGREES, SMALL),
    "eval_hermite": (mp.hermite, DEGREES, SMALL),
    "eval_hermitenorm": (lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n, DEGREES, SMALL),
    "eval_laguerre": (lambda n, x: mp.laguerre(n, 0, x), DEGREES, SMALL),
    "eval_genlaguerre": (mp.laguerre, DEGREES, ORDERS, SMALL),
    "eval_gegenbauer": (mp.gegenbauer, DEGREES, {"constant": [0.7]}, SMALL),
}
for kind, function in {"j": mp.besselj, "y": mp.bessely, "i": mp.besseli, "k": mp.besselk}.items():
    points = SMALL if kind in "ji" else POSITIVE
    SWEEPS[f"{kind}v"] = (function, {"constant": [0.3, 2.5]}, POSITIVE)
    scaled = lambda v, x, f=function, kind=kind: f(v, x) * mp.exp(x if kind == "k" else -abs(x))  # noqa: E731
    for v in (0, 1):
        SWEEPS[f"{kind}{v}"] = (lambda x, v=v, f=function: f(v, x), points)
        if kind in "ik":
            SWEEPS[f"{kind}{v}e"] = (lambda x, v=v, f=scaled: f(v, x), [*filter(None, points), 1e4])
    if kind in "ik":
        SWEEPS[f"{kind}ve"] = (scaled, {"constant": [0.3, 2.5]}, POSITIVE)
    if kind in "yk":
        SWEEPS[f"{kind}n"] = (function, {"constant": [2]}, [0.3, 2.5])
TAILS = {
    "gammainc": (gamma_tail(1), SHAPES, [1e-9, 0.5, 3.5, 140.0, 400.0]),
    "gammaincc": (gamma_tail(-1), [0.7], [0.5, 30.0]),
    "betainc": (beta_tail(1), SHAPES, [0.05, 2.5, 90.0], [1e-12, 0.02, 0.6, 0.999]),
    "betaincc": (beta_tail(-1), [0.7], [2.5], [0.02, 0.9]),
    "stdtr": (lambda *at: student, [0.5, 4.0, 300.0], [-1e3, -2.0, 1e-3, 6.0]),
}

# These are made of the ones above, so finite differences are enough.
POINTS = {
    **dict.fromkeys(["gammaincinv", "gammainccinv", "stdtrit"], (2.5, 0.3)),
    **dict.fromkeys(["betaincinv", "betainccinv", "fdtr", "fdtrc", "voigt_profile"], (2.5, 1.5, 0.3)),
    **dict.fromkeys(
        ["chdtr", "chdtrc", "pdtr", "pdtrc", "owens_t", "inv_boxcox", "inv_boxcox1p"], (2.5, 0.8)
    ),
    "gammasgn": (-1.5,),
    "stdtr": (3.0, 0.0),
}


def points_of(domains):
    free = [k for k, domain in enumerate(domains) if not isinstance(domain, dict)]
    return free, [*itertools.product(*[d["constant"] if isinstance(d, dict) else d for d in domains])]


def slope(name, free):
    return gd.grad(lambda *args: np.sum(getattr(special, name)(*args)), free)


@pytest.mark.parametrize("name", [*SWEEPS, *TAILS])
def test_rules_against_mpmath(name):
    exact, *domains = SWEEPS.get(name) or TAILS[name]
    free, points = points_of(domains)
    slopes = slope(name, free)(*map(np.array, zip(*points)))
    with mp.workdps(40):
        for n, point in enumerate(points):
            at = [x if type(x) is int else mp.mpf(x) for x in point]
            function = exact(*at) if name in TAILS else exact
            for k, ours in zip(free, slopes):
                h = mp.mpf(10) ** -14 * (min(abs(at[k]), 1) or 1) / (1e4 if 0.9999 < at[k] < 1 else 1)
                with mp.workdps(70):
                    ends = [function(*at[:k], at[k] + step, *at[k + 1 :]) for step in (h, -h)]
                    expected = float(mp.re(ends[0] - ends[1]) / (2 * h))
                assert ours[n] == pytest.approx(
                    expected, rel=1e-9, abs=0 if abs(expected) > 1e-25 or at[k] else 1e-25
                ), (point, k)


@pytest.mark.parametrize("name", sorted({*SWEEPS, *TAILS, *POINTS}))
def test_value_and_two_derivatives(name):
    function = getattr(special, name)
    if name in POINTS:
        free, point = range(function.nin), POINTS[name]
    else:
        free, points = points_of((SWEEPS.get(name) or TAILS[name])[1:])
        point = [0.35 + 0.2 * k if k in free else x for k, x in enumerate(points[-1])]
        point[-1] = -0.6 if name == "ndtri_exp" else point[-1]

    def cost(theta):
        return function(*[theta[list(free).index(k)] if k in free else x for k, x in enumerate(point)])

    theta = np.array([point[k] for k in free])
    value, gradient = gd.value_and_grad(cost)(theta)
    np.testing.assert_allclose(value, cost(theta), rtol=1e-13, strict=True)
    np.testing.assert_allclose(gradient, central_difference(cost, theta), rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(
        gd.hessian(cost)(theta), central_difference(gd.grad(cost), theta), rtol=1e-6, atol=1e-8
    )


def test_every_ufunc_has_a_case():
    lookup(special.erf)
    ours = {f for f in TABLE if isinstance(f, np.ufunc) and getattr(special, f.__name__, None) is f}
    complex_valued = ["wofz", "hankel1", "hankel2"]  # in test_functions.py
    assert ours == {getattr(special, name) for name in [*SWEEPS, *TAILS, *POINTS, *complex_valued]}


EDGES = [0.0, -0.0, 1.0, 2.0, -1.0, -7.0, np.inf, -np.inf, np.nan, 1e-300, -1e-300, 1e300, 1e17, -1e17]
SPREAD = [s * 1.37**k for k in range(-60, 60) for s in (1, -1)] + [
    1 + 1e-9,
    2 - 1e-9,
    0.5 + 1e-9,
    1.011,
    1.989,
]
FORMS = {
    "gammaln": lambda x: mp.re(mp.loggamma(x)),
    "psi": mp.digamma,
    "trigamma": lambda x: mp.psi(1, x) if x > 0 else (mp.pi / mp.sinpi(x)) ** 2 - mp.psi(1, 1 - x),
    "ndtr": mp.ncdf,
    "log_ndtr": SWEEPS["log_ndtr"][0],
    "inverse_mills": lambda x: mp.npdf(x) / mp.ncdf(x),
    "logit": lambda p: mp.log(p / (1 - p)) if 0 < p < 1 else np.nan,
    "entr": lambda x: -x * mp.log(x) if x > 0 else -np.inf,
}


@pytest.mark.parametrize("name", FORMS)
def test_compiled_forms(name):
    lookup(special.erf)
    op, points = OPS[name], [x for x in SPREAD if x % 1]
    with np.errstate(all="ignore"), mp.workdps(40):
        expected = [float(FORMS[name](mp.mpf(x))) for x in points]
        np.testing.assert_allclose(op.expand(gd.Tensor(points)).value, expected, rtol=1e-11, atol=1e-300)
        np.testing.assert_allclose(op.expand(gd.Tensor(EDGES)).value, op.compute(np.array(EDGES)), rtol=1e-13)
        assert op.expand(gd.Tensor(np.float32([0.3]))).dtype == np.float32


@pytest.mark.parametrize("name", ["xlogy", "xlog1py", "huber"])
def test_compiled_forms_of_two_arguments(name):
    lookup(special.erf)
    x, y = np.meshgrid(EDGES, EDGES)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            OPS[name].expand(gd.Tensor(x), gd.Tensor(y)).value, OPS[name].compute(x, y)
        )


def test_second_derivative_in_the_far_tail():
    expected = [-1, -1 + 1e-6 - 6e-12]  # from the series -1 + 1/x² - 6/x⁴
    assert [gd.hessian(special.log_ndtr)(x) for x in (-1e9, -1e3)] == pytest.approx(expected, rel=1e-12)


def test_xlogy_at_zero():
    assert gd.grad(lambda y: special.xlogy(0, y))(0.0) == 0
    np.testing.assert_allclose(gd.hessian(lambda t: special.xlogy(t[0], t[1]))([0, 2]), [[0, 0.5], [0.5, 0]])


def test_missing_derivatives_raise():
    with pytest.raises(gd.Error, match="special.kv"):
        gd.grad(lambda v: special.kv(v, 2.0))(1.5)
    with pytest.raises(gd.Error, match="three times"):
        gd.grad(gd.grad(gd.grad(lambda a: special.gammainc(a, 2.0))))(1.5)
    with pytest.raises(gd.Error, match="no derivative"):
        gd.grad(lambda x: special.struve(1, x))(1.5)
