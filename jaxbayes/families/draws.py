"""What the samplers share."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.priors import normalised


def draw_rows(likelihood: Any, key: jax.Array, y: jax.Array) -> jax.Array:
    """A row (n, d) from each of the classes `y`, (n,)."""
    name = type(likelihood).__name__
    if not hasattr(likelihood, "sample"):
        raise TypeError(f"{name} has no sample method: it does not say how whole rows arise")
    x = likelihood.sample(key, y)
    if x.ndim != 2 or len(x) != len(y):
        raise ValueError(
            f"{name}.sample gave shape {x.shape} for classes of shape {y.shape}; "
            f"expected ({len(y)}, features)"
        )
    return x


def draw_categories(key: jax.Array, logits: jax.Array, rows: jax.Array) -> jax.Array:
    """For each index in `rows`, a column drawn from the softmax of that row of `logits`.

    `jax.random.categorical` would hold a random number for every draw and every column.
    """
    probabilities = jnp.exp(normalised(lax.stop_gradient(logits)))
    # A parallel sum may round upward at a zero, which must never be drawn.
    ends = lax.cummax(jnp.where(probabilities > 0, probabilities.cumsum(axis=1), 0), axis=1)
    targets = (1 - jax.random.uniform(key, rows.shape, ends.dtype)) * ends[rows, -1]

    # Bisection, bit by bit, for the number of columns that end before the target.
    last, passed = logits.shape[1] - 1, jnp.zeros_like(rows)
    for bit in reversed(range(last.bit_length())):
        further = jnp.minimum(passed + 2**bit, last)
        passed = jnp.where(ends[rows, further - 1] < targets, further, passed)
    return passed
