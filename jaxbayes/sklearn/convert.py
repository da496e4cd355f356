"""scikit-learn's own fitted estimators as `BayesClassifier`s."""

from typing import Any

import jax
import numpy as np
from sklearn import discriminant_analysis, naive_bayes
from sklearn.utils.validation import check_is_fitted

from jaxbayes import origins
from jaxbayes.arrays import all_finite, on_device
from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.affine import AffineLikelihood
from jaxbayes.families.bernoulli import Bernoulli, BernoulliLikelihood
from jaxbayes.families.categorical import CategoricalLikelihood
from jaxbayes.families.complement import Complement, ComplementLikelihood
from jaxbayes.families.gaussian import GaussianLikelihood
from jaxbayes.families.multinomial import Multinomial, MultinomialLikelihood
from jaxbayes.inputs import float_dtype, require
from jaxbayes.known import from_gaussians
from jaxbayes.priors import as_log_prior, log_of, without
from jaxbayes.sklearn.base import BayesEstimator


def from_sklearn(fitted: Any) -> BayesClassifier:
    """The model of a fitted naive Bayes, LDA or QDA, with the same posteriors.

    Its labels are indices into `fitted.classes_`.

    >>> from sklearn.naive_bayes import GaussianNB
    >>> from_sklearn(GaussianNB().fit([[-1], [1], [1], [3]], [0, 0, 1, 1])).predict([2]).item()
    1
    """
    if isinstance(fitted, BayesEstimator):
        return fitted.model_
    for kind, convert in _CONVERTERS.items():
        if isinstance(fitted, kind):
            check_is_fitted(fitted)
            likelihood, priors = convert(fitted)
            model = BayesClassifier(likelihood, as_log_prior(priors, len(fitted.classes_)))
            if not all_finite(model):
                raise ValueError(f"this {kind.__name__} has parameters that are not finite")
            return on_device(model, float_dtype())
    names = ", ".join(kind.__name__ for kind in _CONVERTERS)
    raise TypeError(
        f"cannot convert {type(fitted).__name__}; it must be one of {names}. For a search, pass "
        "its best_estimator_; for a pipeline, its last step, which takes the transformed rows"
    )


def _stored(logs: np.ndarray) -> np.ndarray:
    return without(logs == -np.inf, logs)


def _all_present(fitted: Any) -> Any:
    return np.ones(len(fitted.classes_))


def _gaussian(fitted: Any) -> tuple[Any, Any]:
    variances: Any = fitted.var_.astype(float)
    require(variances > 0, lambda k, j: f"class {k} has no variance in column {j}")
    origin, offset = origins.split(fitted.theta_.astype(float))
    likelihood = GaussianLikelihood(
        origin, offset, variances**-0.5, _all_present(fitted), "diagonal"
    )
    return likelihood, fitted.class_prior_


def _quadratic(fitted: Any) -> tuple[Any, Any]:
    axes, variances = np.array(fitted.rotations_, float), np.array(fitted.scalings_, float)
    with jax.enable_x64(True):
        model = from_gaussians(fitted.means_.astype(float), axes * variances[:, None] @ axes.mT)
        return jax.device_get(model.likelihood), fitted.priors_


def _linear(fitted: Any) -> tuple[Any, Any]:
    """Only the linear scores: the "svd" solver does not keep the covariance."""
    weights, intercepts = fitted.coef_.astype(float), fitted.intercept_.astype(float)
    priors = fitted.priors_.astype(float)
    require(priors > 0, lambda k: f"class {k} has prior 0, so its intercept is lost")
    if len(priors) == 2:
        weights, intercepts = np.r_[0 * weights, weights], np.r_[0, intercepts]
    centre = priors @ fitted.means_
    at_centre = intercepts + weights @ centre - np.log(priors)
    weights, at_centre = weights - priors @ weights, at_centre - priors @ at_centre
    return AffineLikelihood.about(centre, weights, at_centre), priors


def _multinomial(fitted: Any) -> tuple[Any, Any]:
    parts: Any = _stored(fitted.feature_log_prob_), _all_present(fitted), Multinomial().reading()
    return MultinomialLikelihood(*parts), np.exp(fitted.class_log_prior_)


def _complement(fitted: Any) -> tuple[Any, Any]:
    parts: Any = -_stored(-fitted.feature_log_prob_), _all_present(fitted), Complement().reading()
    return ComplementLikelihood(*parts), _all_present(fitted)  # scikit-learn ignores its priors


def _bernoulli(fitted: Any) -> tuple[Any, Any]:
    logits: Any = _stored(fitted.feature_log_prob_) - log_of(-np.expm1(fitted.feature_log_prob_))
    reading = Bernoulli(threshold=fitted.binarize).reading()
    likelihood = BernoulliLikelihood(logits, _all_present(fitted), reading)
    return likelihood, np.exp(fitted.class_log_prior_)


def _categorical(fitted: Any) -> tuple[Any, Any]:
    logits: Any = _stored(np.concatenate(fitted.feature_log_prob_, axis=1))
    sizes = tuple(table.shape[1] for table in fitted.feature_log_prob_)
    likelihood = CategoricalLikelihood(logits, _all_present(fitted), sizes, "error")
    return likelihood, np.exp(fitted.class_log_prior_)


_CONVERTERS = {
    naive_bayes.GaussianNB: _gaussian,
    naive_bayes.MultinomialNB: _multinomial,
    naive_bayes.ComplementNB: _complement,
    naive_bayes.BernoulliNB: _bernoulli,
    naive_bayes.CategoricalNB: _categorical,
    discriminant_analysis.LinearDiscriminantAnalysis: _linear,
    discriminant_analysis.QuadraticDiscriminantAnalysis: _quadratic,
}
