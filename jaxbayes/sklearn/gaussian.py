"""Gaussian naive Bayes, and the optimal classifier for known Gaussians."""

from typing import Any

import jax
import numpy as np
from sklearn.base import clone

from jaxbayes.arrays import divide, on_host
from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.base import Missing
from jaxbayes.families.gaussian import Gaussian
from jaxbayes.known import from_gaussians
from jaxbayes.sklearn.base import FLOAT64, BayesEstimator
from jaxbayes.sklearn.parameters import as_priors
from jaxbayes.sklearn.state import State, fitted
from jaxbayes.training_data import TrainingData


class GaussianNB(BayesEstimator):
    """Gaussian naive Bayes.

    Args:
        priors: (K,), summing to 1; by default the class frequencies.
        var_smoothing: None for the unit-free rule, which changes only variances that are zero.
            A number adds that share of the largest feature variance to all, as in scikit-learn.
        missing: "marginalize" leaves NaN cells out.
        loss: (K, K); `loss[k, a]` is the cost of predicting class a when the truth is k.
    """

    def __init__(
        self,
        *,
        priors: Any = None,
        var_smoothing: float | None = None,
        missing: Missing = "error",
        loss: Any = None,
    ):
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.missing = missing
        self.loss = loss

    def _family(self, data: TrainingData) -> Gaussian:
        return Gaussian("diagonal", smoothing=self.var_smoothing, missing=self.missing)

    def _priors(self) -> np.ndarray | None:
        priors = as_priors(self.priors, len(self.classes_))
        if priors is not None and not np.isclose(priors.sum(), 1):
            raise ValueError(f"The sum of the priors should be 1. It is {priors.sum()}.")
        return priors

    @fitted
    def class_prior_(self) -> np.ndarray:
        return self._class_priors

    @fitted
    def theta_(self) -> np.ndarray:
        return self._state.statistics.means()

    @fitted
    def var_(self) -> np.ndarray:
        likelihood = self._host_model.likelihood
        return divide(1, getattr(likelihood, "complete", likelihood).whitener) ** 2

    @fitted
    def epsilon_(self) -> float:
        return self._state.family.added_variance(self._state.statistics)


class OptimalBayesClassifier(BayesEstimator):
    """The Bayes classifier for Gaussian classes that are known.

    Given means and covariances it predicts at once, with labels 0 to K - 1; `fit` then only takes
    the names of the classes, in sorted order. Given neither, it estimates them as QDA does.

    Args:
        means: (K, d).
        covariances: (K, d, d), or one (d, d) for all classes.
        priors: (K,), equal by default.
        loss: (K, K); `loss[k, a]` is the cost of predicting class a when the truth is k.
    """

    def __init__(
        self, means: Any = None, covariances: Any = None, priors: Any = None, *, loss: Any = None
    ):
        self.means = means
        self.covariances = covariances
        self.priors = priors
        self.loss = loss

    def _family(self, data: TrainingData) -> Gaussian:
        if (self.means is None) != (self.covariances is None):
            raise ValueError("give both means and covariances, or neither to have them estimated")
        return Gaussian("full" if self.means is None else "diagonal")

    def _priors(self) -> np.ndarray | None:
        num_classes = len(self.classes_)
        return np.ones(num_classes) if self.priors is None else as_priors(self.priors, num_classes)

    def _learn(self, X: Any, y: Any, classes: np.ndarray | None, sample_weight: Any) -> None:
        if self.means is None or y is None:
            return super()._learn(X, y, classes, sample_weight)
        labels, indices = np.asarray(y), np.arange(len(self.means))
        if classes is None and labels.dtype.kind in "iu" and np.isin(labels, indices).all():
            classes = indices  # the rows need not show every class
        super()._learn(X, y, classes, sample_weight)
        shape = len(self.classes_), self.n_features_in_
        if np.shape(self.means) != shape:
            raise ValueError(f"means has shape {np.shape(self.means)}, but X and y need {shape}")
        self._host_model  # noqa: B018 (a bad covariance is refused now)
        return None

    def _estimate(self, state: State) -> BayesClassifier:
        if state.parameters["means"] is None:
            return super()._estimate(state)
        known = [np.asarray(state.parameters[name], float) for name in ("means", "covariances")]
        with jax.enable_x64(True):
            return on_host(from_gaussians(known[0], known[1], state.priors), FLOAT64)

    def _predictor(self) -> BayesEstimator:
        if hasattr(self, "_state") or self.means is None or self.covariances is None:
            return self
        return clone(self).fit(np.asarray(self.means, float), np.arange(len(self.means)))
