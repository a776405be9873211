"""Name the likely cause of a wrong gradient, from how it differs from the right one."""

from __future__ import annotations

import numpy as np

from .comparison import Comparison, any_factor
from .probing import Probe
from .slips import slip


def likely_cause(found: Comparison, probe: Probe, integer: bool) -> str:
    """`integer` says that the wrong gradient came in an array of integers."""
    counts = probe.counts()
    if not np.isfinite(found.other).all():
        return "it holds NaN or infinity. Look for a division by zero, a log of zero or an overflow."
    if _is_truncated(found, integer, terms=max(counts, default=1)):
        return (
            "truncation by an integer array. Every entry is whole: an array such as np.array([0, 0]) "
            "or np.zeros_like(theta), with theta all integers, cuts off whatever is stored in it. Use floats."
        )
    if not found.other.any():
        return "it is zero everywhere. Is the result ever added into the array that is returned?"
    wrong = np.flatnonzero(found.wrong.any(axis=0))
    faulty = [block for block in probe.blocks if np.isin(block.columns, wrong).any()]
    if len(faulty) == 1 and _is_transposed(found.only(faulty[0].columns), faulty[0].leaf.shape):
        return f"the gradient of {faulty[0].path} is transposed."
    if factor := any_factor(found, counts):
        return factor + "."
    part = found.only(wrong)
    if len(wrong) == 2 and not part._replace(other=part.other[:, ::-1]).wrong.any():
        return f"the components {part.names[0]} and {part.names[1]} are swapped."
    factor = any_factor(part, counts)
    if not factor and (step := slip([probe.story(theta) for theta in found.theta], found, counts)):
        return step
    how = f": {factor}" if factor else _extra_term(part)
    if len(wrong) == len(found.names):
        return f"the formula itself is wrong{how or '. Look for a term that is missing or extra'}."
    if len(wrong) == 1:
        return f"one wrong component, {part.names[0]}{how}. The others are right."
    if len(faulty) < len(probe.blocks):
        return f"only the gradient of {' and '.join(block.path for block in faulty)} is wrong{how}."
    return f"{len(wrong)} of the {len(found.names)} components are wrong{how}."


def _is_truncated(found: Comparison, integer: bool, terms: int) -> bool:
    """Each term that is added into an integer loses less than 1."""
    whole = (found.other % 1 == 0).all() and (integer or (len(found.other) > 1 and found.other.any()))
    return bool(whole and (found.right % 1 != 0).any() and (np.abs(found.other - found.right) < terms).all())


def _is_transposed(found: Comparison, shape: tuple[int, ...]) -> bool:
    order = np.arange(len(found.names)).reshape(shape[::-1]).T.ravel()
    return len(shape) == 2 and not found._replace(other=found.other[:, order]).wrong.any()


def _extra_term(found: Comparison) -> str:
    """The difference in words, if it is constant or follows the parameters. One point can't tell."""
    gap = found.other - found.right
    if len(gap) == 1:
        return ""
    if (np.abs(gap - gap[0]) <= found.slack + found.slack[0]).all():
        return ", by the same amount at every point, so a constant term is missing or extra"
    penalty = found._replace(right=found.theta, other=gap)
    if penalty.has_factor(weight := penalty.ratio()):
        return (
            f", by {weight:.4g} times the parameter itself. That is the gradient of a squared penalty which "
            f"only {'the hand-written gradient' if weight > 0 else 'the cost'} has, as when a bias is "
            "regularised in one and not in the other"
        )
    return ""
