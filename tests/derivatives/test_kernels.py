"""A plain derivative gives the same answer once its graph has been compiled and is met again."""

import numpy as np
import pytest
from support import central_difference, shared_module

import tinygrad_gd as gd
from tinygrad_gd.derivatives import kernels


@pytest.fixture(autouse=True)
def _compile_at_once(monkeypatch):
    monkeypatch.setattr(kernels, "PATIENCE", 0)
    monkeypatch.setattr(kernels, "PATIENCE_PER_NODE", 0)


@pytest.mark.parametrize("case", shared_module("cases/everyday_costs.py").COSTS, ids=lambda case: case.name)
def test_everyday_costs(case):
    for theta in case.theta0, case.theta0 + 0.01 * np.cos(np.arange(len(case.theta0))):
        expected = central_difference(case.cost, theta)
        np.testing.assert_allclose(gd.grad(case.cost)(theta), expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("case", shared_module("cases/edge_cases.py").CASES, ids=lambda case: case.name)
@pytest.mark.filterwarnings("ignore:.*makes a table")
def test_edge_cases(case):
    np.testing.assert_allclose(gd.grad(case.cost)(case.at), case.gradient, rtol=1e-9, atol=case.atol)
