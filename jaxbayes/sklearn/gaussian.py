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
from jaxbayes.sklearn.base import FLOAT64, BayesEstimator, State, fitted
from jaxbayes.sklearn.parameters import as_priors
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
    the names of the classes, in sorted order. Either one that is None is estimated as in QDA.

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
        return Gaussian("full" if self.covariances is None else "diagonal")

    def _priors(self) -> np.ndarray | None:
        return as_priors(self.priors, len(self.classes_))

    def _learn(self, X: Any, y: Any, classes: np.ndarray | None, sample_weight: Any) -> None:
        if classes is None and self.means is not None and np.isin(y, range(len(self.means))).all():
            classes = np.arange(len(self.means))  # the rows need not show every class
        super()._learn(X, y, classes, sample_weight)
        shape = len(self.classes_), self.n_features_in_
        if self.means is not None and np.shape(self.means) != shape:
            raise ValueError(f"means has shape {np.shape(self.means)}, but X and y need {shape}")

    def _estimate(self, state: State) -> BayesClassifier:
        means = state.statistics.means() if self.means is None else self.means
        covariances = self.covariances
        if covariances is None:
            covariances = covariances_of(super()._estimate(state).likelihood)
            covariances += (covariances == 0) * np.eye(self.n_features_in_)  # constant features
        with jax.enable_x64(True):
            means, covariances = np.asarray(means, float), np.asarray(covariances, float)
            return on_host(from_gaussians(means, covariances, state.priors), FLOAT64)

    def _predictor(self) -> BayesEstimator:
        if hasattr(self, "_state") or self.means is None or self.covariances is None:
            return self
        return clone(self).fit(np.asarray(self.means, float), np.arange(len(self.means)))


def covariances_of(likelihood: Any) -> np.ndarray:
    """A host likelihood's covariances, in float64."""
    with jax.enable_x64(True):
        return np.array(_covariances(likelihood))


@jax.jit  # one compilation, not one for each operation
def _covariances(likelihood: Any) -> jax.Array:
    return likelihood.covariances
