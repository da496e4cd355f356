"""Turning what users hold into arrays, and refusing what cannot be right."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding

from jaxbayes.arrays import is_certain, namespace

AnyArray = jax.Array | np.ndarray


def as_array(value: Any, name: str) -> AnyArray:
    """`value` as real numbers. Host data stays on the host, in its own precision."""
    if type(value) is not np.ndarray:
        if isinstance(value, jax.Array):
            return _require_real(value, name)
        if is_sparse(value):
            raise TypeError(
                f"{name} is a sparse matrix, which only the count families take, as rows, and not "
                "with a negative threshold; pass a dense array, as from .toarray()"
            )
        if np.ma.is_masked(value):
            value = value.astype(np.float64).filled(np.nan)
        try:
            value = np.asarray(value)
        except jax.errors.TracerArrayConversionError:
            return _require_real(jnp.asarray(value), name)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if value.dtype.kind == "O":  # what a data frame of mixed column types gives
        try:
            return np.where(is_missing(value), np.nan, value).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold real numbers: {error}") from None
    return _require_real(value, name)


def is_missing(objects: np.ndarray) -> np.ndarray:
    """Which elements of an object array are None, NaN or pandas's NA."""

    def one(value: Any) -> bool:
        if isinstance(value, float | np.floating):
            return value != value
        return value is None or type(value).__name__ == "NAType"

    return np.fromiter(map(one, objects.flat), bool, objects.size).reshape(objects.shape)


def is_sparse(value: Any) -> bool:
    return hasattr(type(value), "tocsr")


def as_sparse_rows(value: Any) -> Any:
    """A SciPy matrix in CSR format."""
    if value.ndim != 2:
        raise ValueError(f"x has shape {value.shape}; a sparse x must be (rows, features)")
    return _require_real(value.tocsr(), "x")


def _require_real(array: AnyArray, name: str) -> AnyArray:
    if array.dtype.kind not in "fiub" and not jnp.issubdtype(array.dtype, jnp.floating):
        raise ValueError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
    return array


def transferable(dtype: np.dtype) -> np.dtype:
    """The dtype in which JAX can take host values of this dtype."""
    if dtype.itemsize > 8:
        return np.dtype(np.float64)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def float_dtype(*dtypes: np.dtype) -> np.dtype:
    """The dtype to compute in: float64 if JAX allows it and no input settles for less."""
    sizes = [dtype.itemsize for dtype in dtypes if jnp.issubdtype(dtype, jnp.floating)]
    return jax.dtypes.canonicalize_dtype(np.float32 if max(sizes, default=8) < 8 else np.float64)


def loses_digits(array: AnyArray, dtype: np.dtype) -> bool:
    """Whether `array` is host data that must be centred before it is narrowed to `dtype`."""
    size_with_more_digits = 4 if array.dtype.kind in "iu" else 8
    return (
        isinstance(array, np.ndarray)
        and dtype.itemsize < 8
        and array.dtype.itemsize >= size_with_more_digits
    )


def is_host_memory(array: AnyArray) -> bool:
    """Whether NumPy can read a concrete array where it is, and no mesh lays it out."""
    if isinstance(array, np.ndarray):
        return True
    is_on_mesh = isinstance(array.sharding, NamedSharding)
    return not is_on_mesh and [device.platform for device in array.devices()] == ["cpu"]


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


@contextmanager
def eagerly(*, x64: bool) -> Iterator[None]:
    """Step outside any transformation, where alone it is safe to switch float64 on."""
    with jax.core.eval_context(), jax.enable_x64(x64):
        yield


def require(ok: Any, describe: Callable[..., str]) -> Any:
    """Raise `describe(*index)` for the first false element of `ok`.

    Nothing can raise under tracing, so the verdict is returned, to be passed to `nan_unless`.
    """
    if is_traced(ok):
        return jnp.all(ok)
    ok = np.asarray(ok)
    if not ok.all():
        raise ValueError(describe(*map(int, np.unravel_index(ok.argmin(), ok.shape))))
    return True


def nan_unless(ok: Any, tree: Any) -> Any:
    if ok is True or is_certain(ok):
        return tree
    return jax.tree.map(lambda leaf: namespace(leaf).where(ok, leaf, np.nan), tree)


def as_parameter(value: Any, name: str) -> AnyArray:
    """A small argument as floats: NumPy float64 unless it is traced."""
    array = as_array(value, name)
    if is_traced(array):
        return array.astype(float_dtype(array.dtype))
    return np.array(array, np.float64)


def as_size(value: Any, name: str, least: int) -> int:
    """A count that decides shapes, as a Python integer: NumPy's and JAX's can overflow."""
    if is_traced(value):
        raise TypeError(f"{name} decides shapes, so under jit it must be static")
    try:
        size = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if size < least:
        raise ValueError(f"{name} must be at least {least}, not {size}")
    return size


def check_choice(name: str, value: Any, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{name} is {value!r}; use one of {get_args(choices)}")


def check_number(name: str, option: Any, least: float, most: float) -> Any:
    value = as_parameter(option, name)
    if value.ndim:
        raise ValueError(f"{name} has shape {value.shape}; pass one number, or use jax.vmap")
    is_good = (value >= least) & (value <= most) & namespace(value).isfinite(value)
    return require(is_good, lambda: f"{name} must be in [{least}, {most}], not {value}")
