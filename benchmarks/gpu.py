"""Gaussian models on a GPU: rows on the device through each back end, fitting, and host rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal

import jaxbayes as jb
from benchmarks import gpu_peers
from benchmarks.agreement import WrongAnswer, label_error, posterior_error, spread_rows
from benchmarks.gpu_floor import floor_seconds
from benchmarks.meters import Peer, Run
from benchmarks.tasks import Case, Key, Shape, Target, Task
from jaxbayes.kernels import backends

FAMILIES = {
    "QDA": jb.Gaussian("full"),
    "LDA": jb.Gaussian("shared"),
    "GaussianNB": jb.Gaussian("diagonal"),
}

# The most milliseconds on an H100, for the faster back end.
PREDICT_LIMITS: dict[str, dict[tuple[int, int, int], float]] = {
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
def _rows(shape: Shape, seed: int) -> tuple[jax.Array, jax.Array]:
    """Overlapping classes, made on the device: a host would take longer than all the timings."""
    n, d, num_classes = shape
    keys = jax.random.split(jax.random.key(seed), 4)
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


def _scipy_posteriors(model: Any, x: np.ndarray) -> np.ndarray:
    """A float64 evaluation of a Gaussian model's own parameters."""
    classes = zip(model.likelihood.means, np.asarray(model.likelihood.covariances), strict=True)
    joint = [multivariate_normal(m, c.astype(float)).logpdf(x.astype(float)) for m, c in classes]
    return softmax(np.reshape(joint, (len(joint), -1)).T + np.log(model.priors), axis=1)


def _ready(runs: dict[str, Run]) -> dict[str, Peer]:
    return {name: Peer.ready(run) for name, run in runs.items()}


class _Problem:
    def __init__(self, name: str, shape: Shape, seed: int):
        self.name, self.family, self.shape, self.seed = name, FAMILIES[name], shape, seed
        n, d, num_classes = shape
        affordable = int(_MAX_REFERENCE_WORK / (d * d * num_classes))
        self.checked = spread_rows(n, min(_MAX_CHECKED_ROWS, affordable))

    @cached_property
    def rows(self) -> tuple[jax.Array, jax.Array]:
        return _rows(self.shape, self.seed)

    @cached_property
    def host_rows(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.rows[0]), np.array(self.rows[1])  # copied into pageable memory

    @cached_property
    def training(self) -> tuple[jax.Array, jax.Array]:
        return self.rows[0][:_TRAINING_ROWS], self.rows[1][:_TRAINING_ROWS]

    @cached_property
    def model(self) -> jb.BayesClassifier:
        return jb.fit(self.family, *self.training, self.shape.classes)

    @cached_property
    def expected(self) -> np.ndarray:
        return _scipy_posteriors(self.model, np.asarray(self.rows[0][self.checked]))

    @cached_property
    def predictors(self) -> dict[str, Peer]:
        return _ready(gpu_peers.predictors(self.model, self.rows[0], self.training))

    def check_labels(self, labels: Any) -> float:
        return label_error(labels[self.checked], self.expected)

    def check_fit(self, fitted: jb.BayesClassifier) -> float:
        return _check_moments(*self.host_rows, fitted)

    def predict(self, backend: backends.Backend) -> Task:
        return Task(
            partial(_with, backend, self.model.predict, self.rows[0]),
            self.predictors,
            self.check_labels,
            floor=partial(floor_seconds, self.shape, whitens=self.name == "QDA"),
            limit=_seconds(PREDICT_LIMITS[self.name].get(self.shape)),
        )

    def predict_without_kernels(self) -> Task:
        return self.predict("xla")._replace(target=Target(1, gpu_peers.PLAIN_XLA), limit=None)

    def predict_proba(self, backend: backends.Backend) -> Task:
        ours = partial(_with, backend, self.model.predict_proba, self.rows[0])
        return Task(ours, {}, lambda proba: posterior_error(proba[self.checked], self.expected))

    def fit(self) -> Task:
        return Task(
            partial(jb.fit, self.family, *self.rows, self.shape.classes),
            _ready(gpu_peers.fitters(self.family.structure, *self.rows)),
            self.check_fit,
            limit=_seconds(FIT_LIMITS[self.name] if self.shape == FIT_SHAPE else None),
        )

    def batch_predict(self, backend: backends.Backend) -> Task:
        ours = partial(_with, backend, jb.batch_predict, self.model, self.host_rows[0])
        return self._from_host(ours, self.check_labels)

    def batch_fit(self) -> Task:
        ours = partial(jb.batch_fit, self.family, *self.host_rows, self.shape.classes)
        return self._from_host(ours, self.check_fit)

    def _from_host(self, ours: Run, check: Callable[[Any], float]) -> Task:
        x = self.host_rows[0]
        transfer = _ready({"one device_put": partial(jax.device_put, x)})
        return Task(ours, transfer, check, limit=x.nbytes / HOST_BYTES_PER_SECOND)


def _seconds(milliseconds: float | None) -> float | None:
    return milliseconds and milliseconds / 1e3


def _case(name: str, shape: Shape, seed: int, *, is_standard: bool) -> Case:
    problem = _Problem(name, shape, seed)
    is_wide = shape.features >= _MIN_KERNEL_FEATURES
    has_kernel = is_wide and not backends.obstacle("mosaic", jax.devices()[0])
    fastest: backends.Backend = "mosaic" if has_kernel else "xla"

    def key(interface: str, operation: str, note: str) -> Key:
        return Key(name, interface, operation, "float32", shape, note)

    case: Case = {key("model", "predict", fastest): partial(problem.predict, fastest)}
    if has_kernel:
        case[key("model", "predict", "xla")] = problem.predict_without_kernels
    if shape == FIT_SHAPE or not is_standard:
        case[key("model", "predict_proba", fastest)] = partial(problem.predict_proba, fastest)
        case[key("model", "fit", "xla")] = problem.fit
    if (name == "GaussianNB" and shape in HOST_SHAPES) or not is_standard:
        case[key("batch", "predict", fastest)] = partial(problem.batch_predict, fastest)
        case[key("batch", "fit", "xla")] = problem.batch_fit
    return case


def cases(shapes: Sequence[Shape], seed: int) -> Iterator[Case]:
    for name in FAMILIES:
        for shape in shapes or PREDICT_LIMITS[name]:
            yield _case(name, Shape(*shape), seed, is_standard=not shapes)
