"""Run a pass over Dask arrays: one task for each chunk of rows, where the chunk is, and a tree of sums.

Dask does the scheduling, the transport and the retries, on the user's `Client` or its local scheduler.
"""

from __future__ import annotations

import functools
import io
import itertools
import pickle
import uuid
from collections.abc import Sequence
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from ..capture.custom import CustomFunction, custom_op
from ..core.graph import Value
from ..core.op import Op
from ..errors import KindError
from ..rewrite.rows import Pass
from .reading import is_dask, is_unread, run_in_blocks, sliced

FAN_IN = 16  # partial results that one task joins. Their order is fixed, so the sum doesn't depend on timing


def as_dask_array(collection: Any) -> Any:
    """A Dask array whose shape is known. A filtered one takes a round to count its rows."""
    if hasattr(collection, "to_dask_array"):
        raise KindError("Expected a Dask array. Convert a DataFrame with `.to_dask_array(lengths=True)`.")
    if not isinstance(collection, da.Array):
        raise KindError(
            f"Expected a Dask array, but got a {type(collection).__name__}. Make one with dask.array."
        )
    return collection.copy().compute_chunk_sizes() if np.isnan(collection.size) else collection


def aligned(arrays: Sequence[Any]) -> list[Any]:
    """Dask arrays of whole rows, all split where the largest is, so that only the smaller ones move."""
    edges = max(filter(is_dask, arrays), key=lambda array: array.nbytes).chunks[0]
    layouts = [(edges, *array.shape[1:]) for array in arrays]
    return [
        array.rechunk(chunks) if is_dask(array) else da.from_array(array, chunks, name=False)
        for array, chunks in zip(arrays, layouts)
    ]


def settled(arrays: Sequence[Any]) -> list[Any]:
    """The arrays for many passes. A `Client` keeps them on its workers; Dask's threads read them anew."""
    schedule = dask.base.get_scheduler(collections=list(filter(is_dask, arrays)))
    client: Any = getattr(schedule, "__self__", None)
    return list(client.persist(aligned(arrays)) if hasattr(client, "persist") else arrays)


def run_on_chunks(task: Pass, operands: Sequence[Any]) -> list[Value]:
    # NumPy's arrays, memory maps too, go into the tasks as views: `da.from_array` would copy them whole.
    remote = [k for k, x in enumerate(operands) if is_unread(x) and not isinstance(x, np.ndarray)]
    arrays = aligned([operands[k] for k in remote])
    local = task._replace(axes=tuple(None if k in remote else axis for k, axis in enumerate(task.axes)))
    operands = [None if k in remote else operand for k, operand in enumerate(operands)]
    name, parcel = f"tinygrad_gd-{uuid.uuid4().hex}", _packed(task)
    edges = itertools.accumulate(arrays[0].chunks[0], initial=0)
    level = []
    for i, (start, stop) in enumerate(itertools.pairwise(edges)):
        if stop > start:
            work = functools.partial(_on_chunk, parcel, stop - start, sliced(local, operands, start, stop))
            chunks = [TaskRef((array.name, i, *[0] * (array.ndim - 1))) for array in arrays]
            level.append(Task((name, i), work, *chunks))
    tasks, join = list(level), functools.partial(Pass.join, task._replace(block=None))  # type: ignore[arg-type]
    while len(level) > FAN_IN:
        groups = [[part.ref() for part in level[k : k + FAN_IN]] for k in range(0, len(level), FAN_IN)]
        level = [Task((f"join-{name}", len(tasks) + k), join, List(*group)) for k, group in enumerate(groups)]
        tasks += level
    graph = HighLevelGraph.from_collections(name, {part.key: part for part in tasks}, dependencies=arrays)
    return task.join(dask.base.get_scheduler(collections=arrays)(graph, [part.key for part in level]))


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: Any) -> Any:
        """Ops travel by name, but no worker could import one from the user's script."""
        if isinstance(item, Op) and isinstance(owner := getattr(item, "owner", None), CustomFunction):
            return _users_op, (owner.function,)
        return super().reducer_override(item)


def _users_op(function: Any) -> Any:
    """Only element-wise ones reach a pass, and their derivatives are already in its graph."""
    custom: Any = custom_op(derivative=[None])(function)
    return custom.op


@functools.lru_cache(64)
def _packed(task: Pass) -> bytes:
    _Packer(file := io.BytesIO()).dump(task)
    return file.getvalue()


_unpacked = functools.lru_cache(64)(pickle.loads)


def _on_chunk(parcel: bytes, rows: int, operands: list[Any], *chunks: Any) -> list[Value]:
    rest = iter(chunks)
    with np.errstate(all="ignore"):
        operands = [next(rest) if operand is None else operand for operand in operands]
        return run_in_blocks(_unpacked(parcel)._replace(rows=rows), operands)
