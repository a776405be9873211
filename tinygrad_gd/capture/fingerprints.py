"""Short summaries of arrays, tables and random generators, which differ after any edit or draw."""

from __future__ import annotations

import functools
import pickle
import random
from typing import Any

import numpy as np

SMALL_BYTES = 1 << 18  # up to here, comparing a copy of the bytes is quicker than a checksum
_WORDS = 1 << 14  # in a block, which stays in cache for both of its sums


@functools.cache
def _weights() -> Any:
    return np.random.default_rng(0).integers(1 << 64, size=_WORDS, dtype=np.uint64) | np.uint64(1)


def checksum(array: Any) -> int:
    """A number that changes when the entries of a large array are edited, or only reordered.

    Each block of 64-bit words is multiplied by fixed odd weights, modulo 2⁶⁴. That alone would miss two
    changes of sign, as 2 × 2⁶³ = 0, so the words are read again from their middles.
    """
    weights, total = _weights(), 0
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for block in np.nditer(array, flags, buffersize=max(8 * _WORDS // array.itemsize, 1), order="K"):
        data = np.ascontiguousarray(block).view(np.uint8)
        n = min(len(data) // 8, _WORDS)
        whole = data[: 8 * n].view(np.uint64)
        middles = data[4 : max(8 * n - 4, 4)].view(np.uint64)
        sums = (
            int(np.einsum("i,i", whole, weights[:n])),
            int(np.einsum("i,i", middles, weights[: len(middles)])),
        )
        total = hash((total, *sums, data[max(8 * n - 4, 0) :].tobytes()))
    return total


CHECKSUM: list[Any] = [checksum]  # `derivatives/` puts a compiled one in its place


def fingerprint(x: Any) -> Any:
    """A value that compares equal for as long as the contents of `x` are the same."""
    if isinstance(x, np.ndarray):
        if isinstance(x, np.memmap) and x.mode == "r":
            return x.shape  # it may not fit in memory, and can't be written through
        plain = np.asarray(x)
        content = plain.tobytes() if x.nbytes <= SMALL_BYTES or x.dtype.hasobject else CHECKSUM[0](plain)
        return x.shape, x.dtype, content, fingerprint(np.asarray(x.mask)) if hasattr(x, "mask") else None
    if hasattr(type(x), "iloc"):
        blocks = [(block.mgr_locs.as_array.tobytes(), _column(block.values)) for block in x._mgr.blocks]
        return [_Labels(axis) for axis in x.axes], blocks
    return bytes(x)


def _column(values: Any) -> Any:
    """pandas keeps a column as an array, or as an object with a few arrays in it."""
    if isinstance(values, np.ndarray):
        return fingerprint(values), _Alive(values.copy() if values.dtype == object else None)
    parts = [getattr(values, name) for name in ("_ndarray", "_data", "_mask") if hasattr(values, name)]
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        return str(values.dtype), [_column(part) for part in parts]
    return _Labels(values.copy())


class _Labels:
    def __init__(self, labels: Any) -> None:
        self.labels = labels

    def __eq__(self, other: Any) -> bool:
        return self.labels is other.labels or bool(self.labels.equals(other.labels))


class _Alive:
    """The bytes of an object array are addresses, which mean something only while the objects live."""

    def __init__(self, objects: Any) -> None:
        self.objects = objects

    def __eq__(self, other: Any) -> bool:
        return True


def arrays_of(x: Any) -> list[Any]:
    """The arrays that hold the numbers of an array or a table."""
    parts = [block.values for block in x._mgr.blocks] if hasattr(type(x), "iloc") else [x]
    return [part for part in parts if isinstance(part, np.ndarray)]


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return None
    if isinstance(generator, random.Random) or generator is random:
        return generator.getstate()
    if generator is np.random:
        return pickle.dumps(np.random.get_state(legacy=False))
    return pickle.dumps(generator)
