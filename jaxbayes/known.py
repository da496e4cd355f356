"""The optimal classifier for distributions that are known."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes import origins
from jaxbayes.arrays import namespace
from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.gaussian import GaussianLikelihood
from jaxbayes.families.gaussian.factors import Structure, diagonal_of, inverse_cholesky, outer
from jaxbayes.inputs import (
    AnyArray,
    as_array,
    as_parameter,
    eagerly,
    float_dtype,
    is_traced,
    nan_unless,
    require,
)
from jaxbayes.priors import as_log_prior

# As a correlation. Covariances computed in float32 are this far from symmetric.
_SYMMETRY_TOLERANCE = 1e-5


def from_gaussians(means: Any, covariances: Any, priors: Any = None) -> BayesClassifier:
    """The Bayes classifier for Gaussian classes, which no other classifier can beat on them.

    Args:
        means: (K, d).
        covariances: (K, d, d), or one (d, d) for all classes. Symmetric and positive definite.
        priors: (K,), equal by default.

    >>> import jaxbayes as jb
    >>> model = jb.from_gaussians([[0.0], [2.0]], [[[1.0]], [[1.0]]], priors=[0.75, 0.25])
    >>> [round(p, 4) for p in model.predict_proba([1.0]).tolist()]
    [0.75, 0.25]
    """
    means, covariances = as_array(means, "means"), as_array(covariances, "covariances")
    dtype = float_dtype(means.dtype, covariances.dtype)
    means, covariances = as_parameter(means, "means"), as_parameter(covariances, "covariances")
    if means.ndim != 2 or means.size == 0:
        raise ValueError(f"means has shape {means.shape}; it must be (classes, features)")
    num_classes, d = means.shape
    if covariances.shape not in ((num_classes, d, d), (d, d)):
        raise ValueError(
            f"covariances has shape {covariances.shape}, but means of shape {means.shape} need "
            f"{(num_classes, d, d)}, or {(d, d)} for all classes"
        )

    means_ok = require(
        abs(means) <= float(jnp.finfo(dtype).max),
        lambda k, j: f"the mean of class {k} is {means[k, j]} in column {j}: not a finite {dtype}",
    )
    whitener, covariances_ok = _checked_whitener(covariances, dtype)
    log_prior = as_log_prior(np.ones(num_classes) if priors is None else priors, num_classes)
    leaves = (*origins.split(means), whitener, np.ones(num_classes))
    origin, offset, whitener, present = (jnp.asarray(leaf, dtype) for leaf in leaves)
    structure: Structure = "full" if covariances.ndim == 3 else "shared"
    likelihood = GaussianLikelihood(origin, offset, whitener, present, structure)
    model = BayesClassifier(likelihood, jnp.asarray(log_prior, dtype))
    return nan_unless(means_ok & covariances_ok, model)


@jax.jit
def _factorise(covariances: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The whitener, and whether each covariance is symmetric and is positive definite."""
    deviations = jnp.sqrt(jnp.abs(diagonal_of(covariances)))
    correlations = covariances / outer(deviations)
    is_symmetric = ~(jnp.abs(correlations - correlations.mT) > _SYMMETRY_TOLERANCE).any((-2, -1))
    whitener = inverse_cholesky(correlations)
    # A singular matrix can pass Cholesky on a pivot that is only rounding.
    largest_inverse_pivot = (4 * jnp.finfo(covariances.dtype).eps) ** -0.5
    is_definite = (diagonal_of(whitener) < largest_inverse_pivot).all(axis=-1)
    return whitener / deviations[..., None, :], is_symmetric, is_definite


def _checked_whitener(covariances: AnyArray, dtype: np.dtype) -> tuple[AnyArray, Any]:
    def covariance(*k: int) -> str:
        return f"the covariance of class {k[0]}" if k else "the shared covariance"

    ok = require(
        namespace(covariances).isfinite(covariances).all(axis=(-2, -1)),
        lambda *k: f"{covariance(*k)} is not finite",
    )
    if is_traced(covariances):
        whitener, is_symmetric, is_definite = _factorise(covariances)
    else:
        with eagerly(x64=True):  # float32 loses the factor of an ill-conditioned matrix
            whitener, is_symmetric, is_definite = jax.device_get(_factorise(covariances))
    ok &= require(is_symmetric, lambda *k: f"{covariance(*k)} is not symmetric")
    ok &= require(is_definite, lambda *k: f"{covariance(*k)} is not positive definite")
    sizes, limits = abs(diagonal_of(whitener)), jnp.finfo(dtype)
    ok &= require(
        ((sizes >= float(limits.tiny)) & (sizes <= float(limits.max))).all(axis=-1),
        lambda *k: f"{covariance(*k)} has a deviation that {dtype} cannot hold",
    )
    return whitener, ok
