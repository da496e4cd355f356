"""What fitting needs from a family of distributions."""

from abc import ABC, abstractmethod
from typing import Any, Self

import jax
import numpy as np

from jaxbayes.kernels.tuning import Tuning
from jaxbayes.scoring import KernelLikelihood


class Statistics(ABC):
    """All that a family keeps of its training rows. An immutable pytree."""

    weight: jax.Array  # (K,), each class's sum of row weights

    def merge(self, other: Self) -> Self:
        """The statistics of both sets of rows. NumPy leaves are merged in NumPy."""
        if _layout(self) != _layout(other):
            raise ValueError(f"cannot merge statistics of {self.describe()} and {other.describe()}")
        if all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves((self, other))):
            with np.errstate(over="ignore", invalid="ignore"):  # estimate reports these
                return self.combine(other, np)
        return _merge(self, other)

    @abstractmethod
    def combine(self, other: Self, xp: Any) -> Self:
        """`merge`, unchecked, in the array namespace `xp`. Either side may have empty classes."""

    @abstractmethod
    def translated(self, origins: Any) -> Self:
        """The statistics of the same rows, each plus its class's two-part origin (2, K, d)."""

    @abstractmethod
    def describe(self) -> str:
        """The kind and shape, for error messages."""


def _layout(statistics: Statistics) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(statistics)
    return structure, [leaf.shape for leaf in leaves]


@jax.jit
def _merge(first: Statistics, second: Statistics) -> Statistics:
    return first.combine(second, jax.numpy)


class Family(ABC):
    """A kind of class-conditional distribution. Its numeric options are pytree leaves."""

    @abstractmethod
    def check_options(self) -> Any:
        """Raise for a bad concrete option; return whether the traced ones are good."""

    @abstractmethod
    def tile_rows(self, num_classes: int, num_features: int, tuning: Tuning) -> int:
        """How many rows to summarize at once."""

    @abstractmethod
    def summarize(
        self, x: jax.Array, y: jax.Array, weights: jax.Array, num_classes: int, tuning: Tuning
    ) -> Statistics:
        """One tile's statistics. A bad value shows as NaN, unless its row has no weight."""

    @abstractmethod
    def estimate(self, statistics: Any) -> KernelLikelihood:
        """The fitted likelihood, under which a class without rows is impossible."""
