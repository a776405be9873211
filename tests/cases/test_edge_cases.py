"""The faults reported against other engines, each under `grad` and under `jit`."""

import warnings

import numpy as np
import pytest
from support import shared_module

import tinygrad_gd as gd

cases = shared_module("cases/edge_cases.py")
TIERS = {"grad": gd.grad, "jit": lambda cost: gd.jit(gd.grad(cost))}

# Of the cases that may fail loudly, only these do. All the others must be right.
LOUD = {"t_times_sqrt_t", "square_of_sqrt", "equal_eigenvalues_with_vectors"}

pytestmark = [
    pytest.mark.parametrize("tier", TIERS),
    pytest.mark.filterwarnings("ignore:.*makes a table"),
]


def assert_right(got, case):
    assert np.shape(got) == np.shape(case.gradient)
    np.testing.assert_allclose(got, case.gradient, rtol=cases.RTOL, atol=case.atol)


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.name)
def test_is_right(case, tier):
    gradient = TIERS[tier](case.cost)
    for _ in range(2):  # the second call runs what the first one cached
        assert_right(gradient(case.at), case)


@pytest.mark.parametrize("case", cases.MUST_NOT_BE_SILENT, ids=lambda case: case.name)
def test_is_right_or_loud(case, tier):
    gradient = TIERS[tier](case.cost)
    for _ in range(2):
        with warnings.catch_warnings():
            warnings.simplefilter("error", gd.NonFiniteWarning)
            try:
                assert_right(gradient(case.at), case)
            except (gd.Error, gd.NonFiniteWarning):
                if case.name not in LOUD:
                    raise
