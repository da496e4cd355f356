"""Running a program on a mesh that is given by its axes."""

import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.kernels.forms import Choice, ScalarForm
from jaxbayes.kernels.program import Program, _fuses, evaluate
from jaxbayes.kernels.reductions import running_maximum


@partial(jax.jit, static_argnames="dtype")
def evaluate_mesh(program: Program, axes: Sequence[jax.Array], dtype: jnp.dtype) -> jax.Array:
    """`evaluate` at the points of `meshgrid(*axes)`, as `dtype`: (ny, nx[, nz], ...)."""
    form = program.form
    forms = form.forms if isinstance(form, Choice) else (form,)
    fused = [
        partial(_fused_labels, candidate, axes, dtype)
        for candidate in forms
        if isinstance(candidate, ScalarForm) and _fuses(candidate, program)
    ]
    if len(fused) == len(forms):
        return lax.switch(form.index if isinstance(form, Choice) else 0, fused)

    xs, ys, *zs = axes

    def line(y: jax.Array) -> jax.Array:
        points = jnp.stack(jnp.meshgrid(xs, y[None], *zs), axis=-1)[0]
        return evaluate(program, points).astype(dtype)

    points_per_line = max(math.prod(map(len, (xs, *zs))), 1)
    lines = max(program.tuning.max_tile_rows // points_per_line, 1)
    return jax.vmap(line)(ys) if len(ys) <= lines else lax.map(line, ys, batch_size=lines)


def _fused_labels(form: ScalarForm, axes: Sequence[jax.Array], dtype: jnp.dtype) -> jax.Array:
    """One loop that reads only the axes, and writes only the labels."""
    columns = jnp.meshgrid(*axes, sparse=True)
    scores = [form.class_score(columns, k) for k in range(len(form.bias))]
    return running_maximum(scores).astype(dtype)
