"""Matrix products, at full precision and in the shape that the device runs fastest."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.arrays import namespace, product
from jaxbayes.kernels.tuning import Tuning


def contract(subscripts: str, *operands: jax.Array) -> jax.Array:
    """`einsum` at full precision. A GPU's default, TF32, changes labels."""
    return jnp.einsum(subscripts, *operands, precision=lax.Precision.HIGHEST)


def class_products(weights: Any, rows: Any, tuning: Tuning) -> Any:
    """(K, d), (n, d) -> (K, n), in JAX or NumPy."""
    if len(weights) <= tuning.vector_products:
        return namespace(rows).stack([product(rows, each) for each in weights])
    return product(weights, rows.T)
