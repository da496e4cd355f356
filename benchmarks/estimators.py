"""The scikit-learn estimators beside the originals, input checks included."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import discriminant_analysis, naive_bayes
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

import jaxbayes.sklearn as ours
from benchmarks import gaussian, peers
from benchmarks.harness import Run, Task
from benchmarks.problems import Shape, checked_rows, gaussian_rows, label_error, posterior_error

_FULL_NAMES = {"QDA": "QuadraticDiscriminantAnalysis", "LDA": "LinearDiscriminantAnalysis"}
_COUNTED = ["MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"]
_DENSE_COUNTS: Shape = (300_007, 40, 8)
_TEXT: Shape = (200_000, 50_000, 20)
_WORDS_PER_ROW = 100


def _makers(model: str) -> tuple[Any, Any]:
    name = _FULL_NAMES.get(model, model)
    return getattr(ours, name), getattr(
        naive_bayes if name == model else discriminant_analysis, name
    )


def _dense_counts(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    n, d, num_classes = shape
    rng, y = np.random.default_rng(0), np.arange(n) % num_classes
    return rng.binomial(6, rng.uniform(0.1, 0.3, (num_classes, d))[y]).astype(np.float32), y


def _text(shape: Shape) -> tuple[Any, np.ndarray]:
    """Distinct words in each row, the common ones far more often, a little different by class."""
    n, d, num_classes = shape
    rng, y = np.random.default_rng(0), np.arange(n) % num_classes
    words = min(_WORDS_PER_ROW, d)
    growth = np.geomspace(1, d / words, words)
    steps = 1 + rng.random((n, words)) ** (1 + y[:, None] / num_classes) * (growth - 1)
    entries = (
        np.ones(n * words, np.float32),
        (steps.astype(np.int32).cumsum(axis=1, dtype=np.int32) - 1).ravel(),
    )
    return scipy.sparse.csr_matrix((*entries, np.arange(n + 1) * words), (n, d)), y


def tasks(model: str, shape: Shape, make_data: Callable[[Shape], Any]) -> Iterator[Task]:
    make, make_peer = _makers(model)
    x, y = make_data(shape)
    wide, rows, n = x.astype(np.float64), checked_rows(shape[0]), shape[0]
    training = slice(50_000 if make_data is _text else max(50_000, 4 * shape[1] * shape[2]))
    mine, peer = make().fit(x[training], y[training]), make_peer().fit(x[training], y[training])
    reference = make_peer().fit(wide[training], y[training])
    expected = reference.predict_proba(wide[rows])

    def check_labels(labels: np.ndarray) -> float:
        return label_error(labels[rows], expected.argmax(axis=1))

    def check_fit(fitted: Any) -> float:
        few = wide[rows[:500]]
        return posterior_error(
            fitted.predict_proba(few), make_peer().fit(wide, y).predict_proba(few)
        )

    def task(operation: str, run: Callable[[Any], Any], check: Any, target: float | None) -> Task:
        operation += " sparse" * (make_data is _text)
        rivals: dict[str, Run] = {
            "scikit-learn": partial(run, reference if "64" in operation else peer)
        }
        if (
            operation == "predict"
            and model in gaussian.MODELS
            and gaussian.fits_peers(model, shape)
        ):
            rivals["ONNX Runtime"] = partial(peers.onnx_runtime(peer, x), x)
        return Task(model, operation, shape, partial(run, mine), rivals, check, target)

    target = 2 if make_data is _text else gaussian.TARGETS.get(model, {}).get(shape, 1)
    half = max(target / 2, 1)
    yield task("predict", lambda e: e.predict(x), check_labels, target)
    yield task("predict float64", lambda e: e.predict(wide), check_labels, half)
    yield task(
        "predict_proba",
        lambda e: e.predict_proba(x),
        lambda proba: posterior_error(proba[rows], expected),
        half,
    )
    first = x[:1]
    yield task(
        "predict one row",
        lambda e: e.predict(first),
        lambda label: label_error(label, expected[:1].argmax(axis=1)),
        1,
    )
    fit_target = None if n < 100_000 else 5 if model in _FULL_NAMES else 2
    yield task("fit", lambda e: type(e)().fit(x, y), check_fit, fit_target)


def iris(model: str) -> Iterator[Task]:
    x, y = load_iris(return_X_y=True)
    mine, peer = (partial(cross_val_score, make(), x, y, cv=5) for make in _makers(model))
    check = partial(posterior_error, expected=peer())
    yield Task(model, "cross_val_score", (150, 4, 3), mine, {"scikit-learn": peer}, check, 0.5)


def suite(shapes: list[Shape] | None) -> Iterator[tuple[str, Callable[[], Iterator[Task]]]]:
    for model, targets in gaussian.TARGETS.items():
        yield model, partial(iris, model)
        for shape in shapes or targets:
            yield model, partial(tasks, model, shape, gaussian_rows)
    for model in _COUNTED:
        for shape in shapes or [_DENSE_COUNTS]:
            yield model, partial(tasks, model, shape, _dense_counts)
    for model in ("MultinomialNB", "BernoulliNB"):
        for shape in shapes or [_TEXT]:
            yield model, partial(tasks, model, shape, _text)
