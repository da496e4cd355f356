"""Weight, mean and centred second moment of each class, merged by Chan's formula."""

from dataclasses import field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.families.base import Statistics
from jaxbayes.families.gaussian.factors import Structure, outer
from jaxbayes.kernels.class_sums import class_outer_products, class_sums, heaviest_rows
from jaxbayes.kernels.forms import contract, pytree
from jaxbayes.kernels.tuning import Tuning
from jaxbayes.origins import difference, split

# A row of zero weight stays in the sums, which keeps the gradient with respect to that weight,
# unless it is so many times the others' spread away that its square could overflow.
_FAR = 1e15


@pytree
class GaussianStatistics(Statistics):
    """A class's mean is `origin[0] + origin[1] + offset`.

    The origin is one of the class's own rows, so a constant feature has exactly zero scatter.
    Scatter is in units of `scale`, so it neither overflows nor underflows.
    """

    weight: jax.Array  # (K,)
    rows: jax.Array  # (K,), how many have positive weight
    origin: jax.Array  # (2, K, d)
    offset: jax.Array  # (K, d)
    scale: jax.Array  # (d,), about the widest spread within a class; 0 if there is none
    scatter: jax.Array  # (K, d, d), (d, d) or (K, d)
    structure: Structure = field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        x: jax.Array,
        y: jax.Array,
        weights: jax.Array,
        num_classes: int,
        structure: Structure,
        tuning: Tuning,
    ) -> Self:
        def by_class(values: jax.Array) -> jax.Array:
            return class_sums(values, y, num_classes, tuning)

        w, counts = weights[:, None], (weights > 0)[:, None]
        weight, rows = by_class(weights), by_class((weights > 0).astype(x.dtype))
        is_present = (weight > 0)[:, None]
        anchor = x[heaviest_rows(lax.stop_gradient(weights), y, num_classes, tuning)]
        anchor = jnp.where(is_present, lax.stop_gradient(anchor), 0)

        spread = x - anchor[y]
        scale = lax.stop_gradient(jnp.where(counts, jnp.abs(spread), 0)).max(axis=0)
        unit = jnp.where(scale > 0, scale, 1)[None]
        spread = jnp.where(counts | (jnp.abs(spread) < _FAR * unit), spread, 0) / unit
        mean = by_class(w * spread) / jnp.where(is_present, weight[:, None], 1)
        spread -= mean[y]

        match structure:
            case "full":
                scatter = class_outer_products(spread, weights, y, num_classes, tuning)
            case "shared":
                scatter = contract("ni,nj->ij", w * spread, spread)
            case "diagonal":
                scatter = by_class(w * spread * spread)
        origin, rest = split(anchor)
        return cls(weight, rows, origin, rest + mean * unit, scale, scatter, structure)

    def combine(self, other: Self, xp: Any) -> Self:
        frozen = lax.stop_gradient if xp is jnp else lambda array: array
        weight = self.weight + other.weight
        lighter = xp.where(self.weight >= other.weight, other.weight, self.weight)
        share = lighter / xp.where(weight > 0, weight, 1)

        # Step from the heavier side's mean toward the lighter's.
        is_heavier = (self.weight >= other.weight)[:, None]
        gap = difference(other.origin, self.origin) + (other.offset - self.offset)
        gap = xp.where(lighter[:, None] > 0, xp.where(is_heavier, gap, -gap), 0)
        origin = xp.where(is_heavier[None], self.origin, other.origin)
        offset = xp.where(is_heavier, self.offset, other.offset) + share[:, None] * gap

        scale = frozen(xp.maximum(xp.maximum(self.scale, other.scale), xp.abs(gap).max(axis=0)))
        unit = xp.where(scale > 0, scale, 1)
        gap = gap / unit[None]
        weighted_gap = (lighter * (1 - share))[:, None] * gap
        match self.structure:
            case "full":
                between = weighted_gap[:, :, None] * gap[:, None, :]
            case "shared" if xp is jnp:
                between = contract("ki,kj->ij", weighted_gap, gap)
            case "shared":
                between = weighted_gap.T @ gap
            case "diagonal":
                between = weighted_gap * gap

        def in_new_units(side: GaussianStatistics) -> Any:
            ratio = frozen(side.scale) / unit
            factor = ratio**2 if self.structure == "diagonal" else outer(ratio)
            return side.scatter * xp.broadcast_to(factor, side.scatter.shape)

        scatter = in_new_units(self) + in_new_units(other) + between
        rows = self.rows + other.rows
        return type(self)(weight, rows, origin, offset, scale, scatter, self.structure)

    def translated(self, origins: Any) -> Self:
        offset = self.origin[0] + self.origin[1] + self.offset
        return replace(self, origin=origins, offset=offset)

    def describe(self) -> str:
        return f"Gaussian({self.structure!r}) with (classes, features) = {self.offset.shape}"
