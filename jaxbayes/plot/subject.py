"""What is to be drawn, whether it came as a model or as an estimator, with its data."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.gaussian.incomplete import IncompleteGaussianLikelihood
from jaxbayes.inputs import as_array, eagerly


class Subject(NamedTuple):
    model: BayesClassifier
    classes: list[Any] | None  # an estimator's labels
    columns: list[Any] | None  # the names of its features
    categories: dict[int, np.ndarray]  # by column, the values that an estimator's codes stand for

    @classmethod
    def of(cls, model: Any) -> "Subject":
        if isinstance(model, BayesClassifier):
            return cls(_complete(model), None, None, {})
        if not hasattr(model, "fit"):
            name = type(model).__name__
            raise TypeError(f"model must be a BayesClassifier or a fitted estimator, not {name}")

        from jaxbayes.sklearn import from_sklearn  # here, as a model has no need of scikit-learn

        # An OptimalBayesClassifier need not have been fitted.
        classes = getattr(model, "classes_", None)
        columns = getattr(model, "feature_names_in_", None)
        with eagerly(x64=True):  # estimators hold float64 parameters
            classifier = from_sklearn(model)
        return cls(
            _complete(classifier),
            None if classes is None else np.asarray(classes).tolist(),
            None if columns is None else list(columns),
            getattr(model, "categories_", {}),
        )

    def _in_column_order(self, values: Any, name: str) -> Any:
        """A data frame's columns, or a mapping's values, in the order of the model's features."""
        is_frame = hasattr(values, "columns")
        if self.columns is None or not (is_frame or hasattr(values, "keys")):
            return values
        present = set(values.columns if is_frame else values.keys())
        if missing := [column for column in self.columns if column not in present]:
            raise ValueError(f"{name} lacks the columns {missing}")
        return values[self.columns] if is_frame else [values[column] for column in self.columns]

    def rows(self, x: Any) -> np.ndarray:
        rows = np.asarray(as_array(self._encoded(self._in_column_order(x, "x")), "x"), np.float64)
        if rows.ndim != 2 or self.model.num_features not in (None, rows.shape[1]):
            expected = self.model.num_features or "features"
            raise ValueError(f"x has shape {rows.shape}, but the model takes (rows, {expected})")
        return rows

    def point(self, at: Any) -> Any:
        return None if at is None else self._encoded(self._in_column_order(at, "at"))

    def _encoded(self, values: Any) -> Any:
        """Rows, or one row, with each category replaced by its code."""
        if not self.categories or np.shape(values)[-1:] != (self.model.num_features,):
            return values

        from jaxbayes.sklearn import columns

        table = np.array(values, object)
        for j, known in self.categories.items():
            codes = columns.of_values(j, table[..., j].ravel()).codes(known)
            table[..., j] = codes.reshape(table.shape[:-1])
        return table

    def indices(self, features: Any) -> Any:
        """`features` with any names replaced by column indices."""
        if np.ndim(features) != 1:
            return features
        columns = self.columns or []
        if unknown := [f for f in features if isinstance(f, str) and f not in columns]:
            raise ValueError(f"features names {unknown}, but the columns' names are {columns}")
        return [columns.index(f) if isinstance(f, str) else f for f in features]

    def class_indices(self, y: Any, names: list[str], num_rows: int) -> np.ndarray:
        """`y` holds an estimator's labels; for a model, indices or the classes' names."""
        labels = np.asarray(y)
        if labels.shape not in ((num_rows,), (num_rows, 1)):
            raise ValueError(f"y has shape {labels.shape}, but x has {num_rows} rows")
        count = self.model.num_classes
        index: dict[Any, int] = {name: k for k, name in enumerate(names[:count])}
        index |= {label: k for k, label in enumerate(self.classes or range(count))}
        try:
            return np.array([index[label] for label in labels.ravel().tolist()], int)
        except KeyError as error:
            known = self.classes or f"0 to {count - 1}, or the entries of class_names"
            raise ValueError(f"y holds {error}, but the classes are {known}") from None

    def action_names(self, class_names: Any) -> list[str]:
        """A name for each class, then for each further action."""
        num_classes = self.model.num_classes
        extra = range(num_classes, self.model.num_actions)
        further = ["reject"] if len(extra) == 1 else [f"action {a}" for a in extra]
        if class_names is None:
            class_names = self.classes or [f"class {k}" for k in range(num_classes)]
        names = [str(name) for name in class_names]
        if len(names) not in (num_classes, num_classes + len(extra)):
            raise ValueError(f"class_names has {len(names)} entries for {num_classes} classes")
        return names if len(names) > num_classes else names + further


def _complete(model: BayesClassifier) -> BayesClassifier:
    """No point of a picture has a missing cell, and plain Gaussians can be drawn in more ways."""
    if isinstance(model.likelihood, IncompleteGaussianLikelihood):
        return replace(model, likelihood=model.likelihood.complete)
    return model
