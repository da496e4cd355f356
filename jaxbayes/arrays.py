"""The few operations that NumPy and JAX spell differently.

Statistics and estimates are written once for both: JAX can transform them, and on the host NumPy
runs them in float64 with nothing to compile.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

T = TypeVar("T")


def namespace(array: Any) -> Any:
    return jnp if isinstance(array, jax.Array) else np


def frozen(array: T) -> T:
    """`stop_gradient`"""
    return lax.stop_gradient(array) if isinstance(array, jax.Array) else array


def inner_products(left: Any, right: Any) -> Any:
    """`left.T @ right`, at full precision."""
    if isinstance(left, jax.Array):
        return jnp.matmul(left.T, right, precision=lax.Precision.HIGHEST)
    return left.T @ right


def while_loop(condition: Callable[[T], Any], step: Callable[[T], T], state: T) -> T:
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(state)):
        return lax.while_loop(condition, step, state)
    while condition(state):
        state = step(state)
    return state


def divide(numerator: Any, denominator: Any, otherwise: Any = 0) -> Any:
    """The quotient, or `otherwise` where the denominator is 0, with a finite gradient."""
    xp, is_zero = namespace(denominator), denominator == 0
    return xp.where(is_zero, otherwise, numerator / xp.where(is_zero, 1, denominator))


def all_finite(tree: Any) -> Any:
    leaves = jax.tree.leaves(tree)
    xp = namespace(leaves[0])
    return xp.stack([xp.isfinite(leaf).all() for leaf in leaves]).all()


def on_host(tree: T, dtype: Any) -> T:
    return jax.tree.map(lambda leaf: np.asarray(leaf).astype(dtype, copy=False), tree)


def on_device(tree: T, dtype: Any) -> T:
    return jax.device_put(jax.tree.map(lambda leaf: np.array(leaf, dtype), tree))
