"""Graph to equal graph: stabilise, settle ties, simplify."""

from . import stabilise  # noqa: F401  (registers its hooks)
