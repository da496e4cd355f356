"""Getting rows, wherever they are held, through a likelihood's kernel."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbayes import chunks, origins, sparse
from jaxbayes.inputs import (
    AnyArray,
    as_array,
    as_sparse_rows,
    eagerly,
    float_dtype,
    is_sparse,
    is_traced,
    loses_digits,
    transferable,
)
from jaxbayes.kernels import tuning
from jaxbayes.kernels.counts import Counts
from jaxbayes.kernels.forms import Choice, Form, Given, Opaque
from jaxbayes.kernels.program import Program, evaluate, evaluate_chunk, evaluate_sharded
from jaxbayes.kernels.reductions import Output
from jaxbayes.kernels.shards import Layout, copied_to
from jaxbayes.priors import normalised

# "relative" scores may leave out a term that is the same for all classes; "absolute" ones are
# log-probabilities; "distance" is minus half the squared Mahalanobis distance.
Scores = Literal["relative", "absolute", "distance"]
_SCORES_BEHIND: dict[Output, Scores] = {
    "label": "relative",
    "proba": "relative",
    "log_proba": "relative",
    "risk": "relative",
    "scores": "absolute",
    "log_density": "absolute",
    "distance": "distance",
}


class Request(NamedTuple):
    """What a score form is built for."""

    scores: Scores
    dtype: np.dtype
    centring_dtype: np.dtype  # float64 for host rows with more digits than `dtype`
    tuning: tuning.Tuning


class KernelLikelihood(ABC):
    """A likelihood that can write itself as one of the kernels' score forms."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """(classes, features)"""

    @abstractmethod
    def form(self, bias: jax.Array, request: Request) -> Form | Choice:
        """The scores, with `bias` added."""

    @abstractmethod
    def translated(self, origin: np.ndarray) -> Self:
        """The likelihood of `x - origin`, for a two-part origin (2, d), 0 in counted columns."""

    def measured_columns(self) -> np.ndarray:
        """Which columns have no natural zero, and so may be centred. The others are counted."""
        return np.ones(self.shape[1], bool)

    def has_density(self) -> bool:
        """False if the scores only rank the classes."""
        return True

    def takes_sparse(self) -> bool:
        return False

    def log_prob(self, x: Any) -> jax.Array:
        """log p(x | class): (..., d) -> (..., K)"""
        return Scorer(self, None, None)("scores", x)


class DiscreteLikelihood(KernelLikelihood):
    """One whose columns are all counts or codes."""

    def measured_columns(self) -> np.ndarray:
        return np.zeros(self.shape[1], bool)

    def translated(self, origin: np.ndarray) -> Self:
        return self


def require_density(likelihood: Any) -> None:
    if isinstance(likelihood, KernelLikelihood) and not likelihood.has_density():
        raise TypeError(f"{type(likelihood).__name__} has no density")


@partial(jax.jit, static_argnames="request")
def _prepare(likelihood: Any, log_prior: Any, loss: Any, request: Request) -> tuple[Any, Any]:
    """The form, or only its bias if there is no likelihood, and the loss."""
    if log_prior is None or request.scores == "distance":
        bias = jnp.zeros(likelihood.shape[0], request.dtype)
    else:
        bias = normalised(log_prior.astype(request.dtype))
    form = bias if likelihood is None else likelihood.form(bias, request)
    return form, None if loss is None else loss.astype(request.dtype)


@jax.jit
def _evaluate_chunk(program: Program, chunk: chunks.Chunk) -> jax.Array:
    return evaluate_chunk(program, chunk.rows())


class Scorer:
    """Runs a model on rows. It keeps a concrete model's forms, so each is worked out once."""

    def __init__(self, likelihood: Any, log_prior: Any, loss: Any):
        self._parts = (likelihood, log_prior, loss)
        self.is_traced = is_traced(self._parts)
        self._is_built_in = isinstance(likelihood, KernelLikelihood)
        self._num_features = likelihood.shape[1] if self._is_built_in else None
        parameters = jax.tree.leaves(likelihood if self._is_built_in else log_prior)
        self._dtype = np.dtype(parameters[0].dtype)
        # In bytes read: each parameter is about one multiply-add a row, and those are far cheaper.
        self._cost_per_value = 4 + sum(p.size for p in parameters) // (
            16 * (self._num_features or 1)
        )
        self._forms: dict[Request, tuple[Any, Any]] = {}
        self._programs: dict[tuple[Any, ...], tuple[Program, bool]] = {}
        self._copies: dict[Program, dict[Any, Program]] = {}  # by device
        self._sparse_programs: dict[Program, tuple[Counts, Program]] = {}

    def __call__(self, output: Output, x: Any) -> jax.Array:
        x = self.as_rows(x)
        if isinstance(x, jax.Array):
            program, layout = self.program(output, x)[0], Layout.of(x)
            return evaluate(program, x) if layout is None else evaluate_sharded(program, x, layout)
        if is_sparse(x):
            if self.is_traced:
                raise TypeError("sparse rows are scored on the host, so the model cannot be traced")
            return jnp.asarray(self.in_chunks(output, x))
        if self.is_traced:
            return self._on_host_rows_under_tracing(output, x)
        program, needs_x64 = self.program(output, x)
        if (
            x.size > x.shape[-1]
            and self._cost_per_value * x.size >= 2 * chunks.COST_PER_THREAD
            and program.tuning is tuning.CPU
        ):
            result = self.in_chunks(output, x)
            with eagerly(x64=jax.enable_x64.value):
                return jax.device_put(result, may_alias=True)
        x = x.astype(transferable(x.dtype), copy=False)
        if not needs_x64:
            return evaluate(program, x)
        with eagerly(x64=True):
            return evaluate(program, x)

    def as_rows(self, x: Any) -> Any:
        stays_sparse = is_sparse(x) and self._is_built_in and self._parts[0].takes_sparse()
        x = as_sparse_rows(x) if stays_sparse else as_array(x, "x")
        if x.ndim == 0 or self._num_features not in (None, x.shape[-1]) or x.shape[-1] == 0:
            expected = self._num_features or "features"
            raise ValueError(f"x has shape {x.shape}, but the model takes (..., {expected})")
        return x

    def result_type(self, output: Output, x: np.ndarray) -> tuple[tuple[int, ...], np.dtype]:
        """The shape that one row's result has, and its dtype."""
        _, log_prior, loss = self._parts
        if output == "label":
            return (), np.dtype(np.int32)
        dtype = float_dtype(self._dtype, x.dtype)
        if output == "log_density":
            return (), dtype
        if output == "risk" and loss is not None:
            return loss.shape[1:], dtype
        return self._parts[0].shape[:1] if log_prior is None else log_prior.shape, dtype

    def in_chunks(
        self,
        output: Output,
        x: Any,
        out: np.ndarray | None = None,
        progress: bool = False,
        finish: Callable[[np.ndarray, slice], np.ndarray] | None = None,
    ) -> np.ndarray:
        """The result for host rows, in bounded memory and from one of a few compiled programs.

        `finish` may check or convert a chunk's result, while that is still in cache.
        """
        program, needs_x64 = self.program(output, x)
        shape, dtype = self.result_type(output, x)
        if out is None:
            out = chunks.aligned_empty(x.shape[:-1] + shape, dtype)
        if x.shape[:-1] == (1,) and not (progress or is_sparse(x)):  # all latency: skip the loop
            result = np.asarray(self(output, x))
            out[...] = result if finish is None else finish(result, slice(0, 1))
            return out
        results = chunks.RowView(out, x.ndim - 1)
        max_rows = chunks.COPY_BYTES // (dtype.itemsize * math.prod(shape))

        if is_sparse(x):
            form, program = self._on_sparse_rows(program)
            plan = sparse.schedule(x, chunks.COPY_BYTES // form.bias.nbytes)

            def chunk_of(span: slice) -> chunks.Chunk:
                scores = chunks.RowView(form.sparse_scores(sparse.rows_of(x, span)).T, 1)
                return chunks.Chunk.of(scores, slice(0, scores.shape[0]), plan.capacity)
        else:
            rows = chunks.RowView(x, x.ndim - 1)
            cost = x.shape[-1] * self._cost_per_value
            plan = chunks.schedule(rows.shape[0], cost, min(rows.max_chunk_rows, max_rows))

            def chunk_of(span: slice) -> chunks.Chunk:
                return chunks.Chunk.of(rows, span, plan.capacity)

        copies = self._copies.setdefault(program, {}) if self._is_built_in else {}

        def work(span: slice) -> None:
            if (device := tuning.default_device()) not in copies:
                copies[device] = copied_to(device, program)
            result = np.asarray(_evaluate_chunk(copies[device], chunk_of(span)))
            result = result[: span.stop - span.start]
            results[span] = result if finish is None else finish(result, span)

        x64 = needs_x64 or jax.enable_x64.value
        for _ in chunks.map_chunks(work, plan, x64=x64, progress=progress):
            pass
        return out

    def _on_sparse_rows(self, program: Program) -> tuple[Counts, Program]:
        """The form in NumPy, for SciPy to multiply, and the program that reduces its scores."""
        if program not in self._sparse_programs:
            choice: Any = program.form
            # In Fortran order, each feature's weights are side by side.
            form = jax.tree.map(lambda a: np.array(a, order="F"), choice.forms[int(choice.index)])
            self._sparse_programs[program] = (
                form,
                replace(program, form=Given(np.zeros_like(form.bias)), fused=None),
            )
        return self._sparse_programs[program]

    def program(self, output: Output, x: AnyArray) -> tuple[Program, bool]:
        """The program for such rows, and whether it centres them in float64."""
        x64, device_tuning = jax.enable_x64.value, tuning.current()
        key = (output, x.dtype, isinstance(x, np.ndarray), x64, device_tuning)
        if key in self._programs:
            program, is_wide = self._programs[key]
            if isinstance(program.form, Opaque):  # some, such as Flax's, are updated in place
                program = replace(program, form=Opaque.of(self._parts[0], program.form.bias))
            return program, is_wide

        if output == "log_density":
            require_density(self._parts[0])
        dtype = float_dtype(self._dtype, x.dtype)
        is_wide = self._is_built_in and loses_digits(x, dtype)
        centring_dtype = np.dtype(np.float64) if is_wide else dtype
        request = Request(_SCORES_BEHIND[output], dtype, centring_dtype, device_tuning)
        if self.is_traced:
            return self._build(output, request), is_wide
        build = partial(self._build, output, request)
        self._programs[key] = chunks.detached(build, x64=x64 or is_wide), is_wide
        return self._programs[key]

    def _build(self, output: Output, request: Request) -> Program:
        likelihood, log_prior, loss = self._parts
        built_in = likelihood if self._is_built_in else None
        form, loss = self._forms.get(request) or _prepare(built_in, log_prior, loss, request)
        if not self.is_traced:
            self._forms[request] = form, loss
        form = form if self._is_built_in else Opaque.of(likelihood, form)
        return Program.of(form, loss, output, request.tuning)

    def _on_host_rows_under_tracing(self, output: Output, x: np.ndarray) -> jax.Array:
        """The model's origin is unknown here, so wide rows are centred on one of their own."""
        likelihood, log_prior, loss = self._parts
        dtype = float_dtype(self._dtype, x.dtype)
        if self._is_built_in and loses_digits(x, dtype) and x.size:
            rows = x.reshape(-1, x.shape[-1]).astype(np.float64)
            # The value nearest zero: no row is further from it than twice its own size.
            sizes = np.where(np.isnan(rows), np.inf, np.abs(rows))
            nearest = rows[sizes.argmin(axis=0), np.arange(rows.shape[1])]
            is_usable = likelihood.measured_columns() & (np.abs(nearest) < 1e38)
            origin, _ = origins.split(np.where(is_usable, nearest, 0))
            likelihood, x = likelihood.translated(origin), x - origin[0] - origin[1]
        with np.errstate(over="ignore"):  # such rows get -1 like any that overflow
            narrowed = jnp.asarray(x.astype(dtype))
        return Scorer(likelihood, log_prior, loss)(output, narrowed)
