"""What the steps call each value. One that has no name and is too long to repeat becomes v1, v2, …."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from ..viz.entries import Entry
from ..viz.story import Story
from ..viz.summaries import written

LONGEST = 28  # characters


class Labels:
    """For the entries that are `shown`, and their inputs. `names` has the user's and ours."""

    def __init__(self, story: Story, shown: Iterable[Entry]) -> None:
        taken = {entry.name for entry in story.entries}
        fresh = (name for k in itertools.count(1) if (name := f"v{k}") not in taken)
        self.names: dict[Entry, str] = {}
        self._own: dict[Entry, str] = {}  # the labels that differ from the entry's, which is cut short
        mentioned = {part for entry in shown for part in (entry, *entry.inputs[:8])}
        for entry in sorted(mentioned, key=lambda entry: entry.index):
            if entry.name is not None:
                self.names[entry] = entry.name
                continue
            if not self._own.keys().isdisjoint(entry.inputs):
                self._own[entry] = self.formula(entry)
            if len(self[entry]) > LONGEST or "…" in self[entry]:
                self.names[entry] = self._own[entry] = next(fresh)

    def __getitem__(self, entry: Entry) -> str:
        return self._own.get(entry) or entry.label

    def formula(self, entry: Entry) -> str:
        """Its own op, on the labels of its inputs."""
        return written(entry.node, [self[source] for source in entry.inputs[:8]])

    def is_compound(self, entry: Entry) -> bool:
        """Is its label more than one name, number, call or subscript?"""
        depth = 0
        for character in self[entry]:
            depth += (character in "([") - (character in ")]")
            if not depth and character in " -~":
                return True
        return False

    def partial(self, of: Entry, by: Entry) -> str:
        return "/".join(f"∂({self[e]})" if self.is_compound(e) else f"∂{self[e]}" for e in (of, by))
