"""The least time that a kernel could take, from rates measured on the device at hand."""

from functools import cache

import jax
import jax.numpy as jnp

from benchmarks.meters import typical_seconds
from benchmarks.tasks import Shape


def _is_gpu() -> bool:
    return jax.default_backend() == "gpu"


@cache
def _bytes_per_second() -> float:
    values, copy = jnp.ones(2**29 if _is_gpu() else 2**20), jax.jit(jnp.negative)
    return 2 * values.nbytes / typical_seconds(lambda: copy(values))


@cache
def _float16_operations_per_second() -> float:
    side = 8192 if _is_gpu() else 128
    matrix = jax.random.normal(jax.random.key(0), (side, side), jnp.float16)
    return 2 * side**3 / typical_seconds(lambda: matrix @ matrix)


def floor_seconds(shape: Shape, *, whitens: bool) -> float:
    """Reading rows and writing labels, or three dense float16 products if that takes longer."""
    n, d, num_classes = shape
    products = 3 * 2 * n * d * d * num_classes / _float16_operations_per_second() if whitens else 0
    return max(4 * n * (d + 1) / _bytes_per_second(), products)
