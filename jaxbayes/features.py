"""Checking a choice of features."""

from typing import Any

import numpy as np

from jaxbayes.inputs import is_traced


def as_features(features: Any, num_features: int | None) -> tuple[int, ...]:
    """Distinct column indices, none negative. Negative ones count from the end, if it is known."""
    if is_traced(features):
        raise TypeError("features decide shapes, so under jit they must be static")
    indices = np.asarray(features)
    if indices.ndim != 1 or indices.size == 0 or indices.dtype.kind not in "iu":
        raise ValueError(f"features is {features!r}; it must be a sequence of column indices")
    columns = indices.tolist()
    for column in columns:
        if num_features is None and column < 0:
            raise ValueError(f"feature {column} counts from an end that this model does not state")
        if num_features is not None and not -num_features <= column < num_features:
            raise ValueError(f"feature {column} is out of range for {num_features} features")
    if num_features is not None:
        columns = [column % num_features for column in columns]
    if len(set(columns)) < len(columns):
        raise ValueError(f"features {indices.tolist()} name a column twice")
    return tuple(columns)
