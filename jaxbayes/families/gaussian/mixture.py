"""A mixture of Gaussians for each class."""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.families.draws import draw_categories
from jaxbayes.inputs import AnyArray
from jaxbayes.kernels.forms import Choice, Form
from jaxbayes.kernels.mixture import Mixture
from jaxbayes.priors import normalised
from jaxbayes.scoring import KernelLikelihood, Request
from jaxbayes.trees import pytree


@pytree
class MixtureLikelihood(KernelLikelihood):
    """p(x | k) = the sum over m of softmax(log_weights[k])[m] p(x | component k M + m)

    Attributes:
        components: a `GaussianLikelihood` with K M classes, or a slice of one.
        log_weights: (K, M), normalised on use.
    """

    components: Any
    log_weights: jax.Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.log_weights.shape[-2], self.components.shape[1]

    @property
    def present(self) -> jax.Array:
        return self.components.present.reshape(self.log_weights.shape).max(axis=1)

    def translated(self, origin: np.ndarray) -> Self:
        return replace(self, components=self.components.translated(origin))

    def marginal(self, features: tuple[int, ...]) -> Self:
        return replace(self, components=self.components.marginal(features))

    def sliced(self, features: tuple[int, ...], at: AnyArray) -> Self:
        return replace(self, components=self.components.sliced(features, at))

    def sample(self, key: jax.Array, y: jax.Array) -> jax.Array:
        choice_key, row_key = jax.random.split(key)
        chosen = draw_categories(choice_key, self.log_weights, y)
        return self.components.sample(row_key, y * self.log_weights.shape[1] + chosen)

    def form(self, bias: jax.Array, request: Request) -> Form | Choice:
        if request.scores == "distance":
            raise TypeError("MixtureLikelihood has no Mahalanobis distance")
        log_weights = normalised(jnp.asarray(self.log_weights, request.dtype))
        form = self.components.form(log_weights.ravel(), request)
        if isinstance(form, Choice):
            return replace(form, forms=tuple(Mixture(each, bias) for each in form.forms))
        return Mixture(form, bias)
