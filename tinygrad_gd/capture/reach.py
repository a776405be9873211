"""What a function can reach besides its arguments: whether that has changed, and whether it can."""

from __future__ import annotations

import functools
import operator
import random
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.tensor import Tensor
from .draws import EVENTS, next_serial
from .fingerprints import SMALL_BYTES, arrays_of, fingerprint, is_buffer, state_of
from .ownership import is_table
from .shadows import owner_of
from .survey import MISSING, SCALARS, Survey
from .writes import Writes


class Watch(NamedTuple):
    label: str
    test: str  # an expression that is true while nothing has changed
    now: str  # one for the present value, and
    before: Any  # what that was


class Snapshot:
    """The state of all that `roots` (a function, and any other objects) can reach, as it is now."""

    def __init__(self, *roots: Any) -> None:
        survey = Survey(*roots)
        self._names: dict[str, Any] = {"MISSING": MISSING, "fingerprint": fingerprint, "is_": operator.is_}
        self._watches: list[Watch] = []
        for label, read, holder, key, value in survey.links:
            test = read + " is {old}"
            if type(value) in SCALARS:
                test = f"({test} or type({read}) is type({{old}}) and {read} == {{old}})"
            self._watch(label, test, read, holder=holder, key=key, old=value)
        for label, x in survey.contents:
            (self._watch_array if is_buffer(x) or is_table(x) else self._watch_container)(label, x)
        # One flat expression: `jit` asks at every call.
        self._same = self._function(" and ".join(watch.test for watch in self._watches) or "True")

        generators = [*survey.generators, ("np.random", np.random), ("random", random)]
        self._states = [(label, generator, state_of(generator)) for label, generator in generators]
        self._serial, self.has_iterators = next_serial(), survey.hidden_state
        self.has_caches = survey.has_caches
        self._mentions, self._reads_any = survey.mentions, survey.reads_any_attribute

    def _watch(self, label: str, test: str, now: str = "None", **objects: Any) -> None:
        """The objects are passed by name, so none of the user's text gets into the expression."""
        names = {role: f"{role}{len(self._watches)}" for role in objects}
        self._names.update({names[role]: x for role, x in objects.items()})
        self._watches.append(Watch(label, test.format(**names), now.format(**names), objects["old"]))

    def _watch_array(self, label: str, x: Any) -> None:
        has_objects = isinstance(x, np.ndarray) and x.dtype.hasobject
        if type(x) is np.ndarray and x.nbytes <= SMALL_BYTES and not has_objects:
            test = "{x}.tobytes() == {old} and {x}.shape == {shape}"
            self._watch(label, test, x=x, old=x.tobytes(), shape=x.shape)
        else:
            alive = x.copy() if has_objects else None  # its bytes are their addresses
            self._watch(label, "fingerprint({x}) == {old}", x=x, old=fingerprint(x), alive=alive)

    def _watch_container(self, label: str, x: Any) -> None:
        items, old = "{x}", list(x)
        if hasattr(x, "items"):
            self._watch(label, "list({x}) == {old}", x=x, old=old)
            items, old = "{x}.values()", list(x.values())
        listed = items if type(x) is list else f"list({items})"
        if SCALARS.issuperset(map(type, old)):
            self._watch(label, listed + " == {old}", listed, x=x, old=old)
        else:
            test = "len({x}) == len({old}) and all(map(is_, " + items + ", {old}))"
            self._watch(label, test, listed, x=x, old=old)

    def _function(self, expression: str) -> Any:
        return eval(_compiled(expression), self._names)

    def _evaluate(self, expression: str) -> Any:
        try:
            return self._function(expression)()
        except ValueError:
            return False

    def _failing(self) -> list[Watch]:
        try:
            if self._same():
                return []
        except ValueError:  # a cell was emptied, or a number in a list became an array
            pass
        return [watch for watch in self._watches if not self._evaluate(watch.test)]

    def changed(self) -> str | None:
        """The name of something that has been rebound or edited since, or None."""
        failing = self._failing()
        return failing[0].label if failing else None

    def untouched(self) -> bool:
        """Is it certain that nothing has been changed, drawn or advanced since?"""
        return not (self.has_iterators or self.changed() or self.drew_random())

    def only_logged(self) -> bool:
        """After a call: is all that it changed either never read back, or worked out afresh each time?

        A count of calls or a history can't alter the next call. A count that sets a weight can.
        """
        logs = {name for seen in self._mentions for name in seen.logs | seen.assigned}
        logs -= logs if self._reads_any else {name for seen in self._mentions for name in seen.used}
        return all(
            _last_name(watch.label) in logs or _is_remade(watch.before, self._evaluate(watch.now))
            for watch in self._failing()
        )

    def drew_random(self) -> str | None:
        """The name of a random generator that has been used since, or None."""
        events = [event[1:] for event in list(EVENTS) if event[0] > self._serial]
        for label, generator, state in self._states:
            # Draws after the function's own seed are the same at every call, so only earlier ones count.
            seeded_from = [before for seeded, before in events if seeded is generator]
            if state is None or (seeded_from[0] if seeded_from else state_of(generator)) != state:
                return label
        unseeded = next((seen.unseeded for seen in self._mentions if seen.unseeded), None)
        return unseeded or ("a generator with no seed" if (None, None) in events else None)


def _last_name(label: str) -> str:
    """`log` for `self.log['cost']`."""
    return re.sub(r"\[[^]]*\]", "", label).rpartition(".")[2]


def _is_remade(old: Any, new: Any) -> bool:
    """Is `new` equal to `old`, but for tensors? One that a call reads from an earlier call is refused."""
    kind = type(old)
    if old is new or kind is not type(new):
        return old is new
    if kind is dict:
        return _is_remade(list(old.items()), list(new.items()))
    if kind in (list, tuple):
        return len(old) == len(new) and all(map(_is_remade, old, new))
    if kind is np.ndarray or kind in SCALARS:
        return np.array_equal(old, new)
    return issubclass(kind, Tensor) and old.node.trace is not None


@functools.lru_cache(256)
def _compiled(expression: str) -> Any:
    return compile(f"lambda: {expression}", "<snapshot>", "eval")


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
            safe = Writes.EDITS not in survey.writes and Writes.FILLS | Writes.KEEPS not in survey.writes
            found = [owner_of(part) for _, x in survey.contents for part in arrays_of(x)] if safe else []
            owners = {id(owner): owner for owner in found}
        return id(owner_of(array)) in owners

    return borrow
