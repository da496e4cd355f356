"""Each model's data, its forms in jaxbayes, and its peer."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn import discriminant_analysis, naive_bayes

import jaxbayes as jb
import jaxbayes.sklearn as ours
from benchmarks import data, peers
from benchmarks.tasks import SKLEARN, Shape

# How a class's score is computed, which decides what it costs.
Form = Literal["linear", "shared", "table", "diagonal", "full", "mixture"]

# ONNX Runtime is left out where it would hold more values at once, or unroll a longer loop.
_MAX_ONNX_VALUES = 4e8
_MAX_ONNX_UNROLLING = 128


def _converts_linear(shape: Shape) -> bool:
    return shape.rows * shape.classes <= _MAX_ONNX_VALUES


def _converts_diagonal(shape: Shape) -> bool:
    return math.prod(shape) <= _MAX_ONNX_VALUES


def _converts_full(shape: Shape) -> bool:
    return _converts_diagonal(shape) and shape.classes <= _MAX_ONNX_UNROLLING


def _converts_table(shape: Shape) -> bool:
    return _converts_diagonal(shape) and shape.features <= _MAX_ONNX_UNROLLING


class Model(NamedTuple):
    """It has a `family` to fit, or else is `known`: built from its peer's parameters."""

    form: Form
    draw: data.Draw
    peer: Callable[[], Any]
    # From the number of features.
    family: Callable[[int], jb.Family] | None = None
    # From the fitted peer and a dtype.
    known: Callable[[Any, str], jb.BayesClassifier] | None = None
    estimator: Callable[..., Any] | None = None
    # From the problem's number of features, and a function that fits the float64 peer.
    estimator_options: Callable[[int, Callable[[], Any]], dict[str, Any]] = lambda *_: {}
    suits_onnx: Callable[[Shape], bool] = lambda _: False
    peer_name: str = SKLEARN

    def least_class_rows(self, shape: Shape) -> int:
        """Enough of each class for well-conditioned covariances."""
        d = shape.features
        needs = {"shared": -(-4 * d // shape.classes), "full": 4 * d, "mixture": 8 * d}
        return max(needs.get(self.form, 0), 24)


def _mixed_family(d: int) -> jb.Family:
    families = {
        "gaussian": jb.Gaussian("diagonal"),
        "categorical": jb.Categorical(data.CATEGORIES),
        "bernoulli": jb.Bernoulli(),
    }
    return jb.Mixed((columns, families[kind]) for kind, columns in data.mixed_columns(d).items())


def _mixed_options(d: int, _: Any) -> dict[str, Any]:
    return {"families": {j: kind for kind, block in data.mixed_columns(d).items() for j in block}}


def _gaussians(peer: Any, dtype: str = "float64") -> dict[str, np.ndarray]:
    known = {"means": peer.means_, "covariances": peer.covariance_, "priors": peer.priors_}
    return {name: np.asarray(values, dtype) for name, values in known.items()}


def _mixtures(peer: peers.Mixtures, dtype: str) -> jb.BayesClassifier:
    parameters = [(m.means_, m.covariances_, m.weights_) for m in peer.mixtures]
    return jb.from_mixtures(*(np.array(values, dtype) for values in zip(*parameters, strict=True)))


def _counting(peer: Callable[[], Any], family: jb.Family, estimator: Callable[..., Any]) -> Model:
    return Model(
        "linear",
        data.counts,
        peer,
        family=lambda _: family,
        estimator=estimator,
        suits_onnx=_converts_linear,
    )


MODELS = {
    "QDA": Model(
        "full",
        data.gaussian,
        discriminant_analysis.QuadraticDiscriminantAnalysis,
        family=lambda _: jb.Gaussian("full"),
        estimator=ours.QuadraticDiscriminantAnalysis,
        suits_onnx=_converts_full,
    ),
    "LDA": Model(
        "shared",
        data.gaussian,
        # The default tolerance drops what parts near classes when another is far away.
        partial(discriminant_analysis.LinearDiscriminantAnalysis, tol=1e-10),
        family=lambda _: jb.Gaussian("shared"),
        estimator=ours.LinearDiscriminantAnalysis,
        suits_onnx=_converts_linear,
    ),
    "GaussianNB": Model(
        "diagonal",
        data.gaussian,
        peers.GaussianNB,
        family=lambda _: jb.Gaussian("diagonal"),
        estimator=ours.GaussianNB,
        suits_onnx=_converts_diagonal,
    ),
    "MultinomialNB": _counting(naive_bayes.MultinomialNB, jb.Multinomial(), ours.MultinomialNB),
    "ComplementNB": _counting(naive_bayes.ComplementNB, jb.Complement(), ours.ComplementNB),
    "BernoulliNB": _counting(naive_bayes.BernoulliNB, jb.Bernoulli(threshold=0), ours.BernoulliNB),
    "CategoricalNB": Model(
        "table",
        data.codes,
        peers.CategoricalNB,
        family=lambda _: jb.Categorical(data.CATEGORIES),
        estimator=partial(ours.CategoricalNB, min_categories=data.CATEGORIES),
        suits_onnx=_converts_table,
    ),
    "PoissonNB": Model(
        "linear",
        data.counts,
        peers.PoissonNB,
        family=lambda _: jb.Poisson(),
        estimator=ours.PoissonNB,
        peer_name="NumPy",
    ),
    "MixedNB": Model(
        "table",
        data.mixed,
        peers.MixedNB,
        family=_mixed_family,
        estimator=ours.MixedNB,
        estimator_options=_mixed_options,
    ),
    "Optimal": Model(
        "full",
        data.gaussian,
        partial(discriminant_analysis.QuadraticDiscriminantAnalysis, store_covariance=True),
        known=lambda peer, dtype: jb.from_gaussians(**_gaussians(peer, dtype)),
        estimator=ours.OptimalBayesClassifier,
        estimator_options=lambda _, reference: _gaussians(reference()),
        suits_onnx=_converts_full,
    ),
    "Mixtures": Model("mixture", data.gaussian, peers.Mixtures, known=_mixtures),
}
