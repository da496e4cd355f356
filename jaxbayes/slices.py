"""Likelihoods of a few features, with the others held at one point."""

from dataclasses import field, replace
from typing import Any, Self

import jax
import numpy as np
from jax import lax

from jaxbayes.kernels.forms import Choice, Form
from jaxbayes.scoring import KernelLikelihood, Request
from jaxbayes.trees import pytree

# Bounds the completed rows that are held at once.
_FILLED_VALUES = 2**18


@pytree
class Slice(KernelLikelihood):
    """p(x, held | k) = p(x | held, k) p(held | k), at a cost that ignores the held features.

    Attributes:
        conditional: p(x | held, k).
        log_held: log p(held | k), (K,).
    """

    conditional: KernelLikelihood
    log_held: jax.Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.conditional.shape

    def measured_columns(self) -> np.ndarray:
        return self.conditional.measured_columns()

    def form(self, bias: jax.Array, request: Request) -> Form | Choice:
        if request.scores == "distance":
            raise TypeError("a slice has no Mahalanobis distance")
        return self.conditional.form(bias + self.log_held.astype(request.dtype), request)

    def translated(self, origin: np.ndarray) -> Self:
        return replace(self, conditional=self.conditional.translated(origin))


@pytree
class Filled:
    """A slice of any likelihood: each row is completed from `at`, then scored in full."""

    likelihood: Any
    at: jax.Array
    features: tuple[int, ...] = field(metadata={"static": True})

    def log_prob(self, x: jax.Array) -> jax.Array:
        def score(point: jax.Array) -> jax.Array:
            row = self.at.astype(x.dtype).at[np.array(self.features)].set(point)
            return self.likelihood.log_prob(row[None])[0]

        points = x.reshape(-1, x.shape[-1])
        at_once = min(max(_FILLED_VALUES // len(self.at), 1), len(points))
        return lax.map(score, points, batch_size=at_once).reshape(*x.shape[:-1], -1)
