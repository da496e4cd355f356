"""Rows grouped by class: the sums that families take over them, in JAX or on the host."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.kernels.class_sums import class_outer_products, class_sums, heaviest_rows
from jaxbayes.kernels.tuning import Tuning


class DeviceGroups(NamedTuple):
    y: jax.Array
    num_classes: int
    tuning: Tuning

    def sums(self, values: jax.Array) -> jax.Array:
        """(n, ...) -> (K, ...)"""
        return class_sums(values, *self)

    def outer_products(self, rows: jax.Array, weights: jax.Array) -> jax.Array:
        """(n, d), (n,) -> (K, d, d)"""
        return class_outer_products(rows, weights, *self)

    def heaviest(self, weights: jax.Array) -> jax.Array:
        """For each column of weights (n, m), each class's heaviest row: (K, m)."""
        return jax.vmap(lambda column: heaviest_rows(column, *self), 1, 1)(weights)

    def histogram(self, bins: jax.Array, weights: jax.Array, size: int) -> jax.Array:
        """The weight in each bin, (K, size), for bins and weights (n, d)."""
        empty = jnp.zeros_like(weights, shape=(self.num_classes, size))
        return empty.at[self.y[:, None], bins].add(weights)


class HostGroups:
    """The same in NumPy, for sparse rows and for data too small to be worth compiling for."""

    def __init__(self, y: np.ndarray, num_classes: int):
        from scipy.sparse import csc_array

        self.y, self.num_classes = y, num_classes
        entries = np.ones(len(y)), y, np.arange(len(y) + 1, dtype=y.dtype)
        self._members = csc_array(entries, shape=(num_classes, len(y))).tocsr()

    def _rows_by_class(self) -> list[np.ndarray]:
        return np.split(self._members.indices, self._members.indptr[1:-1])

    def sums(self, values: np.ndarray) -> np.ndarray:
        return self._members @ values

    def sparse_sums(self, rows: Any, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Weighted sums of a CSR matrix with `values` in place of its own."""
        members = self._members.copy()
        members.data = weights[members.indices]
        members.eliminate_zeros()  # such rows may hold anything
        return (members @ type(rows)((values, rows.indices, rows.indptr), rows.shape)).toarray()

    def outer_products(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.stack([(weights[i, None] * rows[i]).T @ rows[i] for i in self._rows_by_class()])

    def heaviest(self, weights: np.ndarray) -> np.ndarray:
        anywhere = np.zeros(weights.shape[1], int)
        return np.stack(
            [i[weights[i].argmax(axis=0)] if len(i) else anywhere for i in self._rows_by_class()]
        )

    def histogram(self, bins: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
        cells = self.y[:, None].astype(np.intp) * size + bins
        counts = np.bincount(cells.ravel(), weights.ravel(), self.num_classes * size)
        return counts.reshape(self.num_classes, size)


Groups = DeviceGroups | HostGroups
