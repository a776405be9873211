"""The methods of arrays, given to `Tensor`. Most are the NumPy function of the same name."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.dispatch import Function, dispatch
from ..core.tensor import Tensor
from ..core.trace import release

_SAME_AS_FUNCTION = """
    all any argmax argmin argsort astype clip copy cumprod cumsum diagonal dot max mean min
    nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var
"""


def _method(function: Any) -> Function:
    return lambda *args, **kwargs: dispatch(function, args, kwargs)


def _spelled_out(function: Any) -> Function:
    """`t.reshape(2, 3)` means `t.reshape((2, 3))`."""
    return lambda self, *items, **kwargs: dispatch(
        function, (self, items[0] if len(items) == 1 else items or None), kwargs
    )


_METHODS: dict[str, Any] = {
    **{name: _method(getattr(np, name)) for name in _SAME_AS_FUNCTION.split()},
    "reshape": _spelled_out(np.reshape),
    "transpose": _spelled_out(np.transpose),
    "flatten": lambda self, order="C": self.ravel(order).copy(),
    "item": lambda self, *index: release(self.node, ".item()").item(*index),
    "tolist": lambda self: release(self.node, ".tolist()").tolist(),
    **dict.fromkeys(
        ("conj", "conjugate"), lambda self: np.conjugate(self) if self.dtype.kind == "c" else self
    ),
    "T": property(_method(np.transpose)),
    "mT": property(lambda self: self.swapaxes(-1, -2)),
    "real": property(lambda self: np.real(self)),
    "imag": property(lambda self: np.imag(self)),
    "__copy__": lambda self: self.copy(),
    "__deepcopy__": lambda self, memo: self.copy(),
}
for _name, _function in _METHODS.items():
    setattr(Tensor, _name, _function)
