"""What SciPy's functions mean on tensors. A family loads once the user has imported that part of SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..opaque import unknown
from ..routing import ADAPTERS, ON_DEMAND, lookup

for _family in "special linalg stats integrate optimize signal interpolate spatial fft ndimage".split():  # noqa: SIM905
    ON_DEMAND[f"scipy.{_family}"] = f"{__name__}.{_family}"
ON_DEMAND["scipy.sparse"] = f"{__name__}.assembly"
ON_DEMAND["scipy.signal.windows"] = f"{__name__}.smoothers"
ON_DEMAND["scipy.spatial.transform"] = f"{__name__}.rotations"


def _adapt(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An argument is one of SciPy's objects: a sparse matrix, or the `self` of a method."""
    if any(type(arg).__module__.startswith("scipy.sparse") for arg in args):
        from .sparse import operate

        return operate(function, args, kwargs)
    ours = lookup(function)
    return unknown(function, args, kwargs) if ours is None else ours(*args, **kwargs)


ADAPTERS["scipy"] = _adapt
