"""Score forms as blocks of float16 weights for the fused kernels. Done once for each model.

Tensor cores multiply float16. A float32 number is the sum of two float16 ones, high and low, so
three products keep about 22 of its 24 bits. Float16's range is narrow, so each feature, the
weights, and in the kernel each row are first scaled by a power of two, which rounds nothing.
"""

from dataclasses import field, replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.kernels.counts import Counts, Reading
from jaxbayes.kernels.diagonal import ExpandedDiagonal
from jaxbayes.kernels.forms import Form
from jaxbayes.kernels.full import StackedFull
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.shared import Shared
from jaxbayes.kernels.tuning import ceil_divide
from jaxbayes.trees import pytree

# A whitened row must fit in a thread's registers.
MAX_FULL_FEATURES = 256
# The largest value is scaled into float16's top binade but one, where rounding cannot overflow.
_TOP = 2.0**14
# The parts then resolve 2^-39 of the largest weight, and so 2^-19 of one this much smaller.
_MAX_RANGE = 2.0**20
_TINY = 2.0**-100


class Blocking(NamedTuple):
    """How weights are cut into blocks of `depth` features by `width` outputs."""

    kind: Literal["linear", "diagonal", "full"]
    num_classes: int
    depth: int
    width: int
    chunks: int  # blocks that span the features
    group_size: int  # classes that are scored together

    @property
    def groups(self) -> int:
        return ceil_divide(self.num_classes, self.group_size)


@pytree
class Packed:
    """Weights for u = scale (x - centre), and for its square if the form is diagonal."""

    centre: jax.Array  # (d,)
    scale: jax.Array  # (chunks, depth)
    weights: jax.Array  # (blocks, 2 depth, width), high parts above low ones, in order of use
    weight_unit: jax.Array  # (1,)
    offsets: jax.Array  # (panels, width), added to the products
    bias: jax.Array  # (groups * group_size,), -inf for padding
    is_accurate: jax.Array  # whether float16's range holds the weights
    blocking: Blocking = field(metadata={"static": True})
    reading: Reading | None = None  # how cells become x, if they are counts


def unit_for(largest: jax.Array) -> jax.Array:
    """The power of two in units of which values up to `largest` suit float16."""
    return _power_of_two_below(largest) * (1 / _TOP)


def float16_parts(values: jax.Array) -> tuple[jax.Array, jax.Array]:
    # Rounded on the bits, since a compiler may drop a round trip through float16.
    high = _from_bits((_bits(values) + 0x1000) & -0x2000)
    return high.astype(jnp.float16), (values - high).astype(jnp.float16)


def _bits(values: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(values, jnp.int32)


def _from_bits(bits: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _power_of_two_below(values: jax.Array) -> jax.Array:
    return _from_bits(_bits(jnp.maximum(values, _TINY)) & 0x7F800000)


def obstacle(form: Form) -> str | None:
    """Why no kernel takes this form, if none does."""
    if form.bias.dtype != jnp.float32:
        return f"it computes in float32, not {form.bias.dtype}"
    if isinstance(form, StackedFull | Shared):
        d = len(form.centre if isinstance(form, StackedFull) else form.factor)
        too_wide = f"it whitens at most {MAX_FULL_FEATURES} features, not {d}"
        return too_wide if d > MAX_FULL_FEATURES else None
    if isinstance(form, Counts):
        is_linear = form.vetoes is None and form.terms.intercepts is None
        is_linear &= not form.with_factorials
        return None if is_linear else "it takes counts with no missing cells and no factorials"
    if isinstance(form, Linear | ExpandedDiagonal):
        return None
    return "it has kernels only for linear, diagonal and full quadratic scores"


def pack(form: Form, *, is_relative: bool) -> tuple[Packed, ...]:
    """Parts whose scores add up to the form's. If `is_relative`, only differences matter."""
    match form:
        case Linear():
            return (_linear(form, is_relative),)
        case Counts(terms=terms):
            linear = Linear(
                jnp.zeros_like(terms.weights[0]), terms.weights, form.bias + terms.total
            )
            return (replace(_linear(linear, is_relative), reading=form.reading),)
        case ExpandedDiagonal():
            return (_diagonal(form),)
        case StackedFull():
            return (_full(form.centre, *_unstacked(form), form.bias),)
        case Shared(linear=linear, factor=factor):
            zeros = jnp.zeros_like(factor[:1])
            common = _full(linear.centre, factor[None], zeros, zeros[:, 0])
            return _linear(linear, is_relative), common
    raise TypeError(f"{type(form).__name__} has no fused kernel")


def _linear(form: Linear, is_relative: bool) -> Packed:
    weights = _of_possible_classes(form.weights, form.bias)
    scale, inverse = _feature_scale(jnp.abs(weights))
    weights *= inverse[None]
    sizes = jnp.abs(weights)
    if is_relative:
        # One weight may be tiny by chance. Of two classes compared, the other then sets the error.
        least = _of_possible_classes(sizes, form.bias, jnp.inf).argmin(axis=0, keepdims=True)
        sizes = jnp.put_along_axis(sizes, least, jnp.inf, axis=0, inplace=False)
    return _by_class("linear", form.centre, scale, weights[None], form.bias, sizes)


def _diagonal(form: ExpandedDiagonal) -> Packed:
    weights = jnp.stack([_of_possible_classes(w, form.bias) for w in (form.linear, form.quadratic)])
    return _by_class("diagonal", form.centre, form.scale, weights, form.bias, jnp.abs(weights[1]))


def _by_class(
    kind: Any,
    centre: jax.Array,
    scale: jax.Array,
    weights: jax.Array,
    bias: jax.Array,
    sizes: jax.Array,
) -> Packed:
    """Each output is a class's score. `weights` is (powers of u, K, d)."""
    powers, num_classes, d = weights.shape
    depth, width = _block_side(d, 16, 64), _block_side(num_classes, 16, 128)
    blocking = Blocking(kind, num_classes, depth, width, ceil_divide(d, depth), width)
    groups, chunks = blocking.groups, blocking.chunks
    blocks = (
        _padded(weights, (powers, groups * width, chunks * depth))
        .reshape(powers, groups, width, chunks, depth)
        .transpose(1, 3, 0, 4, 2)
    )
    offsets = _padded(bias, (groups * width,), -jnp.inf)
    return _assembled(blocking, centre, scale, blocks, offsets, bias, sizes)


def _full(centre: jax.Array, factors: jax.Array, shifts: jax.Array, bias: jax.Array) -> Packed:
    """Each output is a whitened feature. Blocks above a factor's diagonal are left out."""
    num_classes, d = shifts.shape
    depth, width, height = _block_side(d, 16, 64), 64, _block_side(d, 8, 64)
    blocking = Blocking("full", num_classes, depth, width, ceil_divide(d, depth), width // height)
    groups, chunks = blocking.groups, blocking.chunks

    factors = _of_possible_classes(factors, bias)
    sizes = jnp.abs(factors).max(axis=1)
    scale, inverse = _feature_scale(sizes)
    outputs = (groups * blocking.group_size, chunks * height)
    square = _padded(factors * inverse[None, None], (*outputs, chunks * depth))
    square = square.reshape(groups, chunks, width, chunks, depth)
    lower = [square[:, i, :, j].mT for i in range(chunks) for j in range(i + 1)]
    offsets = _padded(-shifts, outputs)
    blocks = jnp.stack(lower, axis=1)
    return _assembled(blocking, centre, scale, blocks, offsets, bias, sizes * inverse[None])


def _unstacked(form: StackedFull) -> tuple[jax.Array, jax.Array]:
    num_classes, d = len(form.bias), len(form.centre)
    factors = jnp.concatenate([_padded(p, (*p.shape[:3], d)) for p in form.panels], axis=2)
    shifts = jnp.concatenate(form.shifts, axis=2)
    return factors.reshape(-1, d, d)[:num_classes], shifts.reshape(-1, d)[:num_classes]


def _assembled(
    blocking: Blocking,
    centre: jax.Array,
    scale: jax.Array,
    blocks: jax.Array,
    offsets: jax.Array,
    bias: jax.Array,
    sizes: jax.Array,
) -> Packed:
    """`sizes`, (K, d), are the weights that must not be lost beside the largest."""
    _, _, depth, width, chunks, group_size = blocking
    largest = jnp.abs(blocks).max()
    unit = unit_for(largest)
    is_resolved = _of_possible_classes(sizes, bias, jnp.inf) * _MAX_RANGE >= largest
    return Packed(
        centre,
        _padded(scale, (chunks * depth,)).reshape(chunks, depth),
        jnp.concatenate(float16_parts(blocks.reshape(-1, depth, width) / unit), axis=1),
        unit[None],
        offsets.reshape(-1, width),
        _padded(bias, (blocking.groups * group_size,), -jnp.inf),
        (is_resolved | (scale == 0)[None]).all(),
        blocking,
    )


def _feature_scale(sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """What brings each feature's largest weight near 1, and its inverse; 0 if it has none."""
    largest = sizes.max(axis=0)
    power = _power_of_two_below(largest)
    return jnp.where(largest == 0, 0, power), 1 / power


def _of_possible_classes(values: jax.Array, bias: jax.Array, otherwise: float = 0) -> jax.Array:
    is_impossible = lax.expand_dims(jnp.isneginf(bias), range(1, values.ndim))
    return jnp.where(is_impossible, otherwise, values)


def _block_side(size: int, least: int, most: int) -> int:
    return min(max(1 << (size - 1).bit_length(), least), most)


def _padded(array: jax.Array, shape: tuple[int, ...], fill: float = 0) -> jax.Array:
    widths = [(0, new - old) for new, old in zip(shape, array.shape, strict=True)]
    return jnp.pad(array, widths, constant_values=fill)
