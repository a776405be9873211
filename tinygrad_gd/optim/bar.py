"""The progress bar. Unless asked for, it appears only on long runs that someone can see."""

from __future__ import annotations

import sys
from typing import Any

from .course import Course

LONG = 500_000  # in the units of `Survey.effort`


class Bar:
    def __init__(self, wanted: bool | None, total: int | None) -> None:
        self.wanted, self.total, self.effort = wanted, total, 0.0
        self.shown: Any = None

    def move(self, course: Course, effort: float) -> None:
        self.effort += effort
        if self.wanted is None and self.effort > LONG:
            self.wanted = sys.stderr.isatty() or "ipykernel" in sys.modules
        if not self.wanted:
            return
        if self.shown is None:
            from tqdm.auto import tqdm

            self.shown = tqdm(total=self.total, initial=course.at.step, unit=" steps", leave=False)
        if course.recorder.costs:
            self.shown.set_postfix_str(f"cost {course.recorder.costs[-1]:.6g}", refresh=False)
        self.shown.update(course.at.step - self.shown.n)

    def close(self) -> None:
        if self.shown is not None:
            self.shown.close()
