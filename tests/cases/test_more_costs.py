"""Rounds of 20 costs from other fields, each written without regard to what is supported."""

import importlib.util
import inspect
from pathlib import Path

import numpy as np
import pytest
from support import central_difference

import tinygrad_gd as gd


def makers():
    for path in sorted(Path(__file__).parent.glob("costs_round_*.py")):
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(path.stem, path))
        module.__spec__.loader.exec_module(module)
        for name, make in inspect.getmembers(module, inspect.isfunction):
            if make.__module__ == path.stem:
                yield pytest.param(make, id=f"{path.stem[6:]}-{name}")


@pytest.mark.parametrize("make", list(makers()))
@pytest.mark.parametrize("tier", [lambda f: f, gd.jit], ids=["grad", "jit"])
def test_value_and_gradient(make, tier):
    cost, start = make(np.random.default_rng(0))
    function = tier(gd.value_and_grad(cost))
    for theta in (np.array(start, float), 1.01 * np.array(start)):
        expected, slope = cost(theta.copy()), central_difference(cost, theta)
        value, gradient = function(theta)
        assert getattr(function, "compiled", True)
        assert value == pytest.approx(expected, rel=1e-7)
        np.testing.assert_allclose(gradient, slope, rtol=1e-4, atol=1e-5 * np.abs(slope).max())
