"""Matrix products, at full precision and in the shape that the device runs fastest."""

from functools import partial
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
        return namespace(rows).stack([_vector_product(rows, each) for each in weights])
    return product(weights, rows.T)


def _vector_product(rows: Any, vector: Any) -> Any:
    if not isinstance(rows, jax.Array):
        return product(rows, vector)
    # A CPU keeps every digit either way, but with the precision named it may not vectorise.
    on_cpu = partial(jnp.matmul, precision=lax.Precision.DEFAULT)
    return lax.platform_dependent(rows, vector, cpu=on_cpu, default=product)
