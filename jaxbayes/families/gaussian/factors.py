"""Covariances and their Cholesky factors."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

# A covariance for each class, one for all of them, or a diagonal one for each.
Structure = Literal["full", "shared", "diagonal"]


def diagonal_of(matrices: Any) -> Any:
    return matrices.diagonal(axis1=-2, axis2=-1)


def identity_like(matrices: jax.Array) -> jax.Array:
    return jnp.broadcast_to(jnp.eye(matrices.shape[-1], dtype=matrices.dtype), matrices.shape)


def outer(vectors: Any) -> Any:
    return vectors[..., :, None] * vectors[..., None, :]


def invert_lower(factors: jax.Array) -> jax.Array:
    return solve_triangular(factors, identity_like(factors), lower=True)


def squared_pivots(covariances: jax.Array) -> jax.Array:
    """The variance that each feature keeps, given the earlier ones; NaN if there is none."""
    return diagonal_of(jnp.linalg.cholesky(jax.lax.stop_gradient(covariances))) ** 2


def inverse_cholesky(covariances: jax.Array) -> jax.Array:
    return invert_lower(jnp.linalg.cholesky(covariances))
