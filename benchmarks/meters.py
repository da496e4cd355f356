"""The time and memory that a call takes."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from threading import Event
from typing import Any

import jax
import psutil

Run = Callable[[], Any]

# A call is repeated at least this often, and then until its time is used.
_MIN_RUNS = 3
_SECONDS = 0.25
_SLOW_SECONDS = 1.0
# Lets the last contender's spinning worker threads go to sleep.
_SETTLE_SECONDS = 0.15
_SAMPLE_SECONDS = 0.0005


def timed(run: Run) -> tuple[float, Any]:
    start = time.perf_counter()
    value = jax.block_until_ready(run())
    return time.perf_counter() - start, value


def typical_seconds(run: Run) -> float:
    """The median after a warm-up. A slow call gets the better of two runs, or only one."""
    time.sleep(_SETTLE_SECONDS)
    warm_up = timed(run)[0]
    if warm_up > _SLOW_SECONDS:
        return warm_up if warm_up > 2 * _SLOW_SECONDS else min(warm_up, timed(run)[0])
    times: list[float] = []
    deadline = time.perf_counter() + _SECONDS
    while len(times) < _MIN_RUNS or time.perf_counter() < deadline:
        times.append(timed(run)[0])
    return statistics.median(times)


def peak_extra_bytes(run: Run) -> int:
    """The most that one call adds to the host's memory, its result included. A lower bound.

    Resident memory misses pages that the allocator reuses, and tracing misses XLA's buffers.
    """
    process, finished = psutil.Process(), Event()

    def watch() -> int:
        peak = 0
        while not finished.wait(_SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)
        return peak

    with ThreadPoolExecutor(1) as pool:
        watching, before = pool.submit(watch), process.memory_info().rss
        tracemalloc.start()
        try:
            _, _result = timed(run)
            traced = tracemalloc.get_traced_memory()[1]
        finally:
            finished.set()
            tracemalloc.stop()
        return max(max(watching.result(), process.memory_info().rss) - before, traced)


class Peer:
    """A rival call. It is prepared and timed once, when a row first needs it."""

    def __init__(self, prepare: Callable[[], Run]):
        self.prepare = prepare

    @classmethod
    def ready(cls, run: Run) -> "Peer":
        return cls(lambda: run)

    @cached_property
    def seconds(self) -> float:
        return typical_seconds(self.prepare())
