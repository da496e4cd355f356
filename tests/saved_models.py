"""A small model of each kind. `python -m tests.saved_models` writes the fixtures that are missing.

A fixture stands for the files that users hold, so it is never rewritten.
"""

from functools import cache
from pathlib import Path

import jax
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import jaxbayes as jb
from jaxbayes.sklearn import from_sklearn

FIXTURES = Path(__file__).parent / "version_1"
X = np.array([[0, 1], [1, 0], [2, 1], [0, 0], [2, 1], [1, 1], [2, 0], [2, 1]], np.float32)
Y = np.array([0, 0, 0, 0, 1, 1, 1, 1])


def _fitted(family):
    return lambda: jb.batch_fit(family, X, Y, 2)


def _mixture():
    covariances = np.multiply.outer([[1, 2], [3, 4]], [[1, 0.5], [0.5, 1]])
    return jb.from_mixtures(X[:4].reshape(2, 2, 2), covariances, [[1, 3], [0, 1]], [1, 2])


def _float64_with_loss():
    with jax.enable_x64(True):
        model = jb.from_gaussians([[0.1, 0.2], [1.3, 0.7]], [[1, 0.3], [0.3, 2]], [1, 2])
        return jax.device_get(model.with_loss([[0, 1, 0.1], [2, 0, 0.1]]))


_BUILDERS = {
    "gaussian_full": _fitted(jb.Gaussian("full")),
    "gaussian_shared": _fitted(jb.Gaussian("shared")),
    "gaussian_diagonal": _fitted(jb.Gaussian("diagonal")),
    "incomplete_gaussian": _fitted(jb.Gaussian("diagonal", missing="marginalize")),
    "mixture": _mixture,
    "multinomial": _fitted(jb.Multinomial()),
    "complement": _fitted(jb.Complement()),
    "bernoulli": _fitted(jb.Bernoulli(threshold=0.5)),
    "poisson": _fitted(jb.Poisson(missing="marginalize")),
    "categorical": _fitted(jb.Categorical([3, 2], missing="marginalize")),
    "mixed": _fitted(jb.Mixed([([1], jb.Bernoulli()), ([0], jb.Gaussian("diagonal"))])),
    "affine": lambda: from_sklearn(LinearDiscriminantAnalysis().fit(X, Y)),
    "float64_with_loss": _float64_with_loss,
}
NAMES = list(_BUILDERS)


@cache
def build(name):
    return _BUILDERS[name]()


if __name__ == "__main__":
    for name in NAMES:
        if not (path := FIXTURES / f"{name}.npz").exists():
            jb.save(path, build(name))
