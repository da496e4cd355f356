"""Complement naive Bayes: a class scores by how rare a row's words are in all the others."""

from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp

from jaxbayes.arrays import divide, namespace
from jaxbayes.families.base import Missing
from jaxbayes.families.counts import Coefficients, CountFamily, CountLikelihood, CountStatistics
from jaxbayes.kernels.counts import Reading
from jaxbayes.priors import is_log_zero, log_of
from jaxbayes.trees import pytree


@pytree
class ComplementLikelihood(CountLikelihood):
    """The score x . weights[k], which is not a density."""

    weights: jax.Array  # (K, d); minus the stand-in for log 0 where no other class has the word
    present: jax.Array
    reading: Reading

    def has_density(self) -> bool:
        return False

    def coefficients(self, is_relative: bool) -> Coefficients:
        # In the limit, a word that only one class has rules out all the others.
        is_telling = is_log_zero(-self.weights)
        weights = self.weights - (self.typical(self.weights, ~is_telling) if is_relative else 0)
        is_ruled_out = is_telling.any(axis=0, keepdims=True) & ~is_telling
        return Coefficients(jnp.where(is_telling, 0, weights), is_ruled_out)


@pytree
class Complement(CountFamily):
    """Word counts, for unbalanced classes. Priors default to equal over the classes seen.

    Attributes:
        alpha: one smoothing count, or one for each feature.
        norm: whether each class's weights are instead its log shares over their sum.
        missing: "marginalize" leaves NaN cells out.
    """

    alpha: Any = 1.0
    norm: bool = field(default=False, metadata={"static": True})
    missing: Missing = field(default="error", metadata={"static": True})

    def default_priors(self, weight: Any) -> Any:
        return (weight > 0).astype(weight.dtype)

    def smoothed(self, stats: CountStatistics, alpha: Any) -> ComplementLikelihood:
        xp, totals = namespace(stats.totals), stats.totals

        def earlier(rows: Any) -> Any:
            return xp.concatenate([xp.zeros_like(rows[:1]), rows[:-1].cumsum(axis=0)])

        # The sum of all less a class's own would cancel when that class has most of a word.
        counts = earlier(totals) + earlier(totals[::-1])[::-1] + alpha
        logs = log_of(divide(counts, counts.sum(axis=1, keepdims=True), 1 / counts.shape[1]))
        weights = -logs
        if self.norm:
            finite = xp.where(counts == 0, 0, logs)
            normed = divide(finite, finite.sum(axis=1, keepdims=True))
            weights = xp.where(is_log_zero(logs), weights, normed)
        return ComplementLikelihood(weights, stats.present(), self.reading())
