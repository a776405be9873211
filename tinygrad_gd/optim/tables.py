"""Numeric Series and DataFrames as arrays that native code can read, and as tables again for J.

The row labels of a batch change at every step, and a graph can't hold that. So J is traced on labels that
object to any use. A J that only pairs rows with equal labels, as arithmetic does, never looks at them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ..capture.ownership import is_table


class Tables:
    """`arrays` has an array for each of `columns`, or a list of them for a frame of mixed dtypes."""

    def __init__(self, columns: Sequence[Any]) -> None:
        self.columns, self.labels_used = columns, False
        self.tables = [column for column in columns if is_table(column)]
        if not all(table.index.equals(self.tables[0].index) for table in self.tables):
            raise TypeError("the tables pair their rows by label")
        self.arrays = [_arrays_of(column) if is_table(column) else column for column in columns]

    def dressed(self, arrays: Sequence[Any]) -> Sequence[Any]:
        """Some rows of `arrays`, as what J would be given."""
        if not self.tables:
            return arrays
        import pandas as pd

        from ..ops.pandas.labelled import label
        from ..ops.pandas.tables import Table

        length = len(arrays[0][0] if type(arrays[0]) is list else arrays[0])
        index = pd.Index([_Label(self) for _ in range(length)], object)

        def dress(like: Any, values: Any) -> Any:
            if type(values) is list:
                return Table.of(dict(zip(like.columns, values)), index, like.columns)
            return label(values, [index, *like.axes[1:]], like.name if like.ndim == 1 else None)

        return [dress(like, x) if is_table(like) else x for like, x in zip(self.columns, arrays)]


def _arrays_of(table: Any) -> Any:
    dtypes = set(table.dtypes) if table.ndim == 2 else {table.dtype}
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        raise TypeError("a table is not all numbers")
    if len(dtypes) == 1:
        return table.to_numpy()
    if not table.columns.is_unique:
        raise TypeError("columns share a name")
    return [column.to_numpy() for _, column in table.items()]


class _Label:
    def __init__(self, owner: Tables) -> None:
        self.owner = owner

    def _used(self, *_: Any) -> NoReturn:
        self.owner.labels_used = True  # pandas or J may swallow the error
        raise TypeError("the cost reads the labels of its rows")

    __hash__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __repr__ = _used
