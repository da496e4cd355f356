"""Scores as scalar code on columns, which XLA fuses into vector loops."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.kernels.forms import Form, ScalarForm
from jaxbayes.kernels.tuning import Tuning


def unrolled(form: ScalarForm, x: jax.Array) -> list[jax.Array]:
    """Each class's scores, with the code for all classes written out."""
    columns = jnp.unstack(x, axis=1)
    return [form.class_score(columns, k) for k in range(len(form.bias))]


def class_by_class(form: ScalarForm, x: jax.Array) -> jax.Array:
    """(rows, d) -> (K, rows), with the code for one class in a loop."""
    transposed = x.T
    classes = jnp.arange(len(form.bias), dtype=jnp.int32)
    return lax.map(lambda k: form.class_score(jnp.unstack(transposed), k), classes)


def scores_of_part(form: Form, x: jax.Array, tuning: Tuning) -> jax.Array:
    """For a form inside another, by scalar code where that is faster."""
    if isinstance(form, ScalarForm) and form.unrolls(tuning):
        return class_by_class(form, x)
    return form.scores(x, tuning)
