"""`scipy.stats`: densities, distribution functions and quantiles, by every parameter."""

from .. import special  # noqa: F401
from . import continuous, discrete, multivariate, summaries, univariate  # noqa: F401
