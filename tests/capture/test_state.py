"""Costs that keep something from one call to the next, or pass it through text."""

import contextlib
import io
import json
import logging
import math
import pickle
import types

import numpy as np
import pytest

import tinygrad_gd as gd

tiers = pytest.mark.parametrize("tier", [lambda f: f, gd.jit], ids=["grad", "jit"])


def through_a_file(t):
    file = io.StringIO()
    file.write(f"rate {t:.8f}\n")
    print(f"{t:.2f}")
    file.seek(0)
    return np.loadtxt(file, usecols=1)


def printed_too(t):
    command = f"simulate {t:.8f}"
    print(command)
    return float(command.split()[1])


def swallowed(t):
    with contextlib.suppress(Exception):
        return float(str(t))
    return 0


@tiers
@pytest.mark.parametrize(
    "read",
    [
        lambda t: float(f"{t}"),
        lambda t: float(f"{t:.6f}"),
        eval("lambda t: float(format(t, '.6f'))"),
        lambda t: float("%.6f" % t),  # noqa: UP031
        lambda t: sum(map(float, f"{t:.6f},1".split(","))),
        lambda t: np.array(f"{t:.6f} 1".split(), float)[0],
        lambda t: eval(f"2 * {t:.6f}"),
        lambda t: json.loads(json.dumps({"t": t}))["t"],
        through_a_file,
        printed_too,
        swallowed,
    ],
)
def test_a_number_read_back_from_text_is_refused(read, tier):
    with pytest.raises(gd.Error, match="from text"):
        tier(gd.grad(lambda t: read(t) + t**2))(0.7)


@tiers
def test_printing_and_logging_work_and_happen_once(tier, capsys, caplog):
    def cost(t):
        print(f"t = {t:.3f}", json.dumps([t]))
        logging.getLogger(__name__).warning(f"{t:.1f}")
        return math.exp(t) * float("1.5")

    assert tier(gd.grad(cost))(0.0) == 1.5
    assert (capsys.readouterr().out, caplog.messages) == ("t = 0.000 [0.0]\n", ["0.0"])


def test_text_is_ordinary_once_the_call_is_over():
    _, text = gd.grad(lambda t: (t, f"{t:.2f}"), has_aux=True)(0.5)
    assert float(text) == 0.5 and pickle.loads(pickle.dumps(text)) == "0.50"


def test_jit_does_not_freeze_data_that_passes_through_text():
    gradient = gd.jit(gd.grad(lambda t, x: t * float(f"{x:.1f}")))
    assert [gradient(1.0, x) for x in (0.52, 2.04)] == [0.5, 2]


@tiers
@pytest.mark.parametrize("kept_in", ["attribute", "dict"])
def test_a_cost_memoised_by_a_plain_call_is_refused(tier, kept_in):
    def by_attribute(t):
        if not np.array_equal(t, last.t):
            last.t, last.cost = t.copy(), np.sum(t**3)
        return last.cost + t[0]

    def by_key(t):
        if np.any(t != memo["t"]):
            memo["t"], memo["cost"] = t.copy(), np.sum(t**3)
        return memo["cost"] + t[0]

    last, memo, theta = types.SimpleNamespace(t=None), {"t": np.zeros(2)}, np.ones(2)
    cost = by_attribute if kept_in == "attribute" else by_key
    cost(theta)
    with pytest.raises(gd.Error, match="earlier call"):
        tier(gd.grad(cost))(theta)


@tiers
def test_a_cost_may_track_its_best_value(tier):
    def cost(t):
        value = float(np.sum(t**2))
        if value < best.cost:
            best.cost, best.t = value, t.copy()
        best.worst = max(best.worst, value)
        return value

    best, gradient = types.SimpleNamespace(cost=np.inf, worst=0), tier(gd.grad(cost))
    assert [gradient(np.array([x]))[0] for x in (2.0, 3.0, 1.0, 2.5)] == [4, 6, 2, 5]
    assert (float(best.cost), float(best.worst)) == (1, 9)
    assert gd.minimize(cost, [1.0]).theta == pytest.approx(0, abs=1e-6)
