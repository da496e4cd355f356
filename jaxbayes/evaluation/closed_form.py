"""The exact mean loss of a linear rule between two classes, on Gaussians or their mixtures.

The rule's log-odds are Gaussian within each component, and each action takes an interval of them.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.affine import AffineLikelihood
from jaxbayes.families.gaussian import GaussianLikelihood
from jaxbayes.families.gaussian.mixture import MixtureLikelihood
from jaxbayes.inputs import float_dtype, is_traced
from jaxbayes.kernels.products import contract
from jaxbayes.origins import difference
from jaxbayes.priors import normalised


def applies(model: BayesClassifier, truth: BayesClassifier) -> bool:
    is_gaussian = isinstance(truth.likelihood, GaussianLikelihood | MixtureLikelihood)
    return is_gaussian and model.num_classes == 2 and _is_linear(model.likelihood)


def _is_linear(likelihood: Any) -> bool:
    if not isinstance(likelihood, GaussianLikelihood):
        return isinstance(likelihood, AffineLikelihood)
    if likelihood.structure == "shared":
        return True
    return not is_traced(likelihood) and np.array_equal(*np.asarray(likelihood.whitener))


@jax.jit
def mean_loss(model: BayesClassifier, truth: BayesClassifier) -> jax.Array:
    """The mean under the loss of `truth`."""
    dtype = float_dtype(model._dtype, truth._dtype)
    model, truth = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), (model, truth))
    gaussians: Any = truth.likelihood
    weights = jnp.ones((2, 1), dtype)
    if isinstance(gaussians, MixtureLikelihood):
        gaussians, weights = gaussians.components, jnp.exp(normalised(gaussians.log_weights))

    slope, means = _log_likelihood_ratio(model.likelihood, gaussians)
    means += jnp.diff(model._possible_log_prior())
    variances = gaussians.variances_along(slope)
    chances = _action_chances(means, variances, _costs(model)).reshape(*weights.shape, -1)
    costs = _costs(truth)[:, : model.num_actions]
    return contract("k,km,kma,ka->", jnp.exp(truth._possible_log_prior()), weights, chances, costs)


def _costs(model: BayesClassifier) -> jax.Array:
    return 1 - jnp.eye(2, dtype=model._dtype) if model.loss is None else model.loss


def _log_likelihood_ratio(rule: Any, truth: GaussianLikelihood) -> tuple[jax.Array, jax.Array]:
    """Of class 1 to class 0 under `rule`: its slope, and its value at each mean of `truth`."""
    if isinstance(rule, GaussianLikelihood):
        rule = rule.linear_scores()
    slope = rule.weights[1] - rule.weights[0]
    means = truth.offset + difference(truth.origin, rule.origin[:, None])
    return slope, contract("kd,d->k", means, slope) + jnp.diff(rule.intercepts)


def _action_chances(means: jax.Array, variances: jax.Array, costs: jax.Array) -> jax.Array:
    """(components, actions), for Gaussian log-odds."""
    low, high = (bounds[None] for bounds in _intervals(costs))
    is_certain = (variances == 0) | jnp.isinf(means)
    centres = jnp.where(is_certain, 0, means)[:, None]
    deviations = jnp.sqrt(jnp.where(is_certain, 1, variances))[:, None]

    def standardised(bounds: jax.Array) -> jax.Array:
        scores = (jnp.where(jnp.isinf(bounds), 0, bounds) - centres) / deviations
        return jnp.where(jnp.isinf(bounds), bounds, scores)

    start, stop = standardised(low), standardised(jnp.maximum(low, high))
    # The lower tail keeps the digits of a small chance.
    chances = jnp.where(start > 0, ndtr(-start) - ndtr(-stop), ndtr(stop) - ndtr(start))
    posteriors = jax.nn.sigmoid(jnp.stack([-means, means], axis=1))
    best = contract("ck,ka->ca", posteriors, costs).argmin(axis=1)
    certain = jax.nn.one_hot(best, costs.shape[1], dtype=chances.dtype)
    return jnp.where(is_certain[:, None], certain, chances)


def _intervals(costs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The log-odds between which each action has the least risk. Ties go to the lowest index."""
    # At odds r, action a beats action b where extra_0[a, b] + r extra_1[a, b] is negative.
    extra_0, extra_1 = costs[:, :, None] - costs[:, None, :]
    crosses = jnp.sign(extra_0) * jnp.sign(extra_1) < 0
    crossings = jnp.log(jnp.where(crosses, -extra_0, 1) / jnp.where(crosses, extra_1, 1))
    is_earlier = np.tri(costs.shape[1], k=-1, dtype=bool)
    is_beaten = (extra_0 >= 0) & (extra_1 >= 0) & ((extra_0 > 0) | (extra_1 > 0) | is_earlier)
    low = jnp.where(crosses & (extra_1 < 0), crossings, -jnp.inf).max(axis=1)
    high = jnp.where(crosses & (extra_1 > 0), crossings, jnp.inf).min(axis=1)
    return low, jnp.where(is_beaten.any(axis=1), -jnp.inf, high)
