"""Checking one task's answer, then measuring it beside its peers."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import jax

from benchmarks.agreement import WrongAnswer
from benchmarks.meters import peak_extra_bytes, timed, typical_seconds
from benchmarks.tasks import Key, Target, Task

# A time within this multiple of the floor counts as the hardware's limit.
_NEAR_FLOOR = 1.5


@dataclass(frozen=True)
class Result:
    """Times are in seconds. A row that was only checked, or was wrong, has none."""

    key: Key
    error: float | None = None
    wrong: str | None = None
    seconds: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    floor: float | None = None
    first_call: float | None = None
    peak_bytes: int | None = None
    target: Target | None = None
    limit: float | None = None

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return self._ratio_to(self.fastest_peer)

    @property
    def target_ratio(self) -> float | None:
        """The ratio to the peer that the target names."""
        return self.target and self._ratio_to(self.target.against or self.fastest_peer)

    @property
    def verdict(self) -> Literal["met", "at the floor", "missed"] | None:
        if self.seconds and self.limit:
            return "met" if self.seconds <= self.limit else "missed"
        if not (self.seconds and self.target and self.target_ratio):
            return None
        if self.target_ratio >= self.target.ratio:
            return "met"
        is_at_floor = self.seconds <= _NEAR_FLOOR * (self.floor or 0)
        return "at the floor" if is_at_floor and self.target.yields_to_floor else "missed"

    def _ratio_to(self, peer: str | None) -> float | None:
        return self.peers[peer] / self.seconds if self.seconds and peer in self.peers else None


def _precision(key: Key) -> AbstractContextManager[Any]:
    """Estimators choose their own."""
    return jax.enable_x64(key.dtype == "float64" and key.interface != "estimator")


def _first_call(key: Key, task: Task) -> tuple[float, Result]:
    seconds, answer = timed(task.ours)
    try:
        return seconds, Result(key, error=task.check(answer))
    except WrongAnswer as wrong:
        return seconds, Result(key, wrong=str(wrong))


def check(key: Key, make_task: Callable[[], Task]) -> Result:
    with _precision(key):
        return _first_call(key, make_task())[1]


def measure(key: Key, make_task: Callable[[], Task], skipped_peers: Collection[str]) -> Result:
    with _precision(key):
        task = make_task()
        jax.clear_caches()  # interfaces share programs, and each first call must compile its own
        first_call, checked = _first_call(key, task)
        if checked.wrong:
            return checked
        return replace(
            checked,
            first_call=first_call,
            peak_bytes=peak_extra_bytes(task.ours),
            seconds=typical_seconds(task.ours),
            peers={name: p.seconds for name, p in task.peers.items() if name not in skipped_peers},
            floor=task.floor() if task.floor else None,
            target=task.target,
            limit=task.limit,
        )
