"""Gaussian class-conditional densities."""

import math
from dataclasses import field, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbayes.families.gaussian import forms
from jaxbayes.families.gaussian.factors import (
    Structure,
    diagonal_of,
    identity_like,
    invert_lower,
    outer,
)
from jaxbayes.kernels.forms import Choice, Form, contract, pytree
from jaxbayes.origins import rounded
from jaxbayes.scoring import KernelLikelihood, Request


@pytree
class GaussianLikelihood(KernelLikelihood):
    """log p(x | k) = log |det W| - |W (x - mean)|^2 / 2 - d log(2 pi) / 2

    Any real values of the leaves make a valid likelihood. When training, freeze `origin`.

    Attributes:
        origin: (2, K, d). A class's mean is `origin[0] + origin[1] + offset`.
        offset: (K, d).
        whitener: W, the inverse of the covariance's Cholesky factor: (K, d, d) if the structure
            is "full", (d, d) if "shared", and its diagonal (K, d) if "diagonal". Only the lower
            triangle is read. A feature with zero on the diagonal is ignored.
        present: (K,), 0 for a class that had no rows, and which is therefore impossible.
    """

    origin: jax.Array
    offset: jax.Array
    whitener: jax.Array
    present: jax.Array
    structure: Structure = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.offset.shape[-2], self.offset.shape[-1]

    @property
    def means(self) -> jax.Array:
        """(K, d)"""
        return self.origin[0] + (self.origin[1] + self.offset)

    @property
    def covariances(self) -> jax.Array:
        """(K, d, d), whatever the structure. An ignored feature has zero variance."""
        whitener = self._effective_whitener()
        if self.structure == "diagonal":
            whitener = jax.vmap(jnp.diag)(whitener)
        is_used = outer(diagonal_of(whitener) != 0)
        factors = jnp.where(
            is_used, invert_lower(jnp.where(is_used, whitener, identity_like(whitener))), 0
        )
        num_classes, d = self.shape
        return jnp.broadcast_to(contract("kij,klj->kil", factors, factors), (num_classes, d, d))

    def translated(self, origin: np.ndarray) -> Self:
        return replace(self, origin=self.origin - origin[:, None].astype(self.origin.dtype))

    def form(self, bias: jax.Array, request: Request) -> Form | Choice:
        whitener = self._effective_whitener().astype(request.dtype)
        if request.scores != "distance":
            diagonal = whitener if self.structure == "diagonal" else diagonal_of(whitener)
            bias += _log_normaliser(diagonal, request.scores == "absolute")
        centres, rest = rounded(self.origin, self.offset, request.centring_dtype)
        is_present = self.present != 0
        bias = jnp.where(is_present, bias, -jnp.inf)
        classes = forms.Classes(centres, rest.astype(request.dtype), whitener, is_present, bias)
        return forms.BY_STRUCTURE[self.structure](classes, request)

    def _effective_whitener(self) -> jax.Array:
        """(K, d) if diagonal, else lower triangles (K or 1, d, d)."""
        if self.structure == "diagonal":
            return self.whitener
        whitener = self.whitener if self.structure == "full" else self.whitener[None]
        return jnp.where(outer(diagonal_of(whitener) != 0), jnp.tril(whitener), 0)


def _log_normaliser(diagonal: jax.Array, is_absolute: bool) -> jax.Array:
    """The part that depends on the features' units is kept apart, as it can swamp the rest."""
    is_used = diagonal != 0
    largest = lax.stop_gradient(jnp.abs(diagonal)).max(axis=0, keepdims=True)
    largest = jnp.where(largest == 0, 1, largest)
    relative = jnp.log(jnp.where(is_used, jnp.abs(diagonal), largest) / largest).sum(axis=1)
    per_feature = jnp.log(largest) - 0.5 * math.log(2 * math.pi)
    if not is_absolute:
        per_feature = jnp.where(is_used.all(axis=0, keepdims=True), 0, per_feature)
    return relative + jnp.where(is_used, per_feature, 0).sum(axis=1)
