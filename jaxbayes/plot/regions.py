"""Decision regions as an image."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, NoNorm
from matplotlib.image import AxesImage
from matplotlib.transforms import IdentityTransform

from jaxbayes.classifier import BayesClassifier
from jaxbayes.grid import decision_grid
from jaxbayes.kernels.tuning import ceil_divide
from jaxbayes.plot.colours import tinted

# How much of its class's colour a region has: when flat, and from no confidence to certainty.
STRENGTH = 0.3
_SHADED_STRENGTHS = (0.04, 0.4)
# Finer than the eye separates, yet few enough colours to compress well.
_SHADES = 48
# Bounds the posteriors that are held at once.
_BAND_VALUES = 2**22


def paint(
    view: BayesClassifier, window: np.ndarray, resolution: int, colours: np.ndarray, shade: bool
) -> tuple[np.ndarray, np.ndarray]:
    """An index for each pixel's centre, -1 where there is no decision, and the colours indexed."""
    xs, ys = (np.linspace(low, high, 2 * resolution + 1)[1::2] for low, high in window)
    labels = np.asarray(decision_grid(view, xs, ys))
    if not shade:
        return labels, tinted(colours, STRENGTH)
    strengths = np.full((len(colours), _SHADES, 1), STRENGTH)
    strengths[: view.num_classes, :, 0] = np.linspace(*_SHADED_STRENGTHS, _SHADES)
    bands = np.array_split(ys, ceil_divide(labels.size * view.num_classes, _BAND_VALUES))
    shades = np.vstack([_shades(view, xs, band) for band in bands])
    indices = np.maximum(np.int32(_SHADES) * labels + shades, -1)
    return indices, tinted(colours[:, None], strengths).reshape(-1, 3)


def _shades(view: BayesClassifier, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """From 0, where the top class has half of the posterior or less, to certainty."""
    posteriors = np.asarray(decision_grid(view, xs, ys, output="proba"))
    largest = np.zeros(posteriors.shape[:2])
    for k in range(view.num_classes):  # NumPy's `max` is slow along a short last axis
        np.fmax(largest, posteriors[..., k], out=largest)
    return np.rint(np.clip(2 * largest - 1, 0, 1) * (_SHADES - 1)).astype(np.int32)


class RegionImage(AxesImage):
    """Indexed colour, looked up only at the pixels that are shown.

    Matplotlib's own resampling turns the whole image into floats, which takes longer than all the
    rest of a figure.
    """

    def __init__(self, ax: Axes, indices: np.ndarray, colours: np.ndarray, window: np.ndarray):
        super().__init__(
            ax,
            cmap=ListedColormap(colours).with_extremes(under="none"),
            norm=NoNorm(),
            interpolation="none",
            origin="lower",
            extent=tuple(window.ravel()),
            data=indices,
        )

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        transform = self.get_transform()
        if unsampled or not transform.is_separable:
            return super().make_image(renderer, magnification, unsampled)
        indices = np.asarray(self.get_array())
        corners = np.round(self.axes.bbox.get_points() * magnification)
        is_outside = []
        for axis, (low, high) in enumerate(np.reshape(self.get_extent(), (2, 2))):
            pixels = np.tile(corners[0], (int(np.ptp(corners[:, axis])), 1))
            pixels[:, axis] += np.arange(len(pixels)) + 0.5
            values = transform.inverted().transform(pixels / magnification)[:, axis]
            fractions = (values - low) / (high - low)
            cells = np.clip(fractions, 0, 1) * indices.shape[1 - axis]
            indices = indices.take(cells.astype(int), axis=1 - axis, mode="clip")
            is_outside.append(np.abs(fractions - 0.5) > 0.5 + 1 / max(len(pixels), 1))
        indices[:, is_outside[0]] = indices[is_outside[1]] = -1
        table = np.asarray(self.cmap(np.r_[: self.cmap.N, -1], bytes=True))
        rgba = table.view(np.uint32).ravel()[indices][..., None].view(np.uint8)  # 4 bytes at once
        return rgba if rgba.size else None, *corners[0] / magnification, IdentityTransform()
