"""Which models run on which shapes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle, product
from typing import NamedTuple

import jax
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from benchmarks import data, figures, gpu, targets
from benchmarks.agreement import posterior_error
from benchmarks.meters import Peer
from benchmarks.models import MODELS
from benchmarks.problem import GridProblem, Problem
from benchmarks.random_shapes import random_shapes
from benchmarks.tasks import SKLEARN, Case, Key, Shape, Task

INTERFACES = ("model", "batch", "estimator")
OPERATIONS = ("fit", "predict", "predict_proba", "loss")
DTYPES = ("float32", "float64")
_GAUSSIAN = ("QDA", "LDA", "GaussianNB")

Variant = tuple[str, str, str]  # interface, operation, dtype


class Settings(NamedTuple):
    seed: int
    draws: int
    shapes: Sequence[Shape] = ()  # if any, they replace a suite's own


def _variants(
    interfaces: Sequence[str] = INTERFACES,
    operations: Sequence[str] = OPERATIONS,
    dtypes: Sequence[str] = DTYPES,
) -> list[Variant]:
    return [(i, o, d) for d, o, i in product(dtypes, operations, interfaces)]


def _case(name: str, problem: Problem, variants: Iterable[Variant], note: str = "") -> Case:
    def task(key: Key) -> Task:
        made = problem.task(key.interface, key.operation, key.dtype)
        return made._replace(target=targets.target_for(key))

    keys = (Key(name, *variant, problem.shape, note) for variant in variants)
    return {key: partial(task, key) for key in keys if problem.offers(key.interface, key.operation)}


def _on_rows(
    settings: Settings,
    name: str,
    shape: Shape,
    variants: Sequence[Variant] = _variants(),
    draw: data.Draw | None = None,
    note: str = "",
) -> Iterator[Case]:
    for chosen in settings.shapes or [shape]:
        yield _case(name, Problem(name, chosen, settings.seed, draw), variants, note)


def _grid_shapes(settings: Settings, own: Iterable[Shape]) -> list[Shape]:
    return [shape for shape in settings.shapes or own if shape.features == 2]


def _on_grid(
    settings: Settings, name: str, shapes: Iterable[Shape], variants: Sequence[Variant]
) -> Iterator[Case]:
    for shape in _grid_shapes(settings, shapes):
        yield _case(name, GridProblem(name, shape, settings.seed), variants)


def _iris(name: str) -> Case:
    def task() -> Task:
        model, (x, y) = MODELS[name], load_iris(return_X_y=True)
        assert model.estimator
        ours = partial(cross_val_score, model.estimator(), x, y, cv=5)
        theirs = partial(cross_val_score, model.peer(), x, y, cv=5)
        check = partial(posterior_error, expected=theirs(), dtype="float64")
        return Task(ours, {SKLEARN: Peer.ready(theirs)}, check, target=targets.CROSS_VALIDATION)

    return {Key(name, "estimator", "cross_val_score", "float64", Shape(150, 4, 3), "iris"): task}


def _targets(settings: Settings) -> Iterator[Case]:
    """The shapes whose ratios are promised."""
    bulk = _variants(("batch", "estimator"), ("fit", "predict", "predict_proba"))
    one_row = _variants(("model", "model-numpy", "estimator"), ["predict"], ["float32"])
    for name, shape in targets.LABELS:
        draw, note = (data.text, "text") if shape == targets.TEXT else (None, "")
        yield from _on_rows(settings, name, shape, bulk, draw, note)
        if not draw and not settings.shapes:
            yield from _on_rows(settings, name, shape._replace(rows=1), one_row)
    if not settings.shapes:
        yield from map(_iris, _GAUSSIAN)


def _models(settings: Settings) -> Iterator[Case]:
    """Every model on one middling shape."""
    for name in MODELS:
        yield from _on_rows(settings, name, Shape(300_007, 24, 8))


def _workloads(settings: Settings) -> Iterator[Case]:
    run, everything = partial(_on_rows, settings), _variants()
    with_integers = _variants(dtypes=[*DTYPES, "uint16"])
    for name in _GAUSSIAN:
        yield from run(name, Shape(1098**2, 10, 12), with_integers, data.pixels, "satellite")
        yield from run(name, Shape(512 * 217, 200, 16), everything, data.pixels, "hyperspectral")
        yield from run(name, Shape(2**20, 16, 3), everything, data.separated, "separated")
    yield from run("LDA", Shape(50_000, 768, 1000), everything, data.embeddings, "embeddings")
    for name in ("MultinomialNB", "ComplementNB", "BernoulliNB"):
        yield from run(name, targets.TEXT, everything, data.text, "text")


def _random(settings: Settings) -> Iterator[Case]:
    for name, shape in random_shapes(settings.seed, settings.draws):
        yield from _on_rows(settings, name, shape)


def _grids(settings: Settings) -> Iterator[Case]:
    for name in _GAUSSIAN:
        yield from _on_grid(settings, name, targets.GRIDS, [("grid", "predict", "float32")])
    for name in MODELS:
        yield from _on_grid(settings, name, [Shape(1024**2, 2, 4)], _variants(["grid"]))
    for shape in _grid_shapes(settings, targets.FIGURES):
        yield figures.figure_case(shape, settings.seed)
    if jax.default_backend() == "gpu":
        for shape in _grid_shapes(settings, [Shape(16384**2, 2, 2)]):
            yield figures.device_grid_case(shape, settings.seed)


def _quick(settings: Settings) -> Iterator[Case]:
    """Every model through every interface, with operations and dtypes taken in turn."""
    run = partial(_on_rows, settings)
    turns = cycle(product(OPERATIONS, DTYPES))
    shapes = cycle([Shape(20_011, 20, 5), Shape(5003, 3, 2), Shape(9001, 7, 33)])
    for (name, model), shape in zip(MODELS.items(), shapes, strict=False):
        possible = (turn for turn in turns if model.family or turn[0] != "fit")
        yield from run(name, shape, [(interface, *next(possible)) for interface in INTERFACES])
    on_grid = cycle(_variants(["grid"], OPERATIONS[1:]))
    for name, variant in zip(MODELS, on_grid, strict=False):
        yield from _on_grid(settings, name, [Shape(101**2, 2, 3)], [variant])
    proba = [("batch", "predict_proba", "float32")]
    yield from run("LDA", Shape(1, 16, 3), [("model-numpy", "predict", "float32")])
    yield from run("LDA", Shape(5003, 16, 3), proba, data.separated, "separated")
    yield from run("MultinomialNB", Shape(5003, 5000, 4), proba, data.text, "text")
    yield from run(
        "QDA", Shape(5003, 10, 4), [("batch", "loss", "uint16")], data.pixels, "satellite"
    )
    for shape in _grid_shapes(settings, [Shape(256**2, 2, 3)]):
        yield figures.figure_case(shape, settings.seed)
    yield _iris("GaussianNB")


SUITES: dict[str, Callable[[Settings], Iterator[Case]]] = {
    "targets": _targets,
    "models": _models,
    "workloads": _workloads,
    "random": _random,
    "grids": _grids,
    "gpu": lambda settings: gpu.cases(settings.shapes, settings.seed),
    "quick": _quick,
}
