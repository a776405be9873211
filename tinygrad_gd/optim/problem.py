"""What a fit is of: the cost and the options of one call. They make its objective, and they can be saved."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from .batches import Rows
from .constraints import Region
from .objective import Objective
from .options import Options
from .stored import StoredObjective, rows_of
from .streams import StreamRows, is_stream, open_stream
from .tracing import FlatCost

MOST_SAVED = 1_000_000  # numbers of data that a pickle takes with it


class Problem:
    def __init__(self, cost: Callable[..., Any], theta: Any, options: Options) -> None:
        data, validation = options["data"], options["validation"]
        rows = open_stream(options) if is_stream(data) else rows_of(data)
        function = FlatCost(cost, theta, len(rows.whole), options["args"], options["argnums"])
        if not np.isfinite(function.start).all():
            raise InputError("The starting point holds NaN or infinity. Start from finite numbers.")
        held_out = None if validation is None else rows_of(validation, "validation")
        if held_out and len(held_out.whole) != len(rows.whole):
            raise InputError(
                f"validation= must hold {len(rows.whole)} arrays, as data= does. Pass them alike."
            )
        kind = StoredObjective if rows.stored or (held_out and held_out.stored) else Objective
        region = Region(function.layout, options["bounds"], options["l1"])
        self.objective: Objective = kind(function, rows, region, options["grad"], options["compile"])
        self.cost, self.options, self.validation = cost, options.copy(), held_out
        self.streamed = isinstance(rows, StreamRows)
        if isinstance(rows, StreamRows):  # a fit that is resumed goes on from its place in the stream
            self.options["data"] = rows.feed

    def arguments(self) -> dict[str, Any]:
        """Those of a call that goes on with this one."""
        once = dict.fromkeys(("steps", "epochs", "max_steps", "starts", "seed"))  # the course has the seed
        return {"cost": self.cost, **self.options, **once}

    def saved(self) -> dict[str, bytes | None]:
        """Each argument as a pickle of its own, or None if it is large or can't be pickled."""
        tables = {"data": self.objective.rows, "validation": self.validation}
        large = [name for name, rows in tables.items() if rows and not is_small(rows)]
        return {name: None if name in large else pickled(x) for name, x in self.arguments().items()}


def is_small(rows: Rows) -> bool:
    return not rows.stored and sum(column.size for column in rows.columns) <= MOST_SAVED


def pickled(item: Any) -> bytes | None:
    try:
        return pickle.dumps(item)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def restored(saved: Mapping[str, bytes | None], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that were saved, with those that are `given` in their place.

    They are loaded only now, so a fit's results can be read in a program that doesn't define its cost.
    """
    arguments, missing = dict(given), []
    for name in [name for name in saved if name not in given]:
        try:
            arguments[name] = pickle.loads(saved[name] or b"")
        except (EOFError, AttributeError, ImportError):
            missing.append(name)
    if missing:
        call = f"fit.resume({', '.join(f'{name}=...' for name in missing)})"
        if "cost" in missing:
            call = "gd.minimize(J, fit, ...), giving its data, args, bounds and l1 again"
        raise InputError(
            f"This fit was pickled without its {' and '.join(missing)}. Large data is left out, and so is "
            f"what can't be pickled or found again, such as a lambda. Go on with {call}. Add steps=0 to "
            "stay at this θ."
        )
    return arguments
