"""A Gaussian on some of its features, from its whitener (K or 1, d, d).

Both results come from a QR factorisation, since forming a covariance would square its condition
number and its units.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.families.gaussian.factors import diagonal_of, identity_like, invert_lower, outer
from jaxbayes.kernels.products import contract


def invertible(whitener: jax.Array) -> jax.Array:
    """`whitener` with each ignored feature made independent, with unit variance."""
    return jnp.where(outer(diagonal_of(whitener) != 0), whitener, identity_like(whitener))


def _tidied(part: jax.Array, whitener: jax.Array, columns: np.ndarray) -> jax.Array:
    """`part` with a positive diagonal, ignoring the features that `whitener` ignores."""
    is_used = diagonal_of(whitener)[:, columns] != 0
    return jnp.where(outer(is_used), part * jnp.sign(diagonal_of(part))[..., None], 0)


def marginal_whitener(whitener: jax.Array, columns: np.ndarray) -> jax.Array:
    rows = invert_lower(invertible(whitener))[:, columns]
    return _tidied(invert_lower(jnp.linalg.qr(rows.mT, mode="r").mT), whitener, columns)


def conditional(
    whitener: jax.Array, columns: np.ndarray, whitened: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The Gaussian of `columns`, given the other features' share (K, d) of a whitened row.

    Returns its whitener, how far its mean moves, and the part of `whitened` that no value of
    `columns` can cancel.
    """
    # Reversing the columns turns QR's upper triangle into a lower one.
    q, r = jnp.linalg.qr(invertible(whitener)[:, :, columns[::-1]])
    basis, part = q[:, :, ::-1], r[:, ::-1, ::-1]
    within = contract("kdi,kd->ki", basis, whitened)
    shift = -contract("kij,kj->ki", invert_lower(part), within)
    residual = whitened - contract("kdi,ki->kd", basis, within)
    return _tidied(part, whitener, columns), shift, residual
