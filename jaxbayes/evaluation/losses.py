"""The expected loss of a rule, and the least error that any rule can have."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxbayes.classifier import BayesClassifier, require_model
from jaxbayes.evaluation import closed_form, monte_carlo
from jaxbayes.inputs import check_number, nan_unless
from jaxbayes.kernels import tuning

# Up to 2.5e9 rows. Past that, rounding in float32 would rival the standard error.
_MIN_TOLERANCE = 1e-5


class LossEstimate(NamedTuple):
    value: jax.Array
    standard_error: jax.Array  # 0 for a closed form


def bayes_error(model: BayesClassifier, key: jax.Array, *, tolerance: Any = 1e-4) -> LossEstimate:
    """The least error rate that any classifier can have on the model's own distribution.

    This is `expected_loss(model, model, key)` under 0-1 loss, whatever loss the model has.

    >>> import jax, jaxbayes as jb
    >>> model = jb.from_gaussians(means=[[-1.0], [1.0]], covariances=[[1.0]])
    >>> [round(float(number), 5) for number in jb.bayes_error(model, jax.random.key(0))]
    [0.15866, 0.0]
    """
    require_model(model)
    optimal = model.with_loss(None)
    return expected_loss(optimal, optimal, key, tolerance=tolerance)


def expected_loss(
    model: BayesClassifier, truth: BayesClassifier, key: jax.Array, *, tolerance: Any = 1e-4
) -> LossEstimate:
    """The mean loss of `model`'s decisions on data from `truth`, and its standard error.

    A linear rule between two classes has a closed form on Gaussians and their mixtures. Any other
    is judged by the mean of the true posterior risk of its actions, on rows drawn from `truth`.

    Args:
        model: the rule. A row that it cannot classify costs the largest loss.
        truth: a model that can `sample`. Its loss sets the costs; if it has none, `model`'s
            does; if neither has one, the result is the error rate.
        key: a JAX random key.
        tolerance: the standard error to reach, as a share of the range of the costs; from 1e-5
            to 1. The work grows as its inverse square.
    """
    for name, each in (("model", model), ("truth", truth)):
        require_model(each, name)
        each._check_parts()
    ok = check_number("tolerance", tolerance, _MIN_TOLERANCE, 1)
    if truth.loss is None:
        truth = replace(truth, loss=model.loss)
    _require_comparable(model, truth)

    if closed_form.applies(model, truth):
        value = closed_form.mean_loss(model, truth)
        estimate = LossEstimate(value, jnp.zeros_like(value))
    else:
        tolerance = nan_unless(ok, jnp.asarray(tolerance, truth._dtype))
        estimate = LossEstimate(
            *monte_carlo.mean_loss(model, truth, key, tolerance, tuning.current())
        )
    return nan_unless(ok & _is_sound(model) & _is_sound(truth), estimate)


def _require_comparable(model: BayesClassifier, truth: BayesClassifier) -> None:
    shapes = [(each.num_classes, each.num_features) for each in (model, truth)]
    widths = {width for _, width in shapes} - {None}
    if model.num_classes != truth.num_classes or len(widths) > 1:
        raise ValueError(f"(classes, features) is {shapes[0]} for model but {shapes[1]} for truth")
    if model.num_actions > truth.num_actions:
        raise ValueError(
            f"model has {model.num_actions} actions, but the loss of truth has shape "
            f"{(truth.num_classes, truth.num_actions)}"
        )


@jax.jit
def _is_sound(model: BayesClassifier) -> jax.Array:
    """False for a model that was built from bad values under tracing."""
    return ~jnp.stack([jnp.isnan(leaf).any() for leaf in jax.tree.leaves(model)]).any()
