"""Labels of any type, to class indices and back."""

from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d

# Integers are looked up in a table, with no sorting, if they span less than this.
_MAX_TABLE = 2**16


def as_labels(y: Any) -> np.ndarray:
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubUT":
        return y
    if np.ma.is_masked(y):
        raise ValueError("y has masked labels; leave those rows out")
    labels = column_or_1d(np.asarray(y) if hasattr(y, "devices") else y, warn=True)
    assert_all_finite(labels, input_name="y")
    return labels


def distinct(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's index among them."""
    if (
        y.dtype.kind in "iu"
        and len(y)
        and (high := int(y.max())) - (low := int(y.min())) < _MAX_TABLE
    ):
        shifted = (
            y if low == 0 else np.subtract(y, y.dtype.type(low), dtype=np.int64, casting="unsafe")
        )
        is_used = np.zeros(high - low + 1, bool)
        is_used[shifted] = True
        classes = np.array([low + int(i) for i in np.flatnonzero(is_used)], y.dtype)
        return classes, shifted if is_used.all() else (is_used.cumsum(dtype=np.int32) - 1)[shifted]
    try:
        classes = np.array(sorted(set(y)), object) if y.dtype == object else np.unique(y)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: y mixes types that cannot be ordered: {error}"
        ) from None
    if y.dtype.kind == "f" and (classes != classes.round()).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes, but y has "
            f"{classes[classes != classes.round()][0]}."
        )
    return classes, np.searchsorted(classes, y)


def indices_among(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each label's index among classes that were declared."""
    seen, indices = distinct(y)
    position = {label: k for k, label in enumerate(classes.tolist())}
    if unknown := [label for label in seen.tolist() if label not in position]:
        raise ValueError(
            f"The target label(s) {unknown} in y do not exist in the initial classes {classes}"
        )
    return np.array([position[label] for label in seen.tolist()], np.int32)[indices]
