"""The gradient of a cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, overload

from ..capture.calls import Argnums, as_cost, place_of
from ..capture.nests import flatten, unflatten
from ..core.graph import Node, Value
from ..core.tensor import Tensor, wrap
from ..errors import CostError
from ..ops.arithmetic import STOP_GRADIENT
from .decisions import traced
from .kernels import derive
from .pairing import warn_of_table
from .tape import P, T, Tape, Transformed, plain


class ValueAndGrad(Transformed[P]):
    warned = False

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any], nested: bool) -> Any:
        argnums, has_aux = self.options
        made, outputs = traced(self.function, args, kwargs, argnums, self.read)

        def work(record: bool) -> list[Value]:
            tape = Tape(made, outputs)
            self.warned = self.warned or warn_of_table(tape.order)
            gradients = tape.gradient(record)
            tape.check(gradients)
            return [wrap(tape.outputs[0]), *gradients]

        cost, *gradients = work(True) if nested else derive("gradient", made, outputs, work)
        if has_aux:
            cost = cost, made.result[1] if nested else plain(made.result[1])
        return cost, unflatten(made.structure, gradients)

    def read(self, result: Any) -> list[Node]:
        if self.options[1]:
            if not isinstance(result, tuple | list) or len(result) != 2:
                message = "With has_aux=True the function must return a pair, (cost, extra)."
                raise CostError(message, place_of(self.function))
            result = result[0]
        return [as_cost(result, self.function)]


class Grad(ValueAndGrad[P]):
    def apply(self, args: Sequence[Any], kwargs: dict[str, Any], nested: bool) -> Any:
        value, gradient = super().apply(args, kwargs, nested)
        return (gradient, value[1]) if self.options[1] else gradient


@overload
def grad(cost: Callable[Concatenate[T, P], Any]) -> Callable[Concatenate[Any, P], T]: ...
@overload
def grad(cost: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]: ...
def grad(cost: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that gives the gradient of a cost. It nests, to any order.

    Parameters
    ----------
    cost : callable
        Returns one real number. Its Python runs at every call. It may run again in a first call, and where
        one of its `if`s or masks ties.
    argnums : int or sequence of int
        The positions of the parameters. Each is a number, a list of numbers, an array, or a dict, list or
        tuple of those. The gradient has the same structure; a sequence here gives a tuple of gradients.
    has_aux : bool
        If true, `cost` returns (cost, extra), and the result is (gradient, extra).

    Examples
    --------
    >>> gd.grad(lambda theta: np.sum(theta**2))([1, 2])
    array([2., 4.])
    """
    return Grad(cost, argnums, has_aux)


@overload
def value_and_grad(
    cost: Callable[Concatenate[T, P], Any],
) -> Callable[Concatenate[Any, P], tuple[float, T]]: ...
@overload
def value_and_grad(
    cost: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]: ...
def value_and_grad(
    cost: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but gives (cost, gradient), as `scipy.optimize.minimize(..., jac=True)` wants.

    With `has_aux` it gives ((cost, extra), gradient).

    Examples
    --------
    >>> print(*gd.value_and_grad(lambda x: x**2 - 4 * x)(3))
    -3.0 2.0
    """
    return ValueAndGrad(cost, argnums, has_aux)


def stop_gradient(value: T) -> T:
    """The same value, or nest of values, which every derivative treats as a constant.

    Examples
    --------
    >>> print(gd.grad(lambda x: x * gd.stop_gradient(x))(3.0))
    3.0
    """
    leaves, structure = flatten(value)
    held: T = unflatten(structure, [STOP_GRADIENT(x) if isinstance(x, Tensor) else x for x in leaves])
    return held
