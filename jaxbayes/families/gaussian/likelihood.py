"""Gaussian class-conditional densities."""

import math
from dataclasses import field, replace
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbayes.arrays import divide
from jaxbayes.families.affine import AffineLikelihood
from jaxbayes.families.gaussian import forms, subspaces
from jaxbayes.families.gaussian.factors import Structure, diagonal_of, invert_lower, outer
from jaxbayes.inputs import AnyArray
from jaxbayes.kernels.forms import Choice, Form
from jaxbayes.kernels.products import contract
from jaxbayes.origins import difference, rounded, split
from jaxbayes.priors import without
from jaxbayes.scoring import KernelLikelihood, Request
from jaxbayes.slices import Slice
from jaxbayes.trees import pytree

# Up to here a sampler gives each row a copy of its class's factor. Wider ones go class by class.
_MAX_GATHERED_FEATURES = 4


@pytree
class GaussianLikelihood(KernelLikelihood):
    """log p(x | k) = log |det W| - |W (x - mean)|^2 / 2 - d log(2 pi) / 2

    Any real leaves make a valid likelihood. When training, freeze `origin` and `present`.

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
        factors = self._factors()
        if self.structure == "diagonal":
            factors = jax.vmap(jnp.diag)(factors)
        num_classes, d = self.shape
        return jnp.broadcast_to(contract("kij,klj->kil", factors, factors), (num_classes, d, d))

    def variances_along(self, direction: jax.Array) -> jax.Array:
        """The variance of `direction . x` in each class, (K,)."""
        factors = self._factors()
        if self.structure == "diagonal":
            loadings = factors * direction[None]
        else:
            loadings = contract("kij,i->kj", factors, direction)
        return jnp.broadcast_to(jnp.sum(loadings**2, axis=1), self.shape[:1])

    def linear_scores(self) -> AffineLikelihood:
        """The scores less that of class 0, if all classes have its covariance."""
        whitener, origin = self._effective_whitener()[0], self.origin[:, 0]
        gaps = (self.offset - self.offset[:1]) + difference(self.origin, origin[:, None])
        if self.structure == "diagonal":
            points = gaps * whitener[None]
            weights = points * whitener[None]
        else:
            points = contract("ij,kj->ki", whitener, gaps)
            weights = contract("ij,ki->kj", whitener, points)
        intercepts = -0.5 * jnp.sum(points**2, axis=1) - contract(
            "kd,d->k", weights, self.offset[0]
        )
        return AffineLikelihood(weights, without(self.present == 0, intercepts), origin)

    def sample(self, key: jax.Array, y: jax.Array) -> jax.Array:
        """A row from each of the classes `y`, (n,). An ignored feature keeps its mean."""
        factors = self._factors()
        noise = jax.random.normal(key, (len(y), self.shape[1]), factors.dtype)
        centres, rest = rounded(self.origin, self.offset, factors.dtype)
        return centres[y] + (rest[y] + _coloured(noise, factors, y))

    def translated(self, origin: np.ndarray) -> Self:
        return replace(self, origin=self.origin - origin[:, None].astype(self.origin.dtype))

    @partial(jax.jit, static_argnames="features")
    def marginal(self, features: tuple[int, ...]) -> Self:
        """The Gaussians of those features, in that order."""
        columns, whitener = np.array(features), self._effective_whitener()
        if self.structure == "diagonal":
            return self._of_columns(columns, whitener[:, columns])
        return self._of_columns(columns, subspaces.marginal_whitener(whitener, columns))

    def sliced(self, features: tuple[int, ...], at: AnyArray) -> Slice:
        """This likelihood as a function of `features`, with the others as in `at`, (d,)."""
        origin, offset = (jnp.asarray(part, self.offset.dtype) for part in split(at))
        return self._sliced(features, origin, offset)

    @partial(jax.jit, static_argnames="features")
    def _sliced(self, features: tuple[int, ...], origin: jax.Array, offset: jax.Array) -> Slice:
        columns, whitener = np.array(features), self._effective_whitener()
        gaps = difference(origin[:, None], self.origin) + (offset[None] - self.offset)
        gaps = jnp.asarray(gaps).at[:, columns].set(0)
        if self.structure == "diagonal":
            part, shift, residual = whitener[:, columns], gaps[:, columns], whitener * gaps
        else:
            whitened = contract("kij,kj->ki", whitener, gaps)
            part, shift, residual = subspaces.conditional(whitener, columns, whitened)
        conditional = self._of_columns(columns, part)
        conditional = replace(conditional, offset=conditional.offset + shift)
        whole = log_normaliser(self._diagonal(whitener), is_absolute=True)
        free = log_normaliser(self._diagonal(part), is_absolute=True)
        return Slice(conditional, whole - free - 0.5 * jnp.sum(residual**2, axis=1))

    def _of_columns(self, columns: np.ndarray, whitener: jax.Array) -> Self:
        return replace(
            self,
            origin=self.origin[..., columns],
            offset=self.offset[..., columns],
            whitener=whitener[0] if self.structure == "shared" else whitener,
        )

    def form(self, bias: jax.Array, request: Request) -> Form | Choice:
        whitener = self._effective_whitener().astype(request.dtype)
        if request.scores != "distance":
            bias += log_normaliser(self._diagonal(whitener), request.scores == "absolute")
        centres, rest = rounded(self.origin, self.offset, request.centring_dtype)
        is_present = self.present != 0
        bias = jnp.where(is_present, bias, -jnp.inf)
        classes = forms.Classes(centres, rest.astype(request.dtype), whitener, is_present, bias)
        return forms.BY_STRUCTURE[self.structure](classes, request)

    def _diagonal(self, whitener: jax.Array) -> jax.Array:
        return whitener if self.structure == "diagonal" else diagonal_of(whitener)

    def _factors(self) -> jax.Array:
        """The covariances' Cholesky factors, shaped as `_effective_whitener`."""
        whitener = self._effective_whitener()
        if self.structure == "diagonal":
            return divide(1, whitener)
        is_used = outer(diagonal_of(whitener) != 0)
        return jnp.where(is_used, invert_lower(subspaces.invertible(whitener)), 0)

    def _effective_whitener(self) -> jax.Array:
        """(K, d) if diagonal, else lower triangles (K or 1, d, d)."""
        if self.structure == "diagonal":
            return self.whitener
        whitener = self.whitener if self.structure == "full" else self.whitener[None]
        return jnp.where(outer(diagonal_of(whitener) != 0), jnp.tril(whitener), 0)


def _coloured(noise: jax.Array, factors: jax.Array, y: jax.Array) -> jax.Array:
    """Each row of `noise` times the factor of its class."""
    if factors.ndim == 2:
        return factors[y] * noise
    if len(factors) == 1:
        return contract("ij,nj->ni", factors[0], noise)
    if noise.shape[1] <= _MAX_GATHERED_FEATURES:
        return jnp.sum(factors[y] * noise[:, None], axis=2)

    def add_class(k: jax.Array, rows: jax.Array) -> jax.Array:
        is_own = y[:, None] == jnp.asarray(k, y.dtype)
        return jnp.where(is_own, contract("ij,nj->ni", factors[k], noise), rows)

    return lax.fori_loop(0, len(factors), add_class, noise)


def log_normaliser(diagonal: jax.Array, is_absolute: bool) -> jax.Array:
    """The part that depends on the features' units is kept apart, as it can swamp the rest."""
    is_used = diagonal != 0
    largest = lax.stop_gradient(jnp.abs(diagonal)).max(axis=0, keepdims=True)
    largest = jnp.where(largest == 0, 1, largest)
    relative = jnp.log(jnp.where(is_used, jnp.abs(diagonal), largest) / largest).sum(axis=1)
    per_feature = jnp.log(largest) - 0.5 * math.log(2 * math.pi)
    if not is_absolute:
        per_feature = jnp.where(is_used.all(axis=0, keepdims=True), 0, per_feature)
    return relative + jnp.where(is_used, per_feature, 0).sum(axis=1)
