"""Rows to statistics, and statistics to a classifier."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.base import Family, Statistics
from jaxbayes.inputs import float_dtype, is_traced, nan_unless, require
from jaxbayes.kernels import tuning
from jaxbayes.kernels.tiles import Rows, take
from jaxbayes.priors import as_log_prior, log_of, without
from jaxbayes.training_data import (
    TrainingData,
    as_training_data,
    is_label,
    narrowed,
    raise_for_bad_values,
)


def fit(
    family: Family,
    x: Any,
    y: Any,
    num_classes: int,
    *,
    weights: Any = None,
    priors: Any = None,
    axis_name: Hashable | None = None,
) -> BayesClassifier:
    """`estimate` from the statistics that `summarize` gives.

    >>> import jaxbayes as jb
    >>> model = jb.fit(jb.Gaussian("shared"), [[-1], [1], [1], [3]], [0, 0, 1, 1], num_classes=2)
    >>> [round(p, 4) for p in model.predict_proba([2]).tolist()]
    [0.1192, 0.8808]
    """
    statistics = summarize(family, x, y, num_classes, weights=weights, axis_name=axis_name)
    return estimate(family, statistics, priors=priors)


def summarize(
    family: Family,
    x: Any,
    y: Any,
    num_classes: int,
    *,
    weights: Any = None,
    axis_name: Hashable | None = None,
) -> Statistics:
    """The family's statistics of labelled rows, which `merge` with those of other rows.

    Args:
        family: such as `Gaussian("full")`.
        x: (..., d).
        y: (...), integers in [0, num_classes).
        num_classes: K, a Python integer.
        weights: (...). A row of weight 2 counts as two rows; one of weight 0 is left out,
            whatever it holds.
        axis_name: a `shard_map` or `vmap` axis over which to merge the statistics.

    Raises:
        ValueError: for a wrong shape or a bad value. Under tracing a bad value gives NaN.
    """
    require_family(family)
    x, y, weights = as_training_data(x, y, weights, num_classes)
    num_rows, dtype = math.prod(y.shape), float_dtype(x.dtype)
    if x.ndim > 2:
        x, y = x.reshape(num_rows, x.shape[-1]), y.reshape(num_rows)
        weights = None if weights is None else weights.reshape(num_rows)
    data = TrainingData(x, y, weights)

    on_device, origins = narrowed(data, num_classes, dtype)
    statistics = _summarize(family, on_device, num_classes, dtype, tuning.current())
    if origins is not None:
        statistics = _translated(statistics, origins.astype(dtype))
    if not is_traced(statistics) and np.isnan(statistics.weight).any():
        raise_for_bad_values(data, num_classes, dtype)
        raise ValueError(f"x or weights span more than {dtype} can hold")
    return statistics if axis_name is None else _merged_over(axis_name, statistics)


def estimate(family: Family, statistics: Statistics, *, priors: Any = None) -> BayesClassifier:
    """The classifier that the statistics imply.

    Priors, (K,), default to the classes' shares of the weight. A class without rows has
    posterior 0 whatever its prior.
    """
    ok = require_family(family)
    if not isinstance(statistics, Statistics):
        raise TypeError(f"statistics must come from summarize, not be {type(statistics).__name__}")
    weight = statistics.weight if is_traced(statistics.weight) else np.asarray(statistics.weight)
    ok &= require(weight.sum() != 0, lambda: "there are no rows of positive weight to fit")
    log_prior = None
    if priors is not None:
        log_prior = as_log_prior(priors, len(weight))
        ok &= require(
            ((weight != 0) & (log_prior != log_of(np.zeros(())))).any(),
            lambda: "every class that has rows has prior 0",
        )
    model, is_finite = _estimate(family, statistics, log_prior, ok)
    require(is_finite, lambda: f"the statistics are not finite in {model.log_prior.dtype}")
    return model


def require_family(family: Family) -> Any:
    if not isinstance(family, Family):
        raise TypeError(f"family must be one such as jaxbayes.Gaussian('full'), not {family!r}")
    return family.check_options()


def summarize_rows(
    family: Family,
    rows: Rows,
    y: jax.Array,
    weights: jax.Array | None,
    num_classes: int,
    dtype: np.dtype,
    device_tuning: tuning.Tuning,
) -> Statistics:
    """Merge the statistics of tiles. They are all NaN if a row that counts is bad."""
    num_rows, d = rows.shape
    height = rows.tile_height(family.tile_rows(num_classes, d, device_tuning))

    def of_tile(index: Any) -> Statistics:
        start, position = rows.locate(index, height)
        row_numbers = start + jnp.arange(height, dtype=jnp.int32)
        is_new = (row_numbers >= index * height) & (row_numbers < rows.valid)
        labels = take(y, start, height)
        w = 1 if weights is None else take(weights, start, height).astype(dtype)
        w = jnp.where(is_new, w, 0).astype(dtype)
        is_known = is_label(labels, num_classes)
        w = jnp.where((w == 0) | ((w > 0) & is_known), w, jnp.nan)
        labels = jnp.where(is_known, labels.astype(jnp.int32), 0)
        x = rows.read(position, height).reshape(height, d).astype(dtype)
        return family.summarize(x, labels, w, num_classes, device_tuning)

    if height == num_rows:
        statistics = of_tile(0)
    else:
        statistics = lax.fori_loop(
            0,
            tuning.ceil_divide(rows.valid, height),
            lambda index, merged: merged.combine(of_tile(index), jnp),
            jax.tree.map(jnp.zeros_like, jax.eval_shape(of_tile, 0)),
        )
    return nan_unless(_all_finite(statistics), statistics)


@partial(jax.jit, static_argnums=(2, 3, 4))
def _summarize(
    family: Family,
    data: TrainingData,
    num_classes: int,
    dtype: np.dtype,
    device_tuning: tuning.Tuning,
) -> Statistics:
    x, y, weights = data
    if len(x) == 0:  # as one row of no weight
        x, y, weights = jnp.zeros((1, x.shape[1]), dtype), jnp.zeros(1, jnp.int32), jnp.zeros(1)
    return summarize_rows(family, Rows.of(x), y, weights, num_classes, dtype, device_tuning)


@jax.jit
def _translated(statistics: Statistics, origins: Any) -> Statistics:
    return statistics.translated(origins)


@jax.jit
def _estimate(
    family: Family, statistics: Statistics, log_prior: Any, ok: Any
) -> tuple[BayesClassifier, jax.Array]:
    weight = statistics.weight
    if log_prior is None:
        log_prior = log_of(weight / weight.sum())
    model = BayesClassifier(
        family.estimate(statistics), without(weight == 0, log_prior.astype(weight.dtype))
    )
    is_finite = _all_finite(model)
    return nan_unless(ok & is_finite, model), is_finite


def _all_finite(tree: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def _merged_over(axis_name: Hashable, statistics: Statistics) -> Statistics:
    size, index = lax.axis_size(axis_name), lax.axis_index(axis_name)

    def gathered(leaf: jax.Array) -> jax.Array:
        # Unlike all_gather's, a psum's result is known to be the same on every device.
        return lax.psum(
            jnp.zeros_like(leaf, shape=(size, *leaf.shape)).at[index].set(leaf), axis_name
        )

    parts = jax.tree.map(gathered, statistics)
    empty = jax.tree.map(lambda leaf: jnp.zeros_like(leaf[0]), parts)
    return lax.scan(lambda merged, part: (merged.combine(part, jnp), None), empty, parts)[0]
