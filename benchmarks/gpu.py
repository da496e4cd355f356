"""Gaussian models on a GPU: rows on the device through each back end, fitting, and host rows."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxbayes as jb
from benchmarks import gpu_peers
from benchmarks.gpu_floor import floor_seconds
from benchmarks.harness import Run, Task, WrongAnswer
from benchmarks.problems import Shape, label_error, posterior_error, scipy_posteriors
from jaxbayes.kernels import backends

FAMILIES = {
    "QDA": jb.Gaussian("full"),
    "LDA": jb.Gaussian("shared"),
    "GaussianNB": jb.Gaussian("diagonal"),
}

# The most milliseconds on an H100, for the faster back end.
PREDICT_LIMITS: dict[str, dict[Shape, float]] = {
    "QDA": {
        (2**26, 2, 2): 0.5,
        (2**24, 8, 8): 1.2,
        (2**23, 16, 10): 1.0,
        (2**22, 64, 10): 1.8,
        (2**19, 128, 100): 8.0,
    },
    "LDA": {(2**26, 2, 2): 0.5, (2**22, 64, 10): 0.6},
    "GaussianNB": {(2**23, 16, 10): 0.6, (2**22, 64, 10): 0.8, (2**18, 512, 100): 1.0},
}
FIT_SHAPE = (2**22, 64, 10)
FIT_LIMITS = {"QDA": 50.5, "LDA": 50.5, "GaussianNB": 6.2}
HOST_SHAPES = [(2**23, 16, 10), (2**22, 64, 10)]
HOST_BYTES_PER_SECOND = 20e9

# With fewer features, "auto" keeps XLA's one loop.
_MIN_KERNEL_FEATURES = 4
_TRAINING_ROWS = 200_000
_MAX_CHECKED_ROWS = 30_000
_MAX_REFERENCE_WORK = 2e10
_MAX_MOMENT_ERROR = 1e-4


@jax.jit(static_argnames="shape")
def _rows(shape: Shape) -> tuple[jax.Array, jax.Array]:
    """Overlapping classes, made on the device: a host would take longer than all the timings."""
    n, d, num_classes = shape
    keys = jax.random.split(jax.random.key(0), 4)
    y = jax.random.randint(keys[0], (n,), 0, num_classes)
    means, spreads = jax.random.normal(keys[1], (2, num_classes, d)) * d**-0.5
    x = jax.random.normal(keys[2], (n, d)) * jnp.exp(0.3 * spreads)[y] + 2 * means[y]
    return x + 0.3 * jnp.roll(x, 1, axis=1), y


def _with(backend: backends.Backend, function: Callable[..., Any], *arguments: Any) -> Any:
    with jb.use_backend(backend):
        return function(*arguments)


def _check_moments(x: np.ndarray, y: np.ndarray, fitted: Any) -> float:
    members = [x[y == k].astype(float) for k in range(fitted.num_classes)]
    covariances = np.array([np.atleast_2d(np.cov(rows.T, bias=True)) for rows in members])
    if fitted.likelihood.structure == "shared":
        covariances[:] = np.average(covariances, axis=0, weights=np.bincount(y))
    if fitted.likelihood.structure == "diagonal":
        covariances *= np.eye(x.shape[1])
    error = np.maximum(
        np.abs(fitted.likelihood.means - np.array([rows.mean(axis=0) for rows in members])).max(),
        np.abs(fitted.likelihood.covariances - covariances).max(),
    )
    if not error <= _MAX_MOMENT_ERROR:
        raise WrongAnswer(f"moments differ by {error:.1e}")
    return float(error)


def tasks(model_name: str, shape: Shape, *, is_standard: bool) -> Iterator[Task]:
    n, d, num_classes = shape
    family, (x, y) = FAMILIES[model_name], _rows(shape)
    training = x[:_TRAINING_ROWS], y[:_TRAINING_ROWS]
    model = jb.fit(family, *training, num_classes)
    checked = min(n, _MAX_CHECKED_ROWS, int(_MAX_REFERENCE_WORK / (d * d * num_classes)))
    rows = np.linspace(0, n - 1, checked).astype(int)
    expected = scipy_posteriors(model, np.asarray(x[rows]))
    on_host = cache(lambda: (np.asarray(x), np.asarray(y)))

    def check_labels(labels: Any) -> float:
        return label_error(labels[rows], expected.argmax(axis=1))

    def check_fit(fitted: jb.BayesClassifier) -> float:
        return _check_moments(*on_host(), fitted)

    task = partial(Task, model_name, shape=shape)
    peers = gpu_peers.predictors(model, x, training)
    has_kernel = d >= _MIN_KERNEL_FEATURES and not backends.obstacle("mosaic", jax.devices()[0])
    fastest: backends.Backend = "mosaic" if has_kernel else "xla"
    yield task(
        f"predict, {fastest}",
        ours=partial(_with, fastest, model.predict, x),
        peers=peers,
        check=check_labels,
        limit=PREDICT_LIMITS[model_name].get(shape),
        floor=partial(floor_seconds, shape, whitens=model_name == "QDA"),
    )
    if has_kernel:
        yield task(
            "predict, xla",
            ours=partial(_with, "xla", model.predict, x),
            peers={gpu_peers.PLAIN_XLA: peers[gpu_peers.PLAIN_XLA]},
            check=check_labels,
            target=1,
        )
    if shape == FIT_SHAPE or not is_standard:
        yield task(
            f"predict_proba, {fastest}",
            ours=partial(_with, fastest, model.predict_proba, x),
            peers={},
            check=lambda proba: posterior_error(proba[rows], expected),
        )
        yield task(
            "fit",
            ours=partial(jb.fit, family, x, y, num_classes),
            peers=gpu_peers.fitters(family.structure, x, y),
            check=check_fit,
            limit=FIT_LIMITS[model_name] if is_standard else None,
        )
    if (model_name == "GaussianNB" and shape in HOST_SHAPES) or not is_standard:
        host_x, host_y = map(np.array, on_host())  # copied into pageable memory
        transfer: dict[str, Run] = {"one device_put": partial(jax.device_put, host_x)}
        from_host = partial(task, peers=transfer, limit=1e3 * x.nbytes / HOST_BYTES_PER_SECOND)
        predict = partial(_with, fastest, jb.batch_predict, model, host_x)
        yield from_host(f"batch_predict, {fastest}", ours=predict, check=check_labels)
        fit = partial(jb.batch_fit, family, host_x, host_y, num_classes)
        yield from_host("batch_fit", ours=fit, check=check_fit)


def suite(shapes: list[Shape] | None) -> Iterator[tuple[str, Callable[[], Iterator[Task]]]]:
    for name in FAMILIES:
        for shape in shapes or PREDICT_LIMITS[name]:
            yield name, partial(tasks, name, shape, is_standard=not shapes)
