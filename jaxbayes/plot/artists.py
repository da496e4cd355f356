"""Putting points, lines, ticks and legend keys on Matplotlib axes."""

from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxbayes.classifier import BayesClassifier
from jaxbayes.plot.colours import tinted
from jaxbayes.plot.legend import literal
from jaxbayes.plot.planes import Axis
from jaxbayes.plot.regions import STRENGTH

_LINE_STYLES = ["solid", "dashed", "dotted", "dashdot"]
_LINE_ID = "decision-boundary"
# Shapes tell classes apart where colour cannot. Each has the area that makes it look as large.
_MARKERS = {"o": 1.0, "s": 0.85, "^": 1.4, "D": 0.75, "v": 1.4, "P": 1.5, "X": 1.5}
# More points than this go into a PDF or SVG as an image.
_MAX_VECTOR_POINTS = 3000
_TURNS = 12
_MAX_NAMED_TICKS = 20


def new_axes() -> Axes:
    from matplotlib import pyplot  # here, so that a caller with its own axes starts no GUI

    return pyplot.figure(layout="constrained").add_subplot()


def draw_contours(
    ax: Axes, contours: list[tuple[int, int, np.ndarray]], colours: np.ndarray
) -> None:
    if contours:
        ks, levels, vertices = zip(*contours, strict=True)
        widths = 1.3 - 0.35 * np.array(levels)
        collection = LineCollection(vertices, colors=colours[list(ks)], linewidths=widths, zorder=1)
        ax.add_collection(collection, autolim=False)


def draw_points(
    ax: Axes, points: np.ndarray, labels: np.ndarray | None, colours: np.ndarray
) -> None:
    is_crowded = len(points) > _MAX_VECTOR_POINTS
    size = np.clip(12_000 / max(len(points), 1), 1, 24)
    style: dict[str, Any] = {
        "edgecolors": "white",
        "linewidths": 0 if is_crowded else 0.4,
        "rasterized": is_crowded,
        "zorder": 1.5,
    }
    xs, ys = points.T
    if labels is None:
        ax.scatter(xs, ys, s=size, color="0.25", **style)
        return
    # In a crowd the classes take turns and share a shape, or one of them would hide the rest.
    turns = _TURNS if is_crowded else 1
    for turn, k in product(range(turns), np.unique(labels)):
        marker, area = list(_MARKERS.items())[0 if is_crowded else k % len(_MARKERS)]
        mine = np.flatnonzero(labels == k)[turn::turns]
        ax.scatter(xs[mine], ys[mine], s=size * area, color=colours[k], marker=marker, **style)


def draw_boundary(ax: Axes, vertices: np.ndarray) -> Line2D:
    """In the next style that the axes do not have yet."""
    count = sum((line.get_gid() or "").startswith(_LINE_ID) for line in ax.lines)
    style: Any = _LINE_STYLES[count % len(_LINE_STYLES)]
    line = Line2D(*vertices.T, color="0.1", lw=1.3, ls=style, gid=f"{_LINE_ID}-{count}")
    line.set_solid_capstyle("round")
    return ax.add_line(line)


def frame(ax: Axes, window: np.ndarray, axes: list[Axis]) -> None:
    """Label the axes that have no label, and set the limits, keeping any inverted axis."""
    for axis, (label, categories) in zip((ax.xaxis, ax.yaxis), axes, strict=True):
        if not axis.get_label_text():
            literal(axis.set_label_text(label))
        if categories and len(categories) <= _MAX_NAMED_TICKS:
            axis.set_ticks(range(len(categories)), categories)
            for text in axis.get_ticklabels():
                literal(text)
    ax.set_xlim(*window[0, :: -1 if ax.xaxis_inverted() else 1])
    ax.set_ylim(*window[1, :: -1 if ax.yaxis_inverted() else 1])


def class_entries(
    view: BayesClassifier,
    names: list[str],
    colours: np.ndarray,
    has_regions: bool,
    has_points: bool,
    has_contours: bool,
) -> list[tuple[str, Artist]]:
    entries: list[tuple[str, Artist]] = []
    for k, (name, colour, marker) in enumerate(zip(names, colours, cycle(_MARKERS))):
        is_class = k < view.num_classes
        if is_class and has_points:
            entries.append((name, Line2D([], [], color=colour, marker=marker, ls="none")))
        elif has_regions:
            fill = tuple(tinted(colour, STRENGTH))
            entries.append((name, Patch(facecolor=fill, edgecolor=colour)))
        elif is_class and has_contours:
            entries.append((name, Line2D([], [], color=colour)))
    return entries
