"""Rows to statistics, and statistics to a classifier."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np

from jaxbayes import summaries
from jaxbayes.arrays import all_finite, on_device
from jaxbayes.blas import one_blas_thread
from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.base import Family, Statistics
from jaxbayes.inputs import as_size, float_dtype, is_sparse, is_traced, nan_unless, require
from jaxbayes.priors import as_log_prior, is_log_zero, log_of, without
from jaxbayes.training_data import as_training_data

# Statistics of this size wake BLAS's threads, which then spin for longer than the work took.
_ONE_THREAD_VALUES = 2**12, 2**20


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
        x: (..., d), or a SciPy sparse matrix for the families of counts. If it is sharded over a
            mesh, each device summarizes its own rows, and all get the merged statistics.
        y: (...), integers in [0, num_classes).
        num_classes: K. Under `jit` it must be static.
        weights: (...). A row of weight 2 counts as two rows; one of weight 0 is left out,
            whatever it holds.
        axis_name: a `shard_map` or `vmap` axis over which to merge the statistics.

    Raises:
        ValueError: for a wrong shape or a bad value. Under tracing a bad value gives NaN.
    """
    require_family(family)
    num_classes = as_size(num_classes, "num_classes", least=1)
    x, y, weights = data = as_training_data(family, x, y, weights)
    dtype = float_dtype(x.dtype)
    if is_sparse(x) and is_traced((family, y, weights)):
        raise TypeError("sparse rows are summarized on the host, so nothing else can be traced")
    if is_sparse(x) or summaries.gains_from_chunks(family, data, num_classes):
        statistics = on_device(summaries.of_host_rows(family, data, num_classes, dtype), dtype)
    else:
        statistics = summaries.of_rows(family, data, num_classes, dtype)
    return statistics if axis_name is None else statistics.combine_over(axis_name)


def estimate(family: Family, statistics: Statistics, *, priors: Any = None) -> BayesClassifier:
    """The classifier that the statistics imply.

    Priors, (K,), default to the classes' shares of the weight. A class without rows has
    posterior 0 whatever its prior.
    """
    return _checked(_compiled_estimate, family, statistics, priors)


def estimate_on_host(family: Family, statistics: Statistics, priors: Any = None) -> BayesClassifier:
    """`estimate` in NumPy, in the statistics' own precision. The leaves are NumPy arrays."""
    values = max(leaf.size for leaf in jax.tree.leaves(statistics))
    is_brief = _ONE_THREAD_VALUES[0] <= values <= _ONE_THREAD_VALUES[1]
    with np.errstate(all="ignore"), one_blas_thread() if is_brief else nullcontext():
        return _checked(_estimate, family, statistics, priors)


def require_family(family: Family) -> Any:
    if not isinstance(family, Family):
        raise TypeError(f"family must be one such as jaxbayes.Gaussian('full'), not {family!r}")
    return family.check_options()


def _checked(
    run: Callable[..., tuple[BayesClassifier, Any]],
    family: Family,
    statistics: Statistics,
    priors: Any,
) -> BayesClassifier:
    ok = require_family(family)
    if not isinstance(statistics, Statistics):
        raise TypeError(f"statistics must come from summarize, not be {type(statistics).__name__}")
    weight = statistics.weight if is_traced(statistics.weight) else np.asarray(statistics.weight)
    ok &= require(weight.sum() != 0, lambda: "there are no rows of positive weight to fit")
    log_prior = None
    if priors is not None:
        log_prior = as_log_prior(priors, len(weight))
        ok &= require(
            ((weight != 0) & ~is_log_zero(log_prior)).any(),
            lambda: "every class that has rows has prior 0",
        )
    model, is_finite = run(family, statistics, log_prior, ok)
    require(is_finite, lambda: f"the statistics are not finite in {model.log_prior.dtype}")
    return model


def _estimate(
    family: Family, statistics: Statistics, log_prior: Any, ok: Any
) -> tuple[BayesClassifier, Any]:
    weight = statistics.weight
    if log_prior is None:
        masses = family.default_priors(weight)
        log_prior = log_of(masses / masses.sum())
    log_prior = without(weight == 0, log_prior.astype(weight.dtype))
    model = BayesClassifier(family.estimate(statistics), log_prior)
    is_finite = all_finite(model)
    return nan_unless(ok & is_finite, model), is_finite


_compiled_estimate = jax.jit(_estimate)
