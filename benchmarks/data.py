"""Seeded float32 rows for given labels. Classes overlap at any width, so labels are a real test."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.random import Generator

# (rng, labels, features) -> rows
Draw = Callable[[Generator, np.ndarray, int], Any]

CATEGORIES = 5
WORDS_PER_ROW = 100
_FAR_DEVIATIONS = 1e4


def labels(rng: Generator, num_rows: int, num_classes: int, least_each: int = 0) -> np.ndarray:
    """Classes of unequal size, with `least_each` rows of every class if there is room."""
    y = (num_classes * rng.random(num_rows) ** 1.2).astype(int)
    balanced = min(num_rows, least_each * num_classes)
    y[:balanced] = rng.permutation(balanced) % num_classes
    return y


def _effects(rng: Generator, y: np.ndarray, d: int) -> np.ndarray:
    """A random vector of about unit length for each class."""
    return rng.standard_normal((y.max() + 1, d), np.float32) * d**-0.5


def gaussian(rng: Generator, y: np.ndarray, d: int, unlikeness: float = 0.3) -> np.ndarray:
    """Correlated features, whose covariances differ among the classes by `unlikeness`."""
    x = rng.standard_normal((len(y), d), np.float32)
    x *= np.exp(unlikeness * _effects(rng, y, d)).take(y, axis=0)
    x[:, 1:] += 0.3 * x[:, :-1]
    x += (2 * _effects(rng, y, d)).take(y, axis=0)
    return x


def embeddings(rng: Generator, y: np.ndarray, d: int) -> np.ndarray:
    return gaussian(rng, y, d, unlikeness=0)


def pixels(rng: Generator, y: np.ndarray, d: int) -> np.ndarray:
    """Reflectances, as whole numbers that fit uint16."""
    return np.rint(5000 + 300 * gaussian(rng, y, d)).clip(0)


def separated(rng: Generator, y: np.ndarray, d: int) -> np.ndarray:
    """The last class is so far from the rest that no one centre suits float32."""
    x = gaussian(rng, y, d)
    x[y == y.max()] += _FAR_DEVIATIONS * d**-0.5
    return x


def counts(rng: Generator, y: np.ndarray, d: int) -> np.ndarray:
    """Geometric counts, which are much faster to draw than Poisson ones."""
    x = rng.standard_exponential((len(y), d), np.float32)
    x *= (1.5 * np.exp(_effects(rng, y, d).clip(-1, 1))).take(y, axis=0)
    return np.floor(x, out=x)


def codes(rng: Generator, y: np.ndarray, d: int) -> np.ndarray:
    return np.minimum(counts(rng, y, d), CATEGORIES - 1)


def mixed_columns(d: int) -> dict[str, range]:
    """A third of the columns for each family, as far as they go."""
    first, second = -(-d // 3), -(-2 * d // 3)
    blocks = {
        "gaussian": range(first),
        "categorical": range(first, second),
        "bernoulli": range(second, d),
    }
    return {kind: columns for kind, columns in blocks.items() if columns}


def mixed(rng: Generator, y: np.ndarray, d: int) -> np.ndarray:
    draws: dict[str, Draw] = {
        "gaussian": gaussian,
        "categorical": codes,
        "bernoulli": lambda *arguments: np.sign(counts(*arguments)),
    }
    return np.hstack([draws[kind](rng, y, len(block)) for kind, block in mixed_columns(d).items()])


def text(rng: Generator, y: np.ndarray, d: int) -> Any:
    """Distinct words in each row, the common ones far more often, a little different by class."""
    n, words = len(y), min(WORDS_PER_ROW, d)
    growth = np.geomspace(1, d / words, words)
    steps = 1 + rng.random((n, words)) ** (1 + y[:, None] / (y.max() + 1)) * (growth - 1)
    columns = steps.astype(np.int32).cumsum(axis=1, dtype=np.int32) - 1
    entries = np.ones(n * words, np.float32), columns.ravel(), np.arange(n + 1) * words
    return scipy.sparse.csr_matrix(entries, (n, d))
