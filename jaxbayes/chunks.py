"""Host arrays in chunks that JAX can take without copying, worked on by several threads."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import field
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxbayes.inputs import eagerly, transferable
from jaxbayes.kernels.forms import pytree
from jaxbayes.kernels.tiles import Rows
from jaxbayes.kernels.tuning import ceil_divide, floor_power_of_two

T = TypeVar("T")

# JAX uses a host buffer in place only if it starts on such a boundary, as NumPy's seldom do.
_ALIGNMENT = 64
_MAX_CHUNK_ROWS = 2**20
_MIN_CHUNK_ROWS = 8
# Below this, starting a thread costs more than it saves.
MIN_BYTES_PER_THREAD = 2**19
# Bounds the memory in flight. XLA spreads each chunk's products over further cores.
_MAX_THREADS = 16


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def padded(values: np.ndarray, length: int) -> np.ndarray:
    """A copy of a vector, followed by arbitrary values."""
    buffer = aligned_empty((length,), values.dtype)
    buffer[: len(values)] = values
    return buffer


class RowView:
    """An array with its first `axes` axes flattened, without a copy whatever its strides."""

    def __init__(self, array: np.ndarray, axes: int):
        self.shape = (math.prod(array.shape[:axes]), *array.shape[axes:])
        try:
            self.array, self._grid = array.reshape(self.shape, copy=False), None
        except ValueError:  # a cropped image, for one
            self.array, self._grid = array, array.shape[:axes]

    def _index(self, span: slice) -> Any:
        if self._grid is None:
            return span
        return np.unravel_index(np.arange(span.start, span.stop), self._grid)

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.array[self._index(span)]

    def __setitem__(self, span: slice, values: np.ndarray) -> None:
        self.array[self._index(span)] = values


@pytree
class Chunk:
    """`count` rows, starting `offset` values into an aligned buffer of a standard size."""

    buffer: Any
    offset: Any
    count: Any
    shape: tuple[int, int] = field(metadata={"static": True})

    @classmethod
    def of(cls, rows: RowView, span: slice, capacity: int) -> "Chunk":
        """A view of the rows if an aligned buffer around them lies in their array; else a copy.

        The buffer's other values are arbitrary.
        """
        array, d, count = rows.array, rows.shape[1], span.stop - span.start
        dtype = transferable(array.dtype)
        size = capacity * d + _ALIGNMENT // dtype.itemsize
        if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
            first = span.start * d
            offset = (array.ctypes.data // dtype.itemsize + first) % (_ALIGNMENT // dtype.itemsize)
            if 0 <= first - offset <= array.size - size:
                view = array.reshape(-1)[first - offset :][:size]
                return cls(view, np.int32(offset), np.int32(count), (capacity, d))
        buffer = aligned_empty((size,), dtype)
        buffer[: count * d].reshape(count, d)[...] = rows[span]
        return cls(buffer, np.int32(0), np.int32(count), (capacity, d))

    def rows(self) -> Rows:
        return Rows(self.buffer, self.shape, self.count, self.offset)


class Schedule(NamedTuple):
    spans: list[slice]
    capacity: int
    threads: int


def schedule(num_rows: int, bytes_per_row: int, chunk_bytes: int) -> Schedule:
    """Share rows evenly among chunks. Capacities step by fours, so few programs are compiled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    worthwhile = num_rows * bytes_per_row // MIN_BYTES_PER_THREAD
    threads = max(min(cores or 1, _MAX_THREADS, worthwhile, num_rows), 1)
    capacity = floor_power_of_two(min(chunk_bytes // bytes_per_row, _MAX_CHUNK_ROWS))
    chunks = min(max(ceil_divide(num_rows, capacity * threads), 1) * threads, max(num_rows, 1))
    while capacity // 4 >= max(ceil_divide(num_rows, chunks), _MIN_CHUNK_ROWS):
        capacity //= 4
    edges = (num_rows * i // chunks for i in range(chunks + 1))
    return Schedule([slice(*pair) for pair in pairwise(edges)], capacity, threads)


def map_chunks(
    work: Callable[[slice], T], plan: Schedule, *, x64: bool, progress: bool
) -> Iterator[T]:
    """`work(span)` for each span, in order, with only a few results held at once."""
    device = jax.config.jax_default_device

    def work_as_the_caller_would(span: slice) -> T:
        with eagerly(x64=x64), jax.default_device(device):  # JAX's settings are per thread
            return work(span)

    if plan.threads > 1:
        results = _map_in_threads(work_as_the_caller_would, plan)
    else:
        results = (work_as_the_caller_would(span) for span in plan.spans)
    return _with_progress_bar(results, plan.spans) if progress else results


def _map_in_threads(work: Callable[[slice], T], plan: Schedule) -> Iterator[T]:
    with ThreadPoolExecutor(plan.threads) as pool:
        pending: deque[Future[T]] = deque()
        for span in plan.spans:
            pending.append(pool.submit(work, span))
            if len(pending) > 2 * plan.threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _with_progress_bar(results: Iterator[T], spans: list[slice]) -> Iterator[T]:
    from tqdm import tqdm

    with tqdm(total=spans[-1].stop, unit="row", unit_scale=True) as bar:
        for span, result in zip(spans, results, strict=True):
            bar.update(span.stop - span.start)
            yield result
