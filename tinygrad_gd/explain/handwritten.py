"""Take a hand-written gradient apart like the parameters, or say how its shape is wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..capture.nests import Structure
from ..core.graph import Shape
from ..errors import KindError


class WrongShape(Exception):
    """A hand-written gradient is not shaped like the parameters."""


def leaves_of(given: Any, structure: Structure) -> Iterator[Any]:
    if structure is None:
        yield given
        return
    kind, keys, children = structure
    if not isinstance(kind, type):
        yield kind.arranged(given)  # by pandas' labels
        return
    if keys is not None and not (isinstance(given, dict) and set(given) == set(keys)):
        raise WrongShape(f"a wrong shape. The gradient must be a dict with the keys {list(keys)}.")
    if keys is None and (
        isinstance(given, dict) or not np.iterable(given) or len(list(given)) != len(children)
    ):
        raise WrongShape(
            f"a wrong shape. The gradient must have {len(children)} parts, as the parameters do."
        )
    for key, child in zip(keys or range(len(children)), children):
        yield from leaves_of(given[key], child)


def conformed(given: Any, path: str, leaf: Any) -> Any:
    if given is None:
        raise KindError(f"The hand-written gradient of {path} is None. Add a `return`.")
    try:
        array = np.asarray(given)
    except ValueError:
        raise WrongShape(f"a wrong shape. The entries of the gradient of {path} differ in shape.") from None
    if array.dtype.kind not in "biuf":
        raise KindError(f"The hand-written gradient of {path} is not real numbers. Give `against=` numbers.")
    if array.shape != leaf.shape and not array.size == leaf.size == 1:
        raise WrongShape(_shape_fault(path, array.shape, leaf.shape))
    return array


def _shape_fault(path: str, given: Shape, wanted: Shape) -> str:
    fact = f"{path} has shape {wanted}, but its gradient has shape {given}"
    if given == wanted[::-1]:
        return f"a transposed shape. {fact}."
    if np.prod(given) == np.prod(wanted):
        return f"a wrong shape. {fact}, so subtracting it would broadcast or fail. Reshape it."
    return f"a wrong shape. {fact}. Look for a sum that is missing, or over the wrong axis."
