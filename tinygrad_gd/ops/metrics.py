"""The losses of `sklearn.metrics` that turn up inside costs."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import metrics

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import implements
from ..errors import InputError


def _columns(y_true: Any, y_pred: Any) -> tuple[Value, Value]:
    a, b = (as_tensor(y).reshape(len(y), -1) for y in (y_true, y_pred))
    if a.shape != b.shape:
        raise InputError(f"y_true has shape {a.shape} and y_pred has {b.shape}. They must match.")
    return a, b


def _mean_of(loss: Any, then: Any = np.positive) -> Any:
    def metric(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Value:
        a, b = _columns(y_true, y_pred)
        return np.mean(then(np.average(loss(a - b), 0, sample_weight)))

    return metric


implements(metrics.mean_squared_error)(_mean_of(np.square))
implements(metrics.root_mean_squared_error)(_mean_of(np.square, np.sqrt))
implements(metrics.mean_absolute_error)(_mean_of(np.abs))


@implements(metrics.r2_score)
def r2_score(y_true: Any, y_pred: Any) -> Value:
    a, b = _columns(y_true, y_pred)
    error, spread = np.mean((a - b) ** 2, 0), a.var(0)
    return np.mean(np.where(spread == 0, error == 0, 1 - error / spread))  # 1 or 0 for a constant target


@implements(metrics.log_loss)
def log_loss(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Value:
    p = as_tensor(y_pred).reshape(len(y_pred), -1)
    if np.any((p < 0) | (p > 1)):
        raise InputError(
            "log_loss needs probabilities from 0 to 1. Pass scores through expit or softmax first."
        )
    p = np.concatenate([1 - p, p], 1) if p.shape[1] == 1 else p
    chosen = y_true
    if np.size(y_true) == len(y_true):  # labels, rather than a column for each class
        chosen = np.asarray(y_true).reshape(-1, 1) == np.unique(np.asarray(y_true))
    chosen, p = _columns(chosen, p)
    tiny = np.finfo(p.dtype).eps
    return -np.average(np.sum(chosen * np.log(np.clip(p, tiny, 1 - tiny)), 1), weights=sample_weight)
