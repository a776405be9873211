"""What NumPy's and SciPy's functions mean on tensors: a file for each family, which registers them."""

from . import (  # noqa: F401
    arithmetic,
    building,
    contractions,
    elementary,
    exits,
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
    pickling,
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
from .routing import ON_DEMAND

ON_DEMAND["sklearn.metrics"] = f"{__name__}.metrics"
ON_DEMAND["numpy.polynomial"] = f"{__name__}.series"
