"""Series and DataFrames in a cost, against pandas itself and central differences."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import central_difference

import tinygrad_gd as gd

RNG = np.random.default_rng(0)
S = pd.Series(RNG.uniform(1, 2, 6), list("abcdef"), name="s")
SHUFFLED = pd.Series(RNG.uniform(1, 2, 6), list("fbadce"))
PARTIAL = pd.Series(RNG.uniform(1, 2, 4), list("dbxa"))
GAPS = pd.Series([1.0, np.nan, 3.0, 0.5, np.nan, 2.0], S.index)
F = pd.DataFrame(RNG.uniform(1, 2, (6, 3)), S.index, list("xyz"))
MIXED = F.assign(team=list("pqpqrp"), n=[1, 2, 3, 1, 2, 3], gaps=GAPS)
W = pd.Series([0.5, 0.2, 0.3], list("zxy"))
TEAM = MIXED["team"]
CATEGORY = TEAM.astype(pd.CategoricalDtype(list("opqr")))
THETA = np.array([0.7, 1.3, -0.4])


def new_column(t):
    df = MIXED.copy()
    alias = df
    df["fit"] = t[0] * df["x"] + t[1] * SHUFFLED
    df["fit"] += t[2]
    df["r"] = (df.fit - df.gaps) ** 2
    return alias.dropna().groupby("team")["r"].mean()


def write_by_label(t):
    df = MIXED.copy()
    df.loc[df["team"] == "p", "x"] = t[0] ** 2
    df.loc["b", "new"] = t[1]
    df.y = df.y * t[2]
    return df[["x", "y", "new"]]


def fill_series(t):
    s = pd.Series(0.0, S.index)
    s.iloc[0] = t[0]
    for k in range(1, 6):
        s.iloc[k] = t[1] * s.iloc[k - 1] + S.iloc[k]
    s["c"] = t[2]
    s *= SHUFFLED
    return s


def query_on_a_local(t):
    limit = 1.5  # noqa: F841
    return MIXED.query("x < @limit").y * math.exp(t[0])


def array_plus_series(t):
    plain, tensor = np.zeros(6), np.repeat(t, 2)
    plain += S * t[0]
    tensor += SHUFFLED
    return plain * tensor


def relabelled(t):
    df = F.assign(w=F @ t)
    df.columns, df.index = list("abcd"), SHUFFLED.index
    return df["d"] * S


def add_in_place(t):
    total = S.copy()
    alias = total
    total += t[0] * PARTIAL
    return alias


def write_where_a_function_says(t):
    s, df = S * t[0], MIXED.assign(u=S * t[1])
    s[lambda v: v > 1] = 0
    df.loc[lambda d: d.u > 2, "u"] = t[2]
    return s + df.u


EXPRESSIONS = [
    lambda t: t[0] * S - SHUFFLED,
    lambda t: SHUFFLED / (S + t[0]),
    lambda t: (S * t[0] + PARTIAL * t[1]) ** 2,
    lambda t: np.exp(-t[0] * S) * special.expit(SHUFFLED * t[1]),
    lambda t: np.maximum(S * t[1], SHUFFLED),
    lambda t: np.arange(6) * (S * t[0]),
    lambda t: F * t,
    lambda t: t * F - W,
    lambda t: (F * t).sub(SHUFFLED * t[0], axis=0),
    lambda t: F.mul(np.arange(6) * t[0], axis=0),
    lambda t: (S * t[0]).add(PARTIAL, fill_value=0),
    lambda t: F @ t,
    lambda t: F.dot(t) - SHUFFLED,
    lambda t: np.dot(F, t),
    lambda t: t @ F.T,
    lambda t: t @ F.cov() @ t,
    lambda t: F @ (W * t),
    lambda t: (S * t[0]).dot(SHUFFLED),
    lambda t: np.dot(S * t[0], SHUFFLED),
    lambda t: np.where(SHUFFLED > 1.5, S * t[0], SHUFFLED),
    lambda t: np.average(S, weights=SHUFFLED ** t[0]),
    lambda t: np.concatenate([S * t[0], SHUFFLED]),
    lambda t: stats.norm.logpdf(SHUFFLED, loc=S * t[0], scale=t[1]),
    lambda t: np.asarray(S * t[0]) * (SHUFFLED * t[1]).values,
    lambda t: np.array(
        [np.sum(GAPS * t[0]), np.mean(GAPS * t[1]), np.std(GAPS ** t[0]), np.max(GAPS * t[2])]
    ),
    lambda t: np.array([(GAPS * t[0]).std(), (GAPS * t[1]).prod(), (GAPS * t[0]).median()]),
    lambda t: np.sum(F * t),
    lambda t: np.mean(F * t, axis=0) + (F * t).var() + (F * t).min(),
    lambda t: (F * t).sum(axis=1).quantile(0.3),
    lambda t: (GAPS * t[0]).cumsum() + (1 + GAPS * t[1]).cumprod(),
    lambda t: (F @ t).cummax(),
    lambda t: (F @ t).diff() * (F @ t).pct_change() + (F @ t).shift(2, fill_value=0),
    lambda t: (GAPS * t[0]).fillna(t[1]) + (GAPS * t[2]).ffill(),
    lambda t: (GAPS * t[0]).dropna(),
    lambda t: (S * t[0])[SHUFFLED > 1.5],
    lambda t: S[F @ t > 2.3] * t[0],
    lambda t: (F * t).loc[["c", "a"], "y"] + (F * t).iloc[1, 2] + (F * t).x["b"],
    lambda t: (S * t[0]).where(SHUFFLED > 1.5, t[1]).clip(upper=1.2),
    lambda t: (F @ t).rolling(3).mean() + (F @ t).rolling(4, min_periods=2, center=True).std(),
    lambda t: (F * t).expanding().max(),
    lambda t: GAPS.ewm(alpha=t[0]).mean() + (GAPS * t[1]).ewm(span=3, adjust=False).mean(),
    lambda t: (F * t + F.x.to_numpy()[:, None]).corr() + (F * t).cov(),
    lambda t: (F @ t).corr(SHUFFLED),
    lambda t: (F @ t).sort_values(ascending=False),
    lambda t: (F @ t).groupby(MIXED["team"]).sum(),
    lambda t: (F * t).groupby([MIXED["team"], MIXED["n"]]).max(),
    lambda t: np.exp(F @ t).groupby(MIXED.team).transform("sum") + (F @ t).groupby(MIXED.n).cumsum(),
    lambda t: MIXED.assign(u=F @ t).groupby("team").apply(lambda g: (g.u * g.n).sum()),
    lambda t: MIXED.assign(u=lambda d: d.x * t[0], v=lambda d: d.u**2).sort_values("y")["v"],
    lambda t: MIXED["team"].map(dict(zip("pqr", t))),
    lambda t: MIXED["team"].map(pd.Series(t, index=list("rqp"))),
    lambda t: S.apply(lambda x: math.exp(t[0] * x)),
    lambda t: (S * t[0]).apply(math.exp),
    lambda t: MIXED.apply(lambda row: row.x * t[0] if row.team == "p" else 0.0, axis=1),
    lambda t: MIXED.groupby("team").apply(lambda g: np.sum(g.x * t[0]) ** 2),
    lambda t: pd.DataFrame({"a": F @ t, "g": MIXED.team, "b": SHUFFLED}).groupby("g").sum(),
    lambda t: pd.DataFrame(np.outer(S, t), columns=list("xyz")) * W,
    lambda t: pd.concat([S * t[0], PARTIAL * t[1]], axis=1),
    # A function as a key sees the values.
    lambda t: (S * t[0])[lambda v: v > 1],
    lambda t: (F * t).loc[lambda d: d.x > 1, "y"],
    lambda t: MIXED.assign(u=S * t[0])[lambda d: d.u > 1].u,
    write_where_a_function_says,
    # An argument means what it does in pandas, by position too.
    lambda t: (S * t[0]).shift(1, None, 0, 5.0) + (S * t[1]).rolling(3, 1).std(0),
    lambda t: (GAPS * t[0]).groupby(TEAM).std(0),
    lambda t: (F * t).sub(S, axis="rows") + np.std(F * t, 0),
    lambda t: (F.assign(x=GAPS) * t).cov(ddof=0),
    lambda t: (F * t).quantile([0.2, 0.6]),
    lambda t: (GAPS * t[0]).cumsum(skipna=False).fillna({"b": t[1]}),
    lambda t: (GAPS * t[0]).pct_change() + GAPS * t[1],
    lambda t: (F.assign(x=GAPS) * t).stack(),
    # Bounds that cross, lack a label, or run down the rows.
    lambda t: (S * t[0]).clip(1.3, t[0] + 0.3) + (S * t[1]).clip(S, SHUFFLED),
    lambda t: (S * t[0]).clip(lower=PARTIAL),
    lambda t: (F * t).iloc[:3].clip(lower=[1, 1.2, 1.4], axis=0),
    # Labels.
    lambda t: (F * t).rename(columns={"x": "value"}).value,
    lambda t: np.flip(S * t[0]) * SHUFFLED,
    lambda t: S[(S * t[0] > 1) & (SHUFFLED > 1.2)] * (S * t[1]).gt(SHUFFLED) * t[2],
    lambda t: (S * t[0])[(S * t[0] > 1).shift(1, fill_value=False)],
    lambda t: (S * t[0]).iloc[:0].reindex(["a"]).fillna(t[1]),
    lambda t: pd.DataFrame([S * t[0], GAPS * t[1]]),
    lambda t: F.assign(u=S * t[0]).apply(lambda row: row.sum() * ord(row.name), axis=1),
    lambda t: MIXED.assign(u=S * t[0]).rename(columns={"u": "live"}).live,
    lambda t: (F * t).rename(columns={"x": "positions"}).positions * MIXED.assign(frame=S * t[1]).frame,
    # Groups.
    lambda t: (F * t).assign(team=TEAM, n=MIXED.n).groupby(["team", "n"]).x.sum(),
    lambda t: (S * t[0]).groupby(TEAM).transform(lambda v: v.sort_values() * ord(v.name)),
    lambda t: (F * t).groupby(TEAM).transform(lambda v: v / np.sum(v.values)),
    lambda t: (S * t[0]).groupby(CATEGORY, observed=False).sum(),
    lambda t: (S * t[0]).groupby(CATEGORY, observed=False).max(),
    lambda t: MIXED.assign(u=S * t[0])[["u", "n"]].groupby("n").apply(lambda g: g.sum().sum()),
    lambda t: np.stack([part.sum() * len(key) for key, part in (S * t[0]).groupby([TEAM + "x"])]),
    new_column,
    write_by_label,
    fill_series,
    add_in_place,
    array_plus_series,
    relabelled,
    query_on_a_local,
]


@pytest.mark.parametrize("f", EXPRESSIONS, ids=lambda f: f"line {f.__code__.co_firstlineno}")
@pytest.mark.parametrize("tier", [lambda f: f, gd.jit], ids=["grad", "jit"])
def test_labels_values_and_gradient_are_those_of_pandas(f, tier):
    expected = f(THETA)
    weights = np.random.default_rng(1).normal(size=np.shape(expected))

    def cost(t):
        result = f(t)
        assert [list(x) for x in getattr(result, "axes", [])] == [
            list(x) for x in getattr(expected, "axes", [])
        ]
        return np.nansum(weights * np.asarray(result))

    value, gradient = tier(gd.value_and_grad(cost))(THETA)
    assert value == pytest.approx(cost(THETA), rel=1e-12)
    np.testing.assert_allclose(gradient, central_difference(cost, THETA), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("tier", [lambda f: f, gd.jit], ids=["grad", "jit"])
def test_a_series_of_parameters_gives_a_series(tier):
    gradient = tier(gd.grad(lambda p: p["a"] ** 2 + 3 * p.b))
    for a in (1, 5):
        expected = pd.Series([3.0, 2.0 * a], ["b", "a"], name="start")
        pd.testing.assert_series_equal(gradient(pd.Series({"b": 2, "a": a}, name="start")), expected)


def test_a_frame_of_parameters_gives_a_frame():
    pd.testing.assert_frame_equal(gd.grad(lambda p: (p["f"] ** 2).sum().sum())({"f": F})["f"], 2 * F)


def test_hessian_with_a_series_of_parameters():
    hessian = gd.hessian(lambda p: p["x"] ** 2 * p["y"])(pd.Series({"x": 1.0, "y": 3.0}))
    np.testing.assert_allclose(hessian, [[6, 2], [2, 0]])


def test_the_callers_frame_gains_no_column():
    def cost(t, df):
        df["fit"] = t * df["x"]
        return df["fit"].sum()

    df = F.copy()
    assert gd.grad(cost)(1.0, df) == pytest.approx(F.x.sum())
    pd.testing.assert_frame_equal(df, F)


@pytest.mark.parametrize(
    ("cost", "words"),
    [
        (lambda t: np.sum(S * t[0] > SHUFFLED), "identical labels"),
        (lambda t: (S * t[0]) @ PARTIAL, "labels"),
        (lambda t: (S * t[0]).interpolate().sum(), "interpolate"),
        (lambda t: (S * t[0]).sum(min_count=1), "these arguments"),
        (lambda t: (F * t).corr("spearman").sum().sum(), "these arguments"),
        (lambda t: (F * t).cov(10).sum().sum(), "these arguments"),
        (lambda t: (F * t).sum(axis="down").sum(), "no axis 'down'"),
        (lambda t: (F * t).apply(lambda row: row.values, axis=1).sum().sum(), "Series of arrays"),
        (lambda t: (MIXED * t[0]).sum().sum(), "numeric columns"),
    ],
)
def test_what_is_not_supported_is_an_error(cost, words):
    with pytest.raises(gd.Error, match=words):
        gd.grad(cost)(THETA)
