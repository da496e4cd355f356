"""Covariances and their Cholesky factors, for JAX or NumPy matrices with any leading shape."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from jaxbayes.arrays import frozen, namespace

# A covariance for each class, one for all of them, or a diagonal one for each.
Structure = Literal["full", "shared", "diagonal"]


def diagonal_of(matrices: Any) -> Any:
    return matrices.diagonal(axis1=-2, axis2=-1)


def identity_like(matrices: Any) -> Any:
    xp = namespace(matrices)
    return xp.broadcast_to(xp.eye(matrices.shape[-1], dtype=matrices.dtype), matrices.shape)


def outer(vectors: Any) -> Any:
    return vectors[..., :, None] * vectors[..., None, :]


def _lapack(routine: str, matrices: np.ndarray) -> np.ndarray:
    """A routine on each lower triangle. Failure gives NaN, as in JAX."""
    from scipy.linalg import get_lapack_funcs

    run, results = get_lapack_funcs(routine, [matrices]), np.empty(matrices.shape, matrices.dtype)
    for index in np.ndindex(matrices.shape[:-2]):
        result, failure = run(matrices[index], lower=True)
        results[index] = np.nan if failure else result
    return results


def _cholesky(covariances: Any) -> Any:
    if isinstance(covariances, jax.Array):
        return jnp.linalg.cholesky(covariances)
    return _lapack("potrf", covariances)


def invert_lower(factors: Any) -> Any:
    if isinstance(factors, jax.Array):
        return solve_triangular(factors, identity_like(factors), lower=True)
    return _lapack("trtri", factors)


def squared_pivots(covariances: Any) -> Any:
    """The variance that each feature keeps, given the earlier ones; NaN if there is none."""
    return diagonal_of(_cholesky(frozen(covariances))) ** 2


def inverse_cholesky(covariances: Any) -> Any:
    return invert_lower(_cholesky(covariances))
