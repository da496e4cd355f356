"""The plane that a picture shows, and how models and rows are brought into it. Needs x64 on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.gaussian import GaussianLikelihood
from jaxbayes.families.gaussian.discriminants import Discriminants
from jaxbayes.features import as_features
from jaxbayes.grid.precision import widened
from jaxbayes.grid.views import view_of
from jaxbayes.known import from_gaussians
from jaxbayes.plot import codes
from jaxbayes.plot.subject import Subject

# In deviations within classes: means that spread less than this along a direction do not differ.
_LEAST_SPREAD = 1e-6


class Axis(NamedTuple):
    label: str
    categories: list[str] | None = None  # for a categorical feature, a name for each code


class FeaturePlane(NamedTuple):
    """Two of the features: their marginal, or with `at`, a slice."""

    features: Any
    at: Any
    names: list[Any] | None
    categories: dict[int, list[str]]

    def view(self, model: BayesClassifier) -> BayesClassifier:
        view = view_of(widened(model), 2, self.features, self.at)
        coded = codes.category_counts(model.likelihood)
        return codes.in_bands(view, tuple(j in coded for j in self._columns(model.num_features)))

    def points(self, rows: np.ndarray) -> np.ndarray:
        if self.features is None and rows.shape[1] != 2:
            raise ValueError(f"x has {rows.shape[1]} columns; choose two with features=")
        return rows[:, self._columns(rows.shape[1])]

    def axes(self, num_features: int | None) -> list[Axis]:
        return [
            Axis(
                f"feature {j}" if self.names is None else str(self.names[j]), self.categories.get(j)
            )
            for j in self._columns(num_features)
        ]

    def _columns(self, num_features: int | None) -> tuple[int, ...]:
        known = num_features if self.at is None else len(self.at)
        return (0, 1) if self.features is None else as_features(self.features, known)


class DiscriminantPlane(NamedTuple):
    """Fisher's first two directions, in units of the deviation within classes."""

    centre: np.ndarray  # (d,)
    directions: np.ndarray  # (d, 2)

    @classmethod
    def of(cls, model: BayesClassifier) -> "DiscriminantPlane":
        """Two classes have one such direction; the second is where their spreads differ most."""
        means, covariances = _moments(model)
        priors = np.asarray(widened(model).priors)
        centre, within = priors @ means, np.tensordot(priors, covariances, 1)
        is_used = within.diagonal() > 0
        if is_used.sum() < 2:
            raise ValueError("the discriminant plane needs two features that are not constant")
        whitener = np.zeros((is_used.sum(), len(centre)))
        whitener[:, is_used] = np.linalg.inv(np.linalg.cholesky(within[is_used][:, is_used]))

        points = (means - centre) @ whitener.T
        directions, spreads = Discriminants(centre, whitener, points, priors).directions()
        telling, rest = np.split(directions, [int(np.sum(spreads > _LEAST_SPREAD))], axis=1)
        excess = rest.T @ covariances @ rest - np.eye(rest.shape[1])
        _, vectors = np.linalg.eigh(np.tensordot(priors, excess @ excess, 1))
        return cls(centre, np.hstack([telling, rest @ vectors[:, ::-1]])[:, :2])

    def view(self, model: BayesClassifier) -> BayesClassifier:
        """The exact model of the projected rows."""
        means, covariances = _moments(model)
        projected = self.directions.T @ covariances @ self.directions
        likelihood: Any = from_gaussians(self.points(means), projected).likelihood
        wide: Any = widened(model)
        return replace(wide, likelihood=replace(likelihood, present=wide.likelihood.present))

    def points(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.centre) @ self.directions

    def axes(self, num_features: int | None) -> list[Axis]:
        return [Axis("discriminant 1"), Axis("discriminant 2")]


def _moments(model: BayesClassifier) -> tuple[np.ndarray, np.ndarray]:
    likelihood = widened(model).likelihood
    if not isinstance(likelihood, GaussianLikelihood):
        name = type(likelihood).__name__
        raise TypeError(f"the discriminant plane needs Gaussian classes, not {name}")
    return np.asarray(likelihood.means), np.asarray(likelihood.covariances)


def plane_of(
    subject: Subject, features: Any, at: Any, feature_names: Any
) -> FeaturePlane | DiscriminantPlane:
    if not isinstance(features, str):
        names = subject.columns if feature_names is None else list(feature_names)
        if names is not None and subject.model.num_features not in (None, len(names)):
            count = subject.model.num_features
            raise ValueError(f"feature_names has {len(names)} entries for {count} features")
        indices = subject._replace(columns=names).indices(features)
        categories = {
            j: [str(value) for value in subject.categories.get(j, range(count))]
            for j, count in codes.category_counts(subject.model.likelihood).items()
        }
        return FeaturePlane(indices, subject.point(at), names, categories)
    if features != "discriminant":
        raise ValueError(f"features is {features!r}; pass two columns, or 'discriminant'")
    if at is not None:
        raise ValueError("the discriminant plane is a projection, so it takes no at")
    return DiscriminantPlane.of(subject.model)
