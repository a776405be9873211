"""Text made from a tensor. It may be shown, but a number that is read back from it has lost its gradient.

`float(f"{t:.3f}")` is refused by the text itself. Text that has been joined, or written to a file for another
program, can't be followed. So after any is made, other than in a call to print or log, parsing is refused.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any

from ..core.graph import Node, evaluate
from ..core.table import Function, implements
from ..core.tensor import Tensor
from ..core.trace import Trace, current
from ..errors import Error, EscapeError
from .mentions import words

_CONVERTERS = words(
    "float complex float64 float32 Decimal Fraction array asarray"
)  # these may be given numbers too
_READERS = words("loadtxt genfromtxt fromstring read_csv read_table load loads literal_eval sympify")
EVALUATORS = words("eval exec query")  # these look at their caller's frame, so can't be wrapped
PARSERS = _CONVERTERS | _READERS | EVALUATORS

_AT_LARGE: weakref.WeakSet[Trace] = weakref.WeakSet()  # the calls in which such text may be anywhere


class Text(str):
    root: Trace

    def __float__(self) -> float:
        if self.root.open:
            raise _refusal(self.root)
        return float(_plain(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (_plain(self),)


def _plain(text: str) -> str:
    return str.__str__(text)


def _refusal(root: Trace) -> Error:
    return root.refuse(
        EscapeError(
            "This reads numbers from text, after a value that depends on the parameters was written as text, "
            "so its gradient would be lost. Pass the value itself, or round(t, 3). Give another program its "
            "derivative with gd.custom_op. If the text is unrelated, read it before the other is written."
        )
    )


@implements("text")
def written(node: Node, text: str) -> str:
    """`text`, which shows the value of `node`."""
    trace = node.trace
    if trace is None or not trace.root.open or not (trace.differentiating or trace.root.guards is not None):
        return text
    _AT_LARGE.add(trace.root)
    marked = Text(text)
    marked.root = trace.root
    return marked


def write(function: Function, *args: Any, **kwargs: Any) -> Any:
    """Call a function that makes text of plain numbers, such as `json.dumps` or the operator `%`."""
    nodes: list[Node] = []

    def plain(nest: Any) -> Any:
        if type(nest) in (list, tuple):
            return type(nest)(map(plain, nest))
        if type(nest) is dict:
            return {key: plain(value) for key, value in nest.items()}
        if isinstance(nest, Tensor):
            nodes.append(nest.node)
            return evaluate(nest.node)
        return nest

    result = function(*plain(args), **kwargs)
    for node in nodes if isinstance(result, str) else ():
        result = written(node, result)
    return result


def showing(function: Function) -> Function:
    """`print` or a logger, before its arguments are worked out. The text made for them goes no further."""
    trace = current.get()
    if trace is None or trace.root in _AT_LARGE:
        return function

    def show(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if kwargs.get("file") in (None, sys.stdout, sys.stderr):
            _AT_LARGE.discard(trace.root)
        return result

    return show


def parsing(source: Any, parser: str) -> Any:
    """`source`, about to be given to one of `PARSERS`."""
    trace = current.get()
    if trace is not None and trace.root in _AT_LARGE and (parser in _READERS or _has_digits(source)):
        raise _refusal(trace.root)
    return source


def _has_digits(x: Any) -> bool:
    """float("inf") is harmless."""
    if isinstance(x, list | tuple):
        return any(map(_has_digits, x))
    return isinstance(x, str | bytes) and any(x[k : k + 1].isdigit() for k in range(len(x)))
