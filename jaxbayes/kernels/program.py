"""A score form joined to its reduction, in the formulation that suits the shape."""

import math
from dataclasses import field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from jaxbayes.kernels.forms import Choice, Form, ScalarForm, pytree
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.reductions import Output, label_dtype, reduce_scores, running_maximum
from jaxbayes.kernels.tiles import Rows, map_rows, map_rows_differentiably
from jaxbayes.kernels.tuning import Tuning

# Below this many multiply-adds a call is all overhead, and compile time is what counts.
_SMALL_WORK = 2**17
# Scalar code pays for its compile time only when there are rows enough to fill its vectors.
_MIN_UNROLLED_ROWS = 256


@pytree
class Program:
    form: Form | Choice
    loss: jax.Array | None
    output: Output = field(metadata={"static": True})
    tuning: Tuning = field(metadata={"static": True})


@jax.jit
def evaluate(program: Program, x: jax.Array) -> jax.Array:
    """Run `program` on rows (..., d)."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    if len(rows) == 0:
        one = jax.eval_shape(_evaluate_rows, program, jnp.zeros((1, x.shape[-1]), x.dtype))
        result = jnp.zeros((0, *one.shape[1:]), one.dtype)
    elif program.output == "label":
        result = _evaluate_rows(*lax.stop_gradient((program, rows)))
    else:
        result = _evaluate_rows_with_jvp(program, rows)
    return result.reshape(*x.shape[:-1], *result.shape[1:])


def evaluate_chunk(program: Program, rows: Rows) -> jax.Array:
    """Run `program` on the rows that count; other results are arbitrary. Labels come narrow."""
    return _run(program, rows, differentiable=False)


@custom_vmap
def _evaluate_rows(program: Program, x: jax.Array) -> jax.Array:
    return _run(program, Rows.of(x), differentiable=False)


@_evaluate_rows.def_vmap
def _(size: int, batched: Any, program: Program, x: jax.Array) -> tuple[jax.Array, bool]:
    if not any(jax.tree.leaves(batched[0])):  # one model: a batch of rows is just more rows
        return evaluate(program, x), True
    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
    return jax.vmap(_evaluate_rows.fun, in_axes=axes)(program, x), True


@jax.custom_jvp
def _evaluate_rows_with_jvp(program: Program, x: jax.Array) -> jax.Array:
    return _evaluate_rows(program, x)


@_evaluate_rows_with_jvp.defjvp
def _(primals: tuple[Program, jax.Array], tangents: Any) -> tuple[jax.Array, jax.Array]:
    def smooth(program: Program, x: jax.Array) -> jax.Array:
        tuning = program.tuning._replace(unrolled_terms=0)  # scalar code has a huge derivative
        # A bad row that the caller masks out must not put NaN into the parameters' gradient.
        is_good = jnp.isfinite(x).all(axis=1, keepdims=True)
        rows = Rows.of(jnp.where(is_good, x, lax.stop_gradient(jnp.where(is_good, x, 0)[:1])))
        result = _run(replace(program, tuning=tuning), rows, differentiable=True)
        return jnp.where(is_good if result.ndim == 2 else is_good[:, 0], result, jnp.nan)

    return jax.jvp(smooth, primals, tangents)


def _run(program: Program, rows: Rows, differentiable: bool) -> jax.Array:
    form = program.form
    if not isinstance(form, Choice):
        return _run_form(form, program, rows, differentiable)
    safest = form.forms[-1]
    # A linear form is always worth trying: it also stays accurate for rows far from every class.
    if (
        isinstance(safest, ScalarForm)
        and not isinstance(form.forms[0], Linear)
        and (rows.shape[0] * _work(safest) <= _SMALL_WORK or fuses(safest, program))
    ):
        return _run_form(safest, program, rows, differentiable)
    # The fallbacks seldom run, so they are compiled in their compact formulation.
    compact = replace(program, tuning=program.tuning._replace(fused_terms=0))
    branches = [
        partial(_run_form, candidate, compact if index else program, rows, differentiable)
        for index, candidate in enumerate(form.forms)
    ]
    return lax.switch(form.index, branches)


def _work(form: ScalarForm) -> int:
    return form.terms * len(form.bias)


def fuses(form: ScalarForm, program: Program) -> bool:
    is_map_rule = program.output == "label" and program.loss is None
    return is_map_rule and _work(form) <= program.tuning.fused_terms


def _run_form(form: Form, program: Program, rows: Rows, differentiable: bool) -> jax.Array:
    tuning = program.tuning
    num_rows, d = rows.shape
    height = tuning.tile_rows(form.scratch_per_row(d), tuning.spread if rows.offset is None else 1)
    scores = partial(form.scores, tuning=tuning)

    def narrow(result: jax.Array) -> jax.Array:
        if program.output != "label" or rows.offset is None:
            return result
        return result.astype(
            label_dtype(len(form.bias) if program.loss is None else program.loss.shape[1])
        )

    if isinstance(form, ScalarForm) and num_rows >= _MIN_UNROLLED_ROWS:
        if fuses(form, program):
            # One loop with no scratch, which XLA spreads over the cores when it is given all rows.
            height = (
                num_rows
                if rows.offset is None
                else tuning.tile_rows(d, times=tuning.spread // 4 or 1)
            )
            return map_rows(lambda x: narrow(_fused_labels(form, x)), rows, height)
        if form.unrolls(tuning):
            scores = partial(_scores_class_by_class, form)

    def tile_result(x: jax.Array) -> jax.Array:
        return narrow(reduce_scores(program.output, scores(x), program.loss, tuning))

    return (map_rows_differentiably if differentiable else map_rows)(tile_result, rows, height)


def _fused_labels(form: ScalarForm, x: jax.Array) -> jax.Array:
    columns = jnp.unstack(x, axis=1)
    return running_maximum([form.class_score(columns, k) for k in range(len(form.bias))])


def _scores_class_by_class(form: ScalarForm, x: jax.Array) -> jax.Array:
    transposed = x.T
    classes = jnp.arange(len(form.bias), dtype=jnp.int32)
    return lax.map(lambda k: form.class_score(jnp.unstack(transposed), k), classes)
