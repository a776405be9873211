"""What a function can reach besides its arguments: whether that has changed, and whether it can."""

from __future__ import annotations

import functools
import operator
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .draws import EVENTS, next_serial
from .fingerprints import SMALL_BYTES, arrays_of, fingerprint, state_of
from .habits import reads
from .shadows import owner_of
from .survey import MISSING, SCALARS, Survey


class Snapshot:
    """The state of all that `roots` (a function, and any other objects) can reach, as it is now."""

    def __init__(self, *roots: Any) -> None:
        survey = Survey(*roots)
        self._names: dict[str, Any] = {"MISSING": MISSING, "fingerprint": fingerprint, "is_": operator.is_}
        self._tests: list[tuple[str, str]] = []
        for label, read, holder, key, value in survey.links:
            test = f"{read} is {{value}}"
            if type(value) in SCALARS:
                test = f"({test} or type({read}) is type({{value}}) and {read} == {{value}})"
            self._watch(label, test, holder=holder, key=key, value=value)
        for label, x in survey.contents:
            self._watch_contents(label, x)
        # One flat expression: `jit` asks at every call.
        self._same = eval(_compiled(" and ".join(test for _, test in self._tests) or "True"), self._names)

        generators = [*survey.generators, ("np.random", np.random), ("random", random)]
        self._states = [(label, generator, state_of(generator)) for label, generator in generators]
        self._unseeded = next(filter(None, (reads(code).unseeded for code in survey.codes)), None)
        self._serial, self.has_iterators = next_serial(), survey.iterators

    def _watch(self, label: str, test: str, **objects: Any) -> None:
        """The objects are passed by name, so none of the user's text gets into the expression."""
        names = {role: f"{role}{len(self._tests)}" for role in objects}
        self._names.update({names[role]: x for role, x in objects.items()})
        self._tests.append((label, test.format(**names)))

    def _watch_contents(self, label: str, x: Any) -> None:
        if type(x) is np.ndarray and x.nbytes <= SMALL_BYTES and not x.dtype.hasobject:
            test = "{x}.tobytes() == {old} and {x}.shape == {shape}"
            self._watch(label, test, x=x, old=x.tobytes(), shape=x.shape)
        elif isinstance(x, np.ndarray) or hasattr(type(x), "iloc") or type(x).__name__.endswith("array"):
            alive = x.copy() if isinstance(x, np.ndarray) and x.dtype.hasobject else None
            self._watch(label, "fingerprint({x}) == {old}", x=x, old=fingerprint(x), alive=alive)
        else:
            if hasattr(x, "items"):
                self._watch(label, "list({x}) == {old}", x=x, old=list(x))
            items, old = ("{x}.values()", list(x.values())) if hasattr(x, "items") else ("{x}", list(x))
            if SCALARS.issuperset(map(type, old)):
                self._watch(
                    label, ("{x}" if type(x) is list else f"list({items})") + " == {old}", x=x, old=old
                )
            else:
                self._watch(
                    label, f"len({{x}}) == len({{old}}) and all(map(is_, {items}, {{old}}))", x=x, old=old
                )

    def changed(self) -> str | None:
        """The name of something that has been rebound or edited since, or None."""
        try:
            if self._same():
                return None
        except ValueError:  # a cell was emptied, or a number in a list became an array
            pass
        return next((label for label, test in self._tests if not self._holds(test)), None)

    def untouched(self) -> bool:
        """Is it certain that nothing has been changed, drawn or advanced since?"""
        return not (self.has_iterators or self.changed() or self.drew_random())

    def _holds(self, test: str) -> bool:
        try:
            return bool(eval(_compiled(test), self._names)())
        except ValueError:
            return False

    def drew_random(self) -> str | None:
        """The name of a random generator that has been used since, or None."""
        events = [event[1:] for event in list(EVENTS) if event[0] > self._serial]
        for label, generator, state in self._states:
            # Draws after the function's own seed are the same at every call, so only earlier ones count.
            seeded_from = [before for seeded, before in events if seeded is generator]
            if state is None or (seeded_from[0] if seeded_from else state_of(generator)) != state:
                return label
        return self._unseeded or ("a generator with no seed" if (None, None) in events else None)


@functools.lru_cache(256)
def _compiled(test: str) -> Any:
    return compile(f"lambda: {test}", "<snapshot>", "eval")


def borrower(function: Any, args: Sequence[Any]) -> Callable[[Any], bool]:
    """For `Trace.borrow`: says of a large array that it can't change while `function(*args)` runs."""
    owners: dict[int, Any] | None = None
    copied = 0

    def borrow(array: Any) -> bool:
        nonlocal owners, copied
        if owners is None:
            copied += array.nbytes
            if copied <= SMALL_BYTES:
                return False  # copying this much is quicker than looking
            survey = Survey(function, *args)
            # What is reachable now was there before the call, unless the call stores arrays that it makes.
            safe = "edits" not in survey.writes and not survey.writes >= {"fills", "keeps"}
            found = [owner_of(part) for _, x in survey.contents for part in arrays_of(x)] if safe else []
            owners = {id(owner): owner for owner in found}
        return id(owner_of(array)) in owners

    return borrow
