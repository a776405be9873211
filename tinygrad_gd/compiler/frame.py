"""The frame: the one block of memory that a kernel is handed. It holds small buffers, and the addresses
and run-time numbers for everything else. Each thread works on a copy of its own."""

from __future__ import annotations

from typing import Any

from .builder import INT, Builder, Register
from .statements import Buffer, Runtime

SMALL_BYTES = 4096
PADDING = 512  # after our own buffers, so that a vector may be read past the last entry

# The words that every frame starts with: the passes to run, a thread's share of the rows, the mark of an
# index out of range, and places for writes and reads that are out of bounds to go to instead.
FIRST, LAST, LOW, HIGH, BAD_INDEX, SINK, ZERO = range(7)
POINTER = Register("%frame", None)


class Frame:
    def __init__(self) -> None:
        self.size = 64
        self.inside: dict[Buffer, int] = {}  # the byte at which a small buffer starts
        self.outside: dict[Buffer, int] = {}  # the word that holds another buffer's address
        self.numbers: dict[int, int] = {}  # word -> its value
        self.prefetches: dict[Any, Any] = {}  # for each gather, the one nest that asks ahead for its rows
        self.in_registers: dict[Buffer, Register] = {}  # single numbers that this pass has just stored
        self.words: dict[Any, int] = {}

    def reserve(self, size: int) -> int:
        alignment = 32 if size >= 32 else 8
        start = -(-self.size // alignment) * alignment
        self.size = start + size
        return start

    def word(self, key: Any) -> int:
        if key not in self.words:
            self.words[key] = self.reserve(8) // 8
        return self.words[key]

    def place(self, buffer: Buffer) -> None:
        if buffer in self.inside or buffer in self.outside:
            return
        shared = any(w.row is not None and not w.is_total for w in buffer.writers)  # threads fill it together
        small = type(buffer.bytes) is not Runtime and buffer.bytes <= SMALL_BYTES and not shared
        if (buffer.kind == "own" and small) or (buffer.kind == "constant" and not buffer.shape):
            self.inside[buffer] = self.reserve(buffer.bytes)
        else:
            self.outside[buffer] = self.word(buffer)

    def read(self, code: Builder, word: int, dtype: Any = INT) -> Register:
        return code.load(code.offset(POINTER, 8 * word), dtype)

    def address(self, code: Builder, buffer: Buffer) -> Register:
        self.place(buffer)
        if buffer in self.inside:
            return code.offset(POINTER, self.inside[buffer])
        return self.read(code, self.outside[buffer], None)

    def number(self, code: Builder, n: int, role: str = "") -> Register:
        """Equal numbers share a word only if they have one `role`, so that chance doesn't change the code."""
        if type(n) is not Runtime:
            return code.literal(n)
        word = self.word((role, int(n)))
        self.numbers[word] = n
        return self.read(code, word)
