"""The methods of arrays, given to `Tensor`. Most are the NumPy function of the same name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.table import Function
from ..core.tensor import Tensor
from ..errors import KindError, MissingError
from .indexing import getitem
from .mutation import setitem
from .routing import dispatch

_SAME_AS_FUNCTION = """
    all any argmax argmin argpartition argsort astype choose clip cumprod cumsum diagonal dot
    max mean min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var
"""


def _method(function: Any) -> Function:
    return lambda *args, **kwargs: dispatch(function, args, kwargs)


def _spelled_out(function: Any) -> Function:
    """`t.reshape(2, 3)` means `t.reshape((2, 3))`."""
    return lambda self, *items, **kwargs: dispatch(
        function, (self, items[0] if len(items) == 1 else items or None), kwargs
    )


def _in_place(function: Function) -> Function:
    """`t.sort()` writes what `np.sort(t)` returns."""
    return lambda self, *args, **kwargs: self.__setitem__(..., dispatch(function, (self, *args), kwargs))


class Flat:
    """`t.flat`: the entries in order, to read and to write."""

    def __init__(self, tensor: Tensor) -> None:
        self.base = tensor

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Value]:
        yield from self.base.reshape(-1)

    def __getitem__(self, index: Any) -> Value:
        return self.base.reshape(-1)[index].copy()

    def __setitem__(self, index: Any, values: Value) -> None:
        self.base.put(np.arange(len(self))[index], values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self[:], dtype)


def _length(self: Tensor) -> int:
    if not self.shape:
        raise KindError("A scalar has no length and can't be looped over. Pass an array or a list.")
    return self.shape[0]


_METHODS: dict[str, Any] = {
    "__getitem__": getitem,
    "__setitem__": setitem,
    "__len__": _length,
    "__iter__": lambda self: map(self.__getitem__, range(len(self))),
    "__neg__": lambda self: np.negative(self),
    "__pos__": lambda self: np.positive(self),
    "__abs__": lambda self: np.absolute(self),
    "__invert__": lambda self: np.invert(self),
    **{name: _method(getattr(np, name)) for name in _SAME_AS_FUNCTION.split()},
    "reshape": _spelled_out(np.reshape),
    "transpose": _spelled_out(np.transpose),
    "copy": lambda self, order="C": dispatch(np.copy, (self, order), {}),
    "flatten": lambda self, order="C": self.ravel(order).copy(),
    **dict.fromkeys(
        ("conj", "conjugate"), lambda self: np.conjugate(self) if self.dtype.kind == "c" else self
    ),
    "T": property(_method(np.transpose)),
    "mT": property(lambda self: self.swapaxes(-1, -2)),
    "real": property(lambda self: np.real(self)),
    "imag": property(lambda self: np.imag(self)),
    "compress": lambda self, condition, axis=None: np.compress(condition, self, axis),
    "sort": _in_place(np.sort),
    "partition": _in_place(np.partition),
    "fill": lambda self, value: self.__setitem__(..., value),
    "flat": property(Flat, lambda self, values: Flat(self).__setitem__(..., values)),
    "device": "cpu",  # SciPy asks before it converts
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "is_integer": lambda self: bool(self % 1 == 0),
    "__contains__": lambda self, value: bool(np.any(self == value)),
    "__divmod__": _method(np.divmod),
    "__rdivmod__": lambda self, other: np.divmod(other, self),
    "__round__": lambda self, ndigits=None: (
        int(np.rint(self)) if ndigits is None else np.round(self, ndigits)
    ),
    "__floor__": lambda self: int(np.floor(self)),
    "__ceil__": lambda self: int(np.ceil(self)),
    "__trunc__": lambda self: int(self),
    "__copy__": lambda self: self.copy("K"),
    "__deepcopy__": lambda self, memo: self.copy("K"),
}
_LACKING = {
    **dict.fromkeys(
        ("data", "numpy", "detach"), "Its numbers are in `.value`. Descend with `w -= lr * w.grad`."
    ),
    **dict.fromkeys(("zero_grad", "requires_grad"), "Each `backward()` sets every `.grad` afresh."),
    **dict.fromkeys(
        ("byteswap", "ctypes", "dump", "dumps", "resize", "setflags", "tobytes", "tofile", "view"),
        "It has no memory of its own. For plain numbers with no gradient, use `.value`.",
    ),
}


def _lacking(name: str) -> property:
    def refuse(self: Tensor) -> None:
        raise MissingError(f"A tensor has no `{name}`. {_LACKING[name]}")

    return property(refuse)


_METHODS |= {name: _lacking(name) for name in _LACKING}
for _name, _function in _METHODS.items():
    setattr(Tensor, _name, _function)
