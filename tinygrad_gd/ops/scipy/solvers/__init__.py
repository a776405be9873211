"""Solvers that call the user back: integrators and root finders.

`recording` runs SciPy's solver, and records the callback as `programs`. `callbacks` runs and differentiates
those, and `solutions` makes nodes of a solve. Each kind of `problems.Problem` says what its slopes are,
and uses `jumps` to tell when they would be wrong.
"""

from ....core.table import Function

# `derivatives/` adds what turns a callback's graph into native code.
COMPILERS: list[Function] = []
