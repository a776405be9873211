"""The default method on NIST's fits, real tables and everyday costs, with nothing chosen per problem."""

import json

import numpy as np
import pandas as pd
import pytest
from support import shared, shared_module

import tinygrad_gd as gd

nist = shared_module("data/nist/nist.py")
everyday = shared_module("cases/everyday_costs.py")
TABLES = json.loads(shared("data/tables/reference.json").read_text())


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist.MODELS)
def test_nist(name, start):
    problem = nist.load(name)
    fit = gd.minimize(problem.cost, problem.starts[start])
    assert fit.converged and nist.digits(fit.theta, problem.certified) >= 6
    # Lanczos1's residuals are as small as the rounding of its data to float64.
    assert nist.digits(fit.standard_errors(), problem.certified_sd) >= (1 if name == "Lanczos1" else 5)


@pytest.mark.parametrize("name", [name for name in TABLES if name[0] != "_"])
def test_tables_in_raw_units(name):
    table = TABLES[name]
    frame = pd.read_csv(shared(f"data/tables/{table['file']}"), **table["read_csv"])
    frame = frame[[*table["features"], table["target"]]].dropna()
    columns = pd.get_dummies(frame[table["features"]], prefix_sep="=").assign(intercept=1)
    X, y = columns[list(table["coef"])].to_numpy(float), frame[table["target"]].to_numpy()

    def log_loss(w, X, y):
        h = 1 / (1 + np.exp(-X @ w))
        return -np.mean(y * np.log(h) + (1 - y) * np.log(1 - h))

    if table["kind"] == "ols":
        fit = gd.minimize(lambda w, X, y: np.mean((X @ w - y) ** 2), np.zeros(X.shape[1]), data=(X, y))
        errors = fit.standard_errors()
    else:
        fit = gd.minimize(log_loss, np.zeros(X.shape[1]), data=(X, y == table["positive_class"]))
        errors = fit.standard_errors("mean_nll")
    assert fit.converged
    np.testing.assert_allclose(fit.theta, list(table["coef"].values()), rtol=1e-7)
    np.testing.assert_allclose(errors, [table["std_err"][key] for key in table["coef"]], rtol=1e-5)


@pytest.mark.parametrize("case", [c for c in everyday.COSTS if c.minimum is not None], ids=lambda c: c.name)
def test_everyday_minima(case):
    fit = gd.minimize(case.cost, case.theta0)
    assert fit.converged and fit.cost == pytest.approx(case.minimum, rel=1e-7)
