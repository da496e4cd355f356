"""Where the classes of a two-feature model lie: their contours, and a window that shows them."""

from collections.abc import Iterator
from typing import Any

import contourpy
import numpy as np

from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.gaussian import GaussianLikelihood
from jaxbayes.slices import Slice

DEVIATIONS = (1, 2, 3)
_MARGIN = 0.06
_CONTOUR_RESOLUTION = 256


def ellipses(likelihood: Any) -> dict[int, np.ndarray] | None:
    """Each possible class's ellipses (3, m, 2) at `DEVIATIONS`, if the classes are Gaussian."""
    likelihood = likelihood.conditional if isinstance(likelihood, Slice) else likelihood
    if not isinstance(likelihood, GaussianLikelihood):
        return None
    angles = np.linspace(0, 2 * np.pi, 129)
    circles = np.multiply.outer(DEVIATIONS, np.stack([np.cos(angles), np.sin(angles)], axis=1))
    means, covariances = np.asarray(likelihood.means), np.asarray(likelihood.covariances)
    return {
        int(k): means[k] + circles @ _root(covariances[k]).T
        for k in np.flatnonzero(np.asarray(likelihood.present))
    }


def _root(covariance: np.ndarray) -> np.ndarray:
    """A Cholesky factor, though an ignored feature's variance is zero."""
    padding = np.diag(covariance.diagonal() == 0)
    return np.linalg.cholesky(covariance + padding) - padding


def density_contours(
    view: BayesClassifier, window: np.ndarray
) -> Iterator[tuple[int, int, np.ndarray]]:
    """(class, level, vertices) for each contour.

    A contour lies as far below its class's peak as a Gaussian is at `DEVIATIONS[level]`. Unless
    the classes are Gaussian, the peak is the highest within the window.
    """
    if (exact := ellipses(view.likelihood)) is not None:
        yield from ((k, *ring) for k, rings in exact.items() for ring in enumerate(rings))
        return
    xs, ys = (np.linspace(low, high, _CONTOUR_RESOLUTION) for low, high in window)
    scores = np.asarray(view.joint_log_prob(np.stack(np.meshgrid(xs, ys), axis=-1)))
    for k, heights in enumerate(np.moveaxis(scores, -1, 0)):
        if np.isfinite(heights).any():
            drop = np.nan_to_num(np.nanmax(heights) - heights, nan=np.nan, posinf=1e3)
            generator = contourpy.contour_generator(xs, ys, drop, line_type="Separate")
            for level, radius in enumerate(DEVIATIONS):
                yield from ((k, level, np.asarray(v)) for v in generator.lines(radius**2 / 2))


def extent(view: BayesClassifier, points: np.ndarray | None, axis: int) -> np.ndarray:
    """Limits that show the points; if those span nothing, the classes as well."""
    values = np.empty(0) if points is None else points[np.isfinite(points).all(axis=1), axis]
    gaussians = getattr(view.likelihood, "components", view.likelihood)  # of a mixture
    if not (len(values) and np.ptp(values)) and (rings := ellipses(gaussians)):
        values = np.concatenate([values, *(ring[-1, :, axis] for ring in rings.values())])
    if not len(values):
        name = type(view.likelihood).__name__
        raise ValueError(f"{name} does not say where its classes lie; pass x, or xlim and ylim")
    margin = _MARGIN * (np.ptp(values) or max(abs(values[0]), 1))
    return np.array([values.min() - margin, values.max() + margin])
