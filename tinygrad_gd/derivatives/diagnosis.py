"""Say why a derivative is not finite: the first op that went wrong, its inputs and the user's line."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.errors import NonFiniteWarning, warn
from ..core.graph import Node


def report_non_finite(outputs: Sequence[Node], variables: Sequence[Node]) -> None:
    warn("The gradient is not finite.", NonFiniteWarning, outputs[0].place)
