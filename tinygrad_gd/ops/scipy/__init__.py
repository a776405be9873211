"""What SciPy's functions mean on tensors. A family loads only once the user has imported that part of SciPy."""

from __future__ import annotations

from ...core.dispatch import ON_DEMAND

for _family in ("special", "linalg", "stats"):
    ON_DEMAND[f"scipy.{_family}"] = f"{__name__}.{_family}"
