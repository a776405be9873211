"""Short summaries of arrays, tables and random generators, which differ after any edit or draw."""

from __future__ import annotations

import array
import ctypes
import functools
import os
import pickle
import random
from typing import Any

import numpy as np

from .ownership import is_table

SMALL_BYTES = 1 << 18  # up to here, comparing a copy of the bytes is quicker than a checksum
MAPPED_BYTES = 1 << 28  # a read-only map of a larger file may not fit in memory, so its date has to do
WORDS = 1024  # of 32 bits, in a row of a checksum
_ROWS = 64  # in a block, which stays in cache


@functools.cache
def weights() -> Any:
    return np.random.default_rng(0).integers(1, 1 << 32, WORDS, np.uint32)


def row_sums(words: Any, weights: Any) -> Any:
    return np.sum(words.astype(np.int64) * weights.astype(np.int64), axis=1)


def all_row_sums(words: Any) -> Any:
    blocks = np.split(words, range(_ROWS, len(words), _ROWS))
    return np.concatenate([row_sums(block, weights()) for block in blocks])


ROW_SUMS = [all_row_sums]  # `derivatives/` puts a compiled one in its place


def checksum(x: Any) -> Any:
    """The weighted sum of each row of words, which any edit or reordering changes."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    size, parts = max(4 * WORDS * _ROWS // x.itemsize, 1), []
    blocks = [x.ravel("K")] if x.flags.forc else np.nditer(x, flags, buffersize=size, order="K")
    for block in blocks:
        data = np.ascontiguousarray(block).view(np.uint8)
        whole = len(data) - len(data) % (4 * WORDS)
        parts += [
            ROW_SUMS[0](data[:whole].view(np.uint32).reshape(-1, WORDS)).tobytes(),
            data[whole:].tobytes(),
        ]
    return b"".join(parts)


def fingerprint(x: Any) -> Any:
    """A value that compares equal for as long as the contents of `x` are the same."""
    if isinstance(x, np.ndarray):
        if isinstance(x, np.memmap) and x.mode == "r" and x.nbytes > MAPPED_BYTES:
            return x.shape, _last_written(x.filename)
        plain = np.asarray(x)
        content = plain.tobytes() if x.nbytes <= SMALL_BYTES or x.dtype.hasobject else checksum(plain)
        return x.shape, x.dtype, content, fingerprint(np.asarray(x.mask)) if hasattr(x, "mask") else None
    if is_table(x):
        blocks = [(block.mgr_locs.as_array.tobytes(), _column(block.values)) for block in x._mgr.blocks]
        return [_Labels(axis) for axis in x.axes], blocks
    return bytes(x)


def _last_written(path: Any) -> int | None:
    return os.stat(path).st_mtime_ns if path and os.path.exists(path) else None


def is_buffer(x: Any) -> bool:
    """Does it hold bytes that can be edited, as an array does?"""
    return isinstance(
        x, np.ndarray | array.array | bytearray | memoryview | ctypes.Array | ctypes._SimpleCData
    )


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
    parts = [block.values for block in x._mgr.blocks] if is_table(x) else [x]
    return [part for part in parts if isinstance(part, np.ndarray)]


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return None
    if isinstance(generator, random.Random) or generator is random:
        return generator.getstate()
    if generator is np.random:
        return pickle.dumps(np.random.get_state(legacy=False))
    return pickle.dumps(generator)
