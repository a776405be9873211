"""Run a user's function on tensors: parameter nests, redirected calls, and what the function can reach."""

from . import leaks  # noqa: F401  (registers its warning)
