"""QDA, LDA and Gaussian naive Bayes through the functional interface, from NumPy rows."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import jaxbayes as jb
from benchmarks import peers
from benchmarks.harness import Task
from benchmarks.problems import (
    Shape,
    checked_rows,
    gaussian_rows,
    label_error,
    posterior_error,
    scipy_posteriors,
)

MODELS: dict[str, tuple[jb.Gaussian, Callable[[], Any]]] = {
    "QDA": (jb.Gaussian("full"), partial(QuadraticDiscriminantAnalysis, store_covariance=True)),
    "GaussianNB": (jb.Gaussian("diagonal"), GaussianNB),
    "LDA": (jb.Gaussian("shared"), LinearDiscriminantAnalysis),
}

# For labels, the least ratio to the faster of scikit-learn and ONNX Runtime.
TARGETS: dict[str, dict[Shape, float]] = {
    "QDA": {(2**23, 2, 2): 25, (2**21, 8, 8): 10, (2**20, 16, 10): 3, (2**18, 64, 10): 2},
    "GaussianNB": {
        (2**23, 2, 2): 45,
        (2**20, 16, 10): 35,
        (2**18, 64, 10): 20,
        (2**15, 512, 100): 40,
    },
    "LDA": {(2**23, 2, 2): 3, (2**20, 16, 10): 3, (2**18, 64, 10): 2, (2**15, 512, 100): 1},
}
SHAPES_BETWEEN: list[Shape] = [(3_000_017, 5, 3), (700_001, 11, 20), (400_009, 33, 6)]

# Peers that hold rows x classes x features values at once are left out beyond this many.
_MAX_PEER_VALUES = 4e8


def fits_peers(model_name: str, shape: Shape) -> bool:
    return model_name == "LDA" or math.prod(shape) <= _MAX_PEER_VALUES


def tasks(model_name: str, shape: Shape) -> Iterator[Task]:
    n, d, num_classes = shape
    family, make_peer = MODELS[model_name]
    x, y = gaussian_rows(shape)
    training, rows = slice(max(50_000, 4 * d * num_classes)), checked_rows(n)
    model = jb.batch_fit(family, x[training], y[training], num_classes)
    peer = make_peer().fit(x[training], y[training])
    reference = make_peer().fit(x[training].astype(float), y[training])
    expected = reference.predict_proba(x[rows].astype(float))
    few = x[rows[:500]]
    posterior_error(jb.batch_predict(model, few, output="proba"), scipy_posteriors(model, few))

    def check_labels(labels: np.ndarray) -> float:
        return label_error(np.asarray(labels)[rows], expected.argmax(axis=1))

    def check_fit(fitted: jb.BayesClassifier) -> float:
        whole = make_peer().fit(x.astype(float), y).predict_proba(few.astype(float))
        return posterior_error(jb.batch_predict(fitted, few, output="proba"), whole)

    rivals, others = {"scikit-learn": partial(peer.predict, x)}, {}
    if fits_peers(model_name, shape):
        rivals["ONNX Runtime"] = partial(peers.onnx_runtime(peer, x), x)
        others["plain JAX"] = partial(peers.plain_jax(peer), x)
    target = TARGETS[model_name].get(shape)

    task = partial(Task, model_name, shape=shape)
    yield task(
        "batch_predict",
        ours=partial(jb.batch_predict, model, x),
        peers=rivals,
        others=others,
        check=check_labels,
        target=target,
    )
    yield task(
        "batch_predict proba",
        ours=partial(jb.batch_predict, model, x, output="proba"),
        peers={"scikit-learn": partial(peer.predict_proba, x)},
        check=lambda proba: posterior_error(proba[rows], expected),
        target=target and max(target / 2, 1),
    )
    yield task(
        "predict one row",
        ours=partial(model.predict, x[:1]),
        peers={"scikit-learn": partial(peer.predict, x[:1])},
        check=lambda label: label_error(label, expected[:1].argmax(axis=1)),
        target=4,
    )
    yield task(
        "batch_fit",
        ours=partial(jb.batch_fit, family, x, y, num_classes),
        peers={"scikit-learn": lambda: make_peer().fit(x, y)},
        check=check_fit,
        target=None if n < 100_000 else 2 if model_name == "GaussianNB" else 5,
    )


def suite(shapes: list[Shape] | None) -> Iterator[tuple[str, Callable[[], Iterator[Task]]]]:
    for name in MODELS:
        for shape in shapes or [*TARGETS[name], *SHAPES_BETWEEN]:
            yield name, partial(tasks, name, shape)
