"""Each distribution of one variable against SciPy, inside and outside its support, and finite differences."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import central_difference

import tinygrad_gd as gd
from tinygrad_gd.ops.scipy.stats.families import FAMILIES

# Each distribution is tried with these shapes, or else with as many of (2.3, 3.1) as it takes.
SHAPES = {name: [(0.3,)] for name in ("poisson", "bernoulli", "geom")}
SHAPES |= {name: [(-0.3,), (0.0,), (0.3,)] for name in ("genpareto", "genextreme")}
SHAPES |= {"truncnorm": [(-0.5, 1.4), (0.5, 3.0)], "gengamma": [(2.3, 1.2), (2.3, -1.2)], "erlang": []}
SHAPES |= {"binom": [(6, 0.3)], "nbinom": [(2.5, 0.3)], "betabinom": [(6, 2.3, 3.1)]}
CASES = [
    (name, shapes)
    for name, distribution in sorted(vars(stats).items())
    if type(distribution) in FAMILIES
    for shapes in SHAPES.get(name, [(2.3, 3.1)[: distribution.numargs]])
]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::tinygrad_gd.NonFiniteWarning")


def methods_of(distribution):
    density = "pmf" if isinstance(distribution, stats.rv_discrete) else "pdf"
    return [density, f"log{density}", *FAMILIES[type(distribution)].formulas]


@pytest.mark.parametrize(("name", "shapes"), CASES)
def test_values_everywhere(name, shapes):
    distribution = getattr(stats, name)
    placing = (1.0,) if isinstance(distribution, stats.rv_discrete) else (1.0, 2.0)
    invalid = [(*shapes[:-1], -1.5, *placing)] if shapes else []
    invalid += [(*shapes, 1.0, scale) for scale in (-1.0, 0.0)] if len(placing) == 2 else []
    for method in methods_of(distribution):
        x = [-3, 0, 1, 1.001, 1.5, 2, 3, 4, 7, 8, np.nan]
        x = [-1, 0, 1e-5, 0.3, 0.5, 0.99, 1, 2, np.nan] if method in ("ppf", "isf") else x
        x = [*x[:3], *x[4:]] if name == "invweibull" else x  # SciPy's density underflows before its log
        function = getattr(distribution, method)
        # Above the support of a count, SciPy's logcdf is 0 even for invalid shapes. Ours is NaN.
        for parameters in [(*shapes, *placing), *(invalid if method != "logcdf" or placing[1:] else [])]:
            _, ours = gd.grad(lambda s, t, f=function, x=x: (s, f(x, *gd.stop_gradient(t))), (0, 1), True)(
                0.0, parameters
            )
            np.testing.assert_allclose(
                ours, function(x, *parameters), 1e-8, 1e-14, strict=True, err_msg=f"{method}{parameters}"
            )


@pytest.mark.parametrize(("name", "shapes"), CASES)
def test_two_derivatives_by_every_parameter(name, shapes):
    distribution = getattr(stats, name)
    discrete = isinstance(distribution, stats.rv_discrete)
    fixed = shapes[:1] if name in ("binom", "betabinom") else ()
    theta = np.array(shapes[len(fixed) :] if discrete else (*shapes, 0.1, 1.2, 1.0))
    points = (
        distribution.ppf([0.2, 0.55, 0.9], *shapes)
        if discrete
        else distribution.ppf([0.2, 0.55, 0.9], *shapes, 0.1, 1.2)
    )

    def terms(theta):
        parameters, stretch = (theta, 1) if discrete else (theta[:-1], theta[-1])
        frozen, total = distribution(*fixed, *parameters), []
        for method in methods_of(distribution):
            x = np.array([0.2, 0.45, 0.9]) if method in ("ppf", "isf") else points
            x = x[:1] if name == "bernoulli" and method == "logsf" else x
            total.append(np.sum(getattr(frozen, method)(x * stretch)))
        return np.stack(total)

    def cost(theta):
        return np.sum(np.sin(terms(theta)))

    np.testing.assert_allclose(gd.jacobian(terms)(theta), central_difference(terms, theta, 1e-5), 1e-5, 1e-6)
    v = np.cos(np.arange(len(theta)))
    curvature = central_difference(lambda s: gd.grad(cost)(theta + s * v), 0.0)
    np.testing.assert_allclose(gd.hvp(cost)(theta, v), curvature, 1e-5, 1e-6)


def test_a_frozen_distribution_at_a_tensor():
    prior = stats.gamma(3, scale=2)
    assert gd.grad(lambda x: prior.logpdf(x))(0.5) == pytest.approx(2 / 0.5 - 1 / 2)
    assert gd.grad(lambda q: prior.ppf(q=q))(0.5) == pytest.approx(1 / prior.pdf(prior.median()))


@pytest.mark.parametrize(
    ("name", "x", "shapes"),
    [
        ("vonmises_line", 4.0, [2.0]),
        ("genextreme", 1.0, [1.0]),
        ("genextreme", 0.5, [2.0]),
        ("gengamma", 0.0, [2.0, -1.0]),
        ("invgauss", np.inf, [0.5]),
    ],
)
def test_the_ends_of_the_support(name, x, shapes):
    pdf = getattr(stats, name).pdf
    assert gd.value_and_grad(lambda t: pdf(x, *t))(shapes)[0] == pdf(x, *shapes)


def test_entropy_by_location_and_scale():
    value, gradient = gd.value_and_grad(lambda t: stats.norm(*t).entropy())([1.0, 2.0])
    assert [value, *gradient] == pytest.approx([np.log(2 * np.pi * np.e * 4) / 2, 0, 0.5])


def test_a_covariance_that_only_rounding_keeps_regular_is_refused():
    def cost(t):
        return stats.multivariate_normal.logpdf([1, 1], cov=t * np.diag([1, 1e-14]), allow_singular=True)

    with pytest.raises(gd.Error, match="singular"):
        gd.grad(cost)(2.0)


def test_a_multivariate_t_with_infinite_df_is_normal():
    assert gd.grad(lambda m: stats.multivariate_t.logpdf([1, 3], m, np.eye(2), np.inf))([0, 0]).tolist() == [
        1,
        3,
    ]


def test_tails():
    assert gd.grad(lambda s: np.log(1 - stats.norm.cdf(1e3, 0, s)))(1.0) == pytest.approx(1e6 + 1)
    assert gd.grad(lambda m: stats.norm.logsf(1e4, m))(0.0) == pytest.approx(1e4 + 1e-4, rel=1e-12)
    assert gd.grad(lambda m: np.log(stats.norm.pdf(100, m)))(0.0) == 100
    assert gd.grad(lambda s: stats.weibull_min.logsf(1e3, 2, scale=s))(1.0) == pytest.approx(2e6)
    assert gd.grad(lambda s: stats.expon.logcdf(1e-30, scale=s))(2.0) == pytest.approx(-0.5)


@pytest.mark.filterwarnings("error::tinygrad_gd.NonFiniteWarning")
def test_points_on_the_edge_and_at_infinity_add_nothing():
    x = np.array([-1.0, 0.0, 1.5])
    for cost in (
        lambda t: np.sum(stats.gamma.pdf(x, t[0], scale=t[1]) + stats.lognorm.pdf(x, t[0], scale=t[1])),
        lambda t: np.sum(
            stats.weibull_min.cdf(x, t[0], scale=t[1]) + stats.norm.cdf([-np.inf, 1, np.inf], *t)
        ),
        lambda t: np.sum(stats.norm.pdf([-np.inf, 1, np.inf], *t)),
        lambda t: stats.truncnorm.logpdf(1.0, -t[0] / t[1], np.inf, t[0], t[1]),
    ):
        np.testing.assert_allclose(gd.grad(cost)([2.5, 1.2]), central_difference(cost, [2.5, 1.2]), 1e-6)


def test_series_pair_by_position_as_in_scipy():
    x, y = pd.Series([1.0, 2.0, 4.0]), pd.Series([0.0, 1.0, 5.0], index=[2, 1, 0])
    cost = lambda t: np.sum(stats.norm.logpdf(y, t * x))  # noqa: E731
    assert gd.grad(cost)(0.5) == pytest.approx(central_difference(cost, 0.5))


def test_what_we_lack_raises():
    for cost in (
        lambda a: stats.levy_l.logpdf(1.0, a),
        lambda a: stats.vonmises.cdf(1.0, a),
        lambda a: stats.gamma(a).rvs(),
    ):
        with pytest.raises(gd.Error, match="no derivative"):
            gd.grad(cost)(2.0)


def test_on_data_alone_any_distribution_will_do():
    cost = gd.jit(gd.grad(lambda t, x: t * np.sum(stats.burr.logpdf(x, 2.0, 1.0) + stats.gamma(x).mean())))
    for x in (np.array([1.0, 2.0]), np.array([3.0, 0.5])):
        assert cost(1.0, x) == pytest.approx(np.sum(stats.burr.logpdf(x, 2.0, 1.0) + x))


@pytest.mark.parametrize(
    ("name", "shapes"), [c for c in CASES if FAMILIES[type(getattr(stats, c[0]))].moments or not c[1]]
)
def test_moments(name, shapes):
    distribution, held = getattr(stats, name), shapes[: name.endswith("binom")]

    def moments(p):
        frozen = distribution(*held, *p)
        return np.stack([frozen.mean(), frozen.var(), frozen.std()])

    theta = np.array([*shapes[len(held) :], 0.4, *[1.3] * isinstance(distribution, stats.rv_continuous)])
    if np.isfinite(moments(theta)).all():
        assert gd.jacobian(moments)(theta) == pytest.approx(central_difference(moments, theta), 1e-5, 1e-6)
    value = gd.value_and_grad(lambda p: moments(p).sum())(theta)[0]
    assert value == pytest.approx(moments(theta).sum(), nan_ok=True)
