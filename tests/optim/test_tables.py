"""pandas objects in data= compile, and give what pandas itself gives."""

import numpy as np
import pytest

import tinygrad_gd as gd

pd = pytest.importorskip("pandas")

random = np.random.default_rng(0)
frame = pd.DataFrame(random.normal(size=(30, 3)), random.permutation(30), ["a", "b", "y"])
mixed = frame.assign(group=np.arange(30) % 2, flag=frame.a > 0)
gappy = frame.assign(y=frame.y.mask(frame.a > 1.2))
weights = pd.Series(random.random(30))


def residual(t, d):
    return t[0] * d["a"] + t[1] * d.b - d["y"]


def both(J, data, **options):
    options |= {"optimizer": gd.optim.GradientDescent(0.02), "steps": 24, "seed": 0}
    plain, native = (gd.minimize(J, [0.1, 0.2], data=data, compile=c, **options) for c in (False, True))
    np.testing.assert_allclose(native.theta, plain.theta, rtol=1e-11)
    return native


@pytest.mark.parametrize(
    ("J", "data", "options"),
    [
        (lambda t, X, y: np.mean((X @ t - y) ** 2), (frame[["a", "b"]], frame.y), {"batch_size": 1}),
        (lambda t, X, y: np.mean((X.values @ t - y) ** 2), (frame[["a", "b"]], frame.y.to_numpy()), {}),
        (lambda t, d: (residual(t, d) ** 2).mean(), gappy, {"sampling": "replace"}),
        (lambda t, d: (residual(t, d) ** 2).mean(), frame.astype("f4"), {"l1": 0.1, "bounds": (0, 1)}),
        (lambda t, d: np.mean((t[d.group.to_numpy()] * d.flag + d[["a", "b"]] @ t - d.y) ** 2), mixed, {}),
    ],
)
def test_batches_of_numeric_tables_run_natively(J, data, options):
    assert both(J, data, **{"batch_size": 5, **options}).compiled


@pytest.mark.parametrize(
    ("J", "data"),
    [
        (lambda t, d: (weights * residual(t, d) ** 2).sum(), frame),
        (lambda t, d: np.sum(weights.loc[d.index] * residual(t, d) ** 2), frame),
        (lambda t, d: np.sum((d.index < 10) * residual(t, d) ** 2), frame),
        (lambda t, d: np.sum(d.index.isin([1, 2, 3]) * residual(t, d) ** 2), mixed),
        (lambda t, d: np.sum(residual(t, d) ** 2) / (2 if d.index.name else 1), frame.rename_axis("id")),
        (lambda t, d: residual(t, d).sort_index().iloc[0] ** 2, frame),
        (lambda t, a, y: ((t[0] * a + t[1] - y) ** 2).sum(), (frame.a, frame.y.sort_index())),
        (lambda t, d: np.mean(residual(t, d) ** 2 * (d.kind == "u")), frame.assign(kind=["u", "v"] * 15)),
        (lambda t, d: (residual(t, d)[d.a > 0] ** 2).sum(), frame),
        (lambda t, d: (residual(t, d).groupby(d.group).mean() ** 2).sum(), mixed),
    ],
)
@pytest.mark.parametrize("size", [1, 5, None])
def test_labels_text_and_groups_are_never_stale(J, data, size):
    both(J, data, batch_size=size)


def test_a_whole_table_compiles_whatever_it_holds():
    data = frame.assign(kind=["u", "v"] * 15)
    assert both(lambda t, d: np.mean(residual(t, d)[d.kind == "u"] ** 2), data).compiled


@pytest.mark.parametrize("size", [5, None])
def test_a_callback_may_edit_a_table(size):
    def fit(compile):
        data = mixed.copy()

        def edit(now):
            data["y"] *= 0.9

        options = {"batch_size": size, "seed": 0, "callback": edit, "callback_every": 50, "steps": 60}
        J, rule = lambda t, d: np.mean(residual(t, d) ** 2), gd.optim.GradientDescent(0.02)
        return gd.minimize(J, [0, 0], data=data, optimizer=rule, compile=compile, **options).theta

    np.testing.assert_allclose(fit(True), fit(False), rtol=1e-11)


@pytest.mark.parametrize("data", [frame, gappy])
def test_standard_errors_count_the_rows_that_pandas_keeps(data):
    X, y = data.dropna()[["a", "b"]].to_numpy(), data.dropna().y.to_numpy()
    variance = np.linalg.lstsq(X, y)[1] / (len(y) - 2)
    fit = gd.minimize(lambda t, d: np.mean(residual(t, d) ** 2 / 2), [0, 0], data=data)
    np.testing.assert_allclose(fit.standard_errors(), np.sqrt(variance * np.diag(np.linalg.inv(X.T @ X))))


def test_a_cost_that_edits_its_table_is_called_at_every_step():
    def J(t, d):
        d["a"] *= 1.01
        return np.mean(residual(t, d) ** 2)

    options = {"optimizer": gd.optim.GradientDescent(0.02), "steps": 10}
    plain, usual = (gd.minimize(J, [0, 0], data=frame.copy(), compile=c, **options) for c in (False, None))
    np.testing.assert_allclose(usual.theta, plain.theta, rtol=1e-11)


def test_a_series_of_parameters_goes_by_its_labels():
    def J(p):
        return (p["a"] - 1) ** 2 + (p["b"] + 2) ** 2

    start = pd.Series({"a": 0.0, "b": 1.0})
    fit = gd.minimize(J, start, bounds={"b": (-1, None)}, l1=pd.Series({"b": 0.0, "a": 1.0}))
    assert fit.names == ["p['a']", "p['b']"]
    assert fit.theta.to_dict() == pytest.approx({"a": 0.5, "b": -1})
    assert fit.cost_at(fit.theta[::-1]) == pytest.approx(fit.cost)
