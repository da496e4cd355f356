"""Checking a loss matrix."""

from typing import Any

import numpy as np

from jaxbayes.arrays import namespace
from jaxbayes.inputs import as_parameter, nan_unless, require


def as_loss(loss: Any, num_classes: int, dtype: np.dtype) -> Any:
    """The costs (classes, actions), each of which `dtype` can hold."""
    costs = as_parameter(loss, "loss")
    if costs.ndim != 2 or len(costs) != num_classes or costs.shape[1] == 0:
        raise ValueError(
            f"loss has shape {costs.shape}, but {num_classes} classes need ({num_classes}, actions)"
        )
    ok = require(
        namespace(costs).abs(costs) <= float(np.finfo(dtype).max),
        lambda k, a: f"loss must be finite, but action {a} costs {costs[k, a]} for class {k}",
    )
    return nan_unless(ok, costs)
