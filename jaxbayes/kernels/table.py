"""Scores that are looked up, one for each feature's category."""

from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.kernels.forms import Form, total
from jaxbayes.kernels.tiles import materialised
from jaxbayes.kernels.tuning import Tuning, ceil_divide
from jaxbayes.trees import pytree


def is_code(cells: Any) -> Any:
    return (cells >= 0) & (cells < jnp.inf) & (cells == cells.round())


@pytree
class Table(Form):
    """bias[k] + the sum over features j of entries[starts[j] + x[j], k]

    A code past its feature's size adds nothing.
    """

    entries: jax.Array  # (categories of all features + 2, K), ending in a row of 0 and one of NaN
    starts: jax.Array  # (d,)
    sizes: jax.Array  # (d,)
    bias: jax.Array
    skips_nan: bool = field(metadata={"static": True})

    def scores(self, x: jax.Array, tuning: Tuning) -> jax.Array:
        cells = x.astype(self.bias.dtype).T
        nothing, invalid = len(self.entries) - 2, len(self.entries) - 1
        is_known = cells < self.sizes[:, None]
        index = jnp.where(is_known, self.starts[:, None] + cells.astype(jnp.int32), nothing)
        index = jnp.where(is_code(cells) | (jnp.isnan(cells) & self.skips_nan), index, invalid)

        # Equal groups of features, each added to the scores in one pass.
        groups = ceil_divide(len(index), tuning.look_ups)
        index = jnp.pad(index, [(0, -len(index) % groups), (0, 0)], constant_values=nothing)
        # Fused into the look-up, the index would be worked out again for every class.
        return materialised(self._look_up, index.reshape(groups, -1, len(x))).T

    def _look_up(self, groups: jax.Array) -> jax.Array:
        def of_group(group: jax.Array) -> jax.Array:
            at = (self.entries.at[index] for index in group)
            return total(a.get(mode="promise_in_bounds", wrap_negative_indices=False) for a in at)

        first = self.bias[None] + of_group(groups[0])
        return lax.scan(lambda sums, group: (sums + of_group(group), None), first, groups[1:])[0]

    def scratch_per_row(self, num_features: int) -> int:
        return 2 * num_features + len(self.bias)
