"""Checksums at the speed of memory, for the large arrays that `jit` has to check at every call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..capture.fingerprints import ROW_SUMS, WORDS, all_row_sums, row_sums, weights
from .recording import record

PATIENCE = 50_000_000  # bytes that NumPy sums in about the time of a compile
_summed = [0]


@functools.lru_cache(32)
def _program(rows: int) -> Any:
    from ..compiler import Program

    recording = record(row_sums, (np.broadcast_to(np.uint32(0), (rows, WORDS)), weights()))
    return Program(recording.inputs, recording.outputs)


def _row_sums(words: Any) -> Any:
    _summed[0] += words.nbytes
    if _summed[0] < PATIENCE or len(words) < 64:
        return all_row_sums(words)
    return _program(len(words))(words, weights())[0]


ROW_SUMS[0] = _row_sums
