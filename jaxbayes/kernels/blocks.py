"""Scores that add up over blocks of columns."""

from dataclasses import field
from functools import partial

import jax
import numpy as np
from jax import lax

from jaxbayes.kernels.forms import Choice, Form, total
from jaxbayes.kernels.scalar import scores_of_part
from jaxbayes.kernels.tuning import Tuning
from jaxbayes.trees import pytree


@pytree
class Blocks(Form):
    parts: tuple[Form | Choice, ...]
    bias: jax.Array
    columns: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    def scores(self, x: jax.Array, tuning: Tuning) -> jax.Array:
        def of_part(part: Form | Choice, columns: tuple[int, ...]) -> jax.Array:
            block = x[:, np.array(columns)]
            if isinstance(part, Form):
                return scores_of_part(part, block, tuning)
            branches = [partial(scores_of_part, form, block, tuning) for form in part.forms]
            return lax.switch(part.index, branches)

        return total(map(of_part, self.parts, self.columns)) + self.bias[:, None]

    def scratch_per_row(self, num_features: int) -> int:
        fastest = (part if isinstance(part, Form) else part.forms[0] for part in self.parts)
        return sum(f.scratch_per_row(len(c)) for f, c in zip(fastest, self.columns, strict=True))
