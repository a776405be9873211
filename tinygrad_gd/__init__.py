"""Write J(θ) in plain NumPy. Get its gradient, its minimum and its derivation."""

import importlib as _importlib
import sys as _sys
import types as _types
import typing as _typing

from . import ops as _ops  # noqa: F401  (registers what NumPy's functions mean)
from . import rewrite as _rewrite  # noqa: F401  (registers the stabilising rewrites)
from .capture.custom import custom_op
from .core.tensor import Tensor
from .derivatives import grad, hessian, hvp, jacobian, jit, jvp, stop_gradient, value_and_grad, vjp
from .errors import Error, NonFiniteWarning

__all__ = [
    "Error",
    "NonFiniteWarning",
    "Tensor",
    "animate",
    "check_gradient",
    "custom_op",
    "draw",
    "explain",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "minimize",
    "optim",
    "plot",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]

# These load on first use, which keeps the import quick.
_LAZY = {
    "animate": ".viz.animation",
    "check_gradient": ".explain",
    "draw": ".viz.graphs",
    "explain": ".explain",
    "minimize": ".optim",
    "plot": ".viz.plots",
}

if _typing.TYPE_CHECKING:
    from . import optim
    from .explain import check_gradient, explain
    from .optim import minimize
    from .viz.animation import animate
    from .viz.graphs import draw
    from .viz.plots import plot


class _Package(_types.ModuleType):
    def __getattr__(self, name: str) -> object:
        if name == "optim":
            return _importlib.import_module(".optim", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(_LAZY[name], __name__), name)

    def __setattr__(self, name: str, value: object) -> None:
        # Importing the package `explain` would otherwise hide the function of that name.
        if not (name in _LAZY and isinstance(value, _types.ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*__all__, *(name for name in vars(self) if name.startswith("__"))})


_sys.modules[__name__].__class__ = _Package
