"""Matrix products, at full precision and in the shape that the device runs fastest."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.kernels.tuning import Tuning


def contract(subscripts: str, *operands: jax.Array) -> jax.Array:
    """`einsum` at full precision. A GPU's default, TF32, changes labels."""
    return jnp.einsum(subscripts, *operands, precision=lax.Precision.HIGHEST)


def class_products(weights: jax.Array, rows: jax.Array, tuning: Tuning) -> jax.Array:
    """(K, d), (n, d) -> (K, n)"""
    if len(weights) <= tuning.vector_products:
        return jnp.stack([contract("nd,d->n", rows, each) for each in weights])
    return contract("kd,nd->kn", weights, rows)
