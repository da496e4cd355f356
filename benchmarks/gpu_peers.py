"""What GPU users would run instead: plain XLA, and if PyTorch is installed, it and scikit-learn."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sklearn
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from benchmarks.meters import Run

PLAIN_XLA, COMPILED_TORCH = "plain XLA", "PyTorch compiled"

# The estimators that take tensors.
_ESTIMATORS = {"shared": LinearDiscriminantAnalysis, "diagonal": GaussianNB}
# Rows are split beforehand so that no product holds more values than this.
_MAX_PRODUCT_VALUES = 3e9


def _full(x: Any, factors: Any, shifts: Any, bias: Any) -> Any:
    z = (x @ factors.T).reshape(len(x), *shifts.shape) - shifts
    return (bias - 0.5 * (z * z).sum(2)).argmax(1)


def _linear(x: Any, weights: Any, bias: Any) -> Any:
    return (x @ weights.T + bias).argmax(1)


def _diagonal(x: Any, linear: Any, quadratic: Any, bias: Any) -> Any:
    return (x @ linear.T + (x * x) @ quadratic.T + bias).argmax(1)


def _as_products(model: Any) -> tuple[Callable[..., Any], list[jax.Array]]:
    """The usual matrix formulation, for JAX arrays or tensors, and its parameters."""
    means = np.asarray(model.likelihood.means, float)
    factors = np.linalg.inv(np.linalg.cholesky(np.asarray(model.likelihood.covariances, float)))
    scales, shifts = factors.diagonal(axis1=1, axis2=2), np.einsum("kij,kj->ki", factors, means)
    bias = np.log(model.priors) + np.log(scales).sum(axis=1)
    expanded_bias = bias - 0.5 * (shifts**2).sum(axis=1)
    formulations: dict[str, tuple[Any, ...]] = {
        "full": (_full, np.concatenate(factors), shifts, bias),
        "shared": (_linear, shifts @ factors[0], expanded_bias),
        "diagonal": (_diagonal, shifts * scales, -0.5 * scales**2, expanded_bias),
    }
    labels, *parameters = formulations[model.likelihood.structure]
    return labels, [jnp.asarray(p, jnp.float32) for p in parameters]


def predictors(model: Any, x: jax.Array, training: tuple[jax.Array, jax.Array]) -> dict[str, Run]:
    """Each returns the labels of `x`, as a list of consecutive parts."""
    labels, parameters = _as_products(model)
    parts = jnp.array_split(x, int(np.ceil(len(x) * len(parameters[0]) / _MAX_PRODUCT_VALUES)))
    jitted = jax.jit(labels)

    def plain_xla() -> list[jax.Array]:
        with jax.default_matmul_precision("highest"):
            return [jitted(part, *parameters) for part in parts]

    peers: dict[str, Run] = {PLAIN_XLA: plain_xla}
    if not find_spec("torch"):
        return peers
    torch = import_module("torch")
    tensors, weights = _tensors(*parts), _tensors(*parameters)

    def on_parts(function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [function(part, *arguments) for part in tensors]

    torch.compiler.reset()  # or it stops compiling after a few shapes
    compiled = torch.compile(labels, dynamic=False)
    peers["PyTorch"] = _finished(partial(on_parts, labels, *weights))
    peers[COMPILED_TORCH] = _finished(partial(on_parts, compiled, *weights))
    for name, fit in fitters(model.likelihood.structure, *training).items():
        peers[name] = _finished(partial(on_parts, partial(_predict, cache(fit))))
    return peers


def fitters(structure: str, x: jax.Array, y: jax.Array) -> dict[str, Run]:
    if structure not in _ESTIMATORS or not find_spec("torch"):
        return {}
    rows, labels = _tensors(x, y)
    return {"scikit-learn": _finished(lambda: _ESTIMATORS[structure]().fit(rows, labels.long()))}


def _predict(fitted: Run, x: Any) -> Any:
    return fitted().predict(x)


def _tensors(*arrays: jax.Array) -> list[Any]:
    return [import_module("torch").from_dlpack(array) for array in jax.block_until_ready(arrays)]


def _finished(run: Run) -> Run:
    """`run` with scikit-learn taking tensors, returning only once the GPU is done."""
    cuda = import_module("torch").cuda

    def run_and_wait() -> Any:
        with sklearn.config_context(array_api_dispatch=True):
            result = run()
        if cuda.is_available():
            cuda.synchronize()
        return result

    return run_and_wait
