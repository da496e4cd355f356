"""The mean loss of any rule, from rows that are drawn a chunk at a time.

A row counts for the true posterior risk of the action taken. That has the same mean as the loss
against a drawn label, and less variance.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from jax import lax

from jaxbayes.classifier import BayesClassifier
from jaxbayes.kernels.tuning import Tuning
from jaxbayes.scoring import KernelLikelihood


class _Sums(NamedTuple):
    """Of chunks' means. They are taken about the first chunk's, so that float32 keeps them."""

    chunks: jax.Array
    shift: jax.Array
    deviations: jax.Array
    squares: jax.Array

    def plus(self, losses: jax.Array) -> "_Sums":
        shift = jnp.where(self.chunks == 0, losses.mean(), self.shift)
        deviations = losses - shift
        return _Sums(
            self.chunks + 1,
            shift,
            self.deviations + deviations.mean(),
            self.squares + jnp.mean(deviations**2),
        )

    def estimate(self, chunk_rows: int) -> tuple[jax.Array, jax.Array]:
        """The mean of losses with a range of 1, and its standard error."""
        chunks = self.chunks.astype(self.shift.dtype)
        mean, rows = self.deviations / chunks, chunks * chunk_rows
        variance = jnp.maximum(self.squares / chunks - mean**2, 0)
        # A sample's variance misses errors too rare to have come up, so allow for one more row.
        return self.shift + mean, jnp.sqrt((variance + 1 / rows) / rows)


@partial(jax.custom_jvp, nondiff_argnums=(4,))
@partial(jax.jit, static_argnums=4)
def mean_loss(
    model: BayesClassifier, truth: BayesClassifier, key: jax.Array, tolerance: Any, tuning: Tuning
) -> tuple[jax.Array, jax.Array]:
    """The mean under the loss of `truth`, and its standard error."""
    origin_key, rows_key = jax.random.split(key)
    model, truth = _centred(model, truth, origin_key)
    row = jax.eval_shape(lambda: truth.sample(key, 1)[0])
    chunk_rows = tuning.tile_rows(row.size + truth.num_actions, tuning.spread)
    dtype = jax.eval_shape(truth.risk, row).dtype
    costs = jnp.asarray([0, 1] if truth.loss is None else truth.loss, dtype)
    spread = jnp.ptp(costs)
    unit = jnp.where(spread == 0, 1, spread)

    def add_chunk(sums: _Sums) -> _Sums:
        x, _ = truth.sample(jax.random.fold_in(rows_key, sums.chunks), chunk_rows)
        actions = model.predict(x)
        risks = jnp.take_along_axis(truth.risk(x), actions[:, None], axis=1)[:, 0]
        return sums.plus(jnp.where((actions < 0) & ~jnp.isnan(risks), costs.max(), risks) / unit)

    def needs_more(sums: _Sums) -> jax.Array:
        return (sums.chunks == 0) | (sums.estimate(chunk_rows)[1] > tolerance.astype(dtype))

    zero = jnp.zeros_like(spread)
    sums = lax.while_loop(needs_more, add_chunk, _Sums(jnp.int32(0), zero, zero, zero))
    mean, standard_error = sums.estimate(chunk_rows)
    return unit * mean, spread * standard_error


@mean_loss.defjvp
def _(*_: Any) -> NoReturn:
    raise TypeError(
        "a sampled loss has no derivative: decisions are steps, so differentiating the samples "
        "would give a wrong one; train on a smooth loss, such as that of predict_log_proba"
    )


def _centred(model: Any, truth: Any, key: jax.Array) -> tuple[Any, Any]:
    """Both, moved so that a drawn row is near zero: far from it, float32 would round the rows."""
    if not all(isinstance(each.likelihood, KernelLikelihood) for each in (model, truth)):
        return model, truth
    is_measured = model.likelihood.measured_columns() & truth.likelihood.measured_columns()
    for part in range(2):  # an origin's second part takes up what its first rounds off
        row = jnp.where(is_measured, truth.sample(key, 1)[0][0], 0).astype(jnp.float32)
        origin = jnp.zeros_like(row, shape=(2, len(row))).at[part].set(jnp.nan_to_num(row))
        model, truth = (
            replace(each, likelihood=each.likelihood.translated(origin)) for each in (model, truth)
        )
    return model, truth
