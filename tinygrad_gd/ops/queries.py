"""Functions that ask about an array and give no number to differentiate."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.op import as_tensor, holds_tensor
from ..core.table import Function, implements
from .opaque import has_no_gradient
from .shapes import hollow


def _of_shape_and_dtype(function: Function) -> Function:
    def hollowed(x: Any) -> Any:
        return hollow(as_tensor(x)) if holds_tensor(x) else x

    return lambda *args, **kwargs: function(*map(hollowed, args), **kwargs)


for _function in (
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from, np.einsum_path),
    *(np.iscomplexobj, np.isrealobj, np.can_cast, np.common_type),
):
    implements(_function)(_of_shape_and_dtype(_function))

has_no_gradient(np.array_equiv, np.unravel_index, np.ravel_multi_index)
has_no_gradient(np.array2string, np.array_str, np.array_repr)
