"""The least time that a call could take on the host, from rates measured once a run."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.meters import typical_seconds

_BYTES = 2**29  # past any cache
_MATRIX_SIDE = 1536


def _bytes_per_second(work: Callable[[np.ndarray], Any], array: Callable[[], np.ndarray]) -> float:
    cores = os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as pool:
        seconds = typical_seconds(lambda: list(pool.map(work, np.array_split(array(), cores))))
    return _BYTES / seconds


def _multiply_adds_per_second(dtype: str) -> float:
    left, right, out = np.ones((3, _MATRIX_SIDE, _MATRIX_SIDE), dtype)
    return _MATRIX_SIDE**3 / typical_seconds(partial(np.matmul, left, right, out=out))


@cache
def rates() -> dict[str, float]:
    """Per second, on all cores: bytes read, fresh bytes written, and BLAS's multiply-adds."""
    resident = np.ones(_BYTES, np.uint8)
    return {
        "read": _bytes_per_second(np.max, lambda: resident),
        "write": _bytes_per_second(lambda part: part.fill(1), partial(np.empty_like, resident)),
        "float32": _multiply_adds_per_second("float32"),
        "float64": _multiply_adds_per_second("float64"),
    }


def floor_seconds(read: int, written: int, multiply_adds: float, dtype: str) -> float:
    """Moving the bytes, or doing the arithmetic if that takes longer."""
    rate = rates()
    return max(read / rate["read"] + written / rate["write"], multiply_adds / rate[dtype])
