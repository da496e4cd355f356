"""Gaussian classes: QDA, LDA, Gaussian naive Bayes, and the optimal rule for known ones."""

from jaxbayes.families.gaussian.family import Gaussian
from jaxbayes.families.gaussian.likelihood import GaussianLikelihood
from jaxbayes.families.gaussian.statistics import GaussianStatistics

__all__ = ["Gaussian", "GaussianLikelihood", "GaussianStatistics"]
