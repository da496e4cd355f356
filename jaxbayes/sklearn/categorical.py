"""Naive Bayes for features that are integer codes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import Tags

from jaxbayes.arrays import namespace
from jaxbayes.families.base import Missing, Statistics
from jaxbayes.families.categorical import MAX_CATEGORIES, Categorical, by_feature
from jaxbayes.priors import plain
from jaxbayes.sklearn.counts import DiscreteNB
from jaxbayes.sklearn.state import fitted
from jaxbayes.training_data import TrainingData


def _blocks(x: Any) -> Iterator[slice]:
    """Rows whose temporaries are small, on the host; a device takes them all at once."""
    step = max(2**16 // x.shape[1] if isinstance(x, np.ndarray) else len(x), 1)
    return (slice(start, start + step) for start in range(0, len(x), step))


def _has_fractions(values: Any) -> bool:
    return bool(((values < values.round()) | (values > values.round())).any())


class CategoricalNB(DiscreteNB):
    """Naive Bayes for codes 0, 1, 2 and so on. A code larger than any seen says nothing.

    `min_categories` is the least number of categories, once or for each feature. For the other
    parameters, see `MultinomialNB`.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        missing: Missing = "error",
        loss: Any = None,
    ):
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            missing=missing,
            loss=loss,
        )
        self.min_categories = min_categories

    def _rows(self, X: Any, reset: bool = False) -> Any:
        x = super()._rows(X, reset)
        # scikit-learn drops fractions. Only then are the rows copied.
        is_whole = x.dtype.kind != "f" or not any(_has_fractions(x[rows]) for rows in _blocks(x))
        return x if is_whole else namespace(x).trunc(x)

    def _family(self, data: TrainingData) -> Categorical:
        x, _, weights = data
        xp, largest = namespace(x), np.zeros(x.shape[1])
        for rows in _blocks(x):
            counts = xp.isfinite(x[rows]) & (True if weights is None else weights[rows, None] > 0)
            largest = np.maximum(
                largest, np.asarray(xp.max(x[rows], 0, initial=0, where=counts), float)
            )
        if largest.max() >= MAX_CATEGORIES:
            raise ValueError(
                f"Column {largest.argmax()} of X has code {largest.max():.0f}, but codes must be "
                f"below {MAX_CATEGORIES}. MixedNB takes categories of any value."
            )
        sizes = np.maximum(largest.astype(int) + 1, self._least_sizes())
        if hasattr(self, "_state"):
            sizes = np.maximum(sizes, self._state.statistics.sizes)
        return Categorical(sizes, self._alpha(), self.missing)

    def _least_sizes(self) -> np.ndarray:
        least = np.array(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu":
            raise ValueError(
                f"'min_categories' should have integral type. Got {least.dtype} instead."
            )
        if least.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"'min_categories' should have shape ({self.n_features_in_},) when an array-like "
                f"is provided. Got {least.shape} instead."
            )
        return least.astype(int)

    def _earlier_statistics(self, family: Categorical) -> Statistics:
        earlier = self._state.statistics
        return earlier.recoded([np.arange(size) for size in earlier.sizes], family.num_categories)

    @fitted
    def n_categories_(self) -> np.ndarray:
        return np.array(self._state.statistics.sizes)

    @fitted
    def category_count_(self) -> list[np.ndarray]:
        return by_feature(self._state.statistics.counts.copy(), self.n_categories_)

    @fitted
    def feature_log_prob_(self) -> list[np.ndarray]:
        return by_feature(plain(self._host_model.likelihood.logits), self.n_categories_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags
