"""Run the suites and print a Markdown table."""

import argparse
import os
import platform
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version

import jax

from benchmarks.harness import Result, check, measure

# Each is a module whose `suite(shapes)` yields a model's name and a function that makes its tasks.
SUITES = ["gaussian", "estimators", "grids"]
GPU_SUITE = "gpu"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--suite",
        choices=[*SUITES, GPU_SUITE],
        action="append",
        help="default: all that the device suits",
    )
    parser.add_argument("--model", action="append", help="such as QDA; default: all")
    parser.add_argument("--operation", action="append", help="such as batch_fit; default: all")
    parser.add_argument(
        "--shape",
        nargs=3,
        type=int,
        action="append",
        metavar=("ROWS", "FEATURES", "CLASSES"),
        help="in place of the standard shapes",
    )
    parser.add_argument("--skip-peer", action="append", default=[], help="such as PyTorch")
    parser.add_argument("--check", action="store_true", help="check the answers, and time nothing")
    return parser.parse_args()


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _targets(result: Result) -> Iterator[str]:
    target, limit = result.task.target, result.task.limit
    if target is not None and result.ratio is not None:
        yield f"{target:g}" + " (missed)" * (result.ratio < target)
    if limit is not None:
        yield f"{limit:.3g} ms" + " (missed)" * (result.seconds * 1e3 > limit)


def _cells(result: Result) -> list[str]:
    return [
        f"{result.error:.0e}",
        f"{result.first_call:.1f}",
        _milliseconds(result.seconds),
        ", ".join(f"{name} {_milliseconds(s)}" for name, s in result.peers.items()),
        "" if result.ratio is None else f"{result.ratio:.1f}",
        ", ".join(_targets(result)),
    ]


def main() -> None:
    options = _parse()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # peers need GPU memory too
    suites = options.suite or [*SUITES, *[GPU_SUITE] * (jax.default_backend() == "gpu")]
    if GPU_SUITE in suites:
        os.environ["SCIPY_ARRAY_API"] = "1"  # before SciPy loads; scikit-learn needs it for tensors
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "scikit-learn"))
    print(
        f"{jax.devices()[0].device_kind}; {os.cpu_count()} {platform.machine()} cores; {versions}"
    )
    timing = ["First call, s", "jaxbayes, ms", "Peers, ms", "Ratio", "Target"]
    columns = ["Model", "Operation", "Shape", "Error", *([] if options.check else timing)]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")

    shapes = options.shape and [tuple(shape) for shape in options.shape]
    for suite in suites:
        for model, make_tasks in import_module(f"benchmarks.{suite}").suite(shapes):
            if options.model and model not in options.model:
                continue
            for task in make_tasks():
                if options.operation and task.operation not in options.operation:
                    continue
                print(f"| {model} | {task.operation} | {task.shape} |", end=" ", flush=True)
                if options.check:
                    cells = [f"{check(task)[1]:.0e}"]
                else:
                    cells = _cells(measure(task.without(options.skip_peer)))
                print(" | ".join(cells), "|")


if __name__ == "__main__":
    main()
