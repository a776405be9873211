"""`Tensor`, the user's handle on a node. It passes operators and NumPy calls to the dispatch table."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .dispatch import PLAIN, TABLE, Function, dispatch
from .errors import LIBRARIES, InputError, KindError, here, line_of
from .graph import Node, Shape, Value, evaluate, walk
from .trace import assume, release


def _binary(ufunc: np.ufunc) -> tuple[Function, Function, Function]:
    """The methods for `t + x`, `x + t` and `t += x`, and likewise for other operators."""

    def forward(self: Tensor, other: Value) -> Any:
        if type(other) in PLAIN and type(self) is Tensor:
            return TABLE[ufunc](self, other)
        return NotImplemented if other is None or type(other) is str else dispatch(ufunc, (self, other), {})

    def reflected(self: Tensor, other: Value) -> Any:
        if type(other) in PLAIN and type(self) is Tensor:
            return TABLE[ufunc](other, self)
        return dispatch(ufunc, (other, self), {})

    return forward, reflected, lambda self, other: TABLE[operator.iadd](ufunc, self, other)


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
    """

    __slots__ = ("_node", "_cell")
    _node: Any  # None once it has views or has been written to: then `_cell` knows the node
    _cell: Any
    __pandas_priority__ = 5000
    __array_priority__ = 5000

    def __init__(self, value: Any, name: str | None = None) -> None:
        from .op import LEAF, NO_SETTINGS, as_array

        array = as_array(value)
        array = array.astype(array.dtype if array.dtype.kind in "fc" else float)[()]
        self._node = Node(LEAF, (), NO_SETTINGS, array.shape, array.dtype, array, None, here())
        self._node.name, self._cell = name, None

    @property
    def node(self) -> Node:
        node: Node = self._node or self._cell.read()
        return node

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

    @property
    def name(self) -> str | None:
        return getattr(self.node, "name", None)

    @name.setter
    def name(self, name: str | None) -> None:
        self.node.name = name

    @property
    def shape(self) -> Shape:
        shape: Shape = (self._node or self._cell).shape
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = (self._node or self._cell).dtype
        return dtype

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
    __lt__, __le__ = _binary(np.less)[0], _binary(np.less_equal)[0]
    __gt__, __ge__ = _binary(np.greater)[0], _binary(np.greater_equal)[0]
    __eq__, __ne__ = _binary(np.equal)[0], _binary(np.not_equal)[0]

    def __neg__(self) -> Any:
        return np.negative(self)

    def __pos__(self) -> Any:
        return np.positive(self)

    def __abs__(self) -> Any:
        return np.absolute(self)

    def __invert__(self) -> Any:
        return np.invert(self)

    def __getitem__(self, key: Any) -> Any:
        return TABLE[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Value) -> None:
        TABLE[operator.setitem](self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise KindError("A scalar has no length and can't be looped over. Pass an array or a list.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if kwargs or method != "__call__":
            return TABLE[np.ufunc](ufunc, method, args, kwargs)
        if ufunc in TABLE and PLAIN.issuperset(map(type, args)):
            return TABLE[ufunc](*args)
        return dispatch(ufunc, args, kwargs)

    def __array_function__(self, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, args, kwargs)

    # Ways out of the graph. Truth and whole numbers carry no gradient, so they are free to go.

    def __bool__(self) -> bool:
        return bool(assume(self.node if self.dtype == bool else (self != 0).node))

    def __int__(self) -> int:
        return int(assume((np.trunc(self) if self.dtype.kind == "f" else self).node))  # type: ignore[union-attr]

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise KindError("Only a whole number can be an index or a count. Convert it with int().")
        return int(self)

    def __float__(self) -> float:
        return float(release(self.node, "float(), a math function or a plain array's entry"))

    def __complex__(self) -> complex:
        return complex(release(self.node, "complex()"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        masked = sys._getframe(1).f_globals.get("__name__") == "numpy.ma.core"
        how = "a masked array (use its `.filled(np.nan)`)" if masked else "its conversion to a plain array"
        return np.array(release(self.node, how), dtype)

    def __hash__(self) -> int:
        return hash(release(self.node, "its use as a key")) if self._in_trace() else id(self)

    def _in_trace(self) -> bool:
        trace = self.node.trace
        return trace is not None and trace.root.open

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The user's `isinstance` and `np.isscalar` get the answer that they would get without us."""
        frame: Any = sys._getframe(1)
        while frame.f_code.co_name in ("isscalar", "__instancecheck__"):
            frame = frame.f_back
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_filename.startswith(LIBRARIES) or package in ("pandas", "scipy"):
            return type(self)
        if not self._in_trace():
            return type(self)
        return np.ndarray if self.shape else self.dtype.type

    def __format__(self, spec: str) -> str:
        return format(evaluate(self.node), spec) if spec else str(self)

    def __repr__(self) -> str:
        text = np.array2string(np.asarray(evaluate(self.node)), separator=", ", prefix="Tensor(")
        return f"Tensor({text})" if self.name is None else f"Tensor({text}, name={self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        index = {node: k for k, node in enumerate(walk([self.node]))}
        rows = [
            (n.op, [index[m] for m in n.inputs], n.settings, n.shape, n.dtype, evaluate(n), line_of(n.place))
            + ({note: getattr(n, note) for note in ("name", "grad") if hasattr(n, note)},)
            for n in index
        ]
        if self.node.trace is not None and self.node.trace.differentiating:
            release(self.node, "pickling")
        return _from_rows, (rows,)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # `ops/` adds the array methods


PLAIN.add(Tensor)


def wrap(node: Node) -> Tensor:
    """A new handle on `node`."""
    tensor = object.__new__(Tensor)
    tensor._node, tensor._cell = node, None
    return tensor


def _from_rows(rows: list[Any]) -> Tensor:
    nodes: list[Node] = []
    for op, sources, settings, shape, dtype, value, line, notes in rows:
        nodes.append(Node(op, tuple(nodes[k] for k in sources), settings, shape, dtype, value, None, line))
        for note, content in notes.items():
            setattr(nodes[-1], note, content)
    return wrap(nodes[-1])
