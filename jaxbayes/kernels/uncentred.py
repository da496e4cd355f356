"""Linear scores as one bare product, for devices where centring is a pass over memory."""

import jax
import jax.numpy as jnp

from jaxbayes.kernels.forms import Choice, Form, pytree
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.products import contract
from jaxbayes.kernels.tuning import Tuning

# The most roundings that may be added to a score's error.
_MAX_GROWTH = 64.0


@pytree
class Uncentred(Form):
    """bias[k] + weights[k] . x"""

    weights: jax.Array  # (K, d)
    bias: jax.Array

    def scores(self, x: jax.Array, tuning: Tuning) -> jax.Array:
        return contract("kd,nd->kn", self.weights, x.astype(self.bias.dtype)) + self.bias[:, None]

    def scratch_per_row(self, num_features: int) -> int:
        return num_features // 4 + len(self.bias)  # rows are copied only if there are many tiles


def uncentred_if_accurate(form: Linear) -> Choice:
    """The centre moves into the bias if the terms that then cancel are small."""
    terms = form.weights * form.centre.astype(form.bias.dtype)[None]
    uncentred = Uncentred(form.weights, form.bias - terms.sum(axis=1))
    is_accurate = jnp.abs(terms).sum(axis=1).max() <= _MAX_GROWTH
    return Choice.first_accurate([(uncentred, is_accurate)], form)
