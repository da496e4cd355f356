"""Checking training rows, labels and weights, and bringing them into JAX without loss."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxbayes import origins
from jaxbayes.families.base import Family
from jaxbayes.families.groups import centred_by_class
from jaxbayes.inputs import (
    as_array,
    as_sparse_rows,
    is_sparse,
    is_traced,
    loses_digits,
    require,
    transferable,
)


class TrainingData(NamedTuple):
    x: Any  # (..., d)
    y: Any  # (...)
    weights: Any  # (...) or None

    def flattened(self) -> "TrainingData":
        (x, y, weights), n = self, math.prod(self.y.shape)
        if y.ndim == 1:
            return self
        weights = None if weights is None else weights.reshape(n)
        return TrainingData(x.reshape(n, x.shape[-1]), y.reshape(n), weights)


class BadValue(ValueError):
    """A cell that the family cannot have. The message and the cell's value are its `args`."""

    def __str__(self) -> str:
        return str(self.args[0])


def as_training_data(family: Family, x: Any, y: Any, weights: Any) -> TrainingData:
    """Convert the arguments and check their shapes."""
    x = as_sparse_rows(x) if is_sparse(x) and family.takes_sparse() else as_array(x, "x")
    try:
        y = as_array(y, "y")
    except ValueError as error:
        hint = "np.unique(y, return_inverse=True) turns labels into class indices"
        raise ValueError(f"{error}; {hint}") from None
    if x.ndim < 2 or x.shape[-1] == 0:
        raise ValueError(f"x has shape {x.shape}; it must be (rows, features)")
    weights = None if weights is None else as_array(weights, "weights")
    for name, array in (("y", y), ("weights", weights)):
        if array is not None and array.shape != x.shape[:-1]:
            raise ValueError(
                f"{name} has shape {array.shape}, but x of shape {x.shape} needs {x.shape[:-1]}"
            )
    return TrainingData(x, y, weights)


def is_label(y: Any, num_classes: int) -> Any:
    """For NumPy or JAX labels of any real dtype."""
    y = y.astype(np.int8) if y.dtype.kind == "b" else y
    if y.dtype.kind not in "iu":
        return (y >= 0) & (y < num_classes) & (y == y.round())
    return (y >= 0) & (y <= min(num_classes - 1, np.iinfo(y.dtype).max))


def raise_for_bad_cells(
    family: Family, x: Any, dtype: np.dtype, first_row: int = 0, counts: Any = True
) -> None:
    """Name the first impossible cell of host rows (n, d), among the rows that `counts` marks."""
    cells = np.asarray(x.data if is_sparse(x) else x, float)
    is_bad = ~family.allows(cells) | (np.abs(cells) > np.finfo(dtype).max)
    where = np.nonzero(is_bad)
    rows, columns = (index[is_bad] for index in x.tocoo().coords) if is_sparse(x) else where
    for i in np.flatnonzero(np.broadcast_to(counts, x.shape[:1])[rows])[:1]:
        value, row, column = cells[where][i], first_row + rows[i], columns[i]
        needed = f"values must be {family.requirement(column)} in {dtype}"
        raise BadValue(f"x is {value} in row {row}, column {column}; {needed}", value)


def raise_for_bad_values(
    family: Family, data: TrainingData, num_classes: int, dtype: np.dtype, first_row: int = 0
) -> None:
    """Say why concrete, flattened data gave NaN statistics. Rows of no weight may hold anything."""
    weights = np.ones(len(data.y)) if data.weights is None else np.asarray(data.weights, float)
    require(
        (weights >= 0) & (weights <= np.finfo(dtype).max),
        lambda i: f"row {first_row + i} has weight {weights[i]}; weights are finite and >= 0",
    )
    y = np.asarray(data.y)
    require(
        is_label(y, num_classes) | (weights == 0),
        lambda i: (
            f"row {first_row + i} has label {y[i]}; labels are integers in [0, {num_classes})"
        ),
    )
    raise_for_bad_cells(family, data.x, dtype, first_row, weights > 0)
    raise ValueError(f"x or weights span more than {dtype} can hold")


def narrowed(
    family: Family, data: TrainingData, num_classes: int, dtype: np.dtype
) -> tuple[TrainingData, np.ndarray | None]:
    """Data whose host arrays JAX can take as they are, and each class's origin, if any.

    Host rows must be flattened. Measurements with more digits than `dtype` are first centred on a
    row of their own class.
    """
    x, y, weights = data
    class_origins, is_measured = None, family.measured_columns(x.shape[-1])
    with np.errstate(over="ignore", invalid="ignore"):  # bad values are named later
        if isinstance(y, np.ndarray) and y.dtype != np.int32:
            y = np.where(is_label(y, num_classes), y.astype(np.int32), -1)
        if isinstance(weights, np.ndarray):
            weights = weights.astype(dtype, copy=False)
        if loses_digits(x, dtype) and len(x):
            groups = _groups(y, num_classes)
            points = _a_value_of_each_class(x, groups, weights, num_classes)
            is_usable = is_measured & (np.abs(points) <= np.finfo(dtype).max)
            class_origins, _ = origins.split(np.where(is_usable, points, 0))
            x = centred_by_class(x, class_origins.sum(axis=0), groups, np.empty(x.shape, dtype))
        elif isinstance(x, np.ndarray):
            x = x.astype(transferable(x.dtype), copy=False)
    return TrainingData(x, y, weights), class_origins


def _groups(y: Any, num_classes: int) -> np.ndarray:
    """The classes, or one group for all rows if the labels are traced."""
    if is_traced(y):
        return np.zeros(len(y), np.int32)
    return np.asarray(y).astype(np.int32).clip(0, num_classes - 1)


def _a_value_of_each_class(
    x: np.ndarray, groups: np.ndarray, weights: Any, num_classes: int
) -> np.ndarray:
    is_known = weights is not None and not is_traced(weights)
    counts = np.asarray(weights) > 0 if is_known else np.ones(len(x), bool)

    def first_rows(usable: np.ndarray) -> np.ndarray:
        backwards = np.flatnonzero(usable)[::-1]
        rows = np.full(num_classes, usable.argmax())
        rows[groups[backwards]] = backwards
        return rows

    points = x[first_rows(counts)].astype(np.float64)
    for j in np.flatnonzero(np.isnan(points).any(axis=0)):  # missing cells
        points[:, j] = x[first_rows(counts & ~np.isnan(x[:, j])), j]
    return points
