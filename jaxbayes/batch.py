"""Host arrays of any size, such as memory maps, in bounded memory."""

from functools import partial, reduce
from typing import Any, Literal, get_args

import jax
import numpy as np

from jaxbayes import chunks
from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.base import Family, Statistics
from jaxbayes.fitting import estimate, require_family, summarize_rows
from jaxbayes.inputs import float_dtype, is_traced
from jaxbayes.kernels import tuning
from jaxbayes.kernels.reductions import label_dtype
from jaxbayes.priors import as_log_prior
from jaxbayes.training_data import TrainingData, as_training_data, narrowed, raise_for_bad_values

BatchOutput = Literal["label", "proba", "log_proba", "log_density"]


def batch_predict(
    model: BayesClassifier,
    x: Any,
    *,
    output: BatchOutput = "label",
    out: np.ndarray | None = None,
    progress: bool = False,
) -> np.ndarray:
    """Classify host rows (..., d) in chunks, on all cores. NumPy out.

    Args:
        output: "label" (int32), "proba", "log_proba" or "log_density", as the model's methods.
        out: where to write, such as a memory map. Labels need a signed integer dtype.
        progress: whether to show a progress bar.

    >>> import jaxbayes as jb
    >>> jb.batch_predict(jb.from_gaussians([[0.0], [2.0]], [[1.0]]), [[0.5], [1.5]])
    array([0, 1], dtype=int32)
    """
    if not isinstance(model, BayesClassifier):
        raise TypeError(f"model must be a BayesClassifier, not {type(model).__name__}")
    if output not in get_args(BatchOutput):
        raise ValueError(f"output is {output!r}; use one of {get_args(BatchOutput)}")
    scorer = model._scorer
    rows = scorer.as_rows(x)
    if scorer.is_traced or is_traced(rows):
        raise TypeError("batch_predict runs on the host; under jit, use the model's own methods")
    rows = np.asarray(rows)
    if out is not None:
        _check_out(out, rows, scorer.result_type(output, rows)[0], output, model.num_actions)
    return scorer.in_chunks(output, rows, out, progress)


def _check_out(
    out: np.ndarray, x: np.ndarray, row_shape: tuple[int, ...], output: str, num_actions: int
) -> None:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise ValueError("out must be a writeable NumPy array")
    shape = x.shape[:-1] + row_shape
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but x of shape {x.shape} needs {shape}")
    if output != "label" and out.dtype.kind != "f":
        raise ValueError(f"out has dtype {out.dtype}, but {output} needs floats")
    if output == "label" and (out.dtype.kind != "i" or np.iinfo(out.dtype).max < num_actions - 1):
        raise ValueError(
            f"out has dtype {out.dtype}, but labels need signed integers from -1 to "
            f"{num_actions - 1}, such as {label_dtype(num_actions)}"
        )
    if np.may_share_memory(out, x) and np.shares_memory(out, x):
        raise ValueError("out overlaps x, whose rows would be overwritten before they are read")


def batch_fit(
    family: Family,
    x: Any,
    y: Any,
    num_classes: int,
    *,
    weights: Any = None,
    priors: Any = None,
    progress: bool = False,
) -> BayesClassifier:
    """`fit` for host arrays: chunks are summarized on all cores and merged in float64."""
    require_family(family)
    data = as_training_data(x, y, weights, num_classes)
    if is_traced((family, data)):
        raise TypeError("batch_fit runs on the host; under jit, use fit")
    if priors is not None:
        as_log_prior(priors, num_classes)  # refuse bad ones before the long part
    dtype, device_tuning = float_dtype(data.x.dtype), tuning.current()
    views: list[Any] = [
        None if a is None else chunks.RowView(np.asarray(a), data.y.ndim) for a in data
    ]
    num_rows, d = data.y.size, data.x.shape[-1]

    max_rows = min(views[0].max_chunk_rows, chunks.COPY_BYTES // 4)  # labels are copied
    max_rows = max(max_rows, 2 * family.tile_rows(num_classes, d, tuning.CPU))
    plan = chunks.schedule(num_rows, 4 * d * dtype.itemsize, max_rows)

    def padded(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else chunks.padded(values, plan.capacity)

    def summarize_span(span: slice) -> Statistics:
        part = TrainingData(*(None if view is None else view[span] for view in views))
        (rows, labels, w), origins = narrowed(part, num_classes, dtype)
        if origins is None:
            chunk = chunks.Chunk.of(views[0], span, plan.capacity)
        else:
            chunk = chunks.Chunk.of(chunks.RowView(rows, 1), slice(0, len(rows)), plan.capacity)
        arguments = (chunk, padded(labels), padded(w), num_classes, dtype, device_tuning)
        statistics = _as_numpy(_summarize_chunk(family, *arguments), np.dtype(np.float64))
        if origins is not None:
            statistics = statistics.translated(origins)
        if np.isnan(statistics.weight).any():
            raise_for_bad_values(part, num_classes, dtype, span.start)
            raise ValueError(f"x or weights span more than {dtype} can hold")
        return statistics

    x64 = jax.enable_x64.value
    parts = chunks.map_chunks(summarize_span, plan, x64=x64, progress=progress)
    return estimate(family, _as_numpy(reduce(Statistics.merge, parts), dtype), priors=priors)


@partial(jax.jit, static_argnums=(4, 5, 6))
def _summarize_chunk(family: Family, chunk: chunks.Chunk, *arguments: Any) -> Statistics:
    return summarize_rows(family, chunk.rows(), *arguments)


def _as_numpy(statistics: Statistics, dtype: np.dtype) -> Statistics:
    return jax.tree.map(lambda leaf: np.asarray(leaf).astype(dtype), statistics)
