"""Class priors, stored as unnormalised logarithms."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.inputs import AnyArray, as_parameter, namespace, nan_unless, require

# Stands for log 0 in a model's leaves, where weight decay would turn -inf into NaN.
_LOG_ZERO = -1e30


def log_of(masses: AnyArray) -> AnyArray:
    xp = jnp if isinstance(masses, jax.Array) else np
    return xp.where(masses == 0, _LOG_ZERO, xp.log(xp.where(masses == 0, 1, masses)))


def without(is_impossible: jax.Array, log_prior: jax.Array) -> jax.Array:
    return jnp.where(is_impossible, _LOG_ZERO, log_prior)


def normalised(log_prior: jax.Array) -> jax.Array:
    """Log-probabilities that sum to one, with -inf for the impossible classes."""
    return jax.nn.log_softmax(jnp.where(log_prior < 1e-10 * _LOG_ZERO, -jnp.inf, log_prior))


def as_log_prior(priors: Any, num_classes: int) -> AnyArray:
    """Check users' priors, which may have any positive sum, and take their logarithm."""
    priors = as_parameter(priors, "priors")
    if priors.shape != (num_classes,):
        raise ValueError(
            f"priors has shape {priors.shape}, but {num_classes} classes need ({num_classes},)"
        )
    ok = require(
        namespace(priors).isfinite(priors) & (priors >= 0),
        lambda k: f"priors must be finite and not negative, but class {k} has {priors[k]}",
    ) & require((priors > 0).any(), lambda: "priors must not all be zero")
    return nan_unless(ok, log_of(priors / priors.sum()))
