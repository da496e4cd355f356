"""The Bayes classifier for JAX: the optimal rule for known distributions, QDA, LDA, naive Bayes."""

from jaxbayes.batch import batch_fit, batch_predict
from jaxbayes.classifier import BayesClassifier, Likelihood
from jaxbayes.families.base import Family, Statistics
from jaxbayes.families.gaussian import Gaussian, GaussianLikelihood
from jaxbayes.fitting import estimate, fit, summarize
from jaxbayes.known import from_gaussians

__all__ = [
    "BayesClassifier",
    "Family",
    "Gaussian",
    "GaussianLikelihood",
    "Likelihood",
    "Statistics",
    "batch_fit",
    "batch_predict",
    "estimate",
    "fit",
    "from_gaussians",
    "summarize",
]
