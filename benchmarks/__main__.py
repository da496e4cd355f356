"""Run the suites and print a Markdown table."""

import argparse
import os
import platform
from importlib import import_module
from importlib.metadata import version

import jax

from benchmarks.harness import Result, check, measure

# Each is a module whose `suite(shapes)` yields a model's name and a function that makes its tasks.
SUITES = ["gaussian", "grids"]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suite", choices=SUITES, action="append", help="default: all")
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
    parser.add_argument("--check", action="store_true", help="check the answers, and time nothing")
    return parser.parse_args()


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _cells(result: Result) -> list[str]:
    target = result.task.target
    return [
        f"{result.error:.0e}",
        f"{result.first_call:.1f}",
        _milliseconds(result.seconds),
        ", ".join(f"{name} {_milliseconds(s)}" for name, s in result.peers.items()),
        f"{result.ratio:.1f}",
        "" if target is None else f"{target:g}" + " (missed)" * (result.ratio < target),
    ]


def main() -> None:
    options = _parse()
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "scikit-learn"))
    print(
        f"{jax.devices()[0].device_kind}; {os.cpu_count()} {platform.machine()} cores; {versions}"
    )
    timing = ["First call, s", "jaxbayes, ms", "Peers, ms", "Ratio", "Target"]
    columns = ["Model", "Operation", "Shape", "Error", *([] if options.check else timing)]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")

    shapes = options.shape and [tuple(shape) for shape in options.shape]
    for suite in options.suite or SUITES:
        for model, make_tasks in import_module(f"benchmarks.{suite}").suite(shapes):
            if options.model and model not in options.model:
                continue
            for task in make_tasks():
                if options.operation and task.operation not in options.operation:
                    continue
                print(f"| {model} | {task.operation} | {task.shape} |", end=" ", flush=True)
                cells = [f"{check(task)[1]:.0e}"] if options.check else _cells(measure(task))
                print(" | ".join(cells), "|")


if __name__ == "__main__":
    main()
