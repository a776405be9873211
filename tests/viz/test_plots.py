import gc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tinygrad_gd as gd

X = np.linspace(-1, 1, 40)
Y = 1 + 2 * X + 0.1 * np.sin(40 * X)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def predict(theta, x):
    return theta[0] + theta[1] * x


def line(theta, x, y):
    return np.mean((predict(theta, x) - y) ** 2) / 2


def descend(cost=line, start=(0, -1), lr=0.5, steps=20, **options):
    options = {"data": (X, Y)} | options if cost is line else options
    return gd.minimize(cost, start, optimizer=gd.optim.GradientDescent(lr=lr), steps=steps, **options)


def tracks(ax):
    return [line.get_xydata() for line in ax.lines if not line.get_label().startswith("_child")]


def assert_nothing_is_cut_off(figure):
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0) >= 0
    assert box.x1 <= figure.get_figwidth() and box.y1 <= figure.get_figheight()


def test_one_parameter_goes_down_its_curve():
    cost, path = gd.plot(descend(lambda x: x**2, 8, lr=0.25, steps=3)).axes
    np.testing.assert_allclose(tracks(cost)[0], [[0, 64], [1, 16], [2, 4], [3, 1]])
    np.testing.assert_allclose(tracks(path)[0], [[8, 64], [4, 16], [2, 4], [1, 1]])
    x, height = path.lines[0].get_data()
    np.testing.assert_allclose(height, x**2)


def test_two_parameters_go_over_contours():
    fit = descend(lambda t: t["a"] ** 2 + 4 * t["b"] ** 2, {"a": 2, "b": 1}, lr=0.1)
    figure = gd.plot(fit)
    path = figure.axes[1]
    assert (path.get_xlabel(), path.get_ylabel()) == ("t['a']", "t['b']")
    np.testing.assert_allclose(tracks(path)[0][:2], [[2, 1], [1.6, 0.2]])
    (contours,) = path.collections
    a, b = contours.get_paths()[5].vertices.T
    np.testing.assert_allclose(a**2 + 4 * b**2, contours.levels[5], rtol=0.01)
    assert_nothing_is_cut_off(figure)


def test_no_path_for_three_parameters_or_for_different_costs():
    for fits in [descend(lambda t: t @ t, [1, 2, 3], 0.1)], [descend(), descend(data=(X, -Y))]:
        assert len(gd.plot(fits).axes) == 1
        with pytest.raises(gd.Error, match="path"):
            gd.plot(*fits, kind="path")


def test_batch_against_stochastic_by_rows_on_all_the_data():
    stochastic = descend(lr=0.1, batch_size=4, seed=0)
    figure = gd.plot({"_batch $^$": descend(), "stochastic": stochastic})
    assert figure.axes[0].get_xlabel() == "rows seen"
    batch, noisy = tracks(figure.axes[0])
    assert (batch[-1, 0], noisy[-1, 0]) == (800, 80)
    np.testing.assert_allclose(noisy[:, 1], [line(theta, X, Y) for theta in stochastic.history.theta])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_batch $^$", "stochastic"]
    assert_nothing_is_cut_off(figure)


def test_the_grid_of_steps():
    fit = descend(steps=300, data=(pd.Series(X, name="hours"), Y))
    figure = gd.plot(fit, predict=predict)
    steps = [int(ax.get_title().split()[1].rstrip(",")) for ax in figure.axes]
    assert len(set(steps)) == 9 and (steps[0], steps[-1]) == (0, 300)
    for step, ax in zip(steps, figure.axes):
        np.testing.assert_allclose(tracks(ax)[0][:, 1], predict(fit.history.theta[step], X))
    assert figure.axes[-1].get_xlabel() == "hours"
    assert_nothing_is_cut_off(figure)


def test_design_matrices():
    for columns, label in ([X**0, X], "x"), ([X, X**2], "observed"):
        fit = gd.minimize(lambda w, A, y: np.mean((A @ w - y) ** 2), [0, 0], data=(np.transpose(columns), Y))
        assert gd.plot(fit, predict=lambda w, A: A @ w).axes[-1].get_xlabel() == label


def test_given_axes():
    figure, axes = plt.subplots(1, 3)
    assert gd.plot(descend(), ax=axes[0]) is figure
    assert gd.plot(descend(), kind="path", ax=axes[1]) is figure
    assert gd.plot(descend(), predict=predict, ax=axes[2]) is figure
    assert [ax.get_xlabel() for ax in figure.axes] == ["step", "theta[0]", "x"]
    assert len(plt.get_fignums()) == 1


@pytest.mark.filterwarnings("ignore:.*(diverg|finite|grow)")
def test_a_diverging_fit_leaves_the_others_readable():
    figure = gd.plot(descend(), descend(lr=2.5, steps=12))
    assert figure.axes[0].get_ylim()[1] < 50 * line([0, -1], X, Y)
    assert np.ptp(figure.axes[1].get_xlim()) < 50
    assert_nothing_is_cut_off(figure)


def test_a_cost_that_is_undefined_nearby_or_a_fit_that_never_moves():
    def cost(x):
        if x <= 0:
            raise ValueError("x must be positive")
        return x - np.log(x)

    assert np.isnan(gd.plot(descend(cost, 6, lr=0.9)).axes[1].lines[0].get_ydata()[0])
    assert_nothing_is_cut_off(gd.plot(descend(lambda t: t @ t, [0, 0], steps=1)))


def test_labels_say_how_the_fits_differ():
    heavy = gd.minimize(line, [0, -1], data=(X, Y), optimizer=gd.optim.GradientDescent(0.5, 0.3), steps=3)
    figure = gd.plot(descend(lr=0.1), descend(), descend(), heavy, descend(bounds=(-5, 5)), kind="cost")
    assert [text.get_text().removeprefix("GradientDescent, ") for text in figure.legends[0].get_texts()] == [
        "lr=0.1",
        "lr=0.5, fit 2",
        "lr=0.5, fit 3",
        "lr=0.5, momentum=0.3",
        "lr=0.5, with bounds",
    ]


@pytest.mark.parametrize(
    ("start", "bounds"), [([4], [(1, None)]), ([4, 2], [(1, None), None]), ([1, 2], [(1, 1), None])]
)
def test_bounds_are_drawn_and_the_cost_is_not_called_beyond_them(start, bounds):
    def cost(t):
        if t[0] < 1:
            raise RuntimeError("out of bounds")
        return t @ t

    ax = gd.plot(descend(cost, start, lr=0.2, bounds=bounds), kind="path").axes[0]
    assert {line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == "--"} == {1}
    assert ax.patches[0].get_bbox().intervalx == pytest.approx([ax.get_xlim()[0], 1])


def test_a_bounded_and_a_free_fit_share_a_path():
    path = gd.plot(descend(bounds=(None, 0.5)), descend()).axes[1]
    assert len(tracks(path)) == 2 and not path.patches


def test_a_path_that_swings_lies_faintly_under_the_others():
    calm, swinging = gd.plot(descend(), descend(lr=1.99, steps=200), kind="path").axes[0].lines[2::2]
    assert swinging.get_zorder() < calm.get_zorder() and swinging.get_alpha() < 1


@pytest.mark.filterwarnings("error")
def test_a_cost_that_underflows_keeps_its_log_scale():
    ax = gd.plot(descend(lambda x: x**2, 3, lr=0.49, steps=120), kind="cost").axes[0]
    assert ax.get_yscale() == "log" and 1e-35 < ax.get_ylim()[0] < 1e-25


def test_a_short_fit_shows_each_step_once():
    figure = gd.plot(descend(steps=2), predict=predict)
    assert [ax.get_title()[:6] for ax in figure.axes] == ["step 0", "step 1", "step 2"]


def test_points_with_gaps_and_fits_of_different_data():
    gaps = np.where(X > 0.9, np.nan, Y)
    low, high = gd.plot(descend(steps=1), predict=predict, data=(X, gaps)).axes[0].get_ylim()
    assert low < np.nanmin(gaps) < np.nanmax(gaps) < high
    with pytest.raises(gd.Error, match="different data"):
        gd.plot(descend(), descend(data=(X / 2, Y)), predict=predict)


@pytest.mark.filterwarnings("ignore:Animation was deleted")
def test_a_video_needs_ffmpeg(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(gd.Error, match="needs ffmpeg"):
        gd.animate(descend(), kind="cost").save(tmp_path / "descent.mp4")
    plt.close("all")
    gc.collect()  # Matplotlib's warning comes now, and not in another test


def test_animation(tmp_path):
    animation = gd.animate(descend(), predict=predict, frames=3)
    animation.save(tmp_path / "descent.gif")
    with Image.open(tmp_path / "descent.gif") as gif:
        assert gif.n_frames == 3
    assert len(animation.figure.axes) == 3
    _, ax = plt.subplots()
    assert 'src="data:image/gif;base64,R0lG' in gd.animate(descend(), ax=ax, frames=2)._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "surface"}, "kind='surface'"),
        ({"kind": "fit"}, "predict="),
        ({"by": "rows"}, "given data="),
        ({"labels": ["a", "b"]}, "2 labels"),
        ({"data": (X, Y)}, "Pass predict="),
        ({"predict": 3}, "must be a function"),
        ({"predict": predict, "data": (["a"], [1])}, "only numbers"),
        ({"ax": "left"}, "Matplotlib axes"),
        ({"predict": predict}, r"data=\(x, y\)"),
        ({"predict": lambda theta, x: x[:2], "data": (X, Y)}, "one for each row"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(gd.Error, match=message):
        gd.plot(descend(lambda x: x**2, 1), **options)
