"""Scores whose quadratic part is common to all classes, so that one product does most work."""

import jax
import jax.numpy as jnp

from jaxbayes.kernels.forms import Form, centred
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.products import class_products, contract
from jaxbayes.kernels.reductions import first_maximum
from jaxbayes.kernels.tuning import Tuning
from jaxbayes.trees import pytree


def _half_squared_length(factor: jax.Array, rows: jax.Array) -> jax.Array:
    return 0.5 * jnp.sum(contract("id,nd->in", factor, rows) ** 2, axis=0, keepdims=True)


@pytree
class Shared(Form):
    """linear[k](x) - |factor (x - centre)|^2 / 2

    Error grows with the square of a class's distance from the centre.
    """

    linear: Linear
    factor: jax.Array  # (d, d)

    @property
    def bias(self) -> jax.Array:  # type: ignore[override]
        return self.linear.bias

    def scores(self, x: jax.Array, tuning: Tuning) -> jax.Array:
        common = _half_squared_length(self.factor, centred(x, self.linear.centre, self.bias))
        return self.linear.scores(x, tuning) - common


@pytree
class Recentred(Form):
    """bias[k] + (weights[k] - weights[r]) . u - gaps[r, k] - |factor u|^2 / 2

    A first pass finds the row's nearest class r, and u is the row less that class's mean. At
    twice the cost of `Shared`, error grows only in proportion to the distance from the centre.
    Without a factor, the last term is left out: it changes no posterior.
    """

    linear: Linear  # ranks the classes by distance
    centres: jax.Array  # (K, d)
    shifts: jax.Array  # (K, d), mean less centre
    gaps: jax.Array  # (K, K), half the squared distance between two means
    factor: jax.Array | None
    bias: jax.Array

    def scores(self, x: jax.Array, tuning: Tuning) -> jax.Array:
        nearest = jnp.maximum(first_maximum(self.linear.scores(x, tuning), tuning), 0)
        u = centred(x, self.centres[nearest], self.bias) - self.shifts[nearest]
        slopes = class_products(self.linear.weights, u, tuning)
        scores = slopes - jnp.take_along_axis(slopes, nearest[None], axis=0) - self.gaps[nearest].T
        if self.factor is not None:
            scores -= _half_squared_length(self.factor, u)
        return scores + self.bias[:, None]
