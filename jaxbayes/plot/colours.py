"""A colour for each action."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array

# Masataka Okabe and Kei Ito's palette for colour-blind readers, without its black.
_OKABE_ITO = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442"]
# Björn Ottosson's Oklab, in which distance follows perceived difference.
_RGB_TO_CONES = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
_CONES_TO_LAB = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]


def action_colours(num_classes: int, num_actions: int, colors: Any) -> np.ndarray:
    """RGB for each class, then a grey for each further action, such as rejecting."""
    count = max(num_classes, num_actions)
    greys = np.linspace(0.55, 0.1, count - num_classes)[:, None].repeat(3, axis=1)
    if colors is None:
        return np.vstack([np.resize(_palette(min(num_classes, 256)), (num_classes, 3)), greys])
    chosen = to_rgba_array(colors)[:, :3]
    if len(chosen) < num_classes:
        raise ValueError(f"colors has {len(chosen)} entries, but there are {num_classes} classes")
    return chosen if len(chosen) == count else np.vstack([chosen[:num_classes], greys])


def tinted(colours: np.ndarray, strength: Any) -> np.ndarray:
    """Blended with white, from white itself at strength 0."""
    return 1 - strength * (1 - colours)


@cache
def _palette(count: int) -> np.ndarray:
    """Okabe and Ito's colours, then each time the one least like any so far, and never a grey."""
    palette = to_rgba_array(_OKABE_ITO)[:, :3]
    cube = np.array(list(product(np.linspace(0, 1, 12), repeat=3)))
    lightness, chroma = _oklab(cube)[:, 0], np.hypot(*_oklab(cube)[:, 1:].T)
    candidates = cube[(lightness > 0.4) & (lightness < 0.78) & (chroma > 0.09) & (chroma < 0.23)]
    # Judged as regions show them, where they are paler and so more alike.
    shown = _oklab(tinted(candidates, 0.5))
    while len(palette) < count:
        gaps = np.linalg.norm(shown[:, None] - _oklab(tinted(palette, 0.5)), axis=2).min(axis=1)
        palette = np.vstack([palette, candidates[gaps.argmax()]])
    return palette[:count]


def _oklab(rgb: np.ndarray) -> np.ndarray:
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return np.cbrt(linear @ np.transpose(_RGB_TO_CONES)) @ np.transpose(_CONES_TO_LAB)
