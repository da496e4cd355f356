"""Class covariances from scikit-learn's estimators, which need all of a class's rows at once."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.covariance import ledoit_wolf
from sklearn.preprocessing import StandardScaler

from jaxbayes.families.gaussian.factors import outer
from jaxbayes.training_data import TrainingData


def class_covariances(data: TrainingData, num_classes: int, estimator: Any) -> np.ndarray:
    """(K, d, d), by Ledoit-Wolf if `estimator` is None. A whole weight repeats its row."""
    x = np.asarray(data.x)
    repeats = np.ones(len(x), int) if data.weights is None else data.weights.astype(int)
    members = (data.y == k for k in range(num_classes))
    classes = (x[m].astype(np.float64).repeat(repeats[m], axis=0) for m in members)
    return np.stack([_covariance(rows, estimator) for rows in classes])


def _covariance(rows: np.ndarray, estimator: Any) -> np.ndarray:
    if len(rows) <= 1:
        return np.zeros((rows.shape[1],) * 2)
    covariance = _ledoit_wolf(rows) if estimator is None else _fitted_by(estimator, rows)
    # A rounded mean leaves a constant feature a trace of variance, which would pass for real.
    rounding = (len(rows) * np.finfo(np.float64).eps * rows[0]) ** 2
    varies = (np.ptp(rows, axis=0) > 0) | (covariance.diagonal() > rounding)
    return covariance * outer(varies)


def _ledoit_wolf(rows: np.ndarray) -> np.ndarray:
    """Shrunk in units of each feature's deviation, as in scikit-learn's LDA."""
    scaler = StandardScaler().fit(rows)
    return ledoit_wolf(scaler.transform(rows))[0] * outer(scaler.scale_)


def _fitted_by(estimator: Any, rows: np.ndarray) -> np.ndarray:
    estimator = clone(estimator, safe=False)
    estimator.fit(rows)
    if not hasattr(estimator, "covariance_"):
        raise ValueError(f"{type(estimator).__name__} does not have a covariance_ attribute")
    return np.atleast_2d(estimator.covariance_)
