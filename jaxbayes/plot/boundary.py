"""A classifier's regions, boundaries and data, on Matplotlib axes."""

from collections.abc import Mapping
from itertools import cycle, product
from typing import Any, get_args

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxbayes.classifier import BayesClassifier
from jaxbayes.grid.lines import as_limits, as_resolution, boundary_lines
from jaxbayes.inputs import eagerly, is_traced
from jaxbayes.plot import classes
from jaxbayes.plot.colours import action_colours, tinted
from jaxbayes.plot.legend import Place, extend_legend, literal
from jaxbayes.plot.planes import Axis, plane_of
from jaxbayes.plot.regions import STRENGTH, RegionImage, paint
from jaxbayes.plot.subject import Subject
from jaxbayes.scoring import require_density

_LINE_STYLES = ["solid", "dashed", "dotted", "dashdot"]
_LINE_ID = "decision-boundary"
# Shapes tell classes apart where colour cannot. Each has the area that makes it look as large.
_MARKERS = {"o": 1.0, "s": 0.85, "^": 1.4, "D": 0.75, "v": 1.4, "P": 1.5, "X": 1.5}
# More points than this go into a PDF or SVG as an image.
_MAX_VECTOR_POINTS = 3000
_TURNS = 12
_MAX_NAMED_TICKS = 20


def plot_boundary(
    model: Any,
    x: Any = None,
    y: Any = None,
    *,
    ax: Axes | None = None,
    features: Any = None,
    at: Any = None,
    xlim: Any = None,
    ylim: Any = None,
    regions: bool = True,
    shade: bool = False,
    lines: bool = True,
    density: bool = False,
    overlay: Any = None,
    label: str | None = None,
    class_names: Any = None,
    feature_names: Any = None,
    colors: Any = None,
    legend: bool | Place = True,
    resolution: int = 1024,
) -> Axes:
    """Draw a classifier's decision regions, the lines between them, and the data.

    Args:
        model: a `BayesClassifier`, or a fitted naive Bayes, LDA or QDA estimator.
        x, y: whole rows to show, and their labels.
        ax: where to draw; by default, a new pyplot figure.
        features: two columns, by index or name, for their marginal model; or "discriminant".
        at: a whole row. With it, the other features are held at its values.
        xlim, ylim: by default those set on `ax`, else the data's, else the model's.
        regions, lines: whether to fill the regions, and to draw the boundaries.
        shade: whether regions fade as the largest posterior falls to one half.
        density: whether to draw each class's contours, at 1, 2 and 3 deviations.
        overlay: another model, or a mapping from names to models, whose boundaries are added.
        label: the legend's name for this model's boundary.
        class_names, colors: one for each class, then optionally one for each further action.
        feature_names: one for each of the model's features.
        legend: "right", "below", "inside" or False. True is "right" if the figure has a layout
            engine to make room there.
        resolution: pixels along each side of the regions' image.
    """
    if legend not in (True, False, *get_args(Place)):
        raise ValueError(f"legend is {legend!r}; use True, False or one of {get_args(Place)}")
    if y is not None and x is None:
        raise ValueError("y needs x, the rows that it labels")
    resolution = as_resolution(resolution)
    subject = Subject.of(model)
    if is_traced(subject.model):
        raise TypeError("plot_boundary runs on the host, not under jit or vmap")
    if density:
        require_density(subject.model.likelihood)
    if subject.columns is None and hasattr(x, "columns"):
        subject = subject._replace(columns=list(x.columns))
    names = subject.action_names(class_names)
    colours = action_colours(subject.model.num_classes, subject.model.num_actions, colors)
    rows = None if x is None else subject.rows(x)
    labels = None if y is None or rows is None else subject.class_indices(y, names, len(rows))
    others = _overlays(overlay, subject.columns)
    if others and label is None:
        label = _name_of(model, "model")

    with eagerly(x64=True):
        plane = plane_of(subject, features, at, feature_names)
        view = plane.view(subject.model)
        points = None if rows is None else plane.points(rows)
        axes = plane.axes(subject.model.num_features)
        window = _window(ax, (xlim, ylim), axes, view, points)
        image = paint(view, window, resolution, colours, shade) if regions else None
        contours = list(classes.density_contours(view, window)) if density else []
        outlined = [(label, view)] * lines + [(name, plane.view(other)) for name, other in others]
        boundaries = [(name, _boundary(each, window)) for name, each in outlined]

    # Nothing is drawn until all of it is known to be right.
    ax = _new_axes() if ax is None else ax
    if image is not None:
        ax.add_image(RegionImage(ax, *image, window))
    _draw_contours(ax, contours, colours)
    if points is not None:
        _draw_points(ax, points, labels, colours)
    drawn = [(name, _draw_boundary(ax, vertices)) for name, vertices in boundaries]
    _frame(ax, window, axes)
    if legend:
        entries = _class_entries(view, names, colours, regions, labels is not None, density)
        entries += [(str(name), line) for name, line in drawn if name is not None]
        extend_legend(ax, entries, legend if isinstance(legend, str) else None)
    return ax


def _name_of(model: Any, default: str) -> str:
    return default if isinstance(model, BayesClassifier) else type(model).__name__


def _overlays(overlay: Any, columns: list[Any] | None) -> list[tuple[str, BayesClassifier]]:
    if not isinstance(overlay, Mapping):
        overlay = {} if overlay is None else {_name_of(overlay, "overlay"): overlay}
    others = {name: Subject.of(model) for name, model in overlay.items()}
    for name, other in others.items():
        if columns and other.columns and other.columns != columns:
            raise ValueError(f"{name} was fitted on the columns {other.columns}, not {columns}")
    return [(name, other.model) for name, other in others.items()]


def _window(
    ax: Axes | None,
    limits: tuple[Any, Any],
    axes: list[Axis],
    view: BayesClassifier,
    points: np.ndarray | None,
) -> np.ndarray:
    """(2, 2): the limits of x, then of y."""
    if ax is not None:
        xlim = ax.get_xlim() if limits[0] is None and not ax.get_autoscalex_on() else limits[0]
        ylim = ax.get_ylim() if limits[1] is None and not ax.get_autoscaley_on() else limits[1]
        limits = xlim, ylim

    def along(index: int) -> Any:
        if limits[index] is not None:
            return as_limits(limits[index], ("xlim", "ylim")[index])
        if categories := axes[index].categories:
            return -0.5, len(categories) - 0.5
        return classes.extent(view, points, index)

    return np.array([along(0), along(1)])


def _boundary(view: BayesClassifier, window: np.ndarray) -> np.ndarray:
    """All lines as one, with NaN in the gaps: Matplotlib thins such a line, and legends shun it."""
    gap = np.full((1, 2), np.nan)
    parts = [part for line in boundary_lines(view, *window) for part in (line.vertices, gap)]
    return np.vstack(parts or [gap])


def _new_axes() -> Axes:
    from matplotlib import pyplot  # here, so that a caller with its own axes starts no GUI

    return pyplot.figure(layout="constrained").add_subplot()


def _draw_contours(
    ax: Axes, contours: list[tuple[int, int, np.ndarray]], colours: np.ndarray
) -> None:
    if contours:
        ks, levels, vertices = zip(*contours, strict=True)
        widths = 1.3 - 0.35 * np.array(levels)
        collection = LineCollection(vertices, colors=colours[list(ks)], linewidths=widths, zorder=1)
        ax.add_collection(collection, autolim=False)


def _draw_points(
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


def _draw_boundary(ax: Axes, vertices: np.ndarray) -> Line2D:
    """In the next style that the axes do not have yet."""
    count = sum((line.get_gid() or "").startswith(_LINE_ID) for line in ax.lines)
    style: Any = _LINE_STYLES[count % len(_LINE_STYLES)]
    line = Line2D(*vertices.T, color="0.1", lw=1.3, ls=style, gid=f"{_LINE_ID}-{count}")
    line.set_solid_capstyle("round")
    return ax.add_line(line)


def _frame(ax: Axes, window: np.ndarray, axes: list[Axis]) -> None:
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


def _class_entries(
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
