"""Make a long story short. A loop is known by the same expression of the user's making node after node.

`fold` is for text: it keeps a loop's first and last round. `boxes` is for pictures: it rolls a loop up, so
that its body is drawn once, and merges steps further for as long as the picture is too big to read.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..errors import Line
from .entries import Entry, Step
from .story import Story

Item = TypeVar("Item", Entry, Step)


@dataclass
class Fold(Generic[Item]):
    """A stretch of entries, or of steps, that only repeat others."""

    items: list[Item]
    rounds: int  # how often its commonest item occurs
    lines: list[Line]


def _role(item: Entry | Step) -> Hashable:
    """What is the same in each round of a loop."""
    if isinstance(item, Entry):
        return item.role
    return item.entry.role, len(item.entry.inputs) <= 4 and item.position  # a long stack's steps are alike


def fold(items: Sequence[Item], most: int = 40) -> list[Item | Fold[Item]]:
    """A story's entries or steps. If there are more than `most`, the middle rounds of loops become Folds."""
    if len(items) <= most:
        return list(items)
    roles = list(map(_role, items))
    last = {role: k for k, role in enumerate(roles)}
    first = {role: k for k, role in reversed(list(enumerate(roles)))}
    counts = Counter(roles)
    told: list[Item | Fold[Item]] = []

    def repeats(k: int) -> bool:
        return counts[roles[k]] > 3 and first[roles[k]] < k < last[roles[k]]

    for hidden, run in itertools.groupby(range(len(items)), repeats):
        stretch = list(run)
        if hidden and len(stretch) > 2:
            entries = (item.entry if isinstance(item := items[k], Step) else item for k in stretch)
            lines = sorted({entry.line for entry in entries if entry.line})
            rounds = max(Counter(roles[k] for k in stretch if _is_made(items[k])).values(), default=1)
            told.append(Fold([items[k] for k in stretch], rounds, lines))
        else:
            told.extend(items[k] for k in stretch)
    return told


def _is_made(item: Entry | Step) -> bool:
    return isinstance(item, Step) or bool(item.inputs)


@dataclass(eq=False)
class Box:
    """One shape in a picture. It shows the last of its entries, and has that entry's id."""

    entries: list[Entry]

    @property
    def shown(self) -> Entry:
        return self.entries[-1]

    @property
    def id(self) -> str:
        return self.shown.id

    def is_round(self, entry: Entry) -> bool:
        """Is `entry` the one shown, in this or another round of a loop?"""
        return entry.role == self.entries[-1].role

    @functools.cached_property
    def rounds(self) -> int:
        return sum(map(self.is_round, self.entries)) if self.shown.inputs else 1

    @functools.cached_property
    def parts(self) -> int:
        """How many different steps, or different leaves, it holds."""
        steps = {entry.role for entry in self.entries if entry.inputs}
        return len(steps) or len(self.entries)

    @functools.cached_property
    def start(self) -> int:
        """When its first round ends. An edge to a box that starts earlier leads to the next round."""
        return next(filter(self.is_round, self.entries)).index


def boxes(story: Story, most: int = 20) -> dict[Entry, Box]:
    """The box of each entry, with at most about `most` boxes. A bare number has none: its user shows it."""
    entries = [entry for entry in story.entries if entry.kind != "constant" or entry.name or entry.shape]
    crowded = (
        sum(entry.whole or entry.name is not None for entry in entries) > most or len(entries) > 50 * most
    )
    groups: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        if crowded and entry.kind == "constant" and entry.name is None:
            continue
        rolls_up = crowded and entry.path is None and entry.kind != "cost"
        groups.setdefault(entry.role if rolls_up else entry, []).append(entry)
    found = sorted(map(Box, groups.values()), key=lambda box: box.shown.index)
    # What a library function does inside is not what the user typed, so it never has boxes of its own.
    found = _absorb(found, lambda entry: bool(entry.site.callee) and not entry.whole and entry.name is None)
    merges: list[Callable[[list[Box]], list[Box]]] = [
        lambda found: _absorb(found, lambda entry: entry.name is None),
        lambda found: _absorb(found, lambda entry: entry.kind == "constant" or entry.name is None, True),
        lambda found: _merge(found, lambda box: _is_inner(box) and box.shown.line or box),
        lambda found: _merge(found, lambda box: box if _is_inner(box) else _family(box.shown)),
        lambda found: _cut_middle(found, most),
    ]
    for merge in merges:
        if len(found) > most:
            found = merge(found)
    return {entry: box for box in found for entry in box.entries}


def _is_inner(box: Box) -> bool:
    return box.shown.kind == "inner"


def _family(entry: Entry) -> Hashable:
    """All the leaves of one argument are a family."""
    return entry.kind, (entry.path or "").partition("[")[0]


def _merge(found: list[Box], key: Callable[[Box], Hashable]) -> list[Box]:
    groups: dict[Hashable, list[Entry]] = {}
    for box in found:
        groups.setdefault(key(box), []).extend(box.entries)
    merged = [Box(sorted(group, key=lambda entry: entry.index)) for group in groups.values()]
    return sorted(merged, key=lambda box: box.shown.index)


def _absorb(found: list[Box], minor: Callable[[Entry], bool], shared: bool = False) -> list[Box]:
    """Merge each minor box into the box that uses it; into the first of several only if `shared`."""
    box_of = {entry: box for box in found for entry in box.entries}
    users: dict[Box, dict[Box, None]] = {box: {} for box in found}
    for entry, box in box_of.items():
        for source in entry.inputs:
            if (used := box_of.get(source)) and used is not box:
                users[used][box] = None
    home: dict[Box, Box] = {}
    for box in reversed(found):
        homes = list(dict.fromkeys(home[user] for user in users[box] if user in home))
        movable = box.shown.kind in ("inner", "constant") and minor(box.shown)
        home[box] = homes[0] if movable and homes and (shared or len(homes) == 1) else box
    return _merge(found, home.__getitem__)


def _cut_middle(found: list[Box], most: int) -> list[Box]:
    inner = [box for box in found if _is_inner(box)]
    keep = max(most - (len(found) - len(inner)) - 1, 2) // 2
    middle = set(inner[keep:-keep])
    return _merge(found, lambda box: box in middle or box)
