"""Running on each device's own rows, when rows are sharded over a mesh.

Kernels loop over tiles of rows, and a loop along a sharded axis would gather it.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import jax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

T = TypeVar("T")

_BLOCKS = "jaxbayes_blocks"


class Layout(NamedTuple):
    """How the leading axes of rows (..., d) are spread over a mesh."""

    mesh: AbstractMesh
    spec: P
    known_axes: frozenset[Hashable]  # the mesh's axes that `spec` speaks for

    @classmethod
    def of(cls, x: Any, feature_axes: int = 1) -> "Layout | None":
        """None for rows on one device. A tracer does not show its automatic axes."""
        is_tracer = isinstance(x, jax.core.Tracer)
        sharding = jax.typeof(x).sharding if is_tracer else getattr(x, "sharding", None)
        if not isinstance(sharding, NamedSharding):
            return None
        mesh = sharding.mesh.abstract_mesh
        axes = mesh.explicit_axes if is_tracer else (*mesh.explicit_axes, *mesh.auto_axes)
        if not axes or not any(sharding.spec):
            return None
        return cls(mesh, P(*tuple(sharding.spec)[: x.ndim - feature_axes]), frozenset(axes))

    def row_axes(self) -> tuple[Hashable, ...]:
        return tuple(jax.tree.leaves(tuple(self.spec)))

    def placed(self, tree: T, spec: P) -> T:
        """`shard_map` reshards along automatic axes itself, but not along explicit ones."""
        if not self.mesh.explicit_axes:
            return tree

        def explicit(entry: Any) -> Any:
            return tuple(a for a in jax.tree.leaves(entry) if a in self.mesh.explicit_axes) or None

        return jax.sharding.reshard(tree, NamedSharding(self.mesh, P(*map(explicit, spec))))


def automatic_devices(x: jax.Array) -> int:
    """How many ways the compiler may have split a tracer."""
    mesh = jax.typeof(x).sharding.mesh
    return math.prod(mesh.shape[axis] for axis in mesh.auto_axes)


def map_shards(
    function: Callable[[Any, jax.Array], jax.Array], whole: Any, x: jax.Array, layout: Layout | None
) -> jax.Array:
    """`function(whole, rows (n, d)) -> (n, ...)` for x (..., d). The result is sharded like x."""

    def of_shard(whole: Any, x: jax.Array) -> jax.Array:
        rows = _in_blocks(x, x, automatic_devices(x))
        if rows.ndim == 2:
            result = function(whole, rows)
        else:
            result = jax.vmap(function, (None, 0))(whole, rows)
        return result.reshape(*x.shape[:-1], *result.shape[rows.ndim - 1 :])

    return _on_shards(of_shard, whole, x, layout or Layout.of(x), keeps_rows=True)


def reduce_shards(
    function: Callable[[Any, Any], T],
    merge: Callable[[T, Hashable], T],
    whole: Any,
    columns: tuple[Any, ...],
    layout: Layout | None,
) -> T:
    """`function(whole, flattened columns)` on each device, then `merge(result, axis_name)`.

    The columns are x (..., d), and then arrays (...) or None.
    """
    others = (Layout.of(column, feature_axes=0) for column in jax.tree.leaves(columns[1:]))
    layout = layout or Layout.of(columns[0]) or next(filter(None, others), None)
    # A `shard_map` that checks what varies, as the caller's may, cannot sum over a `vmap` axis.
    may_split = not jax.typeof(columns[0]).sharding.mesh.manual_axes

    def of_block(whole: Any, columns: Any) -> T:
        return merge(function(whole, columns), _BLOCKS)

    def of_shard(whole: Any, columns: Any) -> T:
        devices = automatic_devices(columns[0]) if may_split else 1
        rows = jax.tree.map(lambda column: _in_blocks(column, columns[0], devices), columns)
        if rows[0].ndim == 2:
            result = function(whole, rows)
        else:
            result = jax.vmap(of_block, (None, 0), None, axis_name=_BLOCKS)(whole, rows)
        return merge(result, layout.row_axes()) if layout and layout.row_axes() else result

    return _on_shards(of_shard, whole, columns, layout, keeps_rows=False)


def _in_blocks(column: jax.Array, x: jax.Array, devices: int) -> jax.Array:
    """Leading axes as (rows,), or as (blocks, rows) if the compiler chooses how to shard them.

    However it does, each block is then on one device, and loops run along the other axis.
    """
    num_rows = math.prod(x.shape[:-1])
    blocks = math.gcd(num_rows, devices) if num_rows else 1
    leading = (num_rows,) if blocks == 1 else (blocks, num_rows // blocks)
    return column.reshape(*leading, *column.shape[x.ndim - 1 :])


def _on_shards(
    function: Callable[[Any, Any], T],
    whole: Any,
    rows: Any,
    layout: Layout | None,
    keeps_rows: bool,
) -> T:
    if layout is None:
        return function(whole, rows)
    return jax.shard_map(
        function,
        mesh=layout.mesh,
        axis_names=layout.known_axes,
        in_specs=(P(), layout.spec),
        out_specs=layout.spec if keeps_rows else P(),
        check_vma=layout.known_axes.issuperset(layout.mesh.auto_axes),  # else there are blocks
    )(layout.placed(whole, P()), layout.placed(rows, layout.spec))


def copied_to(device: Any, tree: T) -> T:
    """The arrays on one device. Those replicated over a mesh are read from this host's copy."""

    def copy(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array) or leaf.devices() == {device}:
            return leaf
        local = leaf.addressable_data(0) if leaf.is_fully_replicated else leaf
        return jax.device_put(local, device)

    return jax.tree.map(copy, tree)
