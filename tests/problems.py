"""Seeded Gaussian problems, and their answers from SciPy in float64."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal

import jaxbayes as jb

STRUCTURES = ["full", "shared", "diagonal"]

# One feature, two classes, log-odds 2x - 2.
LINE_X = np.array([[-1.0], [1.0], [1.0], [3.0]])
LINE_Y = np.array([0, 0, 1, 1])
LINE_POSTERIOR_AT_2 = softmax([0.0, 2.0])


class Problem(NamedTuple):
    structure: str
    means: np.ndarray
    covariances: np.ndarray
    priors: np.ndarray

    def model(self):
        if self.structure != "diagonal":
            shared = self.structure == "shared"
            return jb.from_gaussians(
                self.means, self.covariances[0] if shared else self.covariances, self.priors
            )
        model = jb.from_gaussians(self.means, self.covariances, self.priors)
        full = model.likelihood
        scales = full.whitener.diagonal(axis1=1, axis2=2)
        diagonal = jb.GaussianLikelihood(full.origin, full.offset, scales, full.present, "diagonal")
        return jb.BayesClassifier(diagonal, model.log_prior)

    def sample(self, n, seed=1, dtype=np.float32):
        rng = np.random.default_rng(seed)
        y = rng.permutation(n) % len(self.means)
        x = rng.normal(size=(n, self.means.shape[1]))
        for k, factor in enumerate(np.linalg.cholesky(self.covariances)):
            x[y == k] = x[y == k] @ factor.T + self.means[k]
        return x.astype(dtype), y

    def joint(self, x):
        x = np.asarray(x, np.float64)
        classes = zip(self.means, self.covariances, strict=True)
        columns = [multivariate_normal(m, c).logpdf(x).reshape(len(x)) for m, c in classes]
        return np.stack(columns, axis=1) + np.log(self.priors)

    def proba(self, x):
        return softmax(self.joint(x), axis=1)


def problem(structure, d, num_classes, seed=0):
    """Overlapping classes, so that posteriors are not all 0 or 1."""
    rng = np.random.default_rng(seed)
    roots = np.eye(d) + 0.3 * rng.normal(size=(num_classes, d, d)) / np.sqrt(d)
    covariances = roots @ roots.mT
    if structure == "shared":
        covariances[:] = covariances[0]
    if structure == "diagonal":
        covariances *= np.eye(d)
    means = 2 * rng.normal(size=(num_classes, d)) / np.sqrt(d)
    return Problem(structure, means, covariances, rng.dirichlet(np.full(num_classes, 5.0)))


def assert_labels(labels, scores, margin=2e-3):
    """Each label's score is the best, to within float32 rounding."""
    labels = np.asarray(labels)
    assert labels.shape == scores.shape[:1]
    assert labels.min() >= 0
    assert np.all(scores[np.arange(len(scores)), labels] >= scores.max(axis=1) - margin)
