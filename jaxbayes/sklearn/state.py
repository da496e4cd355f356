"""What an estimator has learnt, and the attributes that are derived from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import jax
import numpy as np


@dataclass
class State:
    """What an estimator has learnt, in NumPy float64. Everything else is derived on demand."""

    family: Any
    statistics: Any
    priors: np.ndarray | None
    loss: Any
    parameters: dict[str, Any]  # as they were then, whatever has been set since
    derived: dict[str, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return State, (self.family, self.statistics, self.priors, self.loss, self.parameters)


def _make_read_only(value: Any) -> None:
    for array in jax.tree.leaves(value):
        if isinstance(array, np.ndarray):
            array.flags.writeable = False


def fitted(derive: Callable[[Any], Any]) -> Any:
    """A read-only attribute of a fitted estimator, worked out when it is first read."""
    name = derive.__name__

    @wraps(derive)
    def get(estimator: Any) -> Any:
        derived = estimator._fitted_state().derived
        if name not in derived:
            with np.errstate(divide="ignore"):  # log 0
                derived[name] = derive(estimator)
            if name.endswith("_"):  # public, and writing to it would change no prediction
                _make_read_only(derived[name])
        return derived[name]

    return property(get)
