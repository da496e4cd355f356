"""Keeping rounding from showing on a mesh that is very fine, or far from the origin."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.classifier import BayesClassifier
from jaxbayes.grid.views import centred_near
from jaxbayes.inputs import AnyArray, loses_digits
from jaxbayes.scoring import KernelLikelihood

# How far rounding may move a boundary, in steps of the mesh.
_MAX_SHIFT = 1 / 32
_EPSILON = float(np.finfo(np.float32).eps)


def widened(model: BayesClassifier) -> BayesClassifier:
    """The same parameters as float64. Call it, and use the result, with x64 on."""

    def widen(leaf: Any) -> Any:
        is_float = hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)
        return jax.device_put(np.asarray(leaf, np.float64)) if is_float else leaf

    return jax.tree.map(widen, model)


def float32_suffices(view: BayesClassifier, axes: Sequence[np.ndarray]) -> bool:
    """Whether one step of the mesh changes the margin between classes far more than rounding does.

    This is judged at the mesh's corners and middles, so it holds for any likelihood.
    """
    axes = [axis[np.isfinite(axis)] for axis in axes]
    if view.num_classes == 1 or not all(map(len, axes)):
        return True
    likelihood = view.likelihood
    is_centred = isinstance(likelihood, KernelLikelihood) and likelihood.measured_columns().all()
    if not is_centred and any(map(_blurs_when_narrowed, axes)):
        return False
    landmarks = [np.array([axis.min(), axis[len(axis) // 2], axis.max()]) for axis in axes]
    points = np.stack(np.meshgrid(*landmarks), axis=-1).reshape(-1, len(axes))
    with np.errstate(invalid="ignore", over="ignore"):  # a class may be impossible at some points
        scores = np.asarray(view.joint_log_prob(points), np.float64)
        second, best = np.argsort(scores, axis=1)[:, -2:].T
        change = np.ptp(scores[:, best] - scores[:, second], axis=0) / max(map(len, axes))
        rounding = _EPSILON * np.maximum(np.abs(scores.max(axis=1)), 1)
        return not (rounding > _MAX_SHIFT * change).any()


def _blurs_when_narrowed(axis: np.ndarray) -> bool:
    step = np.ptp(axis) / len(axis)
    return axis.dtype == np.float64 and _EPSILON * np.abs(axis).max() > _MAX_SHIFT * step


def centred(
    view: BayesClassifier, axes: Sequence[AnyArray], dtype: np.dtype
) -> tuple[BayesClassifier, list[jax.Array]]:
    """Axes narrowed to `dtype`, and the model moved with them. Float64 is barred under tracing."""
    if isinstance(view.likelihood, KernelLikelihood):
        points = [_nearest_zero(axis) if loses_digits(axis, dtype) else 0.0 for axis in axes]
        likelihood, origin = centred_near(view.likelihood, np.array(points, np.float64))
        view = replace(view, likelihood=likelihood)
        axes = [axis - float(point) for axis, point in zip(axes, origin, strict=True)]
    with np.errstate(over="ignore"):  # such points get -1, like any row that overflows
        return view, [jnp.asarray(axis.astype(dtype)) for axis in axes]


def _nearest_zero(axis: Any) -> float:
    return min(axis[np.abs(axis) < 1e38], key=abs, default=0.0)
