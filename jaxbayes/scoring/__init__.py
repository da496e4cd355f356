"""Getting rows, wherever they are held, through a likelihood's kernel."""

from jaxbayes.scoring.likelihood import (
    DiscreteLikelihood,
    KernelLikelihood,
    Request,
    require_density,
)
from jaxbayes.scoring.scorer import Scorer

__all__ = ["DiscreteLikelihood", "KernelLikelihood", "Request", "Scorer", "require_density"]
