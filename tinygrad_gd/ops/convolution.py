"""The convolution and correlation of two vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Node, Value
from ..core.op import Op, as_tensor
from ..core.table import implements
from ..errors import InputError
from .zeroing import ONLY


def _convolve(a: Value, v: Value, start: int, stop: int) -> Value:
    """Entries `start` to `stop` of the full convolution."""
    if (start + 1, stop) == tuple(sorted((len(a), len(v)))):
        return np.convolve(a, v, "valid")
    if 8 * (stop - start) < min(len(a), len(v)):  # a filter's gradient: few entries of two long signals
        flipped, shifts = v[::-1].copy(), range(start + 1 - len(v), stop + 1 - len(v))
        return np.array([a[max(k, 0) : k + len(v)] @ flipped[max(-k, 0) : len(a) - k] for k in shifts])
    return np.convolve(a, v)[start:stop]


class _Convolve(Op):
    """The gradient of each input is the upstream gradient, convolved with the other input reversed."""

    def pull(
        self, i: int, node: Node, upstream: Value, mask: Value, out: Value, inputs: Sequence[Value]
    ) -> Any:
        def back(values: Value, other: Value) -> Value:
            start = len(other) - 1 - node.settings["start"]
            length = len(inputs[0]) + len(inputs[1]) - len(other)
            return CONVOLVE(values, other[::-1], start=start, stop=start + length)

        own, other = inputs[i], inputs[1 - i].conj()
        if mask is None:
            return back(upstream, other), None
        # An entry is reached if it has a part in an entry of the result that is.
        reached, needed = (back(mask.astype(float), np.ones(len(x))) > 0 for x in (other, own))
        return ONLY(back(upstream, ONLY(other, needed)), reached), reached


CONVOLVE: Op = _Convolve(
    "convolve",
    _convolve,
    infer=lambda a, v, start, stop: ((stop - start,), np.promote_types(a.dtype, v.dtype)),
    formula="np.convolve({0}, {1})[{start}:{stop}]",
)


@implements(np.convolve)
def convolve(a: Value, v: Value, mode: str = "full") -> Value:
    a, v = np.atleast_1d(as_tensor(a), as_tensor(v))
    short, long = sorted((a.size, v.size))
    spans = {
        "full": (0, long + short - 1),
        "same": ((short - 1) // 2, long),
        "valid": (short - 1, long - short + 1),
    }
    if mode not in spans or a.ndim + v.ndim > 2 or not short:
        raise InputError(
            f"Can't convolve shapes {a.shape} and {v.shape} with {mode=}. "
            "Give two vectors, and 'full', 'same' or 'valid'."
        )
    start, length = spans[mode]
    return CONVOLVE(a, v, start=start, stop=start + length)


@implements(np.correlate)
def correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    a, v = np.atleast_1d(as_tensor(a), as_tensor(v).conj())
    return convolve(a, v[::-1], mode) if a.size >= v.size else convolve(v, a[::-1], mode)[::-1]
