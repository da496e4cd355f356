"""From a tile of scores (classes, rows) to what the caller asked for (rows, ...).

A row with a NaN score, or with no finite best one, gets label -1 and NaN posteriors.
"""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbayes.kernels.forms import contract
from jaxbayes.kernels.tiles import materialised
from jaxbayes.kernels.tuning import Tuning

Output = Literal["label", "proba", "log_proba", "risk", "scores", "log_density", "distance"]


def label_dtype(num_actions: int) -> np.dtype:
    """The narrowest integer that holds every label and -1."""
    return np.min_scalar_type(-num_actions)


def running_maximum(scores: Sequence[jax.Array]) -> jax.Array:
    """The index of the first best score. Unlike `argmax`, XLA fuses and vectorises this."""
    best, label = scores[0], jnp.zeros(scores[0].shape, jnp.int32)
    for k, score in enumerate(scores[1:], start=1):
        label = jnp.where(score > best, k, label)
        best = jnp.maximum(score, best)
    return jnp.where(jnp.isfinite(best), label, -1)


def first_maximum(scores: jax.Array, tuning: Tuning) -> jax.Array:
    """As `running_maximum`, for any number of classes."""
    if len(scores) <= tuning.unrolled_classes:
        return running_maximum(jnp.unstack(scores))
    # Two plain reductions are three times faster on a CPU than argmax's paired one. They must
    # see the same bits, and XLA may round differently if it repeats the arithmetic in each.
    return materialised(_two_pass_maximum, scores)


def _two_pass_maximum(scores: jax.Array) -> jax.Array:
    best = scores.max(axis=0, keepdims=True)
    classes = lax.broadcasted_iota(jnp.float32, scores.shape, 0)
    # On some CPU back ends `max` skips NaN, so the second pass looks for it.
    candidates = jnp.where(scores < best, jnp.inf, jnp.where(scores == best, classes, -1))
    return jnp.where(jnp.isfinite(best[0]), candidates.min(axis=0).astype(jnp.int32), -1)


def _proba(scores: jax.Array) -> jax.Array:
    return jax.nn.softmax(scores, axis=0)


def _risk(scores: jax.Array, loss: jax.Array | None) -> jax.Array:
    if loss is not None:
        return contract("ka,kn->an", loss, _proba(scores))
    # 1 - p, but summed from the other classes where p is large, which keeps small risks.
    proba = _proba(scores)
    is_large = proba > 0.75
    return jnp.where(is_large, jnp.where(is_large, 0, proba).sum(axis=0, keepdims=True), 1 - proba)


def reduce_scores(
    output: Output, scores: jax.Array, loss: jax.Array | None, tuning: Tuning
) -> jax.Array:
    match output:
        case "label":
            return first_maximum(scores if loss is None else -_risk(scores, loss), tuning)
        case "proba":
            return _proba(scores).T
        case "log_proba":
            return jax.nn.log_softmax(scores, axis=0).T
        case "risk":
            return _risk(scores, loss).T
        case "scores":
            return scores.T
        case "log_density":
            return jax.nn.logsumexp(scores, axis=0)
        case "distance":
            return jnp.maximum(-2 * scores, 0).T
