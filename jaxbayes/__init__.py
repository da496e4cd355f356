"""The Bayes classifier for JAX: the optimal rule for known distributions, QDA, LDA, naive Bayes."""

from jaxbayes.batch import batch_fit, batch_predict
from jaxbayes.classifier import BayesClassifier, Likelihood
from jaxbayes.families.base import Family, Statistics
from jaxbayes.families.bernoulli import Bernoulli
from jaxbayes.families.categorical import Categorical
from jaxbayes.families.complement import Complement
from jaxbayes.families.gaussian import Gaussian, GaussianLikelihood
from jaxbayes.families.mixed import Mixed
from jaxbayes.families.multinomial import Multinomial
from jaxbayes.families.poisson import Poisson
from jaxbayes.fitting import estimate, fit, summarize
from jaxbayes.grid import BoundaryLine, boundary_lines, decision_grid
from jaxbayes.kernels.backends import use_backend
from jaxbayes.known import from_gaussians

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
    "Mixed",
    "Multinomial",
    "Poisson",
    "Statistics",
    "batch_fit",
    "batch_predict",
    "boundary_lines",
    "decision_grid",
    "estimate",
    "fit",
    "from_gaussians",
    "summarize",
    "use_backend",
]
