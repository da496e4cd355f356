"""Rows grouped by class: the sums that families take over them, in JAX or on the host."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.arrays import is_certain, weighted
from jaxbayes.kernels.class_sums import class_outer_products, class_sums, heaviest_rows
from jaxbayes.kernels.counts import with_values
from jaxbayes.kernels.tuning import Tuning

_CACHED_ENTRIES = 2**18


def centred_by_class(
    x: np.ndarray, centres: np.ndarray, y: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """`x - centres[y]`, with temporaries that stay in cache."""
    step = max(2**14 // x.shape[1], 1)
    for span in (slice(start, start + step) for start in range(0, len(x), step)):
        np.subtract(x[span], centres.take(y[span], axis=0), out=out[span])
    return out


def _sum_rows(rows: Any, members: Any, out: np.ndarray) -> None:
    """`members @ rows` for CSR matrices, without the search for the product's own layout."""
    chosen = rows[members.indices]
    entries = chosen.data.astype(out.dtype, copy=False)
    if not is_certain(members.data == 1):
        entries *= members.data.repeat(np.diff(chosen.indptr))
    # A class's rows, end to end, are one row with repeated columns, which `toarray` adds up.
    type(rows)((entries, chosen.indices, chosen.indptr[members.indptr]), out.shape).toarray(out=out)


class DeviceGroups(NamedTuple):
    y: jax.Array
    num_classes: int
    tuning: Tuning

    def centred(self, rows: jax.Array, centres: jax.Array, overwrite: bool = False) -> jax.Array:
        """Each of the rows (n, d) less its class's centre (K, d)."""
        return rows - centres[self.y]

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
    """The same in NumPy, for sparse or very long rows, and for data too small to compile for."""

    def __init__(self, y: np.ndarray, num_classes: int):
        from scipy.sparse import csc_array

        self.y, self.num_classes = y, num_classes
        entries = np.ones(len(y)), y, np.arange(len(y) + 1, dtype=y.dtype)
        self._members = csc_array(entries, shape=(num_classes, len(y))).tocsr()

    def _rows_by_class(self) -> list[np.ndarray]:
        return np.split(self._members.indices, self._members.indptr[1:-1])

    def centred(self, rows: np.ndarray, centres: np.ndarray, overwrite: bool = False) -> np.ndarray:
        out = rows if overwrite else np.empty(rows.shape, centres.dtype)
        return centred_by_class(rows, centres, self.y, out)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return self._members @ values

    def sparse_sums(self, rows: Any, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Weighted sums of a CSR matrix with `values` in place of its own."""
        members = with_values(self._members, weights[self._members.indices]).copy()
        members.eliminate_zeros()  # such rows may hold anything
        rows, sums = with_values(rows, values), np.empty((self.num_classes, rows.shape[1]))
        step = max(self.num_classes * _CACHED_ENTRIES // max(rows.nnz, 1), 1)
        for first in range(0, self.num_classes, step):
            _sum_rows(rows, members[first : first + step], out=sums[first : first + step])
        return sums

    def outer_products(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        products = np.empty((self.num_classes, rows.shape[1], rows.shape[1]))
        for i, out in zip(self._rows_by_class(), products, strict=True):
            members = rows.take(i, axis=0)
            np.matmul(weighted(weights.take(i)[:, None], members).T, members, out=out)
        return products

    def heaviest(self, weights: np.ndarray) -> np.ndarray:
        if is_certain(weights == 1):
            firsts = self._members.indices.take(self._members.indptr[:-1], mode="clip")
            return firsts[:, None]
        anywhere = np.zeros(weights.shape[1], int)
        return np.stack(
            [i[weights[i].argmax(axis=0)] if len(i) else anywhere for i in self._rows_by_class()]
        )

    def histogram(self, bins: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
        cells = self.y[:, None].astype(np.intp) * size + bins
        counts = np.bincount(cells.ravel(), weights.ravel(), self.num_classes * size)
        return counts.reshape(self.num_classes, size)


Groups = DeviceGroups | HostGroups
