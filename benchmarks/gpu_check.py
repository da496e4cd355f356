"""Test the GPU paths on a Hopper GPU, then time them, in under 8 minutes.

Exits with 0 only if every test passes and every benchmark gives the right answer in time.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

_SECONDS = 470
_ROOT = Path(__file__).parent.parent
# Tests skip a back end that cannot run, which must not count as a pass.
_PROBE = """
import jaxbayes as jb
with jb.use_backend("mosaic"):
    jb.from_gaussians([[0.0], [2.0]], [[1.0]]).predict([[1.5]]).block_until_ready()
"""
# Compiling takes most of the time, so these run side by side.
_TESTS = [
    ["tests/test_backends.py", "-k", "mosaic and bad_rows"],
    ["tests/test_backends.py", "-k", "mosaic and not bad_rows and (full or shared)"],
    ["tests/test_backends.py", "-k", "mosaic and not bad_rows and not (full or shared)"],
    ["tests/test_backends.py", "-k", "xla and bad_rows"],
    ["tests/test_backends.py", "-k", "xla and not bad_rows"],
    ["tests/test_gpu.py"],
]
_BENCHMARK = ["-m", "benchmarks", "--suite", "gpu", "--skip-peer", "PyTorch compiled"]


def _python(arguments: list[str], *, deadline: float, is_timed: bool = False) -> bool:
    """Whether the run succeeded. Untimed runs share the GPU and print only when they end."""
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if not is_timed:
        flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_autotune_level=0"
        environment |= {"XLA_FLAGS": flags.strip(), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    try:
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=_ROOT,
            env=environment,
            stdout=None if is_timed else subprocess.PIPE,
            text=True,
            timeout=deadline - time.monotonic(),
        )
    except subprocess.TimeoutExpired:
        print(f"\nout of time: python {' '.join(arguments)}", flush=True)
        return False
    print(result.stdout or "", end="", flush=True)
    return result.returncode == 0


def main() -> None:
    start = time.monotonic()
    untimed = partial(_python, deadline=start + _SECONDS / 2)
    if not untimed(["-c", _PROBE]):
        sys.exit("the fused kernels cannot run here")
    with ThreadPoolExecutor(len(_TESTS)) as pool:
        verdicts = list(
            pool.map(untimed, (["-m", "pytest", "-q", "--tb=short", *t] for t in _TESTS))
        )
    verdicts.append(_python(_BENCHMARK, deadline=start + _SECONDS, is_timed=True))
    print(f"\n{'passed' if all(verdicts) else 'FAILED'} in {time.monotonic() - start:.0f} s")
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
