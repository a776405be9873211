"""Write J(θ) in plain NumPy. Get its gradient, its minimum and its derivation."""

from . import ops as _ops  # noqa: F401  (registers what NumPy's functions mean)
from . import rewrite as _rewrite  # noqa: F401  (registers the stabilising rewrites)
from .core.errors import Error, NonFiniteWarning
from .core.tensor import Tensor
from .derivatives import grad, hessian, hvp, jacobian, jit, jvp, stop_gradient, value_and_grad, vjp

__all__ = [
    "Error",
    "NonFiniteWarning",
    "Tensor",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
