"""Arrays that are not in memory, and how a pass over them is run: by plain slicing, a block at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Value
from ..core.op import CONSTANT, as_array
from ..ops.logic import EQUAL
from ..ops.shapes import BROADCAST, RESHAPE, TRANSPOSE
from ..rewrite.listing import ANY_LENGTH, Listing
from ..rewrite.rows import Pass, compute

# A block, with all that is computed from it, takes an eighth of the whole, but stays within these limits.
MIN_BLOCK_BYTES, MAX_BLOCK_BYTES = 2**20, 2**26

# One pass finds a maximum, and the next finds its row by equality, so both must round alike. Two kernels
# need not, so such passes are run by NumPy, on blocks of this one length.
REPEATABLE_ROWS = 4096


def is_dask(item: Any) -> bool:
    return hasattr(type(item), "__dask_graph__")


def is_unread(item: Any) -> bool:
    """Is this a memory map, a Dask collection, or an array that can only be sliced, as in HDF5 and Zarr?"""
    if isinstance(item, np.ndarray):
        return getattr(item, "_mmap", None) is not None and item.ndim > 0
    if hasattr(type(item), "__add__"):
        return is_dask(item)
    sliceable = hasattr(type(item), "__getitem__") and bool(getattr(item, "shape", None))
    return sliceable and isinstance(getattr(item, "dtype", None), np.dtype)


def read(array: Any, start: int, stop: int) -> Any:
    """Some rows, as a plain array. Those of a memory map are not copied."""
    return as_array(np.asarray(array[start:stop]))


def chunk_rows(arrays: Sequence[Any]) -> int:
    """HDF5 and Zarr decode a whole chunk to read any row of it."""
    layouts = [getattr(array, "chunks", None) for array in arrays if not is_dask(array)]
    return max((int(chunks[0]) for chunks in layouts if chunks), default=1)


def run_pass(task: Pass, operands: Sequence[Any]) -> list[Value]:
    """The results of a pass, computed where the data is."""
    if not any(map(is_dask, operands)):
        return run_in_blocks(task, operands)
    from .cluster import run_on_chunks

    return run_on_chunks(task, operands)


def run_in_blocks(task: Pass, operands: Sequence[Any]) -> list[Value]:
    """The results of a pass, over operands that have `task.rows` rows."""
    row_bytes = _row_bytes(task.block)
    budget = min(max(row_bytes * task.rows // 8, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES)
    length, chunk = max(budget // row_bytes, 1), chunk_rows(operands)
    step, results = max(length // chunk, 1) * chunk, None
    if repeatable := _finds_extreme(task):
        length, step = REPEATABLE_ROWS, -(-chunk // REPEATABLE_ROWS) * REPEATABLE_ROWS
    for start in range(0, task.rows, step):
        rows = min(step, task.rows - start)
        arrays = sliced(task, operands, start, start + rows)
        if rows > length:  # one chunk of the file is several blocks
            partial = run_in_blocks(task._replace(rows=rows), arrays)
        else:
            partial = _program(task.block, rows, task.native and not repeatable)(*arrays)
            partial = partial or _program(task.block, rows, False)(*arrays)  # NumPy names a bad index
        results = task.join([partial] if results is None else [results, partial])
    assert results is not None
    return results


def sliced(task: Pass, operands: Sequence[Any], start: int, stop: int) -> list[Any]:
    """The operands for these rows. Along its axis, an operand may have several entries for each row."""
    parts = []
    for operand, axis in zip(operands, task.axes):
        if axis is not None:
            each = operand.shape[axis] // task.rows
            if axis == 0:
                operand = read(operand, start * each, stop * each)
            else:
                operand = operand[(slice(None),) * axis + (slice(start * each, stop * each),)]
        parts.append(operand)
    return parts


@functools.lru_cache(64)
def _row_bytes(block: Listing) -> int:
    """The memory that one row takes if no two steps are fused."""
    made = (step for step in block.steps if step.op not in (BROADCAST, RESHAPE, TRANSPOSE))
    return max(sum(math.prod(step.shape) // ANY_LENGTH * step.dtype.itemsize for step in made), 1)


@functools.lru_cache(64)
def _finds_extreme(task: Pass) -> bool:
    """Does this pass find a maximum or minimum over the rows, or look for the rows that equal one?"""
    steps = task.block.steps
    for step in steps:
        if step.op is EQUAL and steps[step.inputs[0]].dtype.kind == "f":
            sides = [steps[k] for k in step.inputs]
            if any(math.prod(side.shape) < ANY_LENGTH and side.op is not CONSTANT for side in sides):
                return True
    results = zip(task.joins, task.block.outputs)
    return any(how in (np.maximum, np.minimum) and steps[k].dtype.kind == "f" for how, k in results)


@functools.lru_cache(64)
def _program(block: Listing, rows: int, native: bool) -> Any:
    from ..compiler import Program

    inputs, outputs = block.graph(rows)
    if not native:
        return lambda *arrays: compute(outputs, dict(zip(inputs, arrays)))
    return Program(inputs, outputs)
