"""What a likelihood provides to be scored by the kernels."""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple, Self

import jax
import numpy as np

from jaxbayes.kernels import tuning
from jaxbayes.kernels.forms import Choice, Form

# "relative" scores may leave out a term that is the same for all classes; "absolute" ones are
# log-probabilities; "distance" is minus half the squared Mahalanobis distance.
Scores = Literal["relative", "absolute", "distance"]


class Request(NamedTuple):
    """What a score form is built for."""

    scores: Scores
    dtype: np.dtype
    centring_dtype: np.dtype  # float64 for host rows with more digits than `dtype`
    tuning: tuning.Tuning


class KernelLikelihood(ABC):
    """A likelihood that can write itself as one of the kernels' score forms."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """(classes, features)"""

    @abstractmethod
    def form(self, bias: jax.Array, request: Request) -> Form | Choice:
        """The scores, with `bias` added."""

    @abstractmethod
    def translated(self, origin: np.ndarray) -> Self:
        """The likelihood of `x - origin`, for a two-part origin (2, d), 0 in counted columns."""

    def measured_columns(self) -> np.ndarray:
        """Which columns have no natural zero, and so may be centred. The others are counted."""
        return np.ones(self.shape[1], bool)

    def has_density(self) -> bool:
        """False if the scores only rank the classes."""
        return True

    def takes_sparse(self) -> bool:
        return False

    def log_prob(self, x: Any) -> jax.Array:
        """log p(x | class): (..., d) -> (..., K)"""
        from jaxbayes.scoring.scorer import Scorer  # which imports this module

        return Scorer(self, None, None)("scores", x)


class DiscreteLikelihood(KernelLikelihood):
    """One whose columns are all counts or codes."""

    def measured_columns(self) -> np.ndarray:
        return np.zeros(self.shape[1], bool)

    def translated(self, origin: np.ndarray) -> Self:
        return self


def require_density(likelihood: Any) -> None:
    if isinstance(likelihood, KernelLikelihood) and not likelihood.has_density():
        raise TypeError(f"{type(likelihood).__name__} has no density")
