"""Standard errors and covariances, from the curvature of the cost at its minimum."""

from __future__ import annotations

import functools
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..capture.calls import run
from ..capture.nests import parameters
from ..core.graph import Value
from ..core.trace import current
from ..derivatives import jacobian
from ..errors import InputError, LimitError, warn
from .checks import count
from .curvature import decompose, scale_of
from .layout import Layout, Vector
from .objective import Objective, Point

Kind = Literal["squares", "nll", "mean_nll", "deviance"]
KINDS = (
    "kind='nll' for a negative log-likelihood summed over the rows, 'mean_nll' for its mean, 'deviance' for "
    "twice its sum (a χ²), or 'squares' for squared residuals that share one unknown variance"
)
MOST = 5000  # parameters
LOOSE = (
    "can't be identified, since the cost doesn't rise along some mix of the parameters. The error is "
    "infinite. Drop a redundant parameter, or hold it with equal bounds."
)
PINNED = (
    "sits on a bound (or at zero under l1=), where a standard error means nothing. The error is NaN, and the "
    "others are for it held there."
)


class Information(NamedTuple):
    """Covariance = variance · (D V diag(values) Vᵀ D)⁻¹ on the `firm` directions, with D = diag(scale)."""

    values: Vector
    vectors: Vector
    scale: Vector
    firm: Vector
    variance: float = 1.0


def _of_matrix(matrix: Vector, free: Vector, eps: float) -> Information:
    scale = scale_of(np.diag(matrix))
    values, vectors = decompose(matrix, scale, free)
    return Information(values, vectors, scale, values > 1e4 * eps * np.max(values, initial=0))


def _of_jacobian(slopes: Vector, free: Vector, eps: float) -> Information:
    """JᵀJ, without forming it, which would lose half the digits."""
    scale = scale_of(np.sum(slopes**2, axis=0))
    padded = np.vstack([(slopes / scale)[:, free], np.zeros((free.sum(), free.sum()))])
    _, singular, inner = np.linalg.svd(padded, full_matrices=False)
    firm = singular > eps**0.65 * np.max(singular, initial=0)
    return Information(singular**2, np.eye(len(free))[:, free] @ inner.T, scale, firm)


def _of_likelihood(
    objective: Objective, point: Point, kind: str, rows: int | None, free: Vector
) -> Information:
    rows = objective.rows.count if rows is None else count("rows", rows)
    if kind == "mean_nll" and not rows:
        raise InputError("The errors from a mean depend on how many rows it is over. Give rows=.")
    variance = {"nll": 1, "deviance": 2, "mean_nll": 1 / max(rows, 1)}[kind]
    return _of_matrix(objective.hessian(point), free, objective.survey.eps)._replace(variance=variance)


def _of_squares(objective: Objective, point: Point, insist: bool, free: Vector) -> Information:
    eps = objective.survey.eps
    if found := objective.residuals(point):
        residuals, slopes, rows, single = found
        total, information = (
            np.sum(np.square(residuals, dtype=float)),
            _of_jacobian(np.asarray(slopes, float), free, eps),
        )
    elif found := objective.normal_equations(point):  # the Jacobian is too long to hold
        total, matrix, rows, single = found
        information = _of_matrix(np.asarray(matrix, float), free, eps)
    if not found or not (insist or (single and objective.region.l1 is None)):
        seen = "squares of more than one kind, or a penalty" if found else "no plain sum of squares"
        raise InputError(f"The graph shows {seen}, and errors depend on the scale of the cost. Give {KINDS}.")
    if rows <= (fitted := int(np.sum(information.firm))):
        raise InputError(
            f"{rows:.0f} residuals leave nothing to estimate their variance from, after {fitted} parameters. "
            "Add data; or, if the residuals are already divided by their known errors, give kind='deviance'."
        )
    return information._replace(variance=float(total) / float(rows - fitted))


def covariance(objective: Objective, point: Point, kind: str | None, of: Any, rows: int | None) -> Any:
    """The covariance of θ, or of `of(θ)`, and the layout of that."""
    layout, region, theta = objective.layout, objective.region, point.theta
    if kind not in (None, *get_args(Kind)):
        raise InputError(f"kind={kind!r} is unknown. Give {KINDS}.")
    if len(theta) > MOST:
        raise LimitError(
            f"A covariance of {len(theta):,} parameters is past the limit of {MOST:,}. Use gd.hvp."
        )
    fixed = region.low == region.high
    held = (theta <= region.low) | (theta >= region.high)
    held = ~fixed & (held if region.l1 is None else held | ((theta == 0) & (region.l1 > 0)))
    if kind is None or kind == "squares":
        information = _of_squares(objective, point, bool(kind), ~fixed & ~held)
    else:
        information = _of_likelihood(objective, point, kind, rows, ~fixed & ~held)
    values, vectors, scale, firm, variance = information
    slopes, result = np.eye(len(theta)), layout
    if of is not None:
        result = Layout(of(layout.nest(theta)), "the result")
        slopes = jacobian(functools.partial(_flat_result, of, layout))(theta)
    along = slopes / scale @ vectors
    matrix: Vector = variance * (along[:, firm] / values[firm]) @ along[:, firm].T
    loose = np.linalg.norm(along[:, ~firm], axis=1) > 1e-5 * np.linalg.norm(along, axis=1)
    pinned = np.any(slopes[:, held] != 0, axis=1)
    for which, value, text in (loose, np.inf, LOOSE), (pinned, np.nan, PINNED):
        if which.any():
            matrix[which], matrix[:, which] = np.nan, np.nan
            matrix[which, which] = value
            names = ", ".join(np.array(result.names())[which][:10])
            warn(f"Each of {names} {text}" if which.sum() > 1 else f"{names} {text}")
    return matrix, result


def _flat_result(of: Any, layout: Layout, flat: Value) -> Value:
    trace: Any = current.get()
    leaves, _ = parameters(run(of, lambda: [layout.nest(flat)], {}, trace))
    return np.concatenate([np.ravel(leaf) for leaf in leaves])


def standard_errors(objective: Objective, point: Point, kind: str | None, of: Any, rows: int | None) -> Any:
    matrix, layout = covariance(objective, point, kind, of, rows)
    return layout.nest(np.sqrt(np.diag(matrix)))
