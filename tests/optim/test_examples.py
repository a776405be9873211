"""Each example of `minimize` runs, finds what it says it finds, and ends in a picture."""

import runpy

import matplotlib.pyplot as plt
import numpy as np
import pytest
from support import ROOT

CLAIMS = {
    "fit_line": lambda e: all(
        np.allclose(e[fit].theta, np.polyfit(e["x"], e["y"], 1)[::-1], atol=0.01)
        for fit in ("batch", "stochastic", "default")
    ),
    "likelihood": lambda e: abs(e["fit"].theta["shape"] - 1.6) < 3 * e["errors"]["shape"] < 0.4,
    "lasso": lambda e: (
        np.allclose(e["fit"].theta, e["signal"], atol=0.1) and np.sum(e["fit"].theta == 0) > 170
    ),
    "lms_filter": lambda e: np.allclose(e["fit"].theta, e["echo"], atol=0.01),
    "network": lambda e: e["accuracy"] > 0.95,
    "pendulum": lambda e: e["fit"].converged and abs(e["angles"][-1] - np.pi) < 0.02,
    "race": lambda e: (
        e["fits"]["Newton"].converged and e["fits"]["Adam"].cost < e["fits"]["plain descent"].cost
    ),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(ROOT / "examples" / f"{name}.py")
    plt.close("all")
    assert CLAIMS[name](names) and (tmp_path / f"{name}.png").exists()
