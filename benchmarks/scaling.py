"""Fit and classify a memory-mapped satellite tile, and a tenth of it. Needs Linux."""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import open_memmap
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import jaxbayes as jb
from benchmarks import data
from benchmarks.agreement import label_error

_BANDS, _CLASSES = 10, 6
_STRIP_LINES = 18  # the image repeats these, so its exact fit is theirs
_MAX_TIME_RATIO = 11
_MAX_MIB = 1024
_ALLOCATOR_NOISE_MIB = 32
_SAMPLE_SECONDS = 0.005


class Cost(NamedTuple):
    seconds: float
    mib: float  # the whole process's peak, less mapped files


def _anonymous_mib() -> float:
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _cost(run: Callable[[], Any], repeats: int) -> tuple[Cost, Any]:
    times, peak = [], 0.0
    with ThreadPoolExecutor(1) as pool:
        for _ in range(repeats):
            start, running = time.perf_counter(), pool.submit(run)
            while wait([running], _SAMPLE_SECONDS).not_done:
                peak = max(peak, _anonymous_mib())
            times.append(time.perf_counter() - start)
    return Cost(statistics.median(times), peak), running.result()


def _repeated(path: Path, strip: np.ndarray, lines: int) -> np.ndarray:
    image = open_memmap(path, "w+", strip.dtype, (lines, *strip.shape[1:]))
    image.reshape(-1, *strip.shape)[:] = strip
    image.flush()
    return np.load(path, mmap_mode="r")


def measure(folder: Path, side: int, repeats: int) -> dict[str, list[Cost]]:
    """The costs for a tenth of the image and for all of it, whose labels are checked."""
    rng = np.random.default_rng(0)
    y = data.labels(rng, _STRIP_LINES * side, _CLASSES)
    x = data.pixels(rng, y, _BANDS).astype(np.uint16)
    expected = QuadraticDiscriminantAnalysis().fit(x.astype(float), y).predict_proba(x)
    image = _repeated(folder / "image.npy", x.reshape(_STRIP_LINES, side, _BANDS), side)
    truth = _repeated(folder / "truth.npy", y.astype(np.int8).reshape(_STRIP_LINES, side), side)
    labels = open_memmap(folder / "labels.npy", "w+", np.int8, (side, side))

    costs: dict[str, list[Cost]] = {"batch_fit": [], "batch_predict": []}
    for lines in (side // 10, side // 10, side):  # the first pass compiles
        fit = partial(jb.batch_fit, jb.Gaussian("full"), image[:lines], truth[:lines], _CLASSES)
        cost, model = _cost(fit, repeats)
        costs["batch_fit"].append(cost)
        predict = partial(jb.batch_predict, model, image[:lines], out=labels[:lines])
        costs["batch_predict"].append(_cost(predict, repeats)[0])
    for strip in labels.reshape(-1, len(expected)):
        label_error(strip, expected)
    return {operation: passes[1:] for operation, passes in costs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--side", type=int, default=10980, help="pixels; a multiple of 180")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.side < 1 or options.side % (10 * _STRIP_LINES) or options.repeats < 1:
        parser.error("--side must be a positive multiple of 180, and --repeats positive")
    with tempfile.TemporaryDirectory() as folder:
        costs = measure(Path(folder), options.side, options.repeats)

    print("| Operation | A tenth, s | All, s | Ratio | A tenth, MiB | All, MiB | Targets |")
    print("|---" * 7 + "|")
    all_met = True
    for operation, (tenth, whole) in costs.items():
        ratio, allowed = whole.seconds / tenth.seconds, tenth.mib + _ALLOCATOR_NOISE_MIB
        is_met = ratio <= _MAX_TIME_RATIO and whole.mib <= min(allowed, _MAX_MIB)
        all_met &= is_met
        print(
            f"| {operation} | {tenth.seconds:.2f} | {whole.seconds:.2f} | {ratio:.1f} "
            f"| {tenth.mib:.0f} | {whole.mib:.0f} | {'met' if is_met else 'missed'} |"
        )
    raise SystemExit(not all_met)


if __name__ == "__main__":
    main()
