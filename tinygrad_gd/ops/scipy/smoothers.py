"""More of `scipy.signal`: frequency responses, and filters that are linear in the signal."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy import signal

from ...core.graph import Value
from ...core.op import holds_tensor
from ...errors import LimitError
from .calls import inexact, stands_for, unsupported
from .signal import lfilter

MOST_SAMPLES = 5000


def _as_matrix(function: Any, name: str) -> None:
    """`function` is linear in its argument `name`, so what it makes of the identity is its matrix."""

    @stands_for(function)
    def apply(*args: Any, **kwargs: Any) -> Value:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        x, axis = inexact(given.pop(name)), given.pop("axis", 0 if function is signal.resample else -1)
        if holds_tensor(list(given.values())) or given.get("cval") or given.get("t") is not None:
            raise unsupported(
                f"{function.__name__} as called", "Only the signal may depend on the parameters."
            )
        if x.shape[axis] > MOST_SAMPLES:
            raise LimitError(f"{function.__name__} is limited to {MOST_SAMPLES} samples. Use signal.lfilter.")
        matrix = function(**{name: np.eye(x.shape[axis]), "axis": -1}, **given)
        return np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)


for _function in (signal.filtfilt, signal.sosfiltfilt, signal.savgol_filter, signal.hilbert, signal.resample):
    _as_matrix(_function, "x")
_as_matrix(signal.detrend, "data")


@stands_for(signal.sosfilt)
def sosfilt(sos: Any, x: Any, axis: int = -1) -> Value:
    for section in np.atleast_2d(inexact(sos)):
        x = lfilter(section[:3], section[3:], x, axis)
    return x


@stands_for(signal.freqz)
def freqz(b: Any, a: Any = 1, worN: Any = 512, whole: bool = False, **how: Any) -> tuple[Value, Value]:
    w, delay = signal.freqz([0, 1], 1, worN, whole, **how)
    top, bottom = (np.polyval(np.atleast_1d(inexact(side))[::-1], delay) for side in (b, a))
    return w, top / bottom
