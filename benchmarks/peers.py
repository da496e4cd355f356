"""What users would run instead."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
from jax.scipy import stats
from skl2onnx import to_onnx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

Predictor = Callable[[np.ndarray], Any]


def onnx_runtime(estimator: Any, example: np.ndarray) -> Predictor:
    graph = to_onnx(estimator, example[:1], options={"zipmap": False})
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    labels = [session.get_outputs()[0].name]
    return lambda x: session.run(labels, {"X": x})[0]


def plain_jax(estimator: Any) -> Predictor:
    """The textbook formulation, jitted, from NumPy to NumPy."""

    def joint(x: jax.Array) -> jax.Array:
        if isinstance(estimator, LinearDiscriminantAnalysis):
            scores = estimator.coef_ @ x.T + estimator.intercept_[:, None]
            return scores if len(scores) > 1 else jnp.concatenate([0 * scores, scores])
        if isinstance(estimator, GaussianNB):
            means, deviations = estimator.theta_[:, None], np.sqrt(estimator.var_)[:, None]
            per_feature = stats.norm.logpdf(x[None], means, deviations)
            return per_feature.sum(axis=2) + np.log(estimator.class_prior_)[:, None]
        per_class = jax.vmap(stats.multivariate_normal.logpdf, in_axes=(None, 0, 0))
        log_prob = per_class(x, estimator.means_, np.stack(estimator.covariance_))
        return log_prob + np.log(estimator.priors_)[:, None]

    labels = jax.jit(lambda x: joint(x).argmax(axis=0))
    return lambda x: np.asarray(labels(x))
