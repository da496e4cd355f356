"""A model as a function of a mesh's two or three axes."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbayes import origins
from jaxbayes.arrays import namespace
from jaxbayes.classifier import BayesClassifier, require_model
from jaxbayes.features import as_features
from jaxbayes.inputs import as_parameter, require
from jaxbayes.scoring import DiscreteLikelihood, KernelLikelihood
from jaxbayes.slices import Filled, Slice


def view_of(model: BayesClassifier, num_axes: int, features: Any, at: Any) -> BayesClassifier:
    """The model itself, its marginal on `features`, or its slice through `at`."""
    require_model(model)
    if features is None:
        if at is not None:
            raise ValueError("at needs features, to say which columns vary")
        if (width := model.num_features or num_axes) != num_axes:
            hint = f"; choose {num_axes} columns with features=" if width > num_axes else ""
            raise ValueError(
                f"the model takes rows of length {width}, but there are {num_axes} axes{hint}"
            )
        return model

    if at is None:
        columns = _one_for_each_axis(features, model.num_features, num_axes)
        if not hasattr(model.likelihood, "marginal"):
            name = type(model.likelihood).__name__
            raise TypeError(f"{name} has no marginal method; pass at= for a slice through a point")
        return model.marginal(columns)

    at = as_parameter(at, "at")
    if at.ndim != 1 or model.num_features not in (None, len(at)):
        expected = model.num_features or "features"
        raise ValueError(f"at has shape {at.shape}, but must be a whole row, ({expected},)")
    columns = _one_for_each_axis(features, len(at), num_axes)
    point = namespace(at).where(np.isin(np.arange(len(at)), columns), 0, at)
    require(
        namespace(point).isfinite(point),
        lambda j: f"at must be finite, but column {j} is {point[j]}",
    )
    if hasattr(model.likelihood, "sliced"):
        return replace(model, likelihood=model.likelihood.sliced(columns, point))
    likelihood: Any = model.likelihood
    held = tuple(j for j in range(len(point)) if j not in columns)
    if held and isinstance(likelihood, DiscreteLikelihood) and hasattr(likelihood, "marginal"):
        # These are the families whose features are independent.
        log_held = likelihood.marginal(held).log_prob(point[np.array(held)])
        return replace(model, likelihood=Slice(likelihood.marginal(columns), log_held))
    if isinstance(likelihood, KernelLikelihood) and isinstance(point, np.ndarray):
        likelihood, origin = centred_near(likelihood, point)
        point = point - origin
    return replace(model, likelihood=Filled(likelihood, jnp.asarray(point), columns))


def centred_near(likelihood: KernelLikelihood, point: np.ndarray) -> tuple[Any, np.ndarray]:
    """The likelihood of `x - origin`, and that origin, which is `point` in the measured columns."""
    parts, _ = origins.split(np.where(likelihood.measured_columns(), point, 0.0))
    return likelihood.translated(parts), parts.sum(axis=0)


def _one_for_each_axis(features: Any, num_features: int | None, num_axes: int) -> tuple[int, ...]:
    columns = as_features(features, num_features)
    if len(columns) != num_axes:
        raise ValueError(f"features is {columns}, but {num_axes} axes need {num_axes} columns")
    return columns
