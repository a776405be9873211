"""`scipy.stats`: densities, distribution functions and quantiles, by every parameter."""

from .. import special  # noqa: F401
from . import bounded, discrete, multivariate, positive, summaries, unbounded, univariate  # noqa: F401
