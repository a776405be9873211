"""What NumPy's and SciPy's functions mean on tensors: a file for each family, which registers them."""

from ..core.dispatch import ON_DEMAND
from . import (  # noqa: F401
    arithmetic,
    building,
    contractions,
    elementary,
    factorisations,
    fourier,
    indexing,
    joining,
    linalg,
    logic,
    mapping,
    methods,
    mutation,
    opaque,
    ordering,
    pandas,
    pointwise,
    polynomials,
    products,
    queries,
    rearranging,
    reductions,
    scans,
    scipy,
    selection,
    shapes,
    shortcuts,
    signals,
    statistics,
    totals,
    ufuncs,
    writes,
)

ON_DEMAND["sklearn.metrics"] = f"{__name__}.metrics"
ON_DEMAND["numpy.polynomial"] = f"{__name__}.series"
