"""Class priors, stored as unnormalised logarithms."""

from typing import Any

import jax
import numpy as np

from jaxbayes.arrays import namespace, select
from jaxbayes.inputs import as_parameter, nan_unless, require

# Stands for log 0 in a model's leaves, where weight decay would turn -inf into NaN.
_LOG_ZERO = -1e30


def log_of(masses: Any) -> Any:
    xp = namespace(masses)
    is_possible = masses != 0
    return select(is_possible, xp.log(select(is_possible, masses, 1)), _LOG_ZERO)


def is_log_zero(logs: Any) -> Any:
    return logs < 1e-10 * _LOG_ZERO


def without(is_impossible: Any, logs: Any) -> Any:
    return namespace(logs).where(is_impossible, _LOG_ZERO, logs)


def plain(logs: Any) -> Any:
    """With -inf for log 0."""
    return namespace(logs).where(is_log_zero(logs), -np.inf, logs)


def normalised(log_prior: jax.Array) -> jax.Array:
    """Log-probabilities that sum to one, with -inf for the impossible classes."""
    return jax.nn.log_softmax(plain(log_prior))


def as_log_prior(priors: Any, num_classes: int) -> Any:
    """Check users' priors, which may have any positive sum, and take their logarithm."""
    priors = as_parameter(priors, "priors")
    if priors.shape != (num_classes,):
        raise ValueError(
            f"priors has shape {priors.shape}, but {num_classes} classes need ({num_classes},)"
        )
    ok = require(
        namespace(priors).isfinite(priors) & (priors >= 0),
        lambda k: f"priors must be non-negative and finite, but class {k} has {priors[k]}",
    ) & require((priors > 0).any(), lambda: "priors must not all be zero")
    return nan_unless(ok, log_of(priors / priors.sum()))
