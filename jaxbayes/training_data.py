"""Checking training rows, labels and weights, and bringing them into JAX without loss."""

import operator
from typing import Any, NamedTuple

import numpy as np

from jaxbayes import origins
from jaxbayes.inputs import as_array, is_traced, loses_digits, require, transferable


class TrainingData(NamedTuple):
    x: Any  # (..., d)
    y: Any  # (...)
    weights: Any  # (...) or None


def as_training_data(x: Any, y: Any, weights: Any, num_classes: int) -> TrainingData:
    """Convert the arguments and check their shapes."""
    if operator.index(num_classes) < 1:
        raise ValueError(f"num_classes must be at least 1, not {num_classes}")
    x = as_array(x, "x")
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
    if y.dtype.kind not in "iu":
        return (y >= 0) & (y < num_classes) & (y == y.round())
    return (y >= 0) & (y <= min(num_classes - 1, np.iinfo(y.dtype).max))


def raise_for_bad_values(
    data: TrainingData, num_classes: int, dtype: np.dtype, first_row: int = 0
) -> None:
    """Name the first bad value in concrete, flattened data. Rows of no weight may hold anything.

    It reads everything again, so call it once the statistics have come out NaN.
    """
    largest = float(np.finfo(dtype).max)
    weights = np.ones(len(data.y)) if data.weights is None else np.asarray(data.weights, float)
    require(
        (weights >= 0) & (weights <= largest),
        lambda i: f"row {first_row + i} has weight {weights[i]}; weights are finite and >= 0",
    )
    y = np.asarray(data.y)
    require(
        is_label(y, num_classes) | (weights == 0),
        lambda i: (
            f"row {first_row + i} has label {y[i]}; labels are integers in [0, {num_classes})"
        ),
    )
    x = np.asarray(data.x, float)
    require(
        (np.abs(x) <= largest) | (weights == 0)[:, None],
        lambda i, j: f"x is {x[i, j]} in row {first_row + i}, column {j}: not a finite {dtype}",
    )


def narrowed(
    data: TrainingData, num_classes: int, dtype: np.dtype
) -> tuple[TrainingData, np.ndarray | None]:
    """Flattened data whose host arrays JAX can take as they are, and each class's origin, if any.

    Rows with more digits than `dtype` are first centred on a row of their own class.
    """
    x, y, weights = data
    class_origins = None
    with np.errstate(over="ignore", invalid="ignore"):  # bad values are named later
        if isinstance(y, np.ndarray):
            y = np.where(is_label(y, num_classes), y.astype(np.int32), -1)
        if isinstance(weights, np.ndarray):
            weights = weights.astype(dtype, copy=False)
        if loses_digits(x, dtype) and len(x):
            x, class_origins = _centred_by_class(TrainingData(x, y, weights), num_classes, dtype)
        elif isinstance(x, np.ndarray):
            x = x.astype(transferable(x.dtype), copy=False)
    return TrainingData(x, y, weights), class_origins


def _centred_by_class(
    data: TrainingData, num_classes: int, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    x, y, weights = data
    if weights is None or is_traced(weights):
        candidates = np.arange(len(x))
    else:
        candidates = np.flatnonzero(np.asarray(weights) > 0)
    anchors = np.full(num_classes, candidates[0] if len(candidates) else 0)
    groups = np.zeros(len(x), np.int32) if is_traced(y) else np.asarray(y).astype(np.int32)
    groups = groups.clip(0, num_classes - 1)
    anchors[groups[candidates[::-1]]] = candidates[::-1]

    points = x[anchors].astype(np.float64)
    class_origins, _ = origins.split(np.where(np.abs(points) <= np.finfo(dtype).max, points, 0))
    centres = class_origins.sum(axis=0)
    rows = np.empty(x.shape, dtype)
    step = max(2**15 // x.shape[1], 1)  # the float64 temporaries stay in cache
    for start in range(0, len(x), step):
        span = slice(start, start + step)
        rows[span] = x[span] - centres.take(groups[span], axis=0)
    return rows, np.asarray(class_origins)
