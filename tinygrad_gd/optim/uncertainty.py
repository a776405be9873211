"""Standard errors and covariances, from the curvature of the cost at its minimum."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..capture.calls import run
from ..capture.nests import parameters
from ..core.graph import Value
from ..core.trace import current
from ..derivatives import jacobian
from ..errors import InputError, LimitError, warn
from .curvature import decompose, scale_of
from .layout import Layout, Vector
from .objective import Objective, Point

KINDS = (
    "kind='nll' for a negative log-likelihood summed over the rows, 'mean_nll' for its mean, 'deviance' for "
    "twice its sum (a χ²), or 'squares' for squared residuals that share one unknown variance"
)
MOST = 5000  # parameters


def _information(objective: Objective, point: Point, kind: str | None, rows: int | None, free: Vector) -> Any:
    """The curvatures and directions of the scaled information matrix, the scale, and the variance."""
    if kind not in (None, "squares", "nll", "mean_nll", "deviance"):
        raise InputError(f"kind={kind!r} is unknown. Give {KINDS}.")
    if kind in ("nll", "mean_nll", "deviance"):
        rows = rows or objective.rows.count
        if kind == "mean_nll" and not rows:
            raise InputError("The errors from a mean depend on how many rows it is over. Give rows=.")
        hessian = objective.hessian(point)
        scale = scale_of(np.diag(hessian))
        values, vectors = decompose(hessian, scale, free)
        variance = {"nll": 1, "deviance": 2, "mean_nll": 1 / max(rows, 1)}[kind]
        return (
            values,
            vectors,
            scale,
            variance,
            values > 1e4 * objective.survey.eps * np.max(values, initial=0),
        )
    found = objective.residuals(point)
    if found is None or not (kind or (found[3] and objective.region.l1 is None)):
        seen = "squares of more than one kind, or a penalty" if found else "no plain sum of squares"
        raise InputError(f"The graph shows {seen}, and errors depend on the scale of the cost. Give {KINDS}.")
    residuals, slopes, count = (np.asarray(x, float) for x in found[:3])
    scale = scale_of(np.sum(slopes**2, axis=0))
    padded = np.vstack([(slopes / scale)[:, free], np.zeros((free.sum(), free.sum()))])
    _, singular, inner = np.linalg.svd(padded, full_matrices=False)
    firm = singular > objective.survey.eps**0.65 * np.max(singular, initial=0)
    if count <= firm.sum():
        raise InputError(
            f"{count:.0f} residuals leave nothing to estimate their variance from, "
            f"after {firm.sum()} parameters. "
            "Add data; or, if the residuals are already divided by their known errors, give kind='deviance'."
        )
    return (
        singular**2,
        np.eye(len(free))[:, free] @ inner.T,
        scale,
        residuals @ residuals / (count - firm.sum()),
        firm,
    )


def covariance(objective: Objective, point: Point, kind: str | None, of: Any, rows: int | None) -> Any:
    """The covariance of θ, or of `of(θ)`, and the layout of that."""
    layout, region, theta = objective.layout, objective.region, point.theta
    if len(theta) > MOST:
        raise LimitError(
            f"A covariance of {len(theta):,} parameters is past the limit of {MOST:,}. Use gd.hvp."
        )
    fixed = region.low == region.high
    held = (theta <= region.low) | (theta >= region.high)
    held = ~fixed & (held if region.l1 is None else held | ((theta == 0) & (region.l1 > 0)))
    values, vectors, scale, variance, firm = _information(objective, point, kind, rows, ~fixed & ~held)
    slopes, result = np.eye(len(theta)), layout
    if of is not None:
        result = Layout(of(layout.nest(theta)), "the result")
        slopes = jacobian(lambda flat: _flat_result(of, layout, flat))(theta)
    along = slopes / scale @ vectors
    matrix: Vector = variance * (along[:, firm] / values[firm]) @ along[:, firm].T
    loose = np.linalg.norm(along[:, ~firm], axis=1) > 1e-5 * np.linalg.norm(along, axis=1)
    pinned = np.any(slopes[:, held] != 0, axis=1)
    for which, value, text in (
        (loose, np.inf, "can't be identified, since the cost doesn't rise along some mix of the parameters. "
         "The error is infinite. Drop a redundant parameter, or hold it with equal bounds."),
        (pinned, np.nan, "sits on a bound (or at zero under l1=), where a standard error means nothing. "
         "The error is NaN, and the others are for it held there."),
    ):  # fmt: skip
        if which.any():
            matrix[which], matrix[:, which] = np.nan, np.nan
            matrix[which, which] = value
            warn(f"Each of {', '.join(np.array(result.names())[which][:10])} {text}")
    return matrix, result


def _flat_result(of: Any, layout: Layout, flat: Value) -> Value:
    trace: Any = current.get()
    leaves, _ = parameters(run(of, lambda: [layout.nest(flat)], {}, trace))
    return np.concatenate([np.ravel(leaf) for leaf in leaves])


def standard_errors(objective: Objective, point: Point, kind: str | None, of: Any, rows: int | None) -> Any:
    matrix, layout = covariance(objective, point, kind, of, rows)
    return layout.nest(np.sqrt(np.diag(matrix)))
