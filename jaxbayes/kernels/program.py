"""A score form joined to its reduction, in the formulation that suits the shape."""

from dataclasses import field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

from jaxbayes.kernels.contrast import contrasted
from jaxbayes.kernels.forms import Choice, Form, ScalarForm, pytree
from jaxbayes.kernels.fused import Fused
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.reductions import (
    RELATIVE,
    Output,
    label_dtype,
    reduce_scores,
    running_maximum,
)
from jaxbayes.kernels.scalar import class_by_class, unrolled
from jaxbayes.kernels.shards import Layout, automatic_devices, map_shards
from jaxbayes.kernels.tiles import Rows, TileFunction, map_rows, map_rows_differentiably
from jaxbayes.kernels.tuning import Tuning
from jaxbayes.kernels.uncentred import uncentred_if_accurate

# Below this many multiply-adds a call is all overhead, and compile time is what counts.
_SMALL_WORK = 2**17
# Scalar code pays for its compile time only when there are rows enough to fill its vectors.
_MIN_UNROLLED_ROWS = 256
# The most features of a linear score in scalar code on a CPU: read in place, or from a tile's copy.
_MAX_PICKED_ROW, _MAX_COPIED_ROW = 64, 20
# Left to choose, XLA keeps rows of so few multiply-adds that its one loop is bound by memory, and
# calls with too few rows to repay compiling a kernel.
_MAX_MEMORY_BOUND_WORK = 128
_MIN_KERNEL_ROWS = 4096


@pytree
class Program:
    form: Form | Choice
    loss: jax.Array | None
    output: Output = field(metadata={"static": True})
    tuning: Tuning = field(metadata={"static": True})
    fused: Fused | None = None  # `form` again, so a program with another form needs another

    @classmethod
    def of(
        cls, form: Form | Choice, loss: jax.Array | None, output: Output, tuning: Tuning
    ) -> "Program":
        """The program with the fused kernels, where the tuning's back end takes them."""
        if tuning.backend == "xla" or (tuning.backend == "auto" and _is_memory_bound(form)):
            return cls(form, loss, output, tuning)
        return cls(form, loss, output, tuning, Fused.of(form, output, tuning.backend))

    @property
    def fastest_form(self) -> Form:
        return self.form.forms[0] if isinstance(self.form, Choice) else self.form

    @property
    def is_argmax(self) -> bool:
        return self.output == "label" and self.loss is None

    @property
    def num_actions(self) -> int:
        return len(self.fastest_form.bias) if self.loss is None else self.loss.shape[1]

    @property
    def result_shape(self) -> tuple[int, ...]:
        """For one row."""
        if self.output in ("label", "log_density"):
            return ()
        return (self.num_actions,) if self.output == "risk" else self.fastest_form.bias.shape


@jax.jit
def evaluate(program: Program, x: jax.Array) -> jax.Array:
    """Run `program` on rows (..., d)."""
    return map_shards(_evaluate_shard, program, x, None)


@jax.jit(static_argnames="layout")
def evaluate_sharded(program: Program, x: jax.Array, layout: Layout) -> jax.Array:
    """`evaluate`, told the layout, of which `jit` hides the automatic axes."""
    return map_shards(_evaluate_shard, program, x, layout)


def _evaluate_shard(program: Program, rows: jax.Array) -> jax.Array:
    if len(rows) == 0:
        one = jax.eval_shape(_evaluate_rows, program, jnp.zeros((1, rows.shape[1]), rows.dtype))
        return jnp.zeros((0, *one.shape[1:]), one.dtype)
    if program.output == "label":
        return _evaluate_rows(*lax.stop_gradient((program, rows)))
    return _evaluate_rows_with_jvp(program, rows)


def evaluate_chunk(program: Program, rows: Rows) -> jax.Array:
    """Run `program` on the rows that count; other results are arbitrary. Labels come narrow."""
    return _narrow(program, _run(program, rows))


@custom_vmap
def _evaluate_rows(program: Program, x: jax.Array) -> jax.Array:
    return _run(program, Rows.of(x))


@_evaluate_rows.def_vmap
def _(size: int, batched: Any, program: Program, x: jax.Array) -> tuple[jax.Array, bool]:
    # With one model a batch of rows is just more rows, unless the compiler may have sharded it.
    if not any(jax.tree.leaves(batched[0])) and automatic_devices(x) == 1:
        return evaluate(program, x), True
    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
    # A batch of models runs every branch of a choice, so a kernel would only add to XLA's work.
    of_model = partial(_run_xla, differentiable=False)
    return jax.vmap(lambda p, x: of_model(p, Rows.of(x)), in_axes=axes)(program, x), True


@jax.custom_jvp
def _evaluate_rows_with_jvp(program: Program, x: jax.Array) -> jax.Array:
    return _evaluate_rows(program, x)


@partial(_evaluate_rows_with_jvp.defjvp, symbolic_zeros=True)
def _(primals: tuple[Program, jax.Array], tangents: Any) -> tuple[jax.Array, jax.Array]:
    program, x = lax.stop_gradient(primals)
    # A bad row that the caller masks out must not put NaN into the parameters' gradient. Only its
    # result tells: to some likelihoods NaN is a missing cell, and to others -1 is impossible.
    plain = _run_smoothly(program, x)
    values = plain.reshape(len(x), -1)
    is_good = (jnp.isfinite(values).any(axis=1) & ~jnp.isnan(values).any(axis=1))[:, None]
    stand_in = jnp.where(is_good, x, jnp.zeros_like(x))[is_good.argmax(axis=0)]

    # What is constant stays so: a likelihood with no derivative still has priors to train.
    leaves, structure = jax.tree.flatten(primals)
    directions = dict(enumerate(jax.tree.leaves(tangents)))
    directions = {i: t for i, t in directions.items() if not isinstance(t, SymbolicZero)}

    def of_moving(moving: dict[int, jax.Array]) -> jax.Array:
        program, x = jax.tree.unflatten(structure, [moving.get(*e) for e in enumerate(leaves)])
        result = _run_smoothly(program, jnp.where(is_good, x, stand_in))
        return jnp.where(is_good if result.ndim == 2 else is_good[:, 0], result, plain)

    return jax.jvp(of_moving, ({i: leaves[i] for i in directions},), (directions,))


def _run_smoothly(program: Program, x: jax.Array) -> jax.Array:
    # Scalar code has a huge derivative, and a choice of forms doubles one.
    tuning = program.tuning._replace(unrolled_terms=0, fused_terms=0, centring_is_dear=False)
    return _run_xla(replace(program, tuning=tuning), Rows.of(x), differentiable=True)


def _run(program: Program, rows: Rows) -> jax.Array:
    fused, is_automatic = program.fused, program.tuning.backend == "auto"
    if fused is None or (is_automatic and rows.shape[0] < _MIN_KERNEL_ROWS):
        return _run_xla(program, rows, differentiable=False)
    xla = partial(_run_xla, _compact(program), rows, differentiable=False)

    def kernels() -> jax.Array:
        result = fused.run(program.output, program.loss, program.tuning, rows)
        return _narrow(program, result) if rows.is_chunk else result

    def where_accurate() -> jax.Array:
        return lax.cond(fused.is_accurate, kernels, xla)

    if is_automatic:  # the rows may be committed to the CPU, whatever the default device
        return lax.platform_dependent(cuda=where_accurate, default=xla)
    return where_accurate()


def _run_xla(program: Program, rows: Rows, differentiable: bool) -> jax.Array:
    form = program.form
    if not isinstance(form, Choice):
        return _run_form(form, program, rows, differentiable)
    safest = form.forms[-1]
    # A linear form is always worth trying: it also stays accurate for rows far from every class.
    if (
        isinstance(safest, ScalarForm)
        and not isinstance(form.forms[0], Linear)
        and (rows.shape[0] * _work(safest) <= _SMALL_WORK or _fuses_all(safest, program.tuning))
    ):
        return _run_form(safest, program, rows, differentiable)
    return _run_choice(form, program, rows, differentiable)


def _run_choice(form: Choice, program: Program, rows: Rows, differentiable: bool) -> jax.Array:
    branches = [
        partial(_run_form, candidate, _compact(program) if index else program, rows, differentiable)
        for index, candidate in enumerate(form.forms)
    ]
    return lax.switch(form.index, branches)


def _compact(program: Program) -> Program:
    """For fallbacks, which seldom run: the formulation that compiles fastest."""
    return replace(program, tuning=program.tuning._replace(fused_terms=0, centring_is_dear=False))


def _narrow(program: Program, result: jax.Array) -> jax.Array:
    return result.astype(label_dtype(program.num_actions)) if program.output == "label" else result


def _work(form: ScalarForm) -> int:
    return form.terms * len(form.bias)


def _is_memory_bound(form: Form | Choice) -> bool:
    forms = form.forms if isinstance(form, Choice) else (form,)
    return any(isinstance(f, ScalarForm) and _work(f) <= _MAX_MEMORY_BOUND_WORK for f in forms)


def fuses(form: ScalarForm, program: Program) -> bool:
    """Whether labels come from one loop of scalar code."""
    return program.is_argmax and _work(form) <= program.tuning.fused_terms


def is_one_loop(program: Program, form: Form, is_chunk: bool = False) -> bool:
    """Whether `fuses`, and that beats a product. Long rows are picked apart slowly."""
    if isinstance(form, Linear) and program.tuning.vector_products:
        longest = _MAX_COPIED_ROW if is_chunk else _MAX_PICKED_ROW
        return form.terms <= longest and fuses(form, program)
    return isinstance(form, ScalarForm) and fuses(form, program)


def _unrolls_all_classes(form: ScalarForm, program: Program) -> bool:
    return fuses(form, program) or _fuses_all(form, program.tuning)


def _fuses_all(form: ScalarForm, tuning: Tuning) -> bool:
    return tuning.fuses_every_output and _work(form) <= tuning.fused_terms


def _run_form(form: Any, program: Program, rows: Rows, differentiable: bool) -> jax.Array:
    tuning = program.tuning
    if (
        isinstance(form, Linear)
        and tuning.centring_is_dear
        and not _unrolls_all_classes(form, program)
    ):
        return _run_choice(uncentred_if_accurate(form), program, rows, differentiable)
    num_rows, d = rows.shape
    height = tuning.skewed_rows(form.scratch_per_row(d), 1 if rows.is_chunk else tuning.spread)

    def narrow(result: jax.Array) -> jax.Array:
        return _narrow(program, result) if rows.is_chunk else result

    is_scalar = isinstance(form, ScalarForm) and num_rows >= _MIN_UNROLLED_ROWS
    if is_scalar and is_one_loop(program, form, rows.is_chunk):
        # One loop with no scratch, which XLA spreads over the cores when it is given all rows.
        height = tuning.skewed_rows(d, times=2) if rows.is_chunk else num_rows
        return map_rows(lambda x: narrow(running_maximum(unrolled(form, x))), rows, height)

    scores, copies = _tile_scores(form, program, is_scalar)

    def tile_result(x: jax.Array) -> jax.Array:
        return narrow(reduce_scores(program.output, scores(x), program.loss, tuning))

    if differentiable:
        return map_rows_differentiably(tile_result, rows, height)
    return map_rows(tile_result, rows, height, copies)


def _tile_scores(form: Any, program: Program, is_scalar: bool) -> tuple[TileFunction, bool]:
    """(rows, d) -> (K, rows), and whether that wants a copy of the tile."""
    tuning = program.tuning
    if is_scalar and _fuses_all(form, tuning):
        return (lambda x: jnp.stack(unrolled(form, x))), True
    if is_scalar and form.unrolls(tuning):
        return partial(class_by_class, form), True
    halves = program.output in RELATIVE and tuning.vector_products
    return partial((contrasted(form) if halves else form).scores, tuning=tuning), not form.linear_in
