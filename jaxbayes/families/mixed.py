"""Independent blocks of columns, each with a family of its own."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.arrays import namespace
from jaxbayes.families.base import Family, Statistics
from jaxbayes.families.draws import draw_rows
from jaxbayes.families.groups import Groups
from jaxbayes.kernels.blocks import Blocks
from jaxbayes.kernels.tuning import Tuning
from jaxbayes.scoring import KernelLikelihood, Request
from jaxbayes.trees import pytree

Columns = tuple[tuple[int, ...], ...]


def _paired(parts: Iterable[Any], columns: Columns) -> Iterator[tuple[Any, np.ndarray]]:
    return zip(parts, map(np.array, columns), strict=True)


def _in_column_order(blocks: Iterable[Any], columns: Columns) -> Any:
    arrays = list(blocks)
    joined = namespace(arrays[0]).concatenate(arrays, axis=-1)
    return joined[..., np.argsort(np.concatenate(columns))]


@pytree
class MixedStatistics(Statistics):
    weight: Any
    parts: tuple[Statistics, ...]
    columns: Columns = field(metadata={"static": True})

    def combine(self, other: Self) -> Self:
        parts = tuple(a.combine(b) for a, b in zip(self.parts, other.parts, strict=True))
        return replace(self, weight=self.weight + other.weight, parts=parts)

    def translated(self, origins: Any) -> Self:
        parts = (part.translated(origins[..., c]) for part, c in _paired(self.parts, self.columns))
        return replace(self, parts=tuple(parts))

    def describe(self) -> str:
        return f"Mixed({'; '.join(part.describe() for part in self.parts)})"


@pytree
class MixedLikelihood(KernelLikelihood):
    """The product of its parts' likelihoods, each on its own columns."""

    parts: tuple[KernelLikelihood, ...]
    columns: Columns = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], sum(map(len, self.columns))

    @property
    def present(self) -> jax.Array:
        masks = (part.present != 0 for part in self.parts if hasattr(part, "present"))
        return reduce(operator.and_, masks, jnp.ones(self.shape[0], bool)).astype(jnp.float32)

    def has_density(self) -> bool:
        return all(part.has_density() for part in self.parts)

    def measured_columns(self) -> np.ndarray:
        return _in_column_order((part.measured_columns() for part in self.parts), self.columns)

    def translated(self, origin: np.ndarray) -> Self:
        parts = (part.translated(origin[:, c]) for part, c in _paired(self.parts, self.columns))
        return replace(self, parts=tuple(parts))

    def marginal(self, features: tuple[int, ...]) -> Self:
        parts, columns = [], []
        for part, owned in zip(self.parts, self.columns, strict=True):
            kept = [i for i, j in enumerate(owned) if j in features]
            if 0 < len(kept) < len(owned):
                if not hasattr(part, "marginal"):
                    raise TypeError(f"{type(part).__name__} has no marginal of some of its columns")
                part = part.marginal(tuple(kept))
            if kept:
                parts.append(part)
                columns.append(tuple(features.index(owned[i]) for i in kept))
        return replace(self, parts=tuple(parts), columns=tuple(columns))

    def sample(self, key: jax.Array, y: jax.Array) -> jax.Array:
        keys = jax.random.split(key, len(self.parts))
        blocks = (draw_rows(part, k, y) for part, k in zip(self.parts, keys, strict=True))
        return _in_column_order(blocks, self.columns)

    def form(self, bias: jax.Array, request: Request) -> Blocks:
        forms = tuple(part.form(jnp.zeros_like(bias), request) for part in self.parts)
        return Blocks(forms, bias, self.columns)


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False, init=False)
class Mixed(Family):
    """Blocks of columns that are independent given the class.

    Args:
        blocks: pairs of column indices and a family. Each column is in exactly one block.

    >>> import jaxbayes as jb
    >>> family = jb.Mixed([([0, 2], jb.Gaussian("full")), ([1], jb.Categorical(3))])
    >>> x = [[0.1, 0, 0.3], [0.4, 0, 0.2], [2.0, 1, 2.4], [2.6, 2, 2.1]]
    >>> jb.fit(family, x, [0, 0, 1, 1], num_classes=2).predict([2.2, 2, 2.3]).item()
    1
    """

    families: tuple[Family, ...]
    columns: Columns

    def __init__(self, blocks: Iterable[tuple[Any, Family]]):
        pairs = [(tuple(map(operator.index, np.ravel(c).tolist())), family) for c, family in blocks]
        used = sorted(j for columns, _ in pairs for j in columns)
        if not used or used != list(range(len(used))) or not all(c for c, _ in pairs):
            raise ValueError(
                "blocks must hold each column from 0 up exactly once, and none may be empty; "
                f"they hold {[list(columns) for columns, _ in pairs]}"
            )
        for _, family in pairs:
            if not isinstance(family, Family):
                raise TypeError(f"a block is (columns, family), but has {family!r} as its family")
        vars(self).update(families=tuple(f for _, f in pairs), columns=tuple(c for c, _ in pairs))

    def tree_flatten(self) -> tuple[tuple[Family, ...], Columns]:
        return self.families, self.columns

    @classmethod
    def tree_unflatten(cls, columns: Columns, families: tuple[Family, ...]) -> Self:
        return cls(zip(columns, families, strict=True))

    def _blocks(self, num_features: int) -> Iterator[tuple[Family, np.ndarray]]:
        if num_features != (expected := sum(map(len, self.columns))):
            raise ValueError(
                f"x has shape (rows, {num_features}), but blocks need (rows, {expected})"
            )
        return _paired(self.families, self.columns)

    def for_rows_of(self, dtype: np.dtype) -> Self:
        return self.tree_unflatten(self.columns, tuple(f.for_rows_of(dtype) for f in self.families))

    def check_options(self) -> Any:
        return reduce(operator.and_, (family.check_options() for family in self.families))

    def allows(self, x: Any) -> Any:
        return _in_column_order(
            (f.allows(x[:, c]) for f, c in self._blocks(x.shape[1])), self.columns
        )

    def requirement(self, column: int) -> str:
        blocks = zip(self.families, self.columns, strict=True)
        return next(f.requirement(c.index(column)) for f, c in blocks if column in c)

    def measured_columns(self, num_features: int) -> np.ndarray:
        masks = (f.measured_columns(len(c)) for f, c in self._blocks(num_features))
        return _in_column_order(masks, self.columns)

    def tile_rows(self, num_classes: int, num_features: int, tuning: Tuning) -> int:
        return min(f.tile_rows(num_classes, len(c), tuning) for f, c in self._blocks(num_features))

    def summarize(self, x: Any, weights: Any, groups: Groups) -> MixedStatistics:
        parts = tuple(f.summarize(x[:, c], weights, groups) for f, c in self._blocks(x.shape[1]))
        return MixedStatistics(parts[0].weight, parts, self.columns)

    def estimate(self, statistics: Any) -> MixedLikelihood:
        stats = self._own(statistics, MixedStatistics, columns=self.columns)
        parts = tuple(f.estimate(part) for f, part in zip(self.families, stats.parts, strict=True))
        return MixedLikelihood(parts, self.columns)
