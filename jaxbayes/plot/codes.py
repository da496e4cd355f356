"""Categorical features, which have a decision only at whole numbers, on continuous axes."""

from dataclasses import field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.categorical import CategoricalLikelihood
from jaxbayes.families.mixed import MixedLikelihood
from jaxbayes.trees import pytree


def category_counts(likelihood: Any) -> dict[int, int]:
    """For each categorical column, how many codes it has."""
    if isinstance(likelihood, CategoricalLikelihood):
        return dict(enumerate(likelihood.sizes))
    if not isinstance(likelihood, MixedLikelihood):
        return {}
    blocks = zip(likelihood.parts, likelihood.columns, strict=True)
    return {columns[j]: n for part, columns in blocks for j, n in category_counts(part).items()}


@pytree
class _Rounded:
    likelihood: Any
    is_coded: tuple[bool, ...] = field(metadata={"static": True})

    def log_prob(self, x: jax.Array) -> jax.Array:
        is_coded = np.broadcast_to(self.is_coded, x.shape)
        return self.likelihood.log_prob(jnp.where(is_coded, jnp.floor(x + 0.5), x))


def in_bands(view: BayesClassifier, is_coded: tuple[bool, ...]) -> BayesClassifier:
    """The model in which each code's decision holds for half a unit to either side."""
    return replace(view, likelihood=_Rounded(view.likelihood, is_coded)) if any(is_coded) else view
