"""Scores that are a log-sum-exp over each class's components."""

import jax

from jaxbayes.kernels.forms import Form
from jaxbayes.kernels.scalar import scores_of_part
from jaxbayes.kernels.tuning import Tuning
from jaxbayes.trees import pytree


@pytree
class Mixture(Form):
    """bias[k] + log of the sum over m of exp(components[k M + m](x))"""

    components: Form
    bias: jax.Array

    def scores(self, x: jax.Array, tuning: Tuning) -> jax.Array:
        scores = scores_of_part(self.components, x, tuning)
        by_class = scores.reshape(len(self.bias), -1, len(x))
        return jax.nn.logsumexp(by_class, axis=1) + self.bias[:, None]

    def scratch_per_row(self, num_features: int) -> int:
        return self.components.scratch_per_row(num_features) + len(self.bias)
