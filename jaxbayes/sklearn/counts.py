"""Naive Bayes for counts and binary features, dense or sparse."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import Tags

from jaxbayes.families.base import Missing
from jaxbayes.families.bernoulli import Bernoulli
from jaxbayes.families.complement import Complement
from jaxbayes.families.multinomial import Multinomial
from jaxbayes.families.poisson import Poisson
from jaxbayes.priors import plain
from jaxbayes.sklearn.base import BayesEstimator
from jaxbayes.sklearn.parameters import as_priors
from jaxbayes.sklearn.state import fitted
from jaxbayes.training_data import TrainingData

_LEAST_UNFORCED_ALPHA = 1e-10


class DiscreteNB(BayesEstimator):
    """The parameters that the estimators for counts and codes have in common."""

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        missing: Missing = "error",
        loss: Any = None,
    ):
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.missing = missing
        self.loss = loss

    def _priors(self) -> np.ndarray | None:
        if self.class_prior is None and not self.fit_prior:
            return np.ones(len(self.classes_))
        return as_priors(self.class_prior, len(self.classes_))

    def _alpha(self) -> np.ndarray:
        alpha = np.array(self.alpha, np.float64)
        if alpha.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                "When alpha is an array, it should contains `n_features`. "
                f"Its shape is {alpha.shape}, and there are {self.n_features_in_} features."
            )
        if not alpha.min() >= 0:
            raise ValueError(f"All values in alpha must be greater than 0. One is {alpha.min()}.")
        if alpha.min() >= _LEAST_UNFORCED_ALPHA or self.force_alpha:
            return alpha
        warnings.warn(
            "alpha too small will result in numeric errors, setting alpha = "
            f"{_LEAST_UNFORCED_ALPHA:.1e}. With force_alpha=True it is handled exactly.",
            stacklevel=5,
        )
        return np.maximum(alpha, _LEAST_UNFORCED_ALPHA)

    @fitted
    def class_log_prior_(self) -> np.ndarray:
        return np.log(self._class_priors)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the Gaussian blobs of scikit-learn's checks
        tags.input_tags.positive_only = getattr(self, "binarize", None) is None
        return tags


class CountNB(DiscreteNB):
    @fitted
    def feature_count_(self) -> np.ndarray:
        return self._state.statistics.totals.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MultinomialNB(CountNB):
    """Naive Bayes for word counts.

    Args:
        alpha: the smoothing count, once or for each feature.
        force_alpha: if False, an alpha below 1e-10 is raised to that.
        fit_prior: whether priors default to the class frequencies, or are equal.
        class_prior: (K,).
        missing: "marginalize" leaves NaN cells out.
        loss: (K, K); `loss[k, a]` is the cost of predicting class a when the truth is k.
    """

    def _family(self, data: TrainingData) -> Multinomial:
        return Multinomial(self._alpha(), self.missing)

    @fitted
    def feature_log_prob_(self) -> np.ndarray:
        return plain(self._host_model.likelihood.logits)


class PoissonNB(CountNB):
    """Naive Bayes for independent counts of events. For the parameters, see `MultinomialNB`."""

    def _family(self, data: TrainingData) -> Poisson:
        return Poisson(self._alpha(), self.missing)

    @fitted
    def rate_(self) -> np.ndarray:
        return np.exp(self._host_model.likelihood.log_rates)


class ComplementNB(CountNB):
    """Complement naive Bayes. Priors are equal unless `class_prior` is given.

    `norm` normalises each class's weights. For the other parameters, see `MultinomialNB`.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
        missing: Missing = "error",
        loss: Any = None,
    ):
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            missing=missing,
            loss=loss,
        )
        self.norm = norm

    def _family(self, data: TrainingData) -> Complement:
        return Complement(self._alpha(), bool(self.norm), self.missing)

    @fitted
    def class_log_prior_(self) -> np.ndarray:
        """As in scikit-learn, this reports frequencies that prediction does not use."""
        masses = self.class_count_ if self._state.priors is None else self._state.priors
        return np.log(masses / masses.sum())

    @fitted
    def feature_all_(self) -> np.ndarray:
        return self.feature_count_.sum(axis=0)

    @fitted
    def feature_log_prob_(self) -> np.ndarray:
        return -plain(-self._host_model.likelihood.weights)


class BernoulliNB(CountNB):
    """Naive Bayes for binary features.

    A value above `binarize` is present; None takes values as they are. For the other parameters,
    see `MultinomialNB`.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        missing: Missing = "error",
        loss: Any = None,
    ):
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            missing=missing,
            loss=loss,
        )
        self.binarize = binarize

    def _family(self, data: TrainingData) -> Bernoulli:
        return Bernoulli(self._alpha(), self.binarize, self.missing)

    @fitted
    def feature_log_prob_(self) -> np.ndarray:
        return plain(-np.logaddexp(0, -self._host_model.likelihood.logits))
