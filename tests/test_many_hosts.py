"""Two real processes, which can reach only each other."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from tests.problems import problem

NAMESPACE = ["unshare", "--map-root-user", "--net", "--uts", "sh", "-ec"]
# Gloo takes its address from the host name.
LOOPBACK_ONLY = "ip link set lo up; hostname localhost"
BOTH = """
timeout 140 "$0" -m tests.one_of_two_hosts 0 & first=$!
timeout 140 "$0" -m tests.one_of_two_hosts 1 || { kill $first; exit 1; }
wait $first
"""


def test_two_processes_with_half_the_rows_each_get_the_whole_model(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, LOOPBACK_ONLY]).returncode:
        pytest.skip("cannot make a network namespace")
    x, y = problem("full", 3, 3).sample(400)
    halves = np.split(np.argsort(y), 2)  # each lacks a class
    for rank, half in enumerate(halves):
        np.savez(tmp_path / f"rows{rank}.npz", x=x[half], y=y[half])

    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment["PYTHONPATH"] = str(Path(__file__).parent.parent)
    command = [*NAMESPACE, LOOPBACK_ONLY + BOTH, sys.executable]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    expected = QuadraticDiscriminantAnalysis().fit(x.astype(float), y).predict_proba(x)
    for rank, half in enumerate(halves):
        with np.load(tmp_path / f"seen{rank}.npz") as seen:
            for name in ["Explicit", "Auto", *["alone"] * rank]:
                assert_allclose(seen[name], expected[half], atol=1e-5)
