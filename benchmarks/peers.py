"""What users would run where scikit-learn has no such model, and ONNX Runtime."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn import naive_bayes
from sklearn.mixture import GaussianMixture
from sklearn.utils.extmath import softmax

from benchmarks import data

# scikit-learn's default smoothing depends on the features' units, and ours does not.
GaussianNB = partial(naive_bayes.GaussianNB, var_smoothing=0)
CategoricalNB = partial(naive_bayes.CategoricalNB, min_categories=data.CATEGORIES)


class _FromScores:
    def scores(self, x: np.ndarray) -> np.ndarray:
        """Joint log-probabilities, up to a constant for each row."""
        raise NotImplementedError

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.scores(x).argmax(axis=1)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return softmax(self.scores(x), copy=False)


class PoissonNB(_FromScores):
    """One matrix product to fit, and one to score."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        sizes = np.bincount(y)
        members = scipy.sparse.csc_array((np.ones(len(y), x.dtype), y, np.arange(len(y) + 1)))
        rates = (members @ x + 1) / sizes[:, None]
        self.weights = np.log(rates).T.astype(x.dtype)
        self.bias = (np.log(sizes) - rates.sum(axis=1)).astype(x.dtype)
        return self

    def scores(self, x: np.ndarray) -> np.ndarray:
        scores = x @ self.weights
        scores += self.bias
        return scores


class MixedNB(_FromScores):
    """The sum of one scikit-learn model for each block. Only the first holds the prior."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        makers: dict[str, Callable[[], Any]] = {
            "gaussian": GaussianNB,
            "categorical": partial(CategoricalNB, fit_prior=False),
            "bernoulli": partial(naive_bayes.BernoulliNB, fit_prior=False, binarize=None),
        }
        self.blocks = []
        for kind, block in data.mixed_columns(x.shape[1]).items():
            columns = slice(block.start, block.stop)
            self.blocks.append((columns, makers[kind]().fit(x[:, columns], y)))
        return self

    def scores(self, x: np.ndarray) -> np.ndarray:
        parts = (part.predict_joint_log_proba(x[:, columns]) for columns, part in self.blocks)
        return reduce(np.add, parts)


class Mixtures(_FromScores):
    """A `GaussianMixture` for each class, with its parameters set, and equal priors."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        """Stands in for knowing them: the components are the class's low and high halves."""
        self.mixtures = [self._of_halves(x[y == k]) for k in range(y.max() + 1)]
        return self

    @staticmethod
    def _of_halves(rows: np.ndarray) -> GaussianMixture:
        halves = np.array_split(rows[rows[:, 0].argsort()], 2)
        mixture = GaussianMixture(2)
        mixture.weights_ = np.array([0.375, 0.625], rows.dtype)
        mixture.means_ = np.array([half.mean(axis=0) for half in halves])
        mixture.covariances_ = np.array([np.cov(half.T) for half in halves], rows.dtype)
        mixture.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(mixture.covariances_)).mT
        return mixture

    def scores(self, x: np.ndarray) -> np.ndarray:
        return np.stack([mixture.score_samples(x) for mixture in self.mixtures], axis=1)


def onnx_runtime(estimator: Any, method: str) -> Callable[[np.ndarray], np.ndarray]:
    """The estimator's `predict` or `predict_proba`, converted."""
    import onnxruntime  # optional: checking answers does not need it
    from skl2onnx import to_onnx

    example = np.zeros((1, estimator.n_features_in_), np.float32)
    graph = to_onnx(estimator, example, options={"zipmap": False})
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    wanted = [session.get_outputs()[["predict", "predict_proba"].index(method)].name]
    return lambda x: session.run(wanted, {"X": x.astype(np.float32, copy=False)})[0]
