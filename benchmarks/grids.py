"""Meshes and pictures, against `meshgrid` with `predict`, and `DecisionBoundaryDisplay`.

A shape's rows are the mesh's points, and the mesh is square. Its features are ignored.
"""

import io
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from sklearn.inspection import DecisionBoundaryDisplay

import jaxbayes as jb
from benchmarks.gaussian import MODELS
from benchmarks.harness import Task, WrongAnswer
from benchmarks.problems import Shape, checked_rows, gaussian_rows, label_error
from jaxbayes.plot import plot_boundary

# The least ratio to scikit-learn.
GRID_TARGETS: dict[Shape, float] = {(4096**2, 2, 2): 100, (4096**2, 2, 6): 50}
FIGURE_TARGETS: dict[Shape, float] = {(2048**2, 2, 2): 5, (2048**2, 2, 6): 5}
# Runs only on a GPU. The target is a time: 0.5 ms on an H100.
DEVICE_SHAPE: Shape = (16384**2, 2, 2)

_LIMITS = (-4.0, 4.0)
_MAX_MARGIN_ON_LINE = 1e-3
_PAGE_INCHES = (6.4, 4.8)


class Case:
    """A model and its peer, fitted to the same rows, and a mesh."""

    def __init__(self, name: str, shape: Shape):
        family, make_peer = MODELS[name]
        self.side, num_classes = max(math.isqrt(shape[0]), 2), shape[2]
        self.x, y = gaussian_rows((20_000, 2, num_classes))
        self.model = jb.batch_fit(family, self.x, y, num_classes)
        self.peer = make_peer().fit(self.x.astype(float), y)
        self.axis = np.linspace(*_LIMITS, self.side)
        self.task = partial(Task, name, shape=(self.side**2, 2, num_classes))

    def check_labels(self, labels: Any) -> float:
        rows, columns = np.divmod(checked_rows(self.side**2), self.side)
        expected = self.peer.predict(np.column_stack([self.axis[columns], self.axis[rows]]))
        return label_error(np.asarray(labels)[rows, columns], expected)

    def check_figure(self, figure: Figure) -> float:
        """On the lines that were drawn, the peer's two best classes must tie."""
        vertices = np.asarray(figure.axes[0].lines[0].get_xydata())
        scores = np.sort(self.peer.predict_log_proba(vertices[np.isfinite(vertices[:, 0])]))
        margin = float((scores[:, -1] - scores[:, -2]).max())
        if not margin < _MAX_MARGIN_ON_LINE:
            raise WrongAnswer(f"the log-odds on a boundary line reach {margin:.1e}")
        return margin


def grid_tasks(name: str, shape: Shape) -> Iterator[Task]:
    case = Case(name, shape)

    def predict_on_mesh() -> np.ndarray:
        xx, yy = np.meshgrid(case.axis, case.axis, copy=False)
        return case.peer.predict(np.stack([xx, yy], axis=-1).reshape(-1, 2)).reshape(xx.shape)

    yield case.task(
        "decision_grid",
        ours=partial(jb.decision_grid, case.model, case.axis, case.axis),
        peers={"scikit-learn": predict_on_mesh},
        check=case.check_labels,
        target=GRID_TARGETS.get(shape),
    )


def figure_tasks(name: str, shape: Shape) -> Iterator[Task]:
    """From the call to a saved PNG: of Matplotlib's default size, then of the mesh's own."""
    case = Case(name, shape)
    corners = np.column_stack([_LIMITS, _LIMITS])
    ours = partial(plot_boundary, case.model, xlim=_LIMITS, ylim=_LIMITS, resolution=case.side)
    theirs = partial(
        DecisionBoundaryDisplay.from_estimator,
        case.peer,
        corners,
        eps=0,
        grid_resolution=case.side,
        response_method="predict",
    )

    def saved(draw: Callable[..., Any], inches: tuple[float, float], dpi: float) -> Figure:
        figure = Figure(figsize=inches, dpi=dpi)
        draw(ax=figure.add_subplot())
        figure.savefig(io.BytesIO(), format="png")
        return figure

    pages = {"640 x 480": (_PAGE_INCHES, 100), "full size": ((8, 8), max(case.side / 8, 50))}
    for size, page in pages.items():
        yield case.task(
            f"plot_boundary, {size}",
            ours=partial(saved, ours, *page),
            peers={"scikit-learn": partial(saved, theirs, *page)},
            check=case.check_figure,
            target=FIGURE_TARGETS.get(shape),
        )


def device_tasks(name: str, shape: Shape) -> Iterator[Task]:
    """Axes and labels stay on the device. The peer builds the mesh there, and predicts on it."""
    case = Case(name, shape)
    arguments = (case.model, *[jnp.asarray(case.axis, jnp.float32)] * 2)

    @jax.jit
    def predict_on_mesh(model: jb.BayesClassifier, xs: jax.Array, ys: jax.Array) -> jax.Array:
        return model.predict(jnp.stack(jnp.meshgrid(xs, ys), axis=-1))

    yield case.task(
        "decision_grid under jit",
        ours=partial(jax.jit(jb.decision_grid), *arguments),
        peers={"meshgrid and predict": partial(predict_on_mesh, *arguments)},
        check=case.check_labels,
    )


def suite(shapes: list[Shape] | None) -> Iterator[tuple[str, Callable[[], Iterator[Task]]]]:
    for name in MODELS:
        for shape in shapes or GRID_TARGETS:
            yield name, partial(grid_tasks, name, shape)
    for shape in shapes or FIGURE_TARGETS:
        yield "QDA", partial(figure_tasks, "QDA", shape)
    for shape in shapes or ([DEVICE_SHAPE] if jax.default_backend() == "gpu" else []):
        yield "QDA", partial(device_tasks, "QDA", shape)
