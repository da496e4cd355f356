"""Linear scores of host rows in NumPy, where a compiled call would be mostly overhead.

BLAS reads the rows where they are, in any order or alignment. The forms and reductions are the
kernels' own, given NumPy arrays.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbayes.kernels import tuning
from jaxbayes.kernels.contrast import Contrast, contrasted
from jaxbayes.kernels.counts import Counts
from jaxbayes.kernels.forms import Choice, Form
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.program import Program
from jaxbayes.kernels.reductions import reduce_scores
from jaxbayes.kernels.uncentred import uncentred_if_accurate

# In nanoseconds: what a compiled call costs before it does any work, and then what NumPy costs
# beyond the kernel, for each class of a row and for each value that it must pass over.
_CALL = 400_000
_LABEL, _POSTERIOR, _PASS = 1.5, 3.0, 0.3
# What a matrix-vector product saves on each value, by reading it in place.
_SAVED = 0.1
# Past a cache, threads that each reduce their own chunk are faster.
_MAX_BYTES = 2**25


def chosen_on_host(form: Form | Choice) -> Any:
    """The form that a concrete model takes, with NumPy leaves."""
    chosen = form.forms[int(form.index)] if isinstance(form, Choice) else form
    return jax.tree.map(np.asarray, chosen)


def _has_twins(rows: Any) -> bool:
    return len({row.tobytes() for row in rows}) < len(rows)


class Uncompiled(NamedTuple):
    program: Program  # with one form, and NumPy leaves
    max_rows: int

    @classmethod
    def of(cls, program: Program, rows_dtype: np.dtype) -> "Uncompiled | None":
        """None if the kernels are always as fast."""
        if not (
            program.tuning is tuning.CPU
            and program.output in ("label", "proba")
            and isinstance(program.fastest_form, Linear | Counts)
            and program.num_actions <= program.tuning.unrolled_classes
        ):
            return None
        form = chosen_on_host(program.form)
        if not isinstance(form, Linear | Counts):
            return None
        weights = form.weights if isinstance(form, Linear) else form.terms.weights
        (num_classes, num_features), loss = weights.shape, jax.tree.map(np.asarray, program.loss)
        # BLAS may round equal rows of a matrix differently, which would break their ties.
        if _has_twins(weights[form.bias > -np.inf]):
            return None

        passes = int(rows_dtype != form.bias.dtype)
        if isinstance(form, Counts):
            passes += 3 if form.reading.is_elaborate() else 1
        # Contrasted first, so that the centre cancels within the difference and a tie stays one.
        form = contrasted(form)
        products = form.half_difference if isinstance(form, Contrast) else form
        if isinstance(products, Linear):
            products = chosen_on_host(uncentred_if_accurate(products))
            passes += isinstance(products, Linear)  # it must still centre the rows
        form = replace(form, half_difference=products) if isinstance(form, Contrast) else products

        per_class = _LABEL if program.is_argmax else _POSTERIOR
        per_row = per_class * num_classes + _PASS * passes * num_features
        if num_classes <= program.tuning.vector_products:
            per_row = max(per_row - _SAVED * num_features, 1)
        max_rows = min(_CALL / per_row, _MAX_BYTES / (num_features * rows_dtype.itemsize))
        return cls(Program(form, loss, program.output, program.tuning), int(max_rows))

    def run(self, x: Any) -> Any:
        """(n, d) -> (n, ...)"""
        program = self.program
        with np.errstate(all="ignore"):  # such rows get -1
            scores = program.fastest_form.scores(x, program.tuning)
            return reduce_scores(program.output, scores, program.loss, program.tuning)
