"""Bernoulli naive Bayes: each feature is present or absent."""

from dataclasses import field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.arrays import namespace
from jaxbayes.families.base import Missing, check_alpha
from jaxbayes.families.counts import Coefficients, CountFamily, CountLikelihood, CountStatistics
from jaxbayes.inputs import check_number
from jaxbayes.kernels.counts import Reading
from jaxbayes.priors import is_log_zero, log_of
from jaxbayes.trees import pytree


@pytree
class BernoulliLikelihood(CountLikelihood):
    """Feature j is present with probability sigmoid(logits[k, j])."""

    logits: jax.Array  # (K, d)
    present: jax.Array
    reading: Reading

    def marginal(self, features: tuple[int, ...]) -> Self:
        return replace(self, logits=self.logits[:, np.array(features)])

    def sample(self, key: jax.Array, y: jax.Array) -> jax.Array:
        """0 and 1, unless the threshold would misread them: then values on either side of it."""
        is_present = jax.random.bernoulli(key, jax.nn.sigmoid(self.logits)[y])
        if (threshold := self.reading.threshold) is None:
            return is_present.astype(self.logits.dtype)
        above, below = jnp.where(threshold < 1, 1, 2 * threshold), jnp.minimum(threshold, 0)
        return jnp.where(is_present, above, below).astype(self.logits.dtype)

    def coefficients(self, is_relative: bool) -> Coefficients:
        is_never, is_always = is_log_zero(self.logits), is_log_zero(-self.logits)
        is_certain = is_never | is_always
        weights = jnp.where(is_certain, 0, self.logits)
        intercepts = jnp.where(is_certain, 0, jax.nn.log_sigmoid(-weights))
        if is_relative:
            weights, intercepts = (terms - self.typical(terms) for terms in (weights, intercepts))
        vetoes = is_never.astype(weights.dtype) - is_always.astype(weights.dtype)
        return Coefficients(weights, vetoes, intercepts, is_always)


@pytree
class Bernoulli(CountFamily):
    """Binary features: p[k, j] = (times present + alpha) / (times observed + 2 alpha).

    Attributes:
        alpha: one smoothing count, or one for each feature.
        threshold: a feature is present where it exceeds this. Without one, values must not be
            negative, a count of 1 or more is present, and a fraction is partly so.
        missing: "marginalize" leaves NaN cells out.
    """

    alpha: Any = 1.0
    threshold: Any = None
    missing: Missing = field(default="error", metadata={"static": True})

    def reading(self) -> Reading:
        return Reading("presence", self.missing == "marginalize", self.threshold)

    def for_rows_of(self, dtype: np.dtype) -> Self:
        if self.threshold is None or dtype != np.float32:
            return self
        return replace(self, threshold=float(np.float32(self.threshold)))

    def check_options(self) -> Any:
        ok = self.threshold is None or check_number("threshold", self.threshold, -np.inf, np.inf)
        return ok & check_alpha(self.alpha)

    def smoothed(self, stats: CountStatistics, alpha: Any) -> BernoulliLikelihood:
        xp = namespace(alpha)
        logits = log_of(stats.totals + alpha) - log_of(stats.absences + alpha)
        threshold = None if self.threshold is None else xp.asarray(self.threshold, alpha.dtype)
        return BernoulliLikelihood(
            logits, stats.present(), replace(self.reading(), threshold=threshold)
        )
