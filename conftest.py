"""Set-up for the tests and for the examples in docstrings."""

import os

import numpy as np
import pytest

import tinygrad_gd as gd

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    doctest_namespace.update(np=np, gd=gd)


@pytest.fixture(autouse=True)
def _same_draws(request):
    """A module's generator starts afresh in each test, so the order of the tests doesn't matter."""
    if rng := getattr(getattr(request, "module", None), "rng", None):
        rng.bit_generator.state = np.random.default_rng(1).bit_generator.state


@pytest.fixture
def numpy_only(monkeypatch):
    """Plain derivatives never compile, so they can be the reference."""
    monkeypatch.setattr("tinygrad_gd.derivatives.kernels.MOST_NODES", 0)
