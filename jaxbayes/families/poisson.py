"""Poisson naive Bayes: each feature counts events that come at its class's rate."""

from dataclasses import field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.arrays import divide, frozen
from jaxbayes.families.base import Missing
from jaxbayes.families.counts import Coefficients, CountFamily, CountLikelihood, CountStatistics
from jaxbayes.kernels.counts import Reading
from jaxbayes.priors import is_log_zero, log_of
from jaxbayes.trees import pytree

# JAX's sampler works in float32, whose rounding distorts it at higher rates. From here up, the
# approximation's distribution function is within 2e-5 of the true one.
_MAX_EXACT_RATE = 1000.0


@pytree
class PoissonLikelihood(CountLikelihood):
    """log p(x | k) = the sum over j of x[j] log r - r - log x[j]!, with r = exp(log_rates[k, j])"""

    log_rates: jax.Array  # (K, d)
    present: jax.Array
    reading: Reading

    def marginal(self, features: tuple[int, ...]) -> Self:
        return replace(self, log_rates=self.log_rates[:, np.array(features)])

    def sample(self, key: jax.Array, y: jax.Array) -> jax.Array:
        rates = jnp.exp(frozen(self.log_rates))[y]
        exact_key, normal_key = jax.random.split(key)
        exact = jax.random.poisson(exact_key, jnp.minimum(rates, _MAX_EXACT_RATE))
        # The normal approximation, corrected for skew (Cornish and Fisher).
        z = jax.random.normal(normal_key, rates.shape, rates.dtype)
        approximate = jnp.round(rates + jnp.sqrt(rates) * z + (z * z - 1) / 6)
        return jnp.where(rates > _MAX_EXACT_RATE, approximate, exact.astype(rates.dtype))

    def coefficients(self, is_relative: bool) -> Coefficients:
        is_never = is_log_zero(self.log_rates)
        if is_relative:
            common = self.typical(self.log_rates, ~is_never)
            weights = self.log_rates - common
            intercepts = -jnp.exp(common) * jnp.expm1(weights)
        else:
            weights, intercepts = self.log_rates, -jnp.exp(self.log_rates)
        weights = jnp.where(is_never, 0, weights)
        return Coefficients(weights, is_never, intercepts, with_factorials=not is_relative)


@pytree
class Poisson(CountFamily):
    """Independent counts: rate[k, j] = (the class's total of feature j + alpha) / its rows.

    Attributes:
        alpha: one smoothing count, or one for each feature.
        missing: "marginalize" leaves NaN cells out.
    """

    alpha: Any = 1.0
    missing: Missing = field(default="error", metadata={"static": True})

    def smoothed(self, stats: CountStatistics, alpha: Any) -> PoissonLikelihood:
        totals, observed = (a.sum(axis=0, keepdims=True) for a in (stats.totals, stats.observed))
        overall = divide(totals + alpha, observed, 1)  # for a feature that a class never showed
        rates = divide(stats.totals + alpha, stats.observed, overall)
        return PoissonLikelihood(log_of(rates), stats.present(), self.reading())
