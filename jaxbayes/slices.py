"""Likelihoods of a few features, with the others held at one point."""

from dataclasses import field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.kernels.forms import Choice, Form, pytree
from jaxbayes.scoring import KernelLikelihood, Request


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
        rows = jnp.broadcast_to(self.at.astype(x.dtype), (*x.shape[:-1], len(self.at)))
        return self.likelihood.log_prob(rows.at[..., np.array(self.features)].set(x))
