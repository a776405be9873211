"""`grad`, `hessian`, `jit` and the rest: functions in, functions out."""

from . import callbacks, checksums, leaves  # noqa: F401  (each plugs itself into a lower package)
from .gradients import grad, stop_gradient, value_and_grad
from .jacobians import hessian, hvp, jacobian, jvp, vjp
from .jit import jit

__all__ = ["grad", "hessian", "hvp", "jacobian", "jit", "jvp", "stop_gradient", "value_and_grad", "vjp"]
