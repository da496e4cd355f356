"""Linear discriminants of Gaussians that share a covariance, in NumPy float64."""

from typing import NamedTuple

import numpy as np

from jaxbayes import origins
from jaxbayes.arrays import on_host
from jaxbayes.families.gaussian.likelihood import GaussianLikelihood


class Discriminants(NamedTuple):
    centre: np.ndarray  # (d,), the mean of the classes under the priors
    whitener: np.ndarray  # (d, d)
    points: np.ndarray  # (K, d), the means less the centre, whitened
    priors: np.ndarray  # (K,)

    @classmethod
    def of(cls, likelihood: GaussianLikelihood, priors: np.ndarray) -> "Discriminants":
        model = on_host(likelihood, np.float64)
        means = origins.difference(model.origin, model.origin[:, :1]) + model.offset
        centre, whitener = priors @ means, np.tril(model.whitener)
        return cls(
            model.origin[:, 0].sum(axis=0) + centre, whitener, (means - centre) @ whitener.T, priors
        )

    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """Columns (d, d) with unit variance within classes, and the deviation between classes.

        They are ordered by that deviation, and the largest whitened entry of each is positive.
        """
        weighted = np.sqrt(self.priors)[:, None] * self.points
        _, spreads, axes = np.linalg.svd(weighted, full_matrices=len(weighted) < weighted.shape[1])
        signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
        return self.whitener.T @ (signs * axes).T, spreads

    def linear_scores(self, about: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights (K, d) and intercepts of `x - about`, which give the log-likelihood.

        They leave out the squared distance from `about`, which is the same for all classes.
        """
        points = self.points + self.whitener @ (self.centre - about)
        return points @ self.whitener, -0.5 * np.sum(points**2, axis=1)
