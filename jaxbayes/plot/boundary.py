"""A classifier's regions, boundaries and data, on Matplotlib axes."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from matplotlib.axes import Axes

from jaxbayes.classifier import BayesClassifier
from jaxbayes.grid.lines import as_limits, as_resolution, boundary_lines
from jaxbayes.inputs import eagerly, is_traced
from jaxbayes.plot import artists, classes
from jaxbayes.plot.colours import action_colours
from jaxbayes.plot.legend import Place, extend_legend
from jaxbayes.plot.planes import Axis, plane_of
from jaxbayes.plot.regions import RegionImage, paint
from jaxbayes.plot.subject import Subject
from jaxbayes.scoring import require_density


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
    ax = artists.new_axes() if ax is None else ax
    if image is not None:
        ax.add_image(RegionImage(ax, *image, window))
    artists.draw_contours(ax, contours, colours)
    if points is not None:
        artists.draw_points(ax, points, labels, colours)
    drawn = [(name, artists.draw_boundary(ax, vertices)) for name, vertices in boundaries]
    artists.frame(ax, window, axes)
    if legend:
        entries = artists.class_entries(view, names, colours, regions, labels is not None, density)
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
