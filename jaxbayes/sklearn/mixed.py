"""Naive Bayes for a table of mixed types."""

from dataclasses import replace
from typing import Any, get_args

import jax
import narwhals as nw
import numpy as np
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from jaxbayes.families.base import Family, Missing, Statistics
from jaxbayes.families.bernoulli import Bernoulli
from jaxbayes.families.categorical import Categorical
from jaxbayes.families.gaussian import Gaussian
from jaxbayes.families.mixed import Mixed
from jaxbayes.families.multinomial import Multinomial
from jaxbayes.families.poisson import Poisson
from jaxbayes.sklearn import columns
from jaxbayes.sklearn.columns import Column, Kind
from jaxbayes.sklearn.counts import DiscreteNB
from jaxbayes.sklearn.state import fitted
from jaxbayes.training_data import TrainingData


def _is_numeric(X: Any) -> bool:
    return isinstance(X, np.ndarray | jax.Array) and X.dtype.kind in "fiub"


class MixedNB(DiscreteNB):
    """Naive Bayes with a family for each column, chosen from its type.

    Numbers are Gaussian, booleans Bernoulli, and strings and categoricals categorical. A category
    that was not seen in fitting says nothing. For the other parameters, see `MultinomialNB`.

    Args:
        families: overrides, from a column's name or position to "gaussian", "categorical",
            "bernoulli", "poisson" or "multinomial". Multinomial columns form one block.

    Attributes:
        families_: each column's family.
        categories_: from each categorical column's position to its values. `model_` takes their
            indices.
    """

    families_: list[Kind]
    categories_: dict[int, np.ndarray]

    def __init__(
        self,
        families: dict[Any, Kind] | None = None,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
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
        self.families = families

    def _columns(self, X: Any, reset: bool) -> list[Column]:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame) and all(frame.shape):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return columns.of_frame(frame)
        table = np.array(X, object) if isinstance(X, list | tuple) else X  # keeps cells' types
        table = check_array(table, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, table, reset=reset, skip_check_array=True)
        masks = np.broadcast_to(np.ma.getmask(X), table.shape).T
        return [columns.of_values(j, v, masks[j]) for j, v in enumerate(np.asarray(table).T)]

    def _training_rows(self, X: Any, weights: np.ndarray | None) -> Any:
        if _is_numeric(X):
            x = super()._rows(X, reset=not hasattr(self, "_state"))
            self._learn_families(list(columns.of_array(x[:1], range(x.shape[1])).values()))
            coded = columns.of_array(x, self.categories_)
            self._learn_categories(coded, weights)
            return self._encoded_array(x, coded)
        table = self._columns(X, reset=not hasattr(self, "_state"))
        self._learn_families(table)
        self._learn_categories({j: table[j] for j in self.categories_}, weights)
        return self._encoded(table)

    def _learn_families(self, table: list[Column]) -> None:
        kinds = self._kinds(table)
        if not hasattr(self, "_state"):
            self.families_ = kinds
            self.categories_ = {j: np.empty(0) for j, k in enumerate(kinds) if k == "categorical"}
        for column, kind, before in zip(table, kinds, self.families_, strict=True):
            if kind == "bernoulli" and before == "gaussian":
                raise ValueError(
                    f"Column {column.name!r} holds booleans, but was taken for numbers in the "
                    "first batch; name its family in families="
                )

    def _learn_categories(self, coded: dict[int, Column], weights: np.ndarray | None) -> None:
        earlier, self.categories_ = self.categories_, {}
        self._recoding: list[np.ndarray] = []
        for j, column in coded.items():
            is_weighted = weights is not None and weights.shape == column.values.shape
            counts = np.asarray(weights) > 0 if is_weighted else True
            self.categories_[j] = column.categories(earlier[j], counts)
            new_codes = columns.of_values(j, earlier[j]).codes(self.categories_[j])
            self._recoding.append(new_codes.astype(int))

    def _kinds(self, table: list[Column]) -> list[Kind]:
        kinds = [column.kind for column in table]
        positions = dict(enumerate(range(len(table)))) | {c.name: j for j, c in enumerate(table)}
        for key, kind in (self.families or {}).items():
            if key not in positions:
                raise ValueError(f"families names {key!r}, which is not a column of X")
            if kind not in get_args(Kind):
                raise ValueError(f"families[{key!r}] is {kind!r}; use one of {get_args(Kind)}")
            kinds[positions[key]] = kind
        return kinds

    def _rows(self, X: Any, reset: bool = False) -> Any:
        if not _is_numeric(X):
            return self._encoded(self._columns(X, reset))
        x = super()._rows(X)
        return self._encoded_array(x, columns.of_array(x, self.categories_))

    def _encoded(self, table: list[Column]) -> np.ndarray:
        rows = np.empty((len(table[0].values), len(table)), order="F")
        for j, column in enumerate(table):
            if j in self.categories_:
                rows[:, j] = self._codes(j, column)
            else:
                column.write_numbers(rows[:, j])
        return rows

    def _encoded_array(self, x: Any, coded: dict[int, Column]) -> Any:
        """`x` itself if its categories are their own codes, as they usually are."""
        rows = x
        for j, column in coded.items():
            if not np.array_equal(codes := self._codes(j, column), column.values):
                if rows is x:
                    rows = np.array(x, np.float32 if x.dtype == np.float32 else float, order="F")
                rows[:, j] = codes
        return rows

    def _codes(self, j: int, column: Column) -> np.ndarray:
        if self.missing == "error" and column.is_missing.any():
            raise ValueError(
                f"Input X contains NaN. Column {column.name!r} has no value in row "
                f"{column.is_missing.argmax()}; missing='marginalize' leaves such cells out."
            )
        return column.codes(self.categories_[j])

    def _family(self, data: TrainingData) -> Mixed:
        alphas = np.broadcast_to(self._alpha(), self.n_features_in_)

        def block(kind: Kind) -> tuple[np.ndarray, Family]:
            indices = np.flatnonzero(np.array(self.families_) == kind)
            if kind == "gaussian":
                return indices, Gaussian("diagonal", missing=self.missing)
            if kind == "categorical":
                sizes = [max(len(values), 1) for values in self.categories_.values()]
                return indices, Categorical(sizes, alphas[indices], self.missing)
            counted = {"bernoulli": Bernoulli, "poisson": Poisson, "multinomial": Multinomial}
            return indices, counted[kind](alphas[indices], missing=self.missing)

        return Mixed(block(kind) for kind in dict.fromkeys(self.families_))

    def _earlier_statistics(self, family: Mixed) -> Statistics:
        earlier = self._state.statistics
        codes = [new if len(new) else np.zeros(1, int) for new in self._recoding]
        parts = (
            part.recoded(codes, block.num_categories) if isinstance(block, Categorical) else part
            for block, part in zip(family.families, earlier.parts, strict=True)
        )
        return replace(earlier, parts=tuple(parts))

    @fitted
    def class_prior_(self) -> np.ndarray:
        return self._class_priors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = tags.input_tags.positive_only = False
        return tags
