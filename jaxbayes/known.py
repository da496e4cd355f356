"""The optimal classifier for distributions that are known."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes import origins
from jaxbayes.arrays import namespace
from jaxbayes.classifier import BayesClassifier, Likelihood
from jaxbayes.families.gaussian import GaussianLikelihood
from jaxbayes.families.gaussian.factors import Structure, diagonal_of, inverse_cholesky, outer
from jaxbayes.families.gaussian.mixture import MixtureLikelihood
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
from jaxbayes.priors import as_log_prior, log_of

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
    gaussians, shape, ok = _checked_gaussians(means, covariances, axes=("classes",))
    return _classifier(gaussians, shape[0], priors, gaussians.offset.dtype, ok)


def from_mixtures(
    means: Any, covariances: Any, component_weights: Any = None, priors: Any = None
) -> BayesClassifier:
    """The Bayes classifier for classes that are each a mixture of M Gaussians.

    Args:
        means: (K, M, d).
        covariances: (K, M, d, d), or one (d, d) for all components.
        component_weights: (K, M), equal by default. Each class's are scaled to sum to one. For a
            class with fewer components, pad with any valid Gaussians and give them weight 0.
        priors: (K,), equal by default.

    >>> import jaxbayes as jb
    >>> model = jb.from_mixtures([[[-3.0], [3.0]], [[0.0], [6.0]]], [[1.0]])
    >>> model.predict([[-3.0], [0.0], [3.0], [6.0]]).tolist()
    [0, 1, 0, 1]
    """
    gaussians, shape, ok = _checked_gaussians(means, covariances, axes=("classes", "components"))
    weights = np.ones(shape) if component_weights is None else component_weights
    weights = as_parameter(weights, "component_weights")
    if weights.shape != shape:
        raise ValueError(f"component_weights has shape {weights.shape}, but the means need {shape}")
    ok &= require(
        (weights >= 0) & (weights < np.inf),
        lambda k, m: (
            f"{_name(k, m)} has weight {weights[k, m]}; it must be finite and not negative"
        ),
    )
    totals = weights.sum(axis=1, keepdims=True)
    ok &= require(totals > 0, lambda k, _: f"the component weights of class {k} are all zero")
    dtype = gaussians.offset.dtype
    # Padding must have no say in where rows are centred.
    gaussians = replace(gaussians, present=jnp.asarray(weights.ravel() > 0, dtype))
    mixture = MixtureLikelihood(gaussians, jnp.asarray(log_of(weights / totals), dtype))
    return _classifier(mixture, shape[0], priors, dtype, ok)


def _classifier(
    likelihood: Likelihood, num_classes: int, priors: Any, dtype: np.dtype, ok: Any
) -> BayesClassifier:
    log_prior = as_log_prior(np.ones(num_classes) if priors is None else priors, num_classes)
    return nan_unless(ok, BayesClassifier(likelihood, jnp.asarray(log_prior, dtype)))


def _name(k: int, m: int | None = None) -> str:
    return f"class {k}" if m is None else f"component {m} of class {k}"


def _checked_gaussians(
    means: Any, covariances: Any, axes: tuple[str, ...]
) -> tuple[GaussianLikelihood, tuple[int, ...], Any]:
    """The Gaussians in one row, the lengths of `axes` that they came in, and if they are valid."""
    means, covariances = as_array(means, "means"), as_array(covariances, "covariances")
    dtype = float_dtype(means.dtype, covariances.dtype)
    means, covariances = as_parameter(means, "means"), as_parameter(covariances, "covariances")
    if means.ndim != len(axes) + 1 or means.size == 0:
        raise ValueError(f"means has shape {means.shape}; it must be ({', '.join(axes)}, features)")
    shape, d = means.shape[:-1], means.shape[-1]
    if covariances.shape not in ((*shape, d, d), (d, d)):
        raise ValueError(
            f"covariances has shape {covariances.shape}, but means of shape {means.shape} need "
            f"{(*shape, d, d)}, or {(d, d)} for all {axes[-1]}"
        )

    def describe_mean(*index: int) -> str:
        owner, column = _name(*index[:-1]), index[-1]
        return f"the mean of {owner} is {means[index]} in column {column}: not a finite {dtype}"

    means_ok = require(abs(means) <= float(jnp.finfo(dtype).max), describe_mean)
    whitener, covariances_ok = _checked_whitener(covariances, dtype)
    structure: Structure = "shared" if covariances.ndim == 2 else "full"
    whitener = whitener if structure == "shared" else whitener.reshape(-1, d, d)
    leaves = (*origins.split(means.reshape(-1, d)), whitener, np.ones(math.prod(shape)))
    origin, offset, whitener, present = (jnp.asarray(leaf, dtype) for leaf in leaves)
    gaussians = GaussianLikelihood(origin, offset, whitener, present, structure)
    return gaussians, shape, means_ok & covariances_ok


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
        return f"the covariance of {_name(*k)}" if k else "the shared covariance"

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
