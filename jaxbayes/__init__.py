"""The Bayes classifier for JAX: the optimal rule for known distributions, QDA, LDA, naive Bayes."""

from jaxbayes.batch import batch_fit, batch_predict
from jaxbayes.classifier import BayesClassifier, Likelihood
from jaxbayes.evaluation import LossEstimate, bayes_error, expected_loss
from jaxbayes.families.base import Family, Statistics
from jaxbayes.families.bernoulli import Bernoulli
from jaxbayes.families.categorical import Categorical
from jaxbayes.families.complement import Complement
from jaxbayes.families.gaussian import Gaussian, GaussianLikelihood
from jaxbayes.families.gaussian.mixture import MixtureLikelihood
from jaxbayes.families.mixed import Mixed
from jaxbayes.families.multinomial import Multinomial
from jaxbayes.families.poisson import Poisson
from jaxbayes.fitting import estimate, fit, summarize
from jaxbayes.grid import BoundaryLine, boundary_lines, decision_grid
from jaxbayes.kernels.backends import use_backend
from jaxbayes.known import from_gaussians, from_mixtures
from jaxbayes.storage import load, save

__version__ = "0.1.0"

__all__ = [
    "BayesClassifier",
    "Bernoulli",
    "BoundaryLine",
    "Categorical",
    "Complement",
    "Family",
    "Gaussian",
    "GaussianLikelihood",
    "Likelihood",
    "LossEstimate",
    "Mixed",
    "MixtureLikelihood",
    "Multinomial",
    "Poisson",
    "Statistics",
    "batch_fit",
    "batch_predict",
    "bayes_error",
    "boundary_lines",
    "decision_grid",
    "estimate",
    "expected_loss",
    "fit",
    "from_gaussians",
    "from_mixtures",
    "load",
    "save",
    "summarize",
    "use_backend",
]
