"""`custom_op`: a user's own function and its derivative rule, as an op like any of ours."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Shape, Value
from ..core.op import OPS, Elementwise, Op, as_array, as_tensor, holds_tensor
from ..core.table import Function
from ..core.tensor import Tensor
from ..errors import InputError, KindError, UnsupportedError
from .callees import redirect

Rules = Function | Sequence[Function | None]


def _read_only(value: Value) -> Value:
    """The graph still needs its values, so the user's code gets views that it can't write to."""
    if isinstance(value, Tensor):
        return value.copy()
    return np.broadcast_to(value, value.shape) if type(value) is np.ndarray else value


class _Name(str):
    """Reads as its text, but equals only itself: no rewrite mistakes a user's `exp` for any other."""

    __eq__, __ne__, __hash__ = (lambda a, b: a is b), (lambda a, b: a is not b), object.__hash__

    def __str__(self) -> str:
        return self


class _Custom(Op):
    pure = False

    def __init__(self, owner: CustomFunction, name: str, rules: Sequence[Function | None]) -> None:
        self.owner = owner
        compute = functools.wraps(owner.function, updated=())(functools.partial(self._compute))
        super().__init__(_Name(name), compute, *[self._checked(i, rule) for i, rule in enumerate(rules)])
        del OPS[self.name]  # it lives as long as the user's function does

    def __repr__(self) -> str:
        return f"<op {self.name} at {id(self):#x}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.owner, "op")

    def _compute(self, *values: Value, **settings: Any) -> Value:
        result = self.owner.function(*map(_read_only, values), **settings)
        if result is None or isinstance(result, tuple) or holds_tensor(result):
            raise KindError(
                f"{self.name} must return one plain number or array. Stack several results into one, and "
                "pass all that depends on the parameters as arguments, not through a closure."
            )
        return as_array(result).copy()[()]

    def _checked(self, i: int, rule: Function | None) -> Function:
        def checked(*values: Value, **settings: Any) -> Value:
            if rule is None:
                raise UnsupportedError(
                    f"{self.name} has no rule for its argument {i + 1}. Give it one, or hold that argument "
                    "constant with gd.stop_gradient."
                )
            run = redirect(rule) if holds_tensor(values) else rule
            try:
                result = run(*map(_read_only, values), **settings)
            except TypeError:
                self._check_signature(rule, values, settings)
                raise
            if result is None:
                raise KindError(f"The rule of {self.name} returned None. Add a `return`.")
            result = as_tensor(result) if holds_tensor(result) else as_array(result)[()]
            self._check_shape(i, result.shape, [np.shape(value) for value in values])
            return result

        return checked

    def _check_signature(self, rule: Function, values: Sequence[Value], settings: Any) -> None:
        form = "derivative(out, *args)" if isinstance(self, Elementwise) else "vjp(upstream, out, *args)"
        try:
            if inspect.isfunction(rule):
                inspect.signature(rule).bind(*values, **settings)
        except TypeError as mismatch:
            raise KindError(f"The rule of {self.name} is called as {form}: {mismatch}.") from None

    def _check_shape(self, i: int, got: Shape, given: list[Shape]) -> None:
        if got != given[2 + i]:
            raise InputError(
                f"The vjp of {self.name} gave shape {got} for its argument {i + 1}, which has shape "
                f"{given[2 + i]}. Return a gradient of the same shape as the argument."
            )


class _CustomElementwise(_Custom, Elementwise):
    def _broadcast(self, *inputs: Node, **settings: Any) -> tuple[Shape, np.dtype[Any]]:
        """Found without calling the function, which may accept only some values."""
        return _joint([n.value if type(n.value) in (int, float) else n for n in inputs])

    def _compute(self, *values: Value, **settings: Any) -> Value:
        result, (shape, dtype) = super()._compute(*values, **settings), _joint(values)
        if result.shape != shape or not np.can_cast(result.dtype, dtype, "same_kind"):
            raise InputError(
                f"{self.name} is not element-wise: it made {result.dtype} of shape {result.shape} from "
                f"{dtype} of shape {shape}. Give its rule as `vjp=`, not `derivative=`."
            )
        return result.astype(dtype, copy=False)

    def _check_shape(self, i: int, got: Shape, given: list[Shape]) -> None:
        if len(got) > len(given[0]) or any(m not in (1, n) for m, n in zip(got[::-1], given[0][::-1])):
            raise InputError(
                f"The derivative of {self.name} has shape {got}, but its result has shape {given[0]}. "
                "Return one derivative for each entry."
            )


def _joint(values: Sequence[Any]) -> tuple[Shape, np.dtype[Any]]:
    shape = np.broadcast_shapes(*[getattr(value, "shape", ()) for value in values])
    return shape, np.result_type(*[getattr(value, "dtype", value) for value in values], 1.0)


class CustomFunction:
    """What `custom_op` returns. On arrays it is the user's function; on tensors it records one node."""

    def __init__(self, function: Function, kind: type[_Custom], rules: Sequence[Function | None]) -> None:
        if not callable(function):
            raise KindError(f"custom_op needs a function to decorate, not {type(function).__name__}.")
        functools.update_wrapper(self, function, updated=())
        self.function, self.rules = function, tuple(rules)
        self.signature = inspect.signature(function) if inspect.isfunction(function) else None
        self.op = kind(self, re.sub(r"\W", "", getattr(function, "__name__", "custom")), rules)

    def __reduce__(self) -> str:
        return str(vars(self).get("__qualname__", self.op.name))  # by name, as a function is pickled

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not holds_tensor([*args, *kwargs.values()]):
            return self.function(*args, **kwargs)
        if self.signature is not None:
            try:
                bound = self.signature.bind(*args, **kwargs)
            except TypeError as mismatch:
                raise KindError(
                    f"This call doesn't fit {self.op.name}{self.signature}: {mismatch}."
                ) from None
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        fixed = all(type(v).__hash__ is not None and not holds_tensor(v) for v in kwargs.values())
        if not fixed or any(arg is None or isinstance(arg, str) or callable(arg) for arg in args):
            raise KindError(
                f"{self.op.name} takes numbers and arrays by position, and hashable options by keyword. "
                "Put a `*` before the options in its definition, and in its rules."
            )
        return self.op(*map(as_tensor, args), **kwargs)


def custom_op(
    function: Function | None = None, /, *, derivative: Rules | None = None, vjp: Rules | None = None
) -> Function:
    """Give any function a derivative rule. It then works in `grad`, `hessian`, `jit`, `explain` and `draw`.

    The function itself only ever sees plain arrays, so it may call any code. Its rule is NumPy code, which
    is differentiated in turn for a Hessian, and may call custom ops. Give one of the two kinds of rule. For
    several arguments give a list, with None for each that has no derivative. Keyword-only arguments are
    options, which the rules get too.

    Parameters
    ----------
    function : callable, optional
        Leave it out to get a decorator.
    derivative : callable or list of callables
        For an element-wise function: `derivative(out, *args)` is d out / d argument, entry by entry.
    vjp : callable or list of callables
        For any other: `vjp(upstream, out, *args)` turns d cost / d out into d cost / d argument.

    Examples
    --------
    >>> import math
    >>> @gd.custom_op(derivative=lambda out, x: 2 / math.sqrt(math.pi) * np.exp(-x * x))
    ... def erf(x):
    ...     return np.vectorize(math.erf)(x)
    >>> print(f"{gd.grad(erf)(1.0):.4f} {gd.hessian(erf)(1.0):.4f}")
    0.4151 -0.8302
    """
    given = vjp if derivative is None else derivative
    rules: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if (derivative is None) == (vjp is None) or not all(rule is None or callable(rule) for rule in rules):
        raise KindError(
            "custom_op needs one rule for each argument: `derivative=` if the function is element-wise, "
            "or else `vjp=`. Pass a function or a list of them: @gd.custom_op(derivative=lambda out, x: ...)."
        )
    kind = _Custom if derivative is None else _CustomElementwise
    decorate = functools.partial(CustomFunction, kind=kind, rules=rules)
    return decorate if function is None else decorate(function)
