"""`Tensor`, the user's handle on a node. It passes operators and NumPy's calls to the table."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..errors import InputError, here
from .graph import Node, Shape, Value, evaluate
from .table import TABLE, Function
from .trace import assume


def _binary(ufunc: np.ufunc) -> tuple[Function, Function, Function]:
    """The methods for `t + x`, `x + t` and `t += x`, and likewise for other operators."""

    def forward(self: Tensor, other: Value) -> Any:
        unfit = other is None or type(other) is str
        return NotImplemented if unfit else _apply(ufunc, self, other)

    return (
        forward,
        lambda self, other: _apply(ufunc, other, self),
        lambda self, other: TABLE[operator.iadd](ufunc, self, other),
    )


def _apply(ufunc: np.ufunc, *args: Value) -> Any:
    if ufunc in TABLE and PLAIN.issuperset(map(type, args)):
        return TABLE[ufunc](*args)
    return TABLE[None](ufunc, args, {})  # the long way knows lists, pandas and SciPy


class Tensor:
    """A number or an array that remembers how it was computed.

    Use it with operators and NumPy's functions, then call `backward` on the result.

    Parameters
    ----------
    value : number or array_like
        It is copied. Integers become float64.
    name : str, optional
        Shown in pictures and derivations.

    Examples
    --------
    >>> a = gd.Tensor(3.0, name="a")
    >>> b = a**2 - 4 * a
    >>> b.backward()
    >>> print(b.value, a.grad)
    -3.0 2.0
    >>> a -= 0.1 * a.grad  # a step of descent; there is no gradient to zero
    >>> a
    Tensor(2.8, name='a')
    """

    __slots__ = ("_node", "_cell")
    _node: Any  # None once it has views or has been written to: then `_cell` knows the node
    _cell: Any
    __array_priority__ = __pandas_priority__ = 5000

    def __init__(self, value: Any, name: str | None = None) -> None:
        from .op import LEAF, NO_SETTINGS, as_array

        array = as_array(value)
        array = array.astype(array.dtype if array.dtype.kind in "fc" else float)[()]
        self._node = Node(LEAF, (), NO_SETTINGS, array.shape, array.dtype, array, None, here())
        self._node.name, self._cell = name, None

    @property
    def node(self) -> Node:
        return self._node or self._cell.read()  # type: ignore[no-any-return]

    @property
    def value(self) -> Any:
        """The number, or a read-only array. No gradient flows through it."""
        return assume(self.node)

    @value.setter
    def value(self, value: Any) -> None:
        if self.node.inputs or self.node.trace:
            raise InputError("Only a tensor made by gd.Tensor can be given a new value. Make a new one.")
        Tensor.__init__(self, value, self.name)

    @property
    def grad(self) -> Any:
        """d cost / d self, from the last `backward` that reached this tensor; None before that."""
        return getattr(self.node, "grad", None)

    @grad.setter
    def grad(self, gradient: Any) -> None:
        self.node.grad = gradient

    @property
    def name(self) -> str | None:
        return getattr(self.node, "name", None)

    @name.setter
    def name(self, name: str | None) -> None:
        self.node.name = name

    @property
    def shape(self) -> Shape:
        return (self._node or self._cell).shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return (self._node or self._cell).dtype  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def backward(self) -> None:
        """Set `.grad` afresh on this tensor and on all that it was computed from."""
        from .backprop import backward

        backward(self.node)

    __add__, __radd__, __iadd__ = _binary(np.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract)
    __mul__, __rmul__, __imul__ = _binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = _binary(np.remainder)
    __pow__, __rpow__, __ipow__ = _binary(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _binary(np.matmul)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _binary(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _binary(np.right_shift)
    __lt__, __le__ = _binary(np.less)[0], _binary(np.less_equal)[0]
    __gt__, __ge__ = _binary(np.greater)[0], _binary(np.greater_equal)[0]
    __eq__, __ne__ = _binary(np.equal)[0], _binary(np.not_equal)[0]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        """NumPy calls this for np.exp(t) and the like, and the next for np.sum(t) and the rest."""
        if kwargs or method != "__call__":
            return TABLE[np.ufunc](ufunc, method, args, kwargs)
        return _apply(ufunc, *args)

    def __array_function__(self, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
        return TABLE[None](function, args, kwargs)

    def __repr__(self) -> str:
        text = np.array2string(np.asarray(evaluate(self.node)), separator=", ", prefix="Tensor(")
        return f"Tensor({text})" if self.name is None else f"Tensor({text}, name={self.name!r})"

    __class__ = property(lambda self: TABLE[type](self))

    if TYPE_CHECKING:  # `ops/methods` adds what arrays have, and `ops/exits` the ways out of the graph
        __getitem__ = __setitem__ = __len__ = __iter__ = __hash__ = cast(Any, None)
        __neg__ = __pos__ = __abs__ = __invert__ = __int__ = __float__ = __array__ = cast(Any, None)

        def __getattr__(self, name: str) -> Any: ...


PLAIN = {Tensor, float, int, np.ndarray, np.float64}


def wrap(node: Node) -> Tensor:
    """A new handle on `node`."""
    tensor = object.__new__(Tensor)
    tensor._node, tensor._cell = node, None
    return tensor
