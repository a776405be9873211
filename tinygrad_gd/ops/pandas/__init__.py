"""Series and DataFrames in a cost. Labels align and reductions skip NaN, as in pandas, or it is an error.

pandas itself decides where entries go: we run it on a table of positions, and take the tensor's entries from
those. The modules here import pandas, so they load only once the user's code has brought it.
"""

from collections.abc import Sequence
from typing import Any

from ..routing import ADAPTERS


def _adapter(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    from .functions import call_numpy

    return call_numpy(function, args, kwargs)


ADAPTERS["pandas"] = _adapter
