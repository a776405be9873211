"""The methods and keywords of ufuncs: `np.add.reduce`, `np.multiply.outer`, `out=` and the like."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.dispatch import dispatch, implements
from ..core.errors import UnsupportedError
from ..core.tensor import Tensor


@implements(np.ufunc)
def call(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    (out,) = kwargs.pop("out", (None,))
    if method != "__call__" or kwargs:
        raise UnsupportedError(
            f"np.{ufunc.__name__} can't be differentiated with {method} or {list(kwargs)}."
        )
    result = dispatch(ufunc, args, {})
    if out is None:
        return result
    out[...] = result if isinstance(out, Tensor) else np.asarray(result)
    return out
