"""Loops over tiles of rows and of classes, which keep scratch memory small."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.kernels.tuning import Tuning, ceil_divide

TileFunction = Callable[[jax.Array], jax.Array]


class Rows(NamedTuple):
    """Rows to be read a tile at a time. Only the first `count` of them need an answer."""

    values: jax.Array  # (n, d), or flat with the first row at `offset`
    shape: tuple[int, int]
    count: int | jax.Array
    offset: jax.Array | None = None

    @classmethod
    def of(cls, x: jax.Array) -> "Rows":
        return cls(x, (x.shape[0], x.shape[1]), len(x))

    def tile(self, start: int | jax.Array, height: int) -> jax.Array:
        if self.offset is None:
            return lax.dynamic_slice_in_dim(self.values, start, height)
        d = self.shape[1]
        flat = lax.dynamic_slice_in_dim(self.values, self.offset + start * d, height * d)
        return flat.reshape(height, d)


def tile_start(index: jax.Array, height: int, num_rows: int) -> jax.Array:
    """The last tile overlaps the one before it, so there is one loop body and no padded copy."""
    return jnp.minimum(index * height, num_rows - height).astype(jnp.int32)


def materialised(function: TileFunction, operand: jax.Array) -> jax.Array:
    """`function(operand)`, with nothing fused into it from either side.

    XLA's CPU compiler drops optimisation barriers before it fuses, but keeps a conditional.
    """
    result = jax.eval_shape(function, operand)
    always = lax.optimization_barrier(True)
    return lax.cond(always, function, lambda _: jnp.zeros_like(result), operand)


def map_rows(function: TileFunction, rows: Rows, height: int) -> jax.Array:
    """Apply `function` to tiles of `height` rows."""
    num_rows = rows.shape[0]
    height = min(height, num_rows)
    if height == num_rows and rows.offset is None:
        return function(rows.values)

    def step(index: jax.Array, result: jax.Array) -> jax.Array:
        start = tile_start(index, height, num_rows)
        # A loop that is fused with a dynamic slice is not vectorised.
        tile = materialised(function, rows.tile(start, height))
        return lax.dynamic_update_slice_in_dim(result, tile, start, axis=0)

    like = jax.eval_shape(lambda: function(rows.tile(0, height)))
    empty = jnp.zeros_like(like, shape=(num_rows, *like.shape[1:]))
    return lax.fori_loop(0, ceil_divide(rows.count, height), step, empty)


def map_rows_differentiably(function: TileFunction, rows: Rows, height: int) -> jax.Array:
    """As `map_rows`, whose gradient would cost a pass over all rows for every tile."""
    num_rows, d = rows.shape
    if num_rows <= height:
        return function(rows.values)
    tiles = ceil_divide(num_rows, height)
    height = ceil_divide(num_rows, tiles)
    padded = jnp.pad(rows.values, [(0, tiles * height - num_rows), (0, 0)], mode="edge")
    result = lax.map(jax.checkpoint(function), padded.reshape(tiles, height, d))
    return result.reshape(-1, *result.shape[2:])[:num_rows]


def map_classes(
    function: TileFunction, num_classes: int, values_per_class: int, tuning: Tuning
) -> jax.Array:
    """Stack `function(k)` over the classes, as many at once as fit in a tile."""
    classes = jnp.arange(num_classes, dtype=jnp.int32)
    at_once = tuning.tile_values // values_per_class
    if at_once >= num_classes:
        return jax.vmap(function)(classes)
    return lax.map(jax.checkpoint(function), classes, batch_size=at_once if at_once > 4 else None)
