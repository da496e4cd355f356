"""What the families of counts share: sums by class, and a score that is linear in the row."""

from abc import abstractmethod
from dataclasses import field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.arrays import divide, frozen, is_certain, namespace, select, weighted
from jaxbayes.families.base import Family, Missing, Statistics, alpha_by_feature, check_alpha
from jaxbayes.families.groups import Groups
from jaxbayes.inputs import check_choice, is_sparse
from jaxbayes.kernels.counts import Counts, Reading, Terms, without_duplicates
from jaxbayes.kernels.forms import Choice
from jaxbayes.scoring import DiscreteLikelihood, KernelLikelihood, Request
from jaxbayes.trees import pytree


@pytree
class CountStatistics(Statistics):
    weight: Any  # (K,)
    totals: Any  # (K, d), the weighted sum of each feature
    observed: Any  # (K, 1), the weight again; or (K, d), less that of missing cells
    absences: Any  # (K, d) for presence: summed apart, since `observed - totals` cancels
    kind: str = field(metadata={"static": True})  # of what is summed: "count" or "presence"

    def describe(self) -> str:
        return f"{self.kind}s with (classes, features) = {self.totals.shape}"

    def present(self) -> Any:
        return (self.weight > 0).astype(self.weight.dtype)


class CountFamily(Family):
    alpha: Any
    missing: Missing

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, Missing)

    def reading(self) -> Reading:
        return Reading("count", self.missing == "marginalize")

    def check_options(self) -> Any:
        return check_alpha(self.alpha)

    def takes_sparse(self) -> bool:
        return self.reading().keeps_zeros()

    def allows(self, x: Any) -> Any:
        with np.errstate(invalid="ignore"):
            return ~np.isnan(self.reading()(x))

    def requirement(self, column: int) -> str:
        return "finite and not negative" if self.reading().threshold is None else "finite"

    def summarize(self, x: Any, weights: Any, groups: Groups) -> CountStatistics:
        xp, reading = namespace(weights), self.reading()
        if is_sparse(x) and reading.kind == "presence":
            x = without_duplicates(x)
        cells = x.data if is_sparse(x) else x
        cells = cells if cells.dtype.kind == "f" else cells.astype(weights.dtype)

        def sums(values: Any) -> Any:
            if is_sparse(x):
                return groups.sparse_sums(x, values, weights)  # type: ignore[union-attr]
            w = weights[:, None]
            if not is_certain(w > 0):
                values = xp.where((w == 0) & xp.isnan(values), 0, values)
            return groups.sums(weighted(w, values))

        weight = groups.sums(weights)
        observed = weight[:, None]
        if reading.skips_nan:
            is_missing = xp.isnan(cells).astype(weight.dtype)
            observed = _less(observed, sums(is_missing)) if is_sparse(x) else sums(1 - is_missing)
        values, absences = reading(cells), None
        totals = sums(values)
        if reading.kind == "presence" and is_sparse(x):
            absences = _less(observed, totals)
        elif reading.kind == "presence":
            absences = sums(select(cells == cells, 1 - values, 0))
        return CountStatistics(weight, totals, observed, absences, reading.kind)

    def estimate(self, statistics: Any) -> KernelLikelihood:
        stats = self._own(statistics, CountStatistics, kind=self.reading().kind)
        return self.smoothed(
            stats, alpha_by_feature(self.alpha, stats.totals.shape[1], stats.weight)[None]
        )

    @abstractmethod
    def smoothed(self, stats: CountStatistics, alpha: Any) -> KernelLikelihood:
        """`estimate`, for alpha of shape (1, d)."""


def _less(whole: Any, part: Any) -> np.ndarray:
    """`whole - part` for float64 sums, and exactly 0 where they differ only by rounding."""
    rest = whole - part
    return select(~(rest < 1e-12 * whole), rest, 0)


class Coefficients(NamedTuple):
    """Finite weights and intercepts (K, d), and those of the count of impossible events."""

    weights: jax.Array
    veto_weights: jax.Array
    intercepts: jax.Array | None = None
    veto_intercepts: jax.Array | None = None
    with_factorials: bool = False


class CountLikelihood(DiscreteLikelihood):
    """Its first field is a table of parameters, (K, d)."""

    present: jax.Array  # (K,), 0 for a class that had no rows, and which is therefore impossible
    reading: Reading

    @property
    def shape(self) -> tuple[int, int]:
        return jax.tree.leaves(self)[0].shape[-2:]

    @abstractmethod
    def coefficients(self, is_relative: bool) -> Coefficients:
        """If `is_relative`, they may leave out what all classes share, to keep sums small."""

    def takes_sparse(self) -> bool:
        return self.reading.keeps_zeros()

    def form(self, bias: jax.Array, request: Request) -> Choice:
        if request.scores == "distance":
            raise TypeError(f"{type(self).__name__} has no Mahalanobis distance")
        c = self.coefficients(request.scores == "relative")

        def terms(weights: jax.Array, intercepts: jax.Array | None) -> Terms:
            weights = weights.astype(request.dtype)
            if intercepts is None:
                return Terms(weights, jnp.zeros_like(bias), None)
            intercepts = intercepts.astype(request.dtype)
            return Terms(
                weights, intercepts.sum(axis=1), intercepts if self.reading.skips_nan else None
            )

        bias = jnp.where(self.present != 0, bias, -jnp.inf)
        scores, vetoes = terms(c.weights, c.intercepts), terms(c.veto_weights, c.veto_intercepts)
        plain = Counts(self.reading, scores, None, bias, c.with_factorials)
        needs_no_veto = ((vetoes.weights == 0) | (self.present == 0)[:, None]).all()
        general = Counts(self.reading, scores, vetoes, bias, c.with_factorials)
        return Choice.first_accurate([(plain, needs_no_veto)], general)

    def typical(self, values: jax.Array, counts: Any = True) -> jax.Array:
        """Each feature's mean over the classes where it `counts`, (1, d), as a constant."""
        mask = jnp.broadcast_to((self.present != 0)[:, None] & counts, values.shape)
        sums = jnp.where(mask, frozen(values), 0).sum(axis=0, keepdims=True)
        return divide(sums, mask.astype(values.dtype).sum(axis=0, keepdims=True))
