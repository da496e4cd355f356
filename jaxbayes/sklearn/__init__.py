"""scikit-learn estimators. A fitted one exposes its `BayesClassifier` as `model_`."""

from jaxbayes.sklearn.categorical import CategoricalNB
from jaxbayes.sklearn.convert import from_sklearn
from jaxbayes.sklearn.counts import BernoulliNB, ComplementNB, MultinomialNB, PoissonNB
from jaxbayes.sklearn.discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from jaxbayes.sklearn.gaussian import GaussianNB, OptimalBayesClassifier
from jaxbayes.sklearn.mixed import MixedNB

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "MixedNB",
    "MultinomialNB",
    "OptimalBayesClassifier",
    "PoissonNB",
    "QuadraticDiscriminantAnalysis",
    "from_sklearn",
]
