"""`scipy.linalg`. Where SciPy reads one triangle of a matrix, only that triangle gets a gradient."""

from . import factors, functions, solves  # noqa: F401
