"""Checking constructor parameters, with the exception types and phrases of scikit-learn's."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from jaxbayes.costs import as_loss
from jaxbayes.inputs import as_parameter
from jaxbayes.priors import as_log_prior


class InvalidParameterError(ValueError, TypeError):
    pass


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    description: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.description} or {other.description}",
        )


def one_of(*options: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in options, f"a str among {options}")


NONE = Rule(lambda v: v is None, "None")
BOOLEAN = Rule(lambda v: isinstance(v, bool | np.bool_), "an instance of 'bool'")
NOT_NEGATIVE = Rule(lambda v: isinstance(v, Real) and 0 <= float(v) < np.inf, "a float in [0, inf)")
FRACTION = Rule(lambda v: isinstance(v, Real) and 0 <= float(v) <= 1, "a float in [0, 1]")
COUNT = Rule(lambda v: isinstance(v, Integral) and int(v) >= 1, "an int in [1, inf)")
ARRAY = Rule(lambda v: hasattr(v, "__len__") and not isinstance(v, str | dict), "an array-like")

# A name means the same in every estimator that has it.
RULES = {
    "alpha": NOT_NEGATIVE | ARRAY,
    "binarize": NONE | NOT_NEGATIVE,
    "class_prior": ARRAY | NONE,
    "covariance_estimator": Rule(lambda v: hasattr(v, "fit"), "an object with 'fit'") | NONE,
    "covariances": ARRAY | NONE,
    "families": Rule(lambda v: isinstance(v, dict), "a dict") | NONE,
    "fit_prior": BOOLEAN,
    "force_alpha": BOOLEAN,
    "loss": ARRAY | NONE,
    "means": ARRAY | NONE,
    "min_categories": NONE | ARRAY | COUNT,
    "missing": one_of("error", "marginalize"),
    "n_components": COUNT | NONE,
    "norm": BOOLEAN,
    "pooling": FRACTION,
    "priors": ARRAY | NONE,
    "reg_param": FRACTION,
    "shrinkage": one_of("auto") | FRACTION | NONE,
    "solver": one_of("svd", "lsqr", "eigen"),
    "store_covariance": BOOLEAN,
    "tol": NOT_NEGATIVE,
    "var_smoothing": NOT_NEGATIVE | NONE,
}


def check_parameters(estimator: Any) -> None:
    for name, value in vars(estimator).items():
        if name in RULES and not RULES[name].accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{RULES[name].description}. Got {value!r} instead."
            )


def as_priors(priors: Any, num_classes: int, name: str = "Priors") -> Any:
    """Checked priors. `name` is how the scikit-learn original's message about them starts."""
    if priors is None:
        return None
    values = as_parameter(priors, "priors")
    try:
        as_log_prior(values, num_classes)
    except ValueError as error:
        if values.shape != (num_classes,):
            raise ValueError(f"Number of priors must match number of classes: {error}") from None
        raise ValueError(name + str(error).removeprefix("priors")) from None
    return values


def as_square_loss(loss: Any, num_classes: int) -> Any:
    """An estimator predicts only classes, so it has no further actions."""
    if loss is None:
        return None
    costs = as_loss(loss, num_classes, np.dtype(np.float64))
    if costs.shape[1] != num_classes:
        raise ValueError(
            f"loss has shape {costs.shape}, but the classes need {(num_classes,) * 2}; "
            "for other actions, use model_.with_loss"
        )
    return costs
