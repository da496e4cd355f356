"""Points kept to more digits than float32 has.

A point is `origin[0] + origin[1] + offset`. Both parts of the origin are float32 numbers and the
offset is small, so narrowing a float64 point loses nothing that matters: a timestamp of 1.7e9
seconds keeps its microseconds.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbayes.inputs import AnyArray


def _leading_digits(values: AnyArray) -> AnyArray:
    """`values` rounded to float32's 24 bits, in their own dtype and range."""
    if isinstance(values, np.ndarray):
        fraction, exponent = np.frexp(values)
        return np.ldexp(fraction.astype(np.float32).astype(values.dtype), exponent)
    # A round trip through float32 may be optimised away.
    return lax.reduce_precision(lax.stop_gradient(values), jnp.finfo(values.dtype).nexp, 23)


def split(points: AnyArray) -> tuple[Any, Any]:
    """`points` as an origin, with a new first axis of two parts, and an offset."""
    high = _leading_digits(points)
    low = _leading_digits(points - high)
    return points.__array_namespace__().stack([high, low]), points - high - low


def difference(origin: AnyArray, other: AnyArray) -> AnyArray:
    """`origin - other`, exact where the two are close."""
    return (origin[0] - other[0]) + (origin[1] - other[1])


def rounded(origin: jax.Array, offset: jax.Array, dtype: np.dtype) -> tuple[jax.Array, jax.Array]:
    """The nearest `dtype` numbers, and what they leave out, which carries the gradient."""
    high, low, offset = origin[0].astype(dtype), origin[1].astype(dtype), offset.astype(dtype)
    nearest = lax.stop_gradient(high + (low + offset))
    return nearest, ((high - nearest) + low) + offset
