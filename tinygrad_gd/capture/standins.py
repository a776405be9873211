"""What Python's own functions mean on tensors: `math`, `cmath`, `float`, type tests and so on.

They can't be overridden by a type, so only redirected code reaches these versions.
"""

from __future__ import annotations

import cmath
import functools
import math
import operator
import statistics
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.graph import Value, evaluate
from ..core.op import as_tensor, holds_tensor
from ..core.table import Function
from ..core.tensor import Tensor
from ..core.trace import assume, current
from ..errors import LIBRARIES, KindError, UnsupportedError
from ..ops.cells import is_scalar
from ..ops.exits import in_trace
from ..ops.opaque import record_call
from ..ops.routing import dispatch
from ..ops.shapes import hollow
from .floats import as_python, noted
from .ownership import is_labelled

STANDINS: dict[Any, Function] = {}


def scalar(x: Value, kind: type = float) -> Value:
    """`float(x)` or `complex(x)`, still in the graph."""
    if not isinstance(x, Tensor):
        return kind(x)
    if x.size != 1 or (kind is float and x.dtype.kind == "c"):
        raise KindError(
            f"One {kind.__name__} is needed here, but this is {x.dtype} of shape {x.shape}. "
            "Use NumPy's function of the same name, or pick one entry."
        )
    x = x if is_scalar(x) else x.reshape(())[()]  # no view, which `+=` would write through
    if x.dtype == kind:
        return x
    return as_python(x.astype(kind)) if x.dtype.kind == "f" and kind is float else x.astype(kind)


def item(x: Tensor, *index: Any) -> Value:
    if len(index) == 1 and type(index[0]) is tuple:
        index = index[0]
    if index:
        x = x.reshape(-1)[index[0]] if len(index) == 1 else x[index]
    return scalar(x, complex if x.dtype.kind == "c" else float) if x.dtype.kind in "fc" else x.value.item()


def tolist(x: Tensor) -> Any:
    if x.dtype.kind not in "fc":
        return x.value.tolist()
    return [tolist(row) for row in x] if x.shape else item(x)


def _checked(theirs: Function, ours: Function, kind: type = float) -> Function:
    """`math.log(-1)` raises where `np.log(-1)` gives NaN, and a cost may count on catching that."""

    def standin(*args: Value) -> Value:
        numbers = [scalar(arg, kind) for arg in args]
        result = as_tensor(ours(*numbers))
        value, trace = result.node.value, current.get()
        finite = value is not None and cmath.isfinite(value)
        reruns = trace is not None and trace.root.guards is not None
        if (reruns and _may_catch()) or (value is not None and not finite):
            finite = bool(np.isfinite(result))
            if not finite:
                theirs(*[assume(x.node) if isinstance(x, Tensor) else x for x in numbers])
        return as_python(result) if noted.get() else result

    return standin


def _may_catch() -> bool:
    """Does any of the user's functions between here and the start of the call have a `try`?"""
    frame: Any = sys._getframe(2)
    while frame is not None and frame.f_code.co_name != "run_redirected":
        if frame.f_code.co_exceptiontable and not frame.f_code.co_filename.startswith(LIBRARIES):
            return True
        frame = frame.f_back
    return False


def _special(name: str) -> Function:
    def standin(x: Value) -> Value:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return standin


def _test(ufunc: Function) -> Function:
    return lambda x: bool(ufunc(x))


def _log(x: Value, base: Value = None) -> Value:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _summary(theirs: Function, ours: Function) -> Function:
    def standin(data: Any, *args: Any, **kwargs: Any) -> Value:
        data = data if type(data) is Tensor else list(data)
        if holds_tensor(data) and not (args or kwargs):
            return ours(as_tensor(data))
        return theirs(data, *args, **kwargs)

    return standin


def _norm(items: Iterable[Value]) -> Value:
    first, *rest = [*items] or [0.0]
    return np.linalg.norm(np.stack([first, *rest])) if len(rest) > 1 else np.hypot(first, sum(rest))


def _isclose(a: Value, b: Value, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return bool(a == b or abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol) < np.inf)


def _round(number: Value, ndigits: int | None = None) -> Value:
    return int(np.rint(number)) if ndigits is None else dispatch(np.round, (number, ndigits), {})


def _frexp(x: Value) -> tuple[Value, int]:
    exponent = int(record_call(np.frexp, (x,), {})[1])
    return x * 2.0 ** -(exponent // 2) * 2.0 ** (exponent // 2 - exponent), exponent  # 2**1074 overflows


def _extreme(builtin: Function, reduce: Function) -> Function:
    """`max(a, b)` as one op: it needs no guard, and a tie shares the gradient as it does in np.max."""

    def standin(*args: Any, **kwargs: Any) -> Any:
        items = args[0] if len(args) == 1 else args
        if not isinstance(items, Tensor) or items.ndim != 1:
            items = list(map(settled, items))
            if not holds_tensor(items) or not all(map(_is_real, items)):
                return builtin(items, **kwargs)
        if kwargs.get("key") or not len(items):
            return builtin(items, **kwargs)
        # The built-in keeps a NaN that comes first, and passes over any other.
        if isinstance(items, Tensor):
            return builtin(items) if np.isnan(items).any() else reduce.reduce(items)  # type: ignore[attr-defined]
        return functools.reduce(lambda best, x: reduce(best, _unless_nan(x, best)), items)

    return standin


def _unless_nan(x: Value, other: Value) -> Value:
    if not isinstance(x, Tensor):
        return x if x == x else other
    trace = current.get()
    if trace is not None and trace.root.guards is not None:
        return np.where(x == x, x, other)
    return other if np.isnan(evaluate(x.node)) else x


def _is_real(x: Any) -> bool:
    return isinstance(x, Tensor | float | int | np.floating | np.integer) and not np.shape(x)


def plain_counterpart(x: Any) -> Any:
    """An object of the type that `x` would have without us."""
    if is_labelled(x):
        return x.stand_in()
    if not isinstance(x, Tensor) or not in_trace(x):
        return x
    return hollow(x) if x.shape else x.dtype.type(0)


def settled(x: Any) -> Any:
    """`x`, or its value if it was kept from an earlier call: comparing with the best so far loses nothing.

    A graph that will run again is left to refuse it, since the next call would have kept another.
    """
    if type(x) is Tensor and x.node.trace is not None and not in_trace(x):
        trace = current.get()
        if trace is not None and trace.root.guards is None:
            return evaluate(x.node)
    return x


class ErrorState(np.errstate):
    """Inside `np.errstate(all="raise")` nothing may be left for later, or for native code, to compute."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.trace = current.get() if "raise" in options.values() else None

    def __enter__(self) -> None:
        if self.trace is not None:
            root = self.trace.root
            if root.guards is not None:
                raise root.refuse(
                    UnsupportedError("Compiled code can't raise NumPy's floating-point errors.")
                )
            self.was_eager, root.eager = root.eager, True
        super().__enter__()

    def __exit__(self, *error: Any) -> None:
        if self.trace is not None:
            self.trace.root.eager = self.was_eager
        super().__exit__(*error)


def _isinstance(x: Any, kinds: Any) -> bool:
    asks_for_ours = Tensor in (kinds if type(kinds) is tuple else (kinds,))
    return isinstance(plain_counterpart(x), kinds) or (asks_for_ours and isinstance(x, Tensor))


_SAME = "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh exp sqrt log10"
_REAL = "atan2 exp2 expm1 log2 log1p cbrt fabs pow fmod copysign degrees radians"
for _module, _kind, _names in ((math, float, f"{_SAME} {_REAL}"), (cmath, complex, _SAME)):
    for _name, _ours in {**{name: getattr(np, name) for name in _names.split()}, "log": _log}.items():
        STANDINS[getattr(_module, _name)] = _checked(getattr(_module, _name), _ours, _kind)
    for _name in ("isnan", "isinf", "isfinite"):
        STANDINS[getattr(_module, _name)] = _test(getattr(np, _name))
for _name, _scipy_name in {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}.items():
    STANDINS[getattr(math, _name)] = _checked(getattr(math, _name), _special(_scipy_name))

STANDINS |= {
    math.floor: lambda x: int(np.floor(x)),
    math.ceil: lambda x: int(np.ceil(x)),
    math.trunc: int,
    math.modf: lambda x: (x - np.trunc(x), np.trunc(x)),
    math.remainder: lambda x, y: x - y * np.rint(x / y),
    math.frexp: _frexp,
    math.ldexp: lambda x, i: x * 2.0**i,
    math.hypot: lambda *sides: _norm(sides),
    math.dist: lambda p, q: _norm(a - b for a, b in zip(p, q, strict=True)),
    math.isclose: _isclose,
    cmath.phase: np.angle,
    cmath.polar: lambda z: (abs(z), np.angle(z)),
    cmath.rect: lambda r, phi: r * np.exp(1j * phi),
    float: scalar,
    complex: lambda real=0.0, imag=0.0: scalar(real, complex) + 1j * imag,
    round: _round,
    divmod: lambda a, b: (a // b, a % b),
    type: lambda x, *rest: type(x, *rest) if rest else type(plain_counterpart(x)),
    isinstance: _isinstance,
    hasattr: lambda x, name: hasattr(plain_counterpart(x), name),
    np.isscalar: lambda x: np.isscalar(plain_counterpart(x)),
    np.iterable: lambda x: np.iterable(plain_counterpart(x)),
}

_SUMMARIES: dict[Any, Function] = {
    math.fsum: np.sum,
    statistics.mean: np.mean,
    statistics.fmean: np.mean,
    statistics.median: np.median,
    statistics.pvariance: np.var,
    statistics.pstdev: np.std,
    statistics.variance: functools.partial(np.var, ddof=1),
    statistics.stdev: functools.partial(np.std, ddof=1),
}

# These take an iterable, whose items can't be seen beforehand. They give the plain result on plain numbers.
CONSUMERS: dict[Any, Function] = {
    max: _extreme(max, np.maximum),
    min: _extreme(min, np.minimum),
    math.prod: lambda items, start=1: functools.reduce(operator.mul, items, start),
    **{theirs: _summary(theirs, ours) for theirs, ours in _SUMMARIES.items()},
}
