"""Linear and quadratic discriminant analysis."""

import warnings
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from jaxbayes.arrays import divide
from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.affine import AffineLikelihood
from jaxbayes.families.gaussian import Gaussian
from jaxbayes.families.gaussian.discriminants import Discriminants
from jaxbayes.families.gaussian.factors import diagonal_of
from jaxbayes.scoring import Scorer
from jaxbayes.sklearn.base import BayesEstimator
from jaxbayes.sklearn.covariances import class_covariances
from jaxbayes.sklearn.parameters import as_priors
from jaxbayes.sklearn.state import State, fitted
from jaxbayes.training_data import TrainingData

# A feature's variance over the part of it that the earlier features do not explain.
_MAX_FLOAT32_INFLATION = 1e5


class DiscriminantAnalysis(BayesEstimator):
    shrinkage: Any
    priors: Any
    covariance_estimator: Any

    def _priors(self) -> np.ndarray | None:
        return as_priors(self.priors, len(self.classes_), name="priors")

    def _reads_rows(self) -> bool:
        """Whether covariances come from an estimator that needs all of a class's rows at once."""
        if self.covariance_estimator is not None and self.shrinkage not in (None, 0):
            raise ValueError(
                "covariance_estimator and shrinkage parameters are not None. "
                "Only one of the two can be set."
            )
        return self.covariance_estimator is not None or self.shrinkage == "auto"

    def _shrunk(self, family: Gaussian) -> Gaussian:
        if self._reads_rows() or not self.shrinkage:
            return family
        return replace(family, shrinkage=self.shrinkage, target="mean_variance")

    def _summarize(self, family: Any, data: TrainingData, is_whole: bool) -> Any:
        statistics: Any = super()._summarize(family, data, is_whole)
        if not self._reads_rows():
            return statistics
        if not is_whole or (data.weights is not None and (data.weights % 1).any()):
            raise ValueError(
                "shrinkage='auto' and covariance_estimator need all rows at once, with whole "
                "weights; for partial_fit or other weights, give shrinkage as a number"
            )
        covariances = class_covariances(data, len(self.classes_), self.covariance_estimator)
        return statistics.with_covariances(covariances)

    @fitted
    def priors_(self) -> np.ndarray:
        return self._class_priors

    @fitted
    def means_(self) -> np.ndarray:
        return self._state.statistics.means()

    @fitted
    def _needs_float64(self) -> bool:
        stats, whitener = self._state.statistics, self._host_model.likelihood.whitener
        return bool((diagonal_of(whitener) ** 2 * stats.variances()).max() > _MAX_FLOAT32_INFLATION)

    @fitted
    def _covariances(self) -> np.ndarray:
        with jax.enable_x64(True):
            return np.array(self._host_model.likelihood.covariances)


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, DiscriminantAnalysis
):
    """Gaussian classes with one covariance.

    Args:
        solver: changes no posterior. As in scikit-learn, only "svd" centres `transform`, `coef_`
            and `intercept_`.
        shrinkage: toward the mean variance: a number in [0, 1], or "auto" for Ledoit-Wolf.
        priors: (K,); by default the class frequencies. They do not affect the covariance.
        n_components: how many directions `transform` keeps; at most min(d, K - 1).
        store_covariance: whether "svd" has `covariance_`; the other solvers always do.
        tol: directions that separate the classes less than this, relative to the best, are dropped.
        covariance_estimator: one from `sklearn.covariance`, in place of `shrinkage`.
        loss: (K, K); `loss[k, a]` is the cost of predicting class a when the truth is k.
    """

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        loss: Any = None,
    ):
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.loss = loss

    def decision_function(self, X: Any) -> np.ndarray:
        """`X @ coef_.T + intercept_`: (n, K), or the log-odds (n,) for two classes."""
        scores = self._run(self._decision_scorer, "scores", X)
        scores += self._log_prior_terms
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def transform(self, X: Any) -> np.ndarray:
        """Rows on the directions that best separate the classes."""
        if self._n_features_out == 0:
            return np.empty((len(self.predict(X)), 0))
        return self._run(self._transform_scorer, "scores", X)

    def _family(self, data: TrainingData) -> Gaussian:
        if (self.n_components or 0) > self._max_components():
            raise ValueError(
                "n_components cannot be larger than min(n_features, n_classes - 1). "
                f"It is {self.n_components}, for {self.n_features_in_} feature(s) and "
                f"{len(self.classes_)} class(es)."
            )
        return self._shrunk(Gaussian("shared"))

    def _priors(self) -> np.ndarray | None:
        priors = super()._priors()
        if priors is not None and abs(priors.sum() - 1) > 1e-5:
            warnings.warn("The priors do not sum to 1. Renormalizing", stacklevel=4)
        return priors

    def _max_components(self) -> int:
        return min(self.n_features_in_, len(self.classes_) - 1)

    @fitted
    def xbar_(self) -> np.ndarray:
        return self._discriminants.centre

    @fitted
    def covariance_(self) -> np.ndarray:
        if self.solver == "svd" and not self.store_covariance:
            raise AttributeError("covariance_ needs store_covariance=True")
        return self._covariances[0]

    @fitted
    def coef_(self) -> np.ndarray:
        return self._decision.weights

    @fitted
    def intercept_(self) -> np.ndarray:
        at_origin = self._decision.intercepts + self._log_prior_terms
        return at_origin - self.coef_ @ self._decision.origin.sum(axis=0)

    @fitted
    def scalings_(self) -> np.ndarray:
        columns, spreads = self._directions
        if self._state.parameters["solver"] == "eigen":
            return columns
        return columns[:, : np.sum(spreads > self._state.parameters["tol"] * spreads[0])]

    @fitted
    def explained_variance_ratio_(self) -> np.ndarray:
        variances = self._directions[1] ** 2
        return divide(variances, variances.sum())[: self._num_components]

    @fitted
    def _num_components(self) -> int:
        return self._state.parameters["n_components"] or self._max_components()

    @fitted
    def _n_features_out(self) -> int:
        return min(self._num_components, self.scalings_.shape[1])

    @fitted
    def _discriminants(self) -> Discriminants:
        return Discriminants.of(self._host_model.likelihood, self.priors_)

    @fitted
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        return self._discriminants.directions()

    @fitted
    def _reference_point(self) -> np.ndarray:
        is_centred = self._state.parameters["solver"] == "svd"
        return self.xbar_ if is_centred else np.zeros_like(self.xbar_)

    @fitted
    def _log_prior_terms(self) -> np.ndarray:
        """Kept out of the kernel, to which an infinite score means a bad row."""
        return np.diff(np.log(self.priors_)) if len(self.classes_) == 2 else np.log(self.priors_)

    @fitted
    def _decision(self) -> AffineLikelihood:
        is_binary = len(self.classes_) == 2
        about = self.xbar_ if is_binary else self._reference_point  # log-odds are the same anyway
        terms = self._discriminants.linear_scores(about)
        return AffineLikelihood.about(
            about, *(np.diff(t, axis=0) if is_binary else t for t in terms)
        )

    @fitted
    def _decision_scorer(self) -> Scorer:
        return Scorer(self._decision, None, None)

    @fitted
    def _transform_scorer(self) -> Scorer:
        weights = self.scalings_[:, : self._n_features_out].T
        projection = AffineLikelihood.about(self._reference_point, weights, np.zeros(len(weights)))
        return Scorer(projection, None, None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class QuadraticDiscriminantAnalysis(DiscriminantAnalysis):
    """Gaussian classes, each with its own covariance.

    Args:
        solver, tol: accepted, and change nothing.
        shrinkage: toward the mean variance: a number in [0, 1], or "auto" for Ledoit-Wolf.
        priors: (K,); by default the class frequencies.
        reg_param: shrinkage toward the identity, applied last.
        store_covariance: whether there is a `covariance_`.
        covariance_estimator: one from `sklearn.covariance`, in place of `shrinkage`.
        pooling: from 0 to 1, how far each covariance moves to the pooled one. 1 gives LDA.
        loss: (K, K); `loss[k, a]` is the cost of predicting class a when the truth is k.
    """

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        pooling: float = 0.0,
        loss: Any = None,
    ):
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.pooling = pooling
        self.loss = loss

    def decision_function(self, X: Any) -> np.ndarray:
        """The joint log-probability without its 2 pi: (n, K), or the log-odds for two classes."""
        scores = self.predict_joint_log_proba(X)
        if len(self.classes_) == 2:
            return scores[:, 1] - scores[:, 0]
        scores += 0.5 * self.n_features_in_ * np.log(2 * np.pi)
        return scores

    def _family(self, data: TrainingData) -> Gaussian:
        return self._shrunk(Gaussian("full", pooling=self.pooling))

    def _estimate(self, state: State) -> BayesClassifier:
        if reg_param := state.parameters["reg_param"]:
            family = replace(state.family, shrinkage=reg_param, target="identity")
            state = replace(
                state, family=family, statistics=state.family.in_own_units(state.statistics)
            )
        return super()._estimate(state)

    @fitted
    def covariance_(self) -> list[np.ndarray]:
        if not self.store_covariance:
            raise AttributeError("covariance_ needs store_covariance=True")
        return list(self._covariances)

    @fitted
    def scalings_(self) -> list[np.ndarray]:
        return list(self._eigen.eigenvalues[:, ::-1])

    @fitted
    def rotations_(self) -> list[np.ndarray]:
        return list(self._eigen.eigenvectors[..., ::-1])

    @fitted
    def _eigen(self) -> Any:
        return np.linalg.eigh(self._covariances)
