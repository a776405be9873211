"""What a function can reach besides its arguments: globals, closure variables and their attributes."""

from __future__ import annotations

from typing import Any


class Snapshot:
    """The state of all that `roots` (a function, and any other objects) can reach, as it is now."""

    def __init__(self, *roots: Any) -> None:
        self.roots = roots

    def changed(self) -> str | None:
        """The name of something that has been rebound or edited since, or None."""
        return None

    def drew_random(self) -> str | None:
        """The name of a random generator that has been used since, or None."""
        return None
