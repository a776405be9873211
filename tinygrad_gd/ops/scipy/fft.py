"""`scipy.fft`, whose transforms are NumPy's."""

from __future__ import annotations

import numpy as np
from scipy import fft

from ...core.table import Function
from .calls import inexact, stands_for


def _as_numpy(name: str) -> Function:
    def transform(
        x: object, *args: object, workers: object = None, overwrite_x: bool = False, **how: object
    ) -> object:
        return getattr(np.fft, name)(inexact(x), *args[:3], **how)

    return transform


for _name in [f"{way}{kind}fft{axes}" for way in ("", "i") for kind in ("", "r") for axes in ("", "2", "n")]:
    stands_for(getattr(fft, _name))(_as_numpy(_name))
for _name in ("fftshift", "ifftshift"):
    if getattr(fft, _name) is not getattr(np.fft, _name):
        stands_for(getattr(fft, _name))(_as_numpy(_name))
