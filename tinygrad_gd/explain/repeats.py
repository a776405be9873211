"""Write many lines that differ only in their indices as one loop. It works on text, in any notation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MARK = re.compile("\0(-?\\d+)\1")
LONGEST = 300  # lines in the body of a loop
FEWEST = 3  # rounds


def mark(index: int) -> str:
    """An index that a loop may come to count."""
    return f"\0{index}\1"


def unmarked(text: str) -> str:
    return _MARK.sub(r"\1", text)


def pattern(text: str) -> str:
    return _MARK.sub("\0", text)


class Run(NamedTuple):
    """`lines`, for each value of the counter in `rounds`; or just once, if that is None."""

    lines: list[str]
    rounds: range | None


def runs(lines: Sequence[str], counter: str, longest: int = LONGEST) -> Iterator[Run]:
    numbered: dict[str, int] = {}
    patterns = [numbered.setdefault(pattern(line), len(numbered)) for line in lines]
    indices = [[*map(int, _MARK.findall(line))] for line in lines]

    def rounds(start: int, period: int) -> int:
        end = start + period
        while end < len(lines) and patterns[end] == patterns[end - period]:
            if end >= start + 2 * period:
                three = zip(indices[end], indices[end - period], indices[end - 2 * period])
                if any(c - b != b - a for c, b, a in three):
                    break
            end += 1
        return (end - start) // period

    start = 0
    while start < len(lines):
        count, period = 1, 1
        for p in range(1, min(longest, (len(lines) - start) // FEWEST) + 1):
            if 1.5 * count * period >= len(lines) - start:
                break  # no longer body could do much better
            found = rounds(start, p) if patterns[start + p] == patterns[start] else 0
            if found >= FEWEST and found * p > 1.5 * count * period:
                count, period = found, p
        if count == 1:
            yield Run([lines[start]], None)
        else:
            body = slice(start, start + period)
            yield _as_loop(
                lines[body], indices[body], indices[body.stop : body.stop + period], count, counter
            )
        start += count * period


def _as_loop(
    lines: Sequence[str], first: list[list[int]], second: list[list[int]], count: int, t: str
) -> Run:
    moves = [(a, b - a) for own, following in zip(first, second) for a, b in zip(own, following)]
    origin, direction = next((move for move in moves if abs(move[1]) == 1), (0, 1))
    rest = iter(moves)

    def counted(_: re.Match[str]) -> str:
        start, stride = next(rest)
        slope = stride * direction
        offset = start - slope * origin
        times = t if abs(slope) == 1 else f"{abs(slope)}*{t}"
        if slope <= 0:
            return f"{offset} - {times}" if slope else str(start)
        return f"{times} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else times

    return Run(
        [_MARK.sub(counted, line) for line in lines], range(origin, origin + direction * count, direction)
    )


def range_text(rounds: range) -> str:
    if rounds.step == 1:
        return f"range({rounds.start}, {rounds.stop})" if rounds.start else f"range({rounds.stop})"
    return f"range({rounds.start}, {rounds.stop}, -1)"
