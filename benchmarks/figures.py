"""Pictures against `DecisionBoundaryDisplay`, and a grid that stays on the device."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from sklearn.inspection import DecisionBoundaryDisplay

import jaxbayes as jb
from benchmarks import targets
from benchmarks.agreement import WrongAnswer
from benchmarks.meters import Peer
from benchmarks.problem import GridProblem
from benchmarks.tasks import SKLEARN, Case, Key, Shape, Task
from jaxbayes.plot import plot_boundary

_MODEL = "QDA"
_LIMITS = (-4.0, 4.0)
_MAX_MARGIN_ON_LINE = 1e-3


def _check_lines(reference: Any, figure: Figure) -> float:
    """On the lines that were drawn, the reference's two best classes must tie."""
    vertices = np.asarray(figure.axes[0].lines[0].get_xydata())
    scores = np.sort(reference.predict_log_proba(vertices[np.isfinite(vertices[:, 0])]))
    margin = float((scores[:, -1] - scores[:, -2]).max())
    if not margin < _MAX_MARGIN_ON_LINE:
        raise WrongAnswer(f"the log-odds on a boundary line reach {margin:.1e}")
    return margin


def _figure_task(problem: GridProblem, inches: tuple[float, float], dpi: float) -> Task:
    def saved(draw: Callable[..., Any]) -> Figure:
        figure = Figure(figsize=inches, dpi=dpi)
        draw(ax=figure.add_subplot())
        figure.savefig(io.BytesIO(), format="png")
        return figure

    model, reference = problem.classifier("float32"), problem.reference()
    ours = partial(plot_boundary, model, xlim=_LIMITS, ylim=_LIMITS, resolution=problem.side)
    theirs = partial(
        DecisionBoundaryDisplay.from_estimator,
        reference,
        np.column_stack([_LIMITS, _LIMITS]),
        eps=0,
        grid_resolution=problem.side,
        response_method="predict",
    )
    peers = {SKLEARN: Peer.ready(partial(saved, theirs))}
    check = partial(_check_lines, reference)
    return Task(partial(saved, ours), peers, check, target=targets.FIGURES.get(problem.shape))


def figure_case(shape: Shape, seed: int) -> Case:
    """From the call to a saved PNG: of Matplotlib's default size, then of the mesh's own."""
    problem = GridProblem(_MODEL, shape, seed)
    key = partial(Key, _MODEL, "grid", "figure", "float32", problem.shape)
    return {
        key("640 x 480"): partial(_figure_task, problem, (6.4, 4.8), 100),
        key("full size"): partial(_figure_task, problem, (8, 8), max(problem.side / 8, 50)),
    }


def device_grid_case(shape: Shape, seed: int) -> Case:
    """Axes and labels stay on the device. The peer builds the mesh there, and predicts on it."""
    problem = GridProblem(_MODEL, shape, seed)

    @jax.jit
    def predict_on_mesh(model: jb.BayesClassifier, xs: jax.Array, ys: jax.Array) -> jax.Array:
        return model.predict(jnp.stack(jnp.meshgrid(xs, ys), axis=-1))

    def task() -> Task:
        arguments = problem.classifier("float32"), *map(jnp.asarray, problem.axes("float32"))
        return Task(
            partial(jax.jit(jb.decision_grid), *arguments),
            {"meshgrid and predict": Peer.ready(partial(predict_on_mesh, *arguments))},
            partial(problem.check, "predict", "float32"),
        )

    return {Key(_MODEL, "grid", "predict", "float32", problem.shape, "under jit"): task}
