"""Check jaxbayes's answers, then time it beside its peers. A wrong answer fails the run."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import jax

from benchmarks.tasks import Shape

_PROGRAM = "python -m benchmarks"
_CPU_SUITES = ["targets", "models", "workloads", "random", "grids"]


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=_PROGRAM, description=__doc__)

    def add_list(flag: str, meaning: str, choices: Sequence[str] | None = None) -> None:
        parser.add_argument(
            flag, nargs="+", action="extend", default=[], choices=choices, help=meaning
        )

    add_list("--suite", "default: all that suit the device", [*_CPU_SUITES, "gpu"])
    add_list("--model", "such as QDA, PoissonNB, Optimal or Mixtures")
    add_list("--interface", "model, model-numpy, batch, estimator or grid")
    add_list("--operation", "fit, predict, predict_proba, loss, figure or cross_val_score")
    add_list("--dtype", "float32, float64 or uint16")
    add_list("--skip-peer", "such as 'ONNX Runtime'")
    parser.add_argument(
        "--shape",
        nargs=3,
        type=int,
        action="append",
        default=[],
        metavar=("ROWS", "FEATURES", "CLASSES"),
        help="in place of the suites' own; without --suite, for every model (grids: 2 features)",
    )
    parser.add_argument("--min-rows", type=int, default=1, help="leave out smaller shapes")
    parser.add_argument("--seed", type=int, default=0, help="for data and random shapes")
    parser.add_argument("--draws", type=int, default=22, help="how many random shapes")
    parser.add_argument("--check", action="store_true", help="check the answers, and time nothing")
    parser.add_argument("--quick", action="store_true", help="--check on a minute's selection")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("benchmark-results"),
        metavar="DIR",
        help="for results.json and ratios.png (default: %(default)s)",
    )
    options = parser.parse_args(arguments)

    options.shape = [Shape(*shape) for shape in options.shape]
    if any(rows < 1 or min(widths) < 2 for rows, *widths in options.shape):
        parser.error("--shape needs at least 1 row, 2 features and 2 classes")
    if min(options.seed, options.draws) < 0:
        parser.error("--seed and --draws must not be negative")
    if options.quick and options.suite:
        parser.error("--quick is a suite of its own; use --check with --suite")
    options.check |= options.quick
    options.suite = options.suite or _default_suites(options)
    return options


def _default_suites(options: argparse.Namespace) -> list[str]:
    if options.quick:
        return ["quick"]
    suites = ["models", "grids"] if options.shape else _CPU_SUITES
    return suites + ["gpu"] * (jax.default_backend() == "gpu")


def main(arguments: Sequence[str]) -> int:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # peers need GPU memory too
    options = parse(arguments)
    if "gpu" in options.suite:
        os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn needs it for tensors
    from benchmarks import runner  # only now, since SciPy reads that variable as it loads

    return 0 if runner.run(options, f"{_PROGRAM} {shlex.join(arguments)}".strip()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
