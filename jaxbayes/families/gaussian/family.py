"""The Gaussian family, and the rule that gets a model from any statistics.

The rule works on correlations, so the features' units and offsets do not matter. It gives the
maximum-likelihood model where there is one, and otherwise borrows just enough from the pooled
covariance. It needs only Cholesky factors, so it can be differentiated.
"""

from dataclasses import field
from typing import Any, get_args

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.families.base import Family
from jaxbayes.families.gaussian.factors import (
    Structure,
    diagonal_of,
    identity_like,
    inverse_cholesky,
    outer,
    squared_pivots,
)
from jaxbayes.families.gaussian.likelihood import GaussianLikelihood
from jaxbayes.families.gaussian.statistics import GaussianStatistics
from jaxbayes.inputs import as_parameter, require
from jaxbayes.kernels.class_sums import MAX_UNSORTED_FEATURES
from jaxbayes.kernels.forms import pytree
from jaxbayes.kernels.tuning import Tuning, floor_power_of_two
from jaxbayes.origins import difference

# A feature that varies only between classes is given this share of its total variance.
_VARIANCE_FLOOR = 1e-9
# By bytes in a float: the least squared pivot of the pooled correlation, which is also the ridge
# that mends it, and the least ratio of a class's squared pivot to the pooled one.
_RIDGE = {4: 1e-4, 8: 1e-9}
_PIVOT_RATIO = {4: 1e-4, 8: 1e-6}


@pytree
class Gaussian(Family):
    """Gaussian classes.

    Attributes:
        structure: "full" gives each class its own covariance (QDA), "shared" one for all (LDA),
            and "diagonal" each its own variances (naive Bayes).
        shrinkage: s in [0, 1]. After pooling, a covariance S becomes (1 - s) S + s diag(pooled).
        pooling: p in [0, 1]. A class covariance S becomes (1 - p) S + p pooled, where the pooled
            covariance weighs classes by their rows, whatever the priors.
    """

    structure: Structure = field(default="full", metadata={"static": True})
    shrinkage: Any = 0.0
    pooling: Any = 0.0

    def __post_init__(self) -> None:
        if self.structure not in get_args(Structure):
            raise ValueError(f"structure is {self.structure!r}; use one of {get_args(Structure)}")

    def check_options(self) -> Any:
        return _is_fraction(self.shrinkage, "shrinkage") & _is_fraction(self.pooling, "pooling")

    def tile_rows(self, num_classes: int, num_features: int, tuning: Tuning) -> int:
        is_unsorted = self.structure == "full" and num_features <= MAX_UNSORTED_FEATURES
        values = num_features**2 if is_unsorted else num_features
        rows = tuning.tile_rows(values + (0 if tuning.scatter_adds else num_classes), 2)
        # Merging a tile's statistics costs as much as summarizing a few rows of every class.
        to_outweigh_merge = (256 if self.structure == "full" else 16) * num_classes
        return max(rows, floor_power_of_two(to_outweigh_merge), floor_power_of_two(4 * values))

    def summarize(
        self, x: jax.Array, y: jax.Array, weights: jax.Array, num_classes: int, tuning: Tuning
    ) -> GaussianStatistics:
        return GaussianStatistics.of(x, y, weights, num_classes, self.structure, tuning)

    def estimate(self, statistics: GaussianStatistics) -> GaussianLikelihood:
        stats = statistics
        if not isinstance(stats, GaussianStatistics) or stats.structure != self.structure:
            raise ValueError(
                f"Gaussian({self.structure!r}) cannot use statistics of {stats.describe()}"
            )
        is_present = stats.weight > 0
        reference = jnp.argmax(stats.weight)
        means = difference(stats.origin, stats.origin[:, reference, None])
        means = jnp.where(
            is_present[:, None], means + (stats.offset - stats.offset[reference, None]), 0
        )

        deviation, to_standard = _standard_units(stats, means)
        is_used = deviation != 0
        sizes = jnp.where(is_present, jnp.maximum(stats.weight, stats.rows), 0)
        shrinkage, pooling = (jnp.asarray(v, means.dtype) for v in (self.shrinkage, self.pooling))
        if self.structure == "diagonal":
            variances = _per_class(stats) * to_standard[None] ** 2
            variances = _blend(_blend(variances, 1, pooling), 1, shrinkage)
            variances = jnp.where(variances == 0, 1 / (sizes[:, None] + 1), variances)
            whitener = lax.rsqrt(variances)
        else:
            correlations = _covariances(stats, to_standard, is_used, sizes, shrinkage, pooling)
            whitener = inverse_cholesky(correlations)
            whitener = jnp.where(jnp.broadcast_to(outer(is_used), whitener.shape), whitener, 0)
        per_unit = jnp.where(is_used, 1 / jnp.where(is_used, deviation, 1), 0)

        return GaussianLikelihood(
            origin=jnp.where(
                is_present[None, :, None], stats.origin, stats.origin[:, reference, None]
            ),
            offset=jnp.where(is_present[:, None], stats.offset, stats.offset[reference, None]),
            whitener=whitener * jnp.broadcast_to(per_unit, whitener.shape),
            present=is_present.astype(means.dtype),
            structure=self.structure,
        )


def _is_fraction(option: Any, name: str) -> Any:
    value = as_parameter(option, name)
    if value.ndim:
        raise ValueError(f"{name} has shape {value.shape}; pass one number, or use jax.vmap")
    return require((value >= 0) & (value <= 1), lambda: f"{name} must be in [0, 1], not {value}")


def _blend(start: jax.Array, end: Any, weight: jax.Array) -> jax.Array:
    return (1 - weight) * start + weight * end


def _per_class(stats: GaussianStatistics) -> jax.Array:
    weight = jnp.where(stats.weight > 0, stats.weight, 1)
    return stats.scatter / lax.expand_dims(weight, range(1, stats.scatter.ndim))


def _pooled(stats: GaussianStatistics) -> jax.Array:
    scatter = stats.scatter if stats.structure == "shared" else stats.scatter.sum(axis=0)
    return scatter / stats.weight.sum()


def _standard_units(stats: GaussianStatistics, means: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each feature's pooled deviation (0 if constant), and what takes `scale` units to it."""
    pooled = _pooled(stats)
    within = pooled if stats.structure == "diagonal" else diagonal_of(pooled)
    varies_within = within != 0
    within_deviation = jnp.sqrt(jnp.where(varies_within, within, 1))

    span = lax.stop_gradient(jnp.abs(means).max(axis=0))
    scaled = means / jnp.where(span > 0, span, 1)[None]
    shares = (stats.weight / stats.weight.sum())[:, None]
    between = (shares * (scaled - (shares * scaled).sum(axis=0, keepdims=True)) ** 2).sum(axis=0)
    floor = span * jnp.sqrt(_VARIANCE_FLOOR * jnp.where(between > 0, between, 1))

    deviation = jnp.where(varies_within, lax.stop_gradient(stats.scale) * within_deviation, floor)
    return deviation, jnp.where(varies_within, 1 / within_deviation, 0)


def _covariances(
    stats: GaussianStatistics,
    to_standard: jax.Array,
    is_used: jax.Array,
    sizes: jax.Array,
    shrinkage: jax.Array,
    pooling: jax.Array,
) -> jax.Array:
    """Positive definite covariances in standard units: (d, d) if shared, else (K, d, d)."""
    dtype = sizes.dtype
    pooled = _pooled(stats) * outer(to_standard)
    identity = identity_like(pooled)
    pooled = jnp.where(identity == 1, 1, pooled)

    d = is_used.sum().astype(dtype)
    freedom = jnp.maximum(sizes - 1, 0).sum()
    lacks_rows = (freedom < d) & (shrinkage == 0)  # shrinkage is the user's own cure
    pooled = _blend(pooled, identity, jnp.where(lacks_rows, d / jnp.maximum(freedom + d, 1), 0))
    shrunk = _blend(pooled, identity, shrinkage)
    ridge, pooled_pivots = _ridge(lax.stop_gradient(shrunk))
    shrunk += ridge * identity
    if stats.structure == "shared":
        return shrunk

    own = _per_class(stats) * outer(to_standard)[None]
    own = jnp.where(outer(is_used)[None], own, identity[None])
    own = _blend(_blend(own, pooled[None], pooling), identity[None], shrinkage)
    variances = diagonal_of(own)
    own += ridge * identity[None]

    # The ridge lifts every pivot, so the bar must stay clear of it.
    bar = jnp.maximum(_PIVOT_RATIO[dtype.itemsize], 30 * ridge) * pooled_pivots[None]
    is_regular = ((variances > 0) & (squared_pivots(own) >= bar * variances)).all(axis=1)
    # Rounding can hide what counting shows: n rows span at most n - 1 directions.
    is_plain = (shrinkage == 0) & (pooling == 0) & (ridge == 0)
    is_regular &= ~(is_plain & (stats.rows <= d)) & (sizes > 0)
    borrowed = jnp.where(is_regular, 0, d / jnp.maximum(jnp.maximum(sizes - 1, 0) + d, 1))
    return _blend(own, shrunk[None], borrowed[:, None, None])


def _ridge(correlation: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The ridge that makes a correlation safely invertible, if any, and the squared pivots."""
    least = _RIDGE[correlation.dtype.itemsize]

    def is_unsafe(state: tuple[jax.Array, jax.Array]) -> jax.Array:
        ridge, pivots = state
        return ~(pivots >= jnp.where(ridge == 0, least, ridge / 2)).all() & (ridge < 1)

    def increase(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # One step is enough, unless rounding in a wide float32 matrix exceeds the ridge.
        ridge = jnp.maximum(10 * state[0], least)
        return ridge, squared_pivots(correlation + ridge * identity_like(correlation))

    no_ridge = jnp.zeros_like(correlation, shape=())
    return lax.while_loop(is_unsafe, increase, (no_ridge, squared_pivots(correlation)))
