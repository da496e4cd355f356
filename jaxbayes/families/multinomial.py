"""Multinomial naive Bayes: a row is a bag of words, each drawn from its class's distribution."""

from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp

from jaxbayes.arrays import divide
from jaxbayes.families.base import Missing
from jaxbayes.families.counts import Coefficients, CountFamily, CountLikelihood, CountStatistics
from jaxbayes.kernels.counts import Reading
from jaxbayes.priors import log_of, normalised
from jaxbayes.trees import pytree


@pytree
class MultinomialLikelihood(CountLikelihood):
    """log p(x | k) = x . log_softmax(logits[k]), for the words in any one order."""

    logits: jax.Array  # (K, d)
    present: jax.Array
    reading: Reading

    def coefficients(self, is_relative: bool) -> Coefficients:
        log_probs = normalised(self.logits)
        is_never = log_probs == -jnp.inf
        if is_relative:
            log_probs -= self.typical(log_probs, ~is_never)
        return Coefficients(jnp.where(is_never, 0, log_probs), is_never)


@pytree
class Multinomial(CountFamily):
    """Word counts: p[k, j] is proportional to the class's total of word j, plus alpha.

    Attributes:
        alpha: one smoothing count, or one for each feature.
        missing: "marginalize" leaves NaN cells out.

    >>> import jaxbayes as jb
    >>> model = jb.fit(jb.Multinomial(alpha=0), [[2, 0], [1, 1]], [0, 1], num_classes=2)
    >>> [round(p, 3) for p in model.predict_proba([1, 0]).tolist()]
    [0.667, 0.333]
    """

    alpha: Any = 1.0
    missing: Missing = field(default="error", metadata={"static": True})

    def smoothed(self, stats: CountStatistics, alpha: Any) -> MultinomialLikelihood:
        counts = stats.totals + alpha
        shares = divide(counts, counts.sum(axis=1, keepdims=True), 1 / counts.shape[1])
        return MultinomialLikelihood(log_of(shares), stats.present(), self.reading())
