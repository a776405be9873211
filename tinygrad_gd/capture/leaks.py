"""Warn when a `gd.Tensor` loses its gradient. With no function to run again, nothing can be redirected."""

from __future__ import annotations

import dis
import itertools
import linecache
import re
import sys
from typing import Any

from ..core.errors import warn
from ..core.graph import Node
from ..core.trace import ON_RELEASE

_OURS = ("tinygrad_gd", "numpy", "pandas")  # the frames to look past

# `float(t)` and `np.asarray(t)` ask for the value. These look as if they would go on recording.
_COMPUTES = re.compile(rb"(c?math\.(?!is)\w+\(|[\w.]+\.dot\(|(np|numpy)\.array\(\[)")


def _is_computing(frame: Any) -> bool:
    """Is the user's code in the middle of an operator, a call into SciPy or one of `_COMPUTES`?"""
    while frame is not None and (package := frame.f_globals.get("__name__", "").partition(".")[0]) in _OURS:
        frame = frame.f_back
    if frame is None or package == "scipy":
        return frame is not None
    code, offset = frame.f_code, frame.f_lasti
    line, _, column, _ = next(itertools.islice(code.co_positions(), offset // 2, None))
    text = linecache.getline(code.co_filename, line or 0).encode()
    return dis.opname[code.co_code[offset]] == "BINARY_OP" or bool(_COMPUTES.match(text, column or 0))


def warn_of_leak(node: Node) -> None:
    if not hasattr(node, "grad") and _is_computing(sys._getframe()):  # after `backward`, it is only reported
        warn(
            "This turns a tensor into plain numbers, so `backward` will miss its gradient. Write np.exp(t) "
            "for math.exp(t), np.stack([a, b]) for np.array([a, b]), and X @ t, with X an array, for a "
            "product. Or use gd.grad, which follows these and SciPy too. For a constant, use `t.value`."
        )


ON_RELEASE.append(warn_of_leak)
