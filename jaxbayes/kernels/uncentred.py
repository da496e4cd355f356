"""Linear scores as one bare product, for where centring would be a pass over memory."""

import jax

from jaxbayes.arrays import as_dtype
from jaxbayes.kernels.forms import Choice, Form
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.products import class_products
from jaxbayes.kernels.tuning import Tuning
from jaxbayes.trees import pytree

# By bytes in a float, the most roundings that may be added to a score's error.
_MAX_GROWTH = {4: 64.0, 8: 1e5}


@pytree
class Uncentred(Form):
    """bias[k] + weights[k] . x"""

    weights: jax.Array  # (K, d)
    bias: jax.Array

    @property
    def linear_in(self) -> tuple[str, ...]:
        return ("weights",)

    def scores(self, x: jax.Array, tuning: Tuning) -> jax.Array:
        rows = as_dtype(x, self.bias.dtype)
        return class_products(self.weights, rows, tuning) + self.bias[:, None]

    def scratch_per_row(self, num_features: int) -> int:
        return num_features // 4 + len(self.bias)  # rows are copied only if there are many tiles


def uncentred_if_accurate(form: Linear) -> Choice:
    """The centre moves into the bias if the terms that then cancel are small."""
    terms = form.weights * form.centre.astype(form.bias.dtype)[None]
    uncentred = Uncentred(form.weights, form.bias - terms.sum(axis=1))
    is_accurate = abs(terms).sum(axis=1).max() <= _MAX_GROWTH[terms.dtype.itemsize]
    return Choice.first_accurate([(uncentred, is_accurate)], form)
