"""A checksum at the speed of memory, for the large arrays that `jit` has to check at every call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..capture import fingerprints
from .recording import record

WORDS = 1024  # of 32 bits, in a row
LEAST_BYTES = 1 << 20


def _row_sums(words: Any, weights: Any) -> Any:
    return np.sum(words.astype(np.int64) * weights.astype(np.int64), axis=1)


@functools.lru_cache(32)
def _kernel(rows: int) -> Any:
    from ..compiler import Program

    weights = np.random.default_rng(0).integers(1, 1 << 32, WORDS, np.uint32)
    recording = record(_row_sums, (np.broadcast_to(np.uint32(0), (rows, WORDS)), weights))
    return Program(recording.inputs, recording.outputs), weights


def checksum(array: Any) -> Any:
    """The weighted sum of each row of words, which any edit or reordering changes."""
    if array.nbytes < LEAST_BYTES or not array.flags.forc:
        return fingerprints.checksum(array)
    data = array.ravel("K").view(np.uint8)
    rows = len(data) // (4 * WORDS)
    program, weights = _kernel(rows)
    (sums,) = program(data[: 4 * WORDS * rows].view(np.uint32).reshape(rows, WORDS), weights)
    return sums.tobytes(), data[4 * WORDS * rows :].tobytes()


fingerprints.CHECKSUM[0] = checksum
