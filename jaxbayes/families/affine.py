"""Scores that are given as weights and intercepts, with no distribution behind them."""

from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np

from jaxbayes import origins
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.products import contract
from jaxbayes.scoring import KernelLikelihood, Request
from jaxbayes.trees import pytree


@pytree
class AffineLikelihood(KernelLikelihood):
    """weights[k] . (x - origin[0] - origin[1]) + intercepts[k]"""

    weights: Any  # (K, d)
    intercepts: Any  # (K,)
    origin: Any  # (2, d)

    @classmethod
    def about(cls, centre: np.ndarray, weights: np.ndarray, at_centre: np.ndarray) -> Self:
        origin, offset = origins.split(centre)
        return cls(weights, at_centre - weights @ offset, origin)

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape[-2], self.weights.shape[-1]

    def has_density(self) -> bool:
        return False

    def translated(self, origin: np.ndarray) -> Self:
        return replace(self, origin=self.origin - origin.astype(self.origin.dtype))

    def form(self, bias: jax.Array, request: Request) -> Linear:
        if request.scores == "distance":
            raise TypeError("AffineLikelihood has no Mahalanobis distance")
        centre, rest = origins.rounded(self.origin, 0 * self.origin[0], request.centring_dtype)
        weights, rest = self.weights.astype(request.dtype), rest.astype(request.dtype)
        bias += self.intercepts.astype(request.dtype) - contract("kd,d->k", weights, rest)
        return Linear(centre, weights, bias)
