"""A gd.Tensor that is turned into plain numbers on the way to the cost."""

import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import tinygrad_gd as gd

X = np.ones((3, 2))


@pytest.mark.parametrize(
    "leak",
    [
        lambda t: math.exp(t[0]),
        lambda t: X.dot(t),
        lambda t: X[:2].T.dot(t),
        lambda t: np.mean([t[0] ** 2, t[1]]),
        lambda t: np.polyval([t[0], t[1]], X),
        lambda t: np.asarray(t) ** 2,
        lambda t: np.array([t[0], t[1]]),
        lambda t: pd.DataFrame(X) @ t,
        lambda t: stats.norm.logpdf(t),
    ],
)
def test_a_lost_gradient_is_an_error(leak):
    with pytest.raises(gd.Error, match="would miss its gradient"):
        leak(gd.Tensor([1.0, 2.0]))


@pytest.mark.filterwarnings("error")
def test_reading_a_value_is_quiet():
    t = gd.Tensor([3.0, 4.0])
    cost = t @ t
    assert math.sqrt(float(cost)) == math.sqrt(cost.value) == 5
    np.testing.assert_array_equal(t, np.array([3, 4]))
    assert float(t.dot(t)) / 5 == 5 and np.asarray(t).tolist() == [3, 4]
    Figure().subplots().plot(t, t**2)
    cost.backward()
    assert math.sqrt(cost) == 5
