"""Shapes that nobody tuned for."""

import math
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from benchmarks import costs
from benchmarks.models import MODELS, Model
from benchmarks.tasks import Shape

LEAST, MOST = Shape(1, 2, 2), Shape(10**7, 1024, 1000)
# For the input, and for the posteriors: 256 MiB of float32 each.
MAX_VALUES = 2**26
_MAX_PEER_SECONDS = 2


def _draw(rng: np.random.Generator, model: Model) -> Shape:
    """Log-uniform. Widths too dear to train on are drawn again, and rows are cut to the budgets."""
    while True:
        shape = Shape(
            *np.exp(rng.uniform(np.log(LEAST), np.log(MOST))).round().astype(int).tolist()
        )
        _, d, num_classes = shape
        trainable = min(
            MAX_VALUES / d,
            _MAX_PEER_SECONDS / costs.peer_fitting_seconds(model.form, d, num_classes),
        )
        if model.least_class_rows(shape) * num_classes <= trainable:
            scorable = _MAX_PEER_SECONDS / costs.peer_scoring_seconds(model.form, d, num_classes)
            rows = min(shape.rows, trainable, scorable, MAX_VALUES / num_classes)
            return shape._replace(rows=math.floor(rows))


def random_shapes(seed: int, draws: int) -> Iterator[tuple[str, Shape]]:
    """The models take turns. More draws only add to the end."""
    rng = np.random.default_rng(seed)
    for name in islice(cycle(MODELS), draws):
        yield name, _draw(rng, MODELS[name])
