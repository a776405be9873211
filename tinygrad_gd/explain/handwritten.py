"""Take a hand-written gradient apart like the parameters, or say how its shape is wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..capture.calls import joint_structure
from ..capture.nests import Structure
from ..core.graph import Shape
from ..errors import KindError
from .probing import Probe


class WrongShape(Exception):
    """A hand-written gradient is not shaped like the parameters."""


def hand_leaves(given: Any, probe: Probe, value: float) -> list[Any]:
    """An array for each array of the parameters. `given` may also be the pair (`value`, gradient)."""

    def arrays(gradient: Any) -> list[Any]:
        leaves = _leaves(gradient, joint_structure(probe.argnums, probe.parts))
        return [_conformed(leaf, block.path, block.leaf) for leaf, block in zip(leaves, probe.blocks)]

    try:
        return arrays(given)
    except WrongShape:
        if type(given) is not tuple or len(given) < 2:
            raise
        if len(given) == 2 and np.isscalar(given[0]) and np.isclose(given[0], value, atol=0):
            return arrays(given[1])
        if len(probe.blocks) == 1 and len(given) <= len(probe.args):
            raise WrongShape(
                f"{len(given)} gradients for one parameter, {probe.blocks[0].path}. To check those of "
                f"several arguments, give their positions, as in argnums={tuple(range(len(given)))}."
            ) from None
        raise


def _leaves(given: Any, structure: Structure) -> Iterator[Any]:
    if structure is None:
        yield given
        return
    kind, keys, children = structure
    if not isinstance(kind, type):
        yield kind.arranged(given)  # by pandas' labels
        return
    if keys is not None and not (isinstance(given, dict) and set(given) == set(keys)):
        found = f"has {list(given)}" if isinstance(given, dict) else f"is of type {type(given).__name__}"
        raise WrongShape(
            f"a wrong shape. The gradient must be a dict with the keys {list(keys)}, but {found}."
        )
    if keys is None and (
        isinstance(given, dict) or not np.iterable(given) or len(list(given)) != len(children)
    ):
        raise WrongShape(
            f"a wrong shape. The gradient must have {len(children)} parts, as the parameters do."
        )
    for key, child in zip(keys or range(len(children)), children):
        yield from _leaves(given[key], child)


def _conformed(given: Any, path: str, leaf: Any) -> Any:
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
    if len(wanted) in (1, 2) and len(given) == 2 and given[0] == wanted[0] == np.prod(wanted):
        return f"a wrong shape. {fact}. Look for a missing sum, or a column (m, 1) paired with a vector (m,)."
    return f"a wrong shape. {fact}. Look for a sum that is missing, or over the wrong axis."
