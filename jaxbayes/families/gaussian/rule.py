"""The rule that gets a Gaussian model from any statistics.

It works on correlations, so the features' units and offsets do not matter. It gives the
maximum-likelihood model where there is one, and otherwise borrows just enough from the pooled
covariance. It needs only Cholesky factors, so it can be differentiated.
"""

from typing import Any, NamedTuple

from jaxbayes.arrays import divide, frozen, is_certain, namespace, select, while_loop
from jaxbayes.families.gaussian.factors import (
    diagonal_of,
    identity_like,
    inverse_cholesky,
    outer,
    squared_pivots,
)
from jaxbayes.families.gaussian.likelihood import GaussianLikelihood
from jaxbayes.families.gaussian.statistics import GaussianStatistics

# A feature that varies only between classes is given this share of its total variance.
_VARIANCE_FLOOR = 1e-9
# By bytes in a float: the least squared pivot of the pooled correlation, which is also the ridge
# that mends it, and the least ratio of a class's squared pivot to the pooled one.
_RIDGE = {4: 1e-4, 8: 1e-9}
_PIVOT_RATIO = {4: 1e-4, 8: 1e-6}


class Options(NamedTuple):
    pooling: Any
    shrinkage: Any  # toward the pooled diagonal
    is_shrunk: Any  # toward any target: the user's own cure for having few rows


def estimate(stats: GaussianStatistics, options: Options) -> GaussianLikelihood:
    xp = namespace(stats.weight)
    origin, offset, means = stats.centred_means()
    deviation, to_standard = _standard_units(stats, means)
    per_unit = divide(1, deviation)
    is_seen = stats.observed > 0
    sizes = xp.where(is_seen, xp.maximum(stats.observed, stats.rows), 0)

    if stats.structure == "diagonal":
        variances = stats.per_class() * to_standard[None] ** 2
        variances = _blend(_blend(variances, 1, options.pooling), 1, options.shrinkage)
        variances = xp.where(variances == 0, 1 / (sizes + 1), variances)
        # A feature that a class never showed is given the spread of all rows.
        overall = 1 + stats.between_classes(means * per_unit[None])[1]
        whitener = xp.where(is_seen, variances, overall[None]) ** -0.5
    else:
        is_used = deviation != 0
        whitener = inverse_cholesky(_covariances(stats, to_standard, is_used, sizes[:, 0], options))
        whitener = select(outer(is_used)[(None,) * (whitener.ndim - 2)], whitener, 0)

    return GaussianLikelihood(
        origin=xp.where(is_seen[None], stats.origin, origin),
        offset=xp.where(is_seen, stats.offset, offset + stats.between_classes(means)[0][None]),
        whitener=whitener * xp.broadcast_to(per_unit, whitener.shape),
        present=(stats.weight > 0).astype(means.dtype),
        structure=stats.structure,
    )


def _blend(start: Any, end: Any, weight: Any) -> Any:
    """It may return `start` itself."""
    if is_certain(weight == 0):
        return start
    return (1 - weight) * start + weight * end


def _standard_units(stats: GaussianStatistics, means: Any) -> tuple[Any, Any]:
    """Each feature's pooled deviation (0 if constant), and what takes `scale` units to it."""
    xp, pooled = namespace(means), stats.pooled()
    within = pooled if stats.structure == "diagonal" else diagonal_of(pooled)
    varies_within = within != 0
    within_deviation = xp.sqrt(xp.where(varies_within, within, 1))

    span = frozen(xp.abs(means)).max(axis=0)
    _, between = stats.between_classes(divide(means, span[None]))
    floor = span * xp.sqrt(_VARIANCE_FLOOR * xp.where(between > 0, between, 1))

    deviation = xp.where(varies_within, frozen(stats.scale) * within_deviation, floor)
    return deviation, xp.where(varies_within, 1 / within_deviation, 0)


def _covariances(
    stats: GaussianStatistics, to_standard: Any, is_used: Any, sizes: Any, options: Options
) -> Any:
    """Positive definite covariances in standard units: (d, d) if shared, else (K, d, d)."""
    xp, dtype = namespace(sizes), stats.weight.dtype
    pooled = stats.pooled() * outer(to_standard)
    identity = identity_like(pooled)
    pooled = xp.where(identity == 1, 1, pooled)

    d, freedom = is_used.sum().astype(dtype), xp.maximum(sizes - 1, 0)
    lacks_rows = (freedom.sum() < d) & ~options.is_shrunk
    pooled = _blend(pooled, identity, xp.where(lacks_rows, divide(d, freedom.sum() + d), 0))
    shrunk = _blend(pooled, identity, options.shrinkage)
    ridge, pooled_pivots = _ridge(frozen(shrunk), _RIDGE[dtype.itemsize])
    shrunk = shrunk + identity * ridge[None]  # not in place: it may be `pooled` itself
    if stats.structure == "shared":
        return shrunk

    own = stats.per_class() * outer(to_standard)[None]
    own = select(outer(is_used)[None], own, identity[None])
    own = _blend(_blend(own, pooled[None], options.pooling), identity[None], options.shrinkage)
    variances = diagonal_of(own)
    # A class far wider than the pool has rounding to match.
    rounding = xp.where(ridge[None] > 0, 16 * float(xp.finfo(dtype).eps) * frozen(variances), 0)
    own = own + identity[None] * xp.maximum(ridge[None], rounding)[:, None]

    # The ridge lifts every pivot, so the bar must stay clear of it.
    bar = (xp.maximum(_PIVOT_RATIO[dtype.itemsize], 30 * ridge) * pooled_pivots)[None]
    is_regular = ((variances > 0) & (squared_pivots(own) >= bar * variances)).all(axis=1)
    # Rounding can hide what counting shows: n rows span at most n - 1 directions.
    is_plain = ~options.is_shrunk & (options.pooling == 0)
    is_regular &= ~(
        is_plain & (stats.rows[:, 0] <= (is_used & (ridge == 0)).sum().astype(dtype))
    ) & (sizes > 0)
    borrowed = xp.where(is_regular, 0, divide(d, freedom + d))
    return _blend(own, shrunk[None], borrowed[:, None, None])


def _ridge(correlation: Any, least: float) -> tuple[Any, Any]:
    """Each feature's ridge, which makes a correlation safely invertible, and the squared pivots."""
    xp = namespace(correlation)

    def is_unsafe(state: tuple[Any, Any]) -> Any:
        ridge, pivots = state
        return ~(pivots >= xp.where(ridge == 0, least, ridge / 2)).all() & (ridge < 1)

    def increase(state: tuple[Any, Any]) -> tuple[Any, Any]:
        # One step is enough, unless rounding in a wide float32 matrix exceeds the ridge.
        ridge = xp.maximum(10 * state[0], least)
        return ridge, squared_pivots(correlation + ridge * identity_like(correlation))

    no_ridge = xp.zeros_like(correlation, shape=())
    ridge, pivots = while_loop(is_unsafe, increase, (no_ridge, squared_pivots(correlation)))
    if is_certain(ridge == 0):
        return xp.zeros_like(pivots), pivots
    # On the other features it would only blur narrow classes, so try the redundant ones alone.
    sparing = xp.where(pivots < 100 * ridge, ridge, 0)
    spared_pivots = squared_pivots(correlation + xp.diag(sparing))
    # The classes round worse than their pool does, so it must suffice with room to spare.
    suffices = (squared_pivots(correlation + xp.diag(sparing) / 64) >= ridge / 128).all()
    return xp.where(suffices, sparing, ridge), xp.where(suffices, spared_pivots, pivots)
