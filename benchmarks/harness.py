"""Checking and timing contenders on one task."""

import statistics
import time
from collections.abc import Callable, Collection, Mapping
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
    limit: float | None = None  # the most milliseconds that we allow ourselves
    floor: Callable[[], float] | None = None  # measures the seconds that the hardware needs

    def without(self, names: Collection[str]) -> "Task":
        peers, others = (
            {name: run for name, run in runs.items() if name not in names}
            for runs in (self.peers, self.others)
        )
        return self._replace(peers=peers, others=others)


class Result(NamedTuple):
    task: Task
    error: float
    first_call: float
    seconds: float
    peers: dict[str, float]

    @property
    def ratio(self) -> float | None:
        fastest = min((self.peers[name] for name in self.task.peers), default=None)
        return None if fastest is None else fastest / self.seconds


def _timed(run: Run) -> tuple[float, Any]:
    start = time.perf_counter()
    value = jax.block_until_ready(run())
    return time.perf_counter() - start, value


def median_seconds(run: Run) -> float:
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
    seconds = median_seconds(task.ours)
    peers = {name: median_seconds(run) for name, run in {**task.peers, **task.others}.items()}
    if task.floor:
        peers["floor"] = task.floor()
    return Result(task, error, first_call, seconds, peers)
