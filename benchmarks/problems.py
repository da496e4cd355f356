"""Seeded data, and the independent answers that ours must agree with."""

from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal

from benchmarks.harness import WrongAnswer

Shape = tuple[int, int, int]  # rows, features, classes

_CHECKED_ROWS = 50_000
_MAX_LABEL_ERROR = 1e-4
_MAX_POSTERIOR_ERROR = 3e-4


def gaussian_rows(shape: Shape, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Float32 rows from overlapping classes that differ in mean and in covariance."""
    n, d, num_classes = shape
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % num_classes
    x = rng.standard_normal((n, d), dtype=np.float32)
    for k in range(num_classes):
        root = np.eye(d) + 0.3 * rng.normal(size=(d, d)) / np.sqrt(d)
        x[y == k] = x[y == k] @ root.astype(np.float32) + 2 * rng.normal(size=d) / np.sqrt(d)
    return x, y


def checked_rows(num_rows: int) -> np.ndarray:
    """Indices spread over all chunks, the first and last rows among them."""
    return np.linspace(0, num_rows - 1, min(num_rows, _CHECKED_ROWS)).astype(int)


def scipy_posteriors(model: Any, x: np.ndarray) -> np.ndarray:
    """A float64 evaluation of a Gaussian model's own parameters."""
    classes = zip(model.likelihood.means, np.asarray(model.likelihood.covariances), strict=True)
    joint = [multivariate_normal(m, c.astype(float)).logpdf(x.astype(float)) for m, c in classes]
    return softmax(np.reshape(joint, (len(joint), -1)).T + np.log(model.priors), axis=1)


def label_error(labels: Any, expected: np.ndarray) -> float:
    error = float(np.mean(np.asarray(labels) != expected))
    if not error < _MAX_LABEL_ERROR:
        raise WrongAnswer(f"{error:.2%} of labels differ")
    return error


def posterior_error(posteriors: Any, expected: np.ndarray) -> float:
    error = float(np.abs(np.asarray(posteriors) - expected).max())
    if not error <= _MAX_POSTERIOR_ERROR:
        raise WrongAnswer(f"posteriors differ by {error:.1e}")
    return error
