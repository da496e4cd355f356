"""Scores that are looked up, one for each feature's category."""

from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp

from jaxbayes.kernels.forms import Form, pytree
from jaxbayes.kernels.tiles import materialised
from jaxbayes.kernels.tuning import Tuning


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

        def look_up(index: jax.Array) -> jax.Array:
            return self.entries.at[index].get(mode="promise_in_bounds").sum(axis=0)

        # Fused into the look-up, the index would be worked out again for every class.
        return materialised(look_up, index).T + self.bias[:, None]

    def scratch_per_row(self, num_features: int) -> int:
        return num_features * len(self.bias)
