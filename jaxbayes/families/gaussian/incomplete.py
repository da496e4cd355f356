"""Gaussian naive Bayes on rows with missing cells."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.families.gaussian.likelihood import GaussianLikelihood, log_normaliser
from jaxbayes.kernels.diagonal import Diagonal, IncompleteDiagonal
from jaxbayes.kernels.forms import Form
from jaxbayes.origins import rounded
from jaxbayes.scoring import KernelLikelihood, Request
from jaxbayes.trees import pytree


@pytree
class IncompleteGaussianLikelihood(KernelLikelihood):
    """The marginal density of a row's observed features. NaN marks the others."""

    complete: GaussianLikelihood

    @property
    def shape(self) -> tuple[int, int]:
        return self.complete.shape

    @property
    def present(self) -> jax.Array:
        return self.complete.present

    def sample(self, key: jax.Array, y: jax.Array) -> jax.Array:
        """Whole rows: the model does not say which cells go missing."""
        return self.complete.sample(key, y)

    def translated(self, origin: np.ndarray) -> Self:
        return replace(self, complete=self.complete.translated(origin))

    def marginal(self, features: tuple[int, ...]) -> Self:
        complete: Any = self.complete
        return replace(self, complete=complete.marginal(features))

    def form(self, bias: jax.Array, request: Request) -> Form:
        model, scales = self.complete, self.complete.whitener.astype(request.dtype)
        centres, rest = rounded(model.origin, model.offset, request.centring_dtype)
        of_feature = partial(log_normaliser, is_absolute=request.scores == "absolute")
        normalisers = jax.vmap(of_feature, 1, 1)(scales[..., None]) * int(
            request.scores != "distance"
        )
        bias = jnp.where(model.present != 0, bias, -jnp.inf)
        whole = Diagonal(centres, scales, scales * rest.astype(request.dtype), bias)
        return IncompleteDiagonal(whole, normalisers, bias)
