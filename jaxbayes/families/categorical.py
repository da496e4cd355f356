"""Categorical naive Bayes: each feature is one of a few codes, 0, 1, 2 and so on.

All features' categories lie side by side along one axis, so that one feature with many of them
costs the others nothing.
"""

import operator
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.arrays import divide, frozen, namespace
from jaxbayes.families.base import Family, Missing, Statistics, alpha_by_feature, check_alpha
from jaxbayes.families.draws import draw_categories
from jaxbayes.families.groups import Groups
from jaxbayes.inputs import check_choice
from jaxbayes.kernels.table import Table, is_code
from jaxbayes.priors import log_of, plain
from jaxbayes.scoring import DiscreteLikelihood, Request
from jaxbayes.trees import pytree

# Float32 holds every code below this exactly.
MAX_CATEGORIES = 2**24


def _starts(sizes: Sequence[int]) -> np.ndarray:
    return (np.cumsum(sizes) - sizes).astype(np.int32)


def _owners(sizes: Sequence[int]) -> np.ndarray:
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def by_feature(table: Any, sizes: Sequence[int]) -> list[Any]:
    """(K, all categories) as one (K, categories) for each feature."""
    return namespace(table).split(table, _starts(sizes)[1:], axis=1)


@pytree
class CategoricalStatistics(Statistics):
    weight: Any  # (K,)
    counts: Any  # (K, all categories)
    sizes: tuple[int, ...] = field(metadata={"static": True})

    def describe(self) -> str:
        return f"{len(self.weight)} classes and features with {self.sizes} categories"

    def recoded(self, codes: Sequence[np.ndarray], sizes: Sequence[int]) -> Self:
        """Host statistics among more categories; `codes[j]` are the new ones of feature j's old."""
        counts = np.zeros((len(self.weight), sum(sizes)))
        columns = [start + new for start, new in zip(_starts(sizes), codes, strict=True)]
        counts[:, np.concatenate(columns)] = self.counts
        return replace(self, counts=counts, sizes=tuple(sizes))


@pytree
class CategoricalLikelihood(DiscreteLikelihood):
    """Each feature's categories have probabilities softmax(its logits). Others say nothing."""

    logits: jax.Array  # (K, all categories)
    present: jax.Array  # (K,), 0 for a class that had no rows, and which is therefore impossible
    sizes: tuple[int, ...] = field(metadata={"static": True})
    missing: Missing = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.logits.shape[-2], len(self.sizes)

    def marginal(self, features: tuple[int, ...]) -> Self:
        tables = by_feature(self.logits, self.sizes)
        logits = jnp.concatenate([tables[j] for j in features], axis=1)
        return replace(self, logits=logits, sizes=tuple(self.sizes[j] for j in features))

    def sample(self, key: jax.Array, y: jax.Array) -> jax.Array:
        x = jnp.zeros((len(y), len(self.sizes)), self.logits.dtype)
        for size in sorted(set(self.sizes)):  # features of one size share a table
            features = np.flatnonzero(np.equal(self.sizes, size)).astype(np.int32)
            table = self.logits[:, _starts(self.sizes)[features, None] + np.arange(size)]
            rows = y[:, None] * len(features) + np.arange(len(features), dtype=np.int32)[None]
            codes = draw_categories(jax.random.fold_in(key, size), table.reshape(-1, size), rows)
            x = x.at[:, features].set(codes.astype(x.dtype))
        return x

    def form(self, bias: jax.Array, request: Request) -> Table:
        if request.scores == "distance":
            raise TypeError("CategoricalLikelihood has no Mahalanobis distance")
        owners, d = _owners(self.sizes), len(self.sizes)
        logits = plain(self.logits).T
        logits -= jax.ops.segment_max(frozen(logits), owners, d)[owners]
        entries = logits - jnp.log(jax.ops.segment_sum(jnp.exp(logits), owners, d))[owners]
        if request.scores == "relative":  # keeps sums over many features small
            best = frozen(entries).max(axis=1, keepdims=True)
            entries -= jnp.where(best == -jnp.inf, 0, best)
        ends = jnp.stack([jnp.zeros_like(bias), jnp.full_like(bias, jnp.nan)])
        return Table(
            entries=jnp.concatenate([entries.astype(request.dtype), ends]),
            starts=jnp.asarray(_starts(self.sizes)),
            sizes=jnp.asarray(self.sizes, request.dtype),
            bias=jnp.where(self.present != 0, bias, -jnp.inf),
            skips_nan=self.missing == "marginalize",
        )


@pytree
class Categorical(Family):
    """Coded features: p[k, j, c] is proportional to the class's count of code c, plus alpha.

    In prediction, a code past a feature's categories says nothing about the class.

    Attributes:
        num_categories: for all features, or one for each.
        alpha: one smoothing count, or one for each feature.
        missing: "marginalize" leaves NaN cells out.
    """

    num_categories: Any = field(metadata={"static": True})
    alpha: Any = 1.0
    missing: Missing = field(default="error", metadata={"static": True})

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, Missing)
        sizes = tuple(map(operator.index, np.ravel(self.num_categories)))
        if min(sizes, default=0) < 1 or max(sizes) > MAX_CATEGORIES:
            raise ValueError(f"num_categories must be from 1 to {MAX_CATEGORIES}, not {sizes}")
        # Static fields must hash.
        object.__setattr__(
            self, "num_categories", sizes if np.ndim(self.num_categories) else sizes[0]
        )

    def sizes(self, num_features: int) -> tuple[int, ...]:
        if isinstance(self.num_categories, int):
            return (self.num_categories,) * num_features
        if len(self.num_categories) != num_features:
            raise ValueError(
                f"num_categories has shape ({len(self.num_categories)},), "
                f"but x has {num_features} features"
            )
        return self.num_categories

    def check_options(self) -> Any:
        return check_alpha(self.alpha)

    def allows(self, x: Any) -> Any:
        is_known = is_code(x) & (x < np.array([self.sizes(x.shape[1])], x.dtype))
        return is_known | (x != x) if self.missing == "marginalize" else is_known

    def requirement(self, column: int) -> str:
        size = self.num_categories
        return f"integers in [0, {size if isinstance(size, int) else size[column]})"

    def summarize(self, x: Any, weights: Any, groups: Groups) -> CategoricalStatistics:
        xp, sizes, w = namespace(x), self.sizes(x.shape[1]), weights[:, None]
        is_allowed = self.allows(x)
        is_counted = is_allowed & (x == x)
        bins = _starts(sizes)[None] + xp.where(is_counted, x, 0).astype(np.int32)
        masses = xp.where(is_allowed | (w == 0), xp.where(is_counted, w, 0), np.nan)
        counts = groups.histogram(bins, masses, sum(sizes))
        return CategoricalStatistics(groups.sums(weights), counts, sizes)

    def estimate(self, statistics: Any) -> CategoricalLikelihood:
        stats = self._own(statistics, CategoricalStatistics)
        stats = self._own(stats, CategoricalStatistics, sizes=self.sizes(len(stats.sizes)))
        xp, owners = namespace(stats.weight), _owners(stats.sizes)
        counts = (
            stats.counts
            + alpha_by_feature(self.alpha, len(stats.sizes), stats.weight)[None, owners]
        )
        totals: Any
        if xp is np:
            totals = np.add.reduceat(counts, _starts(stats.sizes), axis=1)
        else:
            totals = jax.ops.segment_sum(counts.T, owners, len(stats.sizes)).T
        uniform = 1 / xp.asarray(stats.sizes, counts.dtype)[None, owners]
        logits = log_of(divide(counts, totals[:, owners], uniform))
        present = (stats.weight > 0).astype(counts.dtype)
        return CategoricalLikelihood(logits, present, stats.sizes, self.missing)
