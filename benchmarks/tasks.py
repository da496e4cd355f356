"""What a row of the report is called, and what it takes to run it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from benchmarks.meters import Peer, Run

SKLEARN, ONNX = "scikit-learn", "ONNX Runtime"


class Shape(NamedTuple):
    rows: int
    features: int
    classes: int


class Key(NamedTuple):
    model: str
    interface: str
    operation: str
    dtype: str
    shape: Shape
    note: str = ""  # the workload, back end or page size


class Target(NamedTuple):
    """The least ratio of a peer's time to ours."""

    ratio: float
    against: str | None = None  # by default the fastest peer
    yields_to_floor: bool = False  # whether reaching the hardware's limit will do instead


class Task(NamedTuple):
    ours: Run
    peers: Mapping[str, Peer]
    # Returns our result's error against an independent reference, or raises WrongAnswer.
    check: Callable[[Any], float]
    floor: Callable[[], float] | None = None  # the seconds that the hardware needs
    target: Target | None = None
    limit: float | None = None  # the most seconds that we allow ourselves


# Tasks that share data. Nothing is drawn or fitted until one of them is made.
Case = dict[Key, Callable[[], Task]]
