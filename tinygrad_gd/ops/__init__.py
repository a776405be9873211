"""What NumPy's and SciPy's functions mean on tensors: a file for each family, which registers them."""

from . import (  # noqa: F401
    arithmetic,
    elementary,
    indexing,
    joining,
    logic,
    methods,
    mutation,
    opaque,
    products,
    reductions,
    selection,
    shapes,
    ufuncs,
)
