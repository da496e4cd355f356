"""Scores that are a log-sum-exp over each class's components."""

import jax

from jaxbayes.kernels.forms import Form, ScalarForm, pytree
from jaxbayes.kernels.program import scores_class_by_class
from jaxbayes.kernels.tuning import Tuning


@pytree
class Mixture(Form):
    """bias[k] + log of the sum over m of exp(components[k M + m](x))"""

    components: Form
    bias: jax.Array

    def scores(self, x: jax.Array, tuning: Tuning) -> jax.Array:
        if isinstance(self.components, ScalarForm) and self.components.unrolls(tuning):
            scores = scores_class_by_class(self.components, x)
        else:
            scores = self.components.scores(x, tuning)
        by_class = scores.reshape(len(self.bias), -1, len(x))
        return jax.nn.logsumexp(by_class, axis=1) + self.bias[:, None]

    def scratch_per_row(self, num_features: int) -> int:
        return self.components.scratch_per_row(num_features) + len(self.bias)
