"""Checking and timing contenders on one task."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

Run = Callable[[], Any]

# Each contender runs at least this often, and then until its time is used.
_MIN_RUNS = 3
_SECONDS = 0.4
# Lets the last contender's spinning worker threads go to sleep.
_SETTLE_SECONDS = 0.15


class WrongAnswer(Exception):
    pass


class Task(NamedTuple):
    """One row of the report."""

    model: str
    operation: str
    shape: tuple[int, ...]
    ours: Run
    peers: Mapping[str, Run]
    # Returns our result's error against an independent reference, or raises WrongAnswer.
    check: Callable[[Any], float]
    target: float | None = None  # the ratio to the fastest peer that we hold ourselves to
    # Timed for comparison, but left out of the ratio.
    others: Mapping[str, Run] = {}


class Result(NamedTuple):
    task: Task
    error: float
    first_call: float
    seconds: float
    peers: dict[str, float]

    @property
    def ratio(self) -> float:
        return min(self.peers[name] for name in self.task.peers) / self.seconds


def _timed(run: Run) -> tuple[float, Any]:
    start = time.perf_counter()
    value = jax.block_until_ready(run())
    return time.perf_counter() - start, value


def _median_seconds(run: Run) -> float:
    time.sleep(_SETTLE_SECONDS)
    _timed(run)
    times: list[float] = []
    while len(times) < _MIN_RUNS or sum(times) < _SECONDS:
        times.append(_timed(run)[0])
    return statistics.median(times)


def check(task: Task) -> tuple[float, float]:
    """The seconds that the first call took, compiling included, and its error."""
    first_call, value = _timed(task.ours)
    return first_call, task.check(value)


def measure(task: Task) -> Result:
    first_call, error = check(task)
    seconds = _median_seconds(task.ours)
    peers = {name: _median_seconds(run) for name, run in {**task.peers, **task.others}.items()}
    return Result(task, error, first_call, seconds, peers)
