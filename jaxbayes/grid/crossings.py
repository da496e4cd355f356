"""Finding, on a short segment, the point at which two actions are equally good."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbayes.classifier import BayesClassifier

# Points go through in blocks of one size, so that one program is compiled.
_BLOCK = 512
_BISECTIONS = 28
# In cells: the step that measures a margin's slope, and the least step to one side of a boundary.
_SLOPE_STEP = 1 / 32
_MIN_SIDE_STEP = 1e-6


class Window(NamedTuple):
    """A float64 model on a mesh. Points are (m, 2), counted in cells from the mesh's corner."""

    view: BayesClassifier
    corner: Any
    cell: Any

    def coordinates(self, points: Any) -> Any:
        return self.corner[None] + points * self.cell[None]

    def merits(self, points: np.ndarray) -> np.ndarray:
        """How good each action is, (m, A): its log joint probability, or minus its risk."""
        return _in_blocks(_merits, self, points)

    def crossings(
        self, pairs: np.ndarray, starts: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where each pair (a, b) ties, between a start that favours a and an end that favours b.

        Also returns the decisions (m, 2) on a's side of each point and on b's. They equal the
        pair where the tie is a boundary, and differ where a third action beats both.
        """
        return _in_blocks(_crossings, self, pairs, starts, ends)


def _in_blocks(function: Callable[..., Any], window: Window, *arrays: np.ndarray) -> Any:
    count = len(arrays[0])
    blocks = np.minimum(np.arange(count + -count % _BLOCK), count - 1).reshape(-1, _BLOCK)
    results = [function(window, *(array[block] for array in arrays)) for block in blocks]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


@jax.jit
def _merits(window: Window, points: jax.Array) -> jax.Array:
    view, rows = window.view, window.coordinates(points)
    merits = view.joint_log_prob(rows) if view.loss is None else -view.risk(rows)
    # Finite, so that impossible classes tie instead of giving NaN.
    return jnp.where(merits > -1e100, merits, -1e100)


@jax.jit
def _crossings(
    window: Window, pairs: jax.Array, starts: jax.Array, ends: jax.Array
) -> tuple[jax.Array, jax.Array]:
    def merits_of_pair(points: jax.Array) -> jax.Array:
        return jnp.take_along_axis(_merits(window, points), pairs, axis=1)

    def halve(_: jax.Array, bracket: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        start, end = bracket
        middle = (start + end) / 2
        favours_a = jnp.diff(merits_of_pair(middle)) < 0
        return jnp.where(favours_a, middle, start), jnp.where(favours_a, end, middle)

    points, _ = lax.fori_loop(0, _BISECTIONS, halve, (starts, ends))

    steps = _SLOPE_STEP * jnp.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]])
    around = lax.map(lambda step: merits_of_pair(points + step[None]), steps)
    margins = around[..., 0] - around[..., 1]
    gradient = (margins[:2] - margins[2:]).T / (2 * _SLOPE_STEP)
    slope = jnp.linalg.norm(gradient, axis=1, keepdims=True)
    # In cells, how far rounding of the merits and of the coordinates can move the tie.
    rounding = jnp.finfo(points.dtype).eps * (
        (1 + jnp.abs(around).max(axis=(0, 2))[:, None]) / slope
        + jnp.abs(window.corner / window.cell).max()
    )
    aside = jnp.nan_to_num(jnp.clip(32 * rounding, _MIN_SIDE_STEP, 0.25) * gradient / slope)
    sides = lax.map(lambda step: _merits(window, points + step), jnp.stack([aside, -aside]))
    return points, sides.argmax(axis=2).T
